//! The files that toolspan itself keeps for the user: versioned, owner-only and changed under a lock.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Document, Paths};
use crate::api::{Code, Result};
use crate::os::{self, files};
use crate::text;

const FORMAT_VERSION: u64 = 1;

pub trait Stored: Default + Serialize + DeserializeOwned {
    /// Such a file is refused once others can read it.
    const HOLDS_SECRETS: bool = false;

    fn path(paths: &Paths) -> PathBuf;

    fn read(paths: &Paths) -> Result<Self> {
        let path = Self::path(paths);
        let Some(document) = Document::read(&path)? else {
            return Ok(Self::default());
        };
        if Self::HOLDS_SECRETS && os::is_open_to_others(&path) {
            let error = Code::TargetSecretStoreInsecure
                .because(format!("{} can be read by other users.", path.display()));
            return Err(error.advice(format!(
                "Run `chmod 600 {}`.",
                text::shell_word(&path.to_string_lossy())
            )));
        }
        if document.value["version"] != FORMAT_VERSION {
            let error = document.error(
                &["version"],
                format!("this toolspan reads only version {FORMAT_VERSION}"),
            );
            return Err(error.advice("Upgrade toolspan, or restore the file."));
        }
        document.decode(&[], &document.value)
    }

    fn update<T>(paths: &Paths, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        #[derive(Serialize)]
        struct Versioned<S> {
            version: u64,
            #[serde(flatten)]
            stored: S,
        }
        let path = Self::path(paths);
        let _lock = files::lock("edit", &path)?;
        let mut stored = Self::read(paths)?;
        let value = change(&mut stored)?;
        let text = serde_json::to_string_pretty(&Versioned {
            version: FORMAT_VERSION,
            stored,
        });
        let text = text.map_err(|error| crate::api::Error::file("write", &path, error))?;
        files::replace(&path, (text + "\n").as_bytes(), files::Keep::Durable)?;
        Ok(value)
    }
}
