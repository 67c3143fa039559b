//! What the next runtime needs in order to carry on a stdio session. It is kept in a file that the
//! client's own process holds, so it outlasts a runtime that is killed.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::Abilities;
use crate::model::{Json, lock};
use crate::platform;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub(super) abilities: Abilities,
    /// The ids of calls that have no answer yet.
    pub(super) open: Vec<Json>,
    pub(super) unread: Vec<u8>,
    pub is_finished: bool,
}

impl Ledger {
    pub fn read(mut file: &File) -> Self {
        let mut line = String::new();
        let _ = file.rewind().and_then(|()| BufReader::new(file).read_line(&mut line));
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
        Self { ledger: Mutex::default(), file }
    }

    pub fn has_open_calls(&self) -> bool {
        !lock(&self.ledger).open.is_empty()
    }

    pub async fn settle(&self, ids: &[Json]) {
        // The answers go out first.
        tokio::task::yield_now().await;
        self.record(|ledger| {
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
            let _ = platform::overwrite(file, &line);
        }
    }
}
