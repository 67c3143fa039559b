//! Finds the transport and the protocol era that a server speaks.

use std::sync::Arc;

use rmcp::model::{ProtocolVersion, ServerPeerInfo};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use serde::{Deserialize, Serialize};

use super::child::Child;
use super::inbox::Inbox;
use super::legacy_sse::LegacySse;
use super::lifecycle::{Handler, Wire};
use super::streamable::Streamable;
use super::transport::Transport;
use super::{Connection, Endpoint, Fault, Log};
use crate::config::{Definition, Launch, Paths, Process, Protocol, TransportKind};
use crate::json::Object;
use crate::sync::lock;

/// One way to connect. The one that worked is remembered, so that the next start takes no detour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// `initialize`, up to revision 2025-11-25.
    Legacy,
    /// `server/discover`, from revision 2026-07-28.
    Modern,
    LegacySse,
}

/// An HTTP session that another process can take up.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedSession {
    pub session_id: String,
    pub server: ServerPeerInfo,
}

pub enum Dialer<'a> {
    Process {
        definition: &'a Definition,
        process: &'a Process,
        log: Arc<Log>,
    },
    Web {
        endpoint: Endpoint,
        message_limit: usize,
        greeting: Object,
        proposed_session: Option<String>,
    },
}

impl<'a> Dialer<'a> {
    pub async fn connect_backend(
        definition: &'a Definition,
        remembered: Option<Route>,
        paths: &Paths,
        log: Arc<Log>,
    ) -> Result<(Connection, Route), Fault> {
        let dialer = match &definition.launch {
            Launch::Process(process) => Self::Process {
                definition,
                process,
                log,
            },
            Launch::Web(web) => {
                let endpoint = Endpoint::of_backend(web, &definition.ambient, paths)
                    .map_err(Fault::Unreachable)?;
                Self::Web {
                    endpoint,
                    message_limit: definition.message_limit,
                    greeting: Object::default(),
                    proposed_session: None,
                }
            }
        };
        let mut routes = routes(definition);
        routes.sort_by_key(|route| Some(*route) != remembered);
        let limit = definition.connection_timeout;
        tokio::time::timeout(limit, dialer.connect(&routes))
            .await
            .map_err(|_| Fault::TimedOut(limit))?
    }

    /// Tries each route afresh, since a server may not survive the wrong one. The first fault is the telling one.
    pub async fn connect(&self, routes: &[Route]) -> Result<(Connection, Route), Fault> {
        let mut first = None;
        for route in routes {
            match self.try_route(*route).await {
                Ok(connection) => return Ok((connection, *route)),
                Err(fault @ (Fault::Unreachable(_) | Fault::NeedsLogin | Fault::Refused(_))) => {
                    return Err(fault);
                }
                Err(fault) => first = first.or(Some(fault)),
            }
        }
        Err(first.unwrap_or(Fault::Unreachable(
            "the SSE transport has no modern protocol".into(),
        )))
    }

    async fn try_route(&self, route: Route) -> Result<Connection, Fault> {
        let wire = self.open(route).await?;
        let (transport, inbox) = (wire.transport.clone(), wire.inbox.clone());
        let lifecycle = match route {
            Route::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
            Route::Legacy | Route::LegacySse => ClientLifecycleMode::Initialize,
        };
        match Handler.serve_with_lifecycle(wire, lifecycle).await {
            Ok(service) => Ok(Connection::new(service, transport, inbox)),
            Err(error) => Err(explain(error, transport).await),
        }
    }

    /// Takes up a session without a handshake. If it has expired, the first request will say so.
    pub async fn resume(&self, session: SavedSession) -> Result<Connection, Fault> {
        let wire = self.open(Route::Legacy).await?;
        let (transport, inbox) = (wire.transport.clone(), wire.inbox.clone());
        if let Transport::Streamable(http) = &transport {
            *lock(&http.session) = Some(session.session_id);
            *lock(&inbox.version) = Some(session.server.protocol_version.clone());
        }
        Ok(Connection::new(
            rmcp::service::serve_directly(Handler, wire, Some(session.server)),
            transport,
            inbox,
        ))
    }

    async fn open(&self, route: Route) -> Result<Wire, Fault> {
        let (limit, greeting) = match self {
            Self::Process { definition, .. } => (definition.message_limit, Object::default()),
            Self::Web {
                message_limit,
                greeting,
                ..
            } => (*message_limit, greeting.clone()),
        };
        let (inbox, incoming) = Inbox::new(limit);
        let inbox = Arc::new(inbox);
        let transport = match (self, route) {
            (
                Self::Process {
                    definition,
                    process,
                    log,
                },
                _,
            ) => Transport::Child(
                Child::spawn(definition, process, inbox.clone(), log.clone())?.into(),
            ),
            (Self::Web { endpoint, .. }, Route::LegacySse) => Transport::LegacySse(
                LegacySse::open(endpoint.clone(), inbox.clone())
                    .await?
                    .into(),
            ),
            (Self::Web { endpoint, .. }, Route::Modern) => {
                *lock(&inbox.version) = Some(ProtocolVersion::V_2026_07_28);
                Transport::Streamable(Streamable::new(endpoint.clone(), inbox.clone(), None).into())
            }
            (
                Self::Web {
                    endpoint,
                    proposed_session,
                    ..
                },
                Route::Legacy,
            ) => Transport::Streamable(
                Streamable::new(endpoint.clone(), inbox.clone(), proposed_session.clone()).into(),
            ),
        };
        Ok(Wire {
            transport,
            inbox,
            incoming,
            greeting,
        })
    }
}

/// `initialize` comes first. A newer server refuses it at once, whereas an older one may meet
/// `server/discover` by exiting or with silence, which only a long wait would tell from a slow start.
fn routes(definition: &Definition) -> Vec<Route> {
    let mut routes = match &definition.launch {
        Launch::Web(web) if web.transport == Some(TransportKind::Sse) => vec![Route::LegacySse],
        Launch::Web(web)
            if web.transport.is_none()
                && web.url.path().trim_end_matches('/').ends_with("/sse") =>
        {
            vec![Route::LegacySse, Route::Legacy, Route::Modern]
        }
        Launch::Web(web) if web.transport.is_none() => {
            vec![Route::Legacy, Route::Modern, Route::LegacySse]
        }
        _ => vec![Route::Legacy, Route::Modern],
    };
    routes.retain(|route| {
        definition.protocol == Protocol::Auto
            || (definition.protocol == Protocol::Modern) == (*route == Route::Modern)
    });
    routes
}

async fn explain(error: ClientInitializeError, transport: Transport) -> Fault {
    use ClientInitializeError::{
        ConnectionClosed, JsonRpcError, NoCompatibleProtocolVersion, TransportError,
    };
    match (error, transport) {
        (ConnectionClosed(_) | TransportError { .. }, Transport::Child(child)) => {
            Fault::Broken(child.ending.clone().await)
        }
        (TransportError { error, .. }, _) => error
            .error
            .downcast()
            .map_or_else(|other| Fault::Broken(other.to_string()), |fault| *fault),
        (JsonRpcError(error), _) => Fault::Rpc {
            code: error.code.0.into(),
            message: error.message.into(),
        },
        (error @ (ConnectionClosed(_) | NoCompatibleProtocolVersion { .. }), _) => {
            Fault::Broken(error.to_string())
        }
        _ => Fault::Unreadable("it is no MCP handshake"),
    }
}
