//! The backends that one caller can see, and the only way to them.

use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::sync::watch;
use tokio::time::Instant;

use super::handle::{Backend, Want};
use super::pool::Pool;
use super::resolved::{Configs, Resolved, ResolvedServer};
use super::task::LISTING_AGE;
use crate::api::{Caller, Code, Error, Events, Next, Result, Selector, ServerType, State, Status};
use crate::catalog::{Catalog, Listing, Need, Rules, Server};
use crate::config::presets::{Preset, Presets};
use crate::config::store::Stored;
use crate::config::tokens::Tokens;
use crate::config::{Definition, Entry, Paths, Settings};
use crate::os::Generation;
use crate::sync::{in_background, lock};

const KEPT_VIEWS: NonZero<usize> = NonZero::new(256).unwrap();
/// A request about all servers tries a failed one again this rarely.
const RETRY_TIME: Duration = Duration::from_secs(60);

/// The backends of this process, and the views of its recent callers.
pub struct Local {
    pool: Arc<Pool>,
    configs: Arc<Configs>,
    views: Mutex<LruCache<Arc<Caller>, Arc<View>, FxBuildHasher>>,
}

impl Local {
    pub fn new(paths: Paths) -> Self {
        let pool = Pool::new(paths);
        Self {
            configs: Configs::new(pool.clone()),
            pool,
            views: LruCache::with_hasher(KEPT_VIEWS, FxBuildHasher).into(),
        }
    }

    /// Returns what `caller` can see under the files, with every edit up to `time` taken in.
    pub async fn view(&self, caller: &Arc<Caller>, time: Instant) -> Result<Arc<View>> {
        let known = lock(&self.views).get(caller).cloned();
        if let Some(view) = known
            && view.generation.held_after(time)
        {
            return Ok(view);
        }
        let resolved = Box::pin(self.configs.get(&caller.environment)).await?;
        let pool = self.pool.clone();
        let viewer = caller.clone();
        let view = Arc::new(in_background(move || View::new(pool, &resolved, &viewer)).await?);
        lock(&self.views).put(caller.clone(), view.clone());
        Ok(view)
    }

    pub fn live_count(&self) -> usize {
        self.pool.live().len()
    }

    pub async fn shut_down(&self) {
        self.pool.shut_down().await;
    }
}

/// One caller's part of the config, under one generation of the policy.
pub struct View {
    pub rules: Rules,
    pub settings: Arc<Settings>,
    /// The files that all of this was read from. It holds for as long as they are unchanged.
    pub generation: Arc<Generation>,
    pool: Arc<Pool>,
    /// The visible servers, in name order.
    servers: Vec<Arc<ResolvedServer>>,
    narrowed: Mutex<FxHashMap<String, Narrowed>>,
    /// The catalog of all servers. It is reused, so that a warm search costs nothing per server.
    whole: Mutex<Option<WholeCatalog>>,
}

/// A backend's listing, and the part of it that the view shows.
struct Narrowed {
    whole: Arc<Listing>,
    visible: Arc<Listing>,
}

struct WholeCatalog {
    catalog: Arc<Catalog>,
    /// The pool's count of changes when it was made.
    changes: u64,
    made_at: Instant,
}

impl View {
    /// Applies every restriction on the caller. This reads files, so call it off the event loop.
    fn new(pool: Arc<Pool>, resolved: &Resolved, caller: &Caller) -> Result<Self> {
        let paths = &pool.paths;
        let mut stamps = resolved.stamps.clone();
        let mut own = caller.restriction.clone();
        own.selector = own.selector.or(resolved.default_selector.clone());
        let mut restrictions = vec![caller.server_restriction.clone(), own];
        if let Some(digest) = &caller.token {
            stamps.add(&Tokens::path(paths));
            let token = Tokens::read(paths)?
                .tokens
                .into_iter()
                .find(|token| token.sha256 == *digest);
            let revoked = || {
                Code::AuthForbidden
                    .because("The token has been revoked.")
                    .command("token create NAME")
            };
            restrictions.push(token.ok_or_else(revoked)?.restriction);
        }
        let mut rules = resolved.rules.clone();
        for restriction in restrictions {
            if matches!(restriction.selector, Some(Selector::Preset(_))) {
                stamps.add(&Presets::path(paths));
            }
            rules.add_preset(&Preset::selected(restriction.selector.as_ref(), paths)?);
            rules.add_policy(&restriction.policy.checked_as_option()?);
        }
        let mut servers = resolved.servers.clone();
        servers.retain(|server| rules.shows_server(&server.config.name, &server.config.tags));
        Ok(Self {
            rules,
            settings: resolved.settings.clone(),
            generation: Generation::new(stamps).into(),
            pool,
            servers,
            narrowed: Mutex::default(),
            whole: Mutex::default(),
        })
    }

