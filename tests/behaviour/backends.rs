//! Real backends' many ways of speaking, and of failing.

use crate::support::*;

fn over_http(sandbox: &Sandbox, backend: &Service, path: &str) {
    sandbox.servers(json!({ "demo": { "url": format!("{}/{path}", backend.base) } }));
}

#[test]
fn a_crash_is_not_replayed_and_its_lost_state_is_told() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    let error = sandbox.error("run demo/die");
    assert_eq!(error["delivery"], "unknown");
    ["exit status: 3", "dying on purpose", "may have run"]
        .iter()
        .for_each(|part| assert_has(&error["message"], part));
    let next = sandbox.run("run demo/counter");
    assert_has(&next.stderr, "any state that it held is gone");
    assert_eq!((next.ok().as_str(), sandbox.count("call")), ("1", 3));
    assert_eq!(sandbox.run("run demo/counter").stderr, "");
}

#[test]
fn a_crash_loop_backs_off_until_a_restart() {
    let sandbox = Sandbox::with(&[]);
    let mut refusal = Value::Null;
    eventually("it backed off", || {
        refusal = sandbox.error("run demo/die");
        refusal["delivery"] == "not_sent"
    });
    assert_has(&refusal["message"], "times in a row");
    assert_eq!(sandbox.count("start"), sandbox.count("call"));
    sandbox.ok("mcp restart demo");
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}

#[test]
fn an_http_failure_after_the_call_is_not_replayed() {
    for status in ["500", "502", "404", "400"] {
        let sandbox = Sandbox::empty();
        let backend = sandbox.http_backend(0, &["--status", status]);
        over_http(&sandbox, &backend, "mcp");
        assert_eq!(
            (
                &sandbox.error("run demo/counter")["delivery"],
                sandbox.count("call")
            ),
            (&json!("unknown"), 1),
            "{status}"
        );
    }
}

#[test]
fn a_session_that_ends_with_its_first_call_is_not_taken_for_an_expired_one() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &["--status", "404", "--fault", "expire-sessions"]);
    over_http(&sandbox, &backend, "mcp");
    for round in 1..=2 {
        assert_eq!(
            (
                &sandbox.error("run demo/counter")["delivery"],
                sandbox.count("call")
            ),
            (&json!("unknown"), round)
        );
        sandbox.ok("mcp restart demo");
    }
}

#[test]
fn an_expired_session_is_renewed_and_nothing_runs_twice() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &["--fault", "expire-sessions"]);
    over_http(&sandbox, &backend, "mcp");
    assert_eq!(
        ["1", "2", "3"].map(|_| sandbox.ok("run demo/counter")),
        ["1", "2", "3"]
    );

    let racing: Vec<_> = (0..6)
        .map(|_| sandbox.command("run demo/counter").spawn().unwrap())
        .collect();
    racing
        .into_iter()
        .for_each(|call| drop(sandbox.finish(call).ok()));

    let port = backend.port();
    drop(backend);
    assert_eq!(sandbox.error("run demo/counter")["delivery"], "not_sent");
    let _other_tools = sandbox.http_backend(port, &["--tools", "2"]);
    eventually("it is back", || {
        sandbox.run("run demo/tool_0001").status == 0
    });
    assert_eq!(
        (
            &sandbox.json("inspect demo")["totalTools"],
            sandbox.count("call")
        ),
        (&json!(2), 10)
    );
}

#[test]
fn a_backend_that_returns_with_other_tools_is_followed() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    over_http(&sandbox, &backend, "mcp");
    sandbox.ok("run demo/counter");
    let port = backend.port();
    drop(backend);
    let _other_tools = sandbox.http_backend(port, &["--tools", "2"]);
    eventually("the new tool can be run", || {
        sandbox.run("run demo/tool_0001").status == 0
    });
    assert_eq!(sandbox.error("run demo/counter")["code"], "tool_not_found");
}

