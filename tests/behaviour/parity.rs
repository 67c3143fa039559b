//! The same requests through every face.

use crate::support::*;

/// Every face but REST, which answers `inspect` and `search` in JSON.
fn text_faces() -> impl Iterator<Item = Face> {
    Face::ALL.into_iter().filter(|face| *face != Face::Rest)
}

// Calls

/// Checks that every face gives this answer to the call, and runs the tool once.
#[track_caller]
fn assert_every_face_answers(
    sandbox: &Sandbox,
    tool: &str,
    args: &str,
    expected: Result<&str, &str>,
) {
    let faces = Faces::new(sandbox, &[]);
    for face in Face::ALL {
        let calls_before = sandbox.count("call");
        let answer = faces.run(face, tool, args);
        assert_eq!(
            answer.as_deref().map_err(String::as_str),
            expected,
            "{face:?}"
        );
        assert_eq!(sandbox.count("call"), calls_before + 1, "{face:?}");
    }
}

#[test]
fn every_face_runs_a_tool() {
    let sandbox = Sandbox::with(&[]);
    assert_every_face_answers(&sandbox, "demo/echo", r#"{"text":"hi"}"#, Ok("hi"));
}

#[test]
fn every_face_keeps_the_spelling_of_names_and_arguments() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "wérkzeug": sandbox.server(&[]) }));
    let args =
        r#"{"2":9007199254740993,"1":1.0,"big":18446744073709551617,"e":1E3,"half":"\ud83d"}"#;
    assert_every_face_answers(&sandbox, "wérkzeug/odd/name.with space", args, Ok(args));
}

#[test]
fn every_face_decodes_arguments_that_came_as_a_string() {
    let sandbox = Sandbox::with(&[]);
    let args = r#""{\"count\":\"5\",\"label\":\"5\"}""#;
    let expected = Ok(r#"{"count":5,"label":"5"}"#);
    assert_every_face_answers(&sandbox, "demo/arguments", args, expected);
}

#[test]
fn every_face_reports_a_tools_error() {
    let sandbox = Sandbox::with(&[]);
    assert_every_face_answers(&sandbox, "demo/fail", r#"{"text":"no"}"#, Err("no"));
}

#[test]
fn every_face_reports_a_protocol_error() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    for face in Face::ALL {
        let error = faces.run(face, "demo/rpc_error", "{}").unwrap_err();
        assert_has(error, "backend_error");
    }
    assert_eq!(sandbox.count("call"), Face::ALL.len());
}

#[test]
fn every_face_explains_a_refusal_and_says_that_nothing_ran() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    for face in Face::ALL {
        let nothing_ran = match face {
            Face::Rest => "not_sent",
            _ => "Nothing ran.",
        };
        for (tool, args, explanation) in [
            (
                "demo/arguments",
                r#"{"dry_run":true}"#,
                "Did you mean `dryRun`?",
            ),
            ("demo/echo", "{}", "validation_failed"),
            ("demo/wipes", "{}", "Did you mean demo/wipe?"),
            ("demos/wipe", "{}", "Did you mean demo?"),
        ] {
            let refusal = faces.run(face, tool, args).unwrap_err();
            assert_has(&refusal, explanation);
            assert_has(&refusal, nothing_ran);
        }
    }
    assert_eq!(sandbox.count("call"), 0);
}

// Discovery

#[test]
fn every_text_face_describes_a_tool_alike() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let expected = faces.inspect(Face::Cli, "demo/arguments").unwrap();
    for face in text_faces() {
        let described = faces.inspect(face, "demo/arguments").unwrap();
        assert_eq!(described, expected, "{face:?}");
    }
}

#[test]
fn every_text_face_lists_a_server_alike() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let expected = faces.inspect(Face::Cli, "demo").unwrap();
    for face in text_faces() {
        let listed = faces.inspect(face, "demo").unwrap();
        // Without the runtime, the server is idle.
        assert_eq!(listed.replace("idle", "connected"), expected, "{face:?}");
    }
}

/// Two servers with the same tools, so that a search has to order equal hits.
fn twin_servers() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "wérkzeug": sandbox.server(&[]) }));
    sandbox
}

#[test]
fn every_text_face_finds_the_same_hits() {
    let sandbox = twin_servers();
    let faces = Faces::new(&sandbox, &[]);
    let hits = |face| {
        let text = faces.search(face, "delete everything").unwrap();
        // Each face has its own way to ask for more.
        text.split("\nMore with").next().unwrap().to_owned()
    };
    let expected = hits(Face::Cli);
    for face in text_faces() {
        assert_eq!(hits(face), expected, "{face:?}");
    }
}

#[test]
fn rest_searches_as_the_cli_does_in_json() {
    let sandbox = twin_servers();
    let faces = Faces::new(&sandbox, &[]);
    let body = faces.search(Face::Rest, "delete everything").unwrap();
    let found: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(found, sandbox.json("search delete everything"));
}

#[test]
fn rest_describes_a_tool_as_the_cli_does_and_adds_1mcps_name() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let mut expected = sandbox.json("inspect demo/echo");
    assert!(expected.get("qualifiedName").is_none());
    expected["qualifiedName"] = json!("demo_1mcp_echo");

    let body = faces.inspect(Face::Rest, "demo/echo").unwrap();
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), expected);
}

// Results

#[test]
fn results_pass_unchanged() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let blocks = concat!(
        r#"[{"type":"hologram","2":1.0,"1":[18446744073709551617,1e999]},"#,
        r#"{"type":"text","text":"\ud83d","extra":{}},"#,
        r#"{"type":"image","data":"aGk="}]"#,
    );
    let args = json!({ "result": format!(r#"{{"content":{blocks},"unknown":1.10}}"#) });
    for face in Face::ALL {
        let seen = faces.raw_result(face, "demo/reply", &args);
        assert_has(&seen, blocks);
        // The CLI prints only the blocks.
        let is_cli = matches!(
            face,
            Face::Cli | Face::CliWithoutRuntime | Face::CliOnRemote
        );
        if !is_cli {
            assert_has(&seen, r#""unknown":1.10"#);
        }
    }
}

#[test]
fn half_a_surrogate_pair_does_not_stop_text_from_printing() {
    let line = r#"run demo/reply 'result={"content":[{"type":"text","text":"a\ud83d"}]}'"#;
    let printed = Sandbox::with(&[]).ok(line);
    assert_eq!(printed.trim_end_matches(char::REPLACEMENT_CHARACTER), "a");
}

/// Checks that a large call gives this text, through one face of each transport.
fn assert_arrives_whole(tool: &str, args: Value, expected: &str) {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let args = args.to_string();
    for face in [Face::Cli, Face::CliOnRemote, Face::Stdio, Face::HttpMcp] {
        let answer = faces.run(face, tool, &args);
        // `assert_eq!` would print megabytes.
        assert!(answer.as_deref() == Ok(expected), "{face:?}");
    }
}

#[test]
fn a_large_result_arrives_whole() {
    let expected = "x".repeat(20_000_000);
    assert_arrives_whole("demo/big", json!({ "bytes": expected.len() }), &expected);
}

#[test]
fn large_arguments_arrive_whole() {
    let text = "y".repeat(5_000_000);
    assert_arrives_whole("demo/echo", json!({ "text": text }), &text);
}
