//! The way back to a caller while its request runs.

use std::pin::Pin;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::{Json, Reply, Result, limits};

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
    Stdin { patience: Option<Duration> },
}

pub enum Step {
    Event(Event),
    Ask(Question, oneshot::Sender<Json>),
    /// Boxed, since a channel allocates room for many steps at once.
    Done(Box<Result<Reply>>),
}

/// The engine's end.
pub struct Link {
    steps: mpsc::Sender<Step>,
}

impl Link {
    /// A link that nobody listens to.
    pub fn closed() -> Self {
        Self { steps: mpsc::channel(1).0 }
    }

    /// Events are dropped, not queued, for a caller that has fallen behind.
    pub fn tell(&self, event: Event) {
        let _ = self.steps.try_send(Step::Event(event));
    }

    /// Nothing comes back where nobody can answer.
    pub async fn ask(&self, question: Question) -> Option<Json> {
        let is_for_person = matches!(question, Question::Elicit(_));
        let (sender, answer) = oneshot::channel();
        self.steps.send(Step::Ask(question, sender)).await.ok()?;
        if is_for_person {
            tokio::time::timeout(limits::ANSWER_TIME, answer).await.ok()?.ok()
        } else {
            answer.await.ok()
        }
    }
}

/// A face's end: a request under way. Dropping it cancels the request, down to the backend.
pub struct Running {
    work: Option<Pin<Box<dyn Future<Output = Result<Reply>> + Send>>>,
    steps: mpsc::Receiver<Step>,
    reply: Option<Result<Reply>>,
}

impl Running {
    pub fn new<F: Future<Output = Result<Reply>> + Send + 'static>(start: impl FnOnce(Link) -> F) -> Self {
        let (sender, steps) = mpsc::channel(256);
        Self { work: Some(Box::pin(start(Link { steps: sender }))), steps, reply: None }
    }

    /// Cancel-safe. `Done` comes last, after every event.
    pub async fn step(&mut self) -> Step {
        if let Some(work) = &mut self.work {
            tokio::select! {
                biased;
                reply = work => (self.reply, self.work) = (Some(reply), None),
                Some(step) = self.steps.recv() => return step,
            }
        }
        self.steps.try_recv().unwrap_or_else(|_| Step::Done(self.reply.take().expect("no step follows Done").into()))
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
