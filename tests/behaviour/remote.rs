//! Named targets, tokens, and remotes that are toolspans or plain MCP servers.

use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use crate::one_mcp::Mock;
use crate::support::*;

#[test]
fn targets_and_their_tokens() {
    let (server, client) = (Sandbox::with(&[]), Sandbox::empty());
    let service = server.serve("");
    let (token, admin) = (
        server.ok("token create plain"),
        server.ok("token create root --admin"),
    );
    server.ok("wait");
    client.ok(&format!("target add team {}/mcp?x=1 --use", service.base));
    client
        .run("inspect")
        .fails(3, "Run `toolspan auth login --context team`");
    client.pipe("wrong", "auth login").fails(3, "auth_required");
    client.pipe(&format!("{token}\r\n"), "auth login").ok();
    assert_eq!(
        std::fs::metadata(client.path(".config/toolspan/targets.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let shown = client.transcript(&[
        "auth status",
        "target rename team staging",
        "target current",
        "target list",
        "run demo/counter",
        "wait demo --format json --timeout 0 --context absent",
        "mcp restart demo",
        "inspect --context local",
        "inspect --context staging --url http://127.0.0.1:1",
        "inspect --url http://tools.example.com",
        "inspect --url https://me:pw@tools.example.com",
        "inspect --url tools.example.com",
    ]);
    assert_snapshot!(
        shown
            .replace(&service.port().to_string(), "PORT")
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join("\n")
    );

    let screen = client.on_terminal_then("auth login", 1, |_, _, keyboard| {
        eventually("echo is off", || {
            !rustix::termios::tcgetattr(&keyboard)
                .unwrap()
                .local_modes
                .contains(rustix::termios::LocalModes::ECHO)
        });
        std::io::Write::write_all(keyboard, format!("{admin}\n").as_bytes()).is_ok()
    });
    assert!(
        screen.contains("Logged in.") && !screen.contains(&admin),
        "{screen}"
    );
    client.ok("mcp restart demo");
    assert_has(
        client.run("run demo/counter"),
        "1\n! toolspan: Server `demo` has been started again",
    );
    let ad_hoc = |line: &str| {
        client.run_with(&format!("{line} --url {}", service.base), |command| {
            command.env("TOOLSPAN_TOKEN", &admin)
        })
    };
    assert_eq!(ad_hoc("run demo/counter").ok(), "2");
    ad_hoc("mcp restart demo").fails(1, "cannot be restarted through --url");
    client.ok("auth logout");
    assert_eq!(client.run("auth status").status, 3);
    client.ok("target delete staging");
    assert_eq!(client.ok("target current"), "local");
}

#[test]
fn a_restart_of_a_shared_runtime_must_be_confirmed() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--external-url https://tools.example.com");
    sandbox.ok(&format!("target add team {} --use", service.base));
    sandbox
        .pipe(&sandbox.ok("token create root --admin"), "auth login")
        .ok();
    sandbox
        .run("mcp restart demo")
        .fails(1, "--confirm-non-loopback");
    sandbox.ok("mcp restart demo --confirm-non-loopback");
}

#[test]
fn a_token_goes_only_to_the_runtime_that_it_was_stored_for() {
    let (sandbox, mock, elsewhere) = (Sandbox::empty(), Mock::of_1mcp(), Mock::of_1mcp());
    sandbox.ok(&format!("target add team {} --use", mock.base));
    sandbox.ok("auth login --token sesame");

    mock.redirect(
        "/api/v1/inspect",
        &format!("{}/api/v1/inspect", elsewhere.base),
    );
    assert_eq!(
        (sandbox.run("inspect").status, elsewhere.requests("").len()),
        (1, 0)
    );

    mock.forget_requests();
    mock.answer("/.well-known", 200, json!({ "identityProtocolVersion": "1", "runtimeScopeId": "another", "externalUrl": "x", "runtimeVersion": "1" }));
    ["inspect", "run demo/add a=1 b=2", "target verify team"]
        .iter()
        .for_each(|line| {
            sandbox
                .run(line)
                .fails(4, "identity_runtime_scope_mismatch")
        });
    assert!(!format!("{:?}", mock.requests("")).contains("sesame"));
    sandbox
        .run(&format!("target add dead http://127.0.0.1:{}", free_port()))
        .fails(4, "identity_unreachable");
    sandbox
        .run(&format!("target add ca {} --ca-file absent.pem", mock.base))
        .fails(4, "target_ca_file_unreadable");
}

#[test]
fn a_plain_endpoint_is_one_server_and_its_session_is_cached() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    let remote = format!(
        "--url {}/mcp --cli-session-cache-path '{}'",
        backend.base,
        sandbox.path("sessions/{pid}.{scope}")
    );
    assert_eq!(
        column(
            &sandbox.json(&format!("inspect {remote}"))["servers"],
            "server"
        ),
        ["test-server"]
    );
    assert_eq!(
        sandbox.json(&format!("search count calls {remote}"))["tools"][0]["tool"],
        "counter"
    );
    assert_eq!(
        [(); 2].map(|()| sandbox.ok(&format!("run test-server/counter {remote}"))),
        ["1", "2"]
    );
    let sessions = sandbox
        .events("headers")
        .iter()
        .map(|event| event["headers"]["mcp-session-id"].to_string())
        .collect::<Vec<_>>();
    assert_eq!(sessions[0], sessions[1]);
    let cache = std::fs::read_dir(sandbox.path("sessions"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert!(
        regex::Regex::new(r"^server-[0-9a-f]{12}\.[0-9a-f]{12}$")
            .unwrap()
            .is_match(cache.file_name().to_str().unwrap())
    );
    assert_eq!(
        cache.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    let port = backend.port();
    drop(backend);
    let _restarted = sandbox.http_backend(port, &[]);
    assert_eq!(
        (
            sandbox
                .ok(&format!("run test-server/counter {remote}"))
                .as_str(),
            sandbox.count("call")
        ),
        ("1", 3)
    );
    assert_eq!(
        McpClient::new(&sandbox, &remote).run("test-server/counter", json!({})),
        "2"
    );
}

#[test]
fn a_toolspan_that_shows_only_mcp_is_reached_through_its_meta_tools() {
    let (server, client) = (Sandbox::with(&[]), Sandbox::empty());
    let service = server.serve("--no-auth");
    server.ok("wait");
    let proxy = Mock::passing_mcp_to(&service.base);
    let remote = |line: &str| client.run(&format!("{line} --url {}", proxy.base));
    for line in [
        "inspect",
        "inspect demo/echo --format json",
        "inspect --search echo",
    ] {
        assert_eq!(remote(line).ok(), server.ok(line), "{line}");
    }
    assert_eq!(remote("run demo/big bytes=100000").ok().len(), 100_000);
    assert_eq!(
        remote("run demo/rows count=1 --raw").json(),
        json!({ "rows": [{ "id": 0, "name": "row 0", "even": true }] })
    );
    remote("run demo/rpc_error").fails(1, "backend_error");
    assert_eq!(server.count("call"), 3);
}
