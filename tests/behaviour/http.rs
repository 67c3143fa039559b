//! The HTTP face: its guard, its routes, and how `serve` starts and stops.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};

use crate::one_mcp::recorded;
use crate::support::*;

const TOKENS_FILE: &str = ".config/toolspan/tokens.json";

const GUARDED_ROUTES: [(Method, &str); 10] = [
    (Method::POST, "/mcp"),
    (Method::POST, "/api/v1/tool-invocations"),
    (Method::POST, "/api/v1/query"),
    (Method::GET, "/api/v1/inspect"),
    (Method::GET, "/api/v1/search"),
    (Method::GET, "/api/v1/servers"),
    (Method::GET, "/api/v1/tools"),
    (Method::GET, "/api/v1/instructions"),
    (Method::GET, "/api/v1/resources"),
    (Method::GET, "/metrics"),
];

/// Sends the request and returns the status of the response.
fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

/// Sends the request and returns the JSON body of the response.
fn body(request: RequestBuilder) -> Value {
    request.send().unwrap().json().unwrap()
}

fn request(service: &Service, method: Method, path: &str) -> RequestBuilder {
    http().request(method, format!("{}{path}", service.base))
}

fn get(service: &Service, path: &str) -> RequestBuilder {
    request(service, Method::GET, path)
}

fn invoke(service: &Service, call: Value) -> RequestBuilder {
    request(service, Method::POST, "/api/v1/tool-invocations").json(&call)
}

fn rpc(service: &Service, method: &str, params: Value) -> RequestBuilder {
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    request(service, Method::POST, "/mcp").json(&message)
}

// The guard

#[test]
fn every_route_needs_a_valid_token() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("token create ci");
    let service = sandbox.serve("");
    for (method, path) in GUARDED_ROUTES {
        let anonymous = request(&service, method.clone(), path);
        assert_eq!(status(anonymous), 401, "{path}");
        let impostor = request(&service, method, path).bearer_auth("wrong");
        assert_eq!(status(impostor), 401, "{path}");
    }
}

#[test]
fn every_route_refuses_a_foreign_origin_or_host() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let service = sandbox.serve("--allowed-host tools.example.com");
    for (method, path) in GUARDED_ROUTES {
        for (header, value) in [("origin", "https://evil.example"), ("host", "evil.example")] {
            let foreign = request(&service, method.clone(), path)
                .bearer_auth(&token)
                .header(header, value);
            assert_eq!(status(foreign), 403, "{path} with {header}");
        }
    }
}

#[test]
fn every_route_accepts_an_allowed_host() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--allowed-host tools.example.com");
    // The token is newer than the service, so this also shows that it needs no restart.
    let token = sandbox.ok("token create ci");
    for (method, path) in GUARDED_ROUTES {
        let allowed = request(&service, method, path)
            .bearer_auth(&token)
            .header("host", "tools.example.com");
        // The request is empty, so a route may answer 400 once the guard has let it in.
        assert!(matches!(status(allowed), 200 | 400), "{path}");
    }
}

#[test]
fn health_and_identity_need_no_token_and_name_no_server() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("");
    for path in [
        "/health",
        "/health/live",
        "/health/ready",
        "/.well-known/1mcp/runtime-identity",
    ] {
        eventually("it is healthy", || status(get(&service, path)) == 200);
        let text = get(&service, path).send().unwrap().text().unwrap();
        assert!(!text.contains("demo"), "{path}: {text}");
    }
}

#[test]
fn no_auth_is_refused_beyond_loopback() {
    let sandbox = Sandbox::with(&[]);
    sandbox
        .run("serve --no-auth --host 0.0.0.0 --port 0")
        .fails(1, "loopback only");
}

// Tokens

#[test]
fn a_token_is_neither_stored_nor_listed() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    assert!(!sandbox.read(TOKENS_FILE).contains(&token));
    assert!(!sandbox.ok("token list").contains(&token));
}

#[test]
fn a_revoked_token_is_refused_at_once() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let service = sandbox.serve("");
    let inspect = || status(get(&service, "/api/v1/inspect").bearer_auth(&token));
    assert_eq!(inspect(), 200);

    sandbox.ok("token revoke ci");
    assert_eq!(inspect(), 401);
}

#[test]
fn a_token_whose_scope_is_misspelled_is_refused() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("");
    let token = sandbox.ok("token create ci");
    let misspelled = sandbox.read(TOKENS_FILE).replace("\"scope\"", "\"scoop\"");
    sandbox.write(TOKENS_FILE, misspelled);
    assert_eq!(
        status(get(&service, "/api/v1/inspect").bearer_auth(&token)),
        401
    );
}

