//! The examples in the documentation, run as written.

use std::path::Path;

use crate::support::*;

fn repository(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The contents of each fenced block of this language, in every page.
fn blocks(language: &str) -> Vec<String> {
    let pages = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"))
        .unwrap()
        .map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    let text: String = pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md".into()])
        .map(|page| repository(&page))
        .collect();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().into())
        .collect()
}

#[test]
fn the_tour_works() {
    let sandbox = Sandbox::empty();
    assert_has(
        sandbox
            .finish(sandbox.program(example("demo")).spawn().unwrap())
            .ok(),
        "1. Servers stay warm between commands.",
    );
}

/// A `console` block is a session with the demo server, and its output is exact.
#[test]
fn sessions_print_what_they_show() {
    let sessions = blocks("console");
    assert!(sessions.len() >= 3);
    for session in sessions {
        let sandbox = Sandbox::empty();
        sandbox
            .servers(json!({ "notes": { "command": example("demo"), "args": ["notes-server"] } }));
        let replay = |line: &str| {
            let output = sandbox.run(line);
            format!("$ toolspan {line}\n{}{}", output.stdout, output.stderr)
        };
        assert_eq!(
            session
                .lines()
                .filter_map(|line| line.strip_prefix("$ toolspan "))
                .map(replay)
                .collect::<String>(),
            session
        );
    }
}

/// Commands in `sh` blocks need other servers, so they are only parsed.
#[test]
fn commands_parse() {
    let (sandbox, text) = (Sandbox::empty(), blocks("sh").concat());
    let commands: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("toolspan "))
        .collect();
    assert!(commands.len() >= 20);
    for command in commands {
        let own = [" -- ", " < ", " | ", "  #"]
            .iter()
            .fold(command, |rest, end| rest.split(end).next().unwrap());
        // An unknown option is refused before the help that follows it is reached.
        assert_eq!(sandbox.run(&format!("{own} --help")).status, 0, "{command}");
    }
}

#[test]
fn configs_load_and_fit_the_schema() {
    let validator = jsonschema::validator_for(
        &serde_json::from_str(&repository("docs/config.schema.json")).unwrap(),
    )
    .unwrap();
    let configs: Vec<_> = blocks("jsonc")
        .into_iter()
        .chain([repository("examples/mcp.json")])
        .collect();
    assert!(configs.len() >= 4);
    for config in configs {
        let sandbox = Sandbox::empty();
        let path = sandbox.write(".config/toolspan/mcp.json", &config);
        assert!(
            !column(&sandbox.json("mcp list")["servers"], "state").contains(&"invalid".into()),
            "{config}"
        );
        validator
            .validate(
                &toolspan::config::Document::parse(Path::new(&path), &config)
                    .unwrap()
                    .value,
            )
            .unwrap();
    }
    assert!(
        !validator.is_valid(&json!({ "policy": { "denny": [] } }))
            && !validator.is_valid(&json!({ "mcpServers": { "a": { "args": "x" } } }))
    );
}
