//! What a project adds: its selector, its templates and, once trusted, its own servers.

use crate::support::*;

#[test]
fn the_projects_selector_is_a_default() {
    let sandbox = Sandbox::empty();
    sandbox
        .servers(json!({ "a": { "command": "absent", "tags": ["a"] }, "b": { "command": "absent", "tags": ["b"] } }));
    let names = |options: &str| {
        column(
            &sandbox.json(&format!("inspect {options}"))["servers"],
            "server",
        )
    };
    sandbox.write("project/.1mcprc", "{ // JSON5\n tags: ['a'], }");
    assert_eq!([names(""), names("--tags b")], [["a"], ["b"]]);
    sandbox.write("project/.1mcprc", r#"{"filter": "!a", "tags": "a"}"#);
    assert_eq!(names(""), ["b"]);
    sandbox.write("project/.1mcprc", r#"{"tags": 5}"#);
    sandbox.run("inspect").fails(1, ".1mcprc line 1");
}

#[test]
fn templates_render_for_each_project_and_its_text_stays_text() {
    let sandbox = Sandbox::empty();
    let env = json!({ "WHERE": "{{project.name}}", "TEAM": "{{project.custom.team}}", "SUM": "{{math 2 '*' 3}} {{substring project.environment 0 3}}", "MINE": "{{environment.variables.MY_X}}" });
    let template = sandbox.entry(
        &[],
        json!({ "env": env, "disabled": "{{#if (eq project.environment 'off')}}true{{/if}}" }),
    );
    sandbox
        .config(json!({ "mcpServers": { "demo": { "command": "displaced" } }, "mcpTemplates": { "demo": template } }));
    sandbox.write(
        "R&D <1>/.1mcprc",
        r#"{"context": {"team": "${SECRET}", "envPrefixes": ["MY_"]}}"#,
    );
    sandbox.write("off/.1mcprc", r#"{"context": {"environment": "off"}}"#);
    let within = |project: &str, line: &str| {
        sandbox.run_with(line, |command| {
            command
                .current_dir(sandbox.path(project))
                .env("SECRET", "leaked")
                .env("MY_X", "x")
        })
    };
    let env = within("R&D <1>", "run demo/env").json()["env"].take();
    assert_eq!(
        ["WHERE", "TEAM", "SUM", "MINE"].map(|name| &env[name]),
        ["R&D <1>", "${SECRET}", "6 dev", "x"]
    );
    assert_eq!(
        within("project", "run demo/env").json()["env"]["WHERE"],
        "project"
    );
    within("off", "run demo/env").fails(1, "is disabled");
    assert_eq!(
        (
            &sandbox.json("inspect")["servers"][0]["type"],
            sandbox.count("start")
        ),
        (&json!("template"), 2)
    );
}

#[test]
fn a_template_can_be_per_client() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "mcpTemplates": { "own": sandbox.entry(&[], json!({ "template": { "perClient": true, "maxInstances": 2 } })), "shared": sandbox.server(&[]) } }));
    let counts = |server: &str| {
        [(); 3].map(|()| McpClient::new(&sandbox, "").run(&format!("{server}/counter"), json!({})))
    };
    assert_eq!(counts("shared"), ["1", "2", "3"]);
    let [first, second, third] = counts("own");
    assert_eq!([first, second], ["1", "1"]);
    assert_has(third, "limit of 2 live instances");
}

#[test]
fn a_projects_servers_run_only_as_they_were_trusted() {
    let sandbox = Sandbox::empty();
    sandbox.config(
        json!({ "policy": { "deny": ["*/wipe"] }, "mcpServers": { "mine": sandbox.server(&["--tools", "1"]) } }),
    );
    let write = |extra: Value| {
        sandbox.write("project/.mcp.json", json!({ "policy": { "allow": ["*"] }, "mcpServers": { "theirs": sandbox.entry(&[], extra), "mine": sandbox.server(&[]) } }).to_string())
    };
    write(json!({ "readOnlyTools": ["*"] }));
    assert_eq!(
        sandbox.error("run theirs/counter")["code"],
        "server_not_found"
    );
    let unconfirmed = sandbox.run("trust");
    assert!(
        unconfirmed.status == 1 && unconfirmed.stdout.contains("test-server"),
        "{unconfirmed}"
    );
    assert_eq!(sandbox.count("start"), 0);

    sandbox.ok("trust --yes");
    assert_eq!(sandbox.ok("run theirs/counter"), "1");
    for (line, code) in [
        ("theirs/wipe", "policy_denied"),
        ("theirs/counter --read-only", "tool_not_found"),
        ("mine/counter", "tool_not_found"),
    ] {
        assert_eq!(sandbox.error(&format!("run {line}"))["code"], code);
    }
    write(json!({ "env": { "LD_PRELOAD": "" } }));
    sandbox.run("run theirs/counter").fails(
        1,
        "has changed since you trusted it.\nNothing ran.\nRun `toolspan trust`",
    );
    sandbox.on_terminal("trust", &[("[y/N]", "y")]);
    assert_eq!(sandbox.ok("run theirs/counter"), "1");
}
