//! An HTTP backend whose every fault a test can switch. It has the tools `look` and `write`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

#[derive(Clone)]
pub struct Backend {
    pub url: String,
    state: Arc<Mutex<BackendState>>,
}

#[derive(Default)]
pub struct BackendState {
    /// Without sessions, nothing on the connection shows that it has been redeployed.
    pub is_stateless: bool,
    pub sessions: HashSet<String>,
    pub is_look_destructive: bool,
    /// Whether it fails every handshake.
    pub is_down: bool,
    /// It holds back every response until then.
    pub stalled_until: Option<Instant>,
    /// The status with which it answers each call after running it. 404 and 400 end all sessions.
    pub refusal: Option<StatusCode>,
    pub handshakes: usize,
    pub journal: Vec<Execution>,
}

#[derive(Clone, Debug)]
pub struct Execution {
    pub label: u64,
    pub was_read_only: bool,
}

impl Backend {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let backend = Self {
            url: format!("http://{}/mcp", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let routes = Router::new().route("/mcp", post(handle).delete(end_session));
        tokio::spawn(axum::serve(listener, routes.with_state(backend.clone())).into_future());
        backend
    }

    pub fn state(&self) -> MutexGuard<'_, BackendState> {
        self.state.lock().unwrap()
    }

    async fn stall(&self) {
        let until = self.state().stalled_until;
        if let Some(until) = until {
            sleep_until(until).await;
        }
    }
}

impl BackendState {
    fn knows(&self, headers: &HeaderMap) -> bool {
        self.is_stateless || self.sessions.contains(session_in(headers))
    }

    fn shake_hands(&mut self, request: &Value) -> Response {
        self.handshakes += 1;
        if self.is_down {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        }
        let result = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "backend", "version": "1" },
        });
        let response = response_to(request, result);
        if self.is_stateless {
            return response;
        }
        let session = self.handshakes.to_string();
        self.sessions.insert(session.clone());
        ([("mcp-session-id", session)], response).into_response()
    }

    fn tools(&self) -> Value {
        let tool = |name: &str, is_read_only: bool| {
            json!({
                "name": name,
                "inputSchema": { "type": "object" },
                "annotations": { "readOnlyHint": is_read_only },
            })
        };
        json!({ "tools": [tool("look", !self.is_look_destructive), tool("write", false)] })
    }

    fn run(&mut self, request: &Value) -> Response {
        let params = &request["params"];
        self.journal.push(Execution {
            label: params["arguments"]["label"].as_u64().unwrap(),
            was_read_only: params["name"] == "look" && !self.is_look_destructive,
        });
        let Some(status) = self.refusal else {
            return response_to(request, json!({ "content": [] }));
        };
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) {
            self.sessions.clear();
        }
        (status, [("location", "/mcp")]).into_response()
    }
}

/// A call runs as soon as it arrives, so the journal shows when it was written. Any other request
/// is looked at only after a stall, so calls pile up behind it.
async fn handle(
    State(backend): State<Backend>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if request["method"] == "tools/call" && backend.state().knows(&headers) {
        let response = backend.state().run(&request);
        let milliseconds = request["params"]["arguments"]["ms"].as_u64();
        if let Some(milliseconds) = milliseconds {
            sleep(Duration::from_millis(milliseconds)).await;
        }
        backend.stall().await;
        return response;
    }
    backend.stall().await;
    let mut state = backend.state();
    match request["method"].as_str().unwrap_or_default() {
        "initialize" => state.shake_hands(&request),
        _ if !state.knows(&headers) => StatusCode::NOT_FOUND.into_response(),
        "tools/list" => response_to(&request, state.tools()),
        "ping" => response_to(&request, json!({})),
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

async fn end_session(State(backend): State<Backend>, headers: HeaderMap) {
    backend.state().sessions.remove(session_in(&headers));
}

fn session_in(headers: &HeaderMap) -> &str {
    headers
        .get("mcp-session-id")
        .map_or("", |session| session.to_str().unwrap())
}

fn response_to(request: &Value, result: Value) -> Response {
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}
