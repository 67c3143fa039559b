//! What each of a remote's answers means, and what it says about a call's delivery.

use reqwest::StatusCode;

use super::{Response, Rest};
use crate::api::{Code, Delivery, Error, Next, Result};
use crate::json::Object;
use crate::remote::login_advice;
use crate::text;

impl Rest {
    /// Nothing means that the route does not exist.
    pub(super) fn interpret(&self, response: Response) -> Result<Option<Object>> {
        let status = response.status;
        let body = match (status.as_u16(), response.body) {
            (200..300, Some(body)) => return Ok(Some(body)),
            (404, None) | (405, _) => return Ok(None),
            (_, body) => body.unwrap_or_default(),
        };
        let nested = body.object("error").unwrap_or_default();
        let said = body
            .text("error_description")
            .or(body.text("error"))
            .or(nested.text("message"))
            .or(body.text("message"));
        let message = said.map_or_else(
            || format!("The remote answered HTTP {}.", status.as_u16()),
            |said| text::clip(&said, 4000).into(),
        );
        // 1MCP answers a wrong token with 500.
        let is_wrong_token = self.target.record.token.is_some()
            && body.text("error").as_deref() == Some("server_error");
        let (status, message) = if is_wrong_token {
            (401, "it refused ours.".into())
        } else {
            (status.as_u16(), message)
        };
        let error = match status {
            401 => {
                return Err(login_advice(
                    Code::AuthRequired.because(format!(
                        "{} needs a valid token: {message}",
                        self.target.base()
                    )),
                    &self.target.origin,
                ));
            }
            _ if let Some(own) = body
                .clone()
                .with("message", message.as_str())
                .to_json()
                .decode::<Error>() =>
            {
                return Err(own);
            }
            403 => {
                return Err(login_advice(
                    Code::AuthForbidden.because(message),
                    &self.target.origin,
                ));
            }
            400 => {
                return Err(Error::usage(message)
                    .advice("Check the selector and the arguments against the remote's own."));
            }
            404 if message.starts_with("Server") => Code::ServerNotFound.because(message),
            404 if message.starts_with("Tool") => Code::ToolNotFound.because(message),
            502 if message.starts_with("Upstream error") => Code::BackendError.because(message),
            503 if message.starts_with("Server") || message.starts_with("Tool inventory") => {
                Code::ServerUnavailable.because(message)
            }
            _ => Code::TransportError.because(message),
        };
        Err(error.next(Next::ListServers))
    }
}

/// A proxy may answer in the 500s after it has passed the call on, so only the runtime's own words count.
pub fn delivery_of(status: StatusCode, error: &Error) -> Delivery {
    let lost_its_backend = ["-32000", "-32001"]
        .iter()
        .any(|code| error.message.contains(code));
    match error.code {
        Code::ServerNotFound
        | Code::ToolNotFound
        | Code::ServerUnavailable
        | Code::ValidationOptions => Delivery::NotSent,
        Code::BackendError if !lost_its_backend => Delivery::Answered,
        _ if is_refusal(status) => Delivery::NotSent,
        _ => Delivery::Unknown,
    }
}

pub fn is_refusal(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 429)
}
