//! One request to a server, from sending it to its answer or its cancellation.

use std::borrow::Cow;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::{Arrival, Questions};
use super::transport::{Post, Transport};
use super::{Connection, Fault};
use crate::api::{Delivery, Event, Link, Question};
use crate::catalog::Tool;
use crate::json::{Json, Object};
use crate::jsonrpc::{Frame, headers, meta};

/// How many times one request may come back asking for input.
const INPUT_ROUNDS: usize = 16;

#[derive(Clone)]
pub struct Outgoing<'a> {
    method: &'static str,
    params: Object,
    meta: Object,
    /// The tool that is being called, whose schema may ask for headers.
    tool: Option<&'a Tool>,
    /// How long the server may stay silent. Progress starts it afresh.
    patience: Duration,
}

impl<'a> Outgoing<'a> {
    pub fn call(name: &str, arguments: Json, patience: Duration) -> Self {
        Self::new(
            "tools/call",
            Object::default()
                .with("name", name)
                .with("arguments", arguments),
            patience,
        )
    }

    pub fn read(uri: &str, patience: Duration) -> Self {
        Self::new(
            "resources/read",
            Object::default().with("uri", uri),
            patience,
        )
    }

    pub(super) fn list(params: Object, patience: Duration) -> Self {
        Self::new("tools/list", params, patience)
    }

    fn new(method: &'static str, params: Object, patience: Duration) -> Self {
        Self {
            method,
            params,
            meta: Object::default(),
            tool: None,
            patience,
        }
    }

    pub fn of_tool(self, tool: &'a Tool) -> Self {
        Self {
            tool: Some(tool),
            ..self
        }
    }

    pub fn with_meta(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.meta.set(key, value);
        self
    }
}

impl Connection {
    /// Sends a request once. If it comes back needing input, that is asked for and the server's own
    /// state returned to it, which continues the request and does not repeat it.
    pub async fn request(&self, request: &Outgoing<'_>, link: &Link) -> Result<Object, Fault> {
        let mut request = Cow::Borrowed(request);
        for round in 0..INPUT_ROUNDS {
            let mut result = match self.exchange(&request, link).await {
                // The earlier rounds were delivered, whatever became of this one.
                Err(fault) if round > 0 && fault.delivery() == Delivery::NotSent => {
                    return Err(Fault::Broken(format!("it {fault}")));
                }
                result => result?,
            };
            let kind = if self.is_modern() {
                result.remove("resultType")
            } else {
                None
            };
            if kind.is_none_or(|kind| kind.as_str() != "\"input_required\"") {
                return Ok(result);
            }
            let params = &mut request.to_mut().params;
            params.set(
                "inputResponses",
                answer_all(result.object("inputRequests").unwrap_or_default(), link).await?,
            );
            params.remove("requestState");
            if let Some(state) = result.remove("requestState") {
                params.set("requestState", state);
            }
        }
        Err(Fault::Unreadable("it keeps asking for more input"))
    }

