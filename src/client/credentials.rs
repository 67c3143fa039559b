//! The file that holds the backends' OAuth tokens.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Paths;
use crate::config::store::Stored;

/// The contents of `credentials.json`. A record's key is a digest of the server's URL and client id
/// rather than its name, so that pointing a name at another URL sends no token there.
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

/// What is stored for one server.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub(super) grant: Option<Grant>,
    /// The server's last `WWW-Authenticate`, which tells the next login what to ask for.
    pub(super) challenge: Option<String>,
}

/// The outcome of one login. It is stored in OAuth's own formats, so that a new version of rmcp can
/// still read it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    pub(super) issuer: Option<String>,
    /// The authorization server's RFC 8414 metadata. It is stored so that the refresh token is only
    /// ever sent to the server that issued it.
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

    /// Returns whether the access token can still be used. It counts as expired a little early, so
    /// that it does not expire on its way to the server.
    pub fn is_fresh(&self) -> bool {
        let Some(lifetime) = self.token["expires_in"].as_u64() else {
            return true;
        };
        let margin = (lifetime / 2).min(30);
        now() < self.received_at.saturating_add(lifetime - margin)
    }
}

/// Returns the Unix time in seconds.
pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}
