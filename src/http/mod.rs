//! The HTTP face: MCP at `/mcp`, REST at `/api/v1`, and what operators need.

mod guard;
mod mcp;
mod operations;
mod rest;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
pub use guard::Access;
use guard::Guard;
use serde_json::json;
use tokio::net::TcpListener;
use tower_http::catch_panic::CatchPanicLayer;

use crate::model::{Asker, Caller, Code, Error, Json, Reply, Request, Result, Scope};
use crate::render::Voice;
use crate::runtime::server::Runtime;
use crate::source::remote::IDENTITY_ROUTE;
use crate::transport::Frame;

pub struct Settings {
    pub access: Access,
    /// Host names that clients may use, besides the address itself.
    pub allowed_hosts: Vec<String>,
    pub external_url: String,
    pub sessions: Sessions,
    pub mcp: crate::mcp::Options,
    /// What `serve` itself confines every caller to.
    pub scope: Scope,
    /// The server's own directory and variables. A remote caller never supplies any.
    pub caller: Caller,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sessions {
    Issued,
    /// Older clients get no session, and so are never asked a question that only this replica could take the answer to.
    Stateless,
}

struct Service {
    runtime: Arc<Runtime>,
    guard: Guard,
    /// The view of `serve` itself, which every caller's narrows.
    own: Arc<Asker>,
    settings: Settings,
    scope_id: String,
    started: Instant,
}

/// Starts serving, until the runtime leaves.
pub fn spawn(runtime: &Arc<Runtime>, listener: TcpListener, address: SocketAddr, settings: Settings) -> Result<()> {
    let engine = &runtime.face.engine;
    let own = Arc::new(Asker {
        caller: settings.caller.clone().into(),
        scope: Scope::default(),
        bounds: vec![settings.scope.clone()],
        owner: "anonymous".into(),
    });
    engine.start_static_servers(&own)?;
    let guard = Guard::new(&engine.paths, address);
    let service = Arc::new(Service {
        runtime: runtime.clone(),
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
                .layer(axum::middleware::from_fn_with_state(service.clone(), guard::admit)),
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
    async fn ask(&self, asker: &Arc<Asker>, request: Request) -> Result<Reply> {
        self.runtime.face.engine.start(asker, request).finish().await
    }
}

fn json_response(status: StatusCode, frame: Frame) -> Response {
    let body = match frame.into_parts().collect::<Vec<_>>() {
        mut parts if parts.len() == 1 => Body::from(parts.remove(0)),
        parts => {
            Body::from_stream(futures_util::stream::iter(parts.into_iter().map(Ok::<_, std::convert::Infallible>)))
        }
    };
    (status, [(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], body).into_response()
}

fn ok(body: impl Into<Json>) -> Response {
    json_response(StatusCode::OK, Frame::default().json(&body.into()))
}

/// `error` is a string, which is where scripts written for 1MCP look first.
fn failure(status: StatusCode, error: &Error) -> Response {
    let mut body = json!({ "error": error.message, "code": error.code, "delivery": error.delivery, "hint": error.next.as_ref().map(|next| Voice::plain_shell().hint(next)), "next": error.next });
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    json_response(status, Frame::default().json(&body.into()))
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.code {
            Code::ValidationOptions | Code::ValidationFailed | Code::CursorInvalid | Code::SelectFailed => {
                StatusCode::BAD_REQUEST
            }
            Code::PolicyDenied | Code::AuthForbidden | Code::AdminSessionRequired => StatusCode::FORBIDDEN,
            Code::ServerNotFound | Code::ToolNotFound | Code::ResultNotFound | Code::BackendInstanceNotFound => {
                StatusCode::NOT_FOUND
            }
            Code::ConfirmationRequired | Code::ConfirmationDeclined | Code::BackendInstanceAmbiguous => {
                StatusCode::CONFLICT
            }
            Code::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            // Here it is a backend that refused our credentials, not we the caller's.
            Code::BackendError | Code::TransportError | Code::AuthRequired => StatusCode::BAD_GATEWAY,
            Code::ServerLoading | Code::ServerUnavailable | Code::ServerAwaitingOauth => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Code::RequestTimeout | Code::ServerWaitTimeout => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        failure(status, &self)
    }
}
