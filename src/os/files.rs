//! Reading and writing the files that people and toolspan keep.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use crate::api::{Code, Error, Result};
use crate::id;

/// The text of a file, or nothing if there is none. A byte order mark is honoured and removed.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(Error::file("read", path, error)),
    };
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors || text.contains('\0') {
        let line = text
            .split(['\u{fffd}', '\0'])
            .next()
            .unwrap_or_default()
            .split('\n')
            .count();
        let message = format!("{} line {line} is not UTF-8 text.", path.display());
        return Err(Code::ConfigInvalid
            .because(message)
            .advice("Save the file as UTF-8."));
    }
    Ok(Some(text.into_owned()))
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    super::private_dir_builder()
        .recursive(true)
        .create(path)
        .map_err(|error| Error::file("create", path, error))
}

/// Whether a write must survive a power cut. A cache need not wait for the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Durable,
    Cache,
}

/// Replaces a file in one step, through any symlink. It keeps its permissions; a new one is its owner's alone.
pub fn replace(path: &Path, contents: &[u8], keep: Keep) -> Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let directory = path.parent().unwrap_or(Path::new("."));
    create_private_dir(directory)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(contents)?;
        if let Ok(old) = fs::metadata(&path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        if keep == Keep::Durable {
            file.as_file().sync_all()?;
        }
        file.persist(&path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    write().map_err(|error| Error::file("write", &path, error))
}

/// Opens the lock that stands for `name`. Locks live apart, so that none litters a user's folder.
pub fn lock_file(name: &str) -> Result<File> {
    let path = super::runtime_dir()?.join(format!("{name}.lock"));
    File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(|error| Error::file("open", &path, error))
}

/// Waits until no other process is doing `activity` to `path`. Dropping the file unlocks it.
pub fn lock(activity: &str, path: &Path) -> Result<File> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    // The name alone, since the folder may not exist yet and so has no one spelling.
    let name = id::stable_name(&[path.file_name().unwrap_or_default().as_encoded_bytes()]);
    let file = lock_file(&format!("{activity}-{name}"))?;
    file.lock()
        .map_err(|error| Error::file("lock", &path, error))?;
    Ok(file)
}

/// Rewrites a text file under a lock, keeping its byte order mark. Returns whether it changed.
pub fn edit(path: &Path, change: impl FnOnce(Option<&str>) -> Result<String>) -> Result<bool> {
    let _lock = lock("edit", path)?;
    let old = read_text(path)?;
    let new = change(old.as_deref())?;
    if old.as_ref() == Some(&new) {
        return Ok(false);
    }
    let had_mark = fs::read(path).is_ok_and(|bytes| bytes.starts_with("\u{feff}".as_bytes()));
    replace(
        path,
        format!("{}{new}", if had_mark { "\u{feff}" } else { "" }).as_bytes(),
        Keep::Durable,
    )?;
    Ok(true)
}

pub fn age(file: &fs::Metadata) -> Duration {
    file.modified()
        .ok()
        .and_then(|at| at.elapsed().ok())
        .unwrap_or_default()
}

/// Removes the chosen files of a folder that are too old, then the oldest until the rest fit.
pub fn prune(
    folder: &Path,
    is_chosen: impl Fn(&Path) -> bool,
    most_age: Duration,
    most_bytes: u64,
) {
    const MOST_FILES: usize = 10_000;
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| is_chosen(&entry.path()));
    let mut files: Vec<_> = entries
        .filter_map(|entry| {
            entry
                .metadata()
                .ok()
                .map(|file| (age(&file), file.len(), entry.path()))
        })
        .collect();
    files.sort();
    let mut total = 0;
    for (count, (age, size, path)) in files.into_iter().enumerate() {
        total += size;
        if age >= most_age || total > most_bytes || count >= MOST_FILES {
            let _ = fs::remove_file(path);
        }
    }
}
