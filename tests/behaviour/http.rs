//! The HTTP face: its guard, its routes and its life.

use std::io::{Read, Write};

use reqwest::blocking::RequestBuilder;

use crate::support::*;

const GUARDED: [&str; 10] = [
    "/mcp",
    "/api/v1/tool-invocations",
    "/api/v1/query",
    "/api/v1/inspect",
    "/api/v1/search",
    "/api/v1/servers",
    "/api/v1/tools",
    "/api/v1/instructions",
    "/api/v1/resources",
    "/metrics",
];

fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (
        response.status().as_u16(),
        response.json().unwrap_or_default(),
    )
}

fn invoke(service: &Service, body: Value) -> RequestBuilder {
    http()
        .post(format!("{}/api/v1/tool-invocations", service.base))
        .json(&body)
}

fn rpc(service: &Service, method: &str, params: Value) -> RequestBuilder {
    http()
        .post(format!("{}/mcp", service.base))
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

fn get(service: &Service, path: &str) -> RequestBuilder {
    http().get(format!("{}{path}", service.base))
}

#[test]
fn every_route_is_closed_by_default() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--allowed-host tools.example.com");
    let token = sandbox.ok("token create ci");
    assert!(
        !sandbox
            .read(".config/toolspan/tokens.json")
            .contains(&token)
            && !sandbox.ok("token list").contains(&token)
    );
    for (at, path) in GUARDED.iter().enumerate() {
        let request = || {
            if at < 3 {
                http().post(format!("{}{path}", service.base))
            } else {
                get(&service, path)
            }
        };
        let with_token = |name, value| send(request().bearer_auth(&token).header(name, value)).0;
        let statuses = [
            with_token("origin", "https://evil.example"),
            with_token("host", "evil.example"),
            send(request()).0,
            send(request().bearer_auth("wrong")).0,
        ];
        assert_eq!(statuses, [403, 403, 401, 401], "{path}");
        assert!(
            [200, 400].contains(&with_token("host", "tools.example.com")),
            "{path}"
        );
    }
    for path in [
        "/health",
        "/health/live",
        "/health/ready",
        "/.well-known/1mcp/runtime-identity",
    ] {
        eventually("it is healthy", || send(get(&service, path)).0 == 200);
        assert!(
            !send(get(&service, path)).1.to_string().contains("demo"),
            "{path}"
        );
    }
    sandbox.ok("token revoke ci");
    assert_eq!(
        send(get(&service, "/api/v1/inspect").bearer_auth(&token)).0,
        401
    );

    let token = sandbox.ok("token create again");
    sandbox.write(
        ".config/toolspan/tokens.json",
        sandbox
            .read(".config/toolspan/tokens.json")
            .replace("\"scope\"", "\"scoop\""),
    );
    assert_eq!(
        send(get(&service, "/api/v1/inspect").bearer_auth(&token)).0,
        401
    );
    sandbox
        .run("serve --no-auth --host 0.0.0.0 --port 0")
        .fails(1, "loopback only");
}

#[test]
fn a_token_confines_its_holder() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "open": sandbox.entry(&[], json!({ "tags": ["a"] })), "closed": sandbox.entry(&[], json!({ "tags": ["b"] })) }));
    let (narrow, wide) = (
        sandbox.ok("token create narrow --tags a --deny '*/wipe'"),
        sandbox.ok("token create wide"),
    );
    let service = sandbox.serve("");
    let servers = |query: &str| {
        column(
            &send(get(&service, &format!("/api/v1/servers?{query}")).bearer_auth(&narrow)).1["servers"],
            "server",
        )
    };
    assert_eq!(
        [servers(""), servers("tags=a,b"), servers("tags=b")],
        [vec!["open"], vec!["open"], vec![]]
    );
    assert_eq!(
        ["closed/counter", "open/wipe"].map(|tool| send(
            invoke(&service, json!({ "tool": tool }))
                .query(&[("allow", "*")])
                .bearer_auth(&narrow)
        )
        .0),
        [404, 403]
    );

    let link = r#"{"content":[{"type":"resource_link","uri":"demo://x"},{"type":"text","text":"long enough to save"}]}"#;
    let saved = send(
        invoke(
            &service,
            json!({ "tool": "open/reply", "args": { "result": link }, "maxResultBytes": 5 }),
        )
        .bearer_auth(&wide),
    )
    .1;
    for path in [
        format!(
            "/api/v1/inspect?target={}",
            saved["saved"]["handle"].as_str().unwrap()
        ),
        "/api/v1/resources?uri=demo://x".into(),
    ] {
        assert_eq!(
            [&wide, &narrow].map(|token| send(get(&service, &path).bearer_auth(token)).0),
            [200, 404],
            "{path}"
        );
    }
}

