//! The MCP face: three meta-tools, for both protocol eras, on any transport.
//!
//! It answers raw envelopes itself. rmcp's server takes typed results over HTTP, which would drop
//! unknown fields and content types and respell numbers on their way through.

mod batch;
mod conversation;
mod ledger;
mod meta_tools;
mod methods;
mod results;
pub mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use conversation::Conversations;
pub use ledger::Ledger;
pub use meta_tools::{INSTRUCTIONS, definitions};
use rmcp::ErrorData;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::api::Caller;
use crate::engine::Engine;
use crate::json::{Json, Object};
use crate::jsonrpc::lines::Outbox;
use crate::jsonrpc::{Frame, Incoming, Malformed, Message};
use crate::sync::lock;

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
        let Some(modes) = capabilities.and_then(|all| all.object("elicitation")) else {
            return Self::default();
        };
        let url = modes.get("url").is_some();
        Self {
            form: modes.get("form").is_some() || !url,
            url,
        }
    }
}

/// One client, as of one message.
#[derive(Clone)]
pub struct Client {
    pub caller: Arc<Caller>,
    pub options: Options,
    /// Sets its request ids apart from other clients'. Without one it cannot cancel by id.
    pub session: Option<Arc<str>>,
    /// As declared in `initialize`. A newer client declares them in each request.
    pub abilities: Abilities,
    pub trace: Option<String>,
    /// Goes with the next result of a tool, once.
    pub notice: Option<Arc<Mutex<Option<&'static str>>>>,
}

/// Up to revision 2025-11-25, or from 2026-07-28 on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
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
    answer.as_ref().map_or_else(
        |error| Frame::error(Some(id), error),
        |result| Frame::result(id, result),
    )
}

pub fn refusal(malformed: &Malformed) -> ErrorData {
    ErrorData::parse_error(
        format!("The message was refused: {}.", malformed.reason),
        None,
    )
}

impl Face {
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        Arc::new(Self {
            engine,
            cancellers: Mutex::default(),
            conversations: Conversations::default(),
        })
    }

    /// Takes a message that needs no answer.
    pub fn accept(&self, client: &Client, message: Message) {
        match message {
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let key = client.session.clone().zip(params.get("requestId").cloned());
                if let Some(canceller) = key.and_then(|key| lock(&self.cancellers).remove(&key)) {
                    let _ = canceller.send(());
                }
            }
            Message::Response { id, outcome } => self.conversations.answer(client, &id, outcome),
            _ => {}
        }
    }

    /// Answers a request, or gives nothing if it is cancelled. Progress and questions go to `outbox` meanwhile.
    pub async fn answer(
        &self,
        client: &Client,
        request: &Incoming,
        outbox: &Outbox,
    ) -> Option<Answer> {
        let (canceller, cancelled) = oneshot::channel();
        let key = client
            .session
            .clone()
            .map(|session| (session, request.id.clone()));
        let _registered = key.map(|key| {
            lock(&self.cancellers).insert(key.clone(), canceller);
            Registered(self, key)
        });
        tokio::select! {
            biased;
            answer = self.dispatch(client, request, outbox) => Some(answer),
            Ok(()) = cancelled => None,
        }
    }
}

struct Registered<'a>(&'a Face, RequestKey);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        lock(&self.0.cancellers).remove(&self.1);
    }
}
