//! HTTP clients, and requests that carry a server's credentials.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::Fault;
use crate::auth::{Authorizer, Denied};
use crate::config::{Paths, Web};

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A client for `url` under a caller's proxy and CA settings, which need not be this process's.
pub fn client(url: &Url, env: &BTreeMap<String, String>) -> Result<ClientBuilder, String> {
    let setting = |name: &str| {
        [name.to_lowercase(), name.into()].iter().find_map(|name| env.get(name)).filter(|value| !value.is_empty())
    };
    let mut builder = Client::builder()
        .user_agent(concat!("toolspan/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .no_proxy();
    let scheme_proxy = if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    if let Some(proxy) = setting(scheme_proxy).or(setting("ALL_PROXY")).filter(|_| !is_loopback(url)) {
        let proxy = Proxy::all(proxy).map_err(|_| format!("{scheme_proxy} is not a valid proxy address"))?;
        builder = builder.proxy(proxy.no_proxy(setting("NO_PROXY").and_then(|hosts| NoProxy::from_string(hosts))));
    }
    // Loading the system's certificates takes longer than a whole call on loopback.
    if url.scheme() == "http" && is_loopback(url) {
        return Ok(builder.tls_certs_only([]));
    }
    Ok(builder.tls_certs_merge(
        setting("SSL_CERT_FILE").and_then(|file| certificates(Path::new(file)).ok()).unwrap_or_default(),
    ))
}

pub fn certificates(file: &Path) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(file).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".into())
}

/// Follows only a redirect that repeats the request at the same origin, as for a missing slash.
fn same_origin() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let repeats = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let stays = attempt.previous().len() < 5 && attempt.previous()[0].origin() == attempt.url().origin();
        if repeats && stays { attempt.follow() } else { attempt.stop() }
    })
}

#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    pub url: Url,
    pub headers: HeaderMap,
    pub authorizer: Option<Arc<Authorizer>>,
}

impl Endpoint {
    pub fn of_backend(web: &Web, env: &BTreeMap<String, String>, paths: &Paths) -> Result<Self, String> {
        let client = client(&web.url, env)?.redirect(same_origin()).build().map_err(|error| error.to_string())?;
        let mut headers = HeaderMap::new();
        for (name, value) in &web.headers {
            let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                pair.ok_or_else(|| format!("its header `{name}` has a character that HTTP does not allow"))?;
            headers.insert(name, value);
        }
        let authorizer = (!headers.contains_key(AUTHORIZATION))
            .then(|| Arc::new(Authorizer::new(web, paths, client.clone(), is_loopback(&web.url))));
        Ok(Self { client, url: web.url.clone(), headers, authorizer })
    }

    /// Sends with our credentials. A request is repeated only after a 401, with a newer token.
    pub async fn send(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, Fault> {
        let send = async |token: Option<&String>| {
            let request = request(&self.client).headers(self.headers.clone());
            token.into_iter().fold(request, RequestBuilder::bearer_auth).send().await.map_err(Fault::of_http_error)
        };
        let Some(authorizer) = &self.authorizer else {
            let response = send(None).await?;
            return if is_refusal(&response) { Err(Fault::Refused(response.status().as_u16())) } else { Ok(response) };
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

fn denial(denied: Denied) -> Fault {
    match denied {
        Denied::NeedsLogin => Fault::NeedsLogin,
        Denied::Failed(cause) => Fault::Unreachable(format!("no token could be obtained: {cause}")),
    }
}

fn is_refusal(response: &Response) -> bool {
    matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn challenge(response: &Response) -> Option<String> {
    header(response, WWW_AUTHENTICATE.as_str()).map(Into::into)
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn is_event_stream(response: &Response) -> bool {
    header(response, CONTENT_TYPE.as_str())
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"))
}

pub async fn body(mut response: Response, limit: usize) -> Result<Bytes, Fault> {
    let announced = response.content_length().unwrap_or(0) as usize;
    let mut body = Vec::with_capacity(announced.min(limit));
    while let Some(chunk) = response.chunk().await.map_err(Fault::of_http_error)? {
        if announced.max(body.len() + chunk.len()) > limit {
            return Err(Fault::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// The events of a response. The parser would buffer without end, so the bytes between events are counted.
pub fn events(response: Response, limit: usize) -> impl Stream<Item = Result<sse_stream::Sse, Fault>> + Unpin + Send {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(Fault::of_http_error)?;
        // Comments that keep a quiet stream open never become events.
        let size = if chunk.starts_with(b":") && chunk.len() < 256 { 0 } else { chunk.len() };
        if counter.fetch_add(size, Ordering::Relaxed) + size > limit { Err(Fault::TooLarge(limit)) } else { Ok(chunk) }
    });
    Box::pin(sse_stream::SseStream::from_bytes_stream(chunks).map(move |event| {
        unparsed.store(0, Ordering::Relaxed);
        event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or_else(|other| Fault::Broken(other.to_string()), |fault| *fault)
            }
            other => Fault::Broken(other.to_string()),
        })
    }))
}
