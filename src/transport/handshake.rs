//! Finds the transport and the protocol era that a server speaks.

use std::sync::Arc;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ProtocolVersion, ServerPeerInfo,
};
use rmcp::service::{ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::child::Child;
use super::inbox::Inbox;
use super::legacy_sse::LegacySse;
use super::streamable::Streamable;
use super::web::Endpoint;
use super::wire::{Carrier, Wire};
use super::{Connection, Fault, Log};
use crate::config::{Definition, Launch, Paths, Process, Protocol, Transport};
use crate::model::{Object, id};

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
pub struct Session {
    pub session_id: String,
    pub server: ServerPeerInfo,
}

pub enum Dialer<'a> {
    Process { definition: &'a Definition, process: &'a Process, log: Arc<Log> },
    Web { endpoint: Endpoint, message_limit: usize, greeting: Object, proposed_session: Option<String> },
}

impl<'a> Dialer<'a> {
    pub async fn connect_backend(
        definition: &'a Definition,
        remembered: Option<Route>,
        paths: &Paths,
        log: Arc<Log>,
    ) -> Result<(Connection, Route), Fault> {
        let dialer = match &definition.launch {
            Launch::Process(process) => Self::Process { definition, process, log },
            Launch::Web(web) => {
                let endpoint = Endpoint::of_backend(web, &definition.ambient, paths).map_err(Fault::Unreachable)?;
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
        tokio::time::timeout(limit, dialer.connect(&routes)).await.map_err(|_| Fault::TimedOut(limit))?
    }

    /// Tries each route afresh, since a server may not survive the wrong one. The first fault is the telling one.
    pub async fn connect(&self, routes: &[Route]) -> Result<(Connection, Route), Fault> {
        let mut first = None;
        for route in routes {
            match self.try_route(*route).await {
                Ok(connection) => return Ok((connection, *route)),
                Err(fault @ (Fault::Unreachable(_) | Fault::NeedsLogin | Fault::Refused(_))) => return Err(fault),
                Err(fault) => first = first.or(Some(fault)),
            }
        }
        Err(first.unwrap_or(Fault::Unreachable("the SSE transport has no modern protocol".into())))
    }

    async fn try_route(&self, route: Route) -> Result<Connection, Fault> {
        let wire = self.open(route, 0).await?;
        let (carrier, inbox) = (wire.carrier.clone(), wire.inbox.clone());
        let lifecycle = match route {
            Route::Modern => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
            Route::Legacy | Route::LegacySse => ClientLifecycleMode::Initialize,
        };
        match Client.serve_with_lifecycle(wire, lifecycle).await {
            Ok(service) => {
                service.set_response_cache_config(ClientCacheConfig::disabled()).await;
                Ok(Connection::new(service, carrier, inbox))
            }
            Err(error) => Err(explain(error, carrier).await),
        }
    }

    /// Takes up a session without a handshake. If it has expired, the first request will say so.
    pub async fn resume(&self, session: Session) -> Result<Connection, Fault> {
        // Far from the ids of the command that opened the session, and of any other that resumes it.
        let first_id = (id::fingerprint(id::random(8)) % (1 << 30)) as i64 + (1 << 24);
        let wire = self.open(Route::Legacy, first_id).await?;
        let (carrier, inbox) = (wire.carrier.clone(), wire.inbox.clone());
        if let Carrier::Streamable(http) = &carrier {
            *crate::model::lock(&http.session) = Some(session.session_id);
            *crate::model::lock(&http.version) = Some(session.server.protocol_version.clone());
        }
        Ok(Connection::new(rmcp::service::serve_directly(Client, wire, Some(session.server)), carrier, inbox))
    }

    async fn open(&self, route: Route, first_id: i64) -> Result<Wire, Fault> {
        let (limit, greeting) = match self {
            Self::Process { definition, .. } => (definition.message_limit, Object::default()),
            Self::Web { message_limit, greeting, .. } => (*message_limit, greeting.clone()),
        };
        let (inbox, incoming) = Inbox::new(limit, first_id);
        let inbox = Arc::new(inbox);
        let carrier = match (self, route) {
            (Self::Process { definition, process, log }, _) => {
                Carrier::Child(Child::spawn(definition, process, inbox.clone(), log.clone())?.into())
            }
            (Self::Web { endpoint, .. }, Route::LegacySse) => {
                Carrier::LegacySse(LegacySse::open(endpoint.clone(), inbox.clone()).await?.into())
            }
            (Self::Web { endpoint, proposed_session, .. }, _) => {
                let (session, version) = if route == Route::Modern {
                    (None, Some(ProtocolVersion::V_2026_07_28))
                } else {
                    (proposed_session.clone(), None)
                };
                Carrier::Streamable(Streamable::new(endpoint.clone(), inbox.clone(), session, version).into())
            }
        };
        Ok(Wire { carrier, inbox, incoming, greeting })
    }
}

/// `initialize` comes first. A newer server refuses it at once, whereas an older one may meet
/// `server/discover` by exiting or with silence, which only a long wait would tell from a slow start.
fn routes(definition: &Definition) -> Vec<Route> {
    let mut routes = match &definition.launch {
        Launch::Web(web) if web.transport == Some(Transport::Sse) => vec![Route::LegacySse],
        Launch::Web(web) if web.transport.is_none() && web.url.path().trim_end_matches('/').ends_with("/sse") => {
            vec![Route::LegacySse, Route::Legacy, Route::Modern]
        }
        Launch::Web(web) if web.transport.is_none() => vec![Route::Legacy, Route::Modern, Route::LegacySse],
        _ => vec![Route::Legacy, Route::Modern],
    };
    routes.retain(|route| {
        definition.protocol == Protocol::Auto || (definition.protocol == Protocol::Modern) == (*route == Route::Modern)
    });
    routes
}

async fn explain(error: ClientInitializeError, carrier: Carrier) -> Fault {
    use ClientInitializeError::{ConnectionClosed, JsonRpcError, NoCompatibleProtocolVersion, TransportError};
    match (error, carrier) {
        (ConnectionClosed(_) | TransportError { .. }, Carrier::Child(child)) => {
            Fault::Broken(child.ending.clone().await)
        }
        (TransportError { error, .. }, _) => super::connection::fault_in(error),
        (JsonRpcError(error), _) => Fault::Rpc { code: error.code.0.into(), message: error.message.into() },
        (error @ (ConnectionClosed(_) | NoCompatibleProtocolVersion { .. }), _) => Fault::Broken(error.to_string()),
        _ => Fault::Unreadable("it is no MCP handshake"),
    }
}

/// What we are to a server. Questions that reach this have no one caller to be put to.
pub struct Client;

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": { "elicitation": { "form": {}, "url": {} } },
            "clientInfo": { "name": "toolspan", "version": crate::VERSION },
        });
        serde_json::from_value(info).expect("the description is valid")
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Decline))
    }
}
