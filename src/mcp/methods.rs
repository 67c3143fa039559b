//! The answer to each method of MCP, in both eras.

use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, ProtocolVersion};
use serde_json::json;

use super::{Answer, Client, Era, Face, INSTRUCTIONS, definitions};
use crate::api::{Code, Names, Reply, Request};
use crate::json::{Json, Object};
use crate::jsonrpc::lines::Outbox;
use crate::jsonrpc::{Frame, Incoming, meta};
use crate::render::Voice;
use crate::text;

impl Face {
    pub(super) async fn dispatch(
        &self,
        client: &Client,
        request: &Incoming,
        outbox: &Outbox,
    ) -> Answer {
        let (id, method, params) = (&request.id, request.method.as_str(), &request.params);
        let meta = params.object("_meta").unwrap_or_default();
        let era = if method == "initialize" {
            Era::Legacy
        } else {
            era_of(&meta)?
        };
        let mut result = match method {
            "tools/call" => self.call(client, era, params, &meta, outbox).await?,
            "resources/read" => self.read(client, era, params).await?,
            "tools/list" => Object::of(
                &json!({ "tools": definitions(&self.names(client).await, client.options) }),
            ),
            "initialize" | "server/discover" => self.introduction(method, params),
            "subscriptions/listen" => {
                // The list of tools never changes, so there is nothing to announce.
                let acknowledgement = Object::default().with("notifications", json!({})).with(
                    "_meta",
                    Object::default().with("io.modelcontextprotocol/subscriptionId", id.clone()),
                );
                let _ = outbox.unbounded_send(Frame::notification(
                    "notifications/subscriptions/acknowledged",
                    &acknowledgement,
                ));
                return std::future::pending().await;
            }
            // Clients ask for these without looking at our capabilities.
            "ping" | "logging/setLevel" => Object::default(),
            "resources/list" => Object::of(&json!({ "resources": [] })),
            "resources/templates/list" => Object::of(&json!({ "resourceTemplates": [] })),
            "prompts/list" => Object::of(&json!({ "prompts": [] })),
            "completion/complete" => Object::of(&json!({ "completion": { "values": [] } })),
            _ => {
                return Err(ErrorData::new(
                    ErrorCode::METHOD_NOT_FOUND,
                    format!("Method not found: {}", text::clip(method, 100)),
                    None,
                ));
            }
        };
        if era == Era::Modern || method == "server/discover" {
            if result.get("resultType").is_none() {
                result.set("resultType", "complete");
            }
            if method.ends_with("/list")
                || method == "resources/read"
                || method == "server/discover"
            {
                result = result.with("ttlMs", json!(0)).with("cacheScope", "private");
            }
        }
        Ok(result)
    }

    fn introduction(&self, method: &str, params: &Object) -> Object {
        let info = json!({ "name": "toolspan", "version": crate::VERSION });
        let mut result = json!({
            "capabilities": { "tools": {}, "resources": {} },
            "instructions": INSTRUCTIONS,
            "_meta": { (meta::FINGERPRINT): self.engine.paths.fingerprint() },
        });
        if method == "initialize" {
            let asked = params
                .get("protocolVersion")
                .and_then(Json::decode::<ProtocolVersion>);
            let agreed = asked.filter(|version| {
                ProtocolVersion::KNOWN_VERSIONS.contains(version) && version.has_initialize()
            });
            result["protocolVersion"] =
                json!(agreed.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE));
            result["serverInfo"] = info;
        } else {
            result["supportedVersions"] = json!(ProtocolVersion::KNOWN_VERSIONS);
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = info;
        }
        Object::of(&result)
    }

    /// A broken config or a slow remote must not keep a client from connecting. The first call will say what is wrong.
    async fn names(&self, client: &Client) -> Names {
        let asking = self.engine.start(&client.caller, Request::Names).finish();
        let reply = tokio::time::timeout(Duration::from_secs(2), asking)
            .await
            .ok();
        reply
            .and_then(|reply| reply.and_then(Reply::into_report).ok())
            .unwrap_or_default()
    }

    async fn read(&self, client: &Client, era: Era, params: &Object) -> Answer {
        let uri = params
            .text("uri")
            .ok_or_else(|| ErrorData::invalid_params("A uri is required.", None))?;
        match self
            .engine
            .start(&client.caller, Request::Read { uri: uri.into() })
            .finish()
            .await
        {
            Ok(Reply::Output(output)) => Ok(output.result.0),
            Ok(Reply::Report(_)) => {
                Err(ErrorData::internal_error("A read gave no contents.", None))
            }
            Err(error) => {
                let code = match (error.code, era) {
                    (Code::ResultNotFound, Era::Legacy) => ErrorCode::RESOURCE_NOT_FOUND,
                    (Code::ResultNotFound, Era::Modern) => ErrorCode::INVALID_PARAMS,
                    _ => ErrorCode::INTERNAL_ERROR,
                };
                Err(ErrorData::new(code, Voice::Mcp.error_text(&error), None))
            }
        }
    }
}

fn era_of(meta: &Object) -> Result<Era, ErrorData> {
    match meta
        .get(meta::VERSION)
        .and_then(Json::decode::<ProtocolVersion>)
    {
        Some(version) if !ProtocolVersion::KNOWN_VERSIONS.contains(&version) => Err(
            ErrorData::unsupported_protocol_version(version, ProtocolVersion::KNOWN_VERSIONS),
        ),
        Some(version) if version.has_initialize() => Ok(Era::Legacy),
        Some(_) if meta.object(meta::CAPABILITIES).is_none() => Err(ErrorData::invalid_params(
            format!("The request's _meta lacks {}.", meta::CAPABILITIES),
            None,
        )),
        Some(_) => Ok(Era::Modern),
        None => Ok(Era::Legacy),
    }
}
