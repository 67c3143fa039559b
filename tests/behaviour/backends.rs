//! The many ways in which real backends speak, and fail.

use crate::support::*;

const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    MODERN,
];

/// The revision that has no handshake and no sessions.
const MODERN: &str = "2026-07-28";

/// One server, `demo`, that is reached over Streamable HTTP.
fn http_demo(options: &[&str]) -> (Sandbox, Service) {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, options);
    sandbox.servers(json!({ "demo": { "url": format!("{}/mcp", backend.base) } }));
    (sandbox, backend)
}

/// Stops the backend and starts another on the same port.
fn replace_backend(sandbox: &Sandbox, backend: Service, options: &[&str]) -> Service {
    let port = backend.port();
    drop(backend);
    sandbox.http_backend(port, options)
}

// Crashes

#[test]
fn a_crash_is_reported_with_its_status_and_stderr() {
    let sandbox = Sandbox::with(&[]);
    let error = sandbox.error("run demo/die");
    assert_eq!(error["delivery"], "unknown");
    assert_has(&error["message"], "exit status: 3");
    assert_has(&error["message"], "dying on purpose");
    assert_has(&error["message"], "may have run");
}

#[test]
fn a_call_that_crashed_its_backend_is_not_replayed() {
    let sandbox = Sandbox::with(&[]);
    sandbox.error("run demo/die");
    sandbox.ok("run demo/counter");
    let calls = Value::from(sandbox.events("call"));
    assert_eq!(column(&calls, "tool"), ["die", "counter"]);
}

#[test]
fn only_the_first_call_after_a_crash_is_told_of_the_lost_state() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    sandbox.error("run demo/die");

    let first = sandbox.run("run demo/counter");
    assert_has(&first.stderr, "any state that it held is gone");
    assert_eq!(first.ok(), "1");
    assert_eq!(sandbox.run("run demo/counter").stderr, "");
}

/// Crashes `demo` until toolspan refuses to start it, and returns that refusal.
fn crash_until_refused(sandbox: &Sandbox) -> Value {
    let mut error = Value::Null;
    eventually("it backed off", || {
        error = sandbox.error("run demo/die");
        error["delivery"] == "not_sent"
    });
    error
}

#[test]
fn a_crash_loop_backs_off() {
    let sandbox = Sandbox::with(&[]);
    let refusal = crash_until_refused(&sandbox);
    assert_has(&refusal["message"], "times in a row");
    // The backend was started only for calls, and not for the refused one.
    assert_eq!(sandbox.count("start"), sandbox.count("call"));
}

#[test]
fn a_restart_ends_the_back_off() {
    let sandbox = Sandbox::with(&[]);
    crash_until_refused(&sandbox);
    sandbox.ok("mcp restart demo");
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}

// Backends over HTTP

#[test]
fn an_http_failure_after_the_call_is_not_replayed() {
    for status in ["500", "502", "404", "400"] {
        let (sandbox, _backend) = http_demo(&["--status", status]);
        let error = sandbox.error("run demo/counter");
        assert_eq!(error["delivery"], "unknown", "{status}");
        assert_eq!(sandbox.count("call"), 1, "{status}");
    }
}

#[test]
fn an_error_under_an_http_status_keeps_its_message() {
    let (sandbox, _backend) = http_demo(&["--status", "400"]);
    sandbox
        .run("run demo/rpc_error text=reason")
        .fails(1, "answered with error -32603: reason");
}

#[test]
fn a_session_that_ends_with_its_first_call_is_not_taken_for_an_expired_one() {
    let (sandbox, _backend) = http_demo(&["--status", "404", "--fault", "expire-sessions"]);
    assert_eq!(sandbox.error("run demo/counter")["delivery"], "unknown");
    assert_eq!(sandbox.count("call"), 1);

    // The same holds for the session that a restart opens.
    sandbox.ok("mcp restart demo");
    assert_eq!(sandbox.error("run demo/counter")["delivery"], "unknown");
    assert_eq!(sandbox.count("call"), 2);
    sandbox.ok("mcp restart demo");
}

#[test]
fn an_expired_session_is_renewed_and_nothing_runs_twice() {
    let (sandbox, _backend) = http_demo(&["--fault", "expire-sessions"]);
    for expected in ["1", "2", "3"] {
        assert_eq!(sandbox.ok("run demo/counter"), expected);
    }
    assert_eq!(sandbox.count("call"), 3);
}

