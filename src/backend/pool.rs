//! All backends, by their definition, and the limits that they share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::TaskTracker;

use super::handle::{Backend, Urgency};
use crate::api::{Code, Result};
use crate::config::{Definition, Paths, Role};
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

    /// Returns the live instances of one server.
    pub fn live_of(&self, server: &str) -> Vec<Arc<Backend>> {
        let live = lock(&self.live);
        live.iter()
            .filter(|backend| backend.server == server)
            .cloned()
            .collect()
    }

    /// Counts a backend as live. If a limit is reached, another that has no call gives way.
    pub fn admit(&self, backend: Arc<Backend>, max_instances: Option<usize>) -> Result<()> {
        let mut live = lock(&self.live);
        let is_sibling = |other: &&Arc<Backend>| {
            other.server == backend.server && other.snapshot().definition.role == Role::Serving
        };
        let siblings: Vec<_> = live.iter().filter(is_sibling).collect();
        let (mut candidates, limit) = match max_instances {
            // An entry's own limit is meant to keep further callers out, so no state gives way to
            // it.
            Some(most) if siblings.len() >= most => (
                siblings
                    .into_iter()
                    .filter(|other| !other.snapshot().holds_state())
                    .collect(),
                most,
            ),
            _ if live.len() >= limits::LIVE_INSTANCES => {
                (Vec::from_iter(live.iter()), limits::LIVE_INSTANCES)
            }
            _ => {
                live.push(backend);
                return Ok(());
            }
        };
        candidates.retain(|other| other.snapshot().idle_since.is_some());
        // One that holds no state goes first, and then the one that has been idle longest.
        let order = |other: &&Arc<Backend>| {
            let snapshot = other.snapshot();
            (snapshot.holds_state(), snapshot.idle_since)
        };
        let Some(leaver) = candidates.into_iter().min_by_key(order).cloned() else {
            return Err(Code::LimitExceeded
                .because(format!("the limit of {limit} live instances is reached")));
        };
        drop(leaver.stop(Urgency::AfterCalls));
        live.retain(|other| other.key != leaver.key);
        live.push(backend);
        Ok(())
    }

    /// Stops counting a backend as live.
    pub fn release(&self, key: &str) {
        lock(&self.live).retain(|backend| backend.key != key);
    }

    /// Stops the instances that `definition` replaces, and waits for their processes. Those are
    /// retired, or only listed the tools. They may hold files or ports that the new one needs.
    pub async fn make_way_for(&self, definition: &Definition) {
        drop(self.retiring.lock().await);
        let mut replaced = self.live_of(&definition.server);
        replaced.retain(|backend| {
            let snapshot = backend.snapshot();
            let old = &snapshot.definition;
            let is_for_same_callers =
                old.place == definition.place && old.session == definition.session;
            let only_listed = old.role == Role::Listing
                && definition.role == Role::Serving
                && snapshot.idle_since.is_some();
            backend.key != definition.key
                && ((snapshot.is_retired && is_for_same_callers) || only_listed)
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
