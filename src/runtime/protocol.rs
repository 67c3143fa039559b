//! What commands and their runtime say to each other: JSON, one message to a line.
//!
//! A connection opens with a [`Build`] and a [`Command`]. A runtime outlives upgrades, so `Build`,
//! `Command::{Status, Stop, Yield}` and `Note::{Retry, Failed}` keep their shapes in every release.
//! If the answers to `Command::Ask` change, it must change too, so that an older runtime refuses it unrun.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::api::{Caller, Error, Event, Output, Question, Report, Request};
use crate::mcp;

/// Ordered from older to newer.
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
    Event(Event),
    /// The next line from the command is the answer, or `null`.
    Ask(Question),
    Report(Report),
    /// The next line is the outcome.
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
    pub serving: Option<Serving>,
}

/// A runtime that was started by `serve`, and how to start it again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Serving {
    pub url: String,
    pub arguments: Vec<String>,
    pub directory: PathBuf,
}