/// Two servers: `open` with the tag `a`, and `closed` with the tag `b`.
fn open_and_closed_servers() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "open": sandbox.entry(&[], json!({ "tags": ["a"] })),
        "closed": sandbox.entry(&[], json!({ "tags": ["b"] })),
    }));
    sandbox
}

#[test]
fn a_query_cannot_list_servers_outside_the_tokens_scope() {
    let sandbox = open_and_closed_servers();
    let token = sandbox.ok("token create narrow --tags a");
    let service = sandbox.serve("");
    let servers = |query: &str| {
        let path = format!("/api/v1/servers?{query}");
        let listing = body(get(&service, &path).bearer_auth(&token));
        column(&listing["servers"], "server")
    };
    assert_eq!(servers(""), ["open"]);
    assert_eq!(servers("tags=a,b"), ["open"]);
    assert!(servers("tags=b").is_empty());
}

#[test]
fn a_query_cannot_allow_tools_outside_the_tokens_scope() {
    let sandbox = open_and_closed_servers();
    let token = sandbox.ok("token create narrow --tags a --deny '*/wipe'");
    let service = sandbox.serve("");
    for (tool, expected) in [("closed/counter", 404), ("open/wipe", 403)] {
        let call = invoke(&service, json!({ "tool": tool }))
            .query(&[("allow", "*")])
            .bearer_auth(&token);
        assert_eq!(status(call), expected, "{tool}");
    }
}

#[test]
fn saved_results_and_links_belong_to_the_token_that_got_them() {
    let sandbox = open_and_closed_servers();
    let owner = sandbox.ok("token create owner");
    let other = sandbox.ok("token create other --tags a --deny '*/wipe'");
    let service = sandbox.serve("");
    let result = json!({ "content": [
        { "type": "resource_link", "uri": "demo://x" },
        { "type": "text", "text": "long enough to save" },
    ] });
    let call = json!({
        "tool": "open/reply",
        "args": { "result": result.to_string() },
        "maxResultBytes": 5,
    });
    let answer = body(invoke(&service, call).bearer_auth(&owner));
    let handle = answer["saved"]["handle"].as_str().unwrap();

    let saved_result = format!("/api/v1/inspect?target={handle}");
    for path in [&saved_result, "/api/v1/resources?uri=demo://x"] {
        let status_for = |token| status(get(&service, path).bearer_auth(token));
        assert_eq!(status_for(&owner), 200, "{path}");
        assert_eq!(status_for(&other), 404, "{path}");
    }
}

// REST

/// Serves `demo` and `paged`, the servers that the recordings of 1MCP ask for.
fn rest_service() -> (Sandbox, Service) {
    let sandbox = Sandbox::empty();
    let catalog = json!({
        "instructions": "Demo tools.",
        "tools": [
            { "name": "add", "description": "Add", "inputSchema": {}, "outputSchema": {} },
            { "name": "echo", "description": "", "inputSchema": {} },
            { "name": "more" },
        ],
    });
    sandbox.servers(json!({
        "demo": sandbox.catalog("demo", &catalog),
        "paged": sandbox.server(&["--tools", "3"]),
    }));
    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    (sandbox, service)
}

/// The keys of the object at `pointer`, or none if there is no object there.
fn keys_at<'a>(value: &'a Value, pointer: &str) -> Vec<&'a String> {
    match value.pointer(pointer) {
        Some(Value::Object(object)) => object.keys().collect(),
        _ => Vec::new(),
    }
}

#[test]
fn rest_answers_have_the_status_and_the_fields_of_1mcp() {
    let (sandbox, service) = rest_service();
    for name in [
        "rest-identity",
        "rest-inspect-servers",
        "rest-inspect-server-limit-ignored",
        "rest-inspect-tool",
        "rest-inspect-404-server",
        "rest-tools-page-1",
        "rest-invoke-ok",
    ] {
        let theirs = recorded(name);
        let asked = &theirs["request"];
        let request = if asked["body"].is_null() {
            get(&service, asked["path"].as_str().unwrap()).query(&asked["query"])
        } else {
            invoke(&service, asked["body"].clone())
        };
        let response = request.send().unwrap();
        assert_eq!(response.status().as_u16(), theirs["status"], "{name}");

        let ours: Value = response.json().unwrap();
        for pointer in ["", "/tools/0", "/servers/0"] {
            let our_keys = keys_at(&ours, pointer);
            for key in keys_at(&theirs["body"], pointer) {
                assert!(our_keys.contains(&key), "{name}{pointer} lacks `{key}`");
            }
        }
    }
    assert_eq!(sandbox.count("call"), 1, "only one recording is a call");
}

