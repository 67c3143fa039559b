//! The MCP face on a pair of streams.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_channel::mpsc;
use rmcp::ErrorData;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::ledger::{Keeper, Ledger};
use super::{Abilities, Client, Face, Options};
use crate::api::Caller;
use crate::json::Json;
use crate::jsonrpc::lines::{self, LineReader, Outbox};
use crate::jsonrpc::{Frame, Malformed, Message};
use crate::os::{self, ClientStreams};
use crate::{id, limits};

/// How long calls may still finish after the input ends, as it does at once when requests are piped in.
const LAST_CALLS: Duration = Duration::from_secs(3);

const REPLACED: &str = "The runtime has been replaced since your last call, so any state that the servers held is gone.";

/// Serves until the client's input ends or, once `leave` is cancelled, until no call is in flight.
pub async fn serve(
    face: Arc<Face>,
    caller: Caller,
    options: Options,
    streams: ClientStreams,
    ledger: Option<File>,
    leave: &CancellationToken,
) {
    let ClientStreams { input, mut output } = streams;
    let (outbox, frames) = mpsc::unbounded();
    let Ledger {
        abilities,
        open,
        long_answers,
        has_run_tools,
        unread,
        ..
    } = ledger.as_ref().map(Ledger::read).unwrap_or_default();
    // The last runtime may have died in the middle of a line.
    if long_answers > 0 {
        let _ = outbox.unbounded_send(Frame::default());
    }
    for id in &open {
        let message = "toolspan's runtime stopped during this call. The call may have run. It was not repeated.";
        let _ = outbox.unbounded_send(Frame::error(
            Some(id),
            &ErrorData::internal_error(message, None),
        ));
    }
    let keeper = Arc::new(Keeper::new(ledger));
    keeper.record(|ledger| (ledger.abilities, ledger.has_run_tools) = (abilities, has_run_tools));
    let notice = has_run_tools.then(|| Arc::new(Mutex::new(Some(REPLACED))));
    let session = Some(id::random(16).into());
    let client = Client {
        caller: caller.into(),
        options,
        session,
        abilities,
        trace: None,
        notice,
    };
    let session = Session {
        face,
        client,
        outbox,
        keeper: keeper.clone(),
    };

    // The writer ends by itself, once the session and all of its requests have dropped their outboxes.
    let reading = async {
        session
            .read(
                LineReader::resuming(input, limits::MESSAGE_BYTES, unread),
                leave,
            )
            .await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = reading => {}
        written = lines::write_frames(frames, &mut output) => keeper.record(|ledger| ledger.is_finished |= written.is_err()),
    }
}

/// Each message is handled by a task of its own, which takes a clone.
#[derive(Clone)]
struct Session {
    face: Arc<Face>,
    client: Client,
    outbox: Outbox,
    keeper: Arc<Keeper>,
}

impl Session {
    async fn read(mut self, mut lines: LineReader<os::Reader>, leave: &CancellationToken) {
        let mut tasks = JoinSet::new();
        let mut leaving = std::pin::pin!(leave.cancelled());
        loop {
            let line = tokio::select! {
                biased;
                Some(_) = tasks.join_next() => continue,
                () = &mut leaving, if !self.keeper.has_open_calls() => {
                    return self.keeper.record(|ledger| ledger.unread = lines.unread().into());
                }
                line = lines.next(), if tasks.len() < limits::REQUESTS_IN_FLIGHT => line,
            };
            match line {
                Some(line) if let Some(batch) = line.batch() => self.start_batch(batch, &mut tasks),
                Some(line) => self.start(line.message().await, &mut tasks),
                None => break,
            }
        }
        self.keeper.record(|ledger| ledger.is_finished = true);
        let _ = tokio::time::timeout(LAST_CALLS, tasks.join_all()).await;
    }

    fn start(&mut self, message: Result<Message, Malformed>, tasks: &mut JoinSet<()>) {
        match message {
            Ok(Message::Request(request)) => {
                if request.method == "initialize" {
                    self.client.abilities = Abilities::of(request.params.object("capabilities"));
                    self.keeper
                        .record(|ledger| ledger.abilities = self.client.abilities);
                }
                // A subscription is never answered, and must not hold up a handover.
                if request.method != "subscriptions/listen" {
                    self.keeper.record(|ledger| {
                        ledger.open.push(request.id.clone());
                        ledger.has_run_tools |=
                            request.params.text("name").as_deref() == Some("run");
                    });
                }
                let Self {
                    face,
                    client,
                    outbox,
                    keeper,
                } = self.clone();
                tasks.spawn(async move {
                    let answer = face.answer(&client, &request, &outbox).await;
                    let answer = answer.map(|answer| super::frame(&request.id, &answer));
                    keeper.settle(&[request.id], answer, &outbox).await;
                });
            }
            // It is spawned so that a cancellation cannot overtake the request that it is about.
            Ok(other) => {
                let Self { face, client, .. } = self.clone();
                tasks.spawn(async move { face.accept(&client, other) });
            }
            Err(malformed) => {
                let _ = self.outbox.unbounded_send(Frame::error(
                    malformed.id.as_ref(),
                    &super::refusal(&malformed),
                ));
            }
        }
    }

    fn start_batch(&self, batch: Vec<Json>, tasks: &mut JoinSet<()>) {
        let requested = |item: &Json| {
            item.object()
                .filter(|message| message.get("method").is_some())?
                .remove("id")
        };
        let ids: Vec<_> = batch.iter().filter_map(requested).collect();
        self.keeper.record(|ledger| ledger.open.extend(ids.clone()));
        let Self {
            face,
            client,
            outbox,
            keeper,
        } = self.clone();
        tasks.spawn(async move {
            keeper
                .settle(&ids, face.answer_batch(&client, batch).await, &outbox)
                .await
        });
    }
}
