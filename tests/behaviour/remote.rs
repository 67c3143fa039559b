//! Named targets, tokens, and remotes that are toolspans or plain MCP servers.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use insta::assert_snapshot;
use rustix::termios::{LocalModes, tcgetattr};

use crate::one_mcp::Mock;
use crate::support::*;

fn mode_of(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

// A toolspan as a named target

/// A toolspan that serves `demo`, and a client with no servers whose current target, `team`, it is.
struct Team {
    service: Service,
    server: Sandbox,
    client: Sandbox,
}

impl Team {
    fn start(serve_options: &str) -> Self {
        let server = Sandbox::with(&[]);
        let service = server.serve(serve_options);
        server.ok("wait");
        let client = Sandbox::empty();
        client.ok(&format!("target add team {}/mcp?x=1 --use", service.base));
        Self {
            service,
            server,
            client,
        }
    }

    /// Starts a team whose client has logged in, with a token that was made with these options.
    fn logged_in(token_options: &str) -> Self {
        let team = Self::start("");
        team.log_in(token_options);
        team
    }

    fn log_in(&self, token_options: &str) {
        let token = self
            .server
            .ok(&format!("token create mine {token_options}"));
        self.client.pipe(&token, "auth login").ok();
    }

    /// Runs a command of the client with `--url` and an admin token, in place of its target.
    fn run_ad_hoc(&self, line: &str) -> Output {
        let token = self.server.ok("token create root --admin");
        let line = format!("{line} --url {}", self.service.base);
        self.client
            .run_with(&line, |command| command.env("TOOLSPAN_TOKEN", token))
    }

    /// The client's transcript, without the port and the padding that depends on its width.
    fn transcript(&self, lines: &[&str]) -> String {
        let port = self.service.port().to_string();
        let text = self.client.transcript(lines).replace(&port, "PORT");
        let padding = regex::Regex::new(" +").unwrap();
        padding.replace_all(&text, " ").into_owned()
    }
}

#[test]
fn a_client_without_a_token_is_told_to_log_in() {
    let team = Team::start("");
    team.client
        .run("inspect")
        .fails(3, "Run `toolspan auth login --context team`");
}

#[test]
fn a_login_with_a_wrong_token_is_refused() {
    let team = Team::start("");
    team.server.ok("token create mine");
    team.client
        .pipe("wrong", "auth login")
        .fails(3, "auth_required");
}

#[test]
fn a_piped_token_may_end_with_a_line_break() {
    let team = Team::start("");
    let token = team.server.ok("token create mine");
    team.client.pipe(&format!("{token}\r\n"), "auth login").ok();
    assert_eq!(team.client.ok("auth status"), "Logged in.");
}

#[test]
fn a_typed_token_is_not_shown() {
    let team = Team::start("");
    let token = team.server.ok("token create mine");
    let screen = team
        .client
        .on_terminal_then("auth login", 1, |_, _, keyboard| {
            eventually("echo is off", || {
                let modes = tcgetattr(&keyboard).unwrap().local_modes;
                !modes.contains(LocalModes::ECHO)
            });
            keyboard.write_all(format!("{token}\n").as_bytes()).is_ok()
        });
    assert_has(&screen, "Logged in.");
    assert!(!screen.contains(&token), "{screen}");
}

#[test]
fn a_second_login_replaces_the_token() {
    let team = Team::logged_in("");
    let admin = team.server.ok("token create root --admin");
    team.client.pipe(&admin, "auth login").ok();
    team.client.ok("mcp restart demo");
}

#[test]
fn only_the_user_can_read_a_stored_token() {
    let team = Team::logged_in("");
    let file = team.client.path(".config/toolspan/targets.json");
    assert_eq!(mode_of(file), 0o600);
}

#[test]
fn a_logout_forgets_the_token() {
    let team = Team::logged_in("");
    team.client.ok("auth logout");
    assert_eq!(team.client.run("auth status").status, 3);
}

#[test]
fn a_renamed_target_stays_current_and_keeps_its_token() {
    assert_snapshot!(Team::logged_in("").transcript(&[
        "target rename team staging",
        "target current",
        "target list",
        "run demo/counter",
    ]));
}

#[test]
fn deleting_the_current_target_returns_to_the_local_one() {
    let team = Team::start("");
    team.client.ok("target delete team");
    assert_eq!(team.client.ok("target current"), "local");
}

#[test]
fn mistakes_in_choosing_a_target_are_explained() {
    let team = Team::logged_in("");
    let port = team.service.port();
    assert_snapshot!(team.transcript(&[
        "wait demo --format json --timeout 0 --context absent",
        "inspect --context local",
        &format!("inspect --context team --url http://127.0.0.1:{port}"),
        // This address leads to this machine, but does not count as loopback.
        &format!("inspect --url http://0.0.0.0:{port}"),
        &format!("inspect --url https://me:pw@127.0.0.1:{port}"),
        &format!("inspect --url 127.0.0.1:{port}"),
    ]));
}

#[test]
fn an_ad_hoc_url_takes_its_token_from_the_environment() {
    assert_eq!(Team::start("").run_ad_hoc("run demo/counter").ok(), "1");
}

// Restarting a remote's backend

#[test]
fn a_restart_needs_an_admin_token() {
    assert_snapshot!(Team::logged_in("").transcript(&["mcp restart demo"]));
}

#[test]
fn an_admin_can_restart_a_backend_and_the_next_caller_is_told() {
    let team = Team::logged_in("--admin");
    assert_eq!(team.client.ok("run demo/counter"), "1");
    team.client.ok("mcp restart demo");
    let output = team.client.run("run demo/counter");
    assert_has(
        &output.stderr,
        "toolspan: Server `demo` has been started again",
    );
    assert_eq!(output.ok(), "1");
}

#[test]
fn a_restart_through_an_ad_hoc_url_is_refused() {
    let output = Team::start("").run_ad_hoc("mcp restart demo");
    output.fails(1, "cannot be restarted through --url");
}

#[test]
fn a_restart_of_a_shared_runtime_must_be_confirmed() {
    let team = Team::start("--external-url https://tools.example.com");
    team.log_in("--admin");
    team.client
        .run("mcp restart demo")
        .fails(1, "--confirm-non-loopback");
    team.client.ok("mcp restart demo --confirm-non-loopback");
}

// A token goes only to the runtime that it was stored for

/// A client that has stored the token `sesame` for a mock of 1MCP.
fn logged_in_to_mock() -> (Sandbox, Mock) {
    let sandbox = Sandbox::empty();
    let mock = Mock::of_1mcp();
    sandbox.ok(&format!("target add team {} --use", mock.base));
    sandbox.ok("auth login --token sesame");
    mock.forget_requests();
    (sandbox, mock)
}

#[test]
fn a_redirect_is_not_followed() {
    let (sandbox, mock) = logged_in_to_mock();
    let elsewhere = Mock::of_1mcp();
    let path = "/api/v1/inspect";
    mock.redirect(path, &format!("{}{path}", elsewhere.base));
    assert_eq!(sandbox.run("inspect").status, 1);
    assert!(elsewhere.all_requests().is_empty());
}

#[test]
fn another_runtime_at_the_same_address_gets_no_token() {
    let (sandbox, mock) = logged_in_to_mock();
    let identity = json!({
        "identityProtocolVersion": "1",
        "runtimeScopeId": "another",
        "externalUrl": "x",
        "runtimeVersion": "1",
    });
    mock.answer("/.well-known", 200, identity);
    for line in ["inspect", "run demo/add a=1 b=2", "target verify team"] {
        sandbox
            .run(line)
            .fails(4, "identity_runtime_scope_mismatch");
    }
    let received = Value::from(mock.all_requests()).to_string();
    assert!(!received.contains("sesame"), "{received}");
}

#[test]
fn a_target_that_does_not_answer_is_not_added() {
    let line = format!("target add dead http://127.0.0.1:{}", free_port());
    Sandbox::empty().run(&line).fails(4, "identity_unreachable");
}

#[test]
fn a_target_whose_ca_file_is_missing_is_not_added() {
    let mock = Mock::of_1mcp();
    let line = format!("target add ca {} --ca-file absent.pem", mock.base);
    Sandbox::empty()
        .run(&line)
        .fails(4, "target_ca_file_unreadable");
}

// A plain MCP server as a remote

/// The options that point a command at this backend and cache its session in `sessions/`.
fn options_for(sandbox: &Sandbox, backend: &Service) -> String {
    let cache = sandbox.path("sessions/{pid}.{scope}");
    format!(
        "--url {}/mcp --cli-session-cache-path '{cache}'",
        backend.base
    )
}

#[test]
fn a_plain_endpoint_is_one_server_under_its_own_name() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    let remote = options_for(&sandbox, &backend);
    let overview = sandbox.json(&format!("inspect {remote}"));
    assert_eq!(column(&overview["servers"], "server"), ["test-server"]);
}

