//! Stops a web page from reaching us, directly or by rebinding its own name to our address.

use std::net::SocketAddr;

use axum::http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::Service;
use super::guard::text;
use crate::api::Result;
use crate::config::is_loopback;

/// The error says which header is foreign.
pub fn check(service: &Service, headers: &HeaderMap) -> Result<(), &'static str> {
    let is_named = |url: &Url| {
        url.host_str().is_some_and(|host| {
            service
                .settings
                .allowed_hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(host))
        })
    };
    let is_own_host = |host: &str| {
        // A bare address cannot be rebound.
        let is_own = |url: Url| {
            is_loopback(&url)
                || is_named(&url)
                || (url.domain().is_none() && !service.address.ip().is_loopback())
        };
        host.parse()
            .is_ok_and(|address: SocketAddr| address.ip().is_loopback())
            || (!host.contains(['@', '/'])
                && Url::parse(&format!("http://{host}")).is_ok_and(is_own))
    };
    let is_own_origin = |origin: &HeaderValue| {
        origin
            .to_str()
            .ok()
            .and_then(|origin| Url::parse(origin).ok())
            .is_some_and(|url| is_loopback(&url) || is_named(&url))
    };
    if !text(headers, header::HOST.as_str()).is_some_and(is_own_host) {
        return Err("The Host header does not name this server.");
    }
    headers
        .get(header::ORIGIN)
        .is_none_or(is_own_origin)
        .then_some(())
        .ok_or("Requests from that Origin are refused.")
}
