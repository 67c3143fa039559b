//! Streams that carry one message to a line.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc, oneshot};

use super::{END_SIZE, Frame, Malformed, Message};
use crate::json::{Json, utf8};
use crate::limits;
use crate::sync::in_background_if_large;

const READ_SIZE: usize = 32 << 10;

pub const TOO_LONG: &str = "it exceeds the message limit";

pub enum Line {
    Whole(Bytes),
    /// A line past the limit. Only its two ends are kept, which is enough to find its id.
    TooLong(Bytes),
}

impl Line {
    /// Returns the messages of a batch, which revision 2025-03-26 allows.
    /// A batch past the limits counts as one malformed message instead.
    pub fn batch(&self) -> Option<Vec<Json>> {
        let Self::Whole(text) = self else { return None };
        if !text.trim_ascii_start().starts_with(b"[") || text.len() > limits::BATCH_BYTES {
            return None;
        }
        let items = Json::parse(utf8(text.clone())?)?.items()?;
        (1..=limits::REQUESTS_IN_FLIGHT)
            .contains(&items.len())
            .then_some(items)
    }

    pub async fn message(self) -> Result<Message, Malformed> {
        match self {
            Self::Whole(bytes) => {
                in_background_if_large(bytes.len(), || Message::parse(bytes)).await
            }
            Self::TooLong(ends) => Err(Malformed::within(&ends, TOO_LONG)),
        }
    }
}

/// The most bytes that one message may have. It is shared, so that an edit of the config reaches
/// a reader that is already waiting.
#[derive(Clone)]
pub struct SizeLimit(Arc<AtomicUsize>);

impl SizeLimit {
    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Ordering::Relaxed);
    }
}

impl From<usize> for SizeLimit {
    fn from(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }
}

pub struct LineReader<R> {
    source: R,
    buffer: Vec<u8>,
    /// Where the next line starts in the buffer.
    start: usize,
    /// How far the buffer has been searched for that line's end.
    searched: usize,
    limit: SizeLimit,
    has_overflowed: bool,
    /// The length of the last large line. Another like it often follows, and gets its room at once.
    last_large: usize,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: impl Into<SizeLimit>) -> Self {
        Self::resuming(source, limit, Vec::new())
    }

    /// Carries on with a stream of which `unread` was read earlier, but not handled.
    pub fn resuming(source: R, limit: impl Into<SizeLimit>, unread: Vec<u8>) -> Self {
        Self {
            source,
            buffer: unread,
            start: 0,
            searched: 0,
            limit: limit.into(),
            has_overflowed: false,
            last_large: 0,
        }
    }

    /// Returns the bytes that have been read from the stream, but not yet as a line.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn source(&self) -> &R {
        &self.source
    }

    /// Returns the next line that is not blank, or `None` once the stream ends. Cancel-safe.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(line) = self.buffered() {
                return Some(line);
            }
            if !self.fill().await {
                return None;
            }
        }
    }

    /// Returns the next line that is not blank, if all of it has been read already.
    pub fn buffered(&mut self) -> Option<Line> {
        while let Some(found) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            match self.take(self.searched + found) {
                Line::Whole(line) if line.trim_ascii().is_empty() => {}
                line => return Some(line),
            }
        }
        self.searched = self.buffer.len();
        None
    }

    /// Reads more, after [`Self::buffered`] has run out of lines.
    /// Returns `false` once the stream has ended or broken. Cancel-safe.
    pub async fn fill(&mut self) -> bool {
        // The work that the last lines started goes first, since the next read mostly finds
        // nothing.
        if self.start > 0 {
            tokio::task::yield_now().await;
        }
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() > self.limit() {
            self.buffer.drain(END_SIZE..self.buffer.len() - END_SIZE);
            self.has_overflowed = true;
        }
        self.searched = self.buffer.len();
        self.buffer.reserve(match self.buffer.len() {
            0 => READ_SIZE / 8,
            length @ READ_SIZE.. => self.last_large.saturating_sub(length) + READ_SIZE,
            _ => READ_SIZE,
        });
        let count = self.source.read_buf(&mut self.buffer).await.unwrap_or(0);
        if count == 0 {
            if self.buffer.is_empty() {
                return false;
            }
            // The last line needs no line break of its own.
            self.buffer.push(b'\n');
        }
        // A long line must not keep other callers waiting while it pours in.
        if count >= limits::LARGE {
            tokio::task::yield_now().await;
        }
        true
    }

    fn limit(&self) -> usize {
        self.limit.get().max(2 * END_SIZE)
    }

    fn take(&mut self, end: usize) -> Line {
        let line = self.start..end;
        let is_too_long = std::mem::take(&mut self.has_overflowed) || line.len() > self.limit();
        let fills_buffer =
            self.buffer.capacity() >= limits::LARGE && line.len() * 2 >= self.buffer.len();
        // A large line leaves with its buffer, so it is neither copied nor kept alive by later
        // lines.
        let bytes = if fills_buffer {
            let rest = self.buffer.split_off(end + 1);
            self.last_large = line.len();
            self.start = 0;
            Bytes::from(std::mem::replace(&mut self.buffer, rest)).slice(line)
        } else {
            self.start = end + 1;
            Bytes::copy_from_slice(&self.buffer[line])
        };
        self.searched = self.start;
        if is_too_long {
            Line::TooLong(bytes)
        } else {
            Line::Whole(bytes)
        }
    }
}

