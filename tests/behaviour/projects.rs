//! What a project adds: its selector, its templates and, once trusted, its own servers.

use crate::support::*;

// The project's selector

/// Two servers, `a` and `b`, each tagged with its name, in a project with this `.1mcprc`.
fn project_with_settings(settings: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "a": { "command": "absent", "tags": ["a"] },
        "b": { "command": "absent", "tags": ["b"] },
    }));
    sandbox.write("project/.1mcprc", settings);
    sandbox
}

fn selected(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let overview = sandbox.json(&format!("inspect {options}"));
    column(&overview["servers"], "server")
}

#[test]
fn the_projects_selector_is_a_default() {
    let sandbox = project_with_settings("{ // JSON5\n tags: ['a'], }");
    assert_eq!(selected(&sandbox, ""), ["a"]);
    assert_eq!(selected(&sandbox, "--tags b"), ["b"]);
}

#[test]
fn the_projects_filter_wins_over_its_tags() {
    let sandbox = project_with_settings(r#"{"filter": "!a", "tags": "a"}"#);
    assert_eq!(selected(&sandbox, ""), ["b"]);
}

#[test]
fn an_edit_of_the_projects_selector_applies_to_the_next_request() {
    let sandbox = project_with_settings(r#"{"tags": "a"}"#);
    assert_eq!(selected(&sandbox, ""), ["a"]);
    sandbox.write("project/.1mcprc", r#"{"tags": "b"}"#);
    assert_eq!(selected(&sandbox, ""), ["b"]);
}

#[test]
fn invalid_project_settings_are_refused_by_line() {
    project_with_settings(r#"{"tags": 5}"#)
        .run("inspect")
        .fails(1, ".1mcprc line 1");
}

// Templates

/// A project whose name a careless template would escape as HTML.
const AWKWARD_PROJECT: &str = "R&D <1>";

/// A template, `demo`, that displaces a server of that name, and two more projects.
fn with_a_template() -> Sandbox {
    let sandbox = Sandbox::empty();
    let fields = json!({
        "env": {
            "WHERE": "{{project.name}}",
            "TEAM": "{{project.custom.team}}",
            "SUM": "{{math 2 '*' 3}} {{substring project.environment 0 3}}",
            "MINE": "{{environment.variables.MY_X}}",
        },
        "disabled": "{{#if (eq project.environment 'off')}}true{{/if}}",
    });
    sandbox.config(json!({
        "mcpServers": { "demo": { "command": "displaced" } },
        "mcpTemplates": { "demo": sandbox.entry(&[], fields) },
    }));
    sandbox.write(
        &format!("{AWKWARD_PROJECT}/.1mcprc"),
        r#"{"context": {"team": "${SECRET}", "envPrefixes": ["MY_"]}}"#,
    );
    sandbox.write("off/.1mcprc", r#"{"context": {"environment": "off"}}"#);
    sandbox
}

fn run_env_in(sandbox: &Sandbox, project: &str) -> Output {
    sandbox.run_with("run demo/env", |command| {
        command
            .current_dir(sandbox.path(project))
            .env("SECRET", "leaked")
            .env("MY_X", "x")
    })
}

#[test]
fn a_template_is_rendered_for_each_project() {
    let sandbox = with_a_template();
    for project in [AWKWARD_PROJECT, "project"] {
        assert_eq!(
            run_env_in(&sandbox, project).json()["env"]["WHERE"],
            project
        );
    }
    assert_eq!(sandbox.count("start"), 2);
}

#[test]
fn a_template_can_use_helpers_and_the_variables_that_the_project_names() {
    let seen = run_env_in(&with_a_template(), AWKWARD_PROJECT).json();
    assert_eq!(seen["env"]["SUM"], "6 dev");
    assert_eq!(seen["env"]["MINE"], "x");
}

#[test]
fn a_variable_in_a_projects_text_is_not_expanded() {
    let seen = run_env_in(&with_a_template(), AWKWARD_PROJECT).json();
    assert_eq!(seen["env"]["TEAM"], "${SECRET}");
}

#[test]
fn a_template_can_be_disabled_for_a_project() {
    let sandbox = with_a_template();
    run_env_in(&sandbox, "off").fails(1, "is disabled");
    assert_eq!(sandbox.count("start"), 0);
}

#[test]
fn a_template_displaces_a_server_of_the_same_name() {
    let overview = with_a_template().json("inspect");
    assert_eq!(overview["servers"][0]["type"], "template");
}

/// One template, `demo`, with these fields in its entry.
fn template_with(fields: Value) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "mcpTemplates": { "demo": sandbox.entry(&[], fields) } }));
    sandbox
}

fn count_as_a_new_client(sandbox: &Sandbox) -> String {
    McpClient::new(sandbox, "").run("demo/counter", json!({}))
}

#[test]
fn the_clients_of_a_project_share_a_templates_instance() {
    let sandbox = template_with(json!({}));
    for expected in ["1", "2", "3"] {
        assert_eq!(count_as_a_new_client(&sandbox), expected);
    }
}

#[test]
fn a_template_can_give_each_client_an_instance_up_to_a_limit() {
    let sandbox = template_with(json!({ "template": { "perClient": true, "maxInstances": 2 } }));
    let mut clients = [McpClient::new(&sandbox, ""), McpClient::new(&sandbox, "")];
    for client in &mut clients {
        assert_eq!(client.run("demo/counter", json!({})), "1");
    }
    assert_has(count_as_a_new_client(&sandbox), "limit of 2 live instances");
}

// The project's own servers

/// Writes the project's file. It adds `theirs`, with these fields, and it also tries to allow
/// every tool and to replace the user's server, `mine`.
fn write_project_servers(sandbox: &Sandbox, fields: Value) {
    let config = json!({
        "policy": { "allow": ["*"] },
        "mcpServers": { "theirs": sandbox.entry(&[], fields), "mine": sandbox.server(&[]) },
    });
    sandbox.write("project/.mcp.json", config.to_string());
}

/// A user who has a server, `mine`, and denies `wipe`, in a project that has servers of its own.
fn untrusted_project() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({
        "policy": { "deny": ["*/wipe"] },
        "mcpServers": { "mine": sandbox.server(&["--tools", "1"]) },
    }));
    write_project_servers(&sandbox, json!({ "readOnlyTools": ["*"] }));
    sandbox
}

