//! Who shares an instance, where it runs, and who is told when its state goes.

use std::path::Path;

use rustix::process::Signal;

use crate::support::*;

const GONE: &str = "any state that it held is gone";

fn with_scope(scope: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "scope": scope })) }));
    sandbox
}

fn count_in(sandbox: &Sandbox, directory: &Path) -> String {
    sandbox.run_in(directory, "run demo/counter").ok()
}

fn count_with(sandbox: &Sandbox, name: &str, value: &str) -> Output {
    sandbox.run_with("run demo/counter", |command| command.env(name, value))
}

fn directory_seen_from(sandbox: &Sandbox, directory: &Path) -> String {
    let seen = sandbox.run_in(directory, "run demo/env").json();
    seen["cwd"].as_str().unwrap().into()
}

// Scopes

#[test]
fn each_project_has_its_own_instance_by_default() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(count_in(&sandbox, &sandbox.project), "1");
    assert_eq!(count_in(&sandbox, &sandbox.folder("other/.git")), "1");
    assert_eq!(count_in(&sandbox, &sandbox.folder("project/src")), "2");
}

#[test]
fn a_user_server_runs_once_in_the_home_directory() {
    let sandbox = with_scope("user");
    let other = sandbox.folder("other/.git");
    assert_eq!(count_in(&sandbox, &sandbox.project), "1");
    assert_eq!(count_in(&sandbox, &other), "2");
    assert_eq!(
        directory_seen_from(&sandbox, &other),
        sandbox.home.to_str().unwrap()
    );
}

#[test]
fn five_clients_in_three_projects_share_six_user_servers() {
    let sandbox = Sandbox::empty();
    let names = ["a", "b", "c", "d", "e", "f"];
    let entry = sandbox.entry(&[], json!({ "scope": "user" }));
    sandbox.servers(names.iter().map(|name| (*name, entry.clone())).collect());
    let mut clients = Vec::new();
    for number in 1..=5 {
        let project = sandbox.folder(&format!("project-{}/.git", number % 3));
        let mut client = McpClient::of_command(sandbox.command("proxy").current_dir(project));
        client.text("search", json!({ "query": "echo" }));
        for name in names {
            assert_eq!(
                client.run(&format!("{name}/counter"), json!({})),
                number.to_string()
            );
        }
        clients.push(client);
    }
    assert_eq!(sandbox.count("start"), 6);
}

#[test]
fn each_stdio_client_has_its_own_instance_of_a_session_server() {
    let sandbox = with_scope("session");
    let mut clients = [McpClient::new(&sandbox, ""), McpClient::new(&sandbox, "")];
    for expected in ["1", "2"] {
        for client in &mut clients {
            assert_eq!(client.run("demo/counter", json!({})), expected);
        }
    }
}

#[test]
fn a_session_server_stops_with_its_client() {
    let sandbox = with_scope("session");
    McpClient::new(&sandbox, "").run("demo/counter", json!({}));
    eventually("it has stopped", || !is_running(sandbox.backend_pid()));
}

#[test]
fn the_shell_keeps_its_session_wherever_it_stands() {
    let sandbox = with_scope("session");
    assert_eq!(count_in(&sandbox, &sandbox.project), "1");
    assert_eq!(count_in(&sandbox, &sandbox.folder("other/.git")), "2");
}

#[test]
fn a_named_shell_session_has_its_own_instance() {
    let sandbox = with_scope("session");
    for (session, expected) in [("a", "1"), ("b", "1"), ("a", "2"), ("", "1")] {
        assert_eq!(
            count_with(&sandbox, "TOOLSPAN_SESSION", session).ok(),
            expected
        );
    }
}

#[test]
fn each_token_has_its_own_instance_of_a_session_server() {
    let sandbox = with_scope("session");
    let tokens = [sandbox.ok("token create a"), sandbox.ok("token create b")];
    let service = sandbox.serve("");
    for token in tokens {
        let request = service
            .invocation(&json!({ "tool": "demo/counter" }))
            .bearer_auth(token);
        assert_has(request.send().unwrap().text().unwrap(), r#""text":"1""#);
    }
}

#[test]
fn an_unknown_scope_is_named() {
    with_scope("global")
        .run("run demo/counter")
        .fails(1, "`project`, `user`, `session`");
}

#[test]
fn a_clash_over_a_lock_suggests_the_user_scope() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&["--lock", &sandbox.path("db")]) }));
    sandbox.ok("inspect demo");
    sandbox.ok("run demo/counter");
    sandbox
        .run_in(&sandbox.folder("other/.git"), "run demo/counter")
        .fails(1, r#"set "scope": "user""#);
}

