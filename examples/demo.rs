//! toolspan with one small MCP server already configured, so that it can be tried with only Rust
//! installed.
//!
//! `cargo run --example demo` gives a tour. With arguments, it is toolspan itself:
//! `cargo run --example demo -- run notes/add_note text=hello`.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex};

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

const TOUR: &[&[&str]] = &[
    &["search", "write", "something", "down"],
    &[
        "run",
        "notes/add_note",
        "text=Servers stay warm between commands.",
    ],
    &["run", "notes/list_notes"],
    &["inspect", "notes/add_note"],
    &["serve", "--stop"],
];

fn main() -> io::Result<ExitCode> {
    toolspan::run_as_helper();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|word| word.to_str()) {
        None => give_tour(),
        // toolspan runs this same program as the server, and as its own background runtime.
        Some("notes-server") => serve_notes(),
        Some("internal") => Ok(toolspan::cli::main(std::env::args_os())),
        Some(_) => run_toolspan(arguments),
    }
}

/// Prints and runs each command of the tour, and stops at the first that fails.
fn give_tour() -> io::Result<ExitCode> {
    let program = std::env::current_exe()?;
    for step in TOUR {
        print!("\n$ toolspan");
        for word in *step {
            if word.contains(' ') {
                print!(" '{word}'");
            } else {
                print!(" {word}");
            }
        }
        println!();
        let status = Command::new(&program)
            .args(*step)
            .stdin(Stdio::null())
            .status()?;
        if !status.success() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs one toolspan command, with a config that holds only the notes server.
fn run_toolspan(arguments: Vec<OsString>) -> io::Result<ExitCode> {
    let program = std::env::current_exe()?;
    let config = serde_json::json!({
        "mcpServers": { "notes": { "command": program, "args": ["notes-server"] } }
    });
    let directory = program.with_file_name("demo-config");
    std::fs::create_dir_all(&directory)?;
    std::fs::write(directory.join("mcp.json"), config.to_string())?;

    let mut line: Vec<OsString> = vec!["toolspan".into(), "--config-dir".into(), directory.into()];
    line.extend(arguments);
    Ok(toolspan::cli::main(line))
}

#[tokio::main(flavor = "current_thread")]
async fn serve_notes() -> io::Result<ExitCode> {
    let service = Notes::default()
        .serve(rmcp::transport::stdio())
        .await
        .map_err(io::Error::other)?;
    service.waiting().await?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    /// What the note says
    text: String,
}

#[tool_router]
impl Notes {
    #[tool(
        description = "Write down a note and keep it in memory.",
        annotations(destructive_hint = false)
    )]
    fn add_note(&self, Parameters(Note { text }): Parameters<Note>) -> String {
        let mut notes = self.0.lock().unwrap();
        notes.push(text);
        format!("Kept as note {}.", notes.len())
    }

    #[tool(
        description = "List the notes that have been written, oldest first.",
        annotations(read_only_hint = true)
    )]
    fn list_notes(&self) -> String {
        (1..)
            .zip(self.0.lock().unwrap().iter())
            .map(|(number, note)| format!("{number}. {note}\n"))
            .collect()
    }

    #[tool(
        description = "Delete every note.",
        annotations(destructive_hint = true)
    )]
    fn clear_notes(&self) -> String {
        let notes = std::mem::take(&mut *self.0.lock().unwrap());
        format!("Deleted {} notes.", notes.len())
    }
}

#[tool_handler(
    name = "notes",
    instructions = "Notes last for as long as this server runs."
)]
impl ServerHandler for Notes {}