#[test]
fn calls_that_race_on_an_expired_session_each_run_once() {
    let (sandbox, _backend) = http_demo(&["--fault", "expire-sessions"]);
    // This backend ends the session after every call.
    sandbox.ok("run demo/echo text=first");

    let racing: Vec<_> = (0..6)
        .map(|_| sandbox.command("run demo/counter").spawn().unwrap())
        .collect();
    for call in racing {
        sandbox.finish(call).ok();
    }
    assert_eq!(sandbox.count("call"), 1 + 6);
}

#[test]
fn a_call_to_a_backend_that_is_down_is_never_sent() {
    let (sandbox, backend) = http_demo(&["--fault", "expire-sessions"]);
    sandbox.ok("run demo/counter");
    let port = backend.port();
    drop(backend);
    assert_eq!(
        sandbox.error("run demo/echo text=lost")["delivery"],
        "not_sent"
    );

    let _backend = sandbox.http_backend(port, &["--tools", "2"]);
    eventually("it is back", || {
        sandbox.run("run demo/tool_0001").status == 0
    });
    assert_eq!(sandbox.json("inspect demo")["totalTools"], 2);
    let calls = Value::from(sandbox.events("call"));
    assert_eq!(column(&calls, "tool"), ["counter", "tool_0001"]);
}

#[test]
fn a_backend_that_returns_with_other_tools_is_followed() {
    let (sandbox, backend) = http_demo(&[]);
    sandbox.ok("run demo/counter");
    let _backend = replace_backend(&sandbox, backend, &["--tools", "2"]);
    eventually("the new tool can be run", || {
        sandbox.run("run demo/tool_0001").status == 0
    });
    assert_eq!(sandbox.error("run demo/counter")["code"], "tool_not_found");
}

#[test]
fn a_modern_backend_that_returns_is_listed_again_without_a_call() {
    let (sandbox, backend) = http_demo(&["--revision", MODERN]);
    sandbox.ok("wait");
    eventually("it has subscribed", || sandbox.count("listen") == 1);
    let _backend = replace_backend(&sandbox, backend, &["--revision", MODERN, "--tools", "1"]);
    eventually("the catalog follows", || {
        column(&sandbox.json("inspect demo")["tools"], "tool") == ["tool_0000"]
    });
}

// Revisions and handshakes

/// Configures `stdio-REVISION` and `http-REVISION` for every revision, and `sse`.
/// Returns their names, and the HTTP backends, which stop when they are dropped.
fn configure_every_revision(sandbox: &Sandbox) -> (Vec<String>, Vec<Service>) {
    let mut servers = json!({});
    let mut backends = Vec::new();
    for revision in REVISIONS {
        let backend = sandbox.http_backend(0, &["--revision", revision]);
        servers[format!("stdio-{revision}")] = sandbox.server(&["--revision", revision]);
        servers[format!("http-{revision}")] = json!({ "url": format!("{}/mcp", backend.base) });
        backends.push(backend);
    }
    servers["sse"] = json!({ "url": format!("{}/events", backends[0].base) });
    let names = servers.as_object().unwrap().keys().cloned().collect();
    sandbox.servers(servers);
    (names, backends)
}

#[test]
fn every_revision_and_transport_pairs_with_every_client() {
    let sandbox = Sandbox::empty();
    let (servers, _backends) = configure_every_revision(&sandbox);
    for revision in REVISIONS {
        let mut client = McpClient::of_revision(&sandbox, "", revision, json!({}));
        for server in &servers {
            let call = json!({ "tool": format!("{server}/echo"), "args": { "text": "héllo" } });
            let result = client.call("run", call);
            let pair = format!("{revision} to {server}");
            assert_eq!(result["content"][0]["text"], "héllo", "{pair}");
            // Only a modern client knows this field.
            assert_eq!(
                result["resultType"].is_string(),
                revision == MODERN,
                "{pair}"
            );
        }
    }
}

#[test]
fn status_shows_the_revision_that_each_backend_speaks() {
    let sandbox = Sandbox::empty();
    let (_servers, _backends) = configure_every_revision(&sandbox);
    sandbox.ok("wait");
    for revision in REVISIONS {
        for transport in ["stdio", "http"] {
            let status = sandbox.json(&format!("mcp status {transport}-{revision}"));
            assert_eq!(status["instances"][0]["protocol"], revision, "{transport}");
        }
    }
}

#[test]
fn a_call_to_a_modern_backend_is_described_in_its_headers() {
    let (sandbox, _backend) = http_demo(&["--revision", MODERN]);
    sandbox.ok("run demo/echo text=héllo");
    let headers = &sandbox.events("headers")[0]["headers"];
    assert_eq!(headers["mcp-protocol-version"], MODERN);
    assert_eq!(headers["mcp-method"], "tools/call");
    assert_eq!(headers["mcp-name"], "echo");
    assert_eq!(headers["mcp-param-text"], "=?base64?aMOpbGxv?=");
}

