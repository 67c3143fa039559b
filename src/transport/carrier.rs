//! What carries messages to a server.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, ready};

use super::child::Child;
use super::legacy_sse::LegacySse;
use super::streamable::Streamable;
use super::{Fault, Frame};

#[derive(Clone)]
pub enum Carrier {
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

impl Carrier {
    pub fn send<'a>(&self, frame: Frame, post: Post<'a>) -> BoxFuture<'a, Result<(), Fault>> {
        match self.clone() {
            Self::Child(child) => ready(child.send(frame)).boxed(),
            Self::Streamable(http) => async move { http.send(frame, post).await }.boxed(),
            Self::LegacySse(sse) => async move { sse.send(frame).await }.boxed(),
        }
    }
}
