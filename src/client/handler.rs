//! What toolspan is to a server, as rmcp needs to know it.

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;

use crate::json::{Json, Object};
use crate::jsonrpc::{Era, meta};

/// Describes our client, and answers the requests of a server that belong to no caller.
pub struct Handler;

impl Handler {
    /// Returns what each request must say about us. In the legacy era the handshake says it once.
    pub fn request_meta(version: &ProtocolVersion) -> Object {
        if Era::of(version) == Era::Legacy {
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

    /// Declines a question. One only gets here if it is unclear which caller it is meant for.
    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Decline))
    }
}