#[test]
fn a_backend_that_mishandles_unknown_methods_connects_at_the_first_start() {
    for fault in ["die-on-unknown", "silent-on-unknown"] {
        let sandbox = Sandbox::with(&["--fault", fault]);
        assert_eq!(sandbox.ok("run demo/counter"), "1", "{fault}");
        assert_eq!(sandbox.count("start"), 1, "{fault}");
    }
}

#[test]
fn a_modern_backend_is_offered_the_old_handshake_only_once() {
    let sandbox = Sandbox::with(&["--revision", MODERN]);
    sandbox.ok("run demo/counter");
    sandbox.ok("serve --stop");
    sandbox.ok("run demo/counter");
    // The test server journals a "detour" when it has to refuse `initialize`.
    assert_eq!(sandbox.count("detour"), 1);
}

#[test]
fn a_backend_configured_as_modern_is_never_offered_the_old_handshake() {
    let sandbox = Sandbox::empty();
    let demo = sandbox.entry(&["--revision", MODERN], json!({ "protocol": "modern" }));
    sandbox.servers(json!({ "demo": demo }));
    sandbox.ok("run demo/counter");
    assert_eq!(sandbox.count("detour"), 0);
}

// Listings

/// Returns the listing of `demo`, having checked that it has `total` tools and the last one runs.
#[track_caller]
fn checked_listing(options: &str, total: usize) -> Value {
    let sandbox = Sandbox::with(&options.split(' ').collect::<Vec<_>>());
    sandbox.ok("wait");
    let listing = sandbox.json("inspect demo");
    assert_eq!(listing["totalTools"], total, "{options}");
    assert_eq!(sandbox.ok(&format!("run demo/tool_{:04}", total - 1)), "{}");
    listing
}

#[test]
fn every_page_of_tools_is_listed() {
    let listing = checked_listing("--tools 250 --page-size 10", 250);
    assert_eq!(listing["complete"], true);
}

#[test]
fn a_faulty_listing_keeps_its_good_tools_and_says_what_is_missing() {
    for (options, total, reason) in [
        (
            "--tools 30 --page-size 10 --fault endless-pages",
            30,
            "first 1000 pages",
        ),
        (
            "--tools 30 --page-size 10 --fault repeat-cursor",
            20,
            "repeated a cursor",
        ),
        (
            "--tools 50 --page-size 10 --fail-page 3",
            20,
            "page 3 is broken",
        ),
        ("--tools 20 --fault one-bad-tool", 20, "`malformed`"),
    ] {
        let listing = checked_listing(options, total);
        assert_eq!(listing["complete"], false, "{options}");
        assert_has(&listing["sources"][0]["reason"], reason);
    }
}

#[test]
fn a_listing_that_failed_is_tried_again_by_the_next_runtime() {
    let sandbox = Sandbox::with(&["--fail-page", "1"]);
    assert_has(sandbox.ok("inspect demo"), "page 1 is broken");
    sandbox.ok("serve --stop");
    sandbox.ok("inspect demo");
    eventually("it was asked again", || sandbox.count("start") == 2);
}

#[test]
fn a_malformed_tool_that_the_policy_hides_is_not_named() {
    let sandbox = Sandbox::with(&["--fault", "one-bad-tool"]);
    let listing = sandbox.json("inspect demo --allow demo/echo");
    assert_eq!(listing["sources"][0]["reason"], "skipped 1 malformed");
}

#[test]
fn a_tool_that_is_added_later_can_be_found_and_run() {
    for options in [&[][..], &["--revision", MODERN]] {
        let sandbox = Sandbox::with(options);
        assert_eq!(sandbox.json("search zebra")["totalTools"], 0);
        sandbox.ok("run demo/add_tool name=feed_zebra");
        assert_eq!(
            sandbox.json("search zebra")["tools"][0]["tool"],
            "feed_zebra"
        );
        sandbox.ok("run demo/feed_zebra");
    }
}

#[test]
fn a_tool_that_is_added_later_reaches_the_cache() {
    for options in [&[][..], &["--revision", MODERN]] {
        let sandbox = Sandbox::with(options);
        sandbox.ok("run demo/add_tool name=feed_zebra");
        sandbox.ok("run demo/feed_zebra");
        sandbox.ok("serve --stop");
        assert_eq!(sandbox.json("inspect --search zebra")["totalTools"], 1);
    }
}

