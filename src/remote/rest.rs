//! A remote's REST routes.

mod answers;
mod identity;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use answers::{delivery_of, is_refusal};
pub use identity::IDENTITY_ROUTE;
use identity::Identity;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};

use super::QUERY_TIME;
use super::context::ProjectProof;
use crate::api::{
    Call, CallOptions, Code, Environment, Error, Report, Request, Restriction, Result,
};
use crate::client::{Endpoint, Fault, web};
use crate::config::is_loopback;
use crate::config::targets::Target;
use crate::json::{Json, Object};
use crate::jsonrpc::headers;
use crate::limits;

pub struct Rest {
    pub target: Target,
    pub context: Option<ProjectProof>,
    pub restriction: Restriction,
    client: reqwest::Client,
    identity: Mutex<Option<(Instant, Option<Identity>)>>,
}

pub struct Response {
    pub status: StatusCode,
    /// Absent when the body is no JSON object, as when a route does not exist.
    pub body: Option<Object>,
}

impl Rest {
    pub fn new(
        target: Target,
        environment: &Environment,
        restriction: &Restriction,
        context: Option<ProjectProof>,
    ) -> Result<Self> {
        let mut client = web::client(&target.url, &environment.variables)
            .map_err(Error::failed)?
            .redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &target.record.ca_file {
            let unreadable = |cause| {
                Code::TargetCaFileUnreadable.because(format!(
                    "The CA file {} cannot be used: {cause}.",
                    file.display()
                ))
            };
            client = client.tls_certs_merge(web::certificates(file).map_err(|cause| {
                unreadable(cause).advice("Add the target again, with --replace and --ca-file.")
            })?);
        }
        Ok(Self {
            client: client.build().map_err(Error::failed)?,
            target,
            context,
            restriction: restriction.clone(),
            identity: Mutex::default(),
        })
    }

    pub async fn endpoint(&self, url: url::Url) -> Result<Endpoint> {
        self.identity().await?;
        let bearer = self
            .target
            .record
            .token
            .iter()
            .filter_map(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        Ok(Endpoint {
            client: self.client.clone(),
            url,
            headers: bearer
                .map(|value| (AUTHORIZATION, value))
                .collect::<HeaderMap>(),
            authorizer: None,
        })
    }

    /// A request to `path` under the base, with a JSON body if one is given.
    pub async fn request(
        &self,
        path: &str,
        body: Option<Json>,
        bearer: Option<&String>,
    ) -> Result<RequestBuilder> {
        self.identity().await?;
        let url = format!("{}/{path}", self.target.base());
        let request = match body {
            Some(body) => self
                .client
                .post(url)
                .header(CONTENT_TYPE, "application/json")
                .body(body.bytes()),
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
            .request(
                &format!("api/v1/{route}"),
                body,
                self.target.record.token.as_ref(),
            )
            .await?
            .query(&self.restriction.parameters().collect::<Vec<_>>());
        Ok(self.context.iter().fold(request, |request, context| {
            request.header(headers::SESSION, &context.session_id)
        }))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        send(request, limits::MESSAGE_BYTES)
            .await
            .map_err(|fault| self.explain(fault))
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
        let context = self
            .context
            .as_ref()
            .map(ProjectProof::query)
            .unwrap_or_default();
        let response = self
            .send(self.api(route, None).await?.query(query).query(&context))
            .await;
        let response = response.map_err(Error::of_query)?;
        // A plain MCP endpoint answers an unknown path in all sorts of ways, none of which has run anything.
        let is_ours = |body: &Object| {
            body.get("kind").or(body.get("tools")).is_some()
                || body
                    .text("error")
                    .is_some_and(|error| error.starts_with("Server ") || error.starts_with("Tool "))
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
        if !is_loopback(&self.target.url)
            || self
                .identity()
                .await?
                .is_none_or(|identity| identity.is_toolspan())
        {
            return Ok(None);
        }
        let response = self
            .send(
                self.request("api/auth/cli-token", Some(Object::default().into()), None)
                    .await?,
            )
            .await?;
        Ok(response
            .body
            .and_then(|body| body.text("token").map(Into::into)))
    }

    pub async fn query(&self, request: &Request) -> Result<Option<Report>> {
        let sending = self
            .api("query", Some(Json::of(request)))
            .await?
            .timeout(QUERY_TIME * 3);
        let response = self.send(sending).await.map_err(Error::of_query)?;
        self.interpret(response)?
            .map(|body| super::gateway::report_in(body.to_json().as_str()))
            .transpose()
    }

    /// Nothing means that the route does not exist, which is the only case that may fall back.
    pub async fn invoke(
        &self,
        call: &Call,
        arguments: &Json,
        options: &CallOptions,
        timeout: Duration,
    ) -> Result<Option<Object>> {
        let identity = self.identity().await?;
        // 1MCP's route refuses a tool with a slash in its name.
        let is_unspeakable =
            call.tool.tool.contains('/') && !identity.as_ref().is_some_and(Identity::is_toolspan);
        if is_unspeakable || (identity.is_none() && self.get("inspect", &[]).await?.is_none()) {
            return Ok(None);
        }
        // A toolspan times the call itself, and lets progress extend it.
        let (body, timeout) = match identity.is_some_and(|identity| identity.is_toolspan()) {
            true => (Object::of(options), Duration::from_secs(24 * 3600)),
            false => (Object::default(), timeout),
        };
        let body = body
            .with("tool", call.tool.to_string().as_str())
            .with("args", arguments.clone());
        let body = self
            .context
            .iter()
            .fold(body, |body, context| body.with("_meta", context.meta()));
        let request = self
            .api("tool-invocations", Some(body.into()))
            .await?
            .timeout(Duration::from_secs(25 * 3600));
        let request = call.trace.iter().fold(request, |request, trace| {
            request.header(headers::TRACE, trace)
        });
        let response = tokio::time::timeout(timeout, self.send(request))
            .await
            .map_err(|_| self.explain(Fault::TimedOut(timeout)))??;
        let status = response.status;
        self.interpret(response).map_err(|error| {
            let delivery = delivery_of(status, &error);
            error.or_delivered(delivery)
        })
    }
}

async fn send(request: RequestBuilder, limit: usize) -> Result<Response, Fault> {
    let response = request.send().await.map_err(Fault::of_http_error)?;
    let status = response.status();
    // A plain endpoint may answer any GET with a stream that never ends.
    let body = if web::is_event_stream(&response) {
        Default::default()
    } else {
        web::body(response, limit).await?
    };
    Ok(Response {
        status,
        body: Object::parse(body),
    })
}
