//! The file of backends' OAuth tokens.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Paths;
use crate::config::store::Stored;

/// Each server's record, under a digest of its URL. So pointing a name elsewhere sends no token there.
#[derive(Default, Serialize, Deserialize)]
pub struct Credentials {
    pub(super) servers: BTreeMap<String, Record>,
}

impl Stored for Credentials {
    const HOLDS_SECRETS: bool = true;

    fn path(paths: &Paths) -> PathBuf {
        paths.home.join("credentials.json")
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub(super) grant: Option<Grant>,
    /// The server's last `WWW-Authenticate`, which tells the next login what to ask for.
    pub(super) challenge: Option<String>,
}

/// One login. It is kept in OAuth's own terms, so that the file outlives changes to rmcp.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    pub(super) issuer: Option<String>,
    /// RFC 8414 metadata. Keeping it means that a refresh token goes only where it came from.
    pub(super) metadata: Value,
    /// An RFC 6749 token response.
    pub(super) token: Value,
    pub(super) scopes: Vec<String>,
    pub(super) received_at: u64,
}

impl Grant {
    pub fn access_token(&self) -> String {
        self.token["access_token"]
            .as_str()
            .unwrap_or_default()
            .into()
    }

    pub fn is_fresh(&self) -> bool {
        self.token["expires_in"]
            .as_u64()
            .is_none_or(|life| now() < self.received_at + life - (life / 2).min(30))
    }
}

pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}