/// Queues whole messages for a stream, so that a sender who gives up never leaves half a line.
#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<Letter>,
    backlog: Arc<Backlog>,
}

/// The end of an [`Outbox`] from which its messages are taken.
pub struct Outflow {
    receiver: mpsc::UnboundedReceiver<Letter>,
    backlog: Arc<Backlog>,
}

struct Letter {
    frame: Frame,
    /// Dropped when all of the frame has been written.
    receipt: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Backlog {
    frames: AtomicUsize,
    emptied: Notify,
}

impl Outbox {
    pub fn new() -> (Self, Outflow) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::<Backlog>::default();
        (
            Self {
                sender,
                backlog: backlog.clone(),
            },
            Outflow { receiver, backlog },
        )
    }

    /// Queues a frame. Returns `false` if the stream is closed.
    pub fn send(&self, frame: Frame) -> bool {
        self.queue(Letter {
            frame,
            receipt: None,
        })
    }

    /// Queues a frame that may be missed, such as progress, unless the reader is far behind.
    pub fn offer(&self, frame: Frame) {
        if self.backlog.frames.load(Ordering::Relaxed) < limits::QUEUED_EVENTS {
            self.send(frame);
        }
    }

    /// Queues a frame, and waits until it has been written or never will be.
    pub async fn send_and_wait(&self, frame: Frame) {
        let (receipt, written) = oneshot::channel();
        self.queue(Letter {
            frame,
            receipt: Some(receipt),
        });
        let _ = written.await;
    }

    /// Whether the stream has taken everything that was queued.
    pub fn is_empty(&self) -> bool {
        self.backlog.frames.load(Ordering::Relaxed) == 0
    }

    /// Waits until [`Self::is_empty`]. Only one task may wait at a time.
    pub async fn emptied(&self) {
        while !self.is_empty() {
            self.backlog.emptied.notified().await;
        }
    }

    fn queue(&self, letter: Letter) -> bool {
        self.backlog.frames.fetch_add(1, Ordering::Relaxed);
        self.sender.send(letter).is_ok()
    }
}

impl Outflow {
    /// Returns the next frame, or `None` once every outbox is gone. Cancel-safe.
    pub async fn next(&mut self) -> Option<Frame> {
        let letter = self.receiver.recv().await?;
        self.mark_taken(1);
        Some(letter.frame)
    }

    /// Writes each frame as a line until every outbox is gone.
    /// Frames that are ready together share one write.
    pub async fn write_to(mut self, sink: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let mut letters = Vec::new();
        let mut receipts = Vec::new();
        let mut small_parts = Vec::new();
        while self.receiver.recv_many(&mut letters, 64).await > 0 {
            let count = letters.len();
            for Letter { frame, receipt } in letters.drain(..) {
                receipts.push(receipt);
                for part in frame.text("\n").into_parts() {
                    if part.len() < READ_SIZE {
                        small_parts.extend_from_slice(&part);
                    } else {
                        sink.write_all(&std::mem::take(&mut small_parts)).await?;
                        write_large(sink, &part).await?;
                    }
                }
            }
            sink.write_all(&small_parts).await?;
            sink.flush().await?;
            small_parts.clear();
            receipts.clear();
            self.mark_taken(count);
        }
        Ok(())
    }

    fn mark_taken(&self, count: usize) {
        if self.backlog.frames.fetch_sub(count, Ordering::Relaxed) == count {
            self.backlog.emptied.notify_one();
        }
    }
}

/// Writes in pieces, and lets other callers' work run between them.
async fn write_large(sink: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    for piece in bytes.chunks(4 * limits::LARGE) {
        sink.write_all(piece).await?;
        tokio::task::yield_now().await;
    }
    Ok(())
}
