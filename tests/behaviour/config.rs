//! The config file, its variables and its selectors.

use insta::assert_snapshot;

use crate::support::*;

const FILE: &str = ".config/toolspan/mcp.json";

fn names(sandbox: &Sandbox, options: &str) -> String {
    column(
        &sandbox.json(&format!("inspect {options}"))["servers"],
        "server",
    )
    .join(" ")
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let sandbox = Sandbox::empty();
    let text = format!(
        "// Mine\r\n{{\r\n  \"mcpServers\": {{ /* one */\r\n    \"démo\": {},\r\n  }},\r\n}}\r\n",
        sandbox.entry(
            &[],
            json!({ "env": { "PORT": 80 }, "tags": null, "type": "STDIO", "timeout": "5000", "autoApprove": [] })
        )
    );
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        text.clone().into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        utf16,
    ] {
        sandbox.write(FILE, bytes);
        assert_eq!(sandbox.run("run démo/env").json()["env"]["PORT"], "80");
    }
    sandbox.write(FILE, b"{\n\"mcpServers\": {\"d\xe9mo\": {}}}");
    sandbox.run("inspect").fails(1, "line 2 is not UTF-8");
}

#[test]
fn a_bad_entry_fails_alone_by_name_and_line() {
    let sandbox = Sandbox::empty();
    let entries = [
        format!(r#""good": {}"#, sandbox.server(&[])),
        r#""typed": {"command": "x", "args": "hunter2"}"#.into(),
        r#""misspelled": {"command": "x", "disabledTool": ["wipe"]}"#.into(),
        r#""unset": {"command": "x", "env": {"A": "${NOT_SET}"}}"#.into(),
        r#""empty": {}"#.into(),
        r#""twice": {"command": "x"}, "twice": {"command": "y"}"#.into(),
        r#""misplaced": {"command": "x", "deny": ["*"]}"#.into(),
    ];
    sandbox.write(
        FILE,
        format!("{{\"mcpServers\": {{\n{}\n}}}}", entries.join(",\n")),
    );
    assert_snapshot!(sandbox.transcript(&["run good/counter", "inspect", "run unset/echo"]));
}

#[test]
fn a_broken_file_or_policy_stops_everything() {
    let sandbox = Sandbox::empty();
    assert_has(sandbox.run("inspect").stderr, "Run `toolspan import`");
    let servers = format!(r#""mcpServers": {{"demo": {}}}"#, sandbox.server(&[]));
    for (rest, expected) in [
        (
            r#""policy": {"denny": ["*"]}"#,
            "line 2: `policy.denny`: unknown field",
        ),
        (r#""policy": {"deny": "demo/wipe"}"#, "expected a list"),
        (
            r#""policy": {"deny": ["wip*"]}"#,
            "not a glob on server/tool",
        ),
        (
            r#""policy": {"deny": ["*"]}, "policy": {}"#,
            "written twice",
        ),
        (r#""polcy": {}"#, "did you mean `policy`"),
        (r#""serve": {"allowedHost": []}"#, "unknown field"),
        (r#""open": }"#, "line 2"),
    ] {
        sandbox.write(FILE, format!("{{{servers},\n{rest}}}"));
        sandbox.run("run demo/counter").fails(1, expected);
    }
    assert_eq!(sandbox.count("start"), 0);
}

#[test]
fn children_get_only_the_variables_that_are_meant_for_them() {
    let sandbox = Sandbox::empty();
    let env = json!({ "A": "${GIVEN}", "B": "${FILED}", "C": "${ABSENT:-fallback}", "D": "$GIVEN/pa$sword/$${GIVEN}", "E": "${BOTH}" });
    sandbox.config(json!({
        "serverDefaults": { "env": { "SHARED": "1", "A": "default" } },
        "mcpServers": {
            "plain": sandbox.entry(&[], json!({ "env": env })),
            "listed": sandbox.entry(&[], json!({ "env": ["X=a=b", "GIVEN", "ABSENT"] })),
            "heir": sandbox.entry(&[], json!({ "inheritParentEnv": true, "envFilter": ["!SECRET*"] })),
        },
    }));
    sandbox.write(
        ".config/toolspan/.env",
        "\u{feff}# notes\r\nexport FILED = \"two $words\" # why\r\nBOTH=file\r\n",
    );
    let caller = [
        ("GIVEN", "given"),
        ("BOTH", "caller"),
        ("SECRET_KEY", "hidden"),
        ("https_proxy", "http://proxy.invalid"),
        ("SSL_CERT_FILE", "/ca.pem"),
    ];
    let seen = |server: &str| {
        let mut seen = sandbox
            .run_with(&format!("run {server}/env"), |command| command.envs(caller))
            .json();
        assert_eq!(seen["cwd"], json!(sandbox.project));
        ["HOME", "PATH", "https_proxy", "SSL_CERT_FILE"]
            .iter()
            .for_each(|name| {
                assert!(
                    seen["env"].as_object_mut().unwrap().remove(*name).is_some(),
                    "{name}"
                )
            });
        seen["env"].take()
    };
    assert_eq!(
        seen("plain"),
        json!({ "A": "given", "B": "two $words", "C": "fallback", "D": "given/pa$sword/${GIVEN}", "E": "caller", "SHARED": "1" })
    );
    assert_eq!(seen("listed"), json!({ "GIVEN": "given", "X": "a=b" }));
    assert_eq!(
        seen("heir"),
        json!({ "A": "default", "BOTH": "caller", "GIVEN": "given", "SHARED": "1" })
    );
}

#[test]
fn overrides_and_disabled_tools() {
    let sandbox = Sandbox::empty();
    let entry =
        json!({ "disabledTools": ["wipe", "demo_1mcp_die"], "instructionOverride": "Be brief." });
    sandbox.servers(
        json!({ "demo": sandbox.entry(&[], entry), "few": sandbox.entry(&[], json!({ "enabledTools": ["echo"] })) }),
    );
    assert_eq!(sandbox.json("inspect demo")["instructions"], "Be brief.");
    assert_eq!(sandbox.json("inspect few")["totalTools"], 1);
    ["demo/wipe", "demo/die", "few/wipe"]
        .iter()
        .for_each(|tool| {
            assert_eq!(
                sandbox.error(&format!("run {tool}"))["code"],
                "tool_not_found"
            )
        });
    assert_eq!(sandbox.count("call"), 0);
}

#[test]
fn selectors() {
    let sandbox = Sandbox::empty();
    let tagged = |tags: &[&str]| json!({ "command": "absent", "tags": tags });
    sandbox.servers(
        json!({ "a": tagged(&["Web", "test"]), "b": tagged(&["web"]), "c": tagged(&["or-db"]), "d": tagged(&[]) }),
    );
    let presets = json!({ "live": { "tagQuery": { "$and": [{ "$in": ["web"] }, { "$not": { "tag": "test" } }] } }, "none": { "tagQuery": {} } });
    sandbox.write(
        ".config/toolspan/presets.json",
        json!({ "version": "1.0.0", "presets": presets }).to_string(),
    );
    for (options, expected) in [
        ("--tags WEB", "a b"),
        ("--tags test,or-db", "a c"),
        ("-f 'web+!test'", "b"),
        ("-f 'web and not test or or-db'", "b c"),
        ("-f '-(web||or-db)'", "d"),
        ("-f 'web&&-test'", "b"),
        ("-p live", "b"),
        ("-p none", ""),
    ] {
        assert_eq!(names(&sandbox, options), expected, "{options}");
    }
    ["'a -b'", "'!!a'", "'(a'", "a+", "''"]
        .iter()
        .for_each(|bad| {
            sandbox
                .run(&format!("inspect -f {bad}"))
                .fails(1, "is invalid")
        });
    sandbox
        .run("inspect -p absent")
        .fails(1, "no preset `absent`");

    let with = |variables: &[(&str, &str)], options: &str| {
        column(
            &sandbox
                .run_with(&format!("inspect --format json {options}"), |command| {
                    command.envs(variables.iter().copied())
                })
                .json()["servers"],
            "server",
        )
    };
    assert_eq!(
        with(&[("ONE_MCP_PRESET", "live"), ("ONE_MCP_PORT", "1")], ""),
        ["b"]
    );
    assert_eq!(
        with(&[("ONE_MCP_TAGS", "web"), ("TOOLSPAN_TAGS", "test")], ""),
        ["a"]
    );
    assert_eq!(with(&[("TOOLSPAN_PRESET", "live")], "--tags or-db"), ["c"]);
}

#[test]
fn version_1_of_each_stored_file_still_opens() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write(".config/toolspan/tokens.json", r#"{"version":1,"tokens":[{"name":"ci","sha256":"00","admin":false,"scope":{"selector":{"tags":"a"},"policy":{"readOnly":true}},"createdAt":"2027-01-02T00:00:00.000Z"}]}"#);
    sandbox.write(".config/toolspan/targets.json", r#"{"version":1,"current":null,"targets":{"team":{"url":"https://tools.example.com","caFile":null,"runtimeScopeId":"id","token":"t","adminSession":null}}}"#);
    sandbox.write(
        ".config/toolspan/trust.json",
        r#"{"version":1,"projects":{"/somewhere":"00"}}"#,
    );
    let grant = r#"{"clientId":"c","clientSecret":null,"issuer":null,"metadata":{},"token":{"access_token":"a"},"scopes":[],"receivedAt":0}"#;
    sandbox.write(
        ".config/toolspan/credentials.json",
        format!(r#"{{"version":1,"servers":{{"00":{{"grant":{grant},"challenge":null}}}}}}"#),
    );
    assert_eq!(
        sandbox.json("token list")["tokens"][0]["limits"],
        "tags=a read-only=true"
    );
    assert_eq!(
        sandbox.json("target list")["targets"][1],
        json!({ "target": "team", "current": false, "url": "https://tools.example.com", "token": true })
    );
    sandbox.ok("trust --revoke");
    assert_has(sandbox.read(".config/toolspan/trust.json"), "/somewhere");
    sandbox.ok("doctor");

    sandbox.write(".config/toolspan/tokens.json", r#"{"version":2}"#);
    sandbox.run("token create x").fails(1, "only version 1");
    assert_eq!(
        sandbox.read(".config/toolspan/tokens.json"),
        r#"{"version":2}"#
    );
}
