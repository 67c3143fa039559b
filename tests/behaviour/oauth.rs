//! Logging in to backends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::*;

fn guarded() -> (Sandbox, Service) {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &["--oauth"]);
    sandbox.servers(json!({ "demo": { "url": format!("{}/mcp", backend.base) } }));
    (sandbox, backend)
}

/// Visits the address that the login prints. Unless `follows`, the redirect is pasted back instead.
fn log_in(sandbox: &Sandbox, follows: bool) {
    let mut child = sandbox
        .command("mcp login demo --no-browser")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut prompts = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let address = prompts.find(|line| line.starts_with("http")).unwrap();
    assert_has(&address, "code_challenge_method=S256");
    let browser = reqwest::blocking::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let redirect = browser.get(address).send().unwrap().headers()["location"]
        .to_str()
        .unwrap()
        .to_owned();
    if follows {
        drop(browser.get(redirect).send())
    } else {
        writeln!(child.stdin.as_ref().unwrap(), "{redirect}").unwrap()
    }
    assert_eq!(sandbox.finish(child).ok(), "Logged in to demo.");
}

fn poke(backend: &Service, route: &str) {
    http()
        .post(format!("{}/{route}", backend.base))
        .send()
        .unwrap();
}

#[test]
fn a_login_is_explicit_private_and_bound_to_the_url() {
    let (sandbox, backend) = guarded();
    let browser = format!("touch {}", sandbox.path("opened"));
    sandbox
        .run_with("run demo/counter", |command| {
            command.env("BROWSER", &browser)
        })
        .fails(3, "Run `toolspan mcp login demo`");
    assert_eq!(
        sandbox.json("inspect")["servers"][0]["status"],
        "awaiting_oauth"
    );
    assert!(!sandbox.home.join("opened").exists());

    log_in(&sandbox, true);
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    assert_eq!(
        std::fs::metadata(sandbox.path(".config/toolspan/credentials.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    sandbox.ok("mcp logout demo");
    assert_eq!(
        sandbox.error("run demo/counter")["code"],
        "server_awaiting_oauth"
    );

    log_in(&sandbox, false);
    assert_eq!(sandbox.ok("run demo/counter"), "2");
    sandbox.servers(json!({ "demo": { "url": format!("{}/mcp?elsewhere", backend.base) } }));
    assert_eq!(
        sandbox.error("run demo/counter")["code"],
        "server_awaiting_oauth"
    );
}

#[test]
fn many_processes_refresh_once_and_an_outage_loses_no_token() {
    let (sandbox, backend) = guarded();
    log_in(&sandbox, true);
    sandbox.ok("run demo/counter");
    poke(&backend, "expire");
    let calls = ["", "", "--no-runtime", "--no-runtime"].map(|options| {
        sandbox
            .command(&format!("run demo/counter {options}"))
            .spawn()
            .unwrap()
    });
    calls
        .into_iter()
        .for_each(|call| drop(sandbox.finish(call).ok()));
    assert_eq!(
        (sandbox.count("refresh_token"), sandbox.count("call")),
        (1, 5)
    );

    poke(&backend, "expire");
    poke(&backend, "toggle-outage");
    assert_eq!(
        sandbox.error("run demo/counter --no-runtime")["code"],
        "server_unavailable"
    );
    poke(&backend, "toggle-outage");
    assert_eq!(sandbox.ok("run demo/counter"), "6");
}

#[test]
fn client_credentials_need_no_login() {
    let (sandbox, backend) = guarded();
    let oauth = json!({ "grantType": "client_credentials", "clientId": "machine", "clientSecret": "machine-secret" });
    let url = format!("{}/mcp", backend.base);
    sandbox.servers(json!({ "demo": { "url": url, "oauth": oauth }, "fixed": { "url": url, "headers": { "Authorization": "Bearer wrong" } } }));
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    poke(&backend, "expire");
    assert_eq!(
        (
            sandbox.ok("run demo/counter").as_str(),
            sandbox.count("client_credentials")
        ),
        ("2", 2)
    );
    sandbox
        .run("run fixed/counter")
        .fails(3, "refused our credentials");
}
