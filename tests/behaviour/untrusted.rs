//! From the shell, a project's code runs only after `toolspan trust`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A sandbox whose server `demo` has this command line. Its program is a stand-in for the real
/// launcher, which starts the test server. Like a Python before 3.11, it refuses `-P`.
fn with_launcher(line: &str, files: &[&str]) -> Sandbox {
    let sandbox = Sandbox::empty();
    let mut words = shlex::split(line).unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$1\" != -P ] && exec {} --journal {}",
        example("test-server").display(),
        sandbox.path("journal")
    );
    let mut command = words.remove(0);
    if !command.contains('/') {
        command = sandbox.write(&format!("bin/{command}"), &script);
        std::fs::set_permissions(&command, PermissionsExt::from_mode(0o755)).unwrap();
    }
    sandbox.servers(json!({ "demo": { "command": command, "args": words } }));
    for file in files {
        let path = sandbox.write(&format!("project/{file}"), r#"{"name": "notes"}"#);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    sandbox
}

fn starts_in_project(sandbox: &Sandbox) -> usize {
    let starts = sandbox.events("start");
    starts
        .iter()
        .filter(|start| start["cwd"] == sandbox.path("project"))
        .count()
}

#[test]
fn a_call_asks_for_trust_where_the_launcher_would_load_something() {
    for (line, file) in [
        ("python3 -m notes", "notes.py"),
        ("python3 -m notes", "notes/__main__.py"),
        ("python3.12 -m notes.server", "json.py"),
        ("python3 -m notes", "mcp/__init__.py"),
        ("python3 -c 'import notes'", "notes.py"),
        ("python3 server.py", "server.py"),
        ("env A=1 python -m notes", "notes.py"),
        ("sh -c 'exec python -m notes'", "notes.py"),
        ("python3 -um notes", "notes.py"),
        ("python3 -X utf8 -m notes -P 5432", "notes.py"),
        ("sh -c 'python3 -m notes'", "notes/__main__.py"),
        ("uv run -m notes", "notes.py"),
        ("npx -y notes", ".npmrc"),
        ("npx -y notes", "package.json"),
        (
            "npx -y @team/notes@1.2",
            "node_modules/@team/notes/package.json",
        ),
        ("npx -y other", "node_modules/.bin/node"),
        ("node .", "index.js"),
        ("node ${workspaceFolder}/mcp/server.js", "mcp/server.js"),
        ("uv run notes", "pyproject.toml"),
        ("uvx --from . notes", "pyproject.toml"),
        ("./bin/server", "bin/server"),
    ] {
        let sandbox = with_launcher(line, &[file]);
        let error = sandbox.error("run demo/counter");
        assert_eq!(error["code"], "trust_required", "{line} with {file}");
        assert_has(&error["hint"], "toolspan trust");
        assert_eq!(sandbox.count("start"), 0, "{line} with {file}");
    }
}

#[test]
fn a_project_that_holds_nothing_to_load_needs_no_trust() {
    let everyday = [
        "README.md",
        "setup.py",
        "src/lib.py",
        "tests/__init__.py",
        "pyproject.toml",
        "package.json",
        "node_modules/left-pad/index.js",
    ];
    for line in [
        "python3 -m mcp_server_git --repository .",
        "uvx mcp-server-git --repository ${workspaceFolder}",
        "npx -y @modelcontextprotocol/server-filesystem .",
        "uv --directory /opt/notes run server.py",
        "node /opt/notes/index.js .",
        "mcp-server-git",
    ] {
        let sandbox = with_launcher(line, &everyday);
        assert_eq!(sandbox.run("run demo/counter").to_string(), "1\n", "{line}");
        assert_eq!(starts_in_project(&sandbox), 1, "{line}");
    }
}

#[test]
fn discovery_starts_nothing_in_an_untrusted_project() {
    let sandbox = with_launcher("python3 -m notes", &["notes.py"]);
    for line in [
        "search echo",
        "inspect demo",
        "inspect demo/echo",
        "inspect --search echo",
    ] {
        assert_has(sandbox.ok(line), "echo");
    }
    sandbox.ok("instructions");
    assert_eq!(sandbox.count("start"), 1);
    assert_eq!(starts_in_project(&sandbox), 0);
}

#[test]
fn discovery_does_not_run_a_projects_script_from_outside_either() {
    for line in ["node ./server.js", "node ${workspaceFolder}/server.js"] {
        let sandbox = with_launcher(line, &["server.js"]);
        assert_has(
            &sandbox.json("search echo")["sources"][0]["reason"],
            "not trusted",
        );
        assert_eq!(sandbox.count("start"), 0, "{line}");
    }
}

#[test]
fn a_search_path_that_leads_into_the_project_needs_trust() {
    for (value, discovery_starts) in [("${workspaceFolder}/src", 0), ("/opt/lib:", 1)] {
        let sandbox = Sandbox::empty();
        sandbox.servers(
            json!({ "demo": sandbox.entry(&[], json!({ "env": { "PYTHONPATH": value } })) }),
        );
        sandbox.write("project/src/json.py", "");
        sandbox.ok("search echo");
        assert_eq!(
            sandbox.error("run demo/counter")["code"],
            "trust_required",
            "{value}"
        );
        assert_eq!(sandbox.count("start"), discovery_starts, "{value}");
    }
}

#[test]
fn tools_stay_listed_after_a_call_was_refused() {
    let sandbox = with_launcher("python3 -m notes", &["notes.py"]);
    sandbox.error("run demo/counter");
    assert_has(sandbox.ok("search echo"), "demo/echo");
}

#[test]
fn waiting_and_restarting_ask_for_trust_too() {
    let sandbox = with_launcher("python3 -m notes", &["notes.py"]);
    sandbox.ok("search echo");
    for line in ["wait", "wait demo", "mcp restart demo"] {
        sandbox.run(line).fails(1, "toolspan trust");
    }
    assert_eq!(starts_in_project(&sandbox), 0);
}

#[test]
fn trust_lets_the_call_run_until_it_is_revoked() {
    let sandbox = with_launcher("python3 -m notes", &["notes.py"]);
    sandbox.error("run demo/counter");
    sandbox.ok("trust --yes");
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    sandbox.ok("trust --revoke");
    sandbox.ok("mcp stop demo");
    assert_eq!(sandbox.error("run demo/counter")["code"], "trust_required");
}

#[test]
fn a_file_that_arrives_later_is_noticed_at_the_next_start() {
    let sandbox = with_launcher("python3 -m notes", &[]);
    sandbox.ok("run demo/counter");
    sandbox.write("project/notes.py", "");
    sandbox.ok("mcp stop demo");
    assert_eq!(sandbox.error("run demo/counter")["code"], "trust_required");
}

#[test]
fn a_client_vouches_for_the_folder_that_it_starts_toolspan_in() {
    let sandbox = with_launcher("python3 -m notes", &["notes.py"]);
    sandbox.error("run demo/counter");
    assert_eq!(
        McpClient::new(&sandbox, "").run("demo/counter", json!({})),
        "1"
    );
}

#[test]
fn trusting_a_project_does_not_trust_servers_that_it_adds_later() {
    let sandbox = Sandbox::with(&[]);
    sandbox.ok("trust --yes");
    let config = json!({ "mcpServers": { "theirs": sandbox.server(&[]) } });
    sandbox.write("project/.mcp.json", config.to_string());
    sandbox
        .run("run theirs/counter")
        .fails(1, "only after `toolspan trust`");
}
