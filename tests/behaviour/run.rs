//! `run`: its input, its gate and its output.

use std::io::Read;
use std::process::Stdio;

use insta::assert_snapshot;

use crate::support::*;

fn replying(result: &str, options: &str) -> String {
    format!("run demo/reply 'result={result}' {options}")
}

#[test]
fn pairs_are_typed_by_the_schema_and_never_by_looks() {
    let sandbox = Sandbox::with(&[]);
    let sent = |pairs: &str| sandbox.ok(&format!("run demo/arguments {pairs}"));
    assert_eq!(
        sent("label=007 count=7 ratio=1.50 dryRun=true"),
        r#"{"label":"007","count":7,"ratio":1.50,"dryRun":true}"#
    );
    assert_eq!(
        sent("label=true other=5"),
        r#"{"label":"true","other":"5"}"#
    );
    assert_eq!(
        sent("label=@file=x ids=1 ids=2"),
        r#"{"label":"@file=x","ids":[1,2]}"#
    );
    assert_eq!(
        sent(r#"'edits=[{"oldText":"a"}]' ids=4"#),
        r#"{"edits":[{"oldText":"a"}],"ids":[4]}"#
    );
    assert_eq!(
        sent(r#"count=2 --args '{"count":1,"label":"x"}'"#),
        r#"{"count":2,"label":"x"}"#
    );
}

#[test]
fn strings_are_decoded_only_where_the_schema_wants_another_type() {
    let sandbox = Sandbox::with(&[]);
    let given =
        json!({ "label": "[1]", "count": "5", "edits": "[{\"oldText\":\"1\"}]", "ids": ["2"] });
    assert_eq!(
        sandbox.pipe(&given.to_string(), "run demo/arguments").ok(),
        r#"{"label":"[1]","count":5,"edits":[{"oldText":"1"}],"ids":[2]}"#
    );
}

#[test]
fn a_format_is_left_to_the_backend() {
    let sandbox = Sandbox::empty();
    let properties = json!({
        "const": { "anyOf": [{ "type": "string", "format": "email" }, { "type": "null" }] },
        "format": { "type": "integer" },
        "style": { "const": { "format": "plain" } },
    });
    let schema =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "properties": properties });
    let catalog = json!({ "tools": [{ "name": "send", "inputSchema": schema }] });
    sandbox.servers(json!({ "mail": sandbox.catalog("mail", &catalog) }));
    let args = r#"{"const":"root","format":1,"style":{"format":"plain"}}"#;
    assert_eq!(sandbox.ok(&format!("run mail/send --args '{args}'")), args);
    sandbox.run("run mail/send format=html").fails(1, "/format");
}

