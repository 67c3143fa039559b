//! The one layer in front of every route: Host, Origin, token, size and load.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower_http::timeout::TimeoutBody;

use super::addressing;
use super::connections::Connection;
use super::responses::failure;
use super::service::{Access, Service};
use crate::api::{
    Caller, Code, Delivery, Environment, Error, Privilege, Restriction, Session, checked_trace,
};
use crate::config::store::Stored;
use crate::config::tokens::{self, Token, Tokens};
use crate::jsonrpc::headers;
use crate::limits;
use crate::os::Stamps;
use crate::quota::{Quota, Room};
use crate::remote::IDENTITY_ROUTE;
use crate::sync::lock;

/// These need no token, and name no server.
const PUBLIC_ROUTES: [&str; 4] = [IDENTITY_ROUTE, "/health", "/health/live", "/health/ready"];

pub struct Guard {
    service: Arc<Service>,
    anonymous: Arc<Account>,
    accounts: Mutex<Accounts>,
}

/// The accounts by their tokens' digests, as of the file that `stamps` describes.
struct Accounts {
    stamps: Stamps,
    by_digest: HashMap<String, Arc<Account>>,
}

/// The holder of a token: what it may do, and its share of the runtime.
struct Account {
    caller: Arc<Caller>,
    privilege: Privilege,
    requests: Arc<Semaphore>,
    quota: Arc<Quota>,
}

impl Account {
    fn new(caller: Arc<Caller>, privilege: Privilege) -> Self {
        Self {
            caller,
            privilege,
            requests: Semaphore::new(limits::REQUESTS_IN_FLIGHT).into(),
            quota: Quota::new().into(),
        }
    }

    fn of_token(token: &Token, anonymous: &Caller) -> Self {
        // A new token under an old name does not inherit its saved results.
        let owner = format!(
            "{}#{}",
            token.name,
            token.sha256.get(..8).unwrap_or_default()
        );
        let environment = Environment {
            session: Session::Http(owner.clone()),
            ..(*anonymous.environment).clone()
        };
        let caller = Caller {
            environment: environment.into(),
            token: Some(token.sha256.clone()),
            owner,
            ..anonymous.clone()
        };
        Self::new(
            caller.into(),
            if token.admin {
                Privilege::Operate
            } else {
                Privilege::Call
            },
        )
    }
}

/// What a request that got past the guard may do. It counts as in flight while this lives.
#[derive(Clone)]
pub struct Pass {
    pub caller: Arc<Caller>,
    pub privilege: Privilege,
    pub quota: Arc<Quota>,
    pub trace: Option<String>,
    _slot: Arc<OwnedSemaphorePermit>,
}

/// Why a request was turned away, before anything ran.
pub struct Refusal(StatusCode, Error);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let mut response = failure(status, &error.delivered(Delivery::NotSent));
        if status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Bearer error=\"invalid_token\"");
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

impl Guard {
    pub fn new(service: Arc<Service>) -> Self {
        let anonymous = Account::new(service.anonymous.clone(), Privilege::Call).into();
        let accounts = read_accounts(&service, &HashMap::new()).into();
        Self {
            service,
            anonymous,
            accounts,
        }
    }

