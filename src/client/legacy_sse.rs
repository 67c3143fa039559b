//! The HTTP+SSE transport of revision 2024-11-05: one long event stream, and a URL to post to.

use std::sync::Arc;

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};

use super::inbox::Inbox;
use super::{Endpoint, Fault, web};
use crate::jsonrpc::Frame;
use crate::jsonrpc::lines::Line;

pub struct LegacySse {
    endpoint: Endpoint,
    messages: url::Url,
}

impl LegacySse {
    pub async fn open(endpoint: Endpoint, inbox: Arc<Inbox>) -> Result<Self, Fault> {
        let response = endpoint
            .send(|client| {
                client
                    .get(endpoint.url.clone())
                    .header(ACCEPT, "text/event-stream")
            })
            .await?;
        if !response.status().is_success() || !web::is_event_stream(&response) {
            return Err(Fault::Status(response.status().as_u16()));
        }
        let mut events = web::events(response, inbox.message_limit);
        let address = loop {
            let event = events
                .next()
                .await
                .ok_or(Fault::Unreadable("its stream named no endpoint"))??;
            if event.name.as_deref() == Some("endpoint") {
                break String::from_utf8_lossy(&event.data).into_owned();
            }
        };
        // Our credentials go to this address, so it must not lead elsewhere.
        let messages = endpoint
            .url
            .join(address.trim())
            .ok()
            .filter(|url| url.origin() == endpoint.url.origin());
        let messages = messages.ok_or(Fault::Unreadable("its endpoint is at another origin"))?;
        tokio::spawn(async move {
            while let Some(Some(Ok(event))) = inbox.closed.run_until_cancelled(events.next()).await
            {
                inbox.receive(Line::Whole(event.data), None).await;
            }
            inbox.closed.cancel();
        });
        Ok(Self { endpoint, messages })
    }

    pub async fn send(&self, frame: Frame) -> Result<(), Fault> {
        let body = frame.into_bytes();
        let post = |client: &reqwest::Client| {
            client
                .post(self.messages.clone())
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone())
        };
        match self.endpoint.send(post).await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Fault::Status(status.as_u16())),
        }
    }
}
