//! The backends that this process runs.

mod cache;
mod instance;
mod pool;
mod roster;
mod view;

use std::sync::{Arc, Mutex};

use pool::Pool;
use roster::Roster;
pub use roster::no_config;
pub use view::View;

use crate::api::{Caller, Environment, Result};
use crate::config::Paths;
use crate::sync::lock;

/// How many callers' resolved configs are kept.
const ROSTERS: usize = 64;

pub struct Local {
    pub pool: Arc<Pool>,
    /// Most recently used first.
    rosters: Mutex<Vec<Arc<Roster>>>,
}

impl Local {
    pub fn new(paths: Paths) -> Self {
        Self {
            pool: Pool::new(paths),
            rosters: Mutex::default(),
        }
    }

    pub fn view(&self, caller: &Caller) -> Result<Arc<View>> {
        self.roster(&caller.environment)?.view(caller, &self.pool)
    }

    fn roster(&self, environment: &Arc<Environment>) -> Result<Arc<Roster>> {
        let mut rosters = lock(&self.rosters);
        if let Some(at) = rosters
            .iter()
            .position(|roster| roster.environment == *environment)
        {
            rosters[..=at].rotate_right(1);
            if rosters[0].is_current() {
                return Ok(rosters[0].clone());
            }
        }
        let roster = Arc::new(Roster::resolve(environment, &self.pool)?);
        // The other callers' files may have changed too. Only when all are resolved again is it
        // known which instances nobody describes any more.
        let outdated: Vec<_> = rosters
            .extract_if(.., |old| {
                old.environment == *environment || !old.is_current()
            })
            .collect();
        let others = outdated
            .iter()
            .filter(|old| old.environment != *environment);
        rosters.extend(others.map(|old| {
            Roster::resolve(&old.environment, &self.pool).map_or_else(|_| old.clone(), Arc::new)
        }));
        rosters.insert(0, roster.clone());
        if !outdated.is_empty() {
            let wanted: std::collections::HashSet<_> = rosters
                .iter()
                .flat_map(|roster| roster.instances())
                .map(|instance| &instance.key)
                .collect();
            for old in &outdated {
                let new = rosters
                    .iter()
                    .find(|new| new.environment == old.environment);
                for instance in old
                    .instances()
                    .filter(|instance| !wanted.contains(&instance.key))
                {
                    instance.retire(new.and_then(|new| {
                        new.instances()
                            .find(|other| other.server == instance.server)
                    }));
                }
            }
        }
        rosters.truncate(ROSTERS);
        Ok(roster)
    }
}
