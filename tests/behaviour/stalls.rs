//! What happens while a backend, the runtime or a schema takes too long.

use std::io::Write;

use crate::support::*;

/// Stops the backend `demo`, and fills its pipe with a call that it cannot read to the end.
fn clog(sandbox: &Sandbox) -> Frozen {
    sandbox.ok("wait");
    let frozen = Frozen::new(sandbox.backend_pid());
    let args = json!({ "label": "written", "headers": { "name": "x".repeat(2_000_000) } });
    let file = sandbox.write("args.json", args.to_string());
    let error = sandbox.error(&format!("run demo/arguments --args @{file} --timeout 1000"));
    assert_eq!(error["delivery"], "unknown");
    frozen
}

#[test]
fn a_call_that_times_out_before_it_is_written_never_runs() {
    let sandbox = Sandbox::with(&[]);
    let frozen = clog(&sandbox);
    for limit in ["--timeout", "--deadline"] {
        let error = sandbox.error(&format!("run demo/arguments label=late {limit} 100"));
        assert_eq!(error["code"], "request_timeout", "{limit}");
        assert_eq!(error["delivery"], "not_sent", "{limit}");
    }
    drop(frozen);
    sandbox.ok("run demo/arguments label=next");
    assert_eq!(sandbox.labels(), ["written", "next"]);
}

#[test]
fn a_call_whose_caller_dies_before_it_is_written_never_runs() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let await_requests = |count: usize| {
        eventually("that many requests are in flight", || {
            let metrics = http().get(format!("{}/metrics", service.base)).send();
            metrics
                .unwrap()
                .text()
                .unwrap()
                .contains(&format!("requests_in_flight {count}"))
        });
    };
    let frozen = clog(&sandbox);
    let mut command = sandbox
        .command("run demo/arguments label=late")
        .spawn()
        .unwrap();
    await_requests(1);
    command.kill().unwrap();
    command.wait().unwrap();
    await_requests(0);
    drop(frozen);
    sandbox.ok("run demo/arguments label=next");
    assert_eq!(sandbox.labels(), ["written", "next"]);
}

#[test]
fn a_call_to_a_stalled_runtime_ends_and_never_runs() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let frozen = Frozen::new(sandbox.runtime_pid());
    let error = sandbox.error("run demo/arguments label=late --timeout 100");
    assert_eq!(error["code"], "local_runtime_unavailable");
    assert_eq!(error["delivery"], "not_sent");
    drop(frozen);
    sandbox.ok("run demo/arguments label=next");
    assert_eq!(sandbox.labels(), ["next"]);
}

#[test]
fn a_call_whose_runtime_stalls_under_it_ends_as_unknown() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let runtime = sandbox.runtime_pid();
    let line = "run demo/sleep ms=60000 progress=true --timeout 2000";
    let command = sandbox.command(line).spawn().unwrap();
    eventually("the call arrived", || sandbox.count("call") == 1);
    let _frozen = Frozen::new(runtime);
    let output = sandbox.finish(command);
    output.fails(1, "not responding");
    output.fails(1, "may have run");
}

#[test]
fn a_call_whose_http_caller_left_a_stalled_runtime_never_runs() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let call = |label: &str| json!({ "tool": "demo/arguments", "args": { "label": label } });
    service.invocation(&call("first")).send().unwrap();
    let params = json!({ "name": "run", "arguments": call("late") });
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });

    let frozen = Frozen::new(service.child.id().into());
    for (path, body) in [
        ("/api/v1/tool-invocations", call("late")),
        ("/mcp", message),
    ] {
        let body = body.to_string();
        let head = format!("Host: localhost\r\nContent-Length: {}", body.len());
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", service.port())).unwrap();
        write!(stream, "POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    }
    drop(frozen);
    service.invocation(&call("next")).send().unwrap();
    assert_eq!(sandbox.labels(), ["first", "next"]);
}

#[test]
fn a_call_whose_remote_stalls_under_it_ends_as_unknown() {
    let sandbox = Sandbox::with(&[]);
    let remote = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    let line = format!(
        "run demo/sleep ms=60000 progress=true --timeout 1000 --url {}",
        remote.base
    );
    let command = sandbox.command(&line).spawn().unwrap();
    eventually("the call arrived", || sandbox.count("call") == 1);
    let _frozen = Frozen::new(remote.child.id().into());
    sandbox.finish(command).fails(1, "may have run");
}

#[test]
fn a_stalled_runtime_can_be_stopped() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let runtime = sandbox.runtime_pid();
    let backend = sandbox.backend_pid();
    let _frozen = Frozen::new(runtime);
    assert_has(sandbox.ok("serve --stop"), "not responding");
    eventually("both have ended", || {
        !is_running(runtime) && !is_running(backend)
    });
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}