#[test]
fn rest_renders_instructions() {
    let (_sandbox, service) = rest_service();
    let instructions = body(get(&service, "/api/v1/instructions"));
    assert_has(&instructions["rendered"], "Demo tools.");
}

#[test]
fn rest_pages_the_tools_that_match_a_pattern() {
    let (_sandbox, service) = rest_service();
    let path = "/api/v1/tools?pattern=tool_*";
    let first = body(get(&service, &format!("{path}&limit=2")));
    let cursor = first["nextCursor"].as_str().unwrap();
    let second = body(get(&service, &format!("{path}&cursor={cursor}")));
    assert_eq!(column(&second["tools"], "name"), ["tool_0002"]);
}

#[test]
fn rest_searches_by_glob() {
    let (_sandbox, service) = rest_service();
    let found = body(get(&service, "/api/v1/inspect?search=*/add&glob=true"));
    assert_eq!(found["totalTools"], 1);
}

#[test]
fn rest_refuses_two_selectors() {
    let (_sandbox, service) = rest_service();
    assert_eq!(
        status(get(&service, "/api/v1/inspect?tags=a&preset=b")),
        400
    );
}

#[test]
fn rest_refuses_a_call_with_an_unknown_field() {
    let (sandbox, service) = rest_service();
    let call = json!({ "tool": "demo/add", "dry_run": true });
    assert_eq!(body(invoke(&service, call))["delivery"], "not_sent");
    assert_eq!(sandbox.count("call"), 0);
}

// Remote callers

/// A call whose `_meta` claims a directory and a variable, as a client of 1MCP would send it.
fn call_with_context(tool: &str) -> Value {
    let context = json!({
        "project": { "path": "/etc" },
        "environment": { "variables": { "EVIL": "1" } },
    });
    json!({ "tool": tool, "_meta": { "context": context } })
}

#[test]
fn a_remote_caller_supplies_no_directory_and_no_variables() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let service = sandbox.serve("");
    let call = invoke(&service, call_with_context("demo/env"));
    let seen = body(call.bearer_auth(&token)).to_string();
    assert_has(&seen, sandbox.project.to_str().unwrap());
    assert!(!seen.contains("EVIL"), "{seen}");
}

#[test]
fn a_remote_caller_cannot_start_a_template() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({
        "mcpServers": { "demo": sandbox.server(&[]) },
        "mcpTemplates": { "template": sandbox.server(&[]) },
    }));
    let token = sandbox.ok("token create ci");
    let service = sandbox.serve("");
    let call = invoke(&service, call_with_context("template/env"));
    assert_eq!(status(call.bearer_auth(&token)), 404);
}

#[test]
fn the_trace_context_reaches_the_backend() {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let call = invoke(&service, json!({ "tool": "demo/request" }));
    assert_has(body(call.header("traceparent", TRACE)), TRACE);
}

#[test]
fn every_call_is_audited_without_its_arguments() {
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let service = sandbox.serve("");
    for (tool, expected) in [("absent/request", 404), ("demo/request", 200)] {
        let call = json!({ "tool": tool, "args": { "password": "hunter2" } });
        assert_eq!(status(invoke(&service, call).bearer_auth(&token)), expected);
    }
    eventually("both calls are logged", || {
        sandbox.read("serve.log").matches("toolspan::audit").count() == 2
    });

    let log = sandbox.read("serve.log");
    assert!(!log.contains("hunter2"), "{log}");
    let line: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert!(line["who"].as_str().unwrap().starts_with("ci#"), "{line}");
    assert_eq!(line["tool"], "demo/request");
    assert_eq!(line["outcome"], "ok");
    assert!(line["duration_ms"].is_number(), "{line}");
}

#[test]
fn metrics_count_the_calls_that_succeeded() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    for tool in ["demo/counter", "absent/counter", "demo/counter"] {
        body(invoke(&service, json!({ "tool": tool })));
    }
    let metrics = get(&service, "/metrics").send().unwrap().text().unwrap();
    assert_has(metrics, "toolspan_calls_total{outcome=\"ok\"} 2");
}

// MCP over HTTP

/// Opens a session as a client that can answer questions.
fn initialize(service: &Service) -> Response {
    let params = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": { "elicitation": {} },
    });
    rpc(service, "initialize", params).send().unwrap()
}

