//! Accepts connections, and keeps idle or slow ones from using up the process's descriptors.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use crate::sync::lock;
use crate::{limits, os};

/// The connections on which no request has been admitted yet, oldest first.
type Strangers = Arc<Mutex<BTreeMap<u64, AbortHandle>>>;

/// The connection that a request came on. It is among each request's extensions.
#[derive(Clone)]
pub struct Connection {
    number: u64,
    strangers: Strangers,
}

impl Connection {
    /// Takes it off the list of those that are closed to make room.
    pub fn delist(&self) {
        lock(&self.strangers).remove(&self.number);
    }
}

/// Serves until `leaving` is cancelled, and then finishes the responses under way.
pub async fn serve(listener: TcpListener, router: Router, leaving: CancellationToken) {
    // Half of the descriptors are kept for backends and local commands.
    let slots = Arc::new(Semaphore::new(
        limits::HTTP_CONNECTIONS.min(os::descriptor_limit() / 2),
    ));
    let strangers = Strangers::default();
    let tasks = TaskTracker::new();
    let accepting = async {
        for number in 0.. {
            let Ok((stream, _)) = listener.accept().await else {
                // The process is most likely out of descriptors.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            if slots.available_permits() == 0
                && let Some((_, oldest)) = lock(&strangers).pop_first()
            {
                oldest.abort();
            }
            let slot = slots.clone().acquire_owned().await;
            let connection = Connection {
                number,
                strangers: strangers.clone(),
            };
            let serving = serve_one(stream, connection.clone(), router.clone(), leaving.clone());
            let task = tasks.spawn(async move {
                serving.await;
                connection.delist();
                drop(slot);
            });
            lock(&strangers).insert(number, task.abort_handle());
        }
    };
    leaving.run_until_cancelled(accepting).await;
    drop(listener);
    lock(&strangers).values().for_each(AbortHandle::abort);
    tasks.close();
    tasks.wait().await;
}

async fn serve_one(
    stream: TcpStream,
    connection: Connection,
    router: Router,
    leaving: CancellationToken,
) {
    // Without this, a pooled connection stalls 40 ms on each event stream.
    let _ = stream.set_nodelay(true);
    let service = service_fn(|mut request: Request<_>| {
        request.extensions_mut().insert(connection.clone());
        router.clone().call(request)
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HTTP_SILENCE)
        .serve_connection(TokioIo::new(stream), service);
    let mut serving = std::pin::pin!(serving);
    if leaving.run_until_cancelled(&mut serving).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}