#[test]
fn arguments_come_from_files_and_pipes() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write(
        "project/args.json",
        "\u{feff}{\r\n  \"text\": \"filed\"\r\n}\r\n",
    );
    sandbox.write("project/body.txt", "line one\n{\"x\": 1}");
    assert_eq!(sandbox.ok("run demo/echo --args @args.json"), "filed");
    assert_eq!(
        sandbox.ok("run demo/echo --arg-file text=body.txt"),
        "line one\n{\"x\": 1}"
    );
    assert_eq!(
        sandbox
            .pipe(r#"{"text":"dash"}"#, "run demo/echo --args -")
            .ok(),
        "dash"
    );
    assert_eq!(
        sandbox
            .pipe(r#"{"text":"whole"}"#, "run demo/echo --arg-file text=-")
            .ok(),
        r#"{"text":"whole"}"#
    );
    assert_eq!(
        sandbox.pipe(r#"{"text":"object"}"#, "run demo/echo").ok(),
        "object"
    );
    assert_eq!(
        sandbox.pipe("  plain [1]\n", "run demo/echo").stdout,
        "  plain [1]\n"
    );
    assert_eq!(
        sandbox.pipe("ignored", "run demo/echo text=pair").ok(),
        "pair"
    );
    assert_eq!(sandbox.pipe("", "run demo/counter").ok(), "1");
    sandbox
        .pipe("text", "run demo/counter")
        .fails(1, "no required string argument");
}

#[test]
fn an_idle_pipe_blocks_only_a_tool_that_needs_input() {
    let sandbox = Sandbox::with(&[]);
    for (line, expected) in [
        ("run demo/counter", "1"),
        ("run demo/arguments", "{}"),
        ("run demo/counter --no-runtime", "1"),
    ] {
        let mut child = sandbox.command(line).stdin(Stdio::piped()).spawn().unwrap();
        let _open = child.stdin.take();
        assert_eq!(sandbox.finish(child).ok(), expected);
    }
    let late = sandbox
        .program("sh")
        .args([
            "-c",
            &format!("(sleep 1.5; echo late) | {TOOLSPAN} run demo/echo"),
        ])
        .spawn()
        .unwrap();
    assert_eq!(sandbox.finish(late).ok(), "late");
}

#[test]
fn refusals_say_what_is_wrong_and_that_nothing_ran() {
    let sandbox = Sandbox::with(&[]);
    assert_snapshot!(sandbox.transcript(&[
        "run demo/echo",
        "run demo/arguments count=many mode=slow",
        r#"run demo/arguments --args '{"edits":[{"oldText":5}]}' --raw"#,
        "run demo/arguments dry_run=true",
        r#"run demo/arguments --args '{"edits":[{"oldText":"a","new_text":"b"}]}'"#,
        "run demo/arguments isDryRun=true",
        "run demo/arguments label=a label=b",
        "run demo/echo --args '[1]'",
        "run demo/echo --args '{'",
        "run demo/echo hello",
        "run demo/eccho text=a",
        "run dmeo/echo text=a",
        "run echo",
        "run demo/echo text=a --select '.['",
        "run demo/arguments ratio=1.0 label=x --dry-run",
        "run demo/arguments count=x --dry-run",
    ]));
    assert_eq!(sandbox.count("call"), 0);
}

#[test]
fn open_maps_pass_and_checks_can_be_turned_off() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "lax": sandbox.entry(&[], json!({ "validate": false })) }));
    sandbox.ok(r#"run demo/arguments --args '{"headers":{"game":"x","Accept":"y"},"unrelated":1,"dryRun":true,"dry_run":true}'"#);
    assert_eq!(
        sandbox.ok("run demo/arguments dry_run=1 count=x --no-validate"),
        r#"{"dry_run":"1","count":"x"}"#
    );
    assert_eq!(
        sandbox.ok("run lax/arguments dry_run=1"),
        r#"{"dry_run":"1"}"#
    );
}

#[test]
fn the_gate_goes_in_order() {
    let sandbox = Sandbox::empty();
    let dead = sandbox.entry(&["--fault", "exit-at-start"], json!({ "tags": ["a"] }));
    sandbox.servers(json!({ "dead": dead, "demo": sandbox.server(&[]) }));
    let code = |line: &str| sandbox.error(&format!("run {line}"))["code"].take();
    assert_eq!(
        code("dead/echo text=a --tags b --deny dead/echo"),
        "server_not_found"
    );
    assert_eq!(code("dead/echo --deny dead/echo"), "policy_denied");
    assert_eq!(sandbox.count("start"), 0);
    assert_eq!(code("dead/echo"), "server_unavailable");
    assert_eq!(code("demo/echo"), "validation_failed");
}

