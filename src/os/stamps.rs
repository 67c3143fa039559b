//! Notices that files have changed, by comparing their metadata. This takes one `stat` for each
//! file, and no file watcher.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::id;
use crate::sync::lock;

const MOMENT: Duration = Duration::from_millis(1);

/// The state of some files at one moment. Take it before reading them, so that an edit during the
/// read is noticed later.
#[derive(Clone, Default)]
pub struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

#[derive(Clone, PartialEq, Hash)]
struct Stamp {
    modified: Option<SystemTime>,
    size: u64,
    identity: u64,
}

impl Stamps {
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut stamps = Self::default();
        for path in paths {
            stamps.add(&path);
        }
        stamps
    }

    pub fn add(&mut self, path: &Path) {
        if self.0.iter().all(|(known, _)| known != path) {
            self.0.push((path.into(), stamp(path)));
        }
    }

    /// Returns these together with `others`.
    pub fn and(mut self, others: &Self) -> Self {
        self.0.extend_from_slice(&others.0);
        self
    }

    /// Returns a number that another process gets too, if it finds the same files.
    pub fn fingerprint(&self) -> u64 {
        id::fingerprint(&self.0)
    }

    /// Whether every file is still as it was, or still absent.
    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(path, then)| stamp(path) == *then)
    }

    /// Whether a file that had contents is now empty or gone, as it briefly is while an editor
    /// saves it.
    pub fn has_emptied_file(&self) -> bool {
        let has_contents =
            |stamp: &Option<Stamp>| stamp.as_ref().is_some_and(|stamp| stamp.size > 0);
        self.0
            .iter()
            .any(|(path, then)| has_contents(then) && !has_contents(&stamp(path)))
    }
}

/// Stamps that remember when they last held, so that requests which come together share one check.
#[derive(Default)]
pub struct Generation {
    stamps: Stamps,
    checked_at: Mutex<Option<Instant>>,
}

impl Generation {
    pub fn new(stamps: Stamps) -> Self {
        Self {
            stamps,
            checked_at: Mutex::default(),
        }
    }

    /// Whether the files are unchanged, or were a moment ago.
    pub fn holds(&self) -> bool {
        self.held_after(Instant::now() - MOMENT)
    }

    /// Whether the files were unchanged at some moment after `time`.
    pub fn held_after(&self, time: Instant) -> bool {
        let mut checked_at = lock(&self.checked_at);
        if checked_at.is_some_and(|checked_at| checked_at > time) {
            return true;
        }
        let now = Instant::now();
        let holds = self.stamps.are_current();
        *checked_at = holds.then_some(now);
        holds
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    // A directory counts as changed only when another takes its place.
    if file.is_dir() {
        return Some(Stamp {
            modified: None,
            size: 0,
            identity: super::file_identity(&file),
        });
    }
    Some(Stamp {
        modified: file.modified().ok(),
        size: file.len(),
        identity: super::file_identity(&file),
    })
}
