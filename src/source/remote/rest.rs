//! A remote's identity and REST routes, and what each of their answers means.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;

use super::context::Context;
use super::target::{Origin, Target};
use crate::model::{
    Call, CallOptions, Caller, Code, Delivery, Error, Json, Object, Report, Request, Result, Scope, limits, lock, text,
};
use crate::transport::web::{self, Endpoint};
use crate::transport::{Fault, headers};

pub const IDENTITY_ROUTE: &str = "/.well-known/1mcp/runtime-identity";
const QUERY_TIME: Duration = Duration::from_secs(30);
/// A long-lived stdio face checks again this often that the same runtime is answering.
const IDENTITY_AGE: Duration = Duration::from_secs(5);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub runtime_scope_id: String,
    pub external_url: String,
    pub runtime_version: String,
    product: Option<String>,
}

impl Identity {
    pub fn is_toolspan(&self) -> bool {
        self.product.as_deref() == Some("toolspan")
    }
}

pub struct Rest {
    pub target: Target,
    pub context: Option<Context>,
    pub scope: Scope,
    client: reqwest::Client,
    identity: Mutex<Option<(Instant, Option<Identity>)>>,
}

pub struct Response {
    pub status: StatusCode,
    /// Absent when the body is no JSON object, as when a route does not exist.
    pub body: Option<Object>,
}

impl Rest {
    pub fn new(target: Target, caller: &Caller, scope: &Scope, context: Option<Context>) -> Result<Self> {
        let mut client =
            web::client(&target.url, &caller.env).map_err(Error::failed)?.redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &target.record.ca_file {
            let unreadable = |cause| {
                Code::TargetCaFileUnreadable.because(format!("The CA file {} cannot be used: {cause}.", file.display()))
            };
            client = client
                .tls_certs_merge(web::certificates(file).map_err(|cause| {
                    unreadable(cause).advice("Add the target again, with --replace and --ca-file.")
                })?);
        }
        Ok(Self {
            client: client.build().map_err(Error::failed)?,
            target,
            context,
            scope: scope.clone(),
            identity: Mutex::default(),
        })
    }

    /// Who answers at the address, or nothing for an endpoint without an identity.
    /// Every request that carries a credential comes after this has passed.
    pub async fn identity(&self) -> Result<Option<Identity>> {
        if let Some((_, identity)) = lock(&self.identity).as_ref().filter(|(at, _)| at.elapsed() < IDENTITY_AGE) {
            return Ok(identity.clone());
        }
        let mut identity = self.fetch_identity(self.target.base()).await?;
        let origin = self.target.url.origin().ascii_serialization();
        if identity.is_none() && origin != self.target.base() {
            identity = self.fetch_identity(&origin).await?;
        }
        let (expected, found) =
            (&self.target.record.runtime_scope_id, identity.as_ref().map(|identity| &identity.runtime_scope_id));
        if expected.is_some() && expected.as_ref() != found {
            let error = Code::IdentityRuntimeScopeMismatch.because(format!(
                "Another runtime than before answers at {}. No credential was sent.",
                self.target.base()
            ));
            return Err(match &self.target.origin {
                Origin::Context(name) => error.advice(format!(
                    "If that is expected, run `toolspan target add {name} {} --replace` and log in again.",
                    self.target.base()
                )),
                _ => error.command("auth logout"),
            });
        }
        *lock(&self.identity) = Some((Instant::now(), identity.clone()));
        Ok(identity)
    }

    async fn fetch_identity(&self, base: &str) -> Result<Option<Identity>> {
        let code =
            if self.target.origin == Origin::Discovered { Code::RuntimeProbeFailed } else { Code::IdentityUnreachable };
        let unreachable = |cause: String| {
            code.because(format!("The runtime at {base} {cause}.")).advice("Check that it is running, and the address. For a private certificate, use `toolspan target add --ca-file`.")
        };
        let request = self.client.get(format!("{base}{IDENTITY_ROUTE}")).timeout(Duration::from_secs(5));
        let response = send(request, 128 << 10).await.map_err(|fault| unreachable(fault.to_string()))?;
        match response.body.filter(|body| response.status.is_success() && body.get("identityProtocolVersion").is_some())
        {
            Some(body) => {
                let identity =
                    body.to_json().decode::<Identity>().filter(|identity| !identity.runtime_scope_id.is_empty());
                identity.map(Some).ok_or_else(|| {
                    Code::IdentityInvalid
                        .because(format!("The identity at {base} is malformed."))
                        .advice("Check the address.")
                })
            }
            None if response.status.is_server_error() => {
                Err(unreachable(format!("answered HTTP {}", response.status.as_u16())))
            }
            None => Ok(None),
        }
    }

