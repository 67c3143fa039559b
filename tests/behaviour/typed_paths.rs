//! A relative path that is typed in a shell means the same to a server that runs elsewhere.

use crate::support::*;

/// Returns the arguments that the server gets from a command in `folder` of the project.
fn sent_from(folder: &str, arguments: &str) -> String {
    let sandbox = Sandbox::empty();
    let text = json!({ "type": "string" });
    let properties = json!({
        "path": text,
        "repo_path": text,
        "outputDir": text,
        "files": { "type": "array", "items": text },
        "target": { "type": "string", "description": "The directory to copy to" },
        "content": text,
        "jsonPath": text,
    });
    let tool =
        json!({ "name": "use", "inputSchema": { "type": "object", "properties": properties } });
    sandbox.servers(json!({ "demo": sandbox.catalog("demo", &json!({ "tools": [tool] })) }));
    let directory = sandbox.folder(&format!("project/{folder}"));
    sandbox
        .run_in(&directory, &format!("run demo/use {arguments}"))
        .to_string()
        .trim()
        .into()
}

#[test]
fn a_path_from_a_subfolder_is_made_absolute() {
    for (pair, expected) in [
        ("path=./README.md", r#"{"path":"~/project/docs/README.md"}"#),
        ("repo_path=.", r#"{"repo_path":"~/project/docs"}"#),
        ("outputDir=../out/", r#"{"outputDir":"~/project/out/"}"#),
        ("files=./a files=b", r#"{"files":["~/project/docs/a","b"]}"#),
        ("target=..", r#"{"target":"~/project"}"#),
    ] {
        assert_eq!(sent_from("docs", pair), expected);
    }
}

#[test]
fn anything_else_stays_literal() {
    for (arguments, expected) in [
        ("content=./README.md", r#"{"content":"./README.md"}"#),
        ("jsonPath=.", r#"{"jsonPath":"."}"#),
        ("path=.env", r#"{"path":".env"}"#),
        (r#"--args '{"path":"./a"}'"#, r#"{"path":"./a"}"#),
    ] {
        assert_eq!(sent_from("docs", arguments), expected);
    }
}

#[test]
fn a_path_stays_literal_where_the_server_runs() {
    assert_eq!(sent_from("", "path=./a"), r#"{"path":"./a"}"#);
}
