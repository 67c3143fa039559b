//! A live connection to one server.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ServerPeerInfo, SubscriptionFilter};
use rmcp::service::RunningService;
use serde_json::json;

use super::carrier::Carrier;
use super::handshake::Session;
use super::inbox::Inbox;
use super::lifecycle::Client;
use crate::model::{Object, lock};

/// Dropping it ends the connection, and with it a child process.
pub struct Connection {
    service: RunningService<RoleClient, Client>,
    pub(super) carrier: Carrier,
    pub(super) inbox: Arc<Inbox>,
    /// The `_meta` that every request carries.
    pub(super) meta: Object,
    pub server: Arc<ServerPeerInfo>,
}

impl Connection {
    pub(super) fn new(service: RunningService<RoleClient, Client>, carrier: Carrier, inbox: Arc<Inbox>) -> Self {
        let server = service.peer_info().expect("a handshake yields the server's description");
        Self { service, carrier, inbox, meta: Client::request_meta(&server.protocol_version), server }
    }

    pub(super) fn is_modern(&self) -> bool {
        !self.server.protocol_version.has_initialize()
    }

    pub fn pid(&self) -> Option<u32> {
        if let Carrier::Child(child) = &self.carrier { child.pid } else { None }
    }

    pub fn session(&self) -> Option<Session> {
        let Carrier::Streamable(http) = &self.carrier else { return None };
        Some(Session { session_id: lock(&http.session).clone()?, server: (*self.server).clone() })
    }

    pub async fn closed(&self) {
        self.inbox.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.inbox.closed.is_cancelled()
    }

    /// Ends the connection now, calls in flight or not, and says how it ended.
    pub async fn close(&self) -> String {
        if let Carrier::Streamable(http) = &self.carrier
            && !self.is_closed()
        {
            http.end_session().await;
        }
        self.inbox.closed.cancel();
        match &self.carrier {
            Carrier::Child(child) => child.ending.clone().await,
            _ => "its connection closed".into(),
        }
    }

    pub async fn tools_changed(&self) {
        self.inbox.tools_changed.notified().await;
    }

    /// Keeps open whatever the server needs in order to announce changes. It never returns.
    pub async fn subscribe(&self) {
        let announces = self.server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
        let filter: SubscriptionFilter =
            serde_json::from_value(json!({ "toolsListChanged": true })).expect("the filter is valid");
        let _subscription = match &self.carrier {
            _ if self.is_modern() && announces => self.service.listen(filter).await.ok(),
            // Some servers put their questions on this stream, too.
            Carrier::Streamable(http) if !self.is_modern() && lock(&http.session).is_some() => {
                http.listen().await;
                None
            }
            _ => None,
        };
        std::future::pending().await
    }
}
