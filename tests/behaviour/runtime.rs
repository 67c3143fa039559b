//! The local runtime: starting, sharing, handing over and stopping.

use rustix::process::Signal;

use crate::support::*;

const REPLACED: &str = "toolspan: Server `demo` has been started again since your last call, \
    so any state that it held is gone.";

/// The process id of the backend that started first.
fn first_backend_pid(sandbox: &Sandbox) -> u64 {
    sandbox.events("start")[0]["pid"].as_u64().unwrap()
}

// Starting

#[test]
fn racing_first_calls_reach_one_runtime_and_one_backend() {
    let sandbox = Sandbox::with(&[]);
    let racing: Vec<_> = (0..20)
        .map(|_| sandbox.command("run demo/counter").spawn().unwrap())
        .collect();
    let mut counts = Vec::new();
    for call in racing {
        counts.push(sandbox.finish(call).ok().parse::<u32>().unwrap());
    }
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=20));
    assert_eq!(sandbox.count("start"), 1);
}

#[test]
fn commands_and_mcp_clients_share_a_backend() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    let mut client = McpClient::new(&sandbox, "");
    assert_eq!(client.run("demo/counter", json!({})), "2");
}

#[test]
fn a_command_substitution_that_starts_the_runtime_returns() {
    let sandbox = Sandbox::with(&[]);
    // The shell waits until every copy of its pipe is closed, so the runtime must inherit none.
    let script = format!("echo \"got $({TOOLSPAN} run demo/counter 2>&1 7>&1)\"");
    let shell = sandbox.program("sh").args(["-c", &script]).spawn().unwrap();
    assert_eq!(sandbox.finish(shell).ok(), "got 1");
}

#[test]
fn status_fails_when_no_runtime_is_running() {
    Sandbox::with(&[])
        .run("serve --status")
        .fails(1, "not running");
}

#[test]
fn a_restart_replaces_the_runtime() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("inspect demo");
    let before = sandbox.runtime_pid();
    sandbox.ok("serve --restart");
    assert_ne!(sandbox.runtime_pid(), before);
}

#[test]
fn discovery_in_another_project_comes_from_the_cache_and_starts_nothing() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("inspect demo");
    sandbox.ok("serve --stop");
    sandbox.write("elsewhere/.git/HEAD", "");
    let elsewhere = |line: &str| {
        sandbox.run_with(line, |command| {
            command.current_dir(sandbox.path("elsewhere"))
        })
    };

    let overview = elsewhere("inspect --format json").json();
    assert_eq!(overview["servers"][0]["status"], "idle");
    assert_eq!(overview["servers"][0]["available"], true);
    let found = elsewhere("search echo --format json").json();
    assert_eq!(found["tools"][0]["tool"], "echo");
    assert_eq!(sandbox.count("start"), 1);
}

#[test]
fn without_the_runtime_each_call_gets_a_new_backend() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(sandbox.ok("run demo/counter --no-runtime"), "1");
    assert_eq!(sandbox.ok("run demo/counter --no-runtime"), "1");
}

#[test]
fn without_the_runtime_no_process_stays() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("run demo/counter --no-runtime");
    assert_eq!(sandbox.run("serve --status").status, 1);
    assert!(!is_running(first_backend_pid(&sandbox)));
}

// Which callers share an instance

/// Two projects, `project` and `second`, and two servers: `own` runs in the caller's project
/// and is given `$KEY`, and `shared` always runs in the home directory.
fn two_projects() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "own": sandbox.entry(&[], json!({ "env": { "KEY": "${KEY:-none}" } })),
        "shared": sandbox.entry(&[], json!({ "cwd": sandbox.home })),
    }));
    sandbox.write("project/deep/.keep", "");
    sandbox.write("second/.1mcprc", "{}");
    sandbox
}

/// Calls the server's counter from this directory. A new instance answers "1".
fn count_in(sandbox: &Sandbox, server: &str, directory: &str, env: &[(&str, &str)]) -> String {
    let output = sandbox.run_with(&format!("run {server}/counter"), |command| {
        command
            .current_dir(sandbox.path(directory))
            .envs(env.iter().copied())
    });
    output.ok()
}

#[test]
fn a_subdirectory_or_an_unused_variable_keeps_the_instance() {
    let sandbox = two_projects();
    assert_eq!(
        count_in(&sandbox, "own", "project", &[("UNUSED", "a")]),
        "1"
    );
    assert_eq!(
        count_in(&sandbox, "own", "project/deep", &[("TERM", "b")]),
        "2"
    );
}

