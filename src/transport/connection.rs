//! A live connection to one server: listing its tools and making requests of it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientRequest, CustomRequest, ServerPeerInfo, SubscriptionFilter};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService, ServiceError};
use rmcp::transport::DynamicTransportError;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::envelope::Frame;
use super::handshake::{Client, Session};
use super::inbox::{Arrival, Inbox, Waiter};
use super::wire::{Carrier, Raw};
use super::{Fault, headers};
use crate::catalog::{Listing, Tool};
use crate::model::{self, Event, Json, Link, Object, Question, limits, lock};

/// How many times one request may come back asking for input.
const INPUT_ROUNDS: usize = 16;

/// Dropping it ends the connection, and with it a child process.
pub struct Connection {
    service: RunningService<RoleClient, Client>,
    carrier: Carrier,
    inbox: Arc<Inbox>,
    pub server: Arc<ServerPeerInfo>,
}

#[derive(Clone)]
pub struct Outgoing<'a> {
    pub method: &'static str,
    pub params: Object,
    /// The tool that is being called, whose schema may ask for headers.
    pub tool: Option<&'a Tool>,
    /// How long the server may stay silent. Progress starts it afresh.
    pub patience: Duration,
}

impl<'a> Outgoing<'a> {
    pub fn call(name: &str, arguments: Json, patience: Duration) -> Self {
        Self {
            method: "tools/call",
            params: Object::default().with("name", name).with("arguments", arguments),
            tool: None,
            patience,
        }
    }

    pub fn read(uri: &str, patience: Duration) -> Self {
        Self { method: "resources/read", params: Object::default().with("uri", uri), tool: None, patience }
    }

    pub fn with_meta(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.params.set("_meta", self.params.object("_meta").unwrap_or_default().with(key, value));
        self
    }
}

impl Connection {
    pub(super) fn new(service: RunningService<RoleClient, Client>, carrier: Carrier, inbox: Arc<Inbox>) -> Self {
        let server = service.peer_info().expect("a handshake yields the server's description");
        Self { service, carrier, inbox, server }
    }

    fn is_modern(&self) -> bool {
        !self.server.protocol_version.has_initialize()
    }

    pub fn pid(&self) -> Option<u32> {
        if let Carrier::Child(child) = &self.carrier { child.pid } else { None }
    }

    pub fn session(&self) -> Option<Session> {
        let Carrier::Streamable(http) = &self.carrier else { return None };
        Some(Session { session_id: lock(&http.session).clone()?, server: (*self.server).clone() })
    }

    pub async fn closed(&self) {
        self.inbox.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.inbox.closed.is_cancelled()
    }

    /// Ends the connection now, calls in flight or not, and says how it ended.
    pub async fn close(&self) -> String {
        if let Carrier::Streamable(http) = &self.carrier
            && !self.is_closed()
        {
            http.end_session().await;
        }
        self.inbox.closed.cancel();
        match &self.carrier {
            Carrier::Child(child) => child.ending.clone().await,
            _ => "its connection closed".into(),
        }
    }

    pub async fn tools_changed(&self) {
        self.inbox.tools_changed.notified().await;
    }

    /// Keeps open whatever the server needs in order to announce changes. It never returns.
    pub async fn subscribe(&self) {
        let announces = self.server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
        let filter: SubscriptionFilter =
            serde_json::from_value(json!({ "toolsListChanged": true })).expect("the filter is valid");
        let _subscription = match &self.carrier {
            _ if self.is_modern() && announces => self.service.listen(filter).await.ok(),
            // Some servers put their questions on this stream, too.
            Carrier::Streamable(http) if !self.is_modern() && lock(&http.session).is_some() => {
                http.listen().await;
                None
            }
            _ => None,
        };
        std::future::pending().await
    }

