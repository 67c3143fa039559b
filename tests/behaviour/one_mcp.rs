//! Attaching to 1MCP, replayed from exchanges that were recorded with its version 0.35.

mod mock;

pub use mock::{Mock, recorded};

use crate::support::*;

const INVOKE: &str = "/api/v1/tool-invocations";

fn attached() -> (Sandbox, Mock) {
    let (sandbox, mock) = (Sandbox::empty(), Mock::of_1mcp());
    sandbox.write(
        ".config/1mcp/server.pid",
        json!({ "pid": std::process::id(), "url": format!("{}/mcp", mock.base) }).to_string(),
    );
    (sandbox, mock)
}

#[test]
fn it_is_discovered_and_its_catalog_is_collected() {
    let (sandbox, mock) = attached();
    assert_eq!(
        column(&sandbox.json("inspect")["servers"], "status"),
        ["connected", "disabled", "connected", "unknown", "connected"]
    );
    assert_eq!(
        column(&sandbox.json("inspect demo --limit 2")["tools"], "tool"),
        ["echo", "add"]
    );
    assert_eq!(
        sandbox.json("inspect demo/add")["signature"],
        "add(a: number, b: number)"
    );
    assert_has(sandbox.ok("instructions"), "Demo tools.");

    // The recordings stop after the second page of `paged`, and have nothing for `trim`.
    let found = sandbox.json("inspect --search fail");
    assert_eq!(
        (
            column(&found["tools"], "server"),
            &found["tools"][1]["optionalArgs"]
        ),
        (vec!["demo".to_owned(), "paged".to_owned()], &json!(1))
    );
    assert_eq!(
        (&found["complete"], column(&found["sources"], "server")),
        (
            &json!(false),
            ["paged", "proj", "trim"].map(String::from).to_vec()
        )
    );
    assert_eq!(
        sandbox.json("search sum two numbers")["tools"][0]["signature"],
        "add(a: number, b: number)"
    );
    assert_eq!(sandbox.error("inspect nope")["code"], "server_not_found");
    sandbox.ok("inspect --tags a");
    assert_eq!(
        mock.requests("/api/v1/inspect").pop().unwrap()["query"]["tags"],
        "a"
    );

    sandbox.write(
        ".config/1mcp/server.pid",
        json!({ "pid": i32::MAX, "url": mock.base }).to_string(),
    );
    assert_eq!(sandbox.error("inspect")["code"], "config_missing");
}

#[test]
fn calls_go_over_rest_behind_the_gate() {
    let (sandbox, mock) = attached();
    assert_eq!(sandbox.ok("run demo/add a=1 b=2"), "sum is 3");
    assert_eq!(
        mock.requests(INVOKE)[0]["body"],
        recorded("rest-invoke-ok")["request"]["body"]
    );
    assert_eq!(
        McpClient::new(&sandbox, "").run("demo/add", json!({ "a": 1, "b": 2 })),
        "sum is 3\n{\"sum\":3}"
    );
    sandbox.run("run demo/fail").fails(2, "ended early (EOF)");
    assert_eq!(
        sandbox.error("run demo/fail --args '{\"rpc\":true}'")["delivery"],
        "answered"
    );
    for (line, code) in [
        ("demo/add a=x b=1", "validation_failed"),
        ("slow/echo", "server_loading"),
        ("broken/echo", "server_unavailable"),
        ("demo/ad", "tool_not_found"),
    ] {
        assert_eq!(sandbox.error(&format!("run {line}"))["code"], code);
    }
    assert_eq!((mock.requests(INVOKE).len(), mock.calls_over_mcp()), (4, 0));
}

#[test]
fn a_call_that_left_is_unknown_whatever_the_status_and_never_falls_back() {
    let html = || json!("<html>");
    for (status, body, exit) in [
        (404, html(), 1),
        (405, html(), 1),
        (404, json!({ "error": "Tool not found: demo/add" }), 1),
        (503, recorded("rest-invoke-503")["body"].take(), 1),
        (401, recorded("rest-401")["body"].take(), 3),
        (403, html(), 3),
        (307, html(), 1),
        (500, html(), 1),
        (502, html(), 1),
        (503, html(), 1),
        (504, html(), 1),
        (mock::HANG, html(), 1),
    ] {
        let (sandbox, mock) = attached();
        mock.answer(INVOKE, status, body);
        let timeout = if status == mock::HANG { 500 } else { 60_000 };
        let output = sandbox.run(&format!("run demo/add a=1 b=2 --raw --timeout {timeout}"));
        let error: Value = serde_json::from_str(&output.stderr).unwrap();
        assert_eq!(output.status, exit, "{status}: {output}");
        assert_eq!(error["error"]["delivery"], "unknown", "{status}");
        assert_eq!(mock.requests(INVOKE).len(), 1, "{status}");
        assert_eq!(mock.calls_over_mcp(), 0, "{status}");
    }
}