#[test]
fn formats() {
    let sandbox = Sandbox::with(&[]);
    let results = [
        r#"{"content":[{"type":"text","text":"one"},{"type":"resource_link","uri":"demo://a","name":"a"},{"type":"text","text":"two"}]}"#,
        r#"{"content":[{"type":"text","text":"{\"n\": 1.0, \"2\": [9007199254740993, 18446744073709551617], \"1\": 1e3}"}],"structuredContent":{"n":1.0,"2":[9007199254740993,18446744073709551617],"1":1e3}}"#,
        r#"{"content":[{"type":"text","text":"sum is 3"}],"structuredContent":{"sum":3}}"#,
        r#"{"content":[],"structuredContent":{"rows":[{"a":1,"b":"x"},{"a":2.50,"b":"y"}]}}"#,
        r#"{"content":[{"type":"text","text":"no luck"}],"isError":true}"#,
    ];
    let lines: Vec<_> = results
        .iter()
        .flat_map(|result| {
            ["", "--format text", "--format toon", "--raw"].map(|format| replying(result, format))
        })
        .collect();
    assert_snapshot!(sandbox.transcript(&lines.iter().map(String::as_str).collect::<Vec<_>>()));
}

#[test]
fn compact_cuts_to_the_length_and_saves_the_rest() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(
        sandbox.ok("run demo/echo text=short --format compact"),
        "short"
    );
    assert_eq!(
        sandbox.ok("run demo/echo text=ábcdefghijklmnopqrstuvwxyz --format compact --max-chars 20"),
        "ábcde... [truncated]"
    );
    let cut = sandbox.ok("run demo/big bytes=5000 --format compact");
    assert_eq!(cut.chars().count(), 2000);
    assert_eq!(
        sandbox.ok(&format!("inspect {}", handle_in(&cut))),
        "x".repeat(5000)
    );
    assert_eq!(
        sandbox
            .ok("run demo/big bytes=50000 --format compact --max-chars 0")
            .len(),
        50_000
    );
}

#[test]
fn control_characters_reach_a_pipe_but_no_terminal() {
    let sandbox = Sandbox::empty();
    let nasty = "\u{1b}[31mred\u{7}\r\u{9b}1m";
    let described = sandbox.catalog(
        "described",
        &json!({ "tools": [{ "name": "t", "description": nasty }] }),
    );
    let dead = sandbox.entry(
        &["--say", "--fault", "exit-at-start"],
        json!({ "env": { "SAY": "\u{1b}[2J" } }),
    );
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "described": described, "dead": dead }));
    sandbox.write("project/nasty", nasty);
    assert_eq!(sandbox.ok("run demo/echo --arg-file text=nasty"), nasty);
    sandbox.ok("inspect --search t");
    let runs = ["", "--raw", "--format toon", "--format text"]
        .map(|format| format!("run demo/echo --arg-file text=nasty {format}"));
    let others = [
        "run demo/fail --arg-file text=nasty",
        "inspect described",
        "inspect described/t --format text",
        "search red",
        "inspect dead",
        "mcp logs dead",
    ];
    for line in runs.iter().map(String::as_str).chain(others) {
        let screen = sandbox.on_terminal(line, &[]).replace("\r\u{1b}[2K", "");
        assert!(
            screen.contains("\\u001b") && !screen.contains(|c: char| c.is_control() && c != '\n'),
            "{line}: {screen:?}"
        );
    }
}

#[test]
fn media_is_saved_under_a_name_of_ours() {
    let sandbox = Sandbox::with(&[]);
    let result = r#"{"content":[{"type":"image","mimeType":"image/png","data":"aGk="},{"type":"resource","resource":{"uri":"file:///../evil.sh","mimeType":"../x","blob":"eW8"}}]}"#;
    let printed = sandbox.ok(&replying(result, "--output-dir out"));
    let paths: Vec<_> = printed
        .lines()
        .map(|line| sandbox.project.join(line.rsplit("] ").next().unwrap()))
        .collect();
    assert_eq!(
        paths
            .iter()
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect::<Vec<_>>(),
        ["hi", "yo"]
    );
    assert_eq!(
        paths
            .iter()
            .map(|path| path.extension().unwrap())
            .collect::<Vec<_>>(),
        ["png", "bin"]
    );
    assert!(
        paths
            .iter()
            .all(|path| path.parent().unwrap().ends_with("out"))
            && !printed.contains("aGk")
    );
    assert_eq!(
        McpClient::new(&sandbox, "").call(
            "run",
            json!({ "tool": "demo/reply", "args": { "result": result } })
        ),
        serde_json::from_str::<Value>(result).unwrap()
    );
}

