//! The folder of saved results and issued resource links. Replicas that share it share both.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::api::{Error, Result, Safety, Saved, ToolRef, ToolResult};
use crate::json::{Json, Object};
use crate::jsonrpc::Frame;
use crate::os::files;
use crate::{id, limits};

const HANDLE_LENGTH: usize = 6;

/// The tool that a result or link came from. Whoever cannot see it cannot have them either.
#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    pub tool: ToolRef,
    pub safety: Safety,
}

pub fn is_handle(text: &str) -> bool {
    text.strip_prefix('@').is_some_and(|name| {
        name.len() == HANDLE_LENGTH && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

pub fn new_handle() -> String {
    format!("@{}", id::random(HANDLE_LENGTH))
}

/// One owner's part of the folder.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    owner: String,
}

impl Store {
    pub(super) fn of(context: &Context<'_>) -> Self {
        let (paths, shared) = (
            &context.engine.paths,
            context.reach.settings().results_dir.clone(),
        );
        // The default folder serves every config, whose servers may share names.
        let config = if shared.is_some() {
            String::new()
        } else {
            paths.runtime_key()
        };
        Self {
            folder: shared.unwrap_or_else(|| paths.cache.join("results")),
            owner: format!("{config}\0{}", context.caller.owner),
        }
    }

    /// The owner is part of a file's name, so nobody else's handle even leads to it.
    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!(
            "{}.saved",
            &id::sha256_hex(format!("{}\0{name}", self.owner))[..32]
        ))
    }

    /// A line that describes the result, then the result.
    pub fn save(&self, issuer: &Issuer, saved: &Saved, result: &ToolResult) -> Result<()> {
        files::create_private_dir(&self.folder)?;
        self.prune(result.0.size() as u64);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            Frame::default()
                .json(&Json::of(&(issuer, saved)))
                .text("\n")
                .object(&result.0)
                .into_parts()
                .try_for_each(|part| file.write_all(&part))?;
            file.persist_noclobber(self.path(&saved.handle))
                .map(drop)
                .map_err(|failure| failure.error)
        };
        write().map_err(|error| Error::file("write to", &self.folder, error))
    }

    pub fn has(&self, handle: &str) -> bool {
        self.path(handle).exists()
    }

    pub fn load(&self, handle: &str) -> Option<(Issuer, Saved, ToolResult)> {
        let text = ByteString::from(self.read(handle)?);
        let (head, result) = text.split_once('\n')?;
        let (issuer, saved) = serde_json::from_str(head).ok()?;
        Some((
            issuer,
            saved,
            ToolResult(Object::parse(text.slice_ref(result).into_bytes())?),
        ))
    }

    pub fn note_link(&self, uri: &str, issuer: &Issuer) {
        if let Err(error) = files::replace(
            &self.path(uri),
            Json::of(issuer).as_str().as_bytes(),
            files::Keep::Cache,
        ) {
            tracing::warn!(%error, "a resource link was not noted, and cannot be followed");
        }
        // Now and then, since a result may hold many links.
        if id::random(2).starts_with("00") {
            self.prune(0);
        }
    }

    pub fn link_issuer(&self, uri: &str) -> Option<Issuer> {
        serde_json::from_str(&self.read(uri)?).ok()
    }

    fn read(&self, name: &str) -> Option<String> {
        let path = self.path(name);
        fs::metadata(&path)
            .ok()
            .filter(|file| files::age(file) < limits::SAVED_AGE)
            .and_then(|_| fs::read_to_string(path).ok())
    }

    /// Only our own files are touched, since the folder may be the user's.
    fn prune(&self, needed: u64) {
        files::prune(
            &self.folder,
            |path| path.extension().is_some_and(|ending| ending == "saved"),
            limits::SAVED_AGE,
            limits::SAVED_BYTES.saturating_sub(needed),
        );
    }
}
