//! The remotes that a command can go to: a URL, a named context, or a 1MCP found on this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::store::Stored;
use super::{Paths, is_loopback};
use crate::api::{Code, Result};
use crate::text;

/// The built-in context. Its record holds only the credentials for a local 1MCP.
pub const LOCAL: &str = "local";

/// The contents of `targets.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Targets {
    pub current: Option<String>,
    pub targets: BTreeMap<String, Record>,
}

impl Stored for Targets {
    const HOLDS_SECRETS: bool = true;

    fn path(paths: &Paths) -> PathBuf {
        paths.home.join("targets.json")
    }
}

/// What is stored about one remote.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    /// The runtime that answered when the target was added. Credentials are sent to no other.
    pub runtime_scope_id: Option<String>,
    pub token: Option<String>,
    pub admin_session: Option<String>,
}

impl Targets {
    /// Returns the record of a named remote. `local` is not one, even when it has a record.
    pub fn named(&mut self, name: &str) -> Result<&mut Record> {
        match self.targets.get_mut(name) {
            Some(record) if name != LOCAL => Ok(record),
            _ => Err(Code::TargetNotFound
                .because(format!("There is no context `{}`.", text::clip(name, 80)))
                .command("target list")),
        }
    }
}

/// How a target was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Url,
    Context(String),
    Discovered,
}

/// A remote whose URL has been checked.
#[derive(Clone)]
pub struct Target {
    pub origin: Origin,
    pub url: Url,
    pub record: Record,
    /// The config directory of the 1MCP that answers there, if it runs on this machine.
    pub directory: Option<PathBuf>,
}

impl Target {
    /// Checks and normalizes the record's URL. It must be https, or http on loopback.
    pub fn new(origin: Origin, record: Record) -> Result<Self> {
        let invalid = |reason: &str| {
            Code::TargetUrlInvalid
                .because(reason)
                .advice("Give an address such as https://host/mcp or http://127.0.0.1:3050.")
        };
        let mut url = Url::parse(&record.url)
            .ok()
            .filter(Url::has_host)
            .ok_or_else(|| invalid("The URL needs a scheme and a host."))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Code::TargetUrlCredentialsUnsupported
                .because("A URL must not hold credentials.")
                .advice("Store a token with `toolspan auth login`."));
        }
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
            return Err(invalid("Only https is accepted, or http on loopback."));
        }
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self {
            origin,
            record: Record {
                url: url.as_str().trim_end_matches('/').into(),
                ..record
            },
            url,
            directory: None,
        })
    }

    /// Returns the address without a final `/mcp`. Any path before that is kept.
    pub fn base(&self) -> &str {
        let url = &self.record.url;
        // Without a path, a final `/mcp` is the host's name, as in `https://mcp`.
        if self.url.path() == "/" {
            return url;
        }
        url.strip_suffix("/mcp").unwrap_or(url)
    }

    /// Returns the name under which its credentials are kept. A bare URL has none.
    pub fn context(&self) -> Option<&str> {
        match &self.origin {
            Origin::Url => None,
            Origin::Context(name) => Some(name),
            Origin::Discovered => Some(LOCAL),
        }
    }
}
