//! A tool call as a conversation with the client: progress goes out, and questions come back answered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::ErrorData;
use serde_json::json;
use tokio::sync::oneshot;

use super::results::{self, Reader};
use super::{Abilities, Answer, Client, Era, Face, meta_tools};
use crate::api::{
    Error, Event, Privilege, Question, Reply, Request, Result, Running, Step, checked_trace,
};
use crate::json::{Json, Object};
use crate::jsonrpc::lines::Outbox;
use crate::jsonrpc::{Frame, meta};
use crate::sync::lock;
use crate::{id, limits, text};

const QUESTION_KEY: &str = "question";

/// The questions that wait for an answer, each under a random name that only its client was told.
#[derive(Default)]
pub struct Conversations(Arc<Mutex<HashMap<String, Open>>>);

struct Open {
    owner: String,
    answer: oneshot::Sender<Json>,
    /// A newer client is asked through a result, and calls again with the answer. Its call waits
    /// here meanwhile, since starting it afresh would run the tool twice.
    parked: Option<Running>,
}

impl Conversations {
    /// Nothing, when too many questions are open. The question then goes unanswered.
    fn open(&self, client: &Client, answer: oneshot::Sender<Json>) -> Option<String> {
        let mut all = lock(&self.0);
        all.retain(|_, open| !open.answer.is_closed());
        if all.len() >= limits::OPEN_QUESTIONS {
            return None;
        }
        let name = format!("toolspan-{}", id::random(26));
        all.insert(
            name.clone(),
            Open {
                owner: client.caller.owner.clone(),
                answer,
                parked: None,
            },
        );
        Some(name)
    }

    fn park(&self, name: &str, running: Running) {
        lock(&self.0)
            .entry(name.into())
            .and_modify(|open| open.parked = Some(running));
        let (all, name) = (Arc::downgrade(&self.0), name.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep(limits::ANSWER_TIME).await;
            all.upgrade().and_then(|all| lock(&all).remove(&name))
        });
    }

    /// Each name works once.
    fn take(&self, client: &Client, name: &str) -> Option<Open> {
        let mut all = lock(&self.0);
        all.get(name)
            .filter(|open| open.owner == client.caller.owner)?;
        all.remove(name)
    }

    /// An older client's response to our `elicitation/create`.
    pub fn answer(&self, client: &Client, id: &Json, outcome: Result<Object, Json>) {
        if let (Some(open), Ok(result)) =
            (id.text().and_then(|name| self.take(client, &name)), outcome)
        {
            let _ = open.answer.send(result.into());
        }
    }

    /// A newer client's second call.
    fn resume(&self, client: &Client, name: &str, params: &Object) -> Result<Running, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params(
                "That requestState is unknown, used or expired. Nothing was run again.",
                None,
            )
        };
        let Open { answer, parked, .. } = self.take(client, name).ok_or_else(unknown)?;
        if let Some(response) = params
            .object("inputResponses")
            .and_then(|mut all| all.remove(QUESTION_KEY))
        {
            let _ = answer.send(response);
        }
        parked.ok_or_else(unknown)
    }
}

impl Face {
    pub(super) async fn call(
        &self,
        client: &Client,
        era: Era,
        params: &Object,
        meta: &Object,
        outbox: &Outbox,
    ) -> Answer {
        let reader = if meta
            .get(meta::REQUEST)
            .or(meta.get(meta::OPTIONS))
            .is_some()
        {
            Reader::Toolspan
        } else {
            Reader::Model
        };
        let mut running = match params.text("requestState").filter(|_| era == Era::Modern) {
            Some(name) => self.conversations.resume(client, &name, params)?,
            None => match request(client, params, meta)? {
                Ok(request) => self.engine.start(&client.caller, request),
                Err(error) => return Ok(results::result(Err(error), reader).await),
            },
        };
        loop {
            match running.step().await {
                Step::Done(mut reply) => {
                    if let (Ok(Reply::Output(output)), Some(notice)) = (&mut *reply, &client.notice)
                    {
                        output.notices.extend(lock(notice).take().map(String::from));
                    }
                    return Ok(results::result(*reply, reader).await);
                }
                Step::Event(Event::Progress(progress)) => {
                    if let (Some(token), Some(progress)) =
                        (meta.get("progressToken"), progress.object())
                    {
                        let _ = outbox.unbounded_send(Frame::notification(
                            "notifications/progress",
                            &progress.with("progressToken", token.clone()),
                        ));
                    }
                }
                Step::Ask(Question::Elicit(question), answer) => {
                    let abilities = if era == Era::Modern {
                        Abilities::of(meta.object(meta::CAPABILITIES))
                    } else {
                        client.abilities
                    };
                    let question = question.object().unwrap_or_default();
                    let can_ask = if question.text("mode").as_deref() == Some("url") {
                        abilities.url
                    } else {
                        abilities.form
                    };
                    let Some(name) = can_ask
                        .then(|| self.conversations.open(client, answer))
                        .flatten()
                    else {
                        continue;
                    };
                    if era == Era::Modern {
                        self.conversations.park(&name, running);
                        return Ok(input_required(&name, question));
                    }
                    let _ = outbox.unbounded_send(Frame::request(
                        &name.as_str().into(),
                        "elicitation/create",
                        &question,
                    ));
                }
                Step::Event(Event::Waiting(_)) | Step::Ask(Question::Stdin { .. }, _) => {}
            }
        }
    }
}

fn input_required(name: &str, question: Object) -> Object {
    let request = Object::default()
        .with("method", "elicitation/create")
        .with("params", question);
    Object::default()
        .with("resultType", json!("input_required"))
        .with(
            "inputRequests",
            Object::default().with(QUESTION_KEY, request),
        )
        .with("requestState", name)
}

/// The outer error is the protocol's. The inner one goes to the model, which can act on it.
fn request(client: &Client, params: &Object, meta: &Object) -> Result<Result<Request>, ErrorData> {
    if let Some(query) = meta.get(meta::REQUEST) {
        let query = query
            .decode::<Request>()
            .filter(|query| query.privilege() == Privilege::Look);
        return Ok(query.ok_or_else(|| {
            Error::usage("That request cannot be made over MCP.")
                .advice("Make it where the runtime runs.")
        }));
    }
    let name = params.text("name").unwrap_or_default();
    let request = meta_tools::request(
        &name,
        params.object("arguments").unwrap_or_default(),
        client.options,
    );
    let mut request = request.ok_or_else(|| {
        ErrorData::invalid_params(
            format!(
                "Unknown tool: {}. Other servers' tools are called through run.",
                text::clip(&name, 100)
            ),
            None,
        )
    })?;
    if let Ok(Request::Run(call)) = &mut request {
        call.trace = meta
            .text(meta::TRACE)
            .as_deref()
            .and_then(checked_trace)
            .or(client.trace.clone());
        // `_meta` is the client program's, out of a model's reach.
        if let Some(options) = meta.get(meta::OPTIONS).and_then(Json::decode) {
            (call.options, call.bound) = (options, None);
        }
    }
    Ok(request)
}
