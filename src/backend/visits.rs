//! Which instance each session called last, so that it can be told when its state is gone.

use std::path::PathBuf;
use std::sync::{Mutex, Once};
use std::time::Duration;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::api::Session;
use crate::config::{Definition, Paths};
use crate::id;
use crate::os::{self, Confinement, files};
use crate::sync::{in_background, lock};

const KEPT: usize = 16_384;
const KEPT_ON_DISK: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Visits {
    /// The processes that each session has called, for each server and place.
    known: Mutex<LruCache<u64, (), FxBuildHasher>>,
    /// The key of the instance that a session called last, for each server and place.
    last: Mutex<LruCache<u64, String, FxBuildHasher>>,
    /// Where `last` is also kept for the next runtime, and this config's name there.
    folder: Option<(PathBuf, String)>,
}

impl Visits {
    /// Remembers visits for as long as this process lives.
    pub fn in_memory() -> Self {
        Self {
            known: LruCache::unbounded_with_hasher(FxBuildHasher).into(),
            last: LruCache::unbounded_with_hasher(FxBuildHasher).into(),
            folder: None,
        }
    }

    /// Remembers them in the cache too, because a session can outlive its runtime.
    pub fn lasting(paths: &Paths) -> Self {
        let mut name = paths.runtime_key();
        // A sandbox's shell is not the ordinary one, and never had its state.
        if os::is_sandboxed()
            && let Ok(confinement) = Confinement::own()
        {
            name += &confinement.name();
        }
        Self {
            folder: Some((paths.cache.join("visits"), name)),
            ..Self::in_memory()
        }
    }

    /// Notes that the process `run` of the instance `key` has answered a session, whose own
    /// definition of the server is `own`. If the session's last call there reached another process,
    /// it returns what to tell it, once.
    pub async fn note(
        &self,
        session: &Session,
        own: &Definition,
        key: &String,
        run: u64,
    ) -> Option<String> {
        let Definition { server, place, .. } = own;
        let visit = id::fingerprint((session, server, place));
        if remember(&self.known, id::fingerprint((visit, run)), ()).is_some() {
            return None;
        }
        let mut earlier = remember(&self.last, visit, key.clone());
        if let Some((folder, config)) = &self.folder
            && earlier.as_ref() != Some(key)
        {
            let path = folder.join(format!("{config}-{visit:016x}"));
            let key = key.clone();
            earlier = earlier.or(Box::pin(in_background(move || exchange(path, &key))).await);
        }
        if earlier? == *key {
            return Some(format!(
                "Server `{server}` has been started again since your last call, so any state that \
                 it held is gone."
            ));
        }
        Some(format!(
            "Server `{server}` runs with another command, folder or variables than at your last \
             call. So this is another instance, and the state from that call is not in it."
        ))
    }
}

/// Stores a value and returns the one that it replaces.
/// The oldest entry goes if there are too many.
fn remember<T>(entries: &Mutex<LruCache<u64, T, FxBuildHasher>>, key: u64, value: T) -> Option<T> {
    let mut entries = lock(entries);
    if entries.len() >= KEPT {
        entries.pop_lru();
    }
    entries.put(key, value)
}

/// Writes an instance's key to a file, and returns the one that was there.
fn exchange(path: PathBuf, key: &str) -> Option<String> {
    static PRUNED: Once = Once::new();
    PRUNED.call_once(|| files::prune(&path.with_file_name(""), |_| true, KEPT_ON_DISK, u64::MAX));
    let earlier = std::fs::read_to_string(&path).ok();
    // Without the file, only a notice after the next runtime's start is lost.
    let _ = files::replace(&path, key.as_bytes(), files::Keep::Cache);
    earlier
}
