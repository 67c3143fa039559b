//! A list of tools that may be out of date is checked again, or is marked.

use crate::support::*;

fn catalog_of(tool: &str) -> String {
    json!({ "tools": [{ "name": tool, "inputSchema": { "type": "object" } }] }).to_string()
}

/// A sandbox whose server `demo` is a shell script, with the one tool `old`.
fn with_script() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": { "command": "sh", "args": [install(&sandbox, "old")] } }));
    assert_has(sandbox.ok("inspect demo"), "old");
    sandbox
}

fn install(sandbox: &Sandbox, tool: &str) -> String {
    let catalog = sandbox.write(&format!("{tool}.json"), catalog_of(tool));
    sandbox.write(
        "server.sh",
        format!(
            "exec {} --catalog {catalog}",
            example("test-server").display()
        ),
    )
}

#[test]
fn an_upgrade_in_place_outdates_the_cache() {
    let sandbox = with_script();
    sandbox.ok("serve --stop");
    install(&sandbox, "newer");
    assert_has(sandbox.ok("search newer"), "demo/newer");
}

#[test]
fn an_upgrade_in_place_replaces_a_process_that_nobody_has_called() {
    let sandbox = with_script();
    install(&sandbox, "newer");
    assert_has(sandbox.ok("inspect demo"), "newer");
}

#[test]
fn an_upgrade_in_place_spares_a_process_that_may_hold_state() {
    let sandbox = with_script();
    sandbox.ok("run demo/old");
    install(&sandbox, "newer");
    assert_has(sandbox.ok("inspect demo"), "old");
}

#[test]
fn a_running_server_is_listed_again_after_its_time_to_live() {
    let sandbox = Sandbox::with(&["--ttl", "1"]);
    sandbox.ok("run demo/counter");
    eventually("it was listed again", || {
        sandbox.ok("search echo");
        sandbox.count("list") > 1
    });
    assert_eq!(sandbox.count("start"), 1);
}

#[test]
fn a_cached_list_is_not_used_after_its_time_to_live() {
    let sandbox = Sandbox::with(&["--ttl", "1"]);
    eventually("it was started again", || {
        sandbox.ok("search echo --no-runtime");
        sandbox.count("start") > 1
    });
}

/// A sandbox whose server lists the tools in the file `tools.json` of its directory, if there is
/// one.
/// The project has the tool `first`.
fn with_tools_by_folder() -> Sandbox {
    let sandbox = Sandbox::with(&["--catalog", "tools.json"]);
    sandbox.write("project/tools.json", catalog_of("first"));
    sandbox.ok("run demo/first");
    sandbox
}

#[test]
fn another_project_gets_its_own_list() {
    let sandbox = with_tools_by_folder();
    let other = sandbox.folder("other/.git");
    sandbox.write("other/tools.json", catalog_of("second"));
    sandbox.run_in(&other, "trust --yes").ok();
    let found = sandbox.run_in(&other, "inspect demo --format json").json();
    assert_eq!(column(&found["tools"], "tool"), ["second"]);
}

#[test]
fn a_list_from_outside_an_untrusted_project_is_marked_if_folders_matter() {
    let sandbox = with_tools_by_folder();
    let found = sandbox
        .run_in(&sandbox.folder("other/.git"), "search first --format json")
        .json();
    assert_eq!(found["complete"], false);
    assert_has(&found["sources"][0]["reason"], "depend on the folder");
}
