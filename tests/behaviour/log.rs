//! The runtime's log.

use crate::support::*;

/// Runs `command` with `TOOLSPAN_LOG_LEVEL` set to `level`, and returns the calls in the log.
fn logged_calls(command: &str, level: &str) -> Vec<Value> {
    let sandbox = Sandbox::with(&[]);
    sandbox
        .run_with(command, |command| command.env("TOOLSPAN_LOG_LEVEL", level))
        .ok();
    sandbox.ok("wait");
    let status = sandbox.ok("serve --status");
    let path = status.lines().find_map(|line| line.strip_prefix("log: "));
    sandbox.ok("serve --stop");
    let log = std::fs::read_to_string(path.unwrap()).unwrap();
    assert!(!log.contains("private"), "{log}");
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["message"] == "call").collect()
}

#[test]
fn each_call_is_logged_by_default_without_its_arguments() {
    for place in ["", "--no-runtime"] {
        let calls = logged_calls(&format!("run demo/echo text=private {place}"), "");
        assert_eq!(calls.len(), 1, "{place}");
        assert_eq!(calls[0]["tool"], "demo/echo");
        assert_eq!(calls[0]["outcome"], "ok");
    }
}

#[test]
fn a_level_leaves_calls_out() {
    for place in ["", "--no-runtime"] {
        assert!(logged_calls(&format!("run demo/counter {place}"), "warn").is_empty());
    }
}

#[test]
fn an_unknown_level_is_refused() {
    let sandbox = Sandbox::with(&[]);
    let output = sandbox.run_with("run demo/counter", |command| {
        command.env("TOOLSPAN_LOG_LEVEL", "loud")
    });
    output.fails(1, "Use off, error, warn or info");
    assert_eq!(sandbox.count("call"), 0);
}