    pub async fn endpoint(&self, url: url::Url) -> Result<Endpoint> {
        self.identity().await?;
        let bearer =
            self.target.record.token.iter().filter_map(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        Ok(Endpoint {
            client: self.client.clone(),
            url,
            headers: bearer.map(|value| (AUTHORIZATION, value)).collect::<HeaderMap>(),
            authorizer: None,
        })
    }

    /// A request to `path` under the base, with a JSON body if one is given.
    pub async fn request(&self, path: &str, body: Option<Json>, bearer: Option<&String>) -> Result<RequestBuilder> {
        self.identity().await?;
        let url = format!("{}/{path}", self.target.base());
        let request = match body {
            Some(body) => self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.bytes()),
            None => self.client.get(url),
        };
        Ok(bearer
            .into_iter()
            .fold(request, RequestBuilder::bearer_auth)
            .header("accept", "application/json")
            .timeout(QUERY_TIME))
    }

    async fn api(&self, route: &str, body: Option<Json>) -> Result<RequestBuilder> {
        let request = self
            .request(&format!("api/v1/{route}"), body, self.target.record.token.as_ref())
            .await?
            .query(&self.scope.parameters().collect::<Vec<_>>());
        Ok(self.context.iter().fold(request, |request, context| request.header(headers::SESSION, &context.session_id)))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        send(request, limits::MESSAGE_BYTES).await.map_err(|fault| self.explain(fault))
    }

    pub fn explain(&self, fault: Fault) -> Error {
        let error = fault.into_error(self.target.base(), str::to_owned);
        match error.code {
            Code::AuthRequired => super::login_advice(error, &self.target.origin),
            Code::RequestTimeout | Code::LimitExceeded => error,
            _ => error.advice("Check the remote's own log."),
        }
    }

    /// Nothing means that the route does not exist.
    pub async fn get(&self, route: &str, query: &[(&str, &str)]) -> Result<Option<Object>> {
        let context = self.context.as_ref().map(Context::query).unwrap_or_default();
        let response = self.send(self.api(route, None).await?.query(query).query(&context)).await;
        let response = response.map_err(|error| Error { delivery: None, ..error })?;
        // A plain MCP endpoint answers an unknown path in all sorts of ways, none of which has run anything.
        let is_ours = |body: &Object| {
            body.get("kind").or(body.get("tools")).is_some()
                || body.text("error").is_some_and(|error| error.starts_with("Server ") || error.starts_with("Tool "))
        };
        if self.identity().await?.is_none()
            && !is_refusal(response.status)
            && !response.body.as_ref().is_some_and(is_ours)
        {
            return Ok(None);
        }
        self.interpret(response)
    }

    /// The token that a 1MCP on this machine hands to any local user.
    pub async fn local_token(&self) -> Result<Option<String>> {
        if !web::is_loopback(&self.target.url) || self.identity().await?.is_none_or(|identity| identity.is_toolspan()) {
            return Ok(None);
        }
        let response =
            self.send(self.request("api/auth/cli-token", Some(Object::default().into()), None).await?).await?;
        Ok(response.body.and_then(|body| body.text("token").map(Into::into)))
    }

    pub async fn query(&self, request: &Request) -> Result<Option<Report>> {
        let sending = self.api("query", Some(Json::of(request))).await?.timeout(QUERY_TIME * 3);
        let response = self.send(sending).await.map_err(|error| Error { delivery: None, ..error })?;
        self.interpret(response)?.map(|body| super::gateway::report_in(body.to_json().as_str())).transpose()
    }