    async fn exchange(&self, request: &Outgoing<'_>, link: &Link) -> Result<Object, Fault> {
        if self.is_closed() {
            return Err(Fault::Unreachable("its connection is closed".into()));
        }
        let questions = if request.method == "tools/list" {
            Questions::Impossible
        } else {
            Questions::Possible
        };
        let (id, mut arrivals) = self.inbox.expect(questions);
        let _cancel_on_drop = Pending {
            connection: self,
            id,
        };
        let _sending = self.send(id, request);
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    arrival = arrivals.next() => arrival,
                    () = self.closed() => None,
                }
            };
            match timeout(request.patience, next)
                .await
                .map_err(|_| Fault::TimedOut(request.patience))?
            {
                Some(Arrival::Done(outcome)) => return outcome,
                Some(Arrival::Progress(params)) => link.tell(Event::Progress(params.into())),
                Some(Arrival::Question { id, params }) => {
                    self.transport
                        .tell(Frame::result(&id, &elicit(params, link).await), None);
                }
                None => return Err(Fault::Broken(Box::pin(self.close()).await)),
            }
        }
    }

    /// A failure to send arrives as an answer would. Over HTTP a task reads the response, even while a
    /// person thinks about a question. Dropping it closes the response, which is how 2026-07-28 cancels.
    fn send(&self, id: i64, request: &Outgoing) -> Option<AbortOnDropHandle<()>> {
        let (frame, inbox) = (self.frame(id, request), self.inbox.clone());
        let report = move |sent: Result<(), Fault>| {
            sent.unwrap_or_else(|fault| inbox.finish(id, Err(fault)))
        };
        if let Transport::Child(child) = &self.transport {
            report(child.send(frame));
            return None;
        }
        let post = Post {
            id: Some(id),
            method: Some(request.method),
            headers: self.headers(request),
        };
        Some(AbortOnDropHandle::new(tokio::spawn(
            self.transport.send(frame, post).map(report),
        )))
    }

    fn frame(&self, id: i64, request: &Outgoing) -> Frame {
        // With the id as the token, one table routes progress and answers alike.
        let id = Json::of(&id);
        let meta = self
            .meta
            .clone()
            .merged(&request.meta)
            .with("progressToken", id.clone());
        Frame::request(
            &id,
            request.method,
            &request.params.clone().with("_meta", meta),
        )
    }

    fn headers(&self, request: &Outgoing) -> Vec<(String, String)> {
        let mut all = Vec::new();
        if !matches!(self.transport, Transport::Streamable(_)) {
            return all;
        }
        if let Some(trace) = request.meta.text(meta::TRACE) {
            all.push((headers::TRACE.into(), trace.into()));
        }
        if self.is_modern() {
            if let Some(name) = headers::name_of(request.method, &request.params) {
                all.push((headers::NAME.into(), headers::encode(&name)));
            }
            if let (Some(tool), Some(arguments)) =
                (request.tool, request.params.object("arguments"))
            {
                headers::add_parameters(&tool.compiled().schema, &arguments, &mut all);
            }
        }
        all
    }
}

/// Tells the server when a request is given up before its answer.
struct Pending<'a> {
    connection: &'a Connection,
    id: i64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Self { connection, id } = self;
        if connection.inbox.abandon(*id) {
            let method = "notifications/cancelled";
            let params = Object::default()
                .with("requestId", Json::of(id))
                .with("reason", "the caller stopped waiting");
            connection
                .transport
                .tell(Frame::notification(method, &params), Some(method));
        }
    }
}

async fn answer_all(questions: Object, link: &Link) -> Result<Object, Fault> {
    let mut answers = Object::default();
    for (key, question) in questions.iter() {
        let question = question.object().unwrap_or_default();
        if question.text("method").as_deref() != Some("elicitation/create") {
            return Err(Fault::Unreadable(
                "it asks for sampling or roots, which toolspan does not offer",
            ));
        }
        answers.set(
            &key,
            elicit(question.object("params").unwrap_or_default(), link).await,
        );
    }
    Ok(answers)
}

/// Puts a server's question to the caller. Fields that an acceptance leaves out get their defaults.
async fn elicit(params: Object, link: &Link) -> Object {
    let fields = params
        .object("requestedSchema")
        .and_then(|schema| schema.object("properties"));
    let answer = link
        .ask(Question::Elicit(params.into()))
        .await
        .and_then(|answer| answer.object());
    let mut answer = answer.unwrap_or_else(|| Object::default().with("action", "decline"));
    if let Some(fields) = fields.filter(|_| answer.text("action").as_deref() == Some("accept")) {
        let mut content = answer.object("content").unwrap_or_default();
        for (name, field) in fields.iter() {
            if let (None, Some(default)) = (
                content.get(&name),
                field.object().unwrap_or_default().get("default"),
            ) {
                content.set(&name, default.clone());
            }
        }
        answer.set("content", content);
    }
    answer
}
