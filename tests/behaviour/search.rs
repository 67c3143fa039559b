//! Ranked search and signatures. The queries here are model-labelled.

use insta::assert_snapshot;

use crate::support::*;

/// Two servers: `disk`, whose tools have similar words, and `world`, in several languages.
fn workshop() -> Sandbox {
    let disk = json!({
        "instructions": "Mind the quota.",
        "tools": [
            { "name": "createDirectory", "description": "Create a directory and its parents." },
            {
                "name": "delete_file",
                "description": "Delete one file for good.",
                "annotations": { "destructiveHint": true },
                "inputSchema": {
                    "properties": { "path": { "type": "string" } },
                    "required": ["path"],
                },
            },
            { "name": "list", "description": "Enumerate." },
            {
                "name": "list_files",
                "description": "List the files in a directory. The list lists hidden files too.",
            },
            {
                "name": "old_compress",
                "description": "DEPRECATED: compress files into an archive. Compresses fast.",
            },
            { "name": "pack", "description": "Put files into an archive, and compress it." },
        ],
    });
    let world = json!({ "tools": [
        { "name": "tianqi", "description": "查询城市的天气预报" },
        { "name": "getHTTPStatus", "description": "Check a site." },
        { "name": "resume", "description": "Écrire un résumé." },
        { "name": "poisk", "description": "Поиск документов" },
        { "name": "take_photograph", "description": "Use the camera." },
    ] });
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "disk": sandbox.catalog("disk", &disk),
        "world": sandbox.catalog("world", &world),
    }));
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
    let first = sandbox.json("search files --limit 2");
    let cursor = first["nextCursor"].as_str().unwrap();
    let rest = sandbox.json(&format!("search files --limit 50 --cursor {cursor}"));

    let mut walked = column(&first["tools"], "tool");
    walked.extend(column(&rest["tools"], "tool"));
    let all = sandbox.json("search files --limit 50");
    assert_eq!(walked, column(&all["tools"], "tool"));
}

#[test]
fn a_cursor_fits_no_other_query() {
    let sandbox = workshop();
    let first = sandbox.json("search files --limit 2");
    let cursor = first["nextCursor"].as_str().unwrap();
    sandbox
        .run(&format!("search file --cursor {cursor}"))
        .fails(1, "cursor_invalid");
}

#[test]
fn a_search_can_be_limited_to_one_server() {
    let found = workshop().json("search files --server world");
    assert_eq!(found["totalTools"], 0);
}

// Signatures

/// One server, `s`, with a tool for each input schema: `t0`, `t1` and so on.
fn tools_with_schemas(schemas: &[Value]) -> Sandbox {
    let mut tools = Vec::new();
    for (number, schema) in schemas.iter().enumerate() {
        tools.push(json!({ "name": format!("t{number}"), "inputSchema": schema }));
    }
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "s": sandbox.catalog("s", &json!({ "tools": tools })) }));
    sandbox
}

/// A schema with a reference that is recursive, and one that cannot be followed.
fn schema_with_references() -> Value {
    json!({
        "properties": {
            "tree": { "$ref": "#/$defs/node" },
            "far": { "$ref": "https://example.com/x" },
        },
        "$defs": {
            "node": { "properties": { "children": { "items": { "$ref": "#/$defs/node" } } } },
        },
    })
}

#[test]
fn each_kind_of_schema_has_a_signature() {
    let text = json!({ "type": "string" });
    let item = json!({
        "properties": { "name": text, "notes": { "type": "array", "items": text } },
        "required": ["name"],
    });
    let schemas = [
        json!({
            "properties": { "items": { "type": "array", "items": item } },
            "required": ["items"],
        }),
        json!({ "properties": {
            "mode": { "enum": ["a", "it's", 1], "default": "a" },
            "at": { "type": "string", "format": "date" },
            "n": { "type": ["integer", "null"] },
        } }),
        json!({ "properties": {
            "since": { "anyOf": [text, { "type": "null" }], "default": null },
            "ids": { "items": { "oneOf": [text, { "type": "number" }] } },
        } }),
        schema_with_references(),
        json!({ "allOf": [
            { "properties": { "a": text }, "required": ["a"] },
            {
                "properties": { "odd key": { "additionalProperties": text, "type": "object" } },
                "required": ["undeclared"],
            },
        ] }),
        json!({ "oneOf": [
            { "properties": { "id": text }, "required": ["id"] },
            { "properties": {
                "pair": { "prefixItems": [text, { "const": 2 }], "type": "array" },
            } },
        ] }),
        json!({ "properties": { "many": { "enum": Vec::from_iter(0..100) }, "anything": true } }),
        json!({ "$ref": "#" }),
    ];
    let sandbox = tools_with_schemas(&schemas);
    let mut signatures = Vec::new();
    for number in 0..schemas.len() {
        let tool = sandbox.json(&format!("inspect s/t{number}"));
        signatures.push(tool["signature"].as_str().unwrap().to_owned());
    }
    assert_snapshot!("signatures", signatures.join("\n"));
}

#[test]
fn inspect_gives_the_schema_with_its_references_unresolved() {
    let tool = tools_with_schemas(&[schema_with_references()]).json("inspect s/t0");
    assert_eq!(tool["inputSchema"], schema_with_references());
}

#[test]
fn the_meta_tools_cost_few_tokens() {
    let cost = workshop().json("mcp tokens");
    assert!(cost["toolspan"].as_u64().unwrap() < 400, "{cost}");
    assert!(cost["direct"].as_u64().unwrap() > 100, "{cost}");
}

// The embedding model

fn with_a_broken_model() -> Sandbox {
    let sandbox = workshop();
    sandbox.write(".cache/toolspan/models/all-MiniLM-L6-v2/model.onnx", "junk");
    sandbox
}

#[test]
fn a_broken_model_leaves_search_by_words() {
    let found = with_a_broken_model().json("search folder");
    assert_eq!(found["ranking"], "lexical");
}

#[test]
fn the_doctor_suggests_pulling_a_broken_model_again() {
    let report = with_a_broken_model().run("doctor").stdout;
    assert_has(report, "toolspan model pull");
}

/// Runs `model pull` with the variables through which this machine reaches Hugging Face.
fn pull_model(sandbox: &Sandbox) {
    let network = std::env::vars().filter(|(name, _)| {
        name.starts_with("HF_")
            || name.starts_with("SSL_")
            || name.to_uppercase().ends_with("_PROXY")
    });
    sandbox
        .run_with("model pull", |command| command.envs(network))
        .ok();
}

/// This is one test, so that the model is downloaded only once.
#[test]
#[ignore = "downloads the model from Hugging Face"]
fn the_model_finds_what_words_cannot() {
    let sandbox = workshop();
    let search = |query: &str| sandbox.json(&format!("search {query}"));
    assert_eq!(search("selfie")["totalTools"], 0);

    pull_model(&sandbox);
    eventually("the tools are embedded", || {
        search("selfie")["ranking"] == "semantic"
    });
    assert_eq!(search("selfie")["tools"][0]["tool"], "take_photograph");
    // The tokenizer splits this one word into many pieces.
    assert_eq!(search("xqzvkjw")["ranking"], "semantic");

    sandbox.ok("model remove");
    assert_eq!(search("selfie")["ranking"], "lexical");
}
