//! The three meta-tools over stdio.

use insta::assert_snapshot;

use crate::support::*;

#[test]
fn the_list_of_tools_waits_for_no_backend() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "never": sandbox.entry(&["--start-when", "/nowhere"], json!({ "tags": ["a"] })), "other": sandbox.server(&[]) }));
    let tools = |options| {
        McpClient::new(&sandbox, options).request("tools/list", json!({}))["result"]["tools"].take()
    };
    assert_snapshot!(format!("{:#}", tools("")));
    assert!(
        tools("--tags a")[1]["description"]
            .as_str()
            .unwrap()
            .ends_with("Servers: never.")
    );
    assert_eq!(tools("--read-only")[2]["annotations"]["readOnlyHint"], true);
    assert_eq!(
        tools("--args-as-string")[2]["inputSchema"]["properties"]["args"]["type"],
        "string"
    );
    assert_eq!(sandbox.count("start"), 0);

    sandbox.servers(
        (0..500)
            .map(|number| (format!("server-{number}"), json!({ "command": "absent" })))
            .collect(),
    );
    let description = tools("")[1]["description"].as_str().unwrap().to_owned();
    assert!(
        description.len() < 512 && description.ends_with(" more."),
        "{description}"
    );
}

#[test]
fn its_own_fields_are_read_leniently_and_its_hints_name_meta_tools() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let mut client = McpClient::new(&sandbox, "");
    assert_eq!(
        client.text(
            "inspect",
            json!({ "target": "demo", "limit": "2", "cursor": "", "match": null })
        ),
        sandbox.ok("inspect demo --limit 2")
    );
    assert_eq!(
        client.text("search", json!({ "query": "", "mode": "" })),
        sandbox.ok("inspect")
    );
    assert_eq!(
        client.text("search", json!({ "query": "demo/e*", "mode": "glob" })),
        sandbox.ok("inspect --search 'demo/e*' --glob")
    );
    assert_eq!(
        client.text(
            "run",
            json!({ "tool": "demo/counter", "args": "", "select": null })
        ),
        "1"
    );
    let refusals = [
        ("run", json!({ "tool": "demo/echo", "text": "flattened" })),
        ("run", json!({ "tool": "demo/ech" })),
        ("run", json!({ "tool": "echo" })),
        (
            "run",
            json!({ "tool": "demo/echo", "args": { "txet": "a" } }),
        ),
        ("inspect", json!({ "target": "demo", "cursor": "1-0" })),
        ("search", json!({ "query": "a", "mode": "fuzzy" })),
    ];
    let shown = refusals.map(|(name, arguments)| {
        let result = client.call(name, arguments.clone());
        assert_eq!(result["isError"], true);
        format!(
            "{name} {arguments}\n{}\n",
            result["content"][0]["text"].as_str().unwrap()
        )
    });
    assert_snapshot!(shown.join("\n"));
    assert_eq!(
        client.request("tools/call", json!({ "name": "echo" }))["error"]["code"],
        -32602
    );
}