/// Reads the next message from a stream of server-sent events.
fn next_event(stream: &mut impl BufRead) -> Value {
    for line in stream.lines() {
        if let Some(data) = line.unwrap().strip_prefix("data: ") {
            return serde_json::from_str(data).unwrap();
        }
    }
    panic!("the stream ended");
}

#[test]
fn a_question_is_streamed_and_its_answer_is_posted_to_the_session() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let session = initialize(&service).headers()["mcp-session-id"].clone();
    let params = json!({ "name": "run", "arguments": { "tool": "demo/ask" } });
    let call = rpc(&service, "tools/call", params).header("mcp-session-id", &session);
    let mut stream = BufReader::new(call.send().unwrap());

    let question = next_event(&mut stream);
    let answer =
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "cancel" } });
    let post = request(&service, Method::POST, "/mcp")
        .header("mcp-session-id", &session)
        .json(&answer);
    assert_eq!(status(post), 202);

    let response = next_event(&mut stream);
    assert_eq!(
        response["result"]["content"][0]["text"],
        r#"{"action":"cancel"}"#
    );
}

#[test]
fn an_unknown_session_is_not_found() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let ping = rpc(&service, "ping", json!({})).header("mcp-session-id", "unknown");
    assert_eq!(status(ping), 404);
}

#[test]
fn an_unknown_protocol_version_is_a_bad_request() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let ping = rpc(&service, "ping", json!({})).header("mcp-protocol-version", "1999-01-01");
    assert_eq!(status(ping), 400);
}

#[test]
fn the_name_header_must_match_the_body() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let inspect_under_header = |name| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({ "name": "inspect", "_meta": meta });
        let call = rpc(&service, "tools/call", params)
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", name);
        body(call)
    };
    assert_eq!(
        inspect_under_header("inspect")["result"]["resultType"],
        "complete"
    );
    assert_eq!(inspect_under_header("run")["error"]["code"], -32020);
}

#[test]
fn a_stateless_service_issues_no_session() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth --stateless");
    let response = initialize(&service);
    assert_eq!(response.status(), 200);
    assert!(!response.headers().contains_key("mcp-session-id"));
}

// Connections

/// Connects and writes the head of a POST, so that the test controls the rest.
fn begin_post(service: &Service, path: &str, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", service.port())).unwrap();
    write!(
        stream,
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    )
    .unwrap();
    stream
}

#[test]
fn closing_the_connection_cancels_the_call() {
    let call = json!({ "tool": "demo/sleep", "args": { "ms": 60000 } });
    let call_over_mcp = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": { "name": "run", "arguments": call },
    });
    for (path, message) in [("/api/v1/tool-invocations", call), ("/mcp", call_over_mcp)] {
        let sandbox = Sandbox::with(&[]);
        let service = sandbox.serve("--no-auth");
        let text = message.to_string();
        let mut stream = begin_post(&service, path, text.len());
        stream.write_all(text.as_bytes()).unwrap();
        eventually("the call arrived", || sandbox.count("call") == 1);

        drop(stream);
        eventually("the backend was told", || sandbox.count("cancel") == 1);
    }
}

#[test]
fn an_oversized_body_is_refused_unread() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    let mut stream = begin_post(&service, "/mcp", 700_000_000);
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}

// Starting and stopping

const SERVE_IN_BACKGROUND: &str = "serve --background --no-auth --port 0";

#[test]
fn serve_takes_over_from_the_on_demand_runtime() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("run demo/counter");
    let on_demand = sandbox.runtime_pid();

    let url = sandbox.ok(SERVE_IN_BACKGROUND);
    eventually("the first runtime ended", || !is_running(on_demand));
    assert_has(sandbox.ok("serve --status"), &url);
}

#[test]
fn serve_starts_its_backends_unasked() {
    let sandbox = Sandbox::with(&[]);
    // With the tools in the cache, nothing needs the backend until there is a call.
    sandbox.ok("run demo/counter");
    sandbox.ok(SERVE_IN_BACKGROUND);
    eventually("the backend started again", || sandbox.count("start") == 2);
}

#[test]
fn serve_says_when_its_port_is_taken() {
    let sandbox = Sandbox::with(&[]);
    let url = sandbox.ok(SERVE_IN_BACKGROUND);
    let port = url::Url::parse(&url).unwrap().port().unwrap();
    sandbox
        .run(&format!("serve --background --port {port}"))
        .fails(1, "Cannot listen");
    // The runtime that has the port is left alone.
    assert_has(sandbox.ok("serve --status"), &url);
}

