//! The folder of saved results and issued resource links. Replicas that share it share both.
//!
//! Each owner has a quota of its own for results, and another for links. Everything here touches
//! the disk, so call it off the event loop.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};

use super::context::Context;
use crate::api::{Error, Result, Safety, Saved, ToolRef, ToolResult};
use crate::json::{Json, Object};
use crate::jsonrpc::Frame;
use crate::os::{self, files};
use crate::{id, limits};

const HANDLE_LENGTH: usize = 6;
const RESULT_ENDING: &str = "saved";
const LINKS_ENDING: &str = "links";

/// The tool that a result or a link came from. Whoever cannot see it cannot have them either.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Issuer {
    pub tool: ToolRef,
    pub safety: Safety,
}

/// Where a resource link came from.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct LinkSource {
    pub issuer: Issuer,
    /// The key of the backend. A remote's results have none.
    pub instance: Option<String>,
}

/// The links of one result, which take one line of their owner's file.
#[derive(Serialize, Deserialize)]
struct Links {
    source: LinkSource,
    issued_at: SystemTime,
    uris: Vec<String>,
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
pub struct Store {
    folder: PathBuf,
    /// Begins the name of each of the owner's files, so nobody else's handle even leads to one.
    prefix: String,
}

impl Store {
    pub fn of(context: &Context) -> Self {
        let paths = &context.shared.paths;
        let owner = context.caller.owner.as_bytes();
        match &context.settings().results_dir {
            Some(folder) => Self {
                folder: folder.clone(),
                prefix: id::stable_name(&[owner]),
            },
            // The default folder serves every config, and their servers may share names.
            None => Self {
                folder: paths.cache.join("results"),
                prefix: id::stable_name(&[paths.runtime_key().as_bytes(), owner]),
            },
        }
    }

    /// Writes a line that describes the result, and then the result.
    pub fn save(&self, issuer: &Issuer, saved: &Saved, result: &ToolResult) -> Result<()> {
        files::create_private_dir(&self.folder)?;
        self.make_room(result.0.size() as u64);
        let contents = Frame::default()
            .json(&Json::of(&(issuer, saved)))
            .text("\n")
            .object(&result.0);
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            for part in contents.into_parts() {
                file.write_all(&part)?;
            }
            file.persist_noclobber(self.result_path(&saved.handle))?;
            Ok(())
        };
        write().map_err(|error| Error::file("write to", &self.folder, error))
    }

    pub fn has(&self, handle: &str) -> bool {
        self.result_path(handle).exists()
    }

    /// Returns a saved result, unless it is missing or has expired.
    pub fn load(&self, handle: &str) -> Option<(Issuer, Saved, ToolResult)> {
        let path = self.result_path(handle);
        if files::age(&fs::metadata(&path).ok()?) >= limits::SAVED_AGE {
            return None;
        }
        let text = ByteString::from(fs::read_to_string(path).ok()?);
        let (head, result) = text.split_once('\n')?;
        let (issuer, saved) = serde_json::from_str(head).ok()?;
        Some((
            issuer,
            saved,
            ToolResult(Object::parse(text.slice_ref(result).into_bytes())?),
        ))
    }

    /// Appends a result's links to the owner's file. A full file becomes the older of two.
    pub fn note_links(&self, source: LinkSource, uris: Vec<String>) -> Result<()> {
        if uris.is_empty() {
            return Ok(());
        }
        files::create_private_dir(&self.folder)?;
        let [newer, older] = self.link_paths();
        if fs::metadata(&newer).is_ok_and(|file| file.len() >= limits::LINK_BYTES / 2) {
            let _ = fs::rename(&newer, older);
        }
        let line = format!(
            "{}\n",
            Json::of(&Links {
                source,
                issued_at: SystemTime::now(),
                uris
            })
        );
        let file = os::owner_only(File::options().create(true).append(true)).open(&newer);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .map_err(|error| Error::file("write", &newer, error))
    }

    /// Returns everyone who has issued this link, the latest first.
    pub fn sources_of_link(&self, uri: &str) -> Vec<LinkSource> {
        let quoted = Json::of(uri);
        let mut sources = Vec::new();
        for path in self.link_paths() {
            let text = fs::read_to_string(path).unwrap_or_default();
            for line in text
                .lines()
                .rev()
                .filter(|line| line.contains(quoted.as_str()))
            {
                let Ok(links) = serde_json::from_str::<Links>(line) else {
                    continue;
                };
                let is_fresh = links.issued_at.elapsed().unwrap_or_default() < limits::SAVED_AGE;
                if is_fresh
                    && links.uris.iter().any(|issued| issued == uri)
                    && !sources.contains(&links.source)
                {
                    sources.push(links.source);
                }
            }
        }
        sources
    }

    fn result_path(&self, handle: &str) -> PathBuf {
        let name = id::stable_name(&[handle.as_bytes()]);
        self.folder
            .join(format!("{}-{name}.{RESULT_ENDING}", self.prefix))
    }

    fn link_paths(&self) -> [PathBuf; 2] {
        ["newer", "older"].map(|age| {
            self.folder
                .join(format!("{}-{age}.{LINKS_ENDING}", self.prefix))
        })
    }

    /// Removes the owner's oldest results until `needed` more bytes fit, and anybody's expired
    /// files.
    /// Only our own kinds of file are touched, because the folder may be the user's.
    fn make_room(&self, needed: u64) {
        let has_ending =
            |path: &Path, ending: &str| path.extension().is_some_and(|own| own == ending);
        let is_own_result = |path: &Path| {
            has_ending(path, RESULT_ENDING)
                && path
                    .file_name()
                    .is_some_and(|name| name.to_string_lossy().starts_with(&self.prefix))
        };
        files::prune(
            &self.folder,
            is_own_result,
            limits::SAVED_AGE,
            limits::SAVED_BYTES.saturating_sub(needed),
        );
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_ours = has_ending(&path, RESULT_ENDING) || has_ending(&path, LINKS_ENDING);
            if is_ours
                && !is_own_result(&path)
                && entry
                    .metadata()
                    .is_ok_and(|file| files::age(&file) >= limits::SAVED_AGE)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}
