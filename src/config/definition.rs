//! An entry with everything filled in for one caller. Equal definitions share one backend instance.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::{OAuth, Protocol, Secrets, TransportKind};

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Definition {
    pub server: String,
    pub launch: Launch,
    pub protocol: Protocol,
    pub connection_timeout: Duration,
    pub idle_timeout: Duration,
    pub message_limit: usize,
    /// How many instances of this server may be live at once, if its entry limits that.
    pub max_instances: Option<usize>,
    /// The base variables and network settings. Callers that differ only in these share an
    /// instance.
    pub ambient: Variables,
    pub secrets: Secrets,
    /// Identifies the instance.
    pub key: String,
    /// Identifies the cached catalog. It leaves the directory out, so that every project shares one
    /// catalog.
    pub catalog_key: String,
}

impl Definition {
    /// Returns the directory in which it runs, unless it is a remote server.
    pub fn directory(&self) -> Option<&Path> {
        match &self.launch {
            Launch::Process(process) => Some(&process.directory),
            Launch::Web(_) => None,
        }
    }
}

/// How a server is reached.
#[derive(Clone, Debug, Serialize)]
pub enum Launch {
    Process(Process),
    Web(Web),
}

#[derive(Clone, Debug, Serialize)]
pub struct Process {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Variables,
    pub keeps_stderr: bool,
    #[serde(skip)]
    pub directory: PathBuf,
}

#[derive(Clone, Debug, Serialize)]
pub struct Web {
    pub url: url::Url,
    pub transport: Option<TransportKind>,
    pub headers: Variables,
    pub oauth: OAuth,
}