#[test]
fn a_plain_endpoint_can_be_searched() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    let remote = options_for(&sandbox, &backend);
    let found = sandbox.json(&format!("search count calls {remote}"));
    assert_eq!(found["tools"][0]["tool"], "counter");
}

#[test]
fn a_plain_endpoint_can_be_served_to_an_mcp_client() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    let mut client = McpClient::new(&sandbox, &options_for(&sandbox, &backend));
    assert_eq!(client.run("test-server/counter", json!({})), "1");
}

fn count_on(sandbox: &Sandbox, backend: &Service) -> String {
    let remote = options_for(sandbox, backend);
    sandbox.ok(&format!("run test-server/counter {remote}"))
}

#[test]
fn commands_share_a_session_with_a_plain_endpoint() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    assert_eq!(count_on(&sandbox, &backend), "1");
    assert_eq!(count_on(&sandbox, &backend), "2");
    let calls = sandbox.events("headers");
    assert_eq!(
        calls[0]["headers"]["mcp-session-id"],
        calls[1]["headers"]["mcp-session-id"]
    );
}

#[test]
fn the_session_is_cached_in_a_private_file_at_the_given_path() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    count_on(&sandbox, &backend);

    let mut files = std::fs::read_dir(sandbox.path("sessions")).unwrap();
    let file = files.next().unwrap().unwrap();
    let name = file.file_name().into_string().unwrap();
    let expected = regex::Regex::new(r"^server-[0-9a-f]{12}\.[0-9a-f]{12}$").unwrap();
    assert!(expected.is_match(&name), "{name}");
    assert_eq!(mode_of(file.path()), 0o600);
}

