//! The guidance that follows a tool's error when the backend's own HTTP request ended early.

use insta::assert_snapshot;

use crate::support::*;

/// How Go's HTTP client reports it.
const GO_ERROR: &str = r#"Post "https://api.example.com/v1?key=hunter2": EOF"#;
const GUIDANCE_START: &str = "toolspan: this error says";
const GUIDANCE_END: &str = "stop and report what is still unknown.";

/// Runs a tool that fails with this text.
fn fail_with(sandbox: &Sandbox, text: &str, options: &str) -> Output {
    sandbox.pipe(text, &format!("run demo/fail --arg-file text=- {options}"))
}

/// An error that is long enough to be cut, and whose sign comes last.
fn long_error() -> String {
    format!("{}\n{GO_ERROR}", "x".repeat(50_000))
}

#[test]
fn it_follows_the_error_with_filled_in_commands() {
    let sandbox = Sandbox::empty();
    let config = json!({ "mcpServers": { "demo": sandbox.entry(&[], json!({ "tags": ["a"] })) } });
    sandbox.write("my config/mcp.json", config.to_string());
    let options = "-d '../my config' -f 'a+!b' --no-runtime";
    let output = fail_with(&sandbox, GO_ERROR, options);
    assert_snapshot!(output.to_string().replace("project/../", ""));
}

#[test]
fn it_does_not_repeat_the_url() {
    let output = fail_with(&Sandbox::with(&[]), GO_ERROR, "");
    output.fails(2, GUIDANCE_START);
    assert_eq!(output.stderr.matches("hunter2").count(), 1);
}

#[test]
fn nothing_is_retried_or_restarted() {
    let sandbox = Sandbox::with(&[]);
    fail_with(&sandbox, GO_ERROR, "--no-runtime").fails(2, GUIDANCE_START);
    assert_eq!(sandbox.count("call"), 1);
    assert_eq!(sandbox.count("start"), 1);
}

// When it appears

#[test]
fn the_words_of_each_http_client_bring_it() {
    let sandbox = Sandbox::with(&[]);
    for text in [
        r#"fetch failed: get "http://host/x": unexpected EOF"#,
        "('Connection aborted.', \
         RemoteDisconnected('Remote end closed connection without response'))",
        "httpx.RemoteProtocolError: Server disconnected without sending a response.",
        "Error: socket hang up",
        "error sending request: connection closed before message completed",
    ] {
        fail_with(&sandbox, text, "").fails(2, GUIDANCE_START);
    }
}

#[test]
fn other_mentions_of_eof_do_not_bring_it() {
    let sandbox = Sandbox::with(&[]);
    for text in [
        "EOF",
        "unexpected EOF",
        "EOF while parsing a value at line 1",
        "Unexpected end of JSON input",
        r#"Forget "https://x": EOF"#,
        r#"Get "file:///x": EOF"#,
    ] {
        assert_eq!(fail_with(&sandbox, text, "").stderr, format!("{text}\n"));
    }
}

#[test]
fn a_successful_result_does_not_bring_it() {
    let output = Sandbox::with(&[]).pipe(GO_ERROR, "run demo/echo");
    assert_eq!(output.stderr, "");
    assert_eq!(output.ok(), GO_ERROR);
}

#[test]
fn a_protocol_error_or_a_crash_does_not_bring_it() {
    let sandbox = Sandbox::with(&[]);
    for line in [
        "run demo/rpc_error --arg-file text=-",
        "run demo/die --args {}",
    ] {
        let output = sandbox.pipe(GO_ERROR, line);
        assert_eq!(output.status, 1, "{output}");
        assert!(!output.stderr.contains(GUIDANCE_START), "{output}");
    }
}

// How it appears

#[test]
fn it_is_never_cut() {
    let sandbox = Sandbox::with(&[]);
    for options in [
        "--format compact --max-chars 20",
        "--format text",
        "--format toon",
    ] {
        fail_with(&sandbox, &long_error(), options).fails(2, GUIDANCE_END);
    }
}

#[test]
fn it_is_left_out_of_raw_output() {
    let output = fail_with(&Sandbox::with(&[]), GO_ERROR, "--raw");
    assert_eq!(output.status, 2);
    let printed: Value = serde_json::from_str(&output.stderr).unwrap();
    assert_eq!(printed, json!([{ "type": "text", "text": GO_ERROR }]));
}

#[test]
fn an_mcp_client_gets_it_as_a_block_that_names_meta_tools() {
    let sandbox = Sandbox::with(&[]);
    let call = json!({ "tool": "demo/fail", "args": { "text": long_error() } });
    let result = McpClient::new(&sandbox, "").call("run", call);
    assert_eq!(result["isError"], true);

    let guidance = result["content"][1]["text"].as_str().unwrap();
    assert!(guidance.starts_with(GUIDANCE_START), "{guidance}");
    assert_has(guidance, r#"inspect(target: "demo")"#);
    // Shell commands are written in backticks, and this client may have no shell.
    assert!(!guidance.contains('`'), "{guidance}");
}

// The restart that it suggests

#[test]
fn the_restart_of_a_template_names_the_instance() {
    let sandbox = Sandbox::empty();
    sandbox.config(json!({ "mcpTemplates": { "per project": sandbox.server(&[]) } }));
    let output = sandbox.pipe(GO_ERROR, "run 'per project/fail' --arg-file text=-");
    let status = sandbox.json("mcp status 'per project'");
    let instance = status["instances"][0]["instance"].as_str().unwrap();
    output.fails(
        2,
        &format!("`toolspan mcp restart 'per project' --instance {instance}`"),
    );
}

#[test]
fn no_restart_is_suggested_through_an_ad_hoc_url() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    let output = fail_with(&sandbox, GO_ERROR, &format!("--url {}", service.base));
    output.fails(2, "An ad hoc --url cannot be restarted");
    assert!(!output.stderr.contains("mcp restart"), "{output}");
}

#[test]
fn the_restart_on_a_named_target_says_what_it_needs() {
    let sandbox = Sandbox::with(&[]);
    let service = sandbox.serve("--no-auth");
    sandbox.ok("wait");
    sandbox.ok(&format!("target add team {} --use", service.base));
    let expected = "`toolspan mcp restart demo --context team`. It needs the restart capability, \
        an admin token or admin login, and --confirm-non-loopback";
    fail_with(&sandbox, GO_ERROR, "").fails(2, expected);
}