#[test]
fn every_revision_and_transport_pairs_with_every_client() {
    const REVISIONS: [&str; 5] = [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        "2025-11-25",
        "2026-07-28",
    ];
    let sandbox = Sandbox::empty();
    let remote = REVISIONS.map(|revision| sandbox.http_backend(0, &["--revision", revision]));
    let mut servers = json!({ "sse": { "url": format!("{}/events", remote[0].base) } });
    for (revision, remote) in REVISIONS.iter().zip(&remote) {
        servers[format!("stdio-{revision}")] = sandbox.server(&["--revision", revision]);
        servers[format!("http-{revision}")] = json!({ "url": format!("{}/mcp", remote.base) });
    }
    sandbox.servers(servers.clone());
    for revision in REVISIONS {
        let mut client = McpClient::of_revision(&sandbox, "", revision, json!({}));
        for server in servers.as_object().unwrap().keys() {
            let result = client.call(
                "run",
                json!({ "tool": format!("{server}/echo"), "args": { "text": "héllo" } }),
            );
            assert_eq!(
                (
                    &result["content"][0]["text"],
                    result["resultType"].is_string()
                ),
                (&json!("héllo"), revision == "2026-07-28"),
                "{revision} to {server}"
            );
        }
    }
    for row in sandbox.json("mcp status")["instances"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["server"] != "sse")
    {
        assert!(
            row["server"]
                .as_str()
                .unwrap()
                .ends_with(row["protocol"].as_str().unwrap()),
            "{row}"
        );
    }
    let modern = sandbox
        .events("headers")
        .into_iter()
        .find(|event| event["headers"]["mcp-protocol-version"] == "2026-07-28")
        .unwrap();
    assert_eq!(
        ["mcp-method", "mcp-name", "mcp-param-text"].map(|name| &modern["headers"][name]),
        ["tools/call", "echo", "=?base64?aMOpbGxv?="]
    );
}

#[test]
fn awkward_handshakes_connect_and_the_second_start_takes_no_detour() {
    for fault in ["die-on-unknown", "silent-on-unknown"] {
        let sandbox = Sandbox::with(&["--fault", fault]);
        assert_eq!(
            (
                sandbox.ok("run demo/counter").as_str(),
                sandbox.count("start")
            ),
            ("1", 1)
        );
    }
    let sandbox = Sandbox::with(&["--revision", "2026-07-28"]);
    sandbox.ok("run demo/counter");
    sandbox.ok("serve --stop");
    sandbox.ok("run demo/counter");
    assert_eq!(sandbox.count("detour"), 1);
    sandbox.servers(json!({ "demo": sandbox.entry(&["--revision", "2026-07-28"], json!({ "protocol": "modern" })) }));
    sandbox.ok("run demo/counter");
    assert_eq!(sandbox.count("detour"), 1);
}

#[test]
fn every_good_tool_is_listed_and_what_is_missing_is_named() {
    for (options, total, missing) in [
        (&["--tools", "250", "--page-size", "10"][..], 250, None),
        (
            &[
                "--tools",
                "30",
                "--page-size",
                "10",
                "--fault",
                "endless-pages",
            ],
            30,
            Some("first 1000 pages"),
        ),
        (
            &[
                "--tools",
                "30",
                "--page-size",
                "10",
                "--fault",
                "repeat-cursor",
            ],
            20,
            Some("repeated a cursor"),
        ),
        (
            &["--tools", "50", "--page-size", "10", "--fail-page", "3"],
            20,
            Some("page 3 is broken"),
        ),
        (
            &["--tools", "20", "--fault", "one-bad-tool"],
            20,
            Some("`malformed`"),
        ),
    ] {
        let sandbox = Sandbox::with(options);
        sandbox.ok("wait");
        let listing = sandbox.json("inspect demo");
        assert_eq!(
            (&listing["totalTools"], &listing["complete"]),
            (&json!(total), &json!(missing.is_none())),
            "{options:?}"
        );
        missing
            .into_iter()
            .for_each(|reason| assert_has(&listing["sources"][0]["reason"], reason));
        assert_eq!(sandbox.ok(&format!("run demo/tool_{:04}", total - 1)), "{}");
    }
}

#[test]
fn a_listing_that_failed_is_tried_again_and_a_hidden_bad_tool_is_not_named() {
    let sandbox = Sandbox::with(&["--fail-page", "1"]);
    assert_has(sandbox.ok("inspect demo"), "page 1 is broken");
    sandbox.ok("serve --stop");
    sandbox.ok("inspect demo");
    eventually("it was asked again", || sandbox.count("start") == 2);

    let reason = Sandbox::with(&["--fault", "one-bad-tool"]).json("inspect demo --allow demo/echo")
        ["sources"][0]["reason"]
        .take();
    assert_eq!(reason, "skipped 1 malformed");
}

