//! All backends, by their definition, and the limits that they share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::TaskTracker;

use super::handle::{Backend, Urgency};
use crate::api::{Code, Result};
use crate::config::{Definition, Paths};
use crate::limits;
use crate::sync::lock;

pub struct Pool {
    pub paths: Paths,
    /// Counts the changes to any backend's status or tools.
    pub changes: watch::Sender<u64>,
    /// Keeps a config of hundreds of servers from starting them all in one instant.
    pub launches: Arc<Semaphore>,
    /// Keeps such a config from reading its cached catalogs on hundreds of threads.
    pub cache_reads: Semaphore,
    /// Held while it is being worked out which backends an edit of the config has retired.
    pub retiring: tokio::sync::Mutex<()>,
    /// The processes that are being stopped. It is closed when the pool shuts down.
    pub stopping: TaskTracker,
    all: Mutex<HashMap<String, Weak<Backend>>>,
    /// The backends that are starting or connected. This keeps their tasks alive.
    live: Mutex<Vec<Arc<Backend>>>,
}

impl Pool {
    pub fn new(paths: Paths) -> Arc<Self> {
        Arc::new(Self {
            paths,
            changes: watch::Sender::new(0),
            launches: Semaphore::new(24).into(),
            cache_reads: Semaphore::new(2),
            retiring: Default::default(),
            stopping: TaskTracker::new(),
            all: Mutex::default(),
            live: Mutex::default(),
        })
    }

    pub fn get(&self, key: &str) -> Option<Arc<Backend>> {
        lock(&self.all).get(key)?.upgrade()
    }

    /// Returns the backend with this key, which `spawn` makes if there is none.
    pub fn get_or_spawn(&self, key: &str, spawn: impl FnOnce() -> Arc<Backend>) -> Arc<Backend> {
        let mut all = lock(&self.all);
        if let Some(known) = all.get(key).and_then(Weak::upgrade) {
            return known;
        }
        let backend = spawn();
        all.insert(key.into(), Arc::downgrade(&backend));
        backend
    }

    /// Removes the entry of a backend whose task has ended, unless a new one has taken its place.
    pub fn forget(&self, key: &str) {
        let mut all = lock(&self.all);
        if all.get(key).is_some_and(|known| known.upgrade().is_none()) {
            all.remove(key);
        }
    }

    pub fn live(&self) -> Vec<Arc<Backend>> {
        lock(&self.live).clone()
    }

    /// Counts a backend as live, and makes room for it if a limit is reached.
    ///
    /// Only a backend that has served no call is stopped for that, because any other may hold
    /// state.
    pub fn admit(&self, backend: Arc<Backend>, max_instances: Option<usize>) -> Result<()> {
        let mut live = lock(&self.live);
        let siblings: Vec<_> = live
            .iter()
            .filter(|other| other.server == backend.server)
            .collect();
        let crowd = match max_instances {
            Some(most) if siblings.len() >= most => Some((siblings, most)),
            _ if live.len() >= limits::LIVE_INSTANCES => {
                Some((live.iter().collect(), limits::LIVE_INSTANCES))
            }
            _ => None,
        };
        if let Some((crowd, limit)) = crowd {
            let spares = crowd
                .into_iter()
                .filter(|other| other.snapshot().spare_since.is_some());
            let Some(spare) = spares
                .min_by_key(|other| other.snapshot().spare_since)
                .cloned()
            else {
                return Err(Code::LimitExceeded
                    .because(format!("the limit of {limit} live instances is reached")));
            };
            drop(spare.stop(Urgency::AfterCalls));
            live.retain(|other| other.key != spare.key);
        }
        live.push(backend);
        Ok(())
    }

    /// Stops counting a backend as live.
    pub fn release(&self, key: &str) {
        lock(&self.live).retain(|backend| backend.key != key);
    }

    /// Stops the retired instances that `definition` replaces, and waits for their processes.
    /// They may hold files or ports that the new one needs.
    pub async fn make_way_for(&self, definition: &Definition) {
        drop(self.retiring.lock().await);
        let mut replaced = self.live();
        replaced.retain(|backend| {
            let snapshot = backend.snapshot();
            snapshot.is_retired
                && backend.server == definition.server
                && snapshot.definition.directory() == definition.directory()
        });
        join_all(
            replaced
                .iter()
                .map(|backend| backend.stop(Urgency::AfterCalls)),
        )
        .await;
    }

    /// Stops every backend, and starts no more.
    pub async fn shut_down(&self) {
        self.stopping.close();
        let all: Vec<_> = lock(&self.all).values().filter_map(Weak::upgrade).collect();
        join_all(all.iter().map(|backend| backend.stop(Urgency::Now))).await;
        self.stopping.wait().await;
    }
}
