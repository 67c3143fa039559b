//! The Streamable HTTP transport: one POST a message, answered in JSON or by an event stream.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response, StatusCode};

use super::inbox::{self, Inbox};
use super::transport::Post;
use super::{Endpoint, Fault, web};
use crate::json::Json;
use crate::jsonrpc::lines::Line;
use crate::jsonrpc::{Frame, Message, headers};
use crate::sync::lock;

pub struct Streamable {
    endpoint: Endpoint,
    inbox: Arc<Inbox>,
    pub session: Mutex<Option<String>>,
    calls_sent: AtomicUsize,
}

/// Where a stream that ends early can be taken up again.
struct Resumption {
    last_event: Option<String>,
    delay: Duration,
}

impl Default for Resumption {
    fn default() -> Self {
        Self {
            last_event: None,
            delay: Duration::from_secs(1),
        }
    }
}

impl Streamable {
    pub fn new(endpoint: Endpoint, inbox: Arc<Inbox>, session: Option<String>) -> Self {
        Self {
            endpoint,
            inbox,
            session: session.into(),
            calls_sent: 0.into(),
        }
    }

    fn is_modern(&self) -> bool {
        lock(&self.inbox.version)
            .as_ref()
            .is_some_and(|version| !version.has_initialize())
    }

    /// For a request, returns once its answer is in the inbox.
    pub async fn send(&self, frame: Frame, mut post: Post<'_>) -> Result<(), Fault> {
        match post.method.filter(|_| self.is_modern()) {
            // Closing the request's stream has said so already.
            Some("notifications/cancelled") => return Ok(()),
            Some(method) => post.headers.push((headers::METHOD.into(), method.into())),
            None => {}
        }
        let is_call = post.method == Some("tools/call");
        if is_call
            && self.calls_sent.fetch_add(1, Ordering::Relaxed) == 0
            && self.is_session_gone().await
        {
            return Err(Fault::SessionExpired);
        }
        let response = self
            .request(Method::POST, frame.into_bytes(), &post.headers)
            .await?;
        if post.method == Some("initialize") {
            *lock(&self.session) = web::header(&response, headers::SESSION).map(Into::into);
        } else if may_mean_expiry(response.status()) {
            // A session that was alive just before its only call may have ended because of that call.
            let is_suspect = is_call && self.calls_sent.load(Ordering::Relaxed) == 1;
            if !is_suspect && self.is_session_gone().await {
                return Err(Fault::SessionExpired);
            }
        }
        match post.id {
            Some(id) if response.status().is_success() && web::is_event_stream(&response) => {
                self.follow(response, id).await
            }
            Some(id) => self.read_body(response, id).await,
            None if response.status().is_success() => Ok(()),
            None => Err(Fault::Status(response.status().as_u16())),
        }
    }

    /// A server may also answer 404 after the tool ran. Only if a ping gets the same was the request turned away unread.
    async fn is_session_gone(&self) -> bool {
        let ping = Bytes::from_static(br#"{"jsonrpc":"2.0","id":"session-check","method":"ping"}"#);
        let has_session = lock(&self.session).is_some();
        let asking = tokio::time::timeout(
            Duration::from_secs(2),
            self.request(Method::POST, ping, &[]),
        );
        has_session
            && matches!(asking.await, Ok(Ok(response)) if may_mean_expiry(response.status()))
    }

    async fn read_body(&self, response: Response, id: i64) -> Result<(), Fault> {
        let status = response.status();
        let line = Line::Whole(web::body(response, self.inbox.message_limit).await?);
        if status.is_success() {
            let is_answered = self.inbox.receive(line, Some(id)).await;
            return if is_answered {
                Ok(())
            } else {
                Err(Fault::Broken("its response held no answer".into()))
            };
        }
        // A JSON-RPC error says more than the status. Revision 2026-07-28 gives some one in the 400s, even without an id.
        let is_ours = |named: &Json| {
            inbox::number(named) == Some(id) || (status.is_client_error() && self.is_modern())
        };
        match line.message().await {
            Ok(Message::Response {
                id: named,
                outcome: Err(error),
            }) if is_ours(&named) => {
                self.inbox.answer(id, Err(error));
                Ok(())
            }
            _ => Err(Fault::Status(status.as_u16())),
        }
    }

    /// Reads a request's stream to its answer. Resuming asks for the rest, and sends nothing again.
    async fn follow(&self, mut response: Response, id: i64) -> Result<(), Fault> {
        let mut resumption = Resumption::default();
        loop {
            let fault = match self.read_events(response, Some(id), &mut resumption).await {
                Ok(()) => return Ok(()),
                Err(fault @ Fault::Broken(_)) if resumption.last_event.is_some() => fault,
                Err(fault) => return Err(fault),
            };
            tokio::time::sleep(resumption.delay).await;
            response = self.open_stream(&resumption).await.ok_or(fault)?;
        }
    }

    /// Holds the stream on which an older server announces changes, for as long as it offers one.
    pub async fn listen(&self) {
        let mut resumption = Resumption::default();
        while let Some(response) = self.open_stream(&resumption).await {
            let _ = self.read_events(response, None, &mut resumption).await;
            tokio::time::sleep(resumption.delay.max(Duration::from_secs(1))).await;
        }
    }

    async fn open_stream(&self, resumption: &Resumption) -> Option<Response> {
        let headers = Vec::from_iter(
            resumption
                .last_event
                .clone()
                .map(|id| ("last-event-id".into(), id)),
        );
        let response = self
            .request(Method::GET, Bytes::new(), &headers)
            .await
            .ok()?;
        (response.status().is_success() && web::is_event_stream(&response)).then_some(response)
    }

    async fn read_events(
        &self,
        response: Response,
        id: Option<i64>,
        resumption: &mut Resumption,
    ) -> Result<(), Fault> {
        let mut events = web::events(response, self.inbox.message_limit);
        while let Some(event) = events.next().await.transpose()? {
            resumption.last_event = event.id.or(resumption.last_event.take());
            resumption.delay = event.retry.unwrap_or(resumption.delay);
            if self.inbox.receive(Line::Whole(event.data), id).await {
                // Read to its end, the stream's connection goes back to the pool.
                tokio::spawn(tokio::time::timeout(Duration::from_secs(1), events.count()));
                return Ok(());
            }
        }
        Err(Fault::Broken("its stream ended without an answer".into()))
    }

    pub async fn end_session(&self) {
        if lock(&self.session).is_some() {
            let _ = tokio::time::timeout(
                Duration::from_secs(1),
                self.request(Method::DELETE, Bytes::new(), &[]),
            )
            .await;
        }
    }

    async fn request(
        &self,
        method: Method,
        body: Bytes,
        extra: &[(String, String)],
    ) -> Result<Response, Fault> {
        let session = lock(&self.session)
            .clone()
            .map(|id| (headers::SESSION.to_owned(), id));
        let version = lock(&self.inbox.version)
            .as_ref()
            .map(|version| (headers::VERSION.to_owned(), version.as_str().to_owned()));
        let build = |client: &reqwest::Client| {
            let request = client
                .request(method.clone(), self.endpoint.url.clone())
                .header(ACCEPT, "application/json, text/event-stream");
            let request = session
                .iter()
                .chain(&version)
                .chain(extra)
                .fold(request, |request, (name, value)| {
                    request.header(name, value)
                });
            if body.is_empty() {
                request
            } else {
                request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.clone())
            }
        };
        self.endpoint.send(build).await
    }
}

/// The specification says 404. Many servers say 400.
fn may_mean_expiry(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
}
