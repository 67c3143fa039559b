//! The MCP face on a pair of streams.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::ErrorData;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Abilities, Client, Face, Options};
use crate::model::{Asker, Json, id, limits, lock};
use crate::platform::{self, ClientStreams};
use crate::transport::lines::{self, Line, LineReader, Outbox};
use crate::transport::{Frame, Message};

/// How long calls may still finish after the input ends, as it does at once when requests are piped in.
const LAST_CALLS: Duration = Duration::from_secs(3);

/// What the next runtime needs in order to carry on a session. It is kept in a file that the client's
/// own process holds, so it outlasts a runtime that is killed.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    abilities: Abilities,
    /// The ids of calls that have no answer yet.
    open: Vec<Json>,
    unread: Vec<u8>,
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

struct Session {
    face: Arc<Face>,
    ledger: Mutex<Ledger>,
    file: Option<File>,
}

impl Session {
    async fn settle(&self, ids: &[Json]) {
        // The answers go out first.
        tokio::task::yield_now().await;
        self.record(|ledger| {
            for id in ids {
                ledger.open.iter().position(|open| open == id).map(|at| ledger.open.swap_remove(at));
            }
        });
    }

    fn record(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = lock(&self.ledger);
        change(&mut ledger);
        if let (Some(file), Ok(mut line)) = (&self.file, serde_json::to_vec(&*ledger)) {
            line.push(b'\n');
            let _ = platform::overwrite(file, &line);
        }
    }
}

/// Serves until the client's input ends or, once `leave` is cancelled, until no call is in flight.
pub async fn serve(
    face: Arc<Face>,
    asker: Asker,
    options: Options,
    streams: ClientStreams,
    file: Option<File>,
    leave: &CancellationToken,
) {
    let ClientStreams { input, mut output } = streams;
    let (outbox, mut frames) = mpsc::unbounded_channel();
    let Ledger { abilities, open, unread, .. } = file.as_ref().map(Ledger::read).unwrap_or_default();
    for id in &open {
        let error = ErrorData::internal_error(
            "toolspan's runtime stopped during this call. The call may have run. It was not repeated.",
            None,
        );
        // The last runtime may have died in the middle of a line.
        let _ = outbox.send(
            Frame::default().text("\n").text(&String::from_utf8_lossy(&Frame::error(Some(id), &error).into_bytes())),
        );
    }
    let session = Arc::new(Session { face, ledger: Mutex::default(), file });
    session.record(|ledger| ledger.abilities = abilities);
    let client = Client { asker: asker.into(), options, session: Some(id::random(16).into()), abilities, trace: None };
    let lines = LineReader::resuming(input, limits::MESSAGE_BYTES, unread);

    let reading = async {
        read(&session, client, lines, outbox, leave).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = reading => {}
        written = lines::write_frames(&mut frames, &mut output) => session.record(|ledger| ledger.is_finished |= written.is_err()),
    }
}

async fn read(
    session: &Arc<Session>,
    mut client: Client,
    mut lines: LineReader<platform::Reader>,
    outbox: Outbox,
    leave: &CancellationToken,
) {
    let mut requests = JoinSet::new();
    let mut leaving = std::pin::pin!(leave.cancelled());
    loop {
        let is_quiet = lock(&session.ledger).open.is_empty();
        let line = tokio::select! {
            biased;
            Some(_) = requests.join_next() => continue,
            () = &mut leaving, if is_quiet => return session.record(|ledger| ledger.unread = lines.unread().into()),
            line = lines.next(), if requests.len() < limits::REQUESTS_IN_FLIGHT => line,
        };
        let Some(line) = line else { break };
        let (session, outbox) = (session.clone(), outbox.clone());
        if let Some(batch) = batch_in(&line) {
            let requested =
                |item: &Json| item.object().filter(|message| message.get("method").is_some())?.get("id").cloned();
            let (client, ids) = (client.clone(), batch.iter().filter_map(requested).collect::<Vec<_>>());
            session.record(|ledger| ledger.open.extend(ids.clone()));
            requests.spawn(async move {
                let _ = session.face.answer_batch(&client, batch).await.map(|frame| outbox.send(frame));
                session.settle(&ids).await;
            });
            continue;
        }
        match line.message().await {
            Ok(Message::Request { id, method, params }) => {
                if method == "initialize" {
                    client.abilities = Abilities::of(params.object("capabilities"));
                    session.record(|ledger| ledger.abilities = client.abilities);
                }
                // A subscription is never answered, and must not hold up a handover.
                let is_owed = method != "subscriptions/listen";
                session.record(|ledger| ledger.open.extend(is_owed.then(|| id.clone())));
                let client = client.clone();
                requests.spawn(async move {
                    let answer = session.face.answer(&client, &id, &method, params, &outbox).await;
                    let _ = answer.map(|answer| outbox.send(super::frame(&id, &answer)));
                    session.settle(&[id]).await;
                });
            }
            // It is spawned so that a cancellation cannot overtake the request that it is about.
            Ok(other) => drop(requests.spawn({
                let client = client.clone();
                async move { session.face.accept(&client, other) }
            })),
            Err(malformed) => drop(outbox.send(Frame::error(malformed.id.as_ref(), &super::refusal(&malformed)))),
        }
    }
    session.record(|ledger| ledger.is_finished = true);
    let _ = tokio::time::timeout(LAST_CALLS, requests.join_all()).await;
}

fn batch_in(line: &Line) -> Option<Vec<Json>> {
    let Line::Whole(bytes) = line else { return None };
    super::batch_in(bytes)
}
