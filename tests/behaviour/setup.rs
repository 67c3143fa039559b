//! Editing the config, presets, `cli-setup`, `doctor`, completions and help.

use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use crate::support::*;

const FILE: &str = ".config/toolspan/mcp.json";

#[test]
fn edits_keep_everything_else() {
    let sandbox = Sandbox::empty();
    let original = "\u{feff}{\r\n\t// Why\r\n\t\"custom\": 1.0,\r\n\t\"mcpServers\": {\r\n\t\t\"z\": { \"command\": \"absent\", \"note\": 1 } // last\r\n\t}\r\n}\r\n";
    let real = sandbox.write("dotfiles/mcp.json", original);
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    sandbox.write(".config/toolspan/.keep", "");
    std::os::unix::fs::symlink(&real, sandbox.path(FILE)).unwrap();

    assert_has(
        sandbox.ok(&format!(
            "mcp add demo --tags a,b -e KEY=hunter2 -- {} --tools 2",
            example("test-server").display()
        )),
        "It connects, with 2 tools.",
    );
    sandbox.ok(
        "mcp add web --url https://example.com/mcp -H 'Authorization: Bearer ${TOKEN}' --no-check",
    );
    sandbox.ok("mcp disable demo");
    let shown = sandbox.transcript(&[
        "mcp list --format toon",
        "run demo/tool_0000",
        "mcp add demo -- x",
        "mcp add bad -- absent",
        "mcp add neither",
        "mcp remove dmeo",
    ]);
    assert_snapshot!(shown);
    sandbox.ok("mcp enable demo");
    sandbox.ok("run demo/tool_0000 --tags b");
    sandbox.ok("mcp remove demo");
    sandbox.ok("mcp remove web");
    assert_eq!(sandbox.read("dotfiles/mcp.json"), original);
    assert!(
        sandbox.home.join(FILE).is_symlink()
            && std::fs::metadata(&real).unwrap().permissions().mode() & 0o777 == 0o640
    );
}

