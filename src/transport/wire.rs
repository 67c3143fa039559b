//! The one transport that rmcp sees, whatever carries it.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, ready};
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta, JsonRpcMessage, NumberOrString,
    ServerJsonRpcMessage,
};
use tokio::sync::mpsc;

use super::Fault;
use super::child::Child;
use super::envelope::Frame;
use super::inbox::{Inbox, Waiter};
use super::legacy_sse::LegacySse;
use super::streamable::{Post, Streamable};
use crate::model::{Json, Object};

#[derive(Clone)]
pub enum Carrier {
    Child(Arc<Child>),
    Streamable(Arc<Streamable>),
    LegacySse(Arc<LegacySse>),
}

impl Carrier {
    pub fn send(&self, frame: Frame, post: Post) -> BoxFuture<'static, Result<(), Fault>> {
        match self.clone() {
            Self::Child(child) => ready(child.send(frame)).boxed(),
            Self::Streamable(http) => async move { http.send(frame, post).await }.boxed(),
            Self::LegacySse(sse) => async move { sse.send(frame).await }.boxed(),
        }
    }
}

/// Rides on an rmcp request in place of its parameters, which are then never decoded.
#[derive(Clone)]
pub struct Raw {
    pub params: Object,
    pub headers: Vec<(String, String)>,
    pub waiter: Waiter,
}

pub struct Wire {
    pub carrier: Carrier,
    pub inbox: Arc<Inbox>,
    pub incoming: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    /// Added to the `_meta` of `initialize`, which is where 1MCP takes its context.
    pub greeting: Object,
}

impl rmcp::transport::Transport<RoleClient> for Wire {
    type Error = Fault;

    fn send(&mut self, mut message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        let mut post = Post::default();
        match &mut message {
            JsonRpcMessage::Request(request) => {
                (post.id, post.method) = (as_number(&request.id), Some(request.request.method().into()));
                if let (Some(raw), Some(id)) = (request.request.extensions_mut().remove::<Raw>(), post.id) {
                    return self.send_raw(id, raw, &Json::of(request.request.get_meta()), post);
                }
                self.shift(&mut request.id);
                if request.request.method() == "initialize" {
                    self.greeting.iter().for_each(|(key, value)| {
                        drop(request.request.get_meta_mut().insert(key.into(), value.to_value()))
                    });
                }
            }
            JsonRpcMessage::Notification(notification) => {
                post.method = Some(notification.notification.method().into());
                if let ClientNotification::CancelledNotification(cancelled) = &mut notification.notification {
                    cancelled
                        .params
                        .request_id
                        .as_ref()
                        .and_then(as_number)
                        .into_iter()
                        .for_each(|id| self.inbox.abandon(id));
                    cancelled.params.request_id.iter_mut().for_each(|id| self.shift(id));
                }
            }
            _ => {}
        }
        self.carrier.send(Frame::default().json(&Json::of(&message)), post)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        tokio::select! {
            biased;
            message = self.incoming.recv() => message,
            () = self.inbox.closed.cancelled() => None,
        }
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.inbox.closed.cancel();
        Ok(())
    }
}

impl Wire {
    fn shift(&self, id: &mut NumberOrString) {
        if let NumberOrString::Number(id) = id {
            *id += self.inbox.first_id;
        }
    }

    fn send_raw(&self, id: i64, raw: Raw, meta: &Json, post: Post) -> BoxFuture<'static, Result<(), Fault>> {
        let Raw { mut params, headers, waiter } = raw;
        // The caller left while the request stood in rmcp's queue.
        if waiter.arrivals.is_closed() {
            return ready(Err(Fault::Unreachable("cancelled".into()))).boxed();
        }
        // With the id as the token, one table routes progress and answers alike.
        let on_wire = Json::of(&(id + self.inbox.first_id));
        let mut meta = meta.object().unwrap_or_default().with("progressToken", on_wire.clone());
        params.object("_meta").unwrap_or_default().iter().for_each(|(key, value)| meta.set(&key, value.clone()));
        params.set("_meta", meta);
        self.inbox.expect(id, waiter.clone());
        let frame = Frame::request(&on_wire, post.method.as_deref().unwrap_or_default(), &params);
        let (sending, inbox) = (self.carrier.send(frame, Post { headers, ..post }), self.inbox.clone());
        async move {
            // Dropping the exchange closes its HTTP stream, which is how 2026-07-28 cancels.
            let sent = tokio::select! {
                biased;
                sent = sending => sent,
                () = waiter.arrivals.closed() => Ok(()),
            };
            sent.inspect_err(|_| drop(inbox.forget(id)))
        }
        .boxed()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.inbox.closed.cancel();
    }
}

fn as_number(id: &NumberOrString) -> Option<i64> {
    match id {
        NumberOrString::Number(id) => Some(*id),
        NumberOrString::String(_) => None,
    }
}