#[test]
fn a_stale_session_is_renewed_and_nothing_runs_twice() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    count_on(&sandbox, &backend);

    let port = backend.port();
    drop(backend);
    let restarted = sandbox.http_backend(port, &[]);
    assert_eq!(count_on(&sandbox, &restarted), "1");
    assert_eq!(sandbox.count("call"), 2);
}

// A toolspan that is reached through its meta-tools

/// A toolspan that serves `demo`, behind a proxy that passes on `/mcp` and nothing else.
struct BehindProxy {
    proxy: Mock,
    _service: Service,
    server: Sandbox,
    client: Sandbox,
}

impl BehindProxy {
    fn start() -> Self {
        let server = Sandbox::with(&[]);
        let service = server.serve("--no-auth");
        server.ok("wait");
        Self {
            proxy: Mock::passing_mcp_to(&service.base),
            _service: service,
            server,
            client: Sandbox::empty(),
        }
    }

    fn run(&self, line: &str) -> Output {
        self.client
            .run(&format!("{line} --url {}", self.proxy.base))
    }
}

#[test]
fn inspect_through_meta_tools_prints_what_it_prints_locally() {
    let remote = BehindProxy::start();
    for line in [
        "inspect",
        "inspect demo/echo --format json",
        "inspect --search echo",
    ] {
        assert_eq!(remote.run(line).ok(), remote.server.ok(line), "{line}");
    }
    assert_eq!(remote.server.count("call"), 0);
}

#[test]
fn a_large_result_comes_through_meta_tools_whole() {
    let remote = BehindProxy::start();
    assert_eq!(remote.run("run demo/big bytes=100000").ok().len(), 100_000);
    assert_eq!(remote.server.count("call"), 1);
}

#[test]
fn structured_content_comes_through_meta_tools() {
    let remote = BehindProxy::start();
    assert_eq!(
        remote.run("run demo/rows count=1 --raw").json(),
        json!({ "rows": [{ "id": 0, "name": "row 0", "even": true }] })
    );
    assert_eq!(remote.server.count("call"), 1);
}

#[test]
fn an_error_keeps_its_code_through_meta_tools() {
    let remote = BehindProxy::start();
    remote.run("run demo/rpc_error").fails(1, "backend_error");
    assert_eq!(remote.server.count("call"), 1);
}
