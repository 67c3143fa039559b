//! One run of a backend, from its start to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Instance, Phase};
use crate::api::{Code, Error, Result};
use crate::backend::cache;
use crate::backend::pool::Pool;
use crate::catalog::Listing;
use crate::client::{Connection, Dialer, Fault, Route};
use crate::config::{Definition, Launch};
use crate::jsonrpc::meta;
use crate::sync::{in_background, lock};

/// Crashes in a row, with no answered call between them, before restarts are delayed.
const CRASH_LOOP: u32 = 3;

/// Once `stop` is cancelled the state belongs to the next run, and this one only cleans up.
pub async fn run(
    instance: Arc<Instance>,
    pool: Arc<Pool>,
    definition: Arc<Definition>,
    most_instances: Option<usize>,
    stop: CancellationToken,
) {
    let _turn = instance.turn.lock().await;
    let run = Run {
        instance: &instance,
        pool: &pool,
        definition: &definition,
    };
    let (connection, route) = match stop.run_until_cancelled(run.start(most_instances)).await {
        Some(Ok(Some(started))) => started,
        Some(Err(error)) => return run.fail(error),
        Some(Ok(None)) | None => return,
    };
    let watching = async {
        tokio::select! {
            () = connection.closed() => {}
            () = connection.subscribe() => {}
            () = run.follow_changes(&connection, route) => {}
        }
    };
    if stop.run_until_cancelled(watching).await.is_some() {
        run.crashed(&connection).await;
    }
    // Calls on an expired session may still be answered. They hold the connection, and drop it in turn.
    if connection.pid().is_some() || Arc::strong_count(&connection) == 1 {
        connection.close().await;
    }
}

struct Run<'a> {
    instance: &'a Instance,
    pool: &'a Pool,
    definition: &'a Arc<Definition>,
}

