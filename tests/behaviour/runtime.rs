//! The local runtime: starting, sharing, handing over and stopping.

use rustix::process::Signal;

use crate::support::*;

const REPLACED: &str = "toolspan: The runtime has been replaced since your last call, so any state that the servers held is gone.";

#[test]
fn racing_first_calls_reach_one_runtime_and_one_backend() {
    let sandbox = Sandbox::with(&[]);
    let children: Vec<_> = (0..20)
        .map(|_| sandbox.command("run demo/counter").spawn().unwrap())
        .collect();
    let mut counts: Vec<u32> = children
        .into_iter()
        .map(|child| sandbox.finish(child).ok().parse().unwrap())
        .collect();
    counts.sort_unstable();
    assert_eq!((counts, sandbox.count("start")), ((1..=20).collect(), 1));
    assert_eq!(
        McpClient::new(&sandbox, "").run("demo/counter", json!({})),
        "21"
    );
}

#[test]
fn a_command_substitution_that_starts_it_returns() {
    let sandbox = Sandbox::with(&[]);
    let script = format!("echo \"got $({TOOLSPAN} run demo/counter 2>&1 7>&1)\"");
    assert_eq!(
        sandbox
            .finish(sandbox.program("sh").args(["-c", &script]).spawn().unwrap())
            .ok(),
        "got 1"
    );
}

#[test]
fn discovery_comes_from_the_cache_and_starts_nothing() {
    let sandbox = Sandbox::with(&[]);
    sandbox.run("serve --status").fails(1, "not running");
    sandbox.ok("inspect demo");
    sandbox.ok("serve --stop");
    sandbox.write("elsewhere/.git/HEAD", "");
    let elsewhere = |line: &str| {
        sandbox
            .run_with(&format!("{line} --format json"), |command| {
                command.current_dir(sandbox.path("elsewhere"))
            })
            .json()
    };
    let server = elsewhere("inspect")["servers"][0].take();
    assert_eq!(
        (&server["status"], &server["available"]),
        (&json!("idle"), &json!(true))
    );
    assert_eq!(elsewhere("search echo")["tools"][0]["tool"], "echo");
    assert_eq!(sandbox.count("start"), 1);

    let before = sandbox.runtime_pid();
    sandbox.ok("serve --restart");
    assert_ne!(sandbox.runtime_pid(), before);
}

#[test]
fn without_the_runtime_nothing_stays() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(
        [(); 2].map(|()| sandbox.ok("run demo/counter --no-runtime")),
        ["1", "1"]
    );
    assert_eq!(sandbox.run("serve --status").status, 1);
    assert!(
        !sandbox
            .events("start")
            .iter()
            .any(|start| is_running(start["pid"].as_u64().unwrap()))
    );
}

#[test]
fn instances_follow_their_resolved_definition() {
    let sandbox = Sandbox::empty();
    let keyed = json!({ "env": { "KEY": "${KEY:-none}" } });
    sandbox.servers(
        json!({ "own": sandbox.entry(&[], keyed), "shared": sandbox.entry(&[], json!({ "cwd": sandbox.home })) }),
    );
    ["project/deep/er", "second/.1mcprc"]
        .iter()
        .for_each(|file| drop(sandbox.write(file, "{}")));
    let count = |server: &str, directory: &str, variable: (&str, &str)| {
        sandbox
            .run_with(&format!("run {server}/counter"), |command| {
                command
                    .current_dir(sandbox.path(directory))
                    .env(variable.0, variable.1)
            })
            .ok()
    };
    assert_eq!(
        [
            count("own", "project", ("UNUSED", "a")),
            count("own", "project/deep", ("TERM", "b"))
        ],
        ["1", "2"]
    );
    assert_eq!(
        [
            count("own", "second", ("UNUSED", "a")),
            count("own", "project", ("KEY", "rotated"))
        ],
        ["1", "1"]
    );
    assert_eq!(
        [
            count("shared", "project", ("KEY", "a")),
            count("shared", "second", ("KEY", "b"))
        ],
        ["1", "2"]
    );

    let instances = sandbox.json("mcp status own")["instances"].take();
    let other = instances
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["directory"] == sandbox.path("second"))
        .unwrap();
    sandbox.ok(&format!(
        "mcp restart own --instance {}",
        other["instance"].as_str().unwrap()
    ));
    assert_eq!(
        [
            count("own", "project", ("UNUSED", "a")),
            count("own", "second", ("UNUSED", "a"))
        ],
        ["3", "1"]
    );
}

