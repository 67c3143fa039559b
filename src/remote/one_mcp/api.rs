//! Single requests to 1MCP's `/api/v1`, and what its responses mean.

use std::sync::Arc;

use reqwest::RequestBuilder;

use super::ProjectProof;
use crate::api::{Code, Delivery, Error, Next, Result};
use crate::client::{Failure, Response};
use crate::json::{Json, Object};
use crate::jsonrpc::headers;
use crate::remote::RemoteCall;
use crate::remote::rest::{HttpResponse, Rest};

pub struct Api {
    pub rest: Arc<Rest>,
    /// The project, for a 1MCP on this machine. Without it, templates cannot be used.
    pub proof: Option<Arc<ProjectProof>>,
}

impl Api {
    /// Makes a query. Returns `None` if the route does not exist.
    pub async fn get(&self, route: &str, query: &[(&str, &str)]) -> Result<Option<Object>> {
        let mut request = self.request(route, None).await?.query(query);
        if let Some(proof) = &self.proof {
            request = request.query(&proof.query());
        }
        let response = self.rest.send(request).await?;
        // An ordinary MCP endpoint answers an unknown path in all sorts of ways.
        let is_refusal = matches!(response.status.as_u16(), 401 | 403 | 429);
        let is_foreign =
            self.rest.identity().await?.is_none() && !is_refusal && !looks_like_1mcp(&response);
        if is_foreign || response.is_missing_route() {
            return Ok(None);
        }
        match response.success() {
            Some(body) => Ok(Some(body.clone())),
            None => Err(self.error_in(&response)),
        }
    }

    pub async fn invoke(&self, call: &RemoteCall<'_>) -> Result<Response, Failure> {
        let mut body = call.tool_and_args();
        if let Some(proof) = &self.proof {
            body.set("_meta", proof.meta());
        }
        let request = self
            .request("tool-invocations", Some(body.into()))
            .await
            .map_err(Failure::not_sent)?;
        let classify = |response: &HttpResponse| {
            let error = self.error_in(response);
            let delivery = delivery_of(&error);
            (error, delivery)
        };
        self.rest
            .send_call(call, request, call.timeout(), classify)
            .await
    }

    async fn request(&self, route: &str, body: Option<Json>) -> Result<RequestBuilder> {
        let mut request = self.rest.api(route, body).await?;
        if let Some(proof) = &self.proof {
            request = request.header(headers::SESSION, &proof.session_id);
        }
        Ok(request)
    }

    /// 1MCP's errors have no codes, so they are told apart by how their messages begin.
    fn error_in(&self, response: &HttpResponse) -> Error {
        let body = response.body.clone().unwrap_or_default();
        // It answers a wrong token with 500.
        if self.rest.target.record.token.is_some()
            && body.text("error").as_deref() == Some("server_error")
        {
            return self.rest.needs_token("it refused ours.");
        }
        let error = self.rest.error_in(response);
        if error.code != Code::TransportError || body.get("code").is_some() {
            return error;
        }
        let begins = |words: &str| error.message.starts_with(words);
        let code = match response.status.as_u16() {
            404 if begins("Server") => Code::ServerNotFound,
            404 if begins("Tool") => Code::ToolNotFound,
            502 if begins("Upstream error") => Code::BackendError,
            503 if begins("Server") || begins("Tool inventory") => Code::ServerUnavailable,
            _ => Code::TransportError,
        };
        code.because(error.message).next(Next::ListServers)
    }
}

fn looks_like_1mcp(response: &HttpResponse) -> bool {
    let Some(body) = &response.body else {
        return false;
    };
    let error = body.text("error").unwrap_or_default();
    body.get("kind").is_some()
        || body.get("tools").is_some()
        || error.starts_with("Server ")
        || error.starts_with("Tool ")
}

/// 1MCP never says whether it passed a call on, so a failed one may always have run.
fn delivery_of(error: &Error) -> Delivery {
    // These two codes mean that 1MCP lost its backend, and not that the backend answered.
    let lost_its_backend = ["-32000", "-32001"]
        .iter()
        .any(|code| error.message.contains(code));
    match error.delivery {
        // A toolspan without an identity is reached this way too, and does say.
        Some(delivery) => delivery,
        None if error.code == Code::BackendError && !lost_its_backend => Delivery::Answered,
        None => Delivery::Unknown,
    }
}