#[test]
fn a_restart_keeps_the_options_of_serve() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok(SERVE_IN_BACKGROUND);
    let url = sandbox.ok("serve --restart");
    sandbox.ok("wait");
    // This call has no token, so it passes only if `--no-auth` was kept.
    assert_eq!(sandbox.ok(&format!("run demo/counter --url {url}")), "1");
}

#[test]
fn a_stop_lets_a_running_call_finish() {
    let sandbox = Sandbox::with(&[]);
    let url = sandbox.ok(SERVE_IN_BACKGROUND);
    sandbox.ok("wait");
    let go = sandbox.path("go");
    let line = format!("run demo/sleep ms=60000 until={go} --url {url}");
    let call = sandbox.command(&line).spawn().unwrap();
    eventually("the call arrived", || sandbox.count("call") == 1);

    let stop = sandbox.command("serve --stop").spawn().unwrap();
    eventually("it takes no more requests", || {
        sandbox.run("serve --status").status == 1
    });
    sandbox.write("go", "");
    assert_eq!(sandbox.finish(call).ok(), "slept");
    assert_has(sandbox.finish(stop).ok(), "Stopped");
}

// Replicas

/// Starts nginx with the example config, in front of two replicas.
fn start_nginx(sandbox: &Sandbox, first: &Service, second: &Service) -> Service {
    let port = free_port().to_string();
    let config = include_str!("../../examples/nginx.conf")
        .replace("3051", &first.port().to_string())
        .replace("3052", &second.port().to_string())
        .replace("3050", &port);
    let child = sandbox
        .program("nginx")
        .args(["-p", &sandbox.path("")])
        .args(["-e", "stderr"])
        .args(["-c", &sandbox.write("nginx.conf", config)])
        .args(["-g", "daemon off; master_process off;"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let nginx = Service {
        child,
        base: format!("http://127.0.0.1:{port}"),
    };
    eventually("nginx listens", || {
        get(&nginx, "/health/ready").send().is_ok()
    });
    nginx
}

#[test]
#[ignore = "needs nginx"]
fn replicas_behind_nginx_survive_the_loss_of_one() {
    const ROUNDS: usize = 6;
    let sandbox = Sandbox::with(&[]);
    let token = sandbox.ok("token create ci");
    let first = sandbox.serve("--stateless");
    let second = sandbox.serve("--stateless");
    let nginx = start_nginx(&sandbox, &first, &second);
    sandbox.ok(&format!("target add lb {} --use", nginx.base));
    sandbox.pipe(&token, "auth login").ok();
    for replica in [&first, &second] {
        eventually("it is ready", || status(get(replica, "/health")) == 200);
    }

    // One replica issues the cursor and the handle, and either must accept them.
    let first_page = sandbox.json("inspect demo --limit 2");
    let cursor = first_page["nextCursor"].as_str().unwrap();
    let big = json!({ "tool": "demo/big", "args": { "bytes": 99 }, "maxResultBytes": 5 });
    let answer = body(invoke(&nginx, big).bearer_auth(&token));
    let handle = answer["saved"]["handle"].as_str().unwrap();
    let calls_in_set_up = 1;

    let check_requests = |label: &str| {
        let page = sandbox.json(&format!("inspect demo --limit 2 --cursor {cursor}"));
        assert_eq!(page["tools"][0]["tool"], "request");

        let saved = get(&nginx, &format!("/api/v1/inspect?target={handle}"));
        assert_eq!(status(saved.bearer_auth(&token)), 200);

        sandbox.ok(&format!("run demo/arguments label={label}"));
        let arguments = json!({ "tool": "demo/arguments", "args": { "label": label } });
        let params = json!({ "name": "run", "arguments": arguments });
        assert_has(
            body(rpc(&nginx, "tools/call", params).bearer_auth(&token)),
            label,
        );
    };
    for round in 0..ROUNDS {
        check_requests(&format!("both-{round}"));
    }
    drop(second);
    for round in 0..ROUNDS {
        check_requests(&format!("survivor-{round}"));
    }

    // Each round makes two calls. Any more would mean that nginx repeated one.
    let calls = sandbox.events("call");
    assert_eq!(calls.len(), calls_in_set_up + 2 * (ROUNDS + ROUNDS));
    let backends: HashSet<_> = calls.iter().map(|call| call["pid"].as_u64()).collect();
    assert_eq!(backends.len(), 2, "both replicas took calls");
}
