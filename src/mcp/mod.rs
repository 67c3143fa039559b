//! The MCP face: three meta-tools, for both protocol eras, on any transport.
//!
//! It answers raw envelopes itself. rmcp's server takes typed results over HTTP, which would drop
//! unknown fields and content types and respell numbers on their way through.

mod conversation;
mod meta_tools;
mod results;
pub mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use conversation::Conversations;
pub use meta_tools::{INSTRUCTIONS, definitions};
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, ProtocolVersion};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::model::{Asker, Json, Names, Object, Reply, Report, Request, Scanner, limits, lock, utf8};
use crate::transport::lines::Outbox;
use crate::transport::meta;
use crate::transport::{Frame, Malformed, Message};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Options {
    /// Zero turns the bound off.
    pub max_result_bytes: usize,
    /// For clients that cannot express an open object.
    pub args_as_string: bool,
}

/// The kinds of question that a client can put to its person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    pub form: bool,
    pub url: bool,
}

impl Abilities {
    pub fn of(capabilities: Option<Object>) -> Self {
        let Some(modes) = capabilities.and_then(|all| all.object("elicitation")) else { return Self::default() };
        let url = modes.get("url").is_some();
        Self { form: modes.get("form").is_some() || !url, url }
    }
}

/// One client, as of one message.
#[derive(Clone)]
pub struct Client {
    pub asker: Arc<Asker>,
    pub options: Options,
    /// Sets its request ids apart from other clients'. Without one it cannot cancel by id.
    pub session: Option<Arc<str>>,
    /// As declared in `initialize`. A newer client declares them in each request.
    pub abilities: Abilities,
    pub trace: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Era {
    Legacy,
    Modern,
}

/// A session, and the id of one of its requests.
type RequestKey = (Arc<str>, Json);

pub struct Face {
    pub engine: Arc<Engine>,
    cancellers: Mutex<HashMap<RequestKey, oneshot::Sender<()>>>,
    conversations: Conversations,
}

pub type Answer = Result<Object, ErrorData>;

pub fn frame(id: &Json, answer: &Answer) -> Frame {
    answer.as_ref().map_or_else(|error| Frame::error(Some(id), error), |result| Frame::result(id, result))
}

pub fn refusal(malformed: &Malformed) -> ErrorData {
    ErrorData::parse_error(format!("The message was refused: {}.", malformed.reason), None)
}

impl Face {
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        Arc::new(Self { engine, cancellers: Mutex::default(), conversations: Conversations::default() })
    }