impl Run<'_> {
    async fn start(
        &self,
        most_instances: Option<usize>,
    ) -> Result<Option<(Arc<Connection>, Route)>> {
        let Self {
            instance,
            pool,
            definition,
        } = self;
        let slot = pool.launches.acquire().await;
        pool.make_room(&instance.server, most_instances)?;
        instance.update(|state| {
            state.phase = Phase::Starting {
                since: Instant::now(),
            }
        });
        lock(&instance.usage).starts += 1;

        let remembered = instance.state().route;
        let mut connecting = Box::pin(Dialer::connect_backend(
            definition,
            remembered,
            &pool.paths,
            instance.log.clone(),
        ));
        // A slow starter gives up its slot, so that nobody waits for it.
        let quickly = tokio::time::timeout(Duration::from_secs(2), &mut connecting).await;
        drop(slot);
        let connected = if let Ok(connected) = quickly {
            connected
        } else {
            connecting.await
        };
        let (connection, route) = connected.map_err(|fault| self.explain(&fault))?;

        let theirs = connection
            .server
            .meta
            .as_ref()
            .and_then(|fields| fields.get(meta::FINGERPRINT));
        if theirs.is_some_and(|theirs| *theirs == pool.paths.fingerprint()) {
            tracing::warn!(
                server = instance.server,
                "skipped, because it is this toolspan itself"
            );
            instance.update(|state| (state.phase, state.listing) = (Phase::Skipped, None));
            return Ok(None);
        }
        let listing = match connection.list_tools(definition.connection_timeout).await {
            Err(fault @ Fault::Rpc { .. }) => self.unlisted(&fault),
            listing => listing.map_err(|fault| self.explain(&fault))?,
        };
        let connection = Arc::new(connection);
        let listing = self.cached(listing, route).await;
        lock(&instance.usage).last_used = Instant::now();
        instance.update(|state| {
            (state.phase, state.route) = (Phase::Ready(connection.clone()), Some(route));
            (state.listing, state.listed_at) = (Some(listing), Instant::now());
        });
        tracing::info!(
            server = instance.server,
            instance = instance.id(),
            pid = connection.pid(),
            "connected"
        );
        Ok(Some((connection, route)))
    }

    async fn follow_changes(&self, connection: &Connection, route: Route) {
        loop {
            tokio::select! {
                () = connection.tools_changed() => self.instance.update(|state| state.is_relisting = true),
                () = self.instance.relist.notified() => {}
            }
            let listing = match connection
                .list_tools(self.definition.connection_timeout)
                .await
            {
                Ok(listing) => self.cached(listing, route).await,
                // It may have come back with other tools, which only a new session will show.
                Err(Fault::SessionExpired) => return self.reconnect(),
                Err(fault) => self.unlisted(&fault).into(),
            };
            self.instance.update(|state| {
                (state.listing, state.listed_at, state.is_relisting) =
                    (Some(listing), Instant::now(), false)
            });
        }
    }

    fn reconnect(&self) {
        self.instance.stop();
        self.instance.update(|state| state.listing = None);
    }

    /// The tools that were known before, marked as in doubt.
    fn unlisted(&self, fault: &Fault) -> Listing {
        let before = self.instance.state().listing.clone().unwrap_or_default();
        let gap = self
            .definition
            .secrets
            .mask(&format!("asked for its tools, it {fault}"));
        Listing::new(before.instructions.clone(), before.definitions(), Some(gap))
    }

    async fn cached(&self, mut listing: Listing, route: Route) -> Arc<Listing> {
        listing.gap = listing.gap.map(|gap| self.definition.secrets.mask(&gap));
        let (listing, paths, definition) = (
            Arc::new(listing),
            self.pool.paths.clone(),
            self.definition.clone(),
        );
        in_background(move || {
            cache::save(&paths, &definition, &listing, route);
            listing
        })
        .await
    }

    fn explain(&self, fault: &Fault) -> Error {
        let cause = match fault {
            Fault::Unreachable(cause) | Fault::Broken(cause) => cause.clone(),
            Fault::TimedOut(_) => format!("it {fault}{}", self.instance.log.tail(0)),
            _ => format!("it {fault}"),
        };
        let cause = self.definition.secrets.mask(&cause);
        match fault {
            Fault::NeedsLogin => Code::ServerAwaitingOauth.because(cause),
            Fault::Refused(_) => {
                Code::AuthRequired.because(cause).advice("Check the credentials that are configured for it.")
            }
            // It never ran, so its log has nothing to add.
            Fault::Unreachable(_) => Code::ServerUnavailable.because(cause).advice(match self.definition.launch {
                Launch::Process(_) => "Install it and check PATH, or correct its entry; `toolspan mcp list` shows it.",
                Launch::Web(_) => "Check that it is running, its address, and any proxy settings.",
            }),
            _ => Code::ServerUnavailable.because(cause),
        }
    }

    fn fail(&self, error: Error) {
        let summary = error.message.lines().next().unwrap_or_default();
        tracing::warn!(
            server = self.instance.server,
            instance = self.instance.id(),
            cause = summary,
            "unavailable"
        );
        self.instance
            .log
            .add(&format!("[toolspan] unavailable: {summary}"));
        lock(&self.instance.usage).failures += 1;
        self.instance.update(|state| {
            state.phase = Phase::Failed {
                error,
                at: Instant::now(),
            }
        });
    }

    async fn crashed(&self, connection: &Connection) {
        if self.instance.state().stop.is_cancelled() {
            return;
        }
        self.instance.stop();
        let failures = lock(&self.instance.usage).failures + 1;
        if failures < CRASH_LOOP {
            lock(&self.instance.usage).failures = failures;
            tracing::warn!(
                server = self.instance.server,
                instance = self.instance.id(),
                pid = connection.pid(),
                "ended unasked"
            );
        } else {
            let tail = self.instance.log.tail(0);
            self.fail(Code::ServerUnavailable.because(format!(
                "it crashed {failures} times in a row, so its next start is delayed{tail}"
            )));
        }
    }
}