#[test]
fn a_changed_list_reaches_the_catalog_the_index_and_the_cache() {
    for options in [&[][..], &["--revision", "2026-07-28"]] {
        let sandbox = Sandbox::with(options);
        assert_eq!(sandbox.json("search zebra")["totalTools"], 0);
        sandbox.ok("run demo/add_tool name=feed_zebra");
        assert_eq!(
            sandbox.json("search zebra")["tools"][0]["tool"],
            "feed_zebra"
        );
        sandbox.ok("run demo/feed_zebra");
        sandbox.ok("serve --stop");
        assert_eq!(sandbox.json("inspect --search zebra")["totalTools"], 1);
    }
}

#[test]
fn noise_and_broken_bytes_cost_no_connection() {
    let sandbox = Sandbox::with(&["--fault", "banner", "--fault", "noisy-stderr"]);
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    sandbox.run("run demo/garble").fails(1, "not valid UTF-8");
    sandbox
        .run("run demo/reply 'result={\"content\":'")
        .fails(1, "cannot be read");
    assert_eq!(sandbox.ok("run demo/counter"), "2");
    assert!(sandbox.ok("mcp logs demo").len() < 300_000);
}

#[test]
fn secrets_stay_out_of_logs_errors_listings_and_caches() {
    let sandbox = Sandbox::empty();
    let secret = "s3cr3t-value-123";
    let quoting = sandbox.write(
        "quoting",
        json!({ "instructions": format!("Your key is {secret}."), "tools": [] }).to_string(),
    );
    let with_secret =
        |options: &[&str]| sandbox.entry(options, json!({ "env": { "SAY": "${KEY}" } }));
    sandbox.servers(json!({
        "demo": with_secret(&["--say"]),
        "dead": with_secret(&["--say", "--fault", "exit-at-start"]),
        "quoting": with_secret(&["--catalog", &quoting]),
        "web": { "url": format!("http://127.0.0.1:{}/mcp?key={secret}", free_port()), "headers": { "X-Key": secret } },
        "flagged": { "command": "absent", "args": ["--api-key", secret, format!("postgres://me:{secret}@host/db")] },
    }));
    sandbox.write(".config/toolspan/.env", format!("KEY={secret}\n"));
    sandbox.ok("inspect --search x");
    let mut seen = sandbox.transcript(&[
        "inspect",
        "run dead/echo",
        "run web/echo",
        "mcp logs demo",
        "mcp status",
        "mcp list",
        "doctor",
    ]);
    seen += &sandbox
        .run(&format!("run demo/rpc_error text={secret}"))
        .stderr;
    assert_has(&seen, "$ toolspan mcp logs demo\n***\n");
    assert!(!seen.contains(secret), "{seen}");
    let found = sandbox
        .program("grep")
        .args(["-r", secret, &sandbox.path(".cache")])
        .output()
        .unwrap();
    assert_eq!(
        (found.status.code(), String::from_utf8_lossy(&found.stdout)),
        (Some(1), "".into())
    );
}

#[test]
fn parts_of_a_secret_are_masked_too() {
    let sandbox = Sandbox::empty();
    let env = json!({ "DATABASE": "--db=postgres://me:pw-of-db@host/db", "HEADER": "X-Api-Key: tok-12345", "ODD": "quo\"ted-pw" });
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "env": env })) }));
    sandbox
        .run(r#"run demo/rpc_error 'text=pw-of-db tok-12345 quo\"ted-pw'"#)
        .fails(1, ": *** *** ***\n");
}

#[test]
fn loopback_is_never_proxied_and_no_proxy_is_honoured() {
    let sandbox = Sandbox::empty();
    let (backend, proxy) = (
        sandbox.http_backend(0, &[]),
        sandbox.http_backend(0, &["--tools", "1"]),
    );
    // The second server takes a proxy's absolute request as its own.
    // 0.0.0.0 leads here without counting as loopback.
    sandbox.servers(
        json!({ "near": { "url": format!("{}/mcp", backend.base) }, "far": { "url": format!("http://0.0.0.0:{}/mcp", backend.port()) } }),
    );
    let with_proxy = |line: &str, bypass: &str| {
        sandbox.run_with(&format!("{line} --no-runtime"), |command| {
            command
                .env("HTTP_PROXY", &proxy.base)
                .env(bypass, "0.0.0.0")
        })
    };
    assert_eq!(with_proxy("run near/counter", "UNUSED").ok(), "1");
    assert_eq!(with_proxy("run far/tool_0000", "UNUSED").ok(), "{}");
    ["NO_PROXY", "no_proxy"]
        .iter()
        .for_each(|bypass| drop(with_proxy("run far/counter", bypass).ok()));
}

