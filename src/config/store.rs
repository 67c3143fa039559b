//! The files that toolspan itself keeps for the user. Each has a format version, is readable only
//! by its owner, and is changed under a lock.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Document, Paths};
use crate::api::{Code, Error, Result};
use crate::os::{self, files};
use crate::text;

const FORMAT_VERSION: u64 = 1;

/// The layout of a stored file: the value's own fields, after a `version`.
#[derive(Serialize)]
struct Versioned<S> {
    version: u64,
    #[serde(flatten)]
    stored: S,
}

/// A value that is kept in a JSON file of its own.
pub trait Stored: Default + Serialize + DeserializeOwned {
    /// Whether the file holds secrets. Such a file is refused if other users can read it.
    const HOLDS_SECRETS: bool = false;

    fn path(paths: &Paths) -> PathBuf;

    /// Reads the file. Returns the default value if it does not exist.
    fn read(paths: &Paths) -> Result<Self> {
        let path = Self::path(paths);
        let Some(document) = Document::read(&path)? else {
            return Ok(Self::default());
        };
        if Self::HOLDS_SECRETS && os::is_open_to_others(&path) {
            let quoted = text::shell_word(&path.to_string_lossy());
            return Err(Code::TargetSecretStoreInsecure
                .because(format!("{} can be read by other users.", path.display()))
                .advice(format!("Run `chmod 600 {quoted}`.")));
        }
        if document.value["version"] != FORMAT_VERSION {
            let reason = format!("this toolspan reads only version {FORMAT_VERSION}");
            let error = document.error(&["version"], reason);
            return Err(error.advice("Upgrade toolspan, or restore the file."));
        }
        document.decode(&[], &document.value)
    }

    /// Reads the value, lets `change` modify it, and writes it back, all under one lock. Nothing is
    /// written if `change` fails.
    fn update<T>(paths: &Paths, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = Self::path(paths);
        let _lock = files::lock("edit", &path)?;
        let mut stored = Self::read(paths)?;
        let value = change(&mut stored)?;
        let versioned = Versioned {
            version: FORMAT_VERSION,
            stored,
        };
        let mut text = serde_json::to_string_pretty(&versioned)
            .map_err(|error| Error::file("write", &path, error))?;
        text.push('\n');
        files::replace(&path, text.as_bytes(), files::Keep::Durable)?;
        Ok(value)
    }
}
