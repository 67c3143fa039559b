//! Saves images, audio and blobs, so that base64 never lands in text.

use std::io::Write;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::api::{Block, Error, Result};
use crate::cli::console;
use crate::config::Paths;
use crate::limits;
use crate::os::files;
use crate::render::result::label;

/// A backend picks from these, and so can name no path and no executable.
const ENDINGS: &[(&str, &str)] = &[
    ("image/png", "png"),
    ("image/jpeg", "jpg"),
    ("image/gif", "gif"),
    ("image/webp", "webp"),
    ("image/svg+xml", "svg"),
    ("audio/wav", "wav"),
    ("audio/mpeg", "mp3"),
    ("audio/ogg", "ogg"),
    ("video/mp4", "mp4"),
    ("application/pdf", "pdf"),
    ("application/zip", "zip"),
    ("application/gzip", "gz"),
    ("application/json", "json"),
    ("text/plain", "txt"),
];

pub struct Media {
    chosen: Option<PathBuf>,
    default: PathBuf,
}

impl Media {
    pub fn new(chosen: Option<PathBuf>, paths: &Paths) -> Self {
        Self {
            chosen,
            default: paths.cache.join("media"),
        }
    }

    /// What to print in the block's place. If the chosen folder fails, the tool has run all the same, so the default one is tried.
    pub fn save(&self, block: &Block, tool: &str) -> String {
        let label = label(block);
        let Some(encoded) = block.base64() else {
            return label;
        };
        let encoded: Vec<u8> = encoded
            .bytes()
            .filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=')
            .collect();
        let Ok(bytes) = STANDARD_NO_PAD.decode(encoded) else {
            return format!("{label} not saved: its data is not base64");
        };
        let ending = ENDINGS
            .iter()
            .find(|(kind, _)| {
                block
                    .field("mimeType")
                    .is_some_and(|own| own.starts_with(kind))
            })
            .map_or("bin", |(_, ending)| ending);
        let stem: String = tool
            .chars()
            .filter(|character| character.is_ascii_alphanumeric() || *character == '_')
            .take(40)
            .collect();
        let attempt = |folder: &PathBuf| {
            write(folder, &stem, ending, &bytes)
                .inspect_err(|error| console::note(&format!("toolspan: {error}")))
                .ok()
        };
        let saved = self.chosen.as_ref().and_then(attempt).or_else(|| {
            files::prune(
                &self.default,
                |_| true,
                limits::SAVED_AGE,
                limits::SAVED_BYTES,
            );
            attempt(&self.default)
        });
        saved.map_or_else(
            || format!("{label} not saved"),
            |path| format!("{label} {}", path.display()),
        )
    }
}

/// Never over an existing file.
fn write(folder: &PathBuf, stem: &str, ending: &str, bytes: &[u8]) -> Result<PathBuf> {
    files::create_private_dir(folder)?;
    let write = || {
        let (mut file, path) = tempfile::Builder::new()
            .prefix(&format!("{stem}-"))
            .suffix(&format!(".{ending}"))
            .tempfile_in(folder)?
            .keep()?;
        file.write_all(bytes).map(|()| path)
    };
    write().map_err(|error| Error::file("write to", folder, error))
}
