//! An authorization server whose refresh tokens rotate: each works once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use serde_json::{Value, json};

use super::http::Site;

type Fields = HashMap<String, String>;
type Shared = State<Arc<Site>>;

#[derive(Default)]
pub struct Grants {
    generation: AtomicU64,
    is_expired: AtomicBool,
    is_down: AtomicBool,
}

pub fn refusal(site: &Site, authorization: Option<&str>) -> Option<Response> {
    let is_valid = authorization
        == Some(&format!(
            "Bearer access-{}",
            site.grants.generation.load(Relaxed)
        ))
        && !site.grants.is_expired.load(Relaxed);
    let challenge = format!(
        "Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource\"",
        site.base
    );
    (!is_valid)
        .then(|| (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response())
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route(
            "/.well-known/oauth-protected-resource",
            get(async |State(site): Shared| {
                Json(json!({ "resource": format!("{}/mcp", site.base), "authorization_servers": [site.base] }))
            }),
        )
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route(
            "/register",
            post(async |Json(client): Json<Value>| {
                Json(json!({ "client_id": "registered", "redirect_uris": client["redirect_uris"] }))
            }),
        )
        .route(
            "/authorize",
            get(async |Query(query): Query<Fields>| {
                Redirect::to(&format!("{}?code=granted&state={}", query["redirect_uri"], query["state"]))
            }),
        )
        .route("/token", post(token))
        .route("/expire", post(async |State(site): Shared| site.grants.is_expired.store(true, Relaxed)))
        .route("/toggle-outage", post(async |State(site): Shared| site.grants.is_down.fetch_not(Relaxed).to_string()))
}

async fn metadata(State(site): Shared) -> Json<Value> {
    let at = |path: &str| format!("{}/{path}", site.base);
    Json(json!({
        "issuer": site.base, "authorization_endpoint": at("authorize"), "token_endpoint": at("token"), "registration_endpoint": at("register"),
        "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
        "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
        "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
    }))
}

async fn token(State(site): Shared, Form(form): Form<Fields>) -> Response {
    let grants = &site.grants;
    let has = |key: &str, value: &str| form.get(key).is_some_and(|given| given == value);
    if grants.is_down.load(Relaxed) {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    site.server.journal(json!({ "event": form["grant_type"] }));
    let is_code = has("code", "granted") && form.contains_key("code_verifier");
    if !is_code
        && !has(
            "refresh_token",
            &format!("refresh-{}", grants.generation.load(Relaxed)),
        )
        && !has("client_secret", "machine-secret")
    {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({ "error": "invalid_grant" })),
        )
            .into_response();
    }
    let generation = grants.generation.fetch_add(1, Relaxed) + 1;
    grants.is_expired.store(false, Relaxed);
    Json(json!({ "access_token": format!("access-{generation}"), "refresh_token": format!("refresh-{generation}"), "token_type": "Bearer", "expires_in": 3600 })).into_response()
}