#[test]
fn toolspan_among_its_own_backends_is_skipped() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "demo": sandbox.server(&[]),
        "myself": { "command": "sh", "args": ["-c", format!("exec {TOOLSPAN} proxy")] },
    }));
    let found = sandbox.json("inspect --search run");
    assert_eq!(found["totalTools"], 0);
    assert_eq!(found["complete"], true);
    assert_has(&found["sources"][0]["reason"], "it is this toolspan itself");
    sandbox.ok("wait");
}

// Noise and broken bytes

/// A server that writes a banner around each message, and a lot to stderr.
fn noisy_demo() -> Sandbox {
    Sandbox::with(&["--fault", "banner", "--fault", "noisy-stderr"])
}

#[test]
fn a_noisy_backend_works_and_its_log_is_bounded() {
    let sandbox = noisy_demo();
    // Each request adds 240 kB to stderr.
    for expected in ["1", "2", "3"] {
        assert_eq!(sandbox.ok("run demo/counter"), expected);
    }
    assert!(sandbox.ok("mcp logs demo").len() < 300_000);
}

#[test]
fn an_unreadable_answer_fails_its_call_and_keeps_the_connection() {
    for (line, expected) in [
        ("run demo/garble", "not valid UTF-8"),
        (r#"run demo/reply 'result={"content":'"#, "cannot be read"),
    ] {
        let sandbox = noisy_demo();
        assert_eq!(sandbox.ok("run demo/counter"), "1");
        sandbox.run(line).fails(1, expected);
        assert_eq!(sandbox.ok("run demo/counter"), "2", "{line}");
    }
}

#[test]
fn broken_bytes_on_an_event_stream_fail_only_their_own_call() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    sandbox.servers(json!({ "demo": { "url": format!("{}/events", backend.base) } }));
    let line = format!("run demo/sleep ms=60000 until={}", sandbox.path("go"));
    let other = sandbox.command(&line).spawn().unwrap();
    eventually("the other call arrived", || sandbox.count("call") == 1);

    sandbox.run("run demo/garble").fails(1, "not valid UTF-8");
    assert_eq!(sandbox.ok("run demo/echo text=é日本😀"), "é日本😀");
    sandbox.write("go", "");
    assert_eq!(sandbox.finish(other).ok(), "slept");
}

/// One server, `demo`, whose answers to calls are rewritten by this `sed` command.
fn demo_edited_by(edit: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    // `sed` runs once for each line, because only GNU's can be told not to buffer.
    let script = r#""$0" | while read -r line; do printf '%s\n' "$line" | sed "$1"; done"#;
    let edit_of_answers = format!("/\"content\"/{edit}");
    let args = json!(["-c", script, example("test-server"), edit_of_answers]);
    sandbox.servers(json!({ "demo": { "command": "sh", "args": args } }));
    sandbox
}

#[test]
fn an_answer_is_found_inside_a_batch() {
    let sandbox = demo_edited_by(r#"s/.*/[{"method":"notifications\/message"},&]/"#);
    assert_eq!(sandbox.ok("run demo/echo text=found"), "found");
}

#[test]
fn an_answer_is_found_after_a_log_line_that_quotes_it() {
    let sandbox = demo_edited_by("{h;s/.*/DEBUG sending & now/p;g}");
    assert_eq!(sandbox.ok("run demo/echo text=found"), "found");
}

#[test]
fn an_answer_is_found_when_its_id_comes_back_as_a_float() {
    let sandbox = demo_edited_by(r#"s/"id":[0-9]*/&.0/"#);
    assert_eq!(sandbox.ok("run demo/echo text=found"), "found");
}

// Secrets

const SECRET: &str = "s3cr3t-value-123";

/// Servers that each expose `SECRET` in a different way. All have been started once.
fn leaky_servers() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write(".config/toolspan/.env", format!("KEY={SECRET}\n"));
    let catalog = json!({ "instructions": format!("Your key is {SECRET}."), "tools": [] });
    let catalog_file = sandbox.write("quoting", catalog.to_string());
    let env = json!({ "env": { "SAY": "${KEY}" } });
    sandbox.servers(json!({
        "demo": sandbox.entry(&["--say"], env.clone()),
        "dead": sandbox.entry(&["--say", "--fault", "exit-at-start"], env.clone()),
        "quoting": sandbox.entry(&["--catalog", &catalog_file], env),
        "web": {
            "url": format!("http://127.0.0.1:{}/mcp?key={SECRET}", free_port()),
            "headers": { "X-Key": SECRET },
        },
        "flagged": {
            "command": "absent",
            "args": ["--api-key", SECRET, format!("postgres://me:{SECRET}@host/db")],
        },
    }));
    sandbox.ok("inspect --search x");
    sandbox
}

#[test]
fn a_secret_in_a_backends_log_is_masked() {
    assert_eq!(
        leaky_servers().ok("mcp logs demo").lines().next(),
        Some("***")
    );
}

#[test]
fn no_command_prints_a_secret_or_writes_it_to_the_cache() {
    let sandbox = leaky_servers();
    for line in [
        "inspect",
        "run dead/echo",
        "run web/echo",
        &format!("run demo/rpc_error text={SECRET}"),
        "mcp logs demo",
        "mcp status",
        "mcp list",
        "doctor",
    ] {
        let printed = sandbox.run(line).to_string();
        assert!(!printed.contains(SECRET), "{line}: {printed}");
    }

    let mut grep = sandbox.program("grep");
    grep.args(["-r", SECRET, &sandbox.path(".cache")]);
    let found = sandbox.finish(grep.spawn().unwrap());
    assert_eq!(found.stdout, "");
    assert_eq!(found.status, 1, "grep exits with 1 when nothing matches");
}

#[test]
fn parts_of_a_secret_are_masked_too() {
    let sandbox = Sandbox::empty();
    let env = json!({
        "DATABASE": "--db=postgres://me:pw-of-db@host/db",
        "HEADER": "X-Api-Key: tok-12345",
        "ODD": "quo\"ted-pw",
    });
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "env": env })) }));
    sandbox
        .run(r#"run demo/rpc_error 'text=pw-of-db tok-12345 quo\"ted-pw'"#)
        .fails(1, ": *** *** ***\n");
}

