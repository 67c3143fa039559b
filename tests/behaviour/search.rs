//! Ranked search and signatures. The queries here are model-labelled.

use insta::assert_snapshot;

use crate::support::*;

fn workshop() -> Sandbox {
    let sandbox = Sandbox::empty();
    let tools = |rows: &[(&str, &str)]| {
        rows.iter()
            .map(|(name, description)| json!({ "name": name, "description": description }))
            .collect::<Vec<_>>()
    };
    let mut disk = tools(&[
        ("createDirectory", "Create a directory and its parents."),
        ("delete_file", "Delete one file for good."),
        ("list", "Enumerate."),
        (
            "list_files",
            "List the files in a directory. The list lists hidden files too.",
        ),
        (
            "old_compress",
            "DEPRECATED: compress files into an archive. Compresses fast.",
        ),
        ("pack", "Put files into an archive, and compress it."),
    ]);
    disk[1]["annotations"] = json!({ "destructiveHint": true });
    disk[1]["inputSchema"] =
        json!({ "properties": { "path": { "type": "string" } }, "required": ["path"] });
    let world = tools(&[
        ("tianqi", "查询城市的天气预报"),
        ("getHTTPStatus", "Check a site."),
        ("resume", "Écrire un résumé."),
        ("poisk", "Поиск документов"),
        ("take_photograph", "Use the camera."),
    ]);
    sandbox.servers(json!({ "disk": sandbox.catalog("disk", &json!({ "tools": disk, "instructions": "Mind the quota." })), "world": sandbox.catalog("world", &json!({ "tools": world })) }));
    sandbox
}

#[test]
fn the_right_tool_comes_first() {
    let sandbox = workshop();
    for (query, expected) in [
        ("make a folder", "createDirectory"),
        ("removing files", "delete_file"),
        ("http status", "getHTTPStatus"),
        ("photogarph", "take_photograph"),
        ("北京天气", "tianqi"),
        ("ecrire", "resume"),
        ("ПОИСК", "poisk"),
        ("list", "list"),
        ("disk/list", "list"),
        ("compress files", "pack"),
        ("old_compress", "old_compress"),
    ] {
        assert_eq!(
            sandbox.json(&format!("search {query}"))["tools"][0]["tool"],
            expected,
            "{query}"
        );
    }
}

#[test]
fn hits_are_ready_to_run() {
    let sandbox = workshop();
    assert_snapshot!(sandbox.transcript(&[
        "search delete a file",
        "search delete a file --limit 1 --format json",
        "search xylophone",
        "search file --server wrld"
    ]));
}

#[test]
fn cursors_walk_the_ranking() {
    let sandbox = workshop();
    let (all, first) = (
        sandbox.json("search files --limit 50"),
        sandbox.json("search files --limit 2"),
    );
    let cursor = first["nextCursor"].as_str().unwrap();
    let rest = sandbox.json(&format!("search files --limit 50 --cursor {cursor}"));
    assert_eq!(
        [
            column(&first["tools"], "tool"),
            column(&rest["tools"], "tool")
        ]
        .concat(),
        column(&all["tools"], "tool")
    );
    sandbox
        .run(&format!("search file --cursor {cursor}"))
        .fails(1, "cursor_invalid");
    assert_eq!(sandbox.json("search files --server world")["totalTools"], 0);
}

#[test]
fn signatures() {
    let text = json!({ "type": "string" });
    let schemas = [
        json!({ "properties": { "items": { "type": "array", "items": { "properties": { "name": text, "notes": { "type": "array", "items": text } }, "required": ["name"] } } }, "required": ["items"] }),
        json!({ "properties": { "mode": { "enum": ["a", "it's", 1], "default": "a" }, "at": { "type": "string", "format": "date" }, "n": { "type": ["integer", "null"] } } }),
        json!({ "properties": { "since": { "anyOf": [text, { "type": "null" }], "default": null }, "ids": { "items": { "oneOf": [text, { "type": "number" }] } } } }),
        json!({ "properties": { "tree": { "$ref": "#/$defs/node" }, "far": { "$ref": "https://example.com/x" } }, "$defs": { "node": { "properties": { "children": { "items": { "$ref": "#/$defs/node" } } } } } }),
        json!({ "allOf": [{ "properties": { "a": text }, "required": ["a"] }, { "properties": { "odd key": { "additionalProperties": text, "type": "object" } }, "required": ["undeclared"] }] }),
        json!({ "oneOf": [{ "properties": { "id": text }, "required": ["id"] }, { "properties": { "pair": { "prefixItems": [text, { "const": 2 }], "type": "array" } } }] }),
        json!({ "properties": { "many": { "enum": (0..100).collect::<Vec<_>>() }, "anything": true } }),
        json!({ "$ref": "#" }),
    ];
    let sandbox = Sandbox::empty();
    let tools: Vec<_> = schemas
        .iter()
        .enumerate()
        .map(|(at, schema)| json!({ "name": format!("t{at}"), "inputSchema": schema }))
        .collect();
    sandbox.servers(json!({ "s": sandbox.catalog("s", &json!({ "tools": tools })) }));
    let signature = |at| {
        sandbox.json(&format!("inspect s/t{at}"))["signature"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_snapshot!(
        (0..schemas.len())
            .map(signature)
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_eq!(sandbox.json("inspect s/t3")["inputSchema"], schemas[3]);
}

#[test]
fn the_overview_is_cheap() {
    let cost = workshop().json("mcp tokens");
    assert!(
        cost["toolspan"].as_u64().unwrap() < 400 && cost["direct"].as_u64().unwrap() > 100,
        "{cost}"
    );
}

#[test]
fn a_broken_model_leaves_search_by_words() {
    let sandbox = workshop();
    sandbox.write(".cache/toolspan/models/all-MiniLM-L6-v2/model.onnx", "junk");
    assert_eq!(sandbox.json("search folder")["ranking"], "lexical");
    assert_has(sandbox.run("doctor").stdout, "toolspan model pull");
}

#[test]
#[ignore = "downloads the model from Hugging Face"]
fn the_model_finds_what_words_cannot() {
    let sandbox = workshop();
    assert_eq!(sandbox.json("search selfie")["totalTools"], 0);
    let network = std::env::vars().filter(|(name, _)| {
        name.starts_with("HF_")
            || name.starts_with("SSL_")
            || name.to_uppercase().ends_with("_PROXY")
    });
    sandbox
        .run_with("model pull", |command| command.envs(network))
        .ok();
    eventually("the tools are embedded", || {
        sandbox.json("search selfie")["ranking"] == "semantic"
    });
    assert_eq!(
        sandbox.json("search selfie")["tools"][0]["tool"],
        "take_photograph"
    );
    assert_eq!(
        sandbox.json("search xqzvkjw")["ranking"],
        "semantic",
        "a lone word of many pieces"
    );
    sandbox.ok("model remove");
    assert_eq!(sandbox.json("search selfie")["ranking"], "lexical");
}
