//! What a face asks of the engine.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Error, Next, Result};
use crate::json::Json;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Inspect(Inspect),
    Search(Search),
    Run(Call),
    /// Follows a resource link that an earlier result held.
    Read {
        uri: String,
    },
    Instructions,
    Wait {
        server: Option<String>,
        timeout_ms: u64,
    },
    /// The names of the visible servers. It starts nothing.
    Names,
    /// Every visible tool with its schema.
    Tools {
        server: Option<String>,
        effort: Effort,
    },
    Status {
        server: Option<String>,
    },
    Logs {
        server: String,
        after: u64,
    },
    Restart(Restart),
}

/// What a remote caller must be allowed in order to make a request, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Look,
    Call,
    Operate,
}

impl Request {
    pub fn privilege(&self) -> Privilege {
        match self {
            Self::Inspect(_)
            | Self::Search(_)
            | Self::Instructions
            | Self::Wait { .. }
            | Self::Names
            | Self::Tools { .. } => Privilege::Look,
            Self::Run(_) | Self::Read { .. } => Privilege::Call,
            Self::Status { .. } | Self::Logs { .. } | Self::Restart(_) => Privilege::Operate,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restart {
    pub server: String,
    pub instance: Option<String>,
    pub confirm_non_loopback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effort {
    AlreadyKnown,
    StartServers,
}

/// The options of `inspect`, spelled as in a REST query.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Inspect {
    pub target: Option<String>,
    pub search: Option<String>,
    #[serde(deserialize_with = "switch")]
    pub glob: bool,
    #[serde(deserialize_with = "switch")]
    pub include_descriptions: bool,
    #[serde(deserialize_with = "switch")]
    pub show_descriptions: bool,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
    #[serde(deserialize_with = "switch")]
    pub all: bool,
    pub r#match: Option<String>,
    pub select: Option<String>,
}

/// A boolean, or the ways in which a query string spells one.
pub fn switch<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    match (value.as_bool(), value.as_str()) {
        (Some(on), _) => Ok(on),
        (_, Some("true" | "1" | "")) => Ok(true),
        (_, Some("false" | "0")) => Ok(false),
        _ => Err(serde::de::Error::custom("expected true or false")),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    #[serde(alias = "q")]
    pub query: String,
    pub server: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolRef {
    pub server: String,
    pub tool: String,
}

impl ToolRef {
    pub fn new(server: &str, tool: &str) -> Self {
        Self {
            server: server.into(),
            tool: tool.into(),
        }
    }

    /// Splits at the first `/`, so that a tool's own name may hold more.
    pub fn parse(reference: &str) -> Result<Self> {
        match reference.split_once('/') {
            Some((server, tool)) if !server.trim().is_empty() && !tool.trim().is_empty() => {
                Ok(Self::new(server.trim(), tool))
            }
            _ => {
                let given = crate::text::clip(reference, 100);
                Err(
                    Error::usage(format!("`{given}` is not of the form server/tool."))
                        .next(Next::ListServers),
                )
            }
        }
    }
}

impl fmt::Display for ToolRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.server, self.tool)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub tool: ToolRef,
    pub input: Input,
    pub options: CallOptions,
    /// Text beyond this is also saved under a handle.
    pub bound: Option<Bound>,
    /// A W3C `traceparent` to pass on.
    pub trace: Option<String>,
}

/// A `traceparent` that is fit to pass on in a header.
pub fn checked_trace(value: &str) -> Option<String> {
    let is_valid = value.split('-').map(str::len).eq([2, 32, 16, 2])
        && value
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_valid.then(|| value.into())
}

/// How to make a call, spelled as in the body of a REST invocation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct CallOptions {
    pub wait: Option<u64>,
    pub timeout: Option<u64>,
    pub select: Option<String>,
    pub no_validate: bool,
    pub dry_run: bool,
    pub confirmed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    /// A JSON object, and `key=value` pairs that the schema will type.
    Given {
        args: Option<Json>,
        pairs: Vec<(String, String)>,
    },
    /// What was piped in.
    Piped(String),
    /// A pipe that has been silent so far. Whether to wait for it depends on the tool.
    OpenPipe,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Bound {
    Bytes(usize),
    Chars(usize),
}