fn trusted_project() -> Sandbox {
    let sandbox = untrusted_project();
    sandbox.ok("trust --yes");
    sandbox
}

#[test]
fn a_projects_server_runs_only_once_it_is_trusted() {
    let sandbox = untrusted_project();
    assert_eq!(
        sandbox.error("run theirs/counter")["code"],
        "server_not_found"
    );
    assert_eq!(sandbox.count("start"), 0);

    sandbox.ok("trust --yes");
    assert_eq!(sandbox.ok("run theirs/counter"), "1");
}

#[test]
fn trust_shows_the_commands_and_needs_confirmation() {
    let sandbox = untrusted_project();
    let output = sandbox.run("trust");
    assert_eq!(output.status, 1, "{output}");
    assert_has(output.stdout, "test-server");
    assert_eq!(sandbox.count("start"), 0);
}

#[test]
fn a_trusted_project_cannot_loosen_the_users_policy() {
    let error = trusted_project().error("run theirs/wipe");
    assert_eq!(error["code"], "policy_denied");
}

#[test]
fn a_trusted_project_cannot_mark_its_tools_as_read_only() {
    let error = trusted_project().error("run theirs/counter --read-only");
    assert_eq!(error["code"], "tool_not_found");
}

#[test]
fn a_trusted_project_cannot_replace_the_users_server() {
    // Only the project's `mine` has a counter.
    let error = trusted_project().error("run mine/counter");
    assert_eq!(error["code"], "tool_not_found");
}

#[test]
fn a_project_that_has_changed_must_be_trusted_again() {
    let sandbox = trusted_project();
    sandbox.ok("run theirs/counter");
    write_project_servers(&sandbox, json!({ "env": { "LD_PRELOAD": "" } }));
    sandbox.run("run theirs/counter").fails(
        1,
        "has changed since you trusted it.\nNothing ran.\nRun `toolspan trust`",
    );

    sandbox.on_terminal("trust", &[("[y/N]", "y")]);
    assert_eq!(sandbox.ok("run theirs/counter"), "1");
}