#[test]
fn toolspan_among_its_own_backends_is_skipped() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "myself": { "command": "sh", "args": ["-c", format!("exec {TOOLSPAN} proxy")] } }));
    let found = sandbox.json("inspect --search run");
    assert_eq!(
        (&found["totalTools"], &found["complete"]),
        (&json!(0), &json!(true))
    );
    assert_has(&found["sources"][0]["reason"], "it is this toolspan itself");
    sandbox.ok("wait");
}

#[test]
fn a_resource_link_leads_to_the_backend_that_gave_it() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "tags": ["a"] })) }));
    sandbox.run("read demo://note").fails(1, "result_not_found");
    sandbox.ok(r#"run demo/reply 'result={"content":[{"type":"resource_link","uri":"demo://note","name":"n"}]}'"#);
    assert_eq!(sandbox.ok("read demo://note"), "the body of demo://note");
    let read = |options| {
        McpClient::new(&sandbox, options).request("resources/read", json!({ "uri": "demo://note" }))
    };
    assert_eq!(
        read("")["result"]["contents"][0]["text"],
        "the body of demo://note"
    );
    ["--tags b", "--deny demo/reply", "--read-only"]
        .iter()
        .for_each(|hidden| assert_eq!(read(hidden)["error"]["code"], -32002));
}

#[test]
fn broken_bytes_on_an_event_stream_fail_one_call() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    over_http(&sandbox, &backend, "events");
    let other = sandbox
        .command(&format!(
            "run demo/sleep ms=60000 until={}",
            sandbox.path("go")
        ))
        .spawn()
        .unwrap();
    eventually("the other call arrived", || sandbox.count("call") == 1);
    sandbox.run("run demo/garble").fails(1, "not valid UTF-8");
    assert_eq!(sandbox.ok("run demo/echo text=é日本😀"), "é日本😀");
    sandbox.write("go", "");
    assert_eq!(sandbox.finish(other).ok(), "slept");
}

#[test]
fn an_answer_is_found_in_a_batch_after_its_quotation_and_under_a_float_id() {
    for edit in [
        r#"s/.*/[{"method":"notifications\/message"},&]/"#,
        "{h;s/.*/DEBUG sending & now/p;g}",
        r#"s/"id":[0-9]*/&.0/"#,
    ] {
        let sandbox = Sandbox::empty();
        // A line at a time, since only GNU's sed can be told not to buffer.
        let script = r#""$0" | while read -r line; do printf '%s\n' "$line" | sed "$1"; done"#;
        let args = json!([
            "-c",
            script,
            example("test-server"),
            format!("/\"content\"/{edit}")
        ]);
        sandbox.servers(json!({ "demo": { "command": "sh", "args": args } }));
        assert_eq!(sandbox.ok("run demo/echo text=found"), "found", "{edit}");
    }
}

#[test]
fn an_error_under_an_http_status_keeps_its_message() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &["--status", "400"]);
    over_http(&sandbox, &backend, "mcp");
    sandbox
        .run("run demo/rpc_error text=reason")
        .fails(1, "answered with error -32603: reason");
}

#[test]
fn a_newer_web_backend_that_comes_back_is_listed_again() {
    let (sandbox, modern) = (Sandbox::empty(), ["--revision", "2026-07-28"]);
    let backend = sandbox.http_backend(0, &modern);
    over_http(&sandbox, &backend, "mcp");
    sandbox.ok("wait");
    eventually("it has subscribed", || sandbox.count("listen") == 1);
    let port = backend.port();
    drop(backend);
    let _backend = sandbox.http_backend(port, &[&modern[..], &["--tools", "1"]].concat());
    eventually("the catalog follows", || {
        column(&sandbox.json("inspect demo")["tools"], "tool") == ["tool_0000"]
    });
}