// Directories

#[test]
fn a_subfolder_outside_any_project_uses_the_instance_above_it() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(count_in(&sandbox, &sandbox.folder("notes")), "1");
    assert_eq!(count_in(&sandbox, &sandbox.folder("notes/a/b")), "2");
    assert_eq!(
        count_in(&sandbox, &sandbox.folder("notes/repository/.git")),
        "1"
    );
}

#[test]
fn an_instance_in_the_home_directory_serves_no_subfolder() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(count_in(&sandbox, &sandbox.home), "1");
    assert_eq!(count_in(&sandbox, &sandbox.folder("notes")), "1");
}

#[test]
fn a_project_that_was_replaced_gets_a_new_instance() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("run demo/counter");
    std::fs::rename(&sandbox.project, sandbox.path("project.old")).unwrap();
    sandbox.folder("project/.git");
    assert_eq!(
        directory_seen_from(&sandbox, &sandbox.project),
        sandbox.path("project")
    );
}

#[test]
fn another_users_git_folder_marks_no_project() {
    let sandbox = Sandbox::with(&[]);
    let own = sandbox.folder("project/mine");
    if std::os::unix::fs::chown(sandbox.project.join(".git"), Some(12345), None).is_err() {
        return not_tested("only root can give a folder away");
    }
    assert_eq!(
        directory_seen_from(&sandbox, &own),
        sandbox.path("project/mine")
    );
}

#[test]
fn the_longest_idle_instance_gives_way_at_the_limit() {
    let sandbox = Sandbox::with(&[]);
    let folders: Vec<_> = (0..130)
        .map(|at| sandbox.folder(&format!("p{at}")))
        .collect();
    for folder in &folders {
        assert_eq!(count_in(&sandbox, folder), "1");
    }
    assert_eq!(count_in(&sandbox, &folders[2]), "2");
    assert_has(sandbox.run_in(&folders[0], "run demo/counter").stderr, GONE);
}

// Being told

#[test]
fn each_session_is_told_once_when_the_runtime_was_killed() {
    let sandbox = Sandbox::with(&[]);
    for session in ["a", "b"] {
        assert_eq!(count_with(&sandbox, "TOOLSPAN_SESSION", session).stderr, "");
    }
    let runtime = sandbox.runtime_pid();
    signal(runtime, Signal::KILL);
    eventually("it has ended", || !is_running(runtime));
    for session in ["a", "b"] {
        assert_has(
            count_with(&sandbox, "TOOLSPAN_SESSION", session).stderr,
            GONE,
        );
        assert_eq!(count_with(&sandbox, "TOOLSPAN_SESSION", session).stderr, "");
    }
    assert_eq!(count_with(&sandbox, "TOOLSPAN_SESSION", "new").stderr, "");
}

#[test]
fn a_subfolder_is_told_when_it_comes_to_use_the_instance_above_it() {
    let sandbox = Sandbox::with(&[]);
    let below = sandbox.folder("notes/a");
    count_in(&sandbox, &below);
    sandbox.ok("mcp stop demo");
    count_in(&sandbox, &sandbox.folder("notes"));
    assert_has(
        sandbox.run_in(&below, "run demo/counter").stderr,
        "another instance",
    );
}

fn inheriting() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "inheritParentEnv": true })) }));
    sandbox.ok("run demo/counter");
    sandbox
}

#[test]
fn a_variable_that_makes_another_instance_is_told() {
    let output = count_with(&inheriting(), "AWS_PROFILE", "work");
    assert_has(&output.stderr, "another instance");
    assert_eq!(output.ok(), "1");
}

#[test]
fn a_terminals_variables_make_no_other_instance() {
    let sandbox = inheriting();
    for (count, name) in (2..).zip([
        "TMUX_PANE",
        "TERM_SESSION_ID",
        "WINDOWID",
        "TOOLSPAN_SESSION",
    ]) {
        assert_eq!(
            count_with(&sandbox, name, "7").ok(),
            count.to_string(),
            "{name}"
        );
    }
}

