//! The questions that have been put to clients and wait for an answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::client::Client;
use crate::api::CallerId;
use crate::engine::Running;
use crate::json::Json;
use crate::jsonrpc::Era;
use crate::sync::lock;
use crate::{id, limits};

/// Each question has a random name that only its client was told.
#[derive(Default)]
pub struct Questions(Arc<Mutex<HashMap<String, OpenQuestion>>>);

pub struct OpenQuestion {
    caller: CallerId,
    /// Clients that share a token are told apart by their sessions, where they have any.
    session: Option<Arc<str>>,
    pub answer: oneshot::Sender<Json>,
    /// A newer client is asked through a result, and calls again with the answer. Its call waits
    /// here meanwhile, since starting it afresh would run the tool twice.
    pub parked: Option<Running>,
}

impl Questions {
    /// Opens a question and returns its name. Returns `None` if this client has too many open.
    pub fn open(&self, client: &Client, era: Era, answer: oneshot::Sender<Json>) -> Option<String> {
        let caller = client.caller.id();
        let session = match era {
            Era::Legacy => client.session.clone(),
            Era::Modern => None,
        };
        let mut all = lock(&self.0);
        all.retain(|_, open| !open.answer.is_closed());
        let own = all
            .values()
            .filter(|open| open.caller == caller && open.session == session);
        if own.count() >= limits::OPEN_QUESTIONS {
            return None;
        }
        let name = format!("toolspan-{}", id::random(26));
        all.insert(
            name.clone(),
            OpenQuestion {
                caller,
                session,
                answer,
                parked: None,
            },
        );
        Some(name)
    }

    /// Keeps a call with its question until the client answers, or the time for that is up.
    pub fn park(&self, name: &str, running: Running) {
        if let Some(open) = lock(&self.0).get_mut(name) {
            open.parked = Some(running);
        }
        let all = Arc::downgrade(&self.0);
        let name = name.to_owned();
        tokio::spawn(async move {
            tokio::time::sleep(limits::ANSWER_TIME).await;
            if let Some(all) = all.upgrade() {
                lock(&all).remove(&name);
            }
        });
    }

    /// Removes a question, if it was put to this client's owner. So each name works once.
    pub fn take(&self, client: &Client, name: &str) -> Option<OpenQuestion> {
        let mut all = lock(&self.0);
        if all.get(name)?.caller != client.caller.id() {
            return None;
        }
        all.remove(name)
    }
}
