//! Files as they were when something was derived from them. A `stat` each replaces a watcher.

use std::fs::{self};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use crate::sync::lock;

pub struct Stamps {
    files: Vec<(PathBuf, Option<Stamp>)>,
    /// When a run of checks began that all found no change, and how many it has had.
    run: Mutex<(Instant, u32)>,
}

type Stamp = (Option<SystemTime>, u64, u64);

impl Stamps {
    /// Take these before reading the files, so that an edit in between is noticed later.
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            files: paths
                .into_iter()
                .map(|path| (path.clone(), stamp(&path)))
                .collect(),
            run: (Instant::now(), 0).into(),
        }
    }

    pub fn add(&mut self, path: &Path) {
        if self.files.iter().all(|(known, _)| known != path) {
            self.files.push((path.into(), stamp(path)));
        }
    }

    /// Asked more than three times in a millisecond, it stops looking for the rest of that millisecond.
    pub fn are_current(&self) -> bool {
        let (mut run, now) = (lock(&self.run), Instant::now());
        if now - run.0 > Duration::from_millis(1) {
            *run = (now, 0);
        }
        let are_current = run.1 >= 3 || self.files.iter().all(|(path, then)| stamp(path) == *then);
        run.1 = if are_current { run.1 + 1 } else { 0 };
        are_current
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((
        file.modified().ok(),
        file.len(),
        super::file_identity(&file),
    ))
}
