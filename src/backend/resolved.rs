//! The config as it resolves for each environment, and what its edits mean for running backends.

use std::collections::HashSet;
use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lru::LruCache;
use tokio::time::{Instant, sleep};

use super::files::ConfigFiles;
use super::handle::{Backend, Command};
use super::pool::Pool;
use super::task;
use crate::api::{Environment, Result, Selector};
use crate::catalog::Rules;
use crate::config::project::{self, Rc};
use crate::config::{self, Definition, Resolver, Settings};
use crate::os::Stamps;
use crate::sync::{in_background, lock};

const KEPT_ENVIRONMENTS: NonZero<usize> = NonZero::new(64).unwrap();
/// How long a request waits for a file that has become empty, as it does while an editor saves it.
const SAVING_TIME: Duration = Duration::from_millis(500);
/// How long a backend outlives the removal or change of its entry.
const GRACE_AFTER_EDIT: Duration = Duration::from_secs(10);
/// How long it outlives a mistake in its entry, or an empty file. Those are likely to be mended.
const GRACE_AFTER_MISTAKE: Duration = Duration::from_secs(300);

/// The whole config with one environment's variables filled in, before any selector narrows it.
pub struct Resolved {
    /// The files that it was read from.
    pub stamps: Stamps,
    /// Those of them that entries were filled in from, such as `.env`.
    value_stamps: Stamps,
    pub settings: Arc<Settings>,
    /// The policies of the config and of the project.
    pub rules: Rules,
    pub default_selector: Option<Selector>,
    /// In name order.
    pub servers: Vec<Arc<ResolvedServer>>,
}

#[derive(Clone)]
pub struct ResolvedServer {
    pub config: Arc<config::Server>,
    /// What to run. It is `None` for a disabled server, and an error for a broken entry.
    pub definition: Result<Option<Arc<Definition>>>,
    backend: Option<Arc<Backend>>,
}

impl ResolvedServer {
    /// Fills in an entry, and finds or makes its backend.
    fn new(config: &Arc<config::Server>, resolver: &mut Resolver, pool: &Arc<Pool>) -> Self {
        let definition = resolver
            .resolve(config)
            .map(|definition| definition.map(Arc::new));
        let backend = match &definition {
            Ok(Some(definition)) => Some(task::backend_for(pool, definition)),
            _ => None,
        };
        Self {
            config: config.clone(),
            definition,
            backend,
        }
    }

    /// Returns its backend, and the definition to start that with, unless it is disabled or broken.
    pub fn backend(&self) -> Option<(&Arc<Backend>, &Arc<Definition>)> {
        Some((
            self.backend.as_ref()?,
            self.definition.as_ref().ok()?.as_ref()?,
        ))
    }
}

impl Resolved {
    /// Reads and resolves the files. This is slow, so call it off the event loop.
    /// What is unchanged since `old` is taken from there, because every caller waits for an edit.
    fn read(environment: &Environment, configs: &Configs, old: Option<&Self>) -> Result<Self> {
        let paths = &configs.pool.paths;
        let files = configs.files(environment.project.as_deref())?;
        let message_limit = files.settings.message_limit();
        let mut unchanged = None;
        let mut value_stamps = Stamps::of(
            environment
                .project
                .iter()
                .map(|root| root.join(project::RC_FILE)),
        );
        if let Some(old) = old
            && old.settings.message_limit() == message_limit
            && old.value_stamps.are_current()
        {
            unchanged = Some(old);
            value_stamps = old.value_stamps.clone();
        }
        let rc = Rc::read(environment)?;
        let dotenv = paths.beside_config(".env");
        let mut resolver = Resolver::new(
            environment,
            &dotenv,
            rc.context(environment),
            message_limit,
            value_stamps,
        )?;
        let mut servers = Vec::new();
        for config in &files.servers {
            let known = unchanged.and_then(|old| old.server(&config.name));
            let server = match known {
                Some(known) if known.backend.is_some() && known.config.is_same_as(config) => {
                    ResolvedServer {
                        config: config.clone(),
                        ..known.clone()
                    }
                }
                _ => ResolvedServer::new(config, &mut resolver, &configs.pool),
            };
            servers.push(Arc::new(server));
        }
        Ok(Self {
            stamps: files.stamps.clone().and(&resolver.stamps),
            value_stamps: resolver.stamps,
            settings: files.settings.clone(),
            rules: files.rules.clone(),
            default_selector: rc.selector(),
            servers,
        })
    }

    fn backends(&self) -> impl Iterator<Item = (&Arc<Backend>, &Arc<Definition>)> {
        self.servers.iter().filter_map(|server| server.backend())
    }

    fn server(&self, name: &str) -> Option<&ResolvedServer> {
        let at = self
            .servers
            .binary_search_by(|server| server.config.name.as_str().cmp(name));
        Some(&self.servers[at.ok()?])
    }
}

/// The resolved configs of the environments that made requests last.
pub struct Configs {
    pool: Arc<Pool>,
    slots: Mutex<LruCache<Arc<Environment>, Arc<Slot>>>,
    /// The files that were parsed last. After an edit, all of a project's callers need the same.
    files: Mutex<Option<Arc<ConfigFiles>>>,
    /// The backends that some environment's config has stopped describing, each with its grace.
    dropped: Mutex<Vec<(Arc<Backend>, Duration)>>,
}

