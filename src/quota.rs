//! What one caller may hold in memory, so that none can crowd out the others.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::{Delivery, Error, Result};
use crate::jsonrpc::Frame;
use crate::limits;
use crate::sync::in_background;

/// Smaller messages are not counted. The limit on requests in flight already bounds their sum.
pub const SMALL_MESSAGE: usize = 32 << 10;

/// How long a request waits for the caller's earlier ones to make room.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

/// The share of one stdio client, or of one token.
pub struct Quota {
    request_bytes: Arc<Semaphore>,
    unread_bytes: Arc<AtomicUsize>,
}

impl Quota {
    pub fn new() -> Self {
        Self {
            request_bytes: Semaphore::new(limits::REQUEST_BYTES_IN_FLIGHT).into(),
            unread_bytes: Arc::default(),
        }
    }

    /// Sets room aside for a request of `size` bytes, or refuses it.
    pub async fn reserve(&self, size: usize) -> Result<Room> {
        if size < SMALL_MESSAGE {
            return Ok(Room(None));
        }
        let acquiring = self.request_bytes.clone().acquire_many_owned(size as u32);
        match tokio::time::timeout(WAIT_FOR_ROOM, acquiring).await {
            Ok(Ok(permit)) => Ok(Room(Some(permit))),
            _ => Err(Error::too_large(
                "The load",
                limits::REQUEST_BYTES_IN_FLIGHT,
                "bytes of requests in flight",
            )
            .advice("Send it again when earlier calls have ended.")
            .delivered(Delivery::NotSent)),
        }
    }

    /// Counts a response until the caller has read it.
    ///
    /// If the caller is far behind, the response waits on disk. It cannot simply be dropped,
    /// because its call has run.
    pub async fn hold(&self, response: Frame) -> Result<Frame> {
        let size = response.size();
        if size < SMALL_MESSAGE {
            return Ok(response);
        }
        let earlier = self.unread_bytes.fetch_add(size, Ordering::Relaxed);
        let unread = Arc::new(Unread {
            size,
            total: self.unread_bytes.clone(),
        });
        if earlier + size > limits::UNREAD_BYTES {
            return Err(Error::too_large(
                "The backlog",
                limits::UNREAD_BYTES,
                "bytes of unread responses",
            )
            .advice("Read the responses before you send more requests.")
            .delivered(Delivery::Answered));
        }
        let mut parts: Vec<_> = response.into_parts().collect();
        if earlier > limits::UNREAD_BYTES_IN_MEMORY {
            // If the disk fails, the response stays in memory.
            parts =
                in_background(move || move_to_disk(&parts).map_or(parts, |mapped| vec![mapped]))
                    .await;
        }
        Ok(Frame::from_parts(
            parts
                .into_iter()
                .map(|part| guarded(part, unread.clone()))
                .collect(),
        ))
    }
}

/// The room for one request.
pub struct Room(Option<OwnedSemaphorePermit>);

impl Room {
    /// Keeps the room taken for as long as any part of `request` is in use.
    pub fn fill(self, request: Bytes) -> Bytes {
        match self.0 {
            Some(permit) => guarded(request, permit),
            None => request,
        }
    }
}

/// One response's part in the count of unread bytes.
struct Unread {
    size: usize,
    total: Arc<AtomicUsize>,
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.total.fetch_sub(self.size, Ordering::Relaxed);
    }
}

/// Returns the same bytes, which now keep `guard` alive.
fn guarded<G: Send + 'static>(bytes: Bytes, guard: G) -> Bytes {
    struct Guarded<G> {
        bytes: Bytes,
        _guard: G,
    }
    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Guarded {
        bytes,
        _guard: guard,
    })
}

fn move_to_disk(parts: &[Bytes]) -> io::Result<Bytes> {
    let mut file = tempfile::tempfile()?;
    for part in parts {
        file.write_all(part)?;
    }
    // SAFETY: the file has no name, so nothing can change it while it is mapped.
    let mapped = unsafe { memmap2::Mmap::map(&file)? };
    Ok(Bytes::from_owner(mapped))
}
