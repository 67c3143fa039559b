//! The one layer in front of every route: Host, Origin, token, size and concurrency.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Service, addressing, failure};
use crate::api::{Caller, Code, Delivery, Error, Privilege, Restriction, Result, checked_trace};
use crate::config::Paths;
use crate::config::store::Stored;
use crate::config::tokens::{self, Token, Tokens};
use crate::jsonrpc::headers;
use crate::limits;
use crate::os::Stamps;
use crate::remote::IDENTITY_ROUTE;
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ByToken,
    /// Only on loopback.
    Open,
}

type ByDigest = HashMap<String, Arc<Token>>;

pub struct Guard {
    paths: Paths,
    /// The file is checked on each request, so a revocation takes effect at once.
    tokens: Mutex<Option<(Stamps, ByDigest)>>,
    slots: Arc<Semaphore>,
}

/// What a request that got past the guard may do. It counts as in flight while this lives.
#[derive(Clone)]
pub struct Pass {
    pub caller: Arc<Caller>,
    pub privilege: Privilege,
    pub trace: Option<String>,
    _slot: Arc<OwnedSemaphorePermit>,
}

impl Guard {
    pub fn new(paths: &Paths) -> Self {
        Self {
            paths: paths.clone(),
            tokens: Mutex::default(),
            slots: Semaphore::new(limits::REQUESTS_IN_FLIGHT).into(),
        }
    }

    fn token(&self, secret: &str) -> Option<Arc<Token>> {
        let mut known = lock(&self.tokens);
        known.take_if(|(stamps, _)| !stamps.are_current());
        let (_, by_digest) = known.get_or_insert_with(|| {
            let stamps = Stamps::of([Tokens::path(&self.paths)]);
            let stored = Tokens::read(&self.paths)
                .inspect_err(|error| tracing::error!(%error, "no token is accepted"))
                .unwrap_or_default();
            (
                stamps,
                stored
                    .tokens
                    .into_iter()
                    .map(|token| (token.sha256.clone(), token.into()))
                    .collect(),
            )
        });
        by_digest.get(&tokens::digest(secret)).cloned()
    }
}

pub async fn admit(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let refuse = |status, error: Error| failure(status, &error.delivered(Delivery::NotSent));
    if let Err(reason) = addressing::check(&service, request.headers()) {
        return refuse(
            StatusCode::FORBIDDEN,
            Code::AuthForbidden
                .because(reason)
                .advice("If the name is yours, give it to `toolspan serve --allowed-host`."),
        );
    }
    if [IDENTITY_ROUTE, "/health", "/health/live", "/health/ready"].contains(&request.uri().path())
    {
        return next.run(request).await;
    }
    let bearer = text(request.headers(), header::AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let token = bearer.and_then(|(_, secret)| service.guard.token(secret.trim()));
    if token.is_none() && service.settings.access == Access::ByToken {
        let mut response = refuse(
            StatusCode::UNAUTHORIZED,
            Code::AuthRequired
                .because("The bearer token is missing or not valid.")
                .command("token create NAME"),
        );
        response.headers_mut().insert(
            header::WWW_AUTHENTICATE,
            HeaderValue::from_static("Bearer error=\"invalid_token\""),
        );
        return response;
    }
    if text(request.headers(), header::CONTENT_LENGTH.as_str())
        .and_then(|length| length.parse().ok())
        .is_some_and(|length: usize| length > limits::MESSAGE_BYTES)
    {
        return too_large().into_response();
    }
    let Ok(slot) = service.guard.slots.clone().try_acquire_owned() else {
        return refuse(
            StatusCode::TOO_MANY_REQUESTS,
            Error::too_large("The load", limits::REQUESTS_IN_FLIGHT, "requests in flight"),
        );
    };
    let mut caller = Caller::clone(&service.own);
    caller.restriction = match Restriction::from_query(request.uri().query().unwrap_or_default()) {
        Ok(restriction) => restriction,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, error),
    };
    if let Some(token) = &token {
        caller.bounds.push(token.restriction.clone());
        // A new token under an old name does not inherit its saved results.
        caller.owner = format!(
            "{}#{}",
            token.name,
            token.sha256.get(..8).unwrap_or_default()
        );
    }
    let privilege = if token.is_some_and(|token| token.admin) {
        Privilege::Operate
    } else {
        Privilege::Call
    };
    let trace = text(request.headers(), headers::TRACE).and_then(checked_trace);
    request.extensions_mut().insert(Pass {
        caller: caller.into(),
        privilege,
        trace,
        _slot: slot.into(),
    });
    next.run(request).await
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn too_large() -> Error {
    Error::too_large("The request", limits::MESSAGE_BYTES, "bytes").delivered(Delivery::NotSent)
}

/// A request's body within the limit, which a chunked one can only be held to as it arrives.
pub struct Payload(pub Bytes);

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        axum::body::to_bytes(request.into_body(), limits::MESSAGE_BYTES)
            .await
            .map(Self)
            .map_err(|_| too_large())
    }
}
