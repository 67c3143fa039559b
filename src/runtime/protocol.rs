//! What commands and their runtime say to each other: JSON, one message to a line.
//!
//! The runtime greets each connection with [`Note::Alive`]. Only then does the command send its
//! [`Build`] and its [`Command`], so a stalled runtime holds no call that it could run later.
//!
//! A runtime outlives upgrades, so the greeting, `Build`, `Command::{Status, Stop, Yield}` and
//! `Note::{Retry, Failed}` keep their shapes in every release. If the notes that answer
//! `Command::Ask` change, it must change too, so that an older runtime refuses it.

use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::api::{Caller, Code, Environment, Error, Output, Question, Report, Request, Result};
use crate::config::Paths;
use crate::json::Json;
use crate::mcp;
use crate::os::Confinement;

/// How often the runtime says that it is still working on a request.
pub const HEARTBEAT: Duration = Duration::from_millis(250);

/// Returns the name of the runtime for this config and this process's confinement.
pub fn runtime_name(paths: &Paths) -> Result<String> {
    let confinement = Confinement::own().map_err(out_of_reach)?;
    Ok(paths.runtime_key() + &confinement.name())
}

pub fn out_of_reach(cause: impl Display) -> Error {
    Code::RuntimeOutOfReach
        .because(format!(
            "This command's sandbox keeps it from the runtime: {cause}."
        ))
        .advice("Run it outside the sandbox.")
}

/// Identifies a binary. Builds are ordered from older to newer.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Build {
    version: Vec<u64>,
    /// When the binary was written, which tells two builds of one version apart.
    modified: u64,
}

impl Build {
    pub fn own() -> Self {
        let modified = || {
            std::env::current_exe()
                .ok()?
                .metadata()
                .ok()?
                .modified()
                .ok()?
                .duration_since(UNIX_EPOCH)
                .ok()
        };
        Self {
            version: crate::VERSION
                .split('.')
                .map_while(|part| part.parse().ok())
                .collect(),
            modified: modified().unwrap_or_default().as_millis() as u64,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Command {
    Ask(Caller, Box<Request>),
    /// Serve MCP on the streams that follow `Note::Ready`.
    Attach(Caller, mcp::Options),
    Status,
    /// The connection closes when the runtime has ended.
    Stop,
    /// Give up the socket to `serve`, finish the calls in flight, and end.
    Yield,
}

#[derive(Serialize, Deserialize)]
pub enum Note {
    Alive,
    /// Takes the place of the greeting, for a command that is not confined as the runtime is.
    Refused,
    Waiting(String),
    Progress(Json),
    /// The next line from the command is the answer, or `null`.
    Question(Question),
    Report(Report),
    /// The next line is the result.
    Output(Output),
    Failed(Error),
    Ready,
    Status(Info),
    /// This runtime is leaving and has done nothing. Ask the next one.
    Retry,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Info {
    pub pid: u32,
    pub version: String,
    pub backends: usize,
    pub serving: Option<Box<Serving>>,
}

/// A runtime that was started by `serve`, and how to start it again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Serving {
    pub url: String,
    pub arguments: Vec<String>,
    pub environment: Environment,
}
