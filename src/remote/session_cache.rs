//! Remembers an MCP session with a remote from one command to the next, which saves the handshake.

use std::path::PathBuf;
use std::time::Duration;

use super::Rest;
use crate::client::SavedSession;
use crate::id;
use crate::json::{Json, Object};
use crate::os::{self, files};

const VALIDITY: Duration = Duration::from_secs(24 * 3600);

pub struct SessionCache {
    path: PathBuf,
    /// A digest of the URL with its selector, the context and the token. A session serves no other.
    scope: String,
}

impl SessionCache {
    /// `template` may hold `{pid}` and `{scope}`.
    pub fn new(template: Option<&str>, rest: &Rest, url: &url::Url) -> Option<Self> {
        let context = rest.context.as_ref().map_or("", |context| &context.hash);
        let scope = id::sha256_hex(
            [
                url.as_str(),
                context,
                rest.target.record.token.as_deref().unwrap_or_default(),
            ]
            .join("\0"),
        );
        let pid = super::discovery::pid(&rest.target).map_or_else(
            || format!("server-{}", &id::sha256_hex(url.as_str())[..12]),
            |pid| pid.to_string(),
        );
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

    /// A file that is old, unreadable or open to others counts as absent.
    pub fn load(&self) -> Option<SavedSession> {
        let age = std::fs::metadata(&self.path)
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .ok()?;
        let cached = Json::parse(std::fs::read_to_string(&self.path).ok()?)?;
        let is_valid = age < VALIDITY
            && !os::is_open_to_others(&self.path)
            && cached.object()?.text("scope")? == self.scope;
        cached.decode().filter(|_| is_valid)
    }

    pub fn save(&self, session: &SavedSession) {
        let cached = Object::of(session)
            .with("scope", self.scope.as_str())
            .to_json();
        // A replaced file would keep the old one's permissions.
        let _ = std::fs::remove_file(&self.path);
        let _ = files::replace(&self.path, cached.as_str().as_bytes(), files::Keep::Cache);
    }
}
