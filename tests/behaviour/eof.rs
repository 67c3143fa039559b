//! The guidance for a backend whose own HTTP request ended early.

use insta::assert_snapshot;

use crate::support::*;

const GO: &str = r#"Post "https://api.example.com/v1?key=hunter2": EOF"#;
const LABEL: &str = "toolspan: this error says";

fn failing(sandbox: &Sandbox, text: &str, options: &str) -> Output {
    sandbox.pipe(text, &format!("run demo/fail --arg-file text=- {options}"))
}

#[test]
fn it_follows_the_error_with_filled_in_commands() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "my config/mcp.json",
        json!({ "mcpServers": { "demo": sandbox.entry(&[], json!({ "tags": ["a"] })) } })
            .to_string(),
    );
    let output = failing(&sandbox, GO, "-d '../my config' -f 'a+!b' --no-runtime");
    assert_eq!(output.stderr.matches("hunter2").count(), 1);
    assert_snapshot!(output.to_string().replace("project/../", ""));
    assert_eq!((sandbox.count("call"), sandbox.count("start")), (1, 1));
}

#[test]
fn only_an_http_clients_own_words_bring_it() {
    let sandbox = Sandbox::with(&[]);
    let signs = [
        r#"fetch failed: get "http://host/x": unexpected EOF"#,
        "('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))",
        "httpx.RemoteProtocolError: Server disconnected without sending a response.",
        "Error: socket hang up",
        "error sending request: connection closed before message completed",
    ];
    signs
        .iter()
        .for_each(|text| failing(&sandbox, text, "").fails(2, LABEL));
    for text in [
        "EOF",
        "unexpected EOF",
        "EOF while parsing a value at line 1",
        "Unexpected end of JSON input",
        r#"Forget "https://x": EOF"#,
        r#"Get "file:///x": EOF"#,
    ] {
        assert_eq!(failing(&sandbox, text, "").stderr, format!("{text}\n"));
    }
    assert_eq!(
        sandbox.pipe(GO, "run demo/echo").to_string(),
        format!("{GO}\n")
    );
    for transport_failure in [
        "run demo/rpc_error --arg-file text=-",
        "run demo/die --args {}",
    ] {
        let output = sandbox.pipe(GO, transport_failure);
        assert!(
            output.status == 1 && !output.stderr.contains(LABEL),
            "{output}"
        );
    }
}

#[test]
fn it_is_never_cut_and_never_in_json() {
    let sandbox = Sandbox::with(&[]);
    let long = format!("{}\n{GO}", "x".repeat(50_000));
    for options in [
        "--format compact --max-chars 20",
        "--format text",
        "--format toon",
    ] {
        failing(&sandbox, &long, options).fails(2, "stop and report what is still unknown.");
    }
    let output = failing(&sandbox, GO, "--raw");
    assert_eq!(
        (
            output.status,
            serde_json::from_str::<Value>(&output.stderr).unwrap()
        ),
        (2, json!([{ "type": "text", "text": GO }]))
    );

    let result = McpClient::new(&sandbox, "").call(
        "run",
        json!({ "tool": "demo/fail", "args": { "text": long } }),
    );
    let guidance = result["content"][1]["text"].as_str().unwrap();
    assert!(
        result["isError"] == true
            && guidance.starts_with(LABEL)
            && guidance.contains(r#"inspect(target: "demo")"#)
            && !guidance.contains('`'),
        "{guidance}"
    );
}

#[test]
fn a_restart_is_spelled_out_only_where_it_is_certain() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "mcpServers": { "demo": sandbox.server(&[]) }, "mcpTemplates": { "per project": sandbox.server(&[]) } }));
    let of_template = sandbox.pipe(GO, "run 'per project/fail' --arg-file text=-");
    let instance = sandbox.json("mcp status 'per project'")["instances"][0]["instance"].take();
    of_template.fails(
        2,
        &format!(
            "`toolspan mcp restart 'per project' --instance {}`",
            instance.as_str().unwrap()
        ),
    );

    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    let ad_hoc = failing(&sandbox, GO, &format!("--url {}", service.base));
    ad_hoc.fails(2, "An ad hoc --url cannot be restarted");
    assert!(!ad_hoc.stderr.contains("mcp restart"));
    sandbox.ok(&format!("target add team {} --use", service.base));
    failing(&sandbox, GO, "").fails(2, "`toolspan mcp restart demo --context team`. It needs the restart capability, an admin token or admin login, and --confirm-non-loopback");
}
