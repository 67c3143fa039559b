//! Hidden means unreachable, and some calls need a person.

use crate::support::*;

#[test]
fn no_face_reaches_what_a_rule_hides() {
    let hiding = |config: Value, entry: Value, view: &[(&str, &str)]| {
        let sandbox = Sandbox::empty();
        let mut config = config;
        config["mcpServers"] = json!({ "demo": sandbox.entry(&[], entry), "secret": sandbox.server(&["--tools", "1"]) });
        sandbox.config(config);
        sandbox.ok("preset create safe --tags a --deny '*/wipe'");
        let faces = Faces::new(&sandbox, view);
        for face in Face::ALL {
            assert_eq!(
                faces.run(face, "demo/echo", r#"{"text":"open"}"#),
                Ok("open".into()),
                "{face:?} {view:?}"
            );
            assert!(
                ["demo/wipe", "secret/tool_0000"]
                    .iter()
                    .all(|tool| faces.run(face, tool, "{}").is_err()
                        && faces.inspect(face, tool).is_err()),
                "{face:?} {view:?}"
            );
            let seen = [
                faces.inspect(face, "demo"),
                faces.search(face, "delete everything numbered"),
                faces.run(face, "demo/wip", "{}"),
                faces.run(face, "secret/tool_000", "{}"),
            ];
            let seen = format!("{seen:?}");
            assert!(
                !seen.contains("wipe") && !seen.contains("tool_0000"),
                "{face:?} {view:?}: {seen}"
            );
        }
        assert!(
            sandbox
                .events("call")
                .iter()
                .all(|call| call["tool"] == "echo")
        );
    };
    hiding(
        json!({ "policy": { "allow": ["demo/*"], "deny": ["*/wipe"] } }),
        json!({}),
        &[("allow", "*")],
    );
    hiding(json!({}), json!({ "tags": ["a"] }), &[("preset", "safe")]);
    hiding(
        json!({}),
        json!({ "tags": ["a"], "disabledTools": ["wipe"] }),
        &[("tags", "a")],
    );
    hiding(json!({}), json!({}), &[("read-only", "")]);
    hiding(json!({}), json!({}), &[("deny", "secret/*,*/wi?e")]);
    hiding(
        json!({ "policy": { "deny": ["secret/*, */wipe"] } }),
        json!({}),
        &[],
    );
}

#[test]
fn a_server_with_no_permitted_tool_is_not_even_named() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "secret": sandbox.server(&[]) }));
    for rule in [
        "--deny 'secret/*'",
        "--deny 's*/*'",
        "--allow demo/echo",
        "--allow 'd*/*'",
    ] {
        assert_eq!(
            column(
                &sandbox.json(&format!("inspect {rule}"))["servers"],
                "server"
            ),
            ["demo"],
            "{rule}"
        );
        assert!(
            !sandbox
                .run(&format!("run secrets/echo {rule}"))
                .stderr
                .contains("Did you mean")
        );
    }
}

#[test]
fn the_config_can_call_a_tool_read_only() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.entry(&[], json!({ "readOnlyTools": ["count*"] })) }));
    assert_eq!(
        column(&sandbox.json("inspect demo --read-only")["tools"], "tool"),
        ["echo", "counter"]
    );
    assert_eq!(sandbox.ok("run demo/counter --read-only"), "1");
    sandbox
        .run("run demo/wipe --read-only")
        .fails(1, "Only read-only tools");
}

#[test]
fn confirmation_needs_a_person() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "policy": { "confirm": ["destructive"] }, "mcpServers": { "demo": sandbox.server(&[]) } }));
    sandbox.ok("run demo/echo text=harmless");
    sandbox
        .run("run demo/echo text=a --confirm 'demo/e*'")
        .fails(1, "confirmation_required");
    sandbox.pipe("{}", "run demo/wipe").fails(1, "add --yes");
    assert_eq!(
        sandbox.json("run demo/wipe --dry-run")["needsConfirmation"],
        true
    );
    assert_has(
        sandbox.on_terminal("run demo/wipe", &[("[y/N]", "")]),
        "confirmation_declined",
    );
    let mut unable = McpClient::new(&sandbox, "");
    assert_has(unable.run("demo/wipe", json!({})), "confirmation_required");
    assert_has(
        unable.text("run", json!({ "tool": "demo/wipe", "confirmed": true })),
        "no parameter `confirmed`",
    );
    let mut able = McpClient::of_revision(&sandbox, "", "2025-11-25", json!({ "elicitation": {} }));
    let mut answer = |action: &str| {
        able.begin_run(1, "demo/wipe", json!({ "path": "/" }));
        let question = able.receive();
        assert_eq!(
            question["params"]["message"],
            "Run demo/wipe?\n  \"path\": \"/\""
        );
        able.send(
            json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": action } }),
        );
        able.receive()["result"]["isError"] == true
    };
    assert!(answer("decline"));
    assert_eq!(sandbox.count("call"), 1);

    assert!(!answer("accept"));
    sandbox.ok("run demo/wipe --yes");
    sandbox.on_terminal("run demo/wipe", &[("[y/N]", "y")]);
    assert_eq!(sandbox.count("call"), 4);
    sandbox
        .run("run demo/wipe --yes --deny demo/wipe")
        .fails(1, "policy_denied");

    drop((able, unable));
    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    sandbox
        .run(&format!("run demo/wipe --url {}", service.base))
        .fails(1, "confirmation_required");
    sandbox.on_terminal(
        &format!("run demo/wipe --url {}", service.base),
        &[("[y/N]", "y")],
    );
    assert_eq!(sandbox.count("call"), 5);
}

#[test]
fn a_preset_whose_policy_does_not_parse_shows_nothing() {
    let sandbox = Sandbox::with(&[]);
    for broken in [json!({ "policy": { "deny": 1 } }), json!({ "polcy": {} })] {
        let mut preset = broken;
        preset["tagQuery"] = json!({ "$and": [] });
        sandbox.write(
            ".config/toolspan/presets.json",
            json!({ "presets": { "p": preset } }).to_string(),
        );
        sandbox
            .run("run demo/counter -p p")
            .fails(1, "config_invalid");
    }
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}
