//! Remembers an MCP session with a remote from one command to the next, which saves the handshake.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::one_mcp::{ProjectProof, discovery};
use crate::client::SavedSession;
use crate::config::targets::Target;
use crate::id;
use crate::json::{Json, Object};
use crate::os::{self, files};

const VALIDITY: Duration = Duration::from_secs(24 * 3600);

pub struct SessionCache {
    path: PathBuf,
    /// A digest of the URL with its selector, the project and the token. A session serves no other.
    scope: String,
}

impl SessionCache {
    /// `template` is a path that may hold `{pid}` and `{scope}`.
    pub fn new(
        template: Option<&str>,
        target: &Target,
        proof: Option<&ProjectProof>,
        url: &url::Url,
    ) -> Option<Self> {
        let project = proof.map_or("", |proof| &proof.hash);
        let token = target.record.token.as_deref().unwrap_or_default();
        let scope = id::sha256_hex([url.as_str(), project, token].join("\0"));
        let pid = match discovery::pid(target) {
            Some(pid) => pid.to_string(),
            None => format!("server-{}", &id::sha256_hex(url.as_str())[..12]),
        };
        let fill = |template: &str| {
            template
                .replace("{pid}", &pid)
                .replace("{scope}", &scope[..12])
        };
        let path = match template {
            Some(template) => std::path::absolute(fill(template)).ok()?,
            None => os::runtime_dir().ok()?.join(fill("session.{pid}.{scope}")),
        };
        Some(Self { path, scope })
    }

    /// Returns the saved session.
    /// A file that is old, unreadable or open to others counts as absent.
    pub fn load(&self) -> Option<SavedSession> {
        if files::age(&fs::metadata(&self.path).ok()?) >= VALIDITY
            || os::is_open_to_others(&self.path)
        {
            return None;
        }
        let cached = Json::parse(fs::read_to_string(&self.path).ok()?)?;
        if cached.object()?.text("scope")? == self.scope {
            cached.decode()
        } else {
            None
        }
    }

    pub fn save(&self, session: &SavedSession) {
        let cached = Object::of(session)
            .with("scope", self.scope.as_str())
            .to_json();
        // A replaced file would keep the old one's permissions.
        let _ = fs::remove_file(&self.path);
        let _ = files::replace(&self.path, cached.as_str().as_bytes(), files::Keep::Cache);
    }
}