#[test]
fn rest_has_the_shapes_of_1mcp() {
    let sandbox = Sandbox::empty();
    let tools = json!({ "instructions": "Demo tools.", "tools": [{ "name": "add", "description": "Add", "inputSchema": {}, "outputSchema": {} }, { "name": "echo", "description": "", "inputSchema": {} }, { "name": "more" }] });
    sandbox.servers(json!({ "demo": sandbox.catalog("demo", &tools), "paged": sandbox.server(&["--tools", "3"]) }));
    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    for name in [
        "rest-identity",
        "rest-inspect-servers",
        "rest-inspect-server-limit-ignored",
        "rest-inspect-tool",
        "rest-inspect-404-server",
        "rest-tools-page-1",
        "rest-invoke-ok",
    ] {
        let recorded = crate::one_mcp::recorded(name);
        let (request, path) = (
            &recorded["request"],
            recorded["request"]["path"].as_str().unwrap(),
        );
        let (status, body) = send(if request["body"].is_null() {
            get(&service, path).query(&request["query"])
        } else {
            invoke(&service, request["body"].clone())
        });
        assert_eq!(status, recorded["status"], "{name}");
        let keys = |value: &Value| {
            value
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key.clone())
                .collect::<Vec<_>>()
        };
        for pointer in ["", "/tools/0", "/servers/0"] {
            let (theirs, ours) = (
                keys(recorded["body"].pointer(pointer).unwrap_or(&Value::Null)),
                keys(body.pointer(pointer).unwrap_or(&Value::Null)),
            );
            assert!(
                theirs.iter().all(|key| ours.contains(key)),
                "{name}{pointer}: {theirs:?} against {ours:?}"
            );
        }
    }
    assert_has(
        &send(get(&service, "/api/v1/instructions")).1["rendered"],
        "Demo tools.",
    );
    let page = send(get(&service, "/api/v1/tools?pattern=tool_*&limit=2")).1;
    assert_eq!(
        column(
            &send(get(
                &service,
                &format!(
                    "/api/v1/tools?pattern=tool_*&cursor={}",
                    page["nextCursor"].as_str().unwrap()
                )
            ))
            .1["tools"],
            "name"
        ),
        ["tool_0002"]
    );
    assert_eq!(
        send(get(&service, "/api/v1/inspect?search=*/add&glob=true")).1["totalTools"],
        1
    );
    assert_eq!(
        send(get(&service, "/api/v1/inspect?tags=a&preset=b")).0,
        400
    );
    assert_eq!(
        send(invoke(
            &service,
            json!({ "tool": "demo/add", "dry_run": true })
        ))
        .1["delivery"],
        "not_sent"
    );
    assert_eq!(sandbox.count("call"), 1);
}

