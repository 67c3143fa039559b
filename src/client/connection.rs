//! A live connection to one server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::RoleClient;
use rmcp::model::{ServerPeerInfo, SubscriptionFilter};
use rmcp::service::RunningService;
use serde_json::json;

use super::handshake::SavedSession;
use super::inbox::Inbox;
use super::lifecycle::Handler;
use super::transport::Transport;
use crate::json::Object;
use crate::sync::lock;

/// Between tries to renew a subscription that has ended.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Dropping it ends the connection, and with it a child process.
pub struct Connection {
    service: RunningService<RoleClient, Handler>,
    pub(super) transport: Transport,
    pub(super) inbox: Arc<Inbox>,
    /// The `_meta` that every request carries.
    pub(super) meta: Object,
    pub server: Arc<ServerPeerInfo>,
}

impl Connection {
    pub(super) fn new(
        service: RunningService<RoleClient, Handler>,
        transport: Transport,
        inbox: Arc<Inbox>,
    ) -> Self {
        let server = service
            .peer_info()
            .expect("a handshake yields the server's description");
        Self {
            service,
            transport,
            inbox,
            meta: Handler::request_meta(&server.protocol_version),
            server,
        }
    }

    pub(super) fn is_modern(&self) -> bool {
        !self.server.protocol_version.has_initialize()
    }

    pub fn pid(&self) -> Option<u32> {
        if let Transport::Child(child) = &self.transport {
            child.pid
        } else {
            None
        }
    }

    pub fn session(&self) -> Option<SavedSession> {
        let Transport::Streamable(http) = &self.transport else {
            return None;
        };
        Some(SavedSession {
            session_id: lock(&http.session).clone()?,
            server: (*self.server).clone(),
        })
    }

    pub async fn closed(&self) {
        self.inbox.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.inbox.closed.is_cancelled()
    }

    /// Ends the connection now, calls in flight or not, and says how it ended.
    pub async fn close(&self) -> String {
        if let Transport::Streamable(http) = &self.transport
            && !self.is_closed()
        {
            http.end_session().await;
        }
        self.inbox.closed.cancel();
        match &self.transport {
            Transport::Child(child) => child.ending.clone().await,
            _ => "its connection closed".into(),
        }
    }

    pub async fn tools_changed(&self) {
        self.inbox.tools_changed.notified().await;
    }

    /// Keeps open whatever the server needs in order to announce changes. It never returns.
    pub async fn subscribe(&self) {
        let announces = self
            .server
            .capabilities
            .tools
            .as_ref()
            .is_some_and(|tools| tools.list_changed == Some(true));
        match &self.transport {
            _ if self.is_modern() && announces => self.hold_subscription().await,
            // Some servers put their questions on this stream, too.
            Transport::Streamable(http) if !self.is_modern() && lock(&http.session).is_some() => {
                http.listen().await
            }
            _ => {}
        }
        std::future::pending().await
    }

    /// Returns only if the server refuses the first one.
    async fn hold_subscription(&self) {
        let filter: SubscriptionFilter =
            serde_json::from_value(json!({ "toolsListChanged": true }))
                .expect("the filter is valid");
        let Ok(mut subscription) = self.service.listen(filter.clone()).await else {
            return;
        };
        let mut pause = FIRST_PAUSE;
        loop {
            let start = Instant::now();
            while let Ok(Some(_)) = subscription.next().await {}
            if start.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            subscription = loop {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                if let Ok(renewed) = self.service.listen(filter.clone()).await {
                    break renewed;
                }
            };
            // With no session to expire, this is the only sign that the server may have been replaced.
            self.inbox.tools_changed.notify_one();
        }
    }
}
