//! A server's state as reports give it, and which servers a report is missing.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a server stands in its life cycle. The aliases are 1MCP's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It is running and ready for calls.
    Connected,
    /// It is not running, and the next call starts it.
    Idle,
    /// It is starting.
    #[serde(alias = "pending", alias = "initializing")]
    Loading,
    #[serde(alias = "error")]
    Failed,
    /// It needs a login.
    AwaitingOauth,
    /// Its config entry switches it off.
    Disabled,
    Cancelled,
    Disconnected,
    /// A remote reported a status that this version does not know.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which section of the config a server comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerType {
    /// From `mcpTemplates`. Its entry is filled in for each project.
    Template,
    /// An ordinary server.
    #[serde(other)]
    External,
}

/// The fields that every report gives for a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub server: String,
    pub r#type: ServerType,
    pub status: Status,
    pub available: bool,
    /// Whether a wait for all servers includes this one. Templates and disabled servers are left
    /// out.
    #[serde(default)]
    pub load_tracked: bool,
    /// Why it is unavailable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One server in a list of servers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub state: State,
    pub tool_count: usize,
    pub has_instructions: bool,
}

/// Says whether a report covers every server that was asked about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub complete: bool,
    /// The servers whose tools may be missing from the report.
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