#[test]
fn a_remote_caller_supplies_no_directory_and_leaves_an_audit_trail() {
    let sandbox = Sandbox::empty();
    sandbox.config(
        json!({ "mcpServers": { "demo": sandbox.server(&[]) }, "mcpTemplates": { "template": sandbox.server(&[]) } }),
    );
    let (service, token) = (sandbox.serve(""), sandbox.ok("token create ci"));
    let call = |body: Value| {
        send(
            invoke(&service, body)
                .bearer_auth(&token)
                .header("traceparent", TRACE),
        )
    };
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let context = json!({ "context": { "project": { "path": "/etc" }, "environment": { "variables": { "EVIL": "1" } } } });
    let seen = call(json!({ "tool": "demo/env", "_meta": context }))
        .1
        .to_string();
    assert!(
        seen.contains(sandbox.project.to_str().unwrap()) && !seen.contains("EVIL"),
        "{seen}"
    );
    assert_eq!(
        call(json!({ "tool": "template/env", "_meta": context })).0,
        404
    );
    assert_has(
        call(json!({ "tool": "demo/request", "args": { "password": "hunter2" } })).1,
        TRACE,
    );

    eventually("the calls are logged", || {
        sandbox.read("serve.log").matches("toolspan::audit").count() == 3
    });
    let line: Value =
        serde_json::from_str(sandbox.read("serve.log").lines().last().unwrap()).unwrap();
    assert!(
        line["who"].as_str().unwrap().starts_with("ci#")
            && line["tool"] == "demo/request"
            && line["outcome"] == "ok"
            && line["duration_ms"].is_number(),
        "{line}"
    );
    assert!(!sandbox.read("serve.log").contains("hunter2"));
    assert_has(
        get(&service, "/metrics")
            .bearer_auth(&token)
            .send()
            .unwrap()
            .text()
            .unwrap(),
        "toolspan_calls_total{outcome=\"ok\"} 2",
    );
}

#[test]
fn mcp_sessions_streams_and_the_modern_headers() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let greeting =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    let session = rpc(&service, "initialize", greeting.clone())
        .send()
        .unwrap()
        .headers()["mcp-session-id"]
        .clone();
    let stream = rpc(
        &service,
        "tools/call",
        json!({ "name": "run", "arguments": { "tool": "demo/ask" } }),
    )
    .header("mcp-session-id", &session)
    .send()
    .unwrap();
    let mut events = std::io::BufRead::lines(std::io::BufReader::new(stream)).filter_map(|line| {
        serde_json::from_str::<Value>(line.unwrap().strip_prefix("data: ")?).ok()
    });
    let answer = json!({ "jsonrpc": "2.0", "id": events.next().unwrap()["id"], "result": { "action": "cancel" } });
    assert_eq!(
        send(
            http()
                .post(format!("{}/mcp", service.base))
                .header("mcp-session-id", &session)
                .json(&answer)
        )
        .0,
        202
    );
    assert_eq!(
        events.next().unwrap()["result"]["content"][0]["text"],
        r#"{"action":"cancel"}"#
    );
    assert_eq!(
        send(rpc(&service, "ping", json!({})).header("mcp-session-id", "unknown")).0,
        404
    );
    assert_eq!(
        send(rpc(&service, "ping", json!({})).header("mcp-protocol-version", "1999-01-01")).0,
        400
    );

    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let modern = |name| {
        let request = rpc(
            &service,
            "tools/call",
            json!({ "name": "inspect", "_meta": meta }),
        );
        send(
            request
                .header("mcp-protocol-version", "2026-07-28")
                .header("mcp-method", "tools/call")
                .header("mcp-name", name),
        )
    };
    assert_eq!(
        (
            &modern("inspect").1["result"]["resultType"],
            &modern("run").1["error"]["code"]
        ),
        (&json!("complete"), &json!(-32020))
    );
    assert!(
        !rpc(
            &sandbox.serve("--no-auth --stateless"),
            "initialize",
            greeting
        )
        .send()
        .unwrap()
        .headers()
        .contains_key("mcp-session-id")
    );
}