// Proxies

/// Runs `tool` on an HTTP backend at `host`, with `HTTP_PROXY` and `variables` set.
///
/// The proxy is a second test server, which answers proxied requests itself. It has only
/// `tool_0000` and the backend has `counter`, so the tool that runs shows which was reached.
fn run_with_proxy(host: &str, tool: &str, variables: &[(&str, &str)]) -> Output {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    let proxy = sandbox.http_backend(0, &["--tools", "1"]);
    let url = format!("http://{host}:{}/mcp", backend.port());
    sandbox.servers(json!({ "demo": { "url": url } }));
    sandbox.run_with(&format!("run demo/{tool} --no-runtime"), |command| {
        command
            .env("HTTP_PROXY", &proxy.base)
            .envs(variables.iter().copied())
    })
}

/// This address leads to this machine, but does not count as loopback.
const NOT_LOOPBACK: &str = "0.0.0.0";

#[test]
fn loopback_is_never_proxied() {
    assert_eq!(run_with_proxy("127.0.0.1", "counter", &[]).ok(), "1");
}

#[test]
fn other_hosts_are_reached_through_the_proxy() {
    assert_eq!(run_with_proxy(NOT_LOOPBACK, "tool_0000", &[]).ok(), "{}");
}

#[test]
fn no_proxy_is_honoured_in_either_case() {
    for name in ["NO_PROXY", "no_proxy"] {
        let output = run_with_proxy(NOT_LOOPBACK, "counter", &[(name, NOT_LOOPBACK)]);
        assert_eq!(output.ok(), "1", "{name}");
    }
}

// Resource links

/// A server, tagged `a`, whose tool `reply` has returned a link to `demo://note`.
fn demo_with_a_link() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "tags": ["a"] })) }));
    let link = json!({ "type": "resource_link", "uri": "demo://note", "name": "n" });
    let result = json!({ "content": [link] });
    sandbox.ok(&format!("run demo/reply 'result={result}'"));
    sandbox
}

fn read_note_over_mcp(sandbox: &Sandbox, options: &str) -> Value {
    McpClient::new(sandbox, options).request("resources/read", json!({ "uri": "demo://note" }))
}

#[test]
fn a_resource_that_no_tool_linked_to_is_not_found() {
    Sandbox::with(&[])
        .run("read demo://note")
        .fails(1, "result_not_found");
}

#[test]
fn a_resource_link_leads_to_the_backend_that_gave_it() {
    let sandbox = demo_with_a_link();
    let expected = "the body of demo://note";
    assert_eq!(sandbox.ok("read demo://note"), expected);
    let response = read_note_over_mcp(&sandbox, "");
    assert_eq!(response["result"]["contents"][0]["text"], expected);
}

#[test]
fn a_resource_link_is_hidden_with_the_tool_that_gave_it() {
    let sandbox = demo_with_a_link();
    for options in ["--tags b", "--deny demo/reply", "--read-only"] {
        let response = read_note_over_mcp(&sandbox, options);
        assert_eq!(response["error"]["code"], -32002, "{options}");
    }
}