#[test]
fn a_refusal_or_a_failed_gate_never_reaches_mcp() {
    for (status, body, exit) in [
        (401, recorded("rest-401")["body"].take(), 3),
        (403, json!("no"), 3),
        (
            503,
            json!({ "error": "Server 'demo' is not currently connected" }),
            1,
        ),
        (500, json!("no"), 1),
    ] {
        let (sandbox, mock) = attached();
        mock.answer("/api/v1/inspect", status, body);
        assert_eq!(
            (
                sandbox.run("run demo/add a=1 b=2").status,
                mock.requests("/mcp").len(),
                mock.requests(INVOKE).len()
            ),
            (exit, 0, 0),
            "{status}"
        );
    }
    let (sandbox, mock) = attached();
    mock.answer("/.well-known", 503, json!("busy"));
    assert_eq!(sandbox.error("inspect")["code"], "runtime_probe_failed");
}

#[test]
fn without_rest_its_qualified_names_and_its_lazy_tools_both_work() {
    for is_lazy in [false, true] {
        let (sandbox, mock) = attached();
        mock.answer("/api", 404, json!("<html>"));
        mock.set_lazy(is_lazy);
        assert_eq!(
            column(&sandbox.json("inspect")["servers"], "server"),
            ["demo"]
        );
        assert_eq!(sandbox.json("inspect demo")["instructions"], "Demo tools.");
        assert_eq!(
            sandbox.json("inspect demo/add")["signature"],
            "add(a: number, b: number)"
        );
        mock.expire_sessions();
        assert_eq!(sandbox.json("run demo/add a=1 b=2"), json!({ "sum": 3 }));
        assert_eq!(mock.calls_over_mcp(), 1);
        assert_eq!(
            mock.requests("/mcp")
                .iter()
                .filter(|request| request["body"]["method"] == "initialize")
                .count(),
            2
        );
    }
}

#[test]
fn the_project_context_is_signed_for_a_local_one_and_withheld_from_others() {
    let (sandbox, mock) = attached();
    sandbox.write(
        ".config/1mcp/template-context-capability.json",
        json!({ "version": 1, "runtimeScopeId": "scope", "secret": "AAAA" }).to_string(),
    );
    sandbox.ok("run demo/add a=1 b=2");
    let request = mock.requests(INVOKE).remove(0);
    let meta = &request["body"]["_meta"];
    assert_eq!(meta["context"]["project"]["path"], json!(sandbox.project));
    assert_eq!(
        [
            &meta["context"]["sessionId"],
            &meta["contextProof"]["sessionId"]
        ],
        [&request["headers"]["mcp-session-id"]; 2]
    );

    // 1MCP refuses a second `initialize` under one id, so each session proposes and signs its own.
    for view in ["--read-only", "--read-only --deny 'other/*'"] {
        sandbox.ok(&format!("inspect demo {view}"));
    }
    let handshakes = mock
        .requests("/mcp")
        .into_iter()
        .filter(|request| request["body"]["method"] == "initialize");
    let proposed = |request: Value| {
        assert_eq!(
            request["body"]["params"]["_meta"]["contextProof"]["sessionId"],
            request["headers"]["mcp-session-id"]
        );
        request["headers"]["mcp-session-id"].to_string()
    };
    assert_eq!(
        handshakes
            .map(proposed)
            .collect::<std::collections::HashSet<_>>()
            .len(),
        2
    );

    sandbox.ok(&format!("target add team {} --use", mock.base));
    mock.forget_requests();
    sandbox.ok("run demo/add a=1 b=2");
    assert!(!format!("{:?}", mock.requests("")).contains("context"));
}

#[test]
fn a_restart_needs_an_admin_session() {
    let (sandbox, mock) = attached();
    sandbox
        .run("mcp restart demo")
        .fails(3, "toolspan admin login");
    mock.answer(
        "/admin/cli/v1/session/login",
        200,
        json!({ "ok": true, "result": { "sessionToken": "session" } }),
    );
    sandbox
        .pipe("secret\n", "admin login --username admin")
        .ok();
    assert_eq!(
        mock.requests("/admin/cli/v1/session/login")[0]["body"],
        json!({ "username": "admin", "password": "secret" })
    );
    sandbox.ok("mcp restart demo");
    let request = mock.requests("/admin/cli/v1/operations").remove(0);
    assert!(
        request["headers"]["authorization"] == "Bearer session"
            && request["headers"]["idempotency-key"].is_string(),
        "{request}"
    );
}

#[test]
fn commands_that_share_a_cached_session_share_no_ids() {
    let (sandbox, mock) = attached();
    mock.answer("/api", 404, json!("<html>"));
    (0..3).for_each(|_| drop(sandbox.ok("run demo/add a=1 b=2")));
    let ids: Vec<_> = mock
        .requests("/mcp")
        .iter()
        .filter_map(|request| request["body"]["id"].as_i64())
        .collect();
    assert_eq!(
        ids.iter().collect::<std::collections::HashSet<_>>().len(),
        ids.len(),
        "{ids:?}"
    );
}

#[test]
fn another_projects_template_instance_is_out_of_reach() {
    let (sandbox, mock) = attached();
    let instance = json!({ "kind": "server", "server": "demo", "type": "template", "status": "connected", "available": true, "tools": [] });
    mock.answer("/api/v1/inspect", 200, instance);
    sandbox
        .run("run demo/add a=1 b=2")
        .fails(1, "it is a template");
    assert!(mock.requests(INVOKE).is_empty());
}
