//! An HTTP server that answers as 1MCP was recorded to, unless a test says otherwise.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::Map;

use crate::support::*;

/// A status for [`Mock::answer`] that makes the mock never answer.
pub const HANG: u16 = 0;

fn recordings() -> impl Iterator<Item = Value> {
    include_str!("../../recorded/1mcp-0.35.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

/// The recorded exchange of this name: its `request`, and the `status` and `body` of the answer.
pub fn recorded(name: &str) -> Value {
    recordings()
        .find(|exchange| exchange["name"] == name)
        .unwrap()
}

/// What the mock has received, and how a test has told it to answer.
#[derive(Default)]
struct Script {
    requests: Vec<Value>,
    overrides: Vec<Override>,
    /// Whether `/mcp` lists 1MCP's three meta-tools in place of its servers' tools.
    is_lazy: bool,
    /// The number of the only session that `/mcp` accepts.
    session: u32,
    /// If set, every request without an override is passed on to this URL.
    upstream: Option<String>,
}

#[derive(Clone)]
struct Override {
    prefix: String,
    status: u16,
    body: Value,
}

pub struct Mock {
    pub base: String,
    script: Arc<Mutex<Script>>,
    _runtime: tokio::runtime::Runtime,
}

impl Mock {
    pub fn of_1mcp() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        let router = axum::Router::new()
            .fallback(handle)
            .with_state(script.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            base,
            script,
            _runtime: runtime,
        }
    }

    /// A proxy that passes `/mcp` on to `base`, and has no REST routes.
    pub fn passing_mcp_to(base: &str) -> Self {
        let mock = Self::of_1mcp();
        mock.answer("/api", 404, json!("<html>"));
        mock.answer("/.well-known", 404, json!("<html>"));
        mock.script().upstream = Some(format!("{base}/mcp"));
        mock
    }

    /// Answers every path that begins with `prefix`. The latest such answer wins.
    /// A body that is a string is sent as a page, not as JSON.
    pub fn answer(&self, prefix: &str, status: u16, body: Value) {
        self.script().overrides.push(Override {
            prefix: prefix.into(),
            status,
            body,
        });
    }

    pub fn redirect(&self, prefix: &str, to: &str) {
        self.answer(prefix, 307, json!(to));
    }

    pub fn set_lazy(&self, is_lazy: bool) {
        self.script().is_lazy = is_lazy;
    }

    pub fn expire_sessions(&self) {
        self.script().session += 1;
    }

    /// Every request so far, each with its `method`, `path`, `query`, `headers` and `body`.
    pub fn all_requests(&self) -> Vec<Value> {
        self.script().requests.clone()
    }

    /// The requests whose path begins with `prefix`.
    pub fn requests(&self, prefix: &str) -> Vec<Value> {
        let mut requests = self.all_requests();
        requests.retain(|request| request["path"].as_str().unwrap().starts_with(prefix));
        requests
    }

    /// The `initialize` requests.
    pub fn handshakes(&self) -> Vec<Value> {
        let mut requests = self.requests("/mcp");
        requests.retain(|request| request["body"]["method"] == "initialize");
        requests
    }

    /// How often `demo/add` was called over MCP, by its qualified name or through `tool_invoke`.
    pub fn calls_over_mcp(&self) -> usize {
        let is_call = |request: &Value| {
            let name = &request["body"]["params"]["name"];
            name == "demo_1mcp_add" || name == "tool_invoke"
        };
        self.requests("/mcp").into_iter().filter(is_call).count()
    }

    pub fn forget_requests(&self) {
        self.script().requests.clear();
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

impl Script {
    fn override_for(&self, path: &str) -> Option<Override> {
        self.overrides
            .iter()
            .rfind(|answer| path.starts_with(&answer.prefix))
            .cloned()
    }
}

async fn handle(
    State(script): State<Arc<Mutex<Script>>>,
    method: Method,
    uri: Uri,
    Query(query): Query<Map<String, Value>>,
    headers: HeaderMap,
    text: String,
) -> Response {
    let headers: Map<_, _> = headers
        .iter()
        .map(|(name, value)| (name.to_string(), json!(value.to_str().unwrap())))
        .collect();
    let request = json!({
        "method": method.as_str(),
        "path": uri.path(),
        "query": query,
        "headers": headers,
        "body": serde_json::from_str::<Value>(&text).ok(),
    });
    script.lock().unwrap().requests.push(request.clone());

    let scripted = script.lock().unwrap().override_for(uri.path());
    if let Some(Override { status, body, .. }) = scripted {
        return match status {
            HANG => std::future::pending().await,
            307 => Redirect::temporary(body.as_str().unwrap()).into_response(),
            _ => respond(status, body),
        };
    }
    let upstream = script.lock().unwrap().upstream.clone();
    if let Some(url) = upstream {
        return pass_on(&url, text).await;
    }
    if uri.path() == "/mcp" {
        return answer_mcp(&script.lock().unwrap(), &request);
    }
    replay(&request)
}

async fn pass_on(url: &str, body: String) -> Response {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let response = client.post(url).body(body).send().await.unwrap();
    (response.status(), response.bytes().await.unwrap()).into_response()
}

fn respond(status: u16, body: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    if let Value::String(page) = body {
        (status, page).into_response()
    } else {
        (status, axum::Json(body)).into_response()
    }
}

/// Answers a REST request with the first recording that asked for the same thing.
fn replay(request: &Value) -> Response {
    for exchange in recordings() {
        let status = exchange["status"].as_u64().unwrap() as u16;
        // These were refused for something that is not compared, such as a missing token.
        let was_refused = status == 400 || status == 401;
        if !was_refused && ask_for_the_same(&exchange["request"], request) {
            return respond(status, exchange["body"].clone());
        }
    }
    let error = format!("Tool not found: {}", request["query"]["target"]);
    respond(404, json!({ "error": error }))
}

fn ask_for_the_same(a: &Value, b: &Value) -> bool {
    const COMPARED: [&str; 8] = [
        "/method",
        "/path",
        "/query/target",
        "/query/server",
        "/query/cursor",
        "/body/tool",
        "/body/args",
        "/body/targetName",
    ];
    COMPARED
        .iter()
        .all(|field| a.pointer(field) == b.pointer(field))
}

fn answer_mcp(script: &Script, request: &Value) -> Response {
    let message = &request["body"];
    let session = format!("stream-{}", script.session);
    if message["method"] != "initialize" && request["headers"]["mcp-session-id"] != session {
        return respond(404, recorded("mcp-404-stale-session")["body"].take());
    }
    let Some(result) = result_of(message, script.is_lazy) else {
        return StatusCode::ACCEPTED.into_response();
    };
    let response = json!({ "result": result, "jsonrpc": "2.0", "id": message["id"] });
    let headers = [
        ("content-type", "text/event-stream"),
        ("mcp-session-id", &session),
    ];
    (headers, format!("event: message\ndata: {response}\n\n")).into_response()
}

/// The result of an MCP request. Returns `None` for a notification, or anything else unknown.
fn result_of(message: &Value, is_lazy: bool) -> Option<Value> {
    match message["method"].as_str()? {
        "initialize" => Some(json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "1mcp", "version": "0.35.0" },
            "instructions": "<demo>\nDemo tools.\n</demo>",
        })),
        "tools/list" if is_lazy => Some(json!({ "tools": [
            { "name": "tool_list" },
            { "name": "tool_schema" },
            { "name": "tool_invoke" },
        ] })),
        "tools/list" => Some(json!({ "tools": [add_tool_named("demo_1mcp_add")] })),
        "tools/call" => result_of_call(&message["params"]),
        _ => None,
    }
}

fn result_of_call(params: &Value) -> Option<Value> {
    let structured = |value: Value| json!({ "content": [], "structuredContent": value });
    match params["name"].as_str()? {
        "tool_list" => Some(structured(json!({
            "tools": [{ "name": "add", "server": "demo" }],
            "hasMore": false,
        }))),
        "tool_schema" => Some(structured(json!({ "schema": add_tool_named("add") }))),
        "tool_invoke" => {
            let exchange = recorded("mcp-lazy-tool-invoke");
            let recorded_params = &exchange["request"]["body"]["params"];
            assert_eq!(params["arguments"], recorded_params["arguments"]);
            Some(exchange["body"]["result"].clone())
        }
        "demo_1mcp_add" => Some(recorded("rest-invoke-ok")["body"]["result"].take()),
        _ => None,
    }
}

/// The definition of the recorded tool `demo/add`, under this name.
fn add_tool_named(name: &str) -> Value {
    let schema = recorded("rest-inspect-tool")["body"]["inputSchema"].take();
    json!({ "name": name, "inputSchema": schema })
}
