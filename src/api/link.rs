//! The way back to a caller while its request runs.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::{Reply, Result};
use crate::json::Json;
use crate::limits;
use crate::sync::lock;

/// A caller that is this many events behind misses the next ones.
const QUEUED_EVENTS: usize = 256;

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Names what the request is waiting for.
    Waiting(String),
    /// The parameters of an MCP progress notification.
    Progress(Json),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// The parameters of an MCP elicitation. The answer is its result.
    Elicit(Json),
    /// Read stdin, giving up if it stays silent this long. The answer is a string.
    Stdin { timeout: Option<Duration> },
}

pub enum Step {
    Event(Event),
    Ask(Question, oneshot::Sender<Json>),
    Done(Box<Result<Reply>>),
}

/// The face polls the work itself and then looks here, so nobody needs waking as with a channel.
type Steps = Arc<Mutex<VecDeque<Step>>>;

/// The engine's end.
pub struct Link(Option<Steps>);

impl Link {
    /// A link that nobody listens to.
    pub fn closed() -> Self {
        Self(None)
    }

    pub fn tell(&self, event: Event) {
        if let Some(mut steps) = self
            .0
            .as_deref()
            .map(lock)
            .filter(|steps| steps.len() < QUEUED_EVENTS)
        {
            steps.push_back(Step::Event(event));
        }
    }

    /// Nothing comes back where nobody can answer.
    pub async fn ask(&self, question: Question) -> Option<Json> {
        let timeout = if matches!(question, Question::Elicit(_)) {
            limits::ANSWER_TIME
        } else {
            Duration::MAX
        };
        let (sender, answer) = oneshot::channel();
        lock(self.0.as_ref()?).push_back(Step::Ask(question, sender));
        tokio::time::timeout(timeout, answer).await.ok()?.ok()
    }
}

/// A face's end: a request under way. Dropping it cancels the request, down to the backend.
pub struct Running {
    work: Option<BoxFuture<'static, Result<Reply>>>,
    steps: Steps,
}

impl Running {
    pub fn new<F: Future<Output = Result<Reply>> + Send + 'static>(
        start: impl FnOnce(Link) -> F,
    ) -> Self {
        let steps = Steps::default();
        Self {
            work: Some(start(Link(Some(steps.clone()))).boxed()),
            steps,
        }
    }

    /// Cancel-safe. `Done` comes last, after every event.
    pub async fn step(&mut self) -> Step {
        poll_fn(|context| {
            if let Some(Poll::Ready(reply)) =
                self.work.as_mut().map(|work| work.poll_unpin(context))
            {
                self.work = None;
                lock(&self.steps).push_back(Step::Done(reply.into()));
            }
            lock(&self.steps)
                .pop_front()
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Runs to the end for a caller that can neither watch nor answer.
    pub async fn finish(mut self) -> Result<Reply> {
        loop {
            if let Step::Done(reply) = self.step().await {
                return *reply;
            }
        }
    }
}
