//! Streamable HTTP and legacy SSE.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde_json::json;
use tokio::sync::mpsc;

use super::protocol::{Message, Server};
use super::{Fault, oauth};

pub struct Site {
    pub server: Arc<Server>,
    pub base: String,
    pub grants: oauth::Grants,
    sessions: Mutex<HashSet<String>>,
    issued: AtomicU64,
    calls: AtomicU64,
    long_stream: Mutex<Option<mpsc::UnboundedSender<Vec<u8>>>>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(server: &Arc<Server>, port: u16) {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port))
        .await
        .unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    println!("{base}");
    let site = Arc::new(Site {
        server: server.clone(),
        base,
        grants: oauth::Grants::default(),
        sessions: Mutex::default(),
        issued: AtomicU64::default(),
        calls: AtomicU64::default(),
        long_stream: Mutex::default(),
    });
    let routes = Router::new()
        .route("/mcp", post(streamable))
        .route("/moving", post(redirect))
        .route("/moved/{calls}", post(moved))
        .route("/events", get(open_legacy))
        .route("/messages", post(post_legacy));
    let routes = if server.options.oauth {
        routes.merge(oauth::routes())
    } else {
        routes
    };
    axum::serve(
        listener,
        routes.layer(DefaultBodyLimit::disable()).with_state(site),
    )
    .await
    .unwrap();
}

fn event(message: &[u8]) -> Vec<u8> {
    [b"event: message\ndata: ", message, b"\n\n"].concat()
}

fn event_stream(mut events: mpsc::UnboundedReceiver<Vec<u8>>) -> Response {
    let stream = futures_util::stream::poll_fn(move |context| {
        events
            .poll_recv(context)
            .map(|event| event.map(Ok::<_, Infallible>))
    });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(stream),
    )
        .into_response()
}

fn answer_into(site: &Site, message: Message, events: mpsc::UnboundedSender<Vec<u8>>) {
    let server = site.server.clone();
    std::thread::spawn(move || {
        let send = |line: &[u8]| drop(events.send(event(line)));
        server
            .handle(&message, &send)
            .inspect(|answer| send(answer));
    });
}

async fn streamable(State(site): State<Arc<Site>>, headers: HeaderMap, body: String) -> Response {
    let server = &site.server;
    let message = Message::parse(body);
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    if server.options.oauth
        && let Some(refusal) = oauth::refusal(&site, header("authorization"))
    {
        return refusal;
    }
    let is_lax_ping = message.method == "ping" && server.has(Fault::AnswerAnyPing);
    let needs_session = !server.is_modern() && !is_lax_ping;
    let mut session = header("mcp-session-id").map(String::from);
    if message.method == "initialize" && !server.is_modern() {
        session = Some(format!(
            "{}-{}",
            std::process::id(),
            site.issued.fetch_add(1, Ordering::Relaxed)
        ));
        site.sessions.lock().unwrap().extend(session.clone());
    } else if needs_session
        && session
            .as_ref()
            .is_none_or(|id| !site.sessions.lock().unwrap().contains(id))
    {
        return StatusCode::NOT_FOUND.into_response();
    }
    if message.method == "tools/call" {
        let seen: serde_json::Map<_, _> = headers
            .iter()
            .map(|(name, value)| (name.to_string(), json!(value.to_str().ok())))
            .collect();
        server.journal(json!({ "event": "headers", "headers": seen }));
        let number = site.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let is_refused = server
            .options
            .refuse_every
            .is_some_and(|every| number.is_multiple_of(every));
        if is_refused || server.has(Fault::ExpireSessions) {
            site.sessions.lock().unwrap().clear();
        }
        if is_refused {
            return run_then_answer(server, &message, 404);
        }
        if let Some(status) = server.options.status {
            return run_then_answer(server, &message, status);
        }
    }
    if message.method == "ping"
        && let Some(status) = server.options.ping_status
    {
        return run_then_answer(server, &message, status);
    }
    if message.method == "subscriptions/listen" {
        let (sender, events) = mpsc::unbounded_channel();
        *site.long_stream.lock().unwrap() = Some(sender.clone());
        answer_into(&site, message, sender);
        return event_stream(events);
    }
    if message.takes_time() || message.params.name == "add_tool" {
        let (sender, events) = mpsc::unbounded_channel();
        answer_into(&site, message, sender);
        return event_stream(events);
    }
    match (server.handle(&message, &|_| {}), session) {
        (Some(answer), Some(session)) => (
            [
                ("content-type", "application/json"),
                ("mcp-session-id", &session),
            ],
            answer,
        )
            .into_response(),
        (Some(answer), None) => ([("content-type", "application/json")], answer).into_response(),
        (None, _) => StatusCode::ACCEPTED.into_response(),
    }
}

/// Redirects to an address that holds only until the next call.
async fn redirect(State(site): State<Arc<Site>>) -> Redirect {
    Redirect::temporary(&format!("/moved/{}", site.calls.load(Ordering::Relaxed)))
}

async fn moved(
    site: State<Arc<Site>>,
    Path(calls): Path<u64>,
    headers: HeaderMap,
    body: String,
) -> Response {
    if calls != site.calls.load(Ordering::Relaxed) {
        return StatusCode::NOT_FOUND.into_response();
    }
    streamable(site, headers, body).await
}

/// Handles a message, and then answers with `status`. Only an error is passed on as the body.
fn run_then_answer(server: &Server, message: &Message, status: u16) -> Response {
    let mut body = server.handle(message, &|_| {}).unwrap_or_default();
    if message.method != "ping" && message.params.name != "rpc_error" {
        body.clear();
    }
    // A client that follows a redirect comes straight back.
    let headers = [("location", "/mcp")];
    (StatusCode::from_u16(status).unwrap(), headers, body).into_response()
}

async fn open_legacy(State(site): State<Arc<Site>>) -> Response {
    let (sender, events) = mpsc::unbounded_channel();
    sender
        .send(b"event: endpoint\ndata: /messages\n\n".into())
        .unwrap();
    *site.long_stream.lock().unwrap() = Some(sender);
    event_stream(events)
}

async fn post_legacy(State(site): State<Arc<Site>>, body: String) -> StatusCode {
    answer_into(
        &site,
        Message::parse(body),
        site.long_stream.lock().unwrap().clone().unwrap(),
    );
    StatusCode::ACCEPTED
}
