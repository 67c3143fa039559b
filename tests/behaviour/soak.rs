//! Many mixed calls at once, while backends are killed and the config is edited.
#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use toolspan::id::fingerprint;

use crate::support::*;

const CALLS: usize = 10_000;
const CALLERS: usize = 8;

/// Child processes, descriptors and resident kilobytes.
fn footprint(pid: u32) -> (usize, usize, usize) {
    let read = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    let memory = read("status")
        .lines()
        .find_map(|line| {
            line.strip_prefix("RssAnon:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        })
        .unwrap();
    (
        read(&format!("task/{pid}/children"))
            .split_whitespace()
            .count(),
        std::fs::read_dir(format!("/proc/{pid}/fd"))
            .unwrap()
            .count(),
        memory,
    )
}

#[test]
fn nothing_runs_twice_goes_astray_hangs_or_grows() {
    let sandbox = Sandbox::empty();
    let configure = |edition: usize| {
        sandbox.servers(
            json!({ "a": sandbox.server(&[]), "b": sandbox.entry(&[], json!({ "env": { "EDITION": edition } })) }),
        )
    };
    configure(0);
    let (service, next, answered) = (
        sandbox.serve("--no-auth"),
        AtomicUsize::new(0),
        AtomicUsize::new(0),
    );

    let caller = |kind: usize, until: usize| {
        let (mut stdio, web) = (McpClient::new(&sandbox, ""), http());
        let post = |path: &str, body: Value| {
            web.post(format!("{}{path}", service.base))
                .json(&body)
                .send()
                .unwrap()
                .text()
                .unwrap()
        };
        for number in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|number| *number < until)
        {
            let (dice, label) = (fingerprint(number), format!("call-{number}."));
            let call = json!({ "tool": (["a/arguments", "b/arguments"][dice as usize % 2]), "args": { "label": label } });
            match dice / 2 % 400 {
                0 => configure(number),
                1 => sandbox.json("mcp status")["instances"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter_map(|row| row["pid"].as_u64())
                    .take(1)
                    .for_each(|pid| signal(pid, rustix::process::Signal::KILL)),
                2..6 => assert_has(stdio.text("search", json!({ "query": "echo" })), "echo"),
                _ => {}
            }
            let seen = match kind % 3 {
                _ if dice % 97 == 0 => sandbox
                    .run(&format!("run {} label={label}", call["tool"]))
                    .to_string(),
                0 => stdio.call("run", call).to_string(),
                1 => post("/api/v1/tool-invocations", call),
                _ => post(
                    "/mcp",
                    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "run", "arguments": call } }),
                ),
            };
            assert_eq!(
                seen.matches("call-").count(),
                usize::from(seen.contains(&label)),
                "{label} got {seen}"
            );
            assert!(
                ["call-", "transport_error", "server_unavailable"]
                    .iter()
                    .any(|outcome| seen.contains(outcome)),
                "{seen}"
            );
            answered.fetch_add(usize::from(seen.contains(&label)), Relaxed);
        }
    };
    let run_until = |until: usize| {
        std::thread::scope(|scope| {
            (0..CALLERS).for_each(|kind| drop(scope.spawn(move || caller(kind, until))))
        });
        eventually("both backends are up", || sandbox.run("wait").status == 0);
    };

    run_until(CALLS / 5);
    let (_, descriptors, memory) = footprint(service.child.id());
    run_until(CALLS);
    // Two backends and the reaper.
    eventually(
        "nothing has grown",
        || matches!(footprint(service.child.id()), (3, now, kilobytes) if now <= descriptors && kilobytes < memory + 3000),
    );
    let calls = sandbox.events("call");
    assert_eq!(
        calls
            .iter()
            .map(|call| call["label"].to_string())
            .collect::<HashSet<_>>()
            .len(),
        calls.len()
    );
    assert!(
        answered.load(Relaxed) > CALLS * 9 / 10 && sandbox.count("start") > 10,
        "{answered:?}"
    );
}
