//! Streams of one message to a line.

use std::io;

use bytes::Bytes;
use futures_channel::mpsc;
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;

use super::{Frame, Malformed, Message};
use crate::json::{Json, utf8};
use crate::limits;
use crate::sync::in_background_if_large;

const READ_SIZE: usize = 32 << 10;
/// What is kept of each end of a line that is too long.
const END_SIZE: usize = 512;

pub enum Line {
    Whole(Bytes),
    /// Only its two ends, joined.
    TooLong(Bytes),
}

pub const TOO_LONG: &str = "it exceeds the message limit";

impl Line {
    /// The messages of a batch, which revision 2025-03-26 allows. One past the limits counts as one malformed message.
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

pub struct LineReader<R> {
    source: R,
    buffer: Vec<u8>,
    /// Where the next line starts, and how far it has been searched for its end.
    start: usize,
    searched: usize,
    limit: usize,
    has_overflowed: bool,
    /// A large line is often followed by another like it, whose buffer then need not grow by steps.
    last_large: usize,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self::resuming(source, limit, Vec::new())
    }

    /// `unread` came from the same stream earlier.
    pub fn resuming(source: R, limit: usize, unread: Vec<u8>) -> Self {
        Self {
            source,
            buffer: unread,
            start: 0,
            searched: 0,
            limit: limit.max(2 * END_SIZE),
            has_overflowed: false,
            last_large: 0,
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn source(&self) -> &R {
        &self.source
    }

    /// The next line that is not blank, or nothing once the stream ends or breaks. Cancel-safe.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(found) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                match self.take(self.searched + found) {
                    Line::Whole(line) if line.trim_ascii().is_empty() => continue,
                    line => return Some(line),
                }
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            if self.buffer.len() > self.limit {
                self.buffer.drain(END_SIZE..self.buffer.len() - END_SIZE);
                self.has_overflowed = true;
            }
            self.searched = self.buffer.len();
            self.buffer.reserve(match self.buffer.len() {
                0 => READ_SIZE / 8,
                length @ READ_SIZE.. => self.last_large.saturating_sub(length) + READ_SIZE,
                _ => READ_SIZE,
            });
            if self.source.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
                if self.buffer.is_empty() {
                    return None;
                }
                self.buffer.push(b'\n');
            }
            // A long line must not keep other callers waiting while it pours in.
            if self.buffer.len() - self.searched >= limits::LARGE {
                tokio::task::yield_now().await;
            }
        }
    }

    fn take(&mut self, end: usize) -> Line {
        let line = self.start..end;
        let is_too_long = std::mem::take(&mut self.has_overflowed) || line.len() > self.limit;
        // A large line leaves with its buffer, so it is neither copied nor kept alive by later lines.
        let bytes =
            if self.buffer.capacity() >= limits::LARGE && line.len() * 2 >= self.buffer.len() {
                let rest = self.buffer.split_off(end + 1);
                self.last_large = line.len();
                (self.start, self.searched) = (0, 0);
                Bytes::from(std::mem::replace(&mut self.buffer, rest)).slice(line)
            } else {
                (self.start, self.searched) = (end + 1, end + 1);
                Bytes::copy_from_slice(&self.buffer[line])
            };
        if is_too_long {
            Line::TooLong(bytes)
        } else {
            Line::Whole(bytes)
        }
    }
}

/// Queues whole messages for a stream, so that a cancelled sender can never leave half a line.
pub type Outbox = mpsc::UnboundedSender<Frame>;

/// Queues a frame, and waits until it has been written or never will be.
pub async fn send_and_wait(outbox: &Outbox, mut frame: Frame) {
    let (receipt, written) = oneshot::channel();
    frame.receipt = Some(receipt);
    if outbox.unbounded_send(frame).is_ok() {
        let _ = written.await;
    }
}

/// Writes until every sender is gone. Messages that are ready together share one write.
pub async fn write_frames(
    frames: mpsc::UnboundedReceiver<Frame>,
    sink: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let (mut batches, mut pending) = (frames.ready_chunks(64), Vec::new());
    while let Some(mut batch) = batches.next().await {
        let _receipts: Vec<_> = batch
            .iter_mut()
            .filter_map(|frame| frame.receipt.take())
            .collect();
        for part in batch
            .into_iter()
            .flat_map(|frame| frame.text("\n").into_parts())
        {
            if part.len() < READ_SIZE {
                pending.extend_from_slice(&part);
            } else {
                sink.write_all(&std::mem::take(&mut pending)).await?;
                for piece in part.chunks(4 * limits::LARGE) {
                    sink.write_all(piece).await?;
                    tokio::task::yield_now().await;
                }
            }
        }
        sink.write_all(&pending).await?;
        sink.flush().await?;
        pending.clear();
    }
    Ok(())
}