    /// Walks every page. Only a failure on the first is an error: after it, the listing says what is missing.
    pub async fn list_tools(&self, patience: Duration) -> Result<Listing, Fault> {
        let (mut tools, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let (mut params, deadline) = (Object::default(), Instant::now() + patience);
        let gap = loop {
            let request = Outgoing {
                method: "tools/list",
                params,
                tool: None,
                patience: deadline.saturating_duration_since(Instant::now()),
            };
            let page = match self.request(request, &Link::closed()).await {
                Ok(page) => page,
                // It serves only resources or prompts.
                Err(Fault::Rpc { code: -32601, .. }) if cursors.is_empty() => break None,
                Err(fault) if cursors.is_empty() => return Err(fault),
                Err(fault) => break Some(format!("at page {} of its tools it {fault}", cursors.len() + 1)),
            };
            let Some(listed) = page.get("tools").and_then(Json::items) else {
                break Some(format!("page {} held no list of tools", cursors.len() + 1));
            };
            tools.extend(listed);
            bytes += page.size();
            let partial = page.object("_meta").and_then(|meta| meta.object("app.1mcp/capability-pagination"));
            if partial.is_some_and(|note| note.get("partial").is_some_and(Json::is_true)) {
                break Some("it reports that some of its servers failed to list".into());
            }
            let Some(cursor) = page.get("nextCursor").filter(|cursor| !matches!(cursor.as_str(), "null" | "\"\""))
            else {
                break None;
            };
            if !cursors.insert(cursor.clone()) {
                break Some("it repeated a cursor, so later tools may be missing".into());
            } else if cursors.len() >= limits::PAGES_PER_LISTING {
                break Some(format!("only its first {} pages are read", limits::PAGES_PER_LISTING));
            } else if tools.len() > limits::TOOLS_PER_SERVER || bytes > self.inbox.message_limit {
                break Some("its list exceeds the limit".into());
            }
            params = Object::default().with("cursor", cursor.clone());
        };
        let instructions = self.server.instructions.clone();
        Ok(model::by_size(bytes, || Listing::new(instructions, tools, gap)).await)
    }

    /// Sends a request once. If it comes back needing input, that is asked for and the server's own
    /// state returned to it, which continues the request and does not repeat it.
    pub async fn request(&self, mut request: Outgoing<'_>, link: &Link) -> Result<Object, Fault> {
        for round in 0..INPUT_ROUNDS {
            let mut result = match self.exchange(&request, link).await {
                // The earlier rounds were delivered, whatever became of this one.
                Err(fault) if round > 0 && fault.delivery() == model::Delivery::NotSent => {
                    return Err(Fault::Broken(format!("it {fault}")));
                }
                result => result?,
            };
            if !self.is_modern() || result.remove("resultType").is_none_or(|kind| kind.as_str() != "\"input_required\"")
            {
                return Ok(result);
            }
            let mut answers = Object::default();
            for (key, question) in result.object("inputRequests").unwrap_or_default().iter() {
                let question = question.object().unwrap_or_default();
                if question.text("method").as_deref() != Some("elicitation/create") {
                    return Err(Fault::Unreadable("it asks for sampling or roots, which toolspan does not offer"));
                }
                answers.set(&key, elicit(question.object("params").unwrap_or_default(), link).await);
            }
            request.params.set("inputResponses", answers);
            request.params.remove("requestState");
            result.get("requestState").into_iter().for_each(|state| request.params.set("requestState", state.clone()));
        }
        Err(Fault::Unreadable("it keeps asking for more input"))
    }

    async fn exchange(&self, request: &Outgoing<'_>, link: &Link) -> Result<Object, Fault> {
        let gone = || Fault::Unreachable("its connection is closed".into());
        if self.is_closed() {
            return Err(gone());
        }
        let (sender, mut arrivals) = mpsc::unbounded_channel();
        let mut custom = CustomRequest::new(request.method, None);
        let waiter = Waiter { arrivals: sender, can_be_asked: request.method != "tools/list", has_been_asked: false };
        custom.extensions.insert(Raw { params: request.params.clone(), headers: self.headers(request), waiter });
        let sending = self
            .service
            .send_request_with_option(ClientRequest::CustomRequest(custom), PeerRequestOptions::no_options());
        let mut pending = CancelOnDrop(Some(sending.await.map_err(|_| gone())?));
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    Some(arrival) = arrivals.recv() => Ok(arrival),
                    ended = &mut pending.0.as_mut().expect("it is pending").rx => Err(ended),
                }
            };
            let outcome = match timeout(request.patience, next).await.map_err(|_| Fault::TimedOut(request.patience))? {
                Ok(Arrival::Progress(params)) => {
                    link.tell(Event::Progress(params.into()));
                    continue;
                }
                Ok(Arrival::Question { id, params }) => {
                    let answer = elicit(params, link).await;
                    let _ = self.carrier.send(Frame::result(&id, &answer), Default::default()).await;
                    continue;
                }
                Ok(Arrival::Done(outcome)) => outcome,
                Err(Ok(Err(ServiceError::TransportSend(error)))) => Err(fault_in(error)),
                Err(_) => Err(Fault::Broken(self.close().await)),
            };
            pending.0 = None;
            return outcome;
        }
    }

    fn headers(&self, request: &Outgoing) -> Vec<(String, String)> {
        let mut all = Vec::new();
        if matches!(self.carrier, Carrier::Streamable(_)) {
            let trace = request.params.object("_meta").and_then(|meta| meta.text("traceparent").map(String::from));
            all.extend(trace.map(|trace| ("traceparent".into(), trace)));
            if self.is_modern() {
                all.extend(
                    headers::name_of(request.method, &request.params)
                        .map(|name| (headers::NAME.into(), headers::encode(&name))),
                );
                if let (Some(tool), Some(arguments)) = (request.tool, request.params.object("arguments")) {
                    headers::add_parameters(&tool.compiled().schema, &arguments, &mut all);
                }
            }
        }
        all
    }
}

/// Puts a server's question to the caller. Fields that an acceptance leaves out get their defaults.
async fn elicit(params: Object, link: &Link) -> Object {
    let fields = params.object("requestedSchema").and_then(|schema| schema.object("properties"));
    let answer = link.ask(Question::Elicit(params.into())).await.and_then(|answer| answer.object());
    let mut answer = answer.unwrap_or_else(|| Object::default().with("action", "decline"));
    if let Some(fields) = fields.filter(|_| answer.text("action").as_deref() == Some("accept")) {
        let mut content = answer.object("content").unwrap_or_default();
        for (name, field) in fields.iter() {
            if let (None, Some(default)) = (content.get(&name), field.object().unwrap_or_default().get("default")) {
                content.set(&name, default.clone());
            }
        }
        answer.set("content", content);
    }
    answer
}

pub(super) fn fault_in(error: DynamicTransportError) -> Fault {
    error.error.downcast().map_or_else(|other| Fault::Broken(other.to_string()), |fault| *fault)
}

/// rmcp's own handle leaves the server working when it is dropped.
struct CancelOnDrop(Option<RequestHandle<RoleClient>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(handle.cancel(Some("the caller stopped waiting".into())));
        }
    }
}
