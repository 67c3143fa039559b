//! Taking servers from other clients.

use insta::assert_snapshot;

use crate::support::*;

/// Each client's file, with a server `dé mo` whose variable `SEEN` should come out as the last
/// string.
const CLIENTS: &[(&str, &str, &str)] = &[
    (
        if cfg!(target_os = "macos") {
            "Library/Application Support/Claude/claude_desktop_config.json"
        } else {
            ".config/Claude/claude_desktop_config.json"
        },
        r#"{"mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "${GIVEN} $GIVEN"}}}}"#,
        "${GIVEN} $GIVEN",
    ),
    (
        ".claude.json",
        r#"{"numStartups": 3, "mcpServers": {"dé mo": {"type": "stdio", "command": PROGRAM, "env": {"SEEN": "${GIVEN:-x} $GIVEN"}}}}"#,
        "given $GIVEN",
    ),
    (
        ".claude.json",
        r#"{"projects": {PROJECT: {"mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "${GIVEN}"}}}}}}"#,
        "given",
    ),
    (
        "project/.mcp.json",
        r#"{"mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "${GIVEN}"}}}}"#,
        "given",
    ),
    (
        ".cursor/mcp.json",
        r#"{"mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "${env:GIVEN} ${workspaceFolderBasename}"}}}}"#,
        "given project",
    ),
    (
        "project/.vscode/mcp.json",
        r#"{"inputs": [{"id": "given"}], "servers": {"dé mo": {"type": "stdio", "command": PROGRAM, "env": {"SEEN": "${input:given}"}}}}"#,
        "given",
    ),
    (
        ".codex/config.toml",
        "model = \"x\"\n[mcp_servers.\"dé mo\"]\ncommand = PROGRAM\nstartup_timeout_sec = 20.5\nenv_vars = [\"GIVEN\"]\n[mcp_servers.\"dé mo\".env]\nSEEN = \"$GIVEN\"\n",
        "$GIVEN",
    ),
    (
        ".gemini/settings.json",
        r#"{"model": {"name": "x"}, "mcp": {"allowed": []}, "mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "$GIVEN"}, "trust": true}}}"#,
        "given",
    ),
    (
        ".codeium/windsurf/mcp_config.json",
        r#"{"mcpServers": {"dé mo": {"command": PROGRAM, "env": {"SEEN": "${file:~/key}"}}}}"#,
        "filed",
    ),
    (
        ".config/opencode/opencode.jsonc",
        r#"{"mcp": {"dé mo": {"type": "local", "command": [PROGRAM], "environment": {"SEEN": "{env:GIVEN}"}, "enabled": true}}}"#,
        "given",
    ),
    (
        ".config/opencode/opencode.json",
        r#"{"mcp": {"servers": {"dé mo": {"type": "local", "command": [PROGRAM], "environment": {"SEEN": "{file:~/key}"}}}}}"#,
        "filed",
    ),
    (
        ".config/zed/settings.json",
        r#"{"theme": "x", "context_servers": {"dé mo": {"command": {"path": PROGRAM, "args": [], "env": {"SEEN": "plain"}}, "timeout": 30}}}"#,
        "plain",
    ),
    (
        ".config/1mcp/mcp.json",
        r#"{"serverDefaults": {"env": {"SEEN": "$GIVEN"}}, "mcpServers": {"dé mo": {"command": PROGRAM, "restartOnExit": true}}}"#,
        "given",
    ),
];

#[test]
fn every_dialect_imports_and_runs_and_reads_directly() {
    for (file, text, expected) in CLIENTS {
        let sandbox = Sandbox::empty();
        let program = sandbox.home.join("my tools/server");
        sandbox.write("my tools/.keep", "");
        sandbox.write("key", "filed\n");
        std::os::unix::fs::symlink(example("test-server"), &program).unwrap();
        let text = text
            .replace("PROGRAM", &json!(program).to_string())
            .replace("PROJECT", &json!(sandbox.project).to_string());
        let saved = format!(
            "\u{feff}{} A comment\n{text}\n",
            if file.ends_with("toml") { "#" } else { "//" }
        )
        .replace('\n', "\r\n");
        let source = sandbox.write(file, &saved);

        let seen = |options: &str| {
            sandbox
                .run_with(
                    &format!("run 'dé mo/env' --no-runtime {options}"),
                    |command| command.env("GIVEN", "given"),
                )
                .json()["env"]["SEEN"]
                .take()
        };
        assert_eq!(seen(&format!("--config '{source}'")), *expected, "{file}");
        sandbox
            .run_with("import --yes", |command| command.env("GIVEN", "given"))
            .ok();
        assert_eq!(seen(""), *expected, "{file}");
        assert_has(sandbox.ok("import --yes"), "nothing to add");
        assert_eq!(sandbox.read(file), saved);
    }
}

