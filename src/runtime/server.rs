//! The runtime's life: claiming the socket, serving it, and leaving without dropping calls.

mod connection;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::protocol::{Build, Info, Serving};
use super::{Claim, logging};
use crate::config::Paths;
use crate::engine::Engine;
use crate::mcp::Face;
use crate::{limits, os};

/// How long a runtime that started itself stays with no client and no backend.
const UNUSED_TIME: Duration = Duration::from_secs(300);

pub struct Runtime {
    pub face: Arc<Face>,
    /// Cancelled when it begins to leave.
    pub leaving: CancellationToken,
    /// Everything that must end before the backends are stopped.
    pub clients: TaskTracker,
    build: Build,
    serving: Option<Serving>,
    ending: OnceLock<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    /// Calls get a deadline, and the next runtime starts only after the backends have stopped.
    Stop,
    /// The next runtime starts at once, and calls take as long as they take.
    Yield,
}

impl Runtime {
    pub fn new(paths: &Paths, serving: Option<Serving>) -> Arc<Self> {
        os::raise_descriptor_limit();
        let engine = Engine::local(paths);
        Arc::new(Self {
            face: Face::new(engine),
            leaving: CancellationToken::new(),
            clients: TaskTracker::new(),
            build: Build::own(),
            serving,
            ending: OnceLock::new(),
        })
    }

    fn leave(&self, ending: Ending) {
        let _ = self.ending.set(ending);
        self.leaving.cancel();
    }

    fn info(&self) -> Info {
        Info {
            pid: std::process::id(),
            version: crate::VERSION.into(),
            backends: self.face.engine.running_backends(),
            serving: self.serving.clone(),
        }
    }

    pub async fn run(self: &Arc<Self>, mut claim: Option<Claim>) {
        tracing::info!(
            pid = std::process::id(),
            version = crate::VERSION,
            url = self.serving.as_ref().map(|serving| &serving.url),
            "started"
        );
        let mut signal = std::pin::pin!(os::stop_signal());
        let is_swept_away = tokio::select! {
            () = &mut signal => false,
            () = self.leaving.cancelled() => false,
            () = self.keep_house() => false,
            () = self.accept(claim.as_mut()) => true,
        };
        self.leave(if is_swept_away {
            Ending::Yield
        } else {
            Ending::Stop
        });
        let ending = self.ending.get().copied();
        if let Some(claim) = &mut claim {
            // A socket that is there after a sweep belongs to the next runtime.
            if !is_swept_away {
                claim.listener.withdraw();
            }
            if ending == Some(Ending::Yield) {
                claim.unlock();
            }
        }

        let drained = async {
            // Commands that connected just before are still to be told to try again.
            tokio::time::sleep(Duration::from_millis(20)).await;
            self.clients.close();
            self.clients.wait().await;
        };
        tokio::select! {
            () = drained => {}
            () = self.accept(claim.as_mut()) => {}
            () = tokio::time::sleep(limits::DRAIN_TIME), if ending == Some(Ending::Stop) => tracing::warn!("calls were still running at the deadline"),
            () = os::stop_signal() => {}
        }
        self.face.engine.shut_down().await;
        tracing::info!(?ending, "stopped");
    }

    /// Returns only if the socket has been removed, which leaves this runtime out of reach.
    async fn accept(self: &Arc<Self>, claim: Option<&mut Claim>) {
        let Some(Claim { listener, .. }) = claim else {
            return std::future::pending().await;
        };
        loop {
            match tokio::time::timeout(Duration::from_secs(1), listener.accept()).await {
                Ok(Ok(socket)) => drop(self.clients.spawn(connection::serve(self.clone(), socket))),
                // Out of descriptors, most likely.
                Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(_)
                    if self.serving.is_none()
                        && !self.leaving.is_cancelled()
                        && !listener.is_reachable() =>
                {
                    return;
                }
                Err(_) => {}
            }
        }
    }

    /// Stops idle backends and returns memory. Returns once a runtime that started itself is unused.
    async fn keep_house(&self) {
        let (engine, mut last_use) = (&self.face.engine, Instant::now());
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            engine.sweep();
            logging::rotate(&engine.paths);
            os::release_memory();
            if engine.running_backends() > 0 || !self.clients.is_empty() {
                last_use = Instant::now();
            }
            let is_orphaned = self.clients.is_empty() && !engine.has_config();
            if self.serving.is_none() && (last_use.elapsed() >= UNUSED_TIME || is_orphaned) {
                return;
            }
        }
    }
}
