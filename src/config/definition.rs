//! An entry with everything filled in for one caller. Equal definitions share one backend instance.

use std::collections::BTreeMap;
use std::path::PathBuf;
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
    /// See [`super::ambient`].
    pub ambient: Variables,
    pub secrets: Secrets,
    /// Identifies the instance.
    pub key: String,
    /// The same without the directory, so that one cached catalog serves every project.
    pub catalog_key: String,
}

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
