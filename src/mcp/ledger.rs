//! What the next runtime needs in order to carry on a stdio session. It is kept in a file that the
//! client's own process holds, so it outlasts a runtime that is killed.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::Abilities;
use crate::json::Json;
use crate::jsonrpc::Frame;
use crate::jsonrpc::lines::{self, Outbox};
use crate::os;
use crate::sync::lock;

/// A pipe takes a shorter write whole or not at all.
const ATOMIC_WRITE: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub(super) abilities: Abilities,
    /// The ids of calls that have no answer yet.
    pub(super) open: Vec<Json>,
    /// How many answers are on their way that take more than one write, and so can be cut short.
    #[serde(default)]
    pub(super) long_answers: usize,
    /// Whether a backend may hold state from this session.
    #[serde(default)]
    pub(super) has_run_tools: bool,
    pub(super) unread: Vec<u8>,
    pub is_finished: bool,
}

impl Ledger {
    pub fn read(mut file: &File) -> Self {
        let mut line = String::new();
        let _ = file
            .rewind()
            .and_then(|()| BufReader::new(file).read_line(&mut line));
        serde_json::from_str(&line).unwrap_or_default()
    }

    /// Whether the client is waiting for something even though it is silent.
    pub fn is_owed_an_answer(&self) -> bool {
        !self.open.is_empty() || !self.unread.is_empty()
    }
}

/// A live session's ledger. A session that is served in the client's own process has no file.
pub(super) struct Keeper {
    ledger: Mutex<Ledger>,
    file: Option<File>,
}

impl Keeper {
    pub fn new(file: Option<File>) -> Self {
        Self {
            ledger: Mutex::default(),
            file,
        }
    }

    pub fn has_open_calls(&self) -> bool {
        !lock(&self.ledger).open.is_empty()
    }

    /// Sends the answer to `ids`, if there is one, and strikes them out when it has been written.
    pub async fn settle(&self, ids: &[Json], answer: Option<Frame>, outbox: &Outbox) {
        let is_long = answer
            .as_ref()
            .is_some_and(|answer| answer.size() >= ATOMIC_WRITE);
        if is_long {
            self.record(|ledger| ledger.long_answers += 1);
        }
        if let Some(answer) = answer {
            lines::send_and_wait(outbox, answer).await;
        }
        self.record(|ledger| {
            ledger.long_answers -= usize::from(is_long);
            for id in ids {
                if let Some(at) = ledger.open.iter().position(|open| open == id) {
                    ledger.open.swap_remove(at);
                }
            }
        });
    }

    pub fn record(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = lock(&self.ledger);
        change(&mut ledger);
        if let (Some(file), Ok(mut line)) = (&self.file, serde_json::to_vec(&*ledger)) {
            line.push(b'\n');
            let _ = os::overwrite(file, &line);
        }
    }
}