    /// Returns the entry of a visible server that is neither disabled nor broken.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let server = self.server(name)?;
        server.backend()?;
        server.config.entry.as_ref().ok()
    }

    /// Returns the caller's own backend for a server, or why there is none.
    pub fn backend(&self, name: &str) -> Result<(&Arc<Backend>, &Arc<Definition>)> {
        let Some(server) = self.server(name) else {
            return Err(Code::ServerNotFound
                .because(format!("There is no server `{name}`."))
                .next(Next::ListServers));
        };
        server.backend().ok_or_else(|| describe(server).refusal())
    }

    /// Returns the backend with this key, if it is an instance of a visible server.
    pub fn instance(&self, key: &str) -> Option<Arc<Backend>> {
        self.pool
            .get(key)
            .filter(|backend| self.entry(&backend.server).is_some())
    }

    /// Returns the caller's own backend for a server, and any that run for other environments.
    pub fn instances_of(&self, name: &str) -> Vec<Arc<Backend>> {
        let mut all = self.pool.live();
        all.retain(|backend| backend.server == name);
        if let Ok((own, _)) = self.backend(name) {
            all.push(own.clone());
        }
        all.sort_by(|a, b| a.key.cmp(&b.key));
        all.dedup_by(|a, b| a.key == b.key);
        all
    }

    /// Returns a channel that is told whenever any backend's status or tools change.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.pool.changes.subscribe()
    }

    /// Starts a server, unless it is running or backing off.
    pub async fn start(&self, name: &str) {
        if let Ok((backend, definition)) = self.backend(name) {
            backend.connect(definition).await;
        }
    }

    /// Starts every server that is no template.
    pub async fn start_all(&self) {
        let servers = self
            .servers
            .iter()
            .filter(|server| server.config.kind == ServerType::External);
        join_all(servers.map(|server| self.start(&server.config.name))).await;
    }

    /// Returns the catalog for `need`. If that names one server, it holds that one or none.
    pub async fn catalog(self: &Arc<Self>, need: Need<'_>, events: &Events) -> Arc<Catalog> {
        let Some(name) = need.server() else {
            return Box::pin(self.whole_catalog(need, events)).await;
        };
        let Some(server) = self.server(name) else {
            return Catalog::new(Vec::new()).into();
        };
        if let Some((backend, definition)) = server.backend() {
            find_tools(backend, definition, need, events).await;
        }
        self.narrow(vec![describe(server)]).await
    }

    async fn whole_catalog(self: &Arc<Self>, need: Need<'_>, events: &Events) -> Arc<Catalog> {
        let want = match need {
            Need::Names => {
                let states = self
                    .servers
                    .iter()
                    .map(|server| Server::of_state(describe(server).state));
                return Catalog::new(states.collect()).into();
            }
            Need::Known => Want::CachedTools,
            // Trying a failed server again here would show it as loading for ever.
            Need::States => Want::Tools {
                retry_after: Duration::MAX,
            },
            _ => Want::Tools {
                retry_after: RETRY_TIME,
            },
        };
        if let Some(whole) = &*lock(&self.whole)
            && whole.changes == *self.pool.changes.borrow()
            && whole.made_at.elapsed() < LISTING_AGE / 4
        {
            return whole.catalog.clone();
        }
        let backends: Vec<_> = self
            .servers
            .iter()
            .filter_map(|server| server.backend())
            .collect();
        join_all(
            backends
                .iter()
                .map(|(backend, definition)| backend.want(want, definition)),
        )
        .await;
        let needs_everything = matches!(need, Need::Everything);
        if needs_everything {
            for (backend, _) in backends {
                backend.listed(events).await;
            }
        }
        let changes = *self.pool.changes.borrow();
        let catalog = self
            .narrow(self.servers.iter().map(|server| describe(server)).collect())
            .await;
        if needs_everything {
            *lock(&self.whole) = Some(WholeCatalog {
                catalog: catalog.clone(),
                changes,
                made_at: Instant::now(),
            });
        }
        catalog
    }

    /// Replaces each server's listing by its visible part, and makes a catalog of them.
    async fn narrow(self: &Arc<Self>, mut servers: Vec<Server>) -> Arc<Catalog> {
        let mut unknown = Vec::new();
        for (at, server) in servers.iter_mut().enumerate() {
            let Some(whole) = server.listing.take() else {
                continue;
            };
            match lock(&self.narrowed).get(server.name()) {
                Some(known) if Arc::ptr_eq(&known.whole, &whole) => {
                    server.listing = Some(known.visible.clone())
                }
                _ => unknown.push((at, whole)),
            }
        }
        if unknown.is_empty() {
            return Catalog::new(servers).into();
        }
        let view = self.clone();
        in_background(move || {
            for (at, whole) in unknown {
                let name = servers[at].name().to_owned();
                let entry = view
                    .entry(&name)
                    .expect("a server with a listing has an entry");
                let visible = Arc::new(view.rules.narrow(&name, &whole, entry));
                servers[at].listing = Some(visible.clone());
                let _replaced = lock(&view.narrowed).insert(name, Narrowed { whole, visible });
            }
            Catalog::new(servers).into()
        })
        .await
    }

    fn server(&self, name: &str) -> Option<&ResolvedServer> {
        let at = self
            .servers
            .binary_search_by(|server| server.config.name.as_str().cmp(name));
        Some(&self.servers[at.ok()?])
    }
}

