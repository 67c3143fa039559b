//! The ways in which a request to a server fails, and what each says about delivery.

use std::fmt;
use std::time::Duration;

use crate::api::{Code, Delivery, Error, Next};
use crate::json::Json;
use crate::text;

#[derive(Clone, Debug)]
pub enum Fault {
    /// No byte of the request left.
    Unreachable(String),
    /// The server has forgotten our session, and so turned the request away.
    SessionExpired,
    NeedsLogin,
    /// It refused the credentials that the config gave.
    Refused(u16),
    Status(u16),
    Broken(String),
    TimedOut(Duration),
    TooLarge(usize),
    Unreadable(&'static str),
    Rpc {
        code: i64,
        message: String,
    },
}

impl Fault {
    pub fn of_rpc_error(error: &Json) -> Self {
        let fields = error.object().unwrap_or_default();
        let message = fields.text("message").unwrap_or(error.as_str().into());
        let data = fields
            .get("data")
            .filter(|data| !data.is_null())
            .map(|data| format!(" {data}"))
            .unwrap_or_default();
        Self::Rpc {
            code: fields.get("code").and_then(Json::decode).unwrap_or(0),
            message: format!("{message}{data}"),
        }
    }

    /// The cause without the URL, which may hold a key.
    pub fn of_http_error(error: reqwest::Error) -> Self {
        let is_unsent = error.is_connect() || error.is_builder();
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if is_unsent {
            Self::Unreachable(cause)
        } else {
            Self::Broken(cause)
        }
    }

    pub fn delivery(&self) -> Delivery {
        match self {
            Self::Unreachable(_) | Self::SessionExpired | Self::NeedsLogin | Self::Refused(_) => {
                Delivery::NotSent
            }
            Self::Status(_) | Self::Broken(_) | Self::TimedOut(_) => Delivery::Unknown,
            Self::TooLarge(_) | Self::Unreadable(_) | Self::Rpc { .. } => Delivery::Answered,
        }
    }

    /// `mask` removes secrets, and comes before the cut so that no half of one is left.
    pub fn into_error(self, server: &str, mask: impl Fn(&str) -> String) -> Error {
        let (code, next) = match self {
            Self::NeedsLogin => (Code::ServerAwaitingOauth, Next::Login(server.into())),
            Self::Refused(_) => {
                (Code::AuthRequired, Next::Advice("Check the credentials that are configured for it.".into()))
            }
            Self::TimedOut(_) => (
                Code::RequestTimeout,
                Next::Advice(
                    "Check whether it took effect. To allow longer, raise the timeout or the server's requestTimeout."
                        .into(),
                ),
            ),
            Self::TooLarge(_) => {
                (Code::LimitExceeded, Next::Advice("Ask for less, or raise maxMessageBytes in the config.".into()))
            }
            Self::Rpc { .. } | Self::Unreadable(_) => (Code::BackendError, Next::Logs(server.into())),
            _ => (Code::TransportError, Next::Logs(server.into())),
        };
        let cause = mask(&self.to_string());
        code.because(format!("Server `{server}` {}", text::clip(&cause, 4000)))
            .next(next)
            .delivered(self.delivery())
    }
}

/// Continues a sentence that begins with the server.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "cannot be reached: {cause}"),
            Self::SessionExpired => write!(f, "has ended its session"),
            Self::NeedsLogin => write!(f, "asks for authorization"),
            Self::Refused(status) => write!(f, "refused our credentials (HTTP {status})"),
            Self::Status(status) => write!(f, "answered HTTP {status}"),
            Self::Broken(cause) => write!(f, "broke off: {cause}"),
            Self::TimedOut(limit) => write!(f, "did not answer within {} ms", limit.as_millis()),
            Self::TooLarge(limit) => write!(
                f,
                "sent more than the limit of {limit} bytes for one message"
            ),
            Self::Unreadable(reason) => write!(f, "sent an answer that cannot be read: {reason}"),
            Self::Rpc { code, message } => write!(f, "answered with error {code}: {message}"),
        }
    }
}

impl std::error::Error for Fault {}