#[test]
fn the_blocks_carry_everything_once() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let mut reply = |text: &str, structured: &str| {
        let result = format!(
            r#"{{"content":[{{"type":"text","text":{}}}],"structuredContent":{structured}}}"#,
            json!(text)
        );
        let result = client.call(
            "run",
            json!({ "tool": "demo/reply", "args": { "result": result } }),
        );
        assert!(result.get("structuredContent").is_none());
        column(&result["content"], "text")
    };
    assert_eq!(reply(r#"{"a": 1.0}"#, r#"{"a":1.0}"#), [r#"{"a": 1.0}"#]);
    assert_eq!(reply("body", r#"{"content":"body"}"#), ["body"]);
    assert_eq!(
        reply("done", r#"{"id":18446744073709551617}"#),
        ["done", r#"{"id":18446744073709551617}"#]
    );
}

#[test]
fn progress_and_cancellation_are_relayed() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let call = json!({ "name": "run", "arguments": { "tool": "demo/sleep", "args": { "ms": 60000, "progress": true } }, "_meta": { "progressToken": "mine" } });
    assert_eq!(
        client.request("tools/call", call)["params"],
        json!({ "progressToken": "mine", "progress": 1, "total": 1000, "message": "dozing" })
    );
    client.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }));
    eventually("the backend was told", || sandbox.count("cancel") == 1);

    client.begin_run(2, "demo/sleep", json!({ "ms": 60000 }));
    eventually("the call arrived", || sandbox.count("call") == 2);
    drop(client);
    eventually("the backend was told", || sandbox.count("cancel") == 2);
}

#[test]
fn clients_that_use_the_same_id_get_their_own_answers() {
    let sandbox = Sandbox::with(&[]);
    let mut clients: Vec<_> = (0..4).map(|_| McpClient::new(&sandbox, "")).collect();
    clients[0].begin_run(
        1,
        "demo/sleep",
        json!({ "ms": 60000, "until": sandbox.path("go") }),
    );
    clients[1].send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }));
    (1..4).for_each(|at| clients[at].begin_run(1, "demo/echo", json!({ "text": at.to_string() })));
    (1..4).for_each(|at| {
        assert_eq!(
            clients[at].receive()["result"]["content"][0]["text"],
            at.to_string()
        )
    });
    sandbox.write("go", "");
    assert_eq!(
        clients[0].receive()["result"]["content"][0]["text"],
        "slept"
    );
}

#[test]
fn a_question_crosses_every_pairing_of_eras_and_runs_the_tool_once() {
    let answer = json!({ "action": "accept", "content": { "name": "Ada" } });
    let expected = r#"{"action":"accept","content":{"name":"Ada","age":30}}"#;
    for backend in ["2025-11-25", "2026-07-28"] {
        let sandbox = Sandbox::with(&["--revision", backend]);
        let mut call = json!({ "name": "run", "arguments": { "tool": "demo/ask" } });
        assert_eq!(
            McpClient::new(&sandbox, "").run("demo/ask", json!({})),
            r#"{"action":"decline"}"#
        );

        let mut old =
            McpClient::of_revision(&sandbox, "", "2025-11-25", json!({ "elicitation": {} }));
        let question = old.request("tools/call", call.clone());
        assert_eq!(
            (&question["method"], &question["params"]["message"]),
            (&json!("elicitation/create"), &json!("Who are you?"))
        );
        old.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer }));
        assert_eq!(old.receive()["result"]["content"][0]["text"], expected);

        let mut new = McpClient::of_revision(
            &sandbox,
            "",
            "2026-07-28",
            json!({ "elicitation": { "form": {} } }),
        );
        let needs_input = new.request("tools/call", call.clone())["result"].take();
        assert_eq!(needs_input["resultType"], "input_required");
        let key = needs_input["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap();
        (call["requestState"], call["inputResponses"]) =
            (needs_input["requestState"].clone(), json!({ key: answer }));
        assert_eq!(
            new.request("tools/call", call.clone())["result"]["content"][0]["text"],
            expected
        );
        assert_eq!(new.request("tools/call", call)["error"]["code"], -32602);
        assert_eq!(sandbox.count("call"), 3);
    }
}