/// One environment's place in [`Configs`].
struct Slot {
    environment: Arc<Environment>,
    /// The last config that could be read.
    latest: Mutex<Option<Arc<Resolved>>>,
    /// Held while the files are read, so that requests which come together share one reading.
    /// It holds since when a file has been empty, if one is.
    reading: tokio::sync::Mutex<Option<Instant>>,
}

impl Configs {
    pub fn new(pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self {
            pool,
            slots: LruCache::new(KEPT_ENVIRONMENTS).into(),
            files: Mutex::default(),
            dropped: Mutex::default(),
        })
    }

    /// Returns the config as the files have it now.
    pub async fn get(self: &Arc<Self>, environment: &Arc<Environment>) -> Result<Arc<Resolved>> {
        let new_slot = || {
            Arc::new(Slot {
                environment: environment.clone(),
                latest: Mutex::default(),
                reading: Default::default(),
            })
        };
        let slot = lock(&self.slots)
            .get_or_insert(environment.clone(), new_slot)
            .clone();
        let resolved = self.refresh(&slot).await;
        if !lock(&self.dropped).is_empty() {
            tokio::spawn(self.clone().retire_dropped());
        }
        resolved
    }

    async fn refresh(self: &Arc<Self>, slot: &Slot) -> Result<Arc<Resolved>> {
        let mut emptied_at = slot.reading.lock().await;
        let old = lock(&slot.latest).clone();
        if let Some(old) = &old {
            if old.stamps.are_current() {
                return Ok(old.clone());
            }
            while old.stamps.has_emptied_file()
                && emptied_at.get_or_insert_with(Instant::now).elapsed() < SAVING_TIME
            {
                sleep(Duration::from_millis(5)).await;
            }
        }
        let environment = slot.environment.clone();
        let configs = self.clone();
        let earlier = old.clone();
        let read = move || Resolved::read(&environment, &configs, earlier.as_deref());
        let new = Arc::new(in_background(read).await?);
        *emptied_at = None;
        *lock(&slot.latest) = Some(new.clone());
        for (backend, definition) in new.backends() {
            let earlier = old
                .as_ref()
                .and_then(|old| old.server(&backend.server)?.backend());
            if earlier.is_none_or(|(_, earlier)| !Arc::ptr_eq(earlier, definition)) {
                backend.tell(Command::Describe(definition.clone()));
            }
        }
        if let Some(old) = old {
            self.note_dropped(&old, &new);
        }
        Ok(new)
    }

    /// Returns the parsed files of a project. This is slow, so call it off the event loop.
    fn files(&self, project: Option<&Path>) -> Result<Arc<ConfigFiles>> {
        let mut last = lock(&self.files);
        if let Some(last) = &*last
            && last.project.as_deref() == project
            && last.stamps.are_current()
        {
            return Ok(last.clone());
        }
        Ok(last
            .insert(ConfigFiles::read(&self.pool.paths, project)?.into())
            .clone())
    }

    /// Notes the backends that `old` describes and `new` does not, and tells their successors.
    fn note_dropped(&self, old: &Resolved, new: &Resolved) {
        let is_file_empty = old.stamps.has_emptied_file();
        for (backend, _) in old.backends() {
            let server = new.server(&backend.server);
            if let Some((successor, _)) = server.and_then(ResolvedServer::backend) {
                if successor.key == backend.key {
                    continue;
                }
                if backend.snapshot().has_had_state {
                    successor.tell(Command::Succeed);
                }
            }
            let is_mistake =
                is_file_empty || server.is_some_and(|server| server.definition.is_err());
            let grace = if is_mistake {
                GRACE_AFTER_MISTAKE
            } else {
                GRACE_AFTER_EDIT
            };
            lock(&self.dropped).push((backend.clone(), grace));
        }
    }

    /// Retires the dropped backends that no other environment describes. That is only known once
    /// all have read their files again, so it runs apart from the request that noticed the edit.
    async fn retire_dropped(self: Arc<Self>) {
        let _retiring = self.pool.retiring.lock().await;
        if lock(&self.dropped).is_empty() {
            return;
        }
        for slot in self.all_slots() {
            let _ = self.refresh(&slot).await;
        }
        let configs: Vec<_> = self
            .all_slots()
            .iter()
            .filter_map(|slot| lock(&slot.latest).clone())
            .collect();
        let backends = configs.iter().flat_map(|config| config.backends());
        let described: HashSet<_> = backends
            .map(|(backend, _)| Arc::as_ptr(backend).addr())
            .collect();
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        for (backend, grace) in dropped {
            if !described.contains(&Arc::as_ptr(&backend).addr()) {
                backend.tell(Command::Retire(grace));
            }
        }
        // Let the tasks publish that, before a successor looks for the backends that it replaces.
        tokio::task::yield_now().await;
    }

    fn all_slots(&self) -> Vec<Arc<Slot>> {
        lock(&self.slots)
            .iter()
            .map(|(_, slot)| slot.clone())
            .collect()
    }
}
