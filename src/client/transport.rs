//! What carries messages to a server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, ready};

use super::Fault;
use super::child::Child;
use super::legacy_sse::LegacySse;
use super::streamable::Streamable;
use crate::jsonrpc::Frame;

const TELLING_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Transport {
    Child(Arc<Child>),
    Streamable(Arc<Streamable>),
    LegacySse(Arc<LegacySse>),
}

/// What HTTP must know about a message.
#[derive(Default)]
pub struct Post<'a> {
    pub id: Option<i64>,
    pub method: Option<&'a str>,
    pub headers: Vec<(String, String)>,
}

impl Transport {
    pub fn send<'a>(&self, frame: Frame, post: Post<'a>) -> BoxFuture<'a, Result<(), Fault>> {
        match self.clone() {
            Self::Child(child) => ready(child.send(frame)).boxed(),
            Self::Streamable(http) => async move { http.send(frame, post).await }.boxed(),
            Self::LegacySse(sse) => async move { sse.send(frame).await }.boxed(),
        }
    }

    /// Sends a message that gets no answer, without waiting for the server to take it.
    pub fn tell(&self, frame: Frame, method: Option<&'static str>) {
        let sending = self.send(
            frame,
            Post {
                method,
                ..Post::default()
            },
        );
        // A request that is dropped with the event loop has no loop left to send from.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { tokio::time::timeout(TELLING_TIME, sending).await });
        }
    }
}