#[test]
fn concurrent_edits_all_land() {
    let sandbox = Sandbox::empty();
    let adding: Vec<_> = (0..12)
        .map(|number| {
            sandbox
                .command(&format!("mcp add s{number} --no-check -- x"))
                .spawn()
                .unwrap()
        })
        .collect();
    adding
        .into_iter()
        .for_each(|child| drop(sandbox.finish(child).ok()));
    assert_eq!(
        sandbox.json("mcp list")["servers"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
}

#[test]
fn presets() {
    let sandbox = Sandbox::empty();
    sandbox.servers(
        json!({ "a": { "command": "absent", "tags": ["web"] }, "b": { "command": "absent", "tags": ["web", "test"] } }),
    );
    assert_snapshot!(sandbox.transcript(&[
        "preset create live -f 'web+!test' --description 'No tests'",
        "preset create careful --read-only",
        "preset create live --tags a",
        "preset create empty",
        "preset list",
        "preset show live",
        "preset show careful --format json",
        "preset delete live",
        "inspect -p live",
    ]));
}

#[test]
fn the_shell_workflow_goes_in_once_and_comes_out_clean() {
    for original in ["", "# Mine\n", "No newline", "# Windows\r\n"] {
        let sandbox = Sandbox::empty();
        sandbox.write("project/CLAUDE.md", original);
        assert_has(
            sandbox.ok("cli-setup --claude --codex --scope all --dry-run"),
            "toolspan search",
        );
        assert_eq!(
            (
                sandbox.read("project/CLAUDE.md").as_str(),
                sandbox.home.join(".codex").exists()
            ),
            (original, false)
        );
        sandbox.ok("cli-setup --claude --codex --scope all");
        [
            "project/CLAUDE.md",
            "project/AGENTS.md",
            ".claude/CLAUDE.md",
            ".codex/AGENTS.md",
        ]
        .iter()
        .for_each(|file| assert_has(sandbox.read(file), "toolspan search"));
        assert_eq!(
            sandbox
                .ok("cli-setup --claude --codex --scope all")
                .matches("Unchanged")
                .count(),
            4
        );
        sandbox.ok("cli-setup --claude --codex --scope all --undo");
        assert_eq!(
            (
                sandbox.read("project/CLAUDE.md").as_str(),
                sandbox.project.join("AGENTS.md").exists()
            ),
            (original, false)
        );
    }
}

#[test]
fn every_client_gets_an_entry_in_its_own_dialect() {
    let sandbox = Sandbox::empty();
    let kept = [
        (
            ".codex/config.toml",
            "# Mine\nmodel = \"x\"\n\n[mcp_servers.other]\ncommand = \"y\"\n",
        ),
        (
            ".config/zed/settings.json",
            "// Mine\n{\n  \"context_servers\": {\n    \"other\": { \"command\": \"y\" },\n  },\n}\n",
        ),
    ];
    kept.iter()
        .for_each(|(file, text)| drop(sandbox.write(file, text)));
    for client in [
        "claude-desktop",
        "claude-code",
        "cursor",
        "vscode",
        "codex",
        "gemini",
        "windsurf",
        "opencode",
        "zed",
    ] {
        let file = sandbox
            .ok(&format!("cli-setup --client {client} --tags web"))
            .replace("Updated: ", "");
        let servers = sandbox.json(&format!("mcp list --config '{file}'"))["servers"].take();
        assert_eq!(
            servers.as_array().unwrap().last().unwrap()["runs"],
            format!("{TOOLSPAN} serve --transport stdio --tags web"),
            "{client}"
        );
        assert_has(
            sandbox.ok(&format!("cli-setup --client {client} --tags web")),
            "Unchanged",
        );
        sandbox.ok(&format!("cli-setup --client {client} --undo"));
    }
    kept.iter()
        .for_each(|(file, text)| assert_eq!(sandbox.read(file), *text));
}

#[test]
fn the_doctor_has_a_fix_for_each_finding() {
    let sandbox = Sandbox::empty();
    assert_has(sandbox.run("doctor").stdout, "toolspan import");
    sandbox.servers(json!({ "good": sandbox.server(&["--tools", "2"]), "missing": { "command": "no-such-program" }, "unset": { "command": "${NOT_SET}" } }));
    std::fs::set_permissions(
        sandbox.write(".config/toolspan/.env", "A=b"),
        std::fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    sandbox.write("project/.mcp.json", "{}");
    let report = sandbox.transcript(&["doctor"]);
    assert_snapshot!(report.replace(&sandbox.runtime_pid().to_string(), "N"));
}

#[test]
fn tools_and_arguments_complete_from_the_cache() {
    let sandbox = Sandbox::with(&[]);
    assert_has(sandbox.ok("completions bash"), "TOOLSPAN_COMPLETE");
    sandbox.ok("wait --no-runtime");
    let complete = |line: &str| {
        let offered = sandbox
            .run_with(&format!("-- toolspan {line}"), |command| {
                command.env("TOOLSPAN_COMPLETE", "fish")
            })
            .ok();
        offered
            .lines()
            .map(|line| line.split('\t').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(complete("run demo/e"), ["demo/echo", "demo/env"]);
    assert_eq!(complete("run demo/arguments dr"), ["dryRun="]);
    assert_eq!(complete("mcp logs d"), ["demo"]);
    assert!(complete("run --tags other demo/e").is_empty() && complete("run demo/odd").is_empty());
    assert_eq!(
        (sandbox.count("start"), sandbox.run("serve --status").status),
        (1, 1)
    );
}

#[test]
fn every_commands_help_has_an_example() {
    fn check(sandbox: &Sandbox, command: &str) -> usize {
        let help = sandbox.ok(&format!("{command} --help"));
        assert_has(&help, "Example");
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| *name != "help");
        1 + names
            .map(|name| check(sandbox, format!("{command} {name}").trim()))
            .sum::<usize>()
    }
    assert!(check(&Sandbox::empty(), "") > 45);
}
