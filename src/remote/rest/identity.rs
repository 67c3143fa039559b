//! Who answers at an address. Every request that carries a credential comes after this check.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::{Rest, send};
use crate::api::{Code, Result};
use crate::config::targets::Origin;
use crate::sync::lock;

pub const IDENTITY_ROUTE: &str = "/.well-known/1mcp/runtime-identity";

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

impl Rest {
    /// Nothing, for an endpoint without an identity.
    pub async fn identity(&self) -> Result<Option<Identity>> {
        if let Some((_, identity)) = lock(&self.identity)
            .as_ref()
            .filter(|(at, _)| at.elapsed() < IDENTITY_AGE)
        {
            return Ok(identity.clone());
        }
        let mut identity = self.fetch_identity(self.target.base()).await?;
        let origin = self.target.url.origin().ascii_serialization();
        if identity.is_none() && origin != self.target.base() {
            identity = self.fetch_identity(&origin).await?;
        }
        let (expected, found) = (
            &self.target.record.runtime_scope_id,
            identity.as_ref().map(|identity| &identity.runtime_scope_id),
        );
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
        let code = if self.target.origin == Origin::Discovered {
            Code::RuntimeProbeFailed
        } else {
            Code::IdentityUnreachable
        };
        let unreachable = |cause: String| {
            code.because(format!("The runtime at {base} {cause}.")).advice("Check that it is running, and the address. For a private certificate, use `toolspan target add --ca-file`.")
        };
        let request = self
            .client
            .get(format!("{base}{IDENTITY_ROUTE}"))
            .timeout(Duration::from_secs(5));
        let response = send(request, 128 << 10)
            .await
            .map_err(|fault| unreachable(fault.to_string()))?;
        match response.body.filter(|body| {
            response.status.is_success() && body.get("identityProtocolVersion").is_some()
        }) {
            Some(body) => {
                let identity = body
                    .to_json()
                    .decode::<Identity>()
                    .filter(|identity| !identity.runtime_scope_id.is_empty());
                identity.map(Some).ok_or_else(|| {
                    Code::IdentityInvalid
                        .because(format!("The identity at {base} is malformed."))
                        .advice("Check the address.")
                })
            }
            None if response.status.is_server_error() => Err(unreachable(format!(
                "answered HTTP {}",
                response.status.as_u16()
            ))),
            None => Ok(None),
        }
    }
}
