//! A server's address, and requests that carry its credentials.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use reqwest::header::{
    AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::web::{client, header};
use super::{Authorizer, Denied, Fault};
use crate::config::{Paths, Web};
use crate::sync::lock;

const MOST_REDIRECTS: usize = 5;

/// What HTTP must know about a message besides its text.
#[derive(Default)]
pub struct Post {
    pub id: Option<i64>,
    pub method: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Post {
    pub fn repeat(&self) -> Repeat {
        if self.method.as_deref() == Some("tools/call") {
            Repeat::Never
        } else {
            Repeat::Allowed
        }
    }
}

/// Whether a request may be sent again after a redirect, or with a newer token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Allowed,
    Never,
}

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    /// Where requests go. A redirect moves it, so that a call never needs one.
    url: Arc<Mutex<Url>>,
    headers: HeaderMap,
    pub authorizer: Option<Arc<Authorizer>>,
}

impl Endpoint {
    /// An endpoint without OAuth. `client` must follow no redirects by itself.
    pub fn new(client: Client, url: Url, headers: HeaderMap) -> Self {
        Self {
            client,
            url: Arc::new(url.into()),
            headers,
            authorizer: None,
        }
    }

    /// Loads certificates, so call it off the event loop.
    pub fn of_backend(
        web: &Web,
        variables: &BTreeMap<String, String>,
        paths: &Paths,
    ) -> Result<Self, String> {
        let client = client(&web.url, variables)?.redirect(redirect::Policy::none());
        let client = client.build().map_err(|error| error.to_string())?;
        let mut headers = HeaderMap::new();
        for (name, value) in &web.headers {
            let (Ok(key), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                return Err(format!(
                    "its header `{name}` has a character that HTTP does not allow"
                ));
            };
            headers.insert(key, value);
        }
        let mut endpoint = Self::new(client.clone(), web.url.clone(), headers);
        if !endpoint.headers.contains_key(AUTHORIZATION) {
            endpoint.authorizer = Some(Arc::new(Authorizer::new(web, paths, client)));
        }
        Ok(endpoint)
    }

    /// Resolves an address that the server gave. Returns `None` for one at another origin,
    /// because our credentials must not go there.
    pub fn resolve(&self, address: &str) -> Option<Url> {
        let own = lock(&self.url);
        own.join(address.trim())
            .ok()
            .filter(|url| url.origin() == own.origin())
    }

    /// The same server and credentials, at another of its addresses.
    pub fn at(&self, url: Url) -> Self {
        Self {
            url: Arc::new(url.into()),
            ..self.clone()
        }
    }

    pub fn has_token(&self) -> bool {
        self.held_token().is_some()
    }

    /// Whether a call can go out at once, with no token to be read or renewed first.
    pub fn is_token_current(&self) -> bool {
        self.authorizer
            .as_ref()
            .is_none_or(|authorizer| authorizer.is_current())
    }

    /// Sends the request that `build` makes, with our credentials.
    pub async fn send(
        &self,
        repeat: Repeat,
        build: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Fault> {
        let Some(authorizer) = &self.authorizer else {
            let response = self.send_with(None, repeat, &build).await?;
            if is_refusal(&response) {
                return Err(Fault::CredentialsRefused(response.status().as_u16()));
            }
            return Ok(response);
        };
        // A call must not wait here, since its permit could lapse meanwhile.
        let token = match repeat {
            Repeat::Allowed => authorizer.token().await.map_err(without_token)?,
            Repeat::Never => self.held_token(),
        };
        let mut response = self.send_with(token.as_ref(), repeat, &build).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            match (authorizer.renew(token, challenge(&response)).await, repeat) {
                (Err(Denied::NeedsLogin), _) => {}
                (_, Repeat::Never) => return Err(Fault::TokenRefused),
                (Ok(renewed), Repeat::Allowed) => {
                    response = self.send_with(Some(&renewed), repeat, &build).await?
                }
                (Err(denied), Repeat::Allowed) => return Err(without_token(denied)),
            }
        }
        if !is_refusal(&response) {
            return Ok(response);
        }
        let challenge = challenge(&response);
        if response.status() == StatusCode::FORBIDDEN && challenge.is_none() {
            return Err(Fault::CredentialsRefused(403));
        }
        authorizer.remember_challenge(challenge).await;
        Err(Fault::NeedsLogin)
    }

    /// Sends with one token. A redirect is remembered, and followed if `repeat` allows that.
    async fn send_with(
        &self,
        token: Option<&String>,
        repeat: Repeat,
        build: &impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Fault> {
        let mut redirects = 0;
        loop {
            let url = lock(&self.url).clone();
            let mut request = build(&self.client, url).headers(self.headers.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(Fault::of_http_error)?;
            let Some(moved_to) = self.redirect_in(&response) else {
                return Ok(response);
            };
            *lock(&self.url) = moved_to;
            redirects += 1;
            if repeat == Repeat::Never || redirects > MOST_REDIRECTS {
                return Ok(response);
            }
        }
    }

    /// Only a redirect that keeps the method and the origin counts, as one for a missing slash
    /// does.
    fn redirect_in(&self, response: &Response) -> Option<Url> {
        if !matches!(
            response.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) {
            return None;
        }
        self.resolve(header(response, LOCATION.as_str())?)
    }

    fn held_token(&self) -> Option<String> {
        self.authorizer.as_ref()?.held_token()
    }
}

fn without_token(denied: Denied) -> Fault {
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
