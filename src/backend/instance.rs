//! One backend instance, and the phases of its life.

mod supervisor;
mod usage;

use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
pub use usage::InFlight;
use usage::Usage;

use super::cache;
use super::pool::Pool;
use crate::api::{Code, Error, InstanceRow, Status};
use crate::catalog::Listing;
use crate::client::{Connection, Log, Route};
use crate::config::{Definition, Launch, Paths};
use crate::sync::lock;

/// How long after a start a request waits for a catalog that is not known yet.
const LISTING_WAIT: Duration = Duration::from_secs(5);

pub struct Instance {
    pub key: String,
    pub server: String,
    pub log: Arc<Log>,
    state: watch::Sender<State>,
    usage: Mutex<Usage>,
    changes: watch::Sender<u64>,
    cache_read: Once,
    relist: Notify,
    /// Held for the life of a process, so that a new one waits until the old has let go of its files and ports.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub enum Phase {
    Idle,
    /// Waiting for its turn to start.
    Queued,
    Starting {
        since: Instant,
    },
    Ready(Arc<Connection>),
    Failed {
        error: Error,
        at: Instant,
    },
    /// It is this very toolspan.
    Skipped,
}

pub struct State {
    pub phase: Phase,
    pub listing: Option<Arc<Listing>>,
    listed_at: Instant,
    is_relisting: bool,
    route: Option<Route>,
    /// The newest one. Those with the same key differ only in timeouts and ambient variables.
    definition: Arc<Definition>,
    /// Ends the current run.
    stop: CancellationToken,
}

impl Instance {
    pub fn new(definition: &Arc<Definition>, changes: watch::Sender<u64>) -> Self {
        let state = State {
            phase: Phase::Idle,
            listing: None,
            listed_at: Instant::now(),
            is_relisting: false,
            route: None,
            definition: definition.clone(),
            stop: CancellationToken::new(),
        };
        Self {
            key: definition.key.clone(),
            server: definition.server.clone(),
            log: Arc::default(),
            state: watch::Sender::new(state),
            usage: Usage::new().into(),
            changes,
            cache_read: Once::new(),
            relist: Notify::new(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    pub fn id(&self) -> &str {
        &self.key[..8]
    }

    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.state().definition.clone()
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.changes.send_modify(|count| *count += 1);
    }

    pub fn adopt(&self, definition: &Arc<Definition>) {
        self.state
            .send_modify(|state| state.definition = definition.clone());
        lock(&self.usage).is_retired = false;
    }

    pub fn read_cache(&self, paths: &Paths) {
        self.cache_read.call_once(|| {
            let definition = self.definition();
            if let Some((listing, route)) = cache::load(paths, &definition) {
                self.update(|state| {
                    (state.listing, state.route) = (Some(listing.into()), Some(route))
                });
            }
        });
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state().phase, Phase::Starting { .. } | Phase::Ready(_))
    }

    /// Starts it if it is idle, or if it failed at least `rest` ago and its back-off has passed.
    pub fn start(
        self: &Arc<Self>,
        pool: &Arc<Pool>,
        definition: &Arc<Definition>,
        most_instances: Option<usize>,
        rest: Duration,
    ) {
        let may_start = match &self.state().phase {
            Phase::Idle => true,
            // A login may have happened at any moment.
            Phase::Failed { error, at } if error.code == Code::ServerAwaitingOauth => {
                at.elapsed() >= rest
            }
            Phase::Failed { at, .. } => at.elapsed() >= rest.max(self.back_off()),
            Phase::Ready(connection) => connection.is_closed(),
            Phase::Queued | Phase::Starting { .. } | Phase::Skipped => false,
        };
        if may_start && !pool.tasks.is_closed() {
            self.read_cache(&pool.paths);
            self.stop();
            let stop = CancellationToken::new();
            self.update(|state| {
                (state.phase, state.definition, state.stop) =
                    (Phase::Queued, definition.clone(), stop.clone())
            });
            pool.tasks.spawn(supervisor::run(
                self.clone(),
                pool.clone(),
                definition.clone(),
                most_instances,
                stop,
            ));
        }
    }

    pub fn stop(&self) {
        self.state().stop.cancel();
        self.update(|state| (state.phase, state.is_relisting) = (Phase::Idle, false));
        lock(&self.usage).lose_state();
    }

    /// Stops it, and starts it again without any back-off.
    pub fn restart(self: &Arc<Self>, pool: &Arc<Pool>) {
        let definition = self.definition();
        self.stop();
        lock(&self.usage).failures = 0;
        self.start(pool, &definition, None, Duration::ZERO);
    }

    /// Gives up a connection that can take no more calls. Those in flight on it carry on.
    pub fn abandon(&self, connection: &Arc<Connection>) {
        if matches!(&self.state().phase, Phase::Ready(current) if Arc::ptr_eq(current, connection))
        {
            self.stop();
        }
    }

    pub async fn settled(&self) {
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| !matches!(state.phase, Phase::Queued | Phase::Starting { .. }))
            .await;
    }