#[test]
fn a_timeout_cancels_and_progress_extends_it() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "requestTimeout": 50 })) }));
    let error = sandbox.error("run demo/sleep ms=60000");
    assert_eq!(
        (&error["code"], &error["delivery"]),
        (&json!("request_timeout"), &json!("unknown"))
    );
    eventually("the backend was told", || sandbox.count("cancel") == 1);
    assert_eq!(sandbox.ok("run demo/sleep ms=200 --timeout 60000"), "slept");
    assert_eq!(
        sandbox.ok("run demo/sleep ms=3000 progress=true --timeout 2000"),
        "slept"
    );
    assert_has(
        sandbox.on_terminal("run demo/sleep ms=400 progress=true --timeout 60000", &[]),
        "% dozing",
    );
    assert_eq!(sandbox.count("call"), 4);
}

#[test]
fn an_interrupt_or_a_vanished_caller_cancels() {
    use rustix::process::Signal;
    let sandbox = Sandbox::with(&[]);
    for (round, (options, how, status)) in (1..).zip([
        ("", Signal::INT, 130),
        ("--no-runtime", Signal::INT, 130),
        ("", Signal::KILL, -1),
    ]) {
        let child = sandbox
            .command(&format!("run demo/sleep ms=60000 {options}"))
            .spawn()
            .unwrap();
        eventually("the call arrived", || sandbox.count("call") == round);
        signal(child.id().into(), how);
        assert_eq!(sandbox.finish(child).status, status);
        eventually("the backend was told", || sandbox.count("cancel") == round);
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::with(&[]);
    let mut child = sandbox
        .command("run demo/big bytes=5000000")
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = sandbox.finish(child);
    assert_eq!((output.status, output.stderr.as_str()), (0, ""));
}

#[test]
fn a_question_is_put_to_a_terminal_and_declined_elsewhere() {
    for options in [&[][..], &["--revision", "2026-07-28"]] {
        let sandbox = Sandbox::with(options);
        assert_eq!(sandbox.ok("run demo/ask"), r#"{"action":"decline"}"#);
        let screen = sandbox.on_terminal(
            "run demo/ask",
            &[
                ("name (string):", "Ada"),
                ("age (integer) [30]:", "old"),
                ("does not fit", ""),
            ],
        );
        assert_has(&screen, "Who are you?");
        assert_has(
            &screen,
            r#"{"action":"accept","content":{"name":"Ada","age":30}}"#,
        );
        assert_eq!(sandbox.count("call"), 2);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let sandbox = Sandbox::empty();
    sandbox.config(
        json!({ "maxMessageBytes": 100_000, "mcpServers": { "demo": sandbox.server(&[]) } }),
    );
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(2000), "]".repeat(2000));
    sandbox
        .pipe(&deep, "run demo/request")
        .fails(1, "limit of 128 levels");
    sandbox
        .pipe(&"x".repeat(100_001), "run demo/echo")
        .fails(1, "limit of 100000 bytes");
    sandbox
        .run(&format!("search {}", "a".repeat(2001)))
        .fails(1, "limit of 2000 characters");
    sandbox
        .run(&format!("inspect -f {}", "a,".repeat(3000)))
        .fails(1, "limit of 4096 characters");
    assert_eq!(sandbox.count("call"), 0);

    assert_eq!(sandbox.ok("run demo/counter"), "1");
    let error = sandbox.error("run demo/big bytes=1000000");
    assert_eq!(
        (&error["code"], &error["delivery"]),
        (&json!("limit_exceeded"), &json!("answered"))
    );
    assert_has(&error["message"], "100000 bytes");
    assert_eq!(sandbox.ok("run demo/counter"), "2");
}