#[test]
fn another_project_gets_its_own_instance() {
    let sandbox = two_projects();
    assert_eq!(count_in(&sandbox, "own", "project", &[]), "1");
    assert_eq!(count_in(&sandbox, "own", "second", &[]), "1");
}

#[test]
fn another_value_of_a_used_variable_gets_its_own_instance() {
    let sandbox = two_projects();
    assert_eq!(count_in(&sandbox, "own", "project", &[]), "1");
    assert_eq!(count_in(&sandbox, "own", "project", &[("KEY", "new")]), "1");
    // The first instance is still there.
    assert_eq!(count_in(&sandbox, "own", "project", &[]), "2");
}

#[test]
fn projects_share_a_server_with_a_fixed_directory() {
    let sandbox = two_projects();
    assert_eq!(
        count_in(&sandbox, "shared", "project", &[("KEY", "a")]),
        "1"
    );
    assert_eq!(count_in(&sandbox, "shared", "second", &[("KEY", "b")]), "2");
}

#[test]
fn one_instance_can_be_restarted_alone() {
    let sandbox = two_projects();
    count_in(&sandbox, "own", "project", &[]);
    count_in(&sandbox, "own", "second", &[]);
    let status = sandbox.json("mcp status own");
    let instances = status["instances"].as_array().unwrap();
    let of_second = instances
        .iter()
        .find(|row| row["directory"] == sandbox.path("second"))
        .unwrap();
    let id = of_second["instance"].as_str().unwrap();

    sandbox.ok(&format!("mcp restart own --instance {id}"));
    assert_eq!(count_in(&sandbox, "own", "project", &[]), "2");
    assert_eq!(count_in(&sandbox, "own", "second", &[]), "1");
}

// Edits of the config

/// Writes a config in which `value` is a tag of `tagged` and a variable of `with_env`.
fn configure_with(sandbox: &Sandbox, value: &str) {
    sandbox.servers(json!({
        "tagged": sandbox.entry(&[], json!({ "tags": [value] })),
        "with_env": sandbox.entry(&[], json!({ "env": { "A": value } })),
    }));
}

#[test]
fn an_edited_server_is_replaced_on_the_next_request() {
    let sandbox = Sandbox::empty();
    configure_with(&sandbox, "old");
    assert_eq!(sandbox.ok("run with_env/counter"), "1");
    let old = first_backend_pid(&sandbox);

    configure_with(&sandbox, "new");
    let output = sandbox.run("run with_env/counter");
    assert_has(
        &output.stderr,
        "toolspan: Server `with_env` runs with another command",
    );
    assert_eq!(output.ok(), "1");
    eventually("the old process ended", || !is_running(old));
}

#[test]
fn an_edit_spares_a_server_whose_process_it_does_not_change() {
    let sandbox = Sandbox::empty();
    configure_with(&sandbox, "old");
    sandbox.ok("run with_env/counter");
    assert_eq!(sandbox.ok("run tagged/counter"), "1");

    configure_with(&sandbox, "new");
    sandbox.ok("run with_env/counter");
    assert_eq!(sandbox.ok("run tagged/counter --tags new"), "2");
}

// Stopping

#[test]
fn an_idle_backend_is_stopped_and_the_next_caller_is_told() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "idleTimeout": 200 })) }));
    sandbox.ok("run demo/counter");
    eventually("it stopped", || !is_running(first_backend_pid(&sandbox)));
    assert_eq!(sandbox.json("inspect")["servers"][0]["status"], "idle");
    assert_has(
        sandbox.run("run demo/counter").stderr,
        "state that it held is gone",
    );
}

/// Starts a backend that ignores SIGTERM and has a child that does too. Then checks that both
/// end after `end_runtime`, and that the next call gets a new runtime.
fn check_that_no_process_survives(end_runtime: impl FnOnce(&Sandbox)) {
    let sandbox = Sandbox::with(&["--fault", "stubborn"]);
    sandbox.ok("run demo/counter");
    let backend = first_backend_pid(&sandbox);
    let grandchild = sandbox.events("start")[0]["grandchild"].as_u64().unwrap();
    assert!(is_running(backend));
    assert!(is_running(grandchild));

    end_runtime(&sandbox);
    eventually("the backend ended", || !is_running(backend));
    eventually("its child ended", || !is_running(grandchild));
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}

#[test]
fn no_process_survives_a_stop() {
    check_that_no_process_survives(|sandbox| {
        sandbox.ok("serve --stop");
    });
}

