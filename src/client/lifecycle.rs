//! rmcp's share of a connection: the handshake, subscriptions, and requests that no caller can answer.

use std::sync::Arc;

use futures_channel::mpsc;
use futures_util::StreamExt;
use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ElicitRequestParams, ElicitResult, ElicitationAction,
    GetMeta, JsonRpcMessage, NumberOrString, ProtocolVersion, ServerJsonRpcMessage,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;

use super::Fault;
use super::inbox::Inbox;
use super::transport::{Post, Transport};
use crate::json::{Json, Object};
use crate::jsonrpc::{Frame, meta};

/// What we are to a server.
pub struct Handler;

impl Handler {
    /// What each request must say about us. Before revision 2026-07-28, the handshake said it once.
    pub fn request_meta(version: &ProtocolVersion) -> Object {
        if version.has_initialize() {
            return Object::default();
        }
        let info = Self.get_info();
        Object::default()
            .with(meta::VERSION, version.as_str())
            .with(meta::CLIENT, Json::of(&info.client_info))
            .with(meta::CAPABILITIES, Json::of(&info.capabilities))
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": { "elicitation": { "form": {}, "url": {} } },
            "clientInfo": { "name": "toolspan", "version": crate::VERSION },
        });
        serde_json::from_value(info).expect("the description is valid")
    }

    /// A question that gets this far has no one caller to be put to.
    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Decline))
    }
}

/// The one transport that rmcp sees, whatever carries it.
pub struct Wire {
    pub transport: Transport,
    pub inbox: Arc<Inbox>,
    pub incoming: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    /// Added to the `_meta` of `initialize`, which is where 1MCP takes its context.
    pub greeting: Object,
}

impl rmcp::transport::Transport<RoleClient> for Wire {
    type Error = Fault;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        if let JsonRpcMessage::Request(call) = &mut message
            && call.request.method() == "initialize"
        {
            for (key, value) in self.greeting.iter() {
                call.request
                    .get_meta_mut()
                    .insert(key.into(), value.to_value());
            }
        }
        let transport = self.transport.clone();
        async move {
            let (id, method) = match &message {
                JsonRpcMessage::Request(call) => {
                    let id = if let NumberOrString::Number(id) = call.id {
                        Some(id)
                    } else {
                        None
                    };
                    (id, Some(call.request.method()))
                }
                JsonRpcMessage::Notification(note) => (None, Some(note.notification.method())),
                _ => (None, None),
            };
            transport
                .send(
                    Frame::default().json(&Json::of(&message)),
                    Post {
                        id,
                        method,
                        headers: Vec::new(),
                    },
                )
                .await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        tokio::select! {
            biased;
            message = self.incoming.next() => message,
            () = self.inbox.closed.cancelled() => None,
        }
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.inbox.closed.cancel();
        Ok(())
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.inbox.closed.cancel();
    }
}
