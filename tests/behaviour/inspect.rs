//! `inspect`, `instructions` and `wait`.

use insta::assert_snapshot;

use crate::support::*;

fn library() -> Sandbox {
    let sandbox = Sandbox::empty();
    let path = json!({ "type": "object", "properties": { "path": { "type": "string", "description": "Where it is" }, "head": { "type": "integer", "minimum": 1, "default": 10 } }, "required": ["path"] });
    let files = json!({ "instructions": "Paths are relative.", "tools": [
        { "name": "write_file", "description": "Replace a file. It cannot be read back.", "inputSchema": path },
        { "name": "read_file", "description": "Read a file.", "inputSchema": path, "annotations": { "readOnlyHint": true },
          "outputSchema": { "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] } },
        { "name": "a[1]+", "inputSchema": { "type": "object" } },
    ] });
    let mut mail = sandbox.catalog("mail", &json!({ "tools": [{ "name": "Read_Inbox", "description": "Fetch mail.", "inputSchema": {} }, { "name": "send", "description": "Old words." }] }));
    mail["toolDescriptionOverrides"] = json!({ "send": "Post a letter." });
    sandbox.servers(json!({ "mail": mail, "files": sandbox.catalog("files", &files), "off": { "command": "absent", "disabled": true } }));
    sandbox.ok("wait");
    sandbox
}

fn found(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let rows = sandbox.json(&format!("inspect {options}"))["tools"].take();
    column(&rows, "server")
        .iter()
        .zip(column(&rows, "tool"))
        .map(|(server, tool)| format!("{server}/{tool}"))
        .collect()
}

#[test]
fn each_target_in_each_format() {
    let sandbox = library();
    for format in ["toon", "text", "json"] {
        let lines = ["", "files", "files/read_file", "--search read"]
            .map(|target| format!("inspect {target} --format {format}"));
        assert_snapshot!(
            format,
            sandbox.transcript(&lines.each_ref().map(String::as_str))
        );
    }
    assert_eq!(
        sandbox.ok("inspect files"),
        sandbox.ok("inspect files --format toon")
    );
}

#[test]
fn instructions_hold_the_playbook_and_each_servers_own() {
    assert_snapshot!(library().transcript(&["instructions"]));
}

#[test]
fn literal_and_glob_matching() {
    let sandbox = library();
    assert_eq!(
        found(&sandbox, "--search READ"),
        ["files/read_file", "mail/Read_Inbox"]
    );
    assert_eq!(found(&sandbox, "--search s/r"), ["files/read_file"]);
    assert_eq!(found(&sandbox, "mail --search read"), ["mail/Read_Inbox"]);
    assert_eq!(
        found(&sandbox, "--search '*_file' --glob"),
        ["files/read_file", "files/write_file"]
    );
    assert_eq!(
        found(&sandbox, "--search 'MAIL/s?nd' --glob"),
        ["mail/send"]
    );
    assert_eq!(
        found(&sandbox, "--search '*/a[1]+' --glob"),
        ["files/a[1]+"]
    );
    for matches_nothing in [
        "--search 'read_file' --glob",
        "--search '*_file'",
        "--search letter",
        "--search 'old words' --include-descriptions",
    ] {
        assert!(
            found(&sandbox, matches_nothing).is_empty(),
            "{matches_nothing}"
        );
    }
    assert_eq!(
        found(&sandbox, "--search letter --include-descriptions"),
        ["mail/send"]
    );
    assert_eq!(
        found(&sandbox, "--search read --include-descriptions"),
        ["files/read_file", "files/write_file", "mail/Read_Inbox"]
    );
    assert_eq!(
        found(&sandbox, "--search read --show-descriptions"),
        found(&sandbox, "--search read")
    );
    assert_eq!(
        sandbox.json("inspect --search send --show-descriptions")["tools"][0]["description"],
        "Post a letter."
    );
    let first = sandbox.json("inspect --search file --limit 1");
    assert_eq!(
        (
            first["tools"].as_array().unwrap().len(),
            &first["totalTools"]
        ),
        (1, &json!(3))
    );
}

#[test]
fn misuse_is_explained() {
    assert_snapshot!(library().transcript(&[
        "inspect --search ' '",
        "inspect files/read_file --search a",
        "inspect --glob",
        "inspect files --include-descriptions",
        "inspect --show-descriptions --format json",
        "inspect files --limit 0",
        "inspect file",
        "inspect files/readfile",
        "inspect files/",
        "inspect --search zebra",
        "inspect --nonsense --format json",
        "inspect --tags a --preset b",
    ]));
    assert_eq!(library().run("inspect --nonsense").status, 1);
}

#[test]
fn pages_are_local_and_cursors_are_bound() {
    let sandbox = Sandbox::empty();
    let with_tools = |count| {
        sandbox.servers(json!({ "a": sandbox.entry(&["--tools", count, "--page-size", "7"], json!({ "tags": ["x"] })), "b": sandbox.server(&["--tools", "50"]) }))
    };
    with_tools("50");
    let first = sandbox.json("inspect a");
    assert_eq!(
        (
            column(&first["tools"], "tool").len(),
            &first["totalTools"],
            &first["hasMore"]
        ),
        (20, &json!(50), &json!(true))
    );
    let cursor = first["nextCursor"].as_str().unwrap();
    assert!(cursor.len() < 16);

    sandbox.ok("serve --stop");
    let rest = sandbox.json(&format!("inspect a --all --cursor {cursor}"));
    assert_eq!(
        column(&rest["tools"], "tool"),
        (20..50)
            .map(|number| format!("tool_{number:04}"))
            .collect::<Vec<_>>()
    );
    assert_eq!(
        (&rest["hasMore"], &rest["nextCursor"]),
        (&json!(false), &Value::Null)
    );

    let of_search = sandbox.json("inspect --search tool")["nextCursor"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox.ok(&format!(
        "inspect --search tool --show-descriptions --cursor {of_search}"
    ));
    let refused = |options: &str, cursor: &str| {
        sandbox
            .run(&format!("inspect {options} --cursor {cursor}"))
            .fails(1, "without --cursor")
    };
    ["b", "a --tags x", "a --search tool"]
        .iter()
        .for_each(|changed| refused(changed, cursor));
    [
        "--search too",
        "--search tool --glob",
        "--search tool --include-descriptions",
    ]
    .iter()
    .for_each(|changed| refused(changed, &of_search));
    refused("a", "junk");
    with_tools("51");
    refused("a", cursor);
}

#[test]
fn a_slow_server_holds_up_nobody_and_is_marked() {
    let sandbox = Sandbox::empty();
    sandbox.servers(
        json!({ "demo": sandbox.server(&[]), "slow": sandbox.server(&["--start-when", &sandbox.path("go")]) }),
    );
    assert_eq!(sandbox.json("inspect")["servers"][1]["status"], "loading");
    assert_eq!(sandbox.ok("run demo/echo text=hi"), "hi");
    for line in ["inspect --search echo", "search echo", "inspect slow"] {
        let partial = sandbox.json(line);
        assert_eq!(
            (&partial["complete"], &partial["sources"]),
            (
                &json!(false),
                &json!([{ "server": "slow", "status": "loading", "available": false, "reason": "still starting" }])
            )
        );
    }
    sandbox.run("wait --timeout 50").fails(
        1,
        "server_wait_timeout: Timed out after 50 ms waiting for slow",
    );
    sandbox.run("run slow/echo text=hi --wait 0").fails(
        1,
        "server_loading: Server `slow` is still loading.\nNothing ran.\nRun `toolspan wait slow`.",
    );

    let screen = sandbox.on_terminal_then("run slow/echo text=awake", 1, |screen, _, _| {
        screen
            .contains("Waiting for slow")
            .then(|| sandbox.write("go", ""))
            .is_some()
    });
    assert!(screen.ends_with("awake\n"), "{screen}");
    assert_eq!(
        column(&sandbox.json("wait")["servers"], "status"),
        ["connected", "connected"]
    );
    assert_eq!(sandbox.json("inspect --search echo")["complete"], true);
}

#[test]
fn a_failed_server_can_be_inspected_and_fails_wait_at_once() {
    let sandbox = Sandbox::empty();
    let dead = sandbox.entry(
        &["--say", "--fault", "exit-at-start"],
        json!({ "env": { "SAY": "oops" } }),
    );
    sandbox.servers(json!({ "dead": dead, "missing": { "command": "no-such-program" }, "never": sandbox.server(&["--start-when", "/nowhere"]), "demo": sandbox.server(&[]) }));
    assert_snapshot!(sandbox.transcript(&[
        "inspect dead",
        "run dead/echo",
        "run missing/echo --raw",
        "wait dead",
        "run demo/echo text=works"
    ]));
    assert_eq!(
        sandbox.error("wait --timeout 600000")["code"],
        "server_unavailable"
    );
}
