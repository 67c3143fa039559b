//! HTTP clients, and reading their responses within a limit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use futures_util::{Stream, StreamExt};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response};
use url::Url;

use super::Fault;
use crate::config::is_loopback;
use crate::jsonrpc::lines::SizeLimit;

/// Prepares a client for `url` with a caller's proxy and CA settings, not this process's own.
pub fn client(url: &Url, env: &BTreeMap<String, String>) -> Result<ClientBuilder, String> {
    let setting = |name: &str| {
        [name.to_lowercase(), name.into()]
            .iter()
            .find_map(|name| env.get(name))
            .filter(|value| !value.is_empty())
    };
    let mut builder = Client::builder()
        .user_agent(concat!("toolspan/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .no_proxy();
    let scheme_proxy = if url.scheme() == "https" {
        "HTTPS_PROXY"
    } else {
        "HTTP_PROXY"
    };
    if !is_loopback(url)
        && let Some(proxy) = setting(scheme_proxy).or(setting("ALL_PROXY"))
    {
        let proxy = Proxy::all(proxy)
            .map_err(|_| format!("{scheme_proxy} is not a valid proxy address"))?;
        builder = builder.proxy(
            proxy.no_proxy(setting("NO_PROXY").and_then(|hosts| NoProxy::from_string(hosts))),
        );
    }
    // Loading the system's certificates takes longer than a whole call on loopback.
    if url.scheme() == "http" && is_loopback(url) {
        return Ok(builder.tls_certs_only([]));
    }
    Ok(builder.tls_certs_merge(
        setting("SSL_CERT_FILE")
            .and_then(|file| certificates(Path::new(file)).ok())
            .unwrap_or_default(),
    ))
}

pub fn certificates(file: &Path) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(file).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".into())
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

pub struct Event {
    pub name: Option<String>,
    pub id: Option<String>,
    pub retry: Option<Duration>,
    pub data: Bytes,
}

/// Yields the events of a response.
///
/// The parser would buffer without end, so the bytes between events are counted against `limit`.
/// It would also give up the whole stream at one byte that is not UTF-8, so it is shown Latin-1.
pub fn events(
    response: Response,
    limit: SizeLimit,
) -> impl Stream<Item = Result<Event, Fault>> + Unpin + Send {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let chunks = response.bytes_stream().enumerate().map(move |(at, chunk)| {
        let chunk = chunk.map_err(Fault::of_http_error)?;
        // Comments that keep a quiet stream open never become events.
        let size = if chunk.starts_with(b":") && chunk.len() < 256 {
            0
        } else {
            chunk.len()
        };
        if counter.fetch_add(size, Ordering::Relaxed) + size > limit.get() {
            return Err(Fault::TooLarge(limit.get()));
        }
        let mut text = &chunk[..];
        if at == 0 {
            text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        }
        Ok(Bytes::from(decode_latin1(text).into_owned()))
    });
    Box::pin(
        sse_stream::SseStream::from_bytes_stream(chunks).map(move |event| {
            unparsed.store(0, Ordering::Relaxed);
            let event = event.map_err(|error| match error {
                sse_stream::Error::Body(cause) => cause
                    .downcast()
                    .map_or_else(|other| Fault::Broken(other.to_string()), |fault| *fault),
                other => Fault::Broken(other.to_string()),
            })?;
            let data = event.data.unwrap_or_default();
            let data = if data.is_ascii() {
                data.into()
            } else {
                encode_latin1_lossy(&data).into_owned().into()
            };
            Ok(Event {
                name: event.event,
                id: event.id,
                retry: event.retry.map(Duration::from_millis),
                data,
            })
        }),
    )
}
