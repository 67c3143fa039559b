//! Saved results, filters and chaining.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn one_line_of_a_huge_log_costs_one_call_and_few_tokens() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let preview = client.run("demo/log", json!({ "lines": 40_000 }));
    assert_has(&preview, "40000 lines");
    let found = client.text(
        "inspect",
        json!({ "target": handle_in(&preview), "match": "error" }),
    );
    assert_eq!(
        found,
        "20001: 2026-03-01T10:33:20Z ERROR request 20000 took 18 ms\n"
    );
    let tokens = tiktoken_rs::o200k_base()
        .unwrap()
        .encode_ordinary(&(preview + &found))
        .len();
    assert!(tokens < 1400 && sandbox.count("call") == 1, "{tokens}");
}

#[test]
fn pages_add_up_to_the_whole() {
    let sandbox = Sandbox::with(&[]);
    let whole = "é😀 line\n".repeat(2000) + &"ü".repeat(20_000);
    let handle =
        handle_in(&McpClient::new(&sandbox, "").run("demo/echo", json!({ "text": whole })));
    let (mut read, mut options) = (String::new(), Some(String::new()));
    while let Some(cursor) = options {
        let page = sandbox.json(&format!("inspect {handle} {cursor}"));
        read += page["text"].as_str().unwrap();
        options = page["nextCursor"]
            .as_str()
            .map(|cursor| format!("--cursor {cursor}"));
    }
    assert_eq!(read, whole);
    assert_eq!(sandbox.ok(&format!("inspect {handle} --all")), whole);
}

#[test]
fn structured_content_is_bounded_and_can_be_filtered_later() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let result = client
        .call(
            "run",
            json!({ "tool": "demo/rows", "args": { "count": 5000 } }),
        )
        .to_string();
    assert!(result.len() < 6000);
    assert_has(
        &result,
        "{rows: [5000 × {id: number, name: string, even: boolean}]}",
    );
    assert_eq!(
        client.text(
            "inspect",
            json!({ "target": handle_in(&result), "select": ".rows[4321].name" })
        ),
        "row 4321"
    );
    assert_has(
        client.text(
            "inspect",
            json!({ "target": handle_in(&result), "match": "row 4321" }),
        ),
        r#""id":4321"#,
    );
    assert_eq!(
        McpClient::new(&sandbox, "--max-result-bytes 0")
            .run("demo/big", json!({ "bytes": 100_000 }))
            .len(),
        100_000
    );
}

#[test]
fn select_on_run() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(
        sandbox.ok("run demo/rows count=3 --select '.rows[] | select(.even) | .name'"),
        "row 0\nrow 2"
    );
    assert_eq!(
        sandbox.json("run demo/rows count=3 --select '[.rows[].id]'"),
        json!([0, 1, 2])
    );
    assert_eq!(
        sandbox.ok(r#"run demo/echo 'text={"a":[18446744073709551617,1.10]}' --select .a"#),
        "[18446744073709551617,1.10]"
    );
    assert_eq!(
        sandbox.ok("run demo/echo 'text=plain text' --select 'split(\" \")[1]'"),
        "text"
    );
    sandbox
        .run("run demo/fail --select .a")
        .fails(2, "failed on purpose");

    let error = sandbox.error("run demo/rows count=3 --select '.rows.name'");
    assert_eq!(error["delivery"], "answered");
    assert_has(&error["message"], "The tool ran");
    assert_eq!(
        sandbox.ok(&format!(
            "inspect {} --select '.rows|length'",
            handle_in(&error.to_string())
        )),
        "3"
    );
    assert_eq!(sandbox.count("call"), 6);
}

#[test]
fn a_filter_is_confined() {
    let sandbox = Sandbox::with(&[]);
    for filter in [
        "env",
        "$ENV",
        "input",
        r#"import "secrets" as $s; $s"#,
        r#"include "x"; ."#,
    ] {
        assert_eq!(
            sandbox.error(&format!("run demo/counter --select '{filter}'"))["delivery"],
            "not_sent",
            "{filter}"
        );
    }
    let endless = sandbox
        .command("run demo/echo text=1 --select 'last(repeat(1))'")
        .spawn()
        .unwrap();
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    sandbox
        .run("run demo/echo text=1 --select '\"x\" * 2000000000'")
        .fails(1, "stopped at its limit");
    sandbox.finish(endless).fails(1, "stopped at its limit");
}

#[test]
fn data_moves_between_tools_without_passing_the_client() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let (log, rows) = (
        handle_in(&client.run("demo/log", json!({ "lines": 2000 }))),
        handle_in(&client.run("demo/rows", json!({ "count": 2000 }))),
    );
    let copy = handle_in(&client.run("demo/echo", json!({ "text": { "$saved": log } })));
    assert_eq!(
        sandbox.ok(&format!("inspect {copy} --all")),
        sandbox.ok("run demo/log lines=2000")
    );
    let nested = json!({ "label": log, "edits": [{ "oldText": { "$saved": rows, "select": ".rows[1].name" } }], "ids": { "$saved": rows, "select": "[.rows[:2][].id]" } });
    assert_eq!(
        client.run("demo/arguments", nested),
        format!(r#"{{"label":"{log}","edits":[{{"oldText":"row 1"}}],"ids":[0,1]}}"#)
    );
    let literal = format!(r#"{{"$saved":"{log}"}}"#);
    assert_eq!(
        sandbox.ok(&format!("run demo/echo 'text={literal}'")),
        literal
    );
    assert_has(
        client.run("demo/echo", json!({ "text": literal })),
        "was sent as a string",
    );
    assert_has(
        client.run("demo/echo", json!({ "text": { "$saved": "@zzzzzz" } })),
        "Nothing ran",
    );
}

#[test]
fn a_handle_is_private_expires_and_obeys_the_view() {
    let sandbox = Sandbox::with(&[]);
    let handle = handle_in(&sandbox.ok("run demo/big bytes=5000 --format compact"));
    for view in ["--deny demo/big", "--read-only", "--tags other"] {
        sandbox
            .run(&format!("inspect {handle} {view}"))
            .fails(1, "result_not_found");
    }
    let chained = format!(r#"run demo/echo --args '{{"text":{{"$saved":"{handle}"}}}}'"#);
    sandbox
        .run(&format!("{chained} --read-only"))
        .fails(1, "result_not_found");
    sandbox.ok(&chained);

    let file = std::fs::read_dir(sandbox.path(".cache/toolspan/results"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(
        [&file, file.parent().unwrap()]
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o600, 0o700]
    );
    std::fs::File::open(&file)
        .unwrap()
        .set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(25 * 3600))
        .unwrap();
    sandbox
        .run(&format!("inspect {handle}"))
        .fails(1, "may have expired");
    sandbox.ok("run demo/big bytes=5000 --format compact");
    assert!(!file.exists());
}

#[test]
fn a_result_that_cannot_be_saved_is_not_cut() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "resultsDir": sandbox.write("a-file", ""), "mcpServers": { "demo": sandbox.server(&[]) } }));
    let text = McpClient::new(&sandbox, "").run("demo/big", json!({ "bytes": 100_000 }));
    assert!(text.starts_with(&"x".repeat(100_000)) && text.contains("could not be saved"));
    assert_eq!(
        sandbox.ok("run demo/big bytes=5000 --format compact").len(),
        5000
    );
}
