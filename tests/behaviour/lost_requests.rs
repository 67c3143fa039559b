//! Every request on stdio is answered by its id, however its input or its runtime ends.

use std::io::Write;

use rustix::process::Signal;

use crate::support::*;

fn request(id: u64, tool: &str, args: Value) -> String {
    let params = json!({ "name": "run", "arguments": { "tool": tool, "args": args } });
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params }).to_string()
}

#[test]
fn requests_that_are_piped_in_are_answered_after_the_input_ends() {
    for place in ["", "--no-runtime"] {
        let sandbox = Sandbox::with(&[]);
        let lines = [1, 2, 3].map(|id| request(id, "demo/sleep", json!({ "ms": 100 })));
        let output = sandbox
            .pipe(&lines.join("\n"), &format!("proxy {place}"))
            .ok();
        let mut ids = Vec::new();
        for line in output.lines() {
            let response: Value = serde_json::from_str(line).unwrap();
            assert_eq!(response["result"]["content"][0]["text"], "slept");
            ids.push(response["id"].as_u64().unwrap());
        }
        ids.sort();
        assert_eq!(ids, [1, 2, 3], "{place}");
        assert_eq!(sandbox.count("call"), 3, "{place}");
    }
}

/// Sends the first half of a request, kills the runtime once it has read that, and sends the rest.
/// Returns the response.
fn kill_halfway_through(sandbox: &Sandbox, line: &str) -> Value {
    let mut client = McpClient::new(sandbox, "");
    let runtime = sandbox.runtime_pid();
    let (first, second) = line.split_at(line.len() / 2);
    let mut stdin = client.child.stdin.as_ref().unwrap();
    stdin.write_all(first.as_bytes()).unwrap();
    eventually("the half was read", || {
        rustix::io::ioctl_fionread(stdin).unwrap() == 0
    });
    // One thread serves everyone, so it has dealt with the half when it answers this.
    sandbox.ok("serve --status");
    signal(runtime, Signal::KILL);
    eventually("the runtime has ended", || !is_running(runtime));
    client.send(second);
    client.receive()
}

#[test]
fn a_small_request_that_a_killed_runtime_had_half_read_runs_once() {
    let sandbox = Sandbox::with(&[]);
    let response = kill_halfway_through(&sandbox, &request(7, "demo/counter", json!({})));
    assert_eq!(response["id"], 7);
    assert_eq!(response["result"]["content"][0]["text"], "1");
    assert_eq!(sandbox.count("call"), 1);
}

#[test]
fn a_large_request_that_a_killed_runtime_had_half_read_is_refused_by_its_id() {
    let sandbox = Sandbox::with(&[]);
    let line = request(7, "demo/echo", json!({ "text": "x".repeat(1_000_000) }));
    let response = kill_halfway_through(&sandbox, &line);
    assert_eq!(response["id"], 7);
    assert_has(&response["error"]["message"], "Nothing ran");
    assert_eq!(sandbox.count("call"), 0);
}
