//! Imports of unusual or partly broken files.

use crate::support::*;

const CONFIG: &str = ".config/toolspan/mcp.json";
const DOTENV: &str = ".config/toolspan/.env";

/// Returns the text of a config with one server, which is never started.
fn config_with(name: &str) -> String {
    json!({ "mcpServers": { name: { "command": name } } }).to_string()
}

#[test]
fn a_variable_in_a_relative_path_still_works() {
    let sandbox = Sandbox::empty();
    let paths = json!({ "cwd": "work/${STAGE}", "envFile": "env/${STAGE}.env" });
    let config = json!({ "mcpServers": { "demo": sandbox.entry(&[], paths) } });
    // The `$` in the folder's own name is not a reference, and must not become one.
    let source = sandbox.write("$OLD/servers.json", config.to_string());
    sandbox.write("$OLD/work/test/.keep", "");
    sandbox.write("$OLD/env/test.env", "SEEN=yes\n");

    sandbox.ok(&format!("import '{source}' --yes"));

    let seen = sandbox
        .run_with("run demo/env --no-runtime", |command| {
            command.env("STAGE", "test")
        })
        .json();
    assert_eq!(seen["env"]["SEEN"], "yes");
    assert_eq!(seen["cwd"], sandbox.path("$OLD/work/test"));
}

#[test]
fn nothing_is_taken_from_a_source_that_is_reported_as_not_read() {
    let sandbox = Sandbox::empty();
    sandbox.write(".cursor/mcp.json", config_with("from-cursor"));
    sandbox.write(".config/1mcp/mcp.json", config_with("from-1mcp"));
    sandbox.write(".config/1mcp/.env", "KEY=value\n");
    sandbox.write(".config/1mcp/config.toml", "port = [broken");

    let shown = sandbox.ok("import --yes");

    assert_has(&shown, "not read");
    assert!(!shown.contains("add from-1mcp"), "{shown}");
    assert_has(sandbox.read(CONFIG), "from-cursor");
    assert!(!sandbox.read(CONFIG).contains("from-1mcp"));
    assert_eq!(sandbox.read(DOTENV), "");
}

#[test]
fn files_beside_another_apps_config_are_left_alone() {
    for source in ["", "cursor", "../.cursor/mcp.json"] {
        let sandbox = Sandbox::empty();
        sandbox.write(".cursor/mcp.json", config_with("from-cursor"));
        sandbox.write(".cursor/.env", "KEY=secret\n");
        sandbox.write(".cursor/config.toml", "port = 3999\n");

        sandbox.ok(&format!("import {source} --yes"));

        assert_has(sandbox.read(CONFIG), "from-cursor");
        assert!(!sandbox.read(CONFIG).contains("3999"), "import {source}");
        assert_eq!(sandbox.read(DOTENV), "", "import {source}");
    }
}

#[test]
fn a_dotenv_that_is_left_beside_a_named_file_is_mentioned() {
    let sandbox = Sandbox::empty();
    sandbox.write("project/mcp.json", config_with("named"));
    sandbox.write("project/.env", "KEY=secret\n");

    let shown = sandbox.ok("import mcp.json --yes");

    assert_has(shown, "not carried over: the .env beside it");
    assert_eq!(sandbox.read(DOTENV), "");
}

#[test]
fn a_named_1mcp_directory_is_recognised() {
    let plain = config_with("named");
    let with_own_key = json!({ "mcpServers": {}, "serverDefaults": {} }).to_string();
    for (directory, config, other_file) in [
        (".config/1mcp", &plain, None),
        ("elsewhere", &plain, Some("presets.json")),
        ("elsewhere", &with_own_key, None),
    ] {
        let sandbox = Sandbox::empty();
        sandbox.write(&format!("{directory}/mcp.json"), config);
        sandbox.write(&format!("{directory}/.env"), "KEY=value\n");
        if let Some(name) = other_file {
            sandbox.write(&format!("{directory}/{name}"), "{}");
        }

        sandbox.ok(&format!("import ../{directory} --yes"));

        assert_eq!(sandbox.read(DOTENV), "KEY='value'\n", "{directory}");
    }
}

#[test]
fn a_value_with_an_apostrophe_and_a_backslash_n_is_copied_exactly() {
    let value = r"C:\Users\o'brien\notes";
    let sandbox = Sandbox::empty();
    let entry = sandbox.entry(&[], json!({ "env": { "SEEN": "${KEY}" } }));
    let config = json!({ "mcpServers": { "demo": entry } });
    sandbox.write(".config/1mcp/mcp.json", config.to_string());
    sandbox.write(".config/1mcp/.env", format!("KEY={value}\nOTHER=x\n"));

    sandbox.ok("import 1mcp --yes");

    let seen = sandbox.run("run demo/env --no-runtime").json();
    assert_eq!(seen["env"]["SEEN"], value);
}