#[test]
fn progress_does_not_extend_a_deadline() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("wait");
    let error = sandbox.error("run demo/sleep ms=200000 progress=true --deadline 1000");
    assert_has(&error["message"], "deadline of 1000 ms");
    assert_eq!(error["delivery"], "unknown");
    eventually("the backend was told", || sandbox.count("cancel") == 1);
}

#[test]
fn an_entrys_deadline_holds_on_every_face() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "deadline": 200 })) }));
    let faces = Faces::new(&sandbox, &[]);
    for face in Face::ALL {
        let seen = faces.run(face, "demo/sleep", r#"{"ms":200000,"progress":true}"#);
        assert_has(seen.unwrap_err(), "deadline of 200 ms");
    }
}

/// A sandbox with the tool `demo/filter`, whose errors multiply by five with each level of nesting.
fn with_recursive_schema() -> Sandbox {
    let node = json!({ "$ref": "#/$defs/node" });
    let branch = |key: &str| json!({ "properties": { "of": node, key: { "type": "string" } }, "type": "object" });
    let mut choices = Vec::from(["and", "or", "not", "any", "all"].map(branch));
    choices.push(json!({ "type": "string" }));
    with_schema(json!({
        "type": "object",
        "properties": { "where": node },
        "$defs": { "node": { "anyOf": choices } },
    }))
}

/// A sandbox whose tool `demo/filter` has this schema.
fn with_schema(schema: Value) -> Sandbox {
    let sandbox = Sandbox::empty();
    let catalog = json!({ "tools": [{ "name": "filter", "inputSchema": schema }] });
    sandbox.servers(json!({ "demo": sandbox.catalog("demo", &catalog) }));
    sandbox
}

fn nested(depth: usize, leaf: Value) -> Value {
    json!({ "where": (0..depth).fold(leaf, |inner, _| json!({ "of": inner })) })
}

#[test]
fn a_wrong_leaf_under_a_recursive_schema_is_a_validation_error() {
    let sandbox = with_recursive_schema();
    let error = sandbox.error(&format!(
        "run demo/filter --args '{}'",
        nested(10, json!(5))
    ));
    assert_eq!(error["code"], "validation_failed");
    assert_eq!(sandbox.count("call"), 0);
    #[cfg(target_os = "linux")]
    assert!(kilobytes(sandbox.runtime_pid(), "VmHWM") < 100_000);
}

#[test]
fn a_deep_valid_value_under_a_recursive_schema_runs() {
    let sandbox = with_recursive_schema();
    sandbox.ok(&format!(
        "run demo/filter --args '{}'",
        nested(60, json!("leaf"))
    ));
    assert_eq!(sandbox.count("call"), 1);
}

#[test]
fn a_wrong_value_under_references_that_double_is_a_validation_error() {
    let level = |at: usize| json!({ "$ref": format!("#/$defs/level{at}") });
    let mut schema = json!({ "type": "object", "properties": { "where": level(0) } });
    for at in 0..40 {
        schema["$defs"][format!("level{at}")] = json!({ "anyOf": [level(at + 1), level(at + 1)] });
    }
    schema["$defs"]["level40"] = json!({ "type": "string" });
    let sandbox = with_schema(schema);
    assert_eq!(
        sandbox.error(r#"run demo/filter --args '{"where":1}'"#)["code"],
        "validation_failed"
    );
    assert_eq!(sandbox.count("call"), 0);
}

#[test]
fn the_first_of_thousands_of_wrong_items_is_named() {
    let list = json!({ "type": "array", "items": { "type": "string" } });
    let sandbox = with_schema(json!({ "type": "object", "properties": { "where": list } }));
    let error = sandbox.error(&format!(
        "run demo/filter --args '{}'",
        json!({ "where": vec![1; 5000] })
    ));
    assert_has(&error["message"], "at /where/0");
}

#[test]
fn a_server_that_announces_after_every_listing_is_not_listed_in_a_loop() {
    let sandbox = Sandbox::with(&["--fault", "announce-after-listing"]);
    let mut client = McpClient::new(&sandbox, "");
    for number in 1..=300 {
        assert_eq!(client.run("demo/counter", json!({})), number.to_string());
    }
    assert!(sandbox.count("list") < 100, "{}", sandbox.count("list"));
}

#[test]
fn a_time_limit_of_zero_is_refused() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    for limit in ["timeout", "deadline"] {
        let request = service.invocation(&json!({ "tool": "demo/counter", limit: 0 }));
        assert_eq!(request.send().unwrap().status(), 400, "{limit}");
    }
    assert_eq!(sandbox.count("call"), 0);
}