#[test]
fn a_closed_connection_cancels_and_an_oversized_one_is_refused_unread() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let open = |path: &str, length: usize, body: &str| {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", service.port())).unwrap();
        write!(
            stream,
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        stream
    };
    let call = json!({ "tool": "demo/sleep", "args": { "ms": 60000 } });
    let over_mcp = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "run", "arguments": call } });
    for (round, (path, body)) in (1..).zip([
        ("/api/v1/tool-invocations", call.to_string()),
        ("/mcp", over_mcp.to_string()),
    ]) {
        let stream = open(path, body.len(), &body);
        eventually("the call arrived", || sandbox.count("call") == round);
        drop(stream);
        eventually("the backend was told", || sandbox.count("cancel") == round);
    }
    let mut status = [0; 12];
    open("/mcp", 700_000_000, "")
        .read_exact(&mut status)
        .unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn serve_takes_over_drains_and_restarts() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("run demo/counter");
    let on_demand = sandbox.runtime_pid();
    let url = sandbox.ok("serve --background --no-auth --port 0");
    eventually("the first runtime ended", || !is_running(on_demand));
    eventually("its backend started unasked", || {
        sandbox.count("start") == 2
    });
    assert_has(sandbox.ok("serve --status"), &url);
    sandbox
        .run(&format!(
            "serve --background --port {}",
            url::Url::parse(&url).unwrap().port().unwrap()
        ))
        .fails(1, "Cannot listen");

    let url = sandbox.ok("serve --restart");
    sandbox.ok("wait");
    let slow = sandbox
        .command(&format!(
            "run demo/sleep ms=60000 until={} --url {url}",
            sandbox.path("go")
        ))
        .spawn()
        .unwrap();
    eventually("the call arrived", || sandbox.count("call") == 2);
    let stopping = sandbox.command("serve --stop").spawn().unwrap();
    eventually("it takes no more", || {
        sandbox.run("serve --status").status == 1
    });
    sandbox.write("go", "");
    assert_eq!(sandbox.finish(slow).ok(), "slept");
    assert_has(sandbox.finish(stopping).ok(), "Stopped");
}

#[test]
#[ignore = "needs nginx"]
fn replicas_behind_nginx_survive_the_loss_of_one() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let (first, second) = (sandbox.serve("--stateless"), sandbox.serve("--stateless"));
    let port = free_port().to_string();
    let config = include_str!("../../examples/nginx.conf")
        .replace("3051", &first.port().to_string())
        .replace("3052", &second.port().to_string())
        .replace("3050", &port);
    let mut nginx = sandbox.program("nginx");
    nginx.args([
        "-p",
        &sandbox.path(""),
        "-e",
        "stderr",
        "-c",
        &sandbox.write("nginx.conf", config),
        "-g",
        "daemon off; master_process off;",
    ]);
    let front = Service {
        child: nginx.stderr(std::process::Stdio::null()).spawn().unwrap(),
        base: format!("http://127.0.0.1:{port}"),
    };
    eventually("nginx listens", || {
        get(&front, "/health/ready").send().is_ok()
    });
    sandbox.ok(&format!("target add lb {} --use", front.base));
    sandbox.pipe(&token, "auth login").ok();
    eventually("both are ready", || {
        [&first, &second]
            .iter()
            .all(|replica| send(get(replica, "/health")).0 == 200)
    });

    let cursor = sandbox.json("inspect demo --limit 2")["nextCursor"]
        .as_str()
        .unwrap()
        .to_owned();
    let saved = send(
        invoke(
            &front,
            json!({ "tool": "demo/big", "args": { "bytes": 99 }, "maxResultBytes": 5 }),
        )
        .bearer_auth(&token),
    )
    .1["saved"]["handle"]
        .take();
    let mut survivors = vec![first, second];
    for round in 0..12 {
        survivors.truncate(if round < 6 { 2 } else { 1 });
        assert_eq!(
            sandbox.json(&format!("inspect demo --limit 2 --cursor {cursor}"))["tools"][0]["tool"],
            "request"
        );
        assert_eq!(
            send(
                get(
                    &front,
                    &format!("/api/v1/inspect?target={}", saved.as_str().unwrap())
                )
                .bearer_auth(&token)
            )
            .0,
            200
        );
        sandbox.ok(&format!("run demo/arguments label=cli-{round}"));
        let call = json!({ "name": "run", "arguments": { "tool": "demo/arguments", "args": { "label": format!("mcp-{round}") } } });
        assert_has(
            send(rpc(&front, "tools/call", call).bearer_auth(&token)).1,
            &format!("mcp-{round}"),
        );
    }
    let calls = sandbox.events("call");
    assert_eq!(
        (
            calls.len(),
            calls
                .iter()
                .map(|call| call["pid"].to_string())
                .collect::<std::collections::HashSet<_>>()
                .len()
        ),
        (25, 2)
    );
}
