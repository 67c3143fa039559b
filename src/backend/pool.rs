//! All instances, by their resolved definition, and the limits that they share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, watch};
use tokio_util::task::TaskTracker;

use super::instance::Instance;
use crate::api::{Code, Result};
use crate::config::{Definition, Paths};
use crate::limits;
use crate::sync::lock;

pub struct Pool {
    pub paths: Paths,
    instances: Mutex<HashMap<String, Arc<Instance>>>,
    /// Counts changes to any instance's state or tools.
    pub changes: watch::Sender<u64>,
    /// Keeps a config of hundreds of servers from starting them all in one instant.
    pub launches: Arc<Semaphore>,
    pub tasks: TaskTracker,
}

impl Pool {
    pub fn new(paths: Paths) -> Arc<Self> {
        Arc::new(Self {
            paths,
            instances: Mutex::default(),
            changes: watch::Sender::new(0),
            launches: Semaphore::new(24).into(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn instance(&self, definition: &Arc<Definition>) -> Arc<Instance> {
        let mut instances = lock(&self.instances);
        let instance = instances
            .entry(definition.key.clone())
            .or_insert_with(|| Instance::new(definition, self.changes.clone()).into());
        instance.adopt(definition);
        instance.clone()
    }

    pub fn instances_of(&self, server: &str) -> Vec<Arc<Instance>> {
        let mut found: Vec<_> = lock(&self.instances)
            .values()
            .filter(|instance| instance.server == server)
            .cloned()
            .collect();
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found
    }

    /// Makes room for one more process by stopping one that was only ever asked for its tools.
    /// One that has served calls may hold state, and is never stopped to make room.
    pub fn make_room(&self, server: &str, most_of_server: Option<usize>) -> Result<()> {
        let instances = lock(&self.instances);
        let live: Vec<_> = instances
            .values()
            .filter(|instance| instance.is_live())
            .collect();
        let own: Vec<_> = live
            .iter()
            .copied()
            .filter(|instance| instance.server == server)
            .collect();
        let (crowd, limit) = match most_of_server.filter(|most| *most > 0 && own.len() >= *most) {
            Some(most) => (own, most),
            None if live.len() >= limits::LIVE_INSTANCES => (live, limits::LIVE_INSTANCES),
            None => return Ok(()),
        };
        let spare = crowd
            .into_iter()
            .filter_map(|instance| Some((instance.spare_since()?, instance)))
            .min_by_key(|(since, _)| *since);
        let (_, spare) = spare.ok_or_else(|| {
            Code::LimitExceeded.because(format!("the limit of {limit} live instances is reached"))
        })?;
        spare.stop();
        Ok(())
    }

    /// Stops backends that have been idle too long.
    pub fn sweep(&self) {
        let mut instances = lock(&self.instances);
        instances
            .values()
            .for_each(|instance| instance.stop_if_unused());
        instances.retain(|_, instance| Arc::strong_count(instance) > 1);
    }

    pub fn live_count(&self) -> usize {
        lock(&self.instances)
            .values()
            .filter(|instance| instance.is_live())
            .count()
    }

    pub async fn shut_down(&self) {
        lock(&self.instances)
            .values()
            .for_each(|instance| instance.stop());
        self.tasks.close();
        self.tasks.wait().await;
    }
}
