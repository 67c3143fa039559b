//! Routes what a server sends: to the request that it belongs to, or else to rmcp.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use rmcp::model::{ErrorData, ProtocolVersion, ServerJsonRpcMessage};
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Fault;
use crate::id;
use crate::json::{Json, Object};
use crate::jsonrpc::lines::{self, Line};
use crate::jsonrpc::{Frame, Incoming, Malformed, Message};
use crate::sync::lock;

/// For this long, a question may still belong to a cancelled call.
const DOUBT: Duration = Duration::from_secs(30);
/// The ids below this are rmcp's, which counts from zero.
const OWN_IDS: i64 = 1 << 24;

/// What reaches a request while it waits.
pub enum Arrival {
    Done(Result<Object, Fault>),
    Progress(Object),
    Question { id: Json, params: Object },
}

/// Whether a request can be the reason for a server's question.
#[derive(Clone, Copy, PartialEq)]
pub enum Questions {
    Impossible,
    Possible,
    Asked,
}

struct Waiter {
    arrivals: UnboundedSender<Arrival>,
    questions: Questions,
}

pub struct Inbox {
    waiters: Mutex<FxHashMap<i64, Waiter>>,
    next_id: AtomicI64,
    /// When a call was last given up while the server might yet ask something for it.
    abandoned_at: Mutex<Option<Instant>>,
    to_rmcp: UnboundedSender<ServerJsonRpcMessage>,
    pub message_limit: usize,
    /// Unknown until an `initialize` is answered.
    pub version: Mutex<Option<ProtocolVersion>>,
    pub tools_changed: Notify,
    /// Cancelled when the connection ends, from either side.
    pub closed: CancellationToken,
}

impl Inbox {
    pub fn new(message_limit: usize) -> (Self, UnboundedReceiver<ServerJsonRpcMessage>) {
        let (to_rmcp, for_rmcp) = unbounded();
        // Commands that share a cached session must not share ids. These also fit a server's 32-bit integers.
        let first_id = OWN_IDS + (id::fingerprint(id::random(8)) % (1 << 30)) as i64;
        let inbox = Self {
            waiters: Mutex::default(),
            next_id: first_id.into(),
            abandoned_at: Mutex::default(),
            to_rmcp,
            message_limit,
            version: Mutex::default(),
            tools_changed: Notify::new(),
            closed: CancellationToken::new(),
        };
        (inbox, for_rmcp)
    }

    /// The id for a new request, and what will arrive for it.
    pub fn expect(&self, questions: Questions) -> (i64, UnboundedReceiver<Arrival>) {
        let (id, (arrivals, receiver)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), unbounded());
        lock(&self.waiters).insert(
            id,
            Waiter {
                arrivals,
                questions,
            },
        );
        (id, receiver)
    }

    /// Gives a request up. Returns whether it was still waiting.
    pub fn abandon(&self, id: i64) -> bool {
        let Some(waiter) = lock(&self.waiters).remove(&id) else {
            return false;
        };
        if waiter.questions == Questions::Possible {
            *lock(&self.abandoned_at) = Some(Instant::now());
        }
        true
    }

    /// `stream` is the request on whose HTTP response the line came. Returns whether that is answered now.
    pub async fn receive(&self, line: Line, stream: Option<i64>) -> bool {
        let answers_stream = |message| {
            self.route(message, stream)
                .is_some_and(|id| Some(id) == stream)
        };
        let Some(batch) = line.batch() else {
            return answers_stream(line.message().await);
        };
        batch
            .iter()
            .filter(|item| answers_stream(Message::parse(item.bytes())))
            .count()
            > 0
    }

    /// Gives a response to whoever made the request.
    pub fn answer(&self, id: i64, outcome: Result<Object, Json>) {
        if id < OWN_IDS {
            self.answer_rmcp(id, outcome);
        } else {
            self.finish(id, outcome.map_err(|error| Fault::of_rpc_error(&error)));
        }
    }

    /// Returns the id that the message answers.
    fn route(&self, message: Result<Message, Malformed>, stream: Option<i64>) -> Option<i64> {
        match message {
            Ok(Message::Response { id, outcome }) => {
                let id = number(&id).or(stream)?;
                self.answer(id, outcome);
                return Some(id);
            }
            Err(Malformed {
                id: Some(id),
                is_request: false,
                reason,
            }) => {
                let id = number(&id)?;
                let fault = match reason {
                    lines::TOO_LONG => Fault::TooLarge(self.message_limit),
                    _ => Fault::Unreadable(reason),
                };
                if id < OWN_IDS {
                    self.answer_rmcp(
                        id,
                        Err(Json::of(&ErrorData::parse_error(fault.to_string(), None))),
                    );
                } else {
                    self.finish(id, Err(fault));
                }
                return Some(id);
            }
            Ok(Message::Notification { method, params }) => self.notify(&method, params),
            Ok(Message::Request(request)) => self.ask(request, stream),
            Err(_) => {}
        }
        None
    }

    /// A late answer to a request that was given up goes nowhere.
    pub fn finish(&self, id: i64, outcome: Result<Object, Fault>) {
        if let Some(waiter) = lock(&self.waiters).remove(&id) {
            let _ = waiter.arrivals.unbounded_send(Arrival::Done(outcome));
        }
    }

    fn answer_rmcp(&self, id: i64, outcome: Result<Object, Json>) {
        let id = Json::of(&id);
        match outcome {
            Ok(result) => {
                let mut version = lock(&self.version);
                *version = version
                    .take()
                    .or_else(|| result.get("protocolVersion")?.decode());
                self.pass_on(Frame::result(&id, &result));
            }
            Err(error) => {
                let error = error
                    .decode()
                    .unwrap_or_else(|| ErrorData::internal_error(error.to_string(), None));
                self.pass_on(Frame::error(Some(&id), &error));
            }
        }
    }

    fn notify(&self, method: &str, params: Object) {
        match method {
            "notifications/progress" => {
                let waiters = lock(&self.waiters);
                if let Some(waiter) = params
                    .get("progressToken")
                    .and_then(number)
                    .and_then(|id| waiters.get(&id))
                {
                    let _ = waiter.arrivals.unbounded_send(Arrival::Progress(params));
                }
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
    fn ask(&self, Incoming { id, method, params }: Incoming, stream: Option<i64>) {
        let is_in_doubt =
            stream.is_none() && lock(&self.abandoned_at).is_some_and(|at| at.elapsed() < DOUBT);
        let mut waiters = lock(&self.waiters);
        let mut askable = waiters.iter_mut().filter(|(id, waiter)| {
            waiter.questions != Questions::Impossible && stream.is_none_or(|stream| stream == **id)
        });
        match (method.as_str(), askable.next(), askable.next()) {
            ("elicitation/create", Some((_, waiter)), None) if !is_in_doubt => {
                waiter.questions = Questions::Asked;
                let _ = waiter
                    .arrivals
                    .unbounded_send(Arrival::Question { id, params });
            }
            _ => self.pass_on(Frame::request(&id, &method, &params)),
        }
    }

    fn pass_on(&self, frame: Frame) {
        if let Ok(message) = serde_json::from_slice(&frame.into_bytes()) {
            let _ = self.to_rmcp.unbounded_send(message);
        }
    }
}

/// Our ids are numbers, which some servers send back as strings or as `123.0`.
pub fn number(id: &Json) -> Option<i64> {
    id.as_str()
        .trim_matches('"')
        .trim_end_matches(".0")
        .parse()
        .ok()
}
