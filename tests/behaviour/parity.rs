//! The same requests through every face.

use crate::support::*;

#[test]
fn every_face_gives_the_same_answers() {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({ "demo": sandbox.server(&[]), "wérkzeug": sandbox.server(&[]) }));
    let faces = Faces::new(&sandbox, &[]);
    let exact =
        r#"{"2":9007199254740993,"1":1.0,"big":18446744073709551617,"e":1E3,"half":"\ud83d"}"#;
    for face in Face::ALL {
        let before = sandbox.count("call");
        assert_eq!(
            faces.run(face, "demo/echo", r#"{"text":"hi"}"#),
            Ok("hi".into()),
            "{face:?}"
        );
        assert_eq!(
            faces.run(face, "wérkzeug/odd/name.with space", exact),
            Ok(exact.into()),
            "{face:?}"
        );
        assert_eq!(
            faces.run(
                face,
                "demo/arguments",
                r#""{\"count\":\"5\",\"label\":\"5\"}""#
            ),
            Ok(r#"{"count":5,"label":"5"}"#.into()),
            "{face:?}"
        );
        assert_eq!(
            faces.run(face, "demo/fail", r#"{"text":"no"}"#),
            Err("no".into()),
            "{face:?}"
        );
        assert_has(
            faces.run(face, "demo/rpc_error", "{}").unwrap_err(),
            "backend_error",
        );
        for (tool, args, expected) in [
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
            assert_has(&refusal, expected);
            assert_has(
                &refusal,
                if face == Face::Rest {
                    "not_sent"
                } else {
                    "Nothing ran."
                },
            );
        }
        assert_eq!(sandbox.count("call"), before + 5, "{face:?}");
    }

    let hits = |text: String| {
        text.lines()
            .take_while(|line| !line.starts_with("More with"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    for face in Face::ALL.into_iter().filter(|face| *face != Face::Rest) {
        assert_eq!(
            faces.inspect(face, "demo/arguments"),
            faces.inspect(Face::Cli, "demo/arguments"),
            "{face:?}"
        );
        assert_eq!(
            faces.search(face, "delete everything").map(hits),
            faces.search(Face::Cli, "delete everything").map(hits),
            "{face:?}"
        );
        // Without the runtime, the server is idle.
        assert_eq!(
            faces
                .inspect(face, "demo")
                .map(|text| text.replace("idle", "connected")),
            faces.inspect(Face::Cli, "demo"),
            "{face:?}"
        );
    }
    let parsed =
        |body: Result<String, String>| serde_json::from_str::<Value>(&body.unwrap()).unwrap();
    assert_eq!(
        parsed(faces.search(Face::Rest, "delete everything")),
        sandbox.json("search delete everything")
    );
    let mut tool = parsed(faces.inspect(Face::Rest, "demo/echo"));
    assert_eq!(
        tool.as_object_mut()
            .unwrap()
            .remove("qualifiedName")
            .unwrap(),
        "demo_1mcp_echo"
    );
    assert_eq!(tool, sandbox.json("inspect demo/echo"));
}

#[test]
fn results_pass_unchanged() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let blocks = r#"[{"type":"hologram","2":1.0,"1":[18446744073709551617,1e999]},{"type":"text","text":"\ud83d","extra":{}},{"type":"image","data":"aGk="}]"#;
    for face in Face::ALL {
        let seen = faces.raw_result(
            face,
            "demo/reply",
            &json!({ "result": format!(r#"{{"content":{blocks},"unknown":1.10}}"#) }),
        );
        assert_has(&seen, blocks);
        if !matches!(
            face,
            Face::Cli | Face::CliWithoutRuntime | Face::CliOnRemote
        ) {
            assert_has(&seen, r#""unknown":1.10"#);
        }
    }
    assert_eq!(
        sandbox
            .ok(r#"run demo/reply 'result={"content":[{"type":"text","text":"a\ud83d"}]}'"#)
            .trim_end_matches('\u{fffd}'),
        "a"
    );
}

#[test]
fn large_messages_arrive_whole() {
    let sandbox = Sandbox::with(&[]);
    let faces = Faces::new(&sandbox, &[]);
    let text = "y".repeat(5_000_000);
    for face in [Face::Cli, Face::CliOnRemote, Face::Stdio, Face::HttpMcp] {
        assert!(
            faces.run(face, "demo/big", r#"{"bytes":20000000}"#) == Ok("x".repeat(20_000_000)),
            "{face:?}"
        );
        assert!(
            faces
                .run(face, "demo/echo", &json!({ "text": text }).to_string())
                .as_ref()
                == Ok(&text),
            "{face:?}"
        );
    }
}
