//! toolspan with one small MCP server already configured, so that it can be tried with nothing but Rust.
//!
//! `cargo run --example demo` gives a tour. With arguments, it is toolspan itself:
//! `cargo run --example demo -- run notes/add_note text=hello`.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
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

fn main() -> std::io::Result<ExitCode> {
    toolspan::run_as_helper();
    let (program, arguments) = (
        std::env::current_exe()?,
        std::env::args_os().skip(1).collect::<Vec<_>>(),
    );
    match arguments.first().and_then(|word| word.to_str()) {
        Some("notes-server") => serve_notes(),
        Some("internal") => Ok(toolspan::cli::main(std::env::args_os())),
        Some(_) => {
            let directory = program.with_file_name("demo-config");
            let config = serde_json::json!({ "mcpServers": { "notes": { "command": program, "args": ["notes-server"] } } });
            std::fs::create_dir_all(&directory)?;
            std::fs::write(directory.join("mcp.json"), config.to_string())?;
            Ok(toolspan::cli::main(
                [
                    OsString::from("toolspan"),
                    "--config-dir".into(),
                    directory.into(),
                ]
                .into_iter()
                .chain(arguments),
            ))
        }
        None => {
            for step in TOUR {
                let quoted = step.iter().map(|word| {
                    if word.contains(' ') {
                        format!("'{word}'")
                    } else {
                        (*word).into()
                    }
                });
                println!("\n$ toolspan {}", quoted.collect::<Vec<_>>().join(" "));
                if !Command::new(&program)
                    .args(*step)
                    .stdin(std::process::Stdio::null())
                    .status()?
                    .success()
                {
                    return Ok(ExitCode::FAILURE);
                }
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve_notes() -> std::io::Result<ExitCode> {
    let service = Notes::default()
        .serve(rmcp::transport::stdio())
        .await
        .map_err(std::io::Error::other)?;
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
        format!(
            "Deleted {} notes.",
            self.0.lock().unwrap().drain(..).count()
        )
    }
}

#[tool_handler(
    name = "notes",
    instructions = "Notes last for as long as this server runs."
)]
impl ServerHandler for Notes {}
