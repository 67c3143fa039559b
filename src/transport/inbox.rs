//! Routes what a server sends: to the request that it belongs to, or else to rmcp.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rmcp::model::{ErrorData, NumberOrString, ServerJsonRpcMessage, ServerResult};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::envelope::{Frame, Malformed, Message};
use super::{Fault, lines};
use crate::model::{Json, Object, lock};

/// For this long, a question may still belong to a cancelled call.
const DOUBT: Duration = Duration::from_secs(30);

/// What reaches a raw request while it waits.
pub enum Arrival {
    Done(Result<Object, Fault>),
    Progress(Object),
    Question { id: Json, params: Object },
}

#[derive(Clone)]
pub struct Waiter {
    pub arrivals: mpsc::UnboundedSender<Arrival>,
    /// A listing is never the reason for a question.
    pub can_be_asked: bool,
    pub has_been_asked: bool,
}

pub struct Inbox {
    waiters: Mutex<HashMap<i64, Waiter>>,
    /// When a call was last given up while the server might yet ask something for it.
    abandoned_at: Mutex<Option<Instant>>,
    to_rmcp: mpsc::UnboundedSender<ServerJsonRpcMessage>,
    pub message_limit: usize,
    /// Added to rmcp's ids on the wire. Commands that share a cached session must not share ids.
    pub first_id: i64,
    pub tools_changed: Notify,
    /// Cancelled when the connection ends, from either side.
    pub closed: CancellationToken,
}

impl Inbox {
    pub fn new(message_limit: usize, first_id: i64) -> (Self, mpsc::UnboundedReceiver<ServerJsonRpcMessage>) {
        let (to_rmcp, for_rmcp) = mpsc::unbounded_channel();
        (
            Self {
                waiters: Mutex::default(),
                abandoned_at: Mutex::default(),
                first_id,
                to_rmcp,
                message_limit,
                tools_changed: Notify::new(),
                closed: CancellationToken::new(),
            },
            for_rmcp,
        )
    }

    pub fn expect(&self, id: i64, waiter: Waiter) {
        lock(&self.waiters).insert(id, waiter);
    }

    pub fn forget(&self, id: i64) -> Option<Waiter> {
        lock(&self.waiters).remove(&id)
    }

    pub fn abandon(&self, id: i64) {
        if self.forget(id).is_some_and(|waiter| waiter.can_be_asked && !waiter.has_been_asked) {
            *lock(&self.abandoned_at) = Some(Instant::now());
        }
    }

    /// `stream` is the request on whose HTTP response the message came. Returns the id that it answers.
    pub fn deliver(&self, message: Result<Message, Malformed>, stream: Option<i64>) -> Option<i64> {
        match message {
            Ok(Message::Response { id, outcome }) => {
                let id = self.number(&id).or(stream)?;
                self.finish(id, outcome);
                return Some(id);
            }
            Err(Malformed { id: Some(id), is_request: false, reason }) => {
                let id = self.number(&id)?;
                self.fail(
                    id,
                    if reason == lines::TOO_LONG {
                        Fault::TooLarge(self.message_limit)
                    } else {
                        Fault::Unreadable(reason)
                    },
                );
                return Some(id);
            }
            Ok(Message::Notification { method, params }) => self.notify(&method, params),
            Ok(Message::Request { id, method, params }) => self.ask(id, &method, params, stream),
            Err(_) => {}
        }
        None
    }

    fn finish(&self, id: i64, outcome: Result<Object, Json>) {
        match (self.forget(id), outcome) {
            (Some(waiter), outcome) => self.release(id, &waiter, outcome.map_err(|error| Fault::of_rpc_error(&error))),
            (None, Ok(result)) => self.pass_on(Frame::result(&Json::of(&id), &result)),
            (None, Err(error)) => self.pass_on(Frame::error(
                Some(&Json::of(&id)),
                &error.decode().unwrap_or_else(|| ErrorData::internal_error(error.to_string(), None)),
            )),
        }
    }

    fn fail(&self, id: i64, fault: Fault) {
        match self.forget(id) {
            Some(waiter) => self.release(id, &waiter, Err(fault)),
            None => self.pass_on(Frame::error(Some(&Json::of(&id)), &ErrorData::parse_error(fault.to_string(), None))),
        }
    }

    /// The waiter gets the answer, and rmcp an empty one that closes its books.
    fn release(&self, id: i64, waiter: &Waiter, outcome: Result<Object, Fault>) {
        let _ = waiter.arrivals.send(Arrival::Done(outcome));
        let _ = self.to_rmcp.send(ServerJsonRpcMessage::response(ServerResult::empty(()), NumberOrString::Number(id)));
    }

    fn notify(&self, method: &str, params: Object) {
        match method {
            "notifications/progress" => {
                let waiter = params
                    .get("progressToken")
                    .and_then(|token| self.number(token))
                    .and_then(|id| lock(&self.waiters).get(&id).cloned());
                let _ = waiter.map(|waiter| waiter.arrivals.send(Arrival::Progress(params)));
            }
            "notifications/tools/list_changed" => self.tools_changed.notify_one(),
            "notifications/subscriptions/acknowledged" | "notifications/cancelled" => {
                self.pass_on(Frame::notification(method, &params))
            }
            _ => {}
        }
    }

    /// Over stdio a question does not say which call it is for. Unless only one can be meant,
    /// it goes to rmcp, which declines it: a guess could put it to the wrong person.
    fn ask(&self, id: Json, method: &str, params: Object, stream: Option<i64>) {
        let is_in_doubt = stream.is_none() && lock(&self.abandoned_at).is_some_and(|at| at.elapsed() < DOUBT);
        let mut waiters = lock(&self.waiters);
        let mut askable =
            waiters.iter_mut().filter(|(id, waiter)| waiter.can_be_asked && stream.is_none_or(|stream| stream == **id));
        match (method, askable.next(), askable.next()) {
            ("elicitation/create", Some((_, waiter)), None) if !is_in_doubt => {
                waiter.has_been_asked = true;
                let _ = waiter.arrivals.send(Arrival::Question { id, params });
            }
            _ => self.pass_on(Frame::request(&id, method, &params)),
        }
    }

    fn pass_on(&self, frame: Frame) {
        if let Ok(message) = serde_json::from_slice(&frame.into_bytes()) {
            let _ = self.to_rmcp.send(message);
        }
    }

    /// Our ids are numbers, which some servers send back as strings.
    fn number(&self, id: &Json) -> Option<i64> {
        id.as_str().trim_matches('"').parse::<i64>().ok()?.checked_sub(self.first_id)
    }
}