#[test]
fn the_plan_is_shown_and_nothing_is_lost_silently() {
    let sandbox = Sandbox::empty();
    sandbox.write(".config/toolspan/mcp.json", "{\n  // Mine\n  \"mcpServers\": {\n    \"git\": { \"command\": \"uvx\", \"args\": [\"mcp-server-git\"] }\n  }\n}\n");
    let cursor = json!({ "mcpServers": {
        "same": { "command": "uvx", "args": ["mcp-server-git"], "env": {} },
        "git": { "command": "other-git", "env": { "TOKEN": "hunter2", "REFERENCE": "${env:X}" }, "autoApprove": [] },
        "bridge": { "command": "/usr/local/bin/toolspan", "args": ["proxy"] },
        "@scope/web": { "url": "https://example.com/mcp?key=hunter2" },
        "broken": { "args": [] },
    } });
    sandbox.write(".cursor/mcp.json", format!("{cursor:#}"));
    sandbox.write(
        ".codex/config.toml",
        "[mcp_servers.docs]\nurl = \"https://example.com/docs\"\nbearer_token_env_var = \"DOCS\"\nenabled = false\n",
    );
    sandbox.write(".gemini/settings.json", "{ broken");
    sandbox.write(
        "project/.mcp.json",
        r#"{"mcpServers": {"theirs": {"command": "x"}}}"#,
    );
    let shown = sandbox.transcript(&["import --dry-run", "import codex", "import nonsense"]);
    assert!(!sandbox.read(".config/toolspan/mcp.json").contains("docs"));
    sandbox.ok("import --yes");
    assert_snapshot!(format!(
        "{shown}\n{}",
        sandbox.read(".config/toolspan/mcp.json")
    ));
}

#[test]
fn a_1mcp_directory_works_in_place_and_imports_whole() {
    let sandbox = Sandbox::empty();
    let servers = json!({ "demo": sandbox.entry(&[], json!({ "tags": ["a"], "env": { "KEY": "$KEY" }, "maxRestarts": 5 })) });
    let config = json!({ "version": "1.0.0", "mcpServers": servers, "mcpTemplates": { "proj": sandbox.entry(&[], json!({ "tags": ["a"] })) }, "templateSettings": { "cacheContext": true } });
    let identity = json!({ "runtimeScopeId": "id" });
    for (name, text) in [
        ("mcp.json", config.to_string()),
        ("presets.json", json!({ "version": "1.0.0", "presets": { "dev": { "name": "dev", "strategy": "or", "tagQuery": { "$or": [{ "tag": "a" }] } } } }).to_string()),
        (".env", "KEY=\"it's $1\"\n".into()),
        ("config.toml", "port = 3999\n[auth]\nenabled = true\n".into()),
        ("runtime-targets.json", json!({ "schemaVersion": 1, "targets": { "team": { "url": "https://tools.example.com", "observedIdentity": identity } } }).to_string()),
        ("runtime-target-secrets.json", json!({ "credentials": { "team": { "id": { "oauth": { "token": "t" } } } } }).to_string()),
    ] {
        sandbox.write(&format!(".config/1mcp/{name}"), text);
    }
    let works = |options: &str| {
        assert_eq!(
            sandbox
                .run(&format!("run demo/env -p dev --no-runtime {options}"))
                .json()["env"]["KEY"],
            "it's $1"
        );
        assert_eq!(
            sandbox.ok(&format!("run proj/counter -p dev --no-runtime {options}")),
            "1"
        );
    };
    works("-d ../.config/1mcp");
    assert_eq!(
        std::fs::read_dir(sandbox.path(".config/1mcp"))
            .unwrap()
            .count(),
        6
    );
    assert_snapshot!(sandbox.transcript(&["import 1mcp --yes", "target list"]));
    works("");
    assert_has(sandbox.read(".config/toolspan/mcp.json"), "\"port\": 3999");
}
