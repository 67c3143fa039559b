//! A secret is masked however a server spells it, and wherever it came from.

use crate::support::*;

/// Returns the error in which a server with these fields quotes `said`.
fn quoted_by(fields: Value, said: &str) -> String {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], fields) }));
    let line = format!("run demo/rpc_error 'text=<{said}>'");
    sandbox
        .run_with(&line, |command| {
            command
                .env("GH_PAT", "plainly-secret")
                .env("EDITOR", "emacsclient")
        })
        .stderr
}

#[test]
fn a_password_in_a_url_is_masked_in_every_spelling() {
    let fields = json!({ "env": { "DB": "postgres://me:p%40ss%20word@host/db" } });
    for spelling in [
        "p%40ss%20word",
        "p@ss word",
        "p%40ss+word",
        "bWU6cEBzcyB3b3Jk",
    ] {
        assert_has(quoted_by(fields.clone(), spelling), "<***>");
    }
}

#[test]
fn an_inherited_token_is_masked_and_an_ordinary_variable_is_not() {
    let fields = json!({ "inheritParentEnv": true });
    assert_has(quoted_by(fields.clone(), "plainly-secret"), "<***>");
    assert_has(quoted_by(fields, "emacsclient"), "<emacsclient>");
}

#[test]
fn a_positional_key_is_masked_in_errors_and_lists() {
    let sandbox = Sandbox::empty();
    let key = "9f8e7d6c5b4a39281706f5e4";
    let args = [
        "-c",
        "echo \"bad key $1\" >&2",
        "mcp-server-git==2026.10.19",
        key,
    ];
    sandbox.servers(json!({ "demo": { "command": "sh", "args": args } }));
    let seen = sandbox.transcript(&["run demo/a", "mcp logs demo", "mcp list"]);
    assert_has(&seen, "bad key ***");
    assert_has(&seen, "mcp-server-git==2026.10.19 ***");
    assert!(!seen.contains(key), "{seen}");
}