#[test]
fn no_process_survives_a_kill_and_the_stale_socket_does_no_harm() {
    check_that_no_process_survives(|sandbox| signal(sandbox.runtime_pid(), Signal::KILL));
}

#[test]
fn an_mcp_session_carries_on_after_a_stop() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    assert_eq!(client.run("demo/counter", json!({})), "1");
    sandbox.ok("serve --stop");
    assert_eq!(
        client.run("demo/counter", json!({})),
        format!("1\n{REPLACED}")
    );
    assert_eq!(sandbox.count("call"), 2);
}

// Upgrades

/// Runs `demo/counter` with a fresh copy of the binary, which counts as a newer version.
fn count_with_a_newer_binary(sandbox: &Sandbox) -> String {
    let newer = sandbox.path("newer-toolspan");
    // `cp` does the writing, because a file that this process had open for writing could be
    // inherited by another test's child, and then could not be executed.
    let copy = sandbox.program("cp").args([TOOLSPAN, &newer]).spawn();
    sandbox.finish(copy.unwrap()).ok();
    let call = sandbox.program(newer).args(["run", "demo/counter"]).spawn();
    sandbox.finish(call.unwrap()).ok()
}

#[test]
fn a_newer_binary_takes_over_without_dropping_a_commands_call() {
    let sandbox = Sandbox::with(&[]);
    let line = format!("run demo/sleep ms=60000 until={}", sandbox.path("go"));
    let call = sandbox.command(&line).spawn().unwrap();
    eventually("the call arrived", || sandbox.count("call") == 1);
    let old = sandbox.runtime_pid();

    assert_eq!(count_with_a_newer_binary(&sandbox), "1");
    assert_ne!(sandbox.runtime_pid(), old);

    sandbox.write("go", "");
    assert_eq!(sandbox.finish(call).ok(), "slept");
    eventually("the old runtime ended", || !is_running(old));
}

#[test]
fn an_mcp_session_finishes_its_call_and_then_moves_to_the_newer_binary() {
    let sandbox = Sandbox::with(&[]);
    let mut client = McpClient::new(&sandbox, "");
    let args = json!({ "ms": 60000, "until": sandbox.path("go") });
    client.begin_run(7, "demo/sleep", args);
    eventually("the call arrived", || sandbox.count("call") == 1);
    let old = sandbox.runtime_pid();
    assert_eq!(count_with_a_newer_binary(&sandbox), "1");

    sandbox.write("go", "");
    assert_eq!(client.receive()["result"]["content"][0]["text"], "slept");
    eventually("the old runtime ended", || !is_running(old));
    assert_eq!(
        client.run("demo/counter", json!({})),
        format!("2\n{REPLACED}")
    );
}

// A runtime that is killed

#[test]
fn a_command_is_told_that_its_call_may_have_run() {
    let sandbox = Sandbox::with(&[]);
    let call = sandbox.command("run demo/sleep ms=60000").spawn().unwrap();
    eventually("the call arrived", || sandbox.count("call") == 1);
    signal(sandbox.runtime_pid(), Signal::KILL);
    sandbox.finish(call).fails(1, "may have run");
    assert_eq!(sandbox.count("call"), 1);
}

/// Kills the runtime during a call with the id 7, and returns the client that made the call.
fn kill_during_an_mcp_call(sandbox: &Sandbox) -> McpClient {
    let mut client = McpClient::new(sandbox, "");
    client.begin_run(7, "demo/sleep", json!({ "ms": 60000 }));
    eventually("the call arrived", || sandbox.count("call") == 1);
    signal(sandbox.runtime_pid(), Signal::KILL);
    client
}

#[test]
fn an_mcp_client_is_told_that_its_call_may_have_run() {
    let sandbox = Sandbox::with(&[]);
    let answer = kill_during_an_mcp_call(&sandbox).receive();
    assert_eq!(answer["id"], 7);
    assert_has(&answer["error"]["message"], "may have run");
}

#[test]
fn an_mcp_session_carries_on_after_a_kill_and_replays_nothing() {
    let sandbox = Sandbox::with(&[]);
    let mut client = kill_during_an_mcp_call(&sandbox);
    let _error = client.receive();
    assert_eq!(client.run("demo/counter", json!({})), "1");
    assert_eq!(client.run("demo/counter", json!({})), "2");
    let calls = Value::from(sandbox.events("call"));
    assert_eq!(column(&calls, "tool"), ["sleep", "counter", "counter"]);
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