#[test]
fn an_edit_takes_effect_on_the_next_request_and_spares_the_rest() {
    let sandbox = Sandbox::empty();
    let edited = |value: &str| {
        sandbox.servers(json!({ "kept": sandbox.entry(&[], json!({ "tags": [value] })), "changed": sandbox.entry(&[], json!({ "env": { "A": value } })) }))
    };
    edited("old");
    assert_eq!(
        [
            sandbox.ok("run changed/counter"),
            sandbox.ok("run kept/counter")
        ],
        ["1", "1"]
    );
    edited("new");
    assert_has(
        sandbox.run("run changed/counter"),
        "1\n! toolspan: Server `changed` has been started again",
    );
    assert_eq!(sandbox.ok("run kept/counter --tags new"), "2");
    eventually("the old process ended", || {
        !is_running(sandbox.events("start")[0]["pid"].as_u64().unwrap())
    });
}

#[test]
fn an_idle_backend_is_stopped() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "idleTimeout": 200 })) }));
    sandbox.ok("run demo/counter");
    eventually("it stopped", || {
        !is_running(sandbox.events("start")[0]["pid"].as_u64().unwrap())
    });
    assert_eq!(sandbox.json("inspect")["servers"][0]["status"], "idle");
    assert_has(
        sandbox.run("run demo/counter").stderr,
        "state that it held is gone",
    );
}

#[test]
fn no_process_survives_a_stop_or_a_kill() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::with(&["--fault", "stubborn"]);
        sandbox.ok("run demo/counter");
        let start = sandbox.events("start").remove(0);
        let pids = [&start["pid"], &start["grandchild"]].map(|pid| pid.as_u64().unwrap());
        assert!(pids.iter().all(|pid| is_running(*pid)));
        if is_killed {
            signal(sandbox.runtime_pid(), Signal::KILL)
        } else {
            drop(sandbox.ok("serve --stop"))
        }
        eventually("they all ended", || {
            !pids.iter().any(|pid| is_running(*pid))
        });
        // A killed runtime has left its socket behind.
        assert_eq!(sandbox.ok("run demo/counter"), "1");
    }
}

#[test]
fn a_newer_binary_takes_over_without_dropping_a_call() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let slow = sandbox
        .command(&format!(
            "run demo/sleep ms=60000 until={}",
            sandbox.path("go")
        ))
        .spawn()
        .unwrap();
    client.begin_run(
        7,
        "demo/sleep",
        json!({ "ms": 60000, "until": sandbox.path("go") }),
    );
    eventually("both calls arrived", || sandbox.count("call") == 2);
    let old = sandbox.runtime_pid();

    let newer = sandbox.path("newer-toolspan");
    assert!(
        sandbox
            .program("cp")
            .args([TOOLSPAN, &newer])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        sandbox
            .finish(
                sandbox
                    .program(newer)
                    .args(["run", "demo/counter"])
                    .spawn()
                    .unwrap()
            )
            .ok(),
        "1"
    );
    assert_ne!(sandbox.runtime_pid(), old);

    sandbox.write("go", "");
    assert_eq!(sandbox.finish(slow).ok(), "slept");
    assert_eq!(client.receive()["result"]["content"][0]["text"], "slept");
    eventually("the old runtime ended", || !is_running(old));
    assert_eq!(
        client.run("demo/counter", json!({})),
        format!("2\n{REPLACED}")
    );
}

#[test]
fn callers_are_told_when_the_runtime_is_killed_and_sessions_carry_on() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    client.begin_run(7, "demo/sleep", json!({ "ms": 60000 }));
    let command = sandbox.command("run demo/sleep ms=60000").spawn().unwrap();
    eventually("both calls arrived", || sandbox.count("call") == 2);
    signal(sandbox.runtime_pid(), Signal::KILL);

    sandbox.finish(command).fails(1, "may have run");
    let answer = client.receive();
    assert_eq!(answer["id"], 7);
    assert_has(&answer["error"]["message"], "may have run");
    assert_eq!(
        client.run("demo/counter", json!({})),
        format!("1\n{REPLACED}")
    );
    assert_eq!(client.run("demo/counter", json!({})), "2");
    sandbox.ok("serve --stop");
    assert_eq!(
        (client.run("demo/counter", json!({})), sandbox.count("call")),
        (format!("1\n{REPLACED}"), 5)
    );
}

#[test]
fn an_answer_that_a_kill_cuts_short_is_followed_by_its_error() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "--max-result-bytes 0");
    client.begin_run(7, "demo/big", json!({ "bytes": 8_000_000 }));
    client.await_output();
    signal(sandbox.runtime_pid(), Signal::KILL);
    assert!(client.receive_line().ends_with("xxx"));
    let answer = client.receive();
    assert_eq!(answer["id"], 7);
    assert_has(&answer["error"]["message"], "may have run");
}
