//! What is said of a server, and of how much of the servers an answer covers.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Connected,
    /// Not running, and started by the next call.
    Idle,
    #[serde(alias = "pending", alias = "initializing")]
    Loading,
    #[serde(alias = "error")]
    Failed,
    AwaitingOauth,
    Disabled,
    Cancelled,
    Disconnected,
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerType {
    Template,
    #[serde(other)]
    External,
}

/// What every report says of a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub server: String,
    pub r#type: ServerType,
    pub status: Status,
    pub available: bool,
    #[serde(default)]
    pub load_tracked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub state: State,
    pub tool_count: usize,
    pub has_instructions: bool,
}

/// Whether an answer covers everything that was asked about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub complete: bool,
    pub sources: Vec<Gap>,
}

/// A server that is loading, unavailable or partly listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gap {
    pub server: String,
    pub status: Status,
    pub available: bool,
    #[serde(default)]
    pub reason: String,
}