    /// Finds the account of a request's token.
    /// The file is checked each time, so a revocation takes effect at once.
    fn account(&self, headers: &HeaderMap) -> Option<Arc<Account>> {
        let (scheme, secret) =
            headers::text(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        let mut accounts = lock(&self.accounts);
        if !accounts.stamps.are_current() {
            *accounts = read_accounts(&self.service, &accounts.by_digest);
        }
        accounts
            .by_digest
            .get(&tokens::digest(secret.trim()))
            .cloned()
    }

    fn pass(&self, request: &Request) -> Result<Pass, Refusal> {
        let account = match (
            self.account(request.headers()),
            self.service.settings.access,
        ) {
            (Some(account), _) => account,
            (None, Access::Open) => self.anonymous.clone(),
            (None, Access::ByToken) => {
                let error = Code::AuthRequired.because("The bearer token is missing or not valid.");
                return Err(Refusal(
                    StatusCode::UNAUTHORIZED,
                    error.command("token create NAME"),
                ));
            }
        };
        if content_length(request).is_some_and(|length| length > limits::MESSAGE_BYTES) {
            return Err(too_large());
        }
        let slot = account.requests.clone().try_acquire_owned().map_err(|_| {
            let error =
                Error::too_large("The load", limits::REQUESTS_IN_FLIGHT, "requests in flight");
            Refusal(StatusCode::TOO_MANY_REQUESTS, error)
        })?;
        let mut caller = account.caller.clone();
        if let Some(query) = request.uri().query() {
            let restriction = Restriction::from_query(query)
                .map_err(|error| Refusal(StatusCode::BAD_REQUEST, error))?;
            Arc::make_mut(&mut caller).restriction = restriction;
        }
        Ok(Pass {
            caller,
            privilege: account.privilege,
            quota: account.quota.clone(),
            trace: headers::text(request.headers(), headers::TRACE).and_then(checked_trace),
            _slot: slot.into(),
        })
    }
}

/// Reads the tokens. One that is `known` keeps what it has used of its share.
fn read_accounts(service: &Service, known: &HashMap<String, Arc<Account>>) -> Accounts {
    let paths = service.face.engine.paths();
    let stamps = Stamps::of([Tokens::path(paths)]);
    let stored = Tokens::read(paths)
        .inspect_err(|error| tracing::error!(%error, "no token is accepted"))
        .unwrap_or_default();
    let mut by_digest = HashMap::new();
    for token in stored.tokens {
        let mut account = Account::of_token(&token, &service.anonymous);
        if let Some(known) = known.get(&token.sha256) {
            account.requests = known.requests.clone();
            account.quota = known.quota.clone();
        }
        by_digest.insert(token.sha256, account.into());
    }
    Accounts { stamps, by_digest }
}

/// Lets a request through with a [`Pass`], or refuses it.
pub async fn admit(
    State(guard): State<Arc<Guard>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    addressing::check(&guard.service.settings, request.headers()).map_err(|reason| {
        let error = Code::AuthForbidden
            .because(reason)
            .advice("If the name is yours, give it to `toolspan serve --allowed-host`.");
        Refusal(StatusCode::FORBIDDEN, error)
    })?;
    if !PUBLIC_ROUTES.contains(&request.uri().path()) {
        let pass = guard.pass(&request)?;
        if let Some(connection) = request.extensions().get::<Connection>() {
            connection.delist();
        }
        request.extensions_mut().insert(pass);
    }
    Ok(next.run(request).await)
}

/// A request's body, read within the limits of size and time and its caller's quota.
pub struct Payload(pub Bytes);

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let pass: &Pass = request
            .extensions()
            .get()
            .expect("routes with a body are guarded");
        let quota = pass.quota.clone();
        // A chunked body can be counted only once it has arrived.
        let Some(length) = content_length(&request) else {
            let body = read_body(request.into_body(), 0).await?;
            return Ok(Self(reserve(&quota, body.len()).await?.fill(body)));
        };
        let room = reserve(&quota, length).await?;
        Ok(Self(
            room.fill(read_body(request.into_body(), length).await?),
        ))
    }
}

async fn reserve(quota: &Quota, size: usize) -> Result<Room, Refusal> {
    quota
        .reserve(size)
        .await
        .map_err(|error| Refusal(StatusCode::TOO_MANY_REQUESTS, error))
}

async fn read_body(body: Body, expected_length: usize) -> Result<Bytes, Refusal> {
    let mut chunks = Body::new(TimeoutBody::new(limits::HTTP_SILENCE, body)).into_data_stream();
    let mut whole = Vec::with_capacity(expected_length);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| {
            let error =
                Error::usage("The request's body did not arrive in full.").advice("Send it again.");
            Refusal(StatusCode::REQUEST_TIMEOUT, error)
        })?;
        if whole.len() + chunk.len() > limits::MESSAGE_BYTES {
            return Err(too_large());
        }
        whole.extend_from_slice(&chunk);
    }
    // The caller may have hung up while its request waited to be read, as it does if we stall.
    // This gives the connection a turn to notice, and to drop the request before it starts.
    // Yielding in place would not do, because hyper polls again without looking at the socket.
    let _ = tokio::spawn(tokio::task::yield_now()).await;
    Ok(whole.into())
}

fn content_length(request: &Request) -> Option<usize> {
    headers::text(request.headers(), header::CONTENT_LENGTH.as_str())?
        .parse()
        .ok()
}

fn too_large() -> Refusal {
    Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        Error::too_large("The request", limits::MESSAGE_BYTES, "bytes"),
    )
}