#[test]
fn another_program_on_the_path_is_told() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": { "command": "notes" } }));
    let [system, venv] = ["system", "venv"].map(|name| sandbox.folder(name));
    for folder in [&system, &venv] {
        std::os::unix::fs::symlink(example("test-server"), folder.join("notes")).unwrap();
    }
    count_with(&sandbox, "PATH", system.to_str().unwrap()).ok();
    assert_has(
        count_with(&sandbox, "PATH", venv.to_str().unwrap()).stderr,
        "another instance",
    );
}

// Looking after instances

#[test]
fn stop_ends_every_instance_of_one_server() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "other": sandbox.server(&[]) }));
    sandbox.ok("run other/counter");
    count_in(&sandbox, &sandbox.project);
    count_in(&sandbox, &sandbox.folder("second/.git"));
    assert_eq!(sandbox.ok("mcp stop demo"), "Stopped 2 instances of demo.");
    assert!(!is_running(sandbox.backend_pid()));
    assert_eq!(sandbox.ok("mcp stop demo"), "demo is not running.");
    assert_has(sandbox.run("run demo/counter").stderr, GONE);
    assert_eq!(sandbox.ok("run other/counter"), "2");
}

#[test]
fn status_shows_the_scope_the_users_and_the_idle_time() {
    let sandbox = with_scope("user");
    count_with(&sandbox, "TOOLSPAN_SESSION", "review").ok();
    sandbox.ok("run demo/counter");
    let row = sandbox.json("mcp status")["instances"][0].take();
    assert_eq!(row["scope"], "user");
    assert_eq!(row["users"], "shell shell:review");
    assert!(row["idleSeconds"].is_u64(), "{row}");
}

#[test]
fn status_counts_the_memory_of_a_servers_children() {
    let sandbox = Sandbox::empty();
    let script = format!("{}; true", example("test-server").display());
    sandbox.servers(json!({ "demo": { "command": "sh", "args": ["-c", script] } }));
    // The server keeps what it has made.
    sandbox.ok("run demo/big bytes=20000000");
    let row = sandbox.json("mcp status")["instances"][0].take();
    assert!(row["memoryMb"].as_u64().unwrap() > 20, "{row}");
}

#[test]
fn a_restart_from_another_shell_keeps_the_settings() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "env": { "DB": "${DB}" } })) }));
    let serve = |line: &str, database: &str| {
        let port = free_port().to_string();
        sandbox
            .run_with(line, |command| {
                command.env("DB", database).env("TOOLSPAN_PORT", port)
            })
            .ok()
    };
    let url = serve("serve --background --no-auth", "first");
    assert_eq!(serve("serve --restart", "second"), url);
    assert_eq!(
        sandbox.run(&format!("run demo/env --url {url}")).json()["env"]["DB"],
        "first"
    );
}

// Choosing a scope

#[test]
fn add_chooses_a_scope_and_says_why() {
    let sandbox = Sandbox::empty();
    insta::assert_snapshot!(sandbox.transcript(&[
        "mcp add browser --no-check -- npx @playwright/mcp",
        "mcp add kept --no-check -- npx @playwright/mcp --user-data-dir /profile",
        "mcp add db --no-check -- uvx mcp-server-motherduck --db-path /data/a.db",
        "mcp add local --no-check -- uvx mcp-server-motherduck --db-path ./a.db",
        "mcp add git --no-check -- uvx mcp-server-git",
        "mcp add mine --no-check --scope user -- notes",
        "mcp list",
    ]));
}

#[test]
fn import_gives_the_user_scope_to_a_client_without_projects() {
    let sandbox = Sandbox::empty();
    let config = json!({ "mcpServers": { "demo": sandbox.server(&[]) } });
    let file = sandbox.write("claude_desktop_config.json", config.to_string());
    assert_has(
        sandbox.ok(&format!("import {file} --yes")),
        "scope: user (its client has no projects)",
    );
    assert_eq!(
        directory_seen_from(&sandbox, &sandbox.project),
        sandbox.home.to_str().unwrap()
    );
}