    /// Whether [`Self::listed`] would wait.
    pub fn is_listing(&self) -> bool {
        self.state().is_listing()
    }

    /// Waits, within bounds, for a catalog that is on its way.
    pub async fn listed(&self) {
        if !self.is_listing() {
            return;
        }
        let mut state = self.state.subscribe();
        let _ = tokio::time::timeout(
            LISTING_WAIT,
            state
                .wait_for(|state| state.listing.is_some() || !matches!(state.phase, Phase::Queued)),
        )
        .await;
        let since = match state.borrow().phase {
            Phase::Starting { since } => since,
            Phase::Queued => return,
            _ => Instant::now(),
        };
        let _ = tokio::time::timeout_at(
            (since + LISTING_WAIT).into(),
            state.wait_for(|state| !state.is_listing()),
        )
        .await;
    }

    /// Has a connected backend list its tools again, unless it did within `max_age`.
    pub fn refresh(&self, max_age: Duration) {
        let is_due = {
            let state = self.state();
            matches!(state.phase, Phase::Ready(_))
                && !state.is_relisting
                && state.listed_at.elapsed() >= max_age
        };
        if is_due {
            self.update(|state| state.is_relisting = true);
            self.relist.notify_one();
        }
    }

    pub fn row(&self) -> InstanceRow {
        let (state, usage) = (self.state(), lock(&self.usage));
        let (status, error) = state.status();
        let connection = if let Phase::Ready(connection) = &state.phase {
            Some(connection)
        } else {
            None
        };
        InstanceRow {
            server: self.server.clone(),
            instance: self.id().into(),
            status,
            pid: connection.and_then(|connection| connection.pid()),
            protocol: connection.map(|connection| connection.server.protocol_version.to_string()),
            starts: usage.starts,
            calls: usage.calls,
            directory: if let Launch::Process(process) = &state.definition.launch {
                Some(process.directory.display().to_string())
            } else {
                None
            },
            error,
        }
    }
}

impl State {
    fn is_listing(&self) -> bool {
        self.is_relisting
            || (self.listing.is_none()
                && matches!(self.phase, Phase::Queued | Phase::Starting { .. }))
    }

    pub fn status(&self) -> (Status, Option<String>) {
        match &self.phase {
            Phase::Idle => (Status::Idle, None),
            Phase::Queued | Phase::Starting { .. } => (Status::Loading, None),
            Phase::Ready(_) => (Status::Connected, None),
            Phase::Failed { error, .. } if error.code == Code::ServerAwaitingOauth => {
                (Status::AwaitingOauth, Some(error.message.clone()))
            }
            Phase::Failed { error, .. } => (Status::Failed, Some(error.message.clone())),
            Phase::Skipped => (
                Status::Disabled,
                Some("skipped, because it is this toolspan itself".into()),
            ),
        }
    }
}