    /// Nothing means that the route does not exist, which is the only case that may fall back.
    pub async fn invoke(
        &self,
        call: &Call,
        arguments: &Json,
        options: &CallOptions,
        patience: Duration,
    ) -> Result<Option<Object>> {
        let identity = self.identity().await?;
        // 1MCP's route refuses a tool with a slash in its name.
        let is_unspeakable = call.tool.tool.contains('/') && !identity.as_ref().is_some_and(Identity::is_toolspan);
        if is_unspeakable || (identity.is_none() && self.get("inspect", &[]).await?.is_none()) {
            return Ok(None);
        }
        // A toolspan times the call itself, and lets progress extend it.
        let (body, patience) = match identity.is_some_and(|identity| identity.is_toolspan()) {
            true => (Json::of(options).object().unwrap_or_default(), Duration::from_secs(24 * 3600)),
            false => (Object::default(), patience),
        };
        let body = body.with("tool", call.tool.to_string().as_str()).with("args", arguments.clone());
        let body = self.context.iter().fold(body, |body, context| body.with("_meta", context.meta()));
        let request = self.api("tool-invocations", Some(body.into())).await?.timeout(Duration::from_secs(25 * 3600));
        let request = call.trace.iter().fold(request, |request, trace| request.header("traceparent", trace));
        let response = tokio::time::timeout(patience, self.send(request))
            .await
            .map_err(|_| self.explain(Fault::TimedOut(patience)))??;
        let status = response.status;
        self.interpret(response)
            .map_err(|error| Error { delivery: error.delivery.or(Some(delivery_of(status, &error))), ..error })
    }

    fn interpret(&self, response: Response) -> Result<Option<Object>> {
        let status = response.status;
        let body = match (status.as_u16(), response.body) {
            (200..300, Some(body)) => return Ok(Some(body)),
            (404, None) | (405, _) => return Ok(None),
            (_, body) => body.unwrap_or_default(),
        };
        let nested = body.object("error").unwrap_or_default();
        let said =
            body.text("error_description").or(body.text("error")).or(nested.text("message")).or(body.text("message"));
        let message = said.map_or_else(
            || format!("The remote answered HTTP {}.", status.as_u16()),
            |said| text::clip(&said, 4000).into(),
        );
        // 1MCP answers a wrong token with 500.
        let is_wrong_token =
            self.target.record.token.is_some() && body.text("error").as_deref() == Some("server_error");
        let error = match if is_wrong_token { 401 } else { status.as_u16() } {
            401 => {
                return Err(super::login_advice(
                    Code::AuthRequired.because(format!("{} needs a valid token: {message}", self.target.base())),
                    &self.target.origin,
                ));
            }
            _ if let Some(own) = body.clone().with("message", message.as_str()).to_json().decode::<Error>() => {
                return Err(own);
            }
            403 => return Err(super::login_advice(Code::AuthForbidden.because(message), &self.target.origin)),
            400 => Error::usage(message),
            404 if message.starts_with("Server") => Code::ServerNotFound.because(message),
            404 if message.starts_with("Tool") => Code::ToolNotFound.because(message),
            502 if message.starts_with("Upstream error") => Code::BackendError.because(message),
            503 if message.starts_with("Server") || message.starts_with("Tool inventory") => {
                Code::ServerUnavailable.because(message)
            }
            _ => Code::TransportError.because(message),
        };
        Err(error.next(crate::model::Next::ListServers))
    }
}

/// A proxy may answer in the 500s after it has passed the call on, so only the runtime's own words count.
fn delivery_of(status: StatusCode, error: &Error) -> Delivery {
    let lost_its_backend = ["-32000", "-32001"].iter().any(|code| error.message.contains(code));
    match error.code {
        Code::ServerNotFound | Code::ToolNotFound | Code::ServerUnavailable | Code::ValidationOptions => {
            Delivery::NotSent
        }
        Code::BackendError if !lost_its_backend => Delivery::Answered,
        _ if is_refusal(status) => Delivery::NotSent,
        _ => Delivery::Unknown,
    }
}

fn is_refusal(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 429)
}

async fn send(request: RequestBuilder, limit: usize) -> Result<Response, Fault> {
    let response = request.send().await.map_err(Fault::of_http_error)?;
    let status = response.status();
    // A plain endpoint may answer any GET with a stream that never ends.
    let body = if web::is_event_stream(&response) { Default::default() } else { web::body(response, limit).await? };
    Ok(Response { status, body: Object::parse(body) })
}