#[test]
fn the_protocols_edges() {
    let sandbox = Sandbox::with(&[]);
    let mut modern = McpClient::of_revision(&sandbox, "", "2026-07-28", json!({}));
    let discovered = modern.request("server/discover", json!({}))["result"].take();
    serde_json::from_value::<rmcp::model::DiscoverResult>(discovered).unwrap();
    assert_eq!(
        modern.request("tools/list", json!({}))["result"]["cacheScope"],
        "private"
    );

    let mut client = McpClient::start(&sandbox, "");
    assert_eq!(
        client.request(
            "tools/list",
            json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } })
        )["error"]["code"],
        -32022
    );
    assert_eq!(
        client.request("initialize", json!({ "protocolVersion": "2099-01-01" }))["result"]["protocolVersion"],
        "2025-11-25"
    );
    assert_eq!(
        client.request("nonsense", json!({}))["error"]["code"],
        -32601
    );
    client.send("not json");
    assert_eq!(client.receive()["error"]["code"], -32700);
    client.send(json!([{ "jsonrpc": "2.0", "id": "a", "method": "ping" }, { "jsonrpc": "2.0", "method": "notifications/initialized" }]));
    assert_eq!(
        client.receive(),
        json!([{ "jsonrpc": "2.0", "id": "a", "result": {} }])
    );
}

#[test]
fn requests_can_come_from_a_file_and_work_without_a_config() {
    let sandbox = Sandbox::empty();
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "run", "arguments": { "tool": "demo/counter" } } });
    let (input, output) = (
        sandbox.write("requests", request.to_string()),
        sandbox.path("answers"),
    );
    let serve = |options: &str| {
        sandbox
            .run_with(&format!("proxy {options}"), |command| {
                command
                    .stdin(std::fs::File::open(&input).unwrap())
                    .stdout(std::fs::File::create(&output).unwrap())
            })
            .ok();
        serde_json::from_str::<Value>(&sandbox.read("answers")).unwrap()["result"]["content"][0]["text"].take()
    };
    assert_has(serve(""), "config_missing");
    sandbox.servers(json!({ "demo": sandbox.server(&[]) }));
    assert_eq!(
        [serve(""), serve(""), serve("--no-runtime")],
        ["1", "2", "1"]
    );
}

#[test]
fn a_web_backend_is_heard_while_its_question_is_open() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    sandbox.servers(json!({ "demo": { "url": format!("{}/mcp", backend.base) } }));
    let mut client =
        McpClient::of_revision(&sandbox, "", "2025-11-25", json!({ "elicitation": {} }));
    client.begin_run(1, "demo/ask", json!({ "ping": true }));
    let question = client.receive();
    eventually("its ping is answered", || sandbox.count("pong") == 1);
    client
        .send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "cancel" } }));
    assert_eq!(
        client.receive()["result"]["content"][0]["text"],
        r#"{"action":"cancel"}"#
    );
}

#[test]
fn a_question_that_may_be_another_callers_is_declined() {
    let sandbox = Sandbox::with(&[]);
    let mut other = McpClient::new(&sandbox, "");
    let mut client =
        McpClient::of_revision(&sandbox, "", "2025-11-25", json!({ "elicitation": {} }));
    other.begin_run(1, "demo/sleep", json!({ "ms": 60000 }));
    eventually("the call arrived", || sandbox.count("call") == 1);
    assert_eq!(client.run("demo/ask", json!({})), r#"{"action":"decline"}"#);
    other.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }));
    eventually("it was cancelled", || sandbox.count("cancel") == 1);
    assert_eq!(client.run("demo/ask", json!({})), r#"{"action":"decline"}"#);
}

#[test]
fn a_batch_is_bounded_and_outlasts_a_stop() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    client.send(json!(vec![1; 2000]));
    assert_has(&client.receive()["error"]["message"], "1 to 1,024 messages");

    let call = json!({ "name": "run", "arguments": { "tool": "demo/sleep", "args": { "ms": 60000, "until": sandbox.path("go") } } });
    client.send(json!([{ "jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": call }]));
    eventually("the call arrived", || sandbox.count("call") == 1);
    let stopping = sandbox.command("serve --stop").spawn().unwrap();
    eventually("it takes no more", || {
        sandbox.run("serve --status").status == 1
    });
    sandbox.write("go", "");
    assert_eq!(client.receive()[0]["result"]["content"][0]["text"], "slept");
    sandbox.finish(stopping).ok();
}