/// Has one backend get the tools that `need` names, and waits for a listing that is on its way.
async fn find_tools(
    backend: &Backend,
    definition: &Arc<Definition>,
    need: Need<'_>,
    events: &Events,
) {
    let status = backend.snapshot().status;
    if !matches!(need, Need::Call(_)) {
        if !backend.snapshot().has_settled_listing {
            let retry_after = Duration::ZERO;
            backend.want(Want::Tools { retry_after }, definition).await;
        }
    } else if status != Status::Connected {
        if status == Status::Idle {
            backend.connect(definition).await;
        }
        // A call has its own limit on waiting for a start.
        return;
    }
    let listing = backend.snapshot().listing.clone();
    if let (Some(tool), Some(listing)) = (need.tool(), listing)
        && listing.tools.get(&tool.tool).is_none()
    {
        backend.want(Want::NewerTools, definition).await;
    }
    backend.listed(events).await;
}

/// Describes a server as it is now, with its whole listing.
fn describe(server: &ResolvedServer) -> Server {
    let (status, cause, listing) = match (server.backend(), &server.definition) {
        (Some((backend, _)), _) => {
            let snapshot = backend.snapshot();
            (
                snapshot.status,
                snapshot.error.clone(),
                snapshot.listing.clone(),
            )
        }
        (None, Err(error)) => (
            Status::Failed,
            Some(Error {
                code: Code::ServerUnavailable,
                ..error.clone()
            }),
            None,
        ),
        (None, Ok(_)) => (Status::Disabled, None, None),
    };
    let config = &server.config;
    let state = State {
        server: config.name.clone(),
        r#type: config.kind,
        status,
        available: status == Status::Connected || (status == Status::Idle && listing.is_some()),
        load_tracked: config.kind == ServerType::External && status != Status::Disabled,
        error: cause.as_ref().map(|cause| cause.message.clone()),
    };
    Server {
        state,
        tags: config.tags.clone(),
        listing,
        reported: None,
        cause,
    }
}
