//! The HTTP face: MCP at `/mcp`, REST at `/api/v1`, and what operators need.

mod addressing;
mod guard;
mod mcp;
mod operations;
mod responses;
mod rest;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
pub use guard::Access;
use guard::Guard;
use responses::{failure, json_response, ok};
use tokio::net::TcpListener;
use tower_http::catch_panic::CatchPanicLayer;

use crate::api::{Caller, Environment, Reply, Request, Restriction, Result};
use crate::remote::IDENTITY_ROUTE;
use crate::runtime::server::Runtime;

pub struct Settings {
    pub access: Access,
    /// Host names that clients may use, besides the address itself.
    pub allowed_hosts: Vec<String>,
    pub external_url: String,
    pub sessions: Sessions,
    pub mcp: crate::mcp::Options,
    /// What `serve` itself confines every caller to.
    pub restriction: Restriction,
    /// The server's own directory and variables. A remote caller never supplies any.
    pub environment: Environment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sessions {
    Issued,
    /// Older clients get no session, and so are never asked a question that only this replica could take the answer to.
    Stateless,
}

struct Service {
    runtime: Arc<Runtime>,
    address: SocketAddr,
    guard: Guard,
    /// The view of `serve` itself, which every caller's narrows.
    own: Arc<Caller>,
    settings: Settings,
    scope_id: String,
    started: Instant,
}

/// Starts serving, until the runtime leaves.
pub fn spawn(
    runtime: &Arc<Runtime>,
    listener: TcpListener,
    address: SocketAddr,
    settings: Settings,
) -> Result<()> {
    let engine = &runtime.face.engine;
    let own = Arc::new(Caller {
        environment: settings.environment.clone().into(),
        restriction: Restriction::default(),
        bounds: vec![settings.restriction.clone()],
        owner: "anonymous".into(),
    });
    engine.start_static_servers(&own)?;
    let guard = Guard::new(&engine.paths);
    let service = Arc::new(Service {
        runtime: runtime.clone(),
        address,
        guard,
        own,
        settings,
        scope_id: operations::scope_id(&engine.paths)?,
        started: Instant::now(),
    });
    let router = Router::new()
        .route("/mcp", post(mcp::post))
        .route("/api/v1/tool-invocations", post(rest::invoke))
        .route("/api/v1/inspect", get(rest::inspect))
        .route("/api/v1/search", get(rest::search))
        .route("/api/v1/servers", get(rest::servers))
        .route("/api/v1/tools", get(rest::tools))
        .route("/api/v1/instructions", get(rest::instructions))
        .route("/api/v1/resources", get(rest::resource))
        .route("/api/v1/query", post(rest::query))
        .route(IDENTITY_ROUTE, get(operations::identity))
        .route("/health", get(operations::health))
        .route("/health/live", get(operations::live))
        .route("/health/ready", get(operations::ready))
        .route("/metrics", get(operations::metrics))
        .layer(
            tower::ServiceBuilder::new()
                .layer(CatchPanicLayer::new())
                .layer(axum::middleware::from_fn_with_state(
                    service.clone(),
                    guard::admit,
                )),
        )
        .with_state(service);
    // Without this, a pooled connection stalls 40 ms on each event stream.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let serving = axum::serve(listener, router.into_make_service())
        .with_graceful_shutdown(runtime.leaving.clone().cancelled_owned());
    runtime.clients.spawn(serving.into_future());
    Ok(())
}

impl Service {
    async fn ask(&self, caller: &Arc<Caller>, request: Request) -> Result<Reply> {
        self.runtime
            .face
            .engine
            .start(caller, request)
            .finish()
            .await
    }
}
