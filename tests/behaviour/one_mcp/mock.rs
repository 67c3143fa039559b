//! An HTTP server that answers as 1MCP was recorded to, unless a test says otherwise.

use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::Map;

use crate::support::*;

/// In place of a status: never answer.
pub const HANG: u16 = 0;

fn recordings() -> impl Iterator<Item = Value> {
    include_str!("../../recorded/1mcp-0.35.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

pub fn recorded(name: &str) -> Value {
    recordings()
        .find(|exchange| exchange["name"] == name)
        .unwrap()
}

#[derive(Default)]
struct Script {
    requests: Vec<Value>,
    overrides: Vec<(String, u16, Value)>,
    is_lazy: bool,
    session: u32,
    /// Be a proxy for `/mcp` alone.
    upstream: Option<String>,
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
        let (base, script) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::<Mutex<Script>>::default(),
        );
        runtime.spawn(
            axum::serve(
                listener,
                axum::Router::new()
                    .fallback(handle)
                    .with_state(script.clone()),
            )
            .into_future(),
        );
        Self {
            base,
            script,
            _runtime: runtime,
        }
    }

    pub fn passing_mcp_to(base: &str) -> Self {
        let mock = Self::of_1mcp();
        ["/api", "/.well-known"]
            .iter()
            .for_each(|path| mock.answer(path, 404, json!("<html>")));
        mock.script.lock().unwrap().upstream = Some(format!("{base}/mcp"));
        mock
    }

    /// For every path with this beginning. A string is sent as a page, not as JSON.
    pub fn answer(&self, prefix: &str, status: u16, body: Value) {
        self.script
            .lock()
            .unwrap()
            .overrides
            .insert(0, (prefix.into(), status, body));
    }

    pub fn redirect(&self, prefix: &str, to: &str) {
        self.answer(prefix, 307, json!(to));
    }

    pub fn set_lazy(&self, is_lazy: bool) {
        self.script.lock().unwrap().is_lazy = is_lazy;
    }

    pub fn expire_sessions(&self) {
        self.script.lock().unwrap().session += 1;
    }

    pub fn requests(&self, prefix: &str) -> Vec<Value> {
        self.script
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|request| request["path"].as_str().unwrap().starts_with(prefix))
            .cloned()
            .collect()
    }

    pub fn forget_requests(&self) {
        self.script.lock().unwrap().requests.clear();
    }

    pub fn calls_over_mcp(&self) -> usize {
        self.requests("/mcp")
            .iter()
            .filter(|request| {
                ["demo_1mcp_add", "tool_invoke"]
                    .iter()
                    .any(|name| request["body"]["params"]["name"] == *name)
            })
            .count()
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
    let request = json!({ "method": method.as_str(), "path": uri.path(), "query": query, "headers": headers, "body": serde_json::from_str::<Value>(&text).ok() });
    let (scripted, upstream) = {
        let mut script = script.lock().unwrap();
        script.requests.push(request.clone());
        (
            script
                .overrides
                .iter()
                .find(|(prefix, ..)| uri.path().starts_with(prefix))
                .cloned(),
            script.upstream.clone(),
        )
    };
    match (scripted, upstream) {
        (Some((_, HANG, _)), _) => std::future::pending().await,
        (Some((_, 307, to)), _) => Redirect::temporary(to.as_str().unwrap()).into_response(),
        (Some((_, status, body)), _) => respond(status, body),
        (None, Some(upstream)) => {
            let response = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap()
                .post(upstream)
                .body(text)
                .send()
                .await
                .unwrap();
            (response.status(), response.bytes().await.unwrap()).into_response()
        }
        _ if uri.path() == "/mcp" => mcp(&script.lock().unwrap(), &request),
        _ => replay(&request),
    }
}

fn respond(status: u16, body: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    if let Value::String(page) = body {
        (status, page).into_response()
    } else {
        (status, axum::Json(body)).into_response()
    }
}

fn replay(request: &Value) -> Response {
    let essence = |request: &Value| {
        let (query, body) = (&request["query"], &request["body"]);
        json!([
            request["method"],
            request["path"],
            query["target"],
            query["server"],
            query["cursor"],
            body["tool"],
            body["args"],
            body["targetName"]
        ])
    };
    let is_refusal = |exchange: &Value| exchange["status"] == 400 || exchange["status"] == 401;
    match recordings()
        .find(|exchange| essence(&exchange["request"]) == essence(request) && !is_refusal(exchange))
    {
        Some(exchange) => respond(
            exchange["status"].as_u64().unwrap() as u16,
            exchange["body"].clone(),
        ),
        None => respond(
            404,
            json!({ "error": format!("Tool not found: {}", request["query"]["target"]) }),
        ),
    }
}

fn mcp(script: &Script, request: &Value) -> Response {
    let (body, session) = (&request["body"], format!("stream-{}", script.session));
    let add = |name: &str| json!({ "name": name, "inputSchema": recorded("rest-inspect-tool")["body"]["inputSchema"] });
    let structured = |value: Value| json!({ "content": [], "structuredContent": value });
    let result = match (
        body["method"].as_str().unwrap_or_default(),
        body["params"]["name"].as_str(),
    ) {
        ("initialize", _) => {
            json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": { "name": "1mcp", "version": "0.35.0" }, "instructions": "<demo>\nDemo tools.\n</demo>" })
        }
        _ if request["headers"]["mcp-session-id"] != session => {
            return respond(404, recorded("mcp-404-stale-session")["body"].take());
        }
        ("tools/list", _) if script.is_lazy => {
            json!({ "tools": (["tool_list", "tool_schema", "tool_invoke"].map(|name| json!({ "name": name }))) })
        }
        ("tools/list", _) => json!({ "tools": [add("demo_1mcp_add")] }),
        (_, Some("tool_list")) => {
            structured(json!({ "tools": [{ "name": "add", "server": "demo" }], "hasMore": false }))
        }
        (_, Some("tool_schema")) => structured(json!({ "schema": add("add") })),
        (_, Some("tool_invoke")) => {
            let exchange = recorded("mcp-lazy-tool-invoke");
            assert_eq!(
                body["params"]["arguments"],
                exchange["request"]["body"]["params"]["arguments"]
            );
            exchange["body"]["result"].clone()
        }
        (_, Some("demo_1mcp_add")) => recorded("rest-invoke-ok")["body"]["result"].take(),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let event = format!(
        "event: message\ndata: {}\n\n",
        json!({ "result": result, "jsonrpc": "2.0", "id": body["id"] })
    );
    (
        [
            ("content-type", "text/event-stream"),
            ("mcp-session-id", &session),
        ],
        event,
    )
        .into_response()
}