    /// Takes a message that needs no answer.
    pub fn accept(&self, client: &Client, message: Message) {
        match message {
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let key = client.session.clone().zip(params.get("requestId").cloned());
                let _ = key.and_then(|key| lock(&self.cancellers).remove(&key)).map(|canceller| canceller.send(()));
            }
            Message::Response { id, outcome } => self.conversations.answer(client, &id, outcome),
            _ => {}
        }
    }

    /// Answers a request, or gives nothing if it is cancelled. Progress and questions go to `outbox` meanwhile.
    pub async fn answer(
        &self,
        client: &Client,
        id: &Json,
        method: &str,
        params: Object,
        outbox: &Outbox,
    ) -> Option<Answer> {
        let (canceller, cancelled) = oneshot::channel();
        let key = client.session.clone().map(|session| (session, id.clone()));
        let _registered = key.map(|key| {
            lock(&self.cancellers).insert(key.clone(), canceller);
            Registered(self, key)
        });
        tokio::select! {
            biased;
            answer = self.dispatch(client, id, method, params, outbox) => Some(answer),
            Ok(()) = cancelled => None,
        }
    }

    /// Revision 2025-03-26 lets a client send a list of messages. Nothing comes back if none was a request.
    pub async fn answer_batch(&self, client: &Client, batch: Vec<Json>) -> Option<Frame> {
        let client = Client { abilities: Abilities::default(), ..client.clone() };
        let (unheard, _) = tokio::sync::mpsc::unbounded_channel();
        let mut answers = Vec::new();
        for item in batch {
            match Message::parse(item.bytes()) {
                // It never ends, and neither would the batch.
                Ok(Message::Request { id, method, .. }) if method == "subscriptions/listen" => {
                    answers.push(Frame::error(
                        Some(&id),
                        &ErrorData::invalid_request("A subscription cannot be part of a batch.", None),
                    ));
                }
                Ok(Message::Request { id, method, params }) => answers.extend(
                    self.answer(&client, &id, &method, params, &unheard).await.map(|answer| frame(&id, &answer)),
                ),
                Ok(other) => self.accept(&client, other),
                Err(malformed) => answers.push(Frame::error(malformed.id.as_ref(), &refusal(&malformed))),
            }
        }
        let answers: Vec<_> = answers.into_iter().map(Frame::into_bytes).collect();
        (!answers.is_empty())
            .then(|| Frame::default().text("[").text(&String::from_utf8_lossy(&answers.join(&b","[..]))).text("]"))
    }

    async fn dispatch(&self, client: &Client, id: &Json, method: &str, params: Object, outbox: &Outbox) -> Answer {
        let meta = params.object("_meta").unwrap_or_default();
        let era = if method == "initialize" { Era::Legacy } else { era_of(&meta)? };
        let mut result = match method {
            "tools/call" => self.call(client, era, &params, &meta, outbox).await?,
            "resources/read" => self.read(client, era, &params).await?,
            "tools/list" => object(json!({ "tools": definitions(&self.names(client).await, client.options) })),
            "initialize" | "server/discover" => self.introduction(method, &params),
            "subscriptions/listen" => {
                // The list of tools never changes, so there is nothing to announce.
                let acknowledgement = Object::default()
                    .with("notifications", json!({}))
                    .with("_meta", Object::default().with("io.modelcontextprotocol/subscriptionId", id.clone()));
                let _ = outbox.send(Frame::notification("notifications/subscriptions/acknowledged", &acknowledgement));
                return std::future::pending().await;
            }
            // Clients ask for these without looking at our capabilities.
            "ping" | "logging/setLevel" => Object::default(),
            "resources/list" => object(json!({ "resources": [] })),
            "resources/templates/list" => object(json!({ "resourceTemplates": [] })),
            "prompts/list" => object(json!({ "prompts": [] })),
            "completion/complete" => object(json!({ "completion": { "values": [] } })),
            _ => {
                return Err(ErrorData::new(
                    ErrorCode::METHOD_NOT_FOUND,
                    format!("Method not found: {}", crate::model::text::clip(method, 100)),
                    None,
                ));
            }
        };
        if era == Era::Modern || method == "server/discover" {
            if result.get("resultType").is_none() {
                result.set("resultType", "complete");
            }
            if method.ends_with("/list") || method == "resources/read" || method == "server/discover" {
                result = result.with("ttlMs", json!(0)).with("cacheScope", "private");
            }
        }
        Ok(result)
    }

    fn introduction(&self, method: &str, params: &Object) -> Object {
        let info = json!({ "name": "toolspan", "version": crate::VERSION });
        let mut result = json!({
            "capabilities": { "tools": {}, "resources": {} },
            "instructions": INSTRUCTIONS,
            "_meta": { (meta::FINGERPRINT): self.engine.paths.fingerprint() },
        });
        if method == "initialize" {
            let asked = params.get("protocolVersion").and_then(Json::decode::<ProtocolVersion>);
            let agreed =
                asked.filter(|version| ProtocolVersion::KNOWN_VERSIONS.contains(version) && version.has_initialize());
            result["protocolVersion"] = json!(agreed.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE));
            result["serverInfo"] = info;
        } else {
            result["supportedVersions"] = json!(ProtocolVersion::KNOWN_VERSIONS);
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = info;
        }
        object(result)
    }

    /// A broken config or a slow remote must not keep a client from connecting. The first call will say what is wrong.
    async fn names(&self, client: &Client) -> Names {
        let asking = self.engine.start(&client.asker, Request::Names).finish();
        match tokio::time::timeout(std::time::Duration::from_secs(2), asking).await {
            Ok(Ok(Reply::Report(Report::Names(names)))) => names,
            _ => Names::default(),
        }
    }

    async fn read(&self, client: &Client, era: Era, params: &Object) -> Answer {
        let uri = params.text("uri").ok_or_else(|| ErrorData::invalid_params("A uri is required.", None))?;
        match self.engine.start(&client.asker, Request::Read { uri: uri.into() }).finish().await {
            Ok(Reply::Ran(ran)) => Ok(ran.outcome.0),
            Ok(Reply::Report(_)) => Err(ErrorData::internal_error("A read gave no contents.", None)),
            Err(error) => {
                let code = match (error.code, era) {
                    (crate::model::Code::ResultNotFound, Era::Legacy) => ErrorCode::RESOURCE_NOT_FOUND,
                    (crate::model::Code::ResultNotFound, Era::Modern) => ErrorCode::INVALID_PARAMS,
                    _ => ErrorCode::INTERNAL_ERROR,
                };
                Err(ErrorData::new(code, crate::render::Voice::Mcp.error_text(&error), None))
            }
        }
    }
}

fn era_of(meta: &Object) -> Result<Era, ErrorData> {
    match meta.get(meta::VERSION).and_then(Json::decode::<ProtocolVersion>) {
        Some(version) if !ProtocolVersion::KNOWN_VERSIONS.contains(&version) => {
            Err(ErrorData::unsupported_protocol_version(version, ProtocolVersion::KNOWN_VERSIONS))
        }
        Some(version) if version.has_initialize() => Ok(Era::Legacy),
        Some(_) if meta.object(meta::CAPABILITIES).is_none() => {
            Err(ErrorData::invalid_params(format!("The request's _meta lacks {}.", meta::CAPABILITIES), None))
        }
        Some(_) => Ok(Era::Modern),
        None => Ok(Era::Legacy),
    }
}

fn object(value: serde_json::Value) -> Object {
    Json::from(value).object().unwrap_or_default()
}

struct Registered<'a>(&'a Face, RequestKey);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        lock(&self.0.cancellers).remove(&self.1);
    }
}

/// The messages of a batch, if that is what the text is. One past the limits is then refused like any malformed message.
pub fn batch_in(text: &bytes::Bytes) -> Option<Vec<Json>> {
    if !text.trim_ascii_start().starts_with(b"[") || text.len() > limits::BATCH_BYTES {
        return None;
    }
    let items = Scanner::all(&utf8(text.clone())?, Scanner::items)?;
    (1..=limits::REQUESTS_IN_FLIGHT).contains(&items.len()).then_some(items)
}
