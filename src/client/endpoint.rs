//! A server's address, and requests that carry its credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::web::{client, header};
use super::{Authorizer, Denied, Fault};
use crate::config::{Paths, Web, is_loopback};

#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    pub url: Url,
    pub headers: HeaderMap,
    pub authorizer: Option<Arc<Authorizer>>,
}

impl Endpoint {
    pub fn of_backend(
        web: &Web,
        env: &BTreeMap<String, String>,
        paths: &Paths,
    ) -> Result<Self, String> {
        let client = client(&web.url, env)?
            .redirect(same_origin())
            .build()
            .map_err(|error| error.to_string())?;
        let mut headers = HeaderMap::new();
        for (name, value) in &web.headers {
            let pair = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            let (name, value) = pair.ok_or_else(|| {
                format!("its header `{name}` has a character that HTTP does not allow")
            })?;
            headers.insert(name, value);
        }
        let authorizer = (!headers.contains_key(AUTHORIZATION)).then(|| {
            Arc::new(Authorizer::new(
                web,
                paths,
                client.clone(),
                is_loopback(&web.url),
            ))
        });
        Ok(Self {
            client,
            url: web.url.clone(),
            headers,
            authorizer,
        })
    }

    /// Sends with our credentials. A request is repeated only after a 401, with a newer token.
    pub async fn send(
        &self,
        request: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response, Fault> {
        let send = async |token: Option<&String>| {
            let request = request(&self.client).headers(self.headers.clone());
            token
                .into_iter()
                .fold(request, RequestBuilder::bearer_auth)
                .send()
                .await
                .map_err(Fault::of_http_error)
        };
        let Some(authorizer) = &self.authorizer else {
            let response = send(None).await?;
            return if is_refusal(&response) {
                Err(Fault::Refused(response.status().as_u16()))
            } else {
                Ok(response)
            };
        };
        let token = authorizer.token().await.map_err(denial)?;
        let mut response = send(token.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            match authorizer.renew(token, challenge(&response)).await {
                Ok(renewed) => response = send(Some(&renewed)).await?,
                Err(Denied::NeedsLogin) => {}
                Err(other) => return Err(denial(other)),
            }
        }
        match (response.status(), challenge(&response)) {
            (StatusCode::FORBIDDEN, None) => Err(Fault::Refused(403)),
            (_, challenge) if is_refusal(&response) => {
                authorizer.remember_challenge(challenge).await;
                Err(Fault::NeedsLogin)
            }
            _ => Ok(response),
        }
    }
}

/// Follows only a redirect that repeats the request at the same origin, as for a missing slash.
fn same_origin() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let repeats = matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        let stays = attempt.previous().len() < 5
            && attempt.previous()[0].origin() == attempt.url().origin();
        if repeats && stays {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

fn denial(denied: Denied) -> Fault {
    match denied {
        Denied::NeedsLogin => Fault::NeedsLogin,
        Denied::Failed(cause) => Fault::Unreachable(format!("no token could be obtained: {cause}")),
    }
}

fn is_refusal(response: &Response) -> bool {
    matches!(
        response.status(),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
    )
}

fn challenge(response: &Response) -> Option<String> {
    header(response, WWW_AUTHENTICATE.as_str()).map(Into::into)
}
