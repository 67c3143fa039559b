//! Stops a web page from reaching us, directly or by rebinding its own name to our address.

use std::net::SocketAddr;

use axum::http::{HeaderMap, header};
use url::Url;

use super::service::Settings;
use crate::config::is_loopback;
use crate::jsonrpc::headers;

/// Checks that `Host` and `Origin` name this server. The error says which does not.
pub fn check(settings: &Settings, head: &HeaderMap) -> Result<(), &'static str> {
    if !headers::text(head, header::HOST.as_str()).is_some_and(|host| is_own_host(settings, host)) {
        return Err("The Host header does not name this server.");
    }
    if let Some(origin) = head.get(header::ORIGIN) {
        let url = origin
            .to_str()
            .ok()
            .and_then(|origin| Url::parse(origin).ok());
        if !url.is_some_and(|url| is_allowed(settings, &url)) {
            return Err("Requests from that Origin are refused.");
        }
    }
    Ok(())
}

fn is_own_host(settings: &Settings, host: &str) -> bool {
    if host
        .parse()
        .is_ok_and(|address: SocketAddr| address.ip().is_loopback())
    {
        return true;
    }
    if host.contains(['@', '/']) {
        return false;
    }
    let Ok(url) = Url::parse(&format!("http://{host}")) else {
        return false;
    };
    // A bare address cannot be rebound.
    let is_bare_address = url.domain().is_none() && !settings.address.ip().is_loopback();
    is_bare_address || is_allowed(settings, &url)
}

fn is_allowed(settings: &Settings, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    is_loopback(url)
        || settings
            .allowed_hosts
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(host))
}
