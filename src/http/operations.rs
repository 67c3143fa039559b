//! Identity, health and metrics. None of them names a server.

use std::io::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::responses::ok;
use super::service::{Access, Service};
use crate::api::{Error, Reply, Request, Result, ServerList, Status};
use crate::config::{Document, Paths};
use crate::id;

/// Returns the id that clients pin.
/// It lies beside the config, so replicas that share the folder share it.
pub fn scope_id(paths: &Paths) -> Result<String> {
    let path = paths.beside_config("runtime-identity.json");
    let create = || {
        let mut file = tempfile::NamedTempFile::new_in(paths.beside_config(""))?;
        writeln!(file, "{}", json!({ "runtimeScopeId": id::uuid() }))?;
        // Of replicas that start together, the first one's stands.
        file.persist_noclobber(&path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    let created = if path.exists() { Ok(()) } else { create() };
    let Some(document) = Document::read(&path)? else {
        let cause = created
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        return Err(Error::file("create", &path, cause).advice(
            "In a read-only folder, provide it yourself as \
             {\"runtimeScopeId\": \"ANY-UNIQUE-ID\"}.",
        ));
    };
    document.decode(&["runtimeScopeId"], &document.value["runtimeScopeId"])
}

pub async fn identity(State(service): State<Arc<Service>>) -> Response {
    ok(json!({
        "identityProtocolVersion": "1",
        "runtimeScopeId": service.scope_id,
        "externalUrl": service.settings.external_url,
        "runtimeVersion": crate::VERSION,
        "serverTime": id::timestamp(),
        "product": "toolspan",
    }))
}

pub async fn health(State(service): State<Arc<Service>>) -> Response {
    let reply = service
        .ask(&service.anonymous, Request::Inspect(Default::default()))
        .await;
    let list = reply
        .and_then(Reply::into_report)
        .ok()
        .map(|list: ServerList| list.servers);
    let states: Vec<_> = list
        .iter()
        .flatten()
        .map(|summary| &summary.state)
        .filter(|state| state.status != Status::Disabled)
        .collect();
    let total = states.len();
    let healthy = states.iter().filter(|state| state.available).count();
    let (status, word) = if list.is_none() || (healthy == 0 && total > 0) {
        (StatusCode::SERVICE_UNAVAILABLE, "unhealthy")
    } else if healthy < total {
        (StatusCode::OK, "degraded")
    } else {
        (StatusCode::OK, "healthy")
    };
    let body = json!({
        "status": word,
        "timestamp": id::timestamp(),
        "version": crate::VERSION,
        "system": { "uptime": service.started.elapsed().as_secs() },
        "servers": {
            "total": total,
            "healthy": healthy,
            "unhealthy": total - healthy,
            "details": [],
        },
        "configuration": {
            "loaded": list.is_some(),
            "authEnabled": service.settings.access == Access::ByToken,
            "transport": "http",
        },
    });
    (status, ok(body)).into_response()
}

pub async fn live() -> Response {
    ok(json!({ "status": "alive", "timestamp": id::timestamp() }))
}

/// One bad backend does not take a replica out of service. A broken config does.
pub async fn ready(State(service): State<Arc<Service>>) -> Response {
    let is_loaded = service
        .ask(&service.anonymous, Request::Names)
        .await
        .is_ok();
    let (status, word) = if is_loaded && !service.leaving.is_cancelled() {
        (StatusCode::OK, "ready")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not_ready")
    };
    let body = json!({
        "status": word,
        "timestamp": id::timestamp(),
        "configuration": { "loaded": is_loaded },
    });
    (status, ok(body)).into_response()
}

pub async fn metrics(State(service): State<Arc<Service>>) -> Response {
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        service.face.engine.metrics_text(),
    )
        .into_response()
}
