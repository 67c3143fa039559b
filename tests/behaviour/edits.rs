//! A running backend keeps its state through a slip in the config, and follows its edited limits.

use crate::support::*;

const CONFIG: &str = ".config/toolspan/mcp.json";
const DOTENV: &str = ".config/toolspan/.env";

/// Calls the counter, has `slip` spoil `file` for one request, restores it, and calls again.
fn assert_state_outlives(file: &str, slip: impl FnOnce(&Sandbox)) {
    let sandbox = Sandbox::empty();
    sandbox.write(DOTENV, "KEY=value\n");
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "env": { "KEY": "${KEY}" } })) }));
    assert_eq!(sandbox.ok("run demo/counter"), "1");

    let contents = sandbox.read(file);
    slip(&sandbox);
    assert_eq!(sandbox.error("run demo/counter")["delivery"], "not_sent");
    sandbox.write(file, contents);

    let output = sandbox.run("run demo/counter");
    assert_eq!(output.stderr, "");
    assert_eq!(output.ok(), "2");
    assert_eq!(sandbox.count("start"), 1);
}

#[test]
fn state_outlives_an_empty_config() {
    assert_state_outlives(CONFIG, |sandbox| drop(sandbox.write(CONFIG, "")));
}

#[test]
fn state_outlives_a_missing_config() {
    assert_state_outlives(CONFIG, |sandbox| {
        std::fs::remove_file(sandbox.path(CONFIG)).unwrap()
    });
}

#[test]
fn state_outlives_a_config_that_is_half_written() {
    assert_state_outlives(CONFIG, |sandbox| {
        drop(sandbox.write(CONFIG, r#"{"mcpServers": {"de"#))
    });
}

#[test]
fn state_outlives_an_empty_dotenv() {
    assert_state_outlives(DOTENV, |sandbox| drop(sandbox.write(DOTENV, "")));
}

#[test]
fn state_outlives_a_typo_in_its_entry() {
    assert_state_outlives(CONFIG, |sandbox| {
        sandbox.write(CONFIG, sandbox.read(CONFIG).replace("command", "comand"));
    });
}

#[test]
fn an_edited_message_limit_applies_to_a_running_backend() {
    let sandbox = Sandbox::empty();
    let set_limit = |bytes: usize| {
        let servers = json!({ "demo": sandbox.server(&[]) });
        sandbox.config(json!({ "mcpServers": servers, "maxMessageBytes": bytes }));
    };
    set_limit(100_000);
    assert_eq!(
        sandbox.error("run demo/big bytes=200000")["code"],
        "limit_exceeded"
    );
    set_limit(300_000);
    assert_eq!(sandbox.ok("run demo/big bytes=200000").len(), 200_000);
    set_limit(100_000);
    assert_eq!(
        sandbox.error("run demo/big bytes=200000")["code"],
        "limit_exceeded"
    );
    assert_eq!(sandbox.count("start"), 1);
}

#[test]
fn an_edited_timeout_applies_to_a_running_backend() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("run demo/counter");
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "requestTimeout": 100 })) }));
    assert_has(
        &sandbox.error("run demo/sleep ms=200000")["message"],
        "within 100 ms",
    );
    assert_eq!(sandbox.count("start"), 1);
}
