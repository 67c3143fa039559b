//! `mcp login` and `mcp logout`: the one place where a browser opens.

use std::io::BufRead;
use std::process::Stdio;
use std::sync::Arc;

use axum::extract::RawQuery;
use futures_channel::mpsc;
use futures_util::StreamExt;
use tokio::net::TcpListener;
use url::Url;

use super::console;
use super::invocation::{Destination, Invocation};
use crate::api::{Code, Error, Request, Restart, Result};
use crate::backend::Local;
use crate::client::{Authorizer, Denied, Endpoint};
use crate::config::{Launch, OAuth, is_loopback};
use crate::os::block_on;
use crate::runtime::connect;
use crate::text::shell_word;
use crate::{limits, os};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Browser {
    Here,
    Elsewhere,
}

pub fn log_in(invocation: &Invocation, name: &str, browser: Browser) -> Result<()> {
    let (authorizer, settings) = authorizer(invocation, name)?;
    let refused = |denied| {
        let cause = if let Denied::Failed(cause) = denied {
            cause
        } else {
            "it was refused".into()
        };
        Code::AuthRequired
            .because(format!("The login to `{name}` failed: {cause}."))
            .advice(
                "If the server registers no clients by itself, set oauth.clientId in its entry.",
            )
    };
    os::block_on(async {
        if settings.needs_no_person() {
            return authorizer
                .renew(None, None)
                .await
                .map(drop)
                .map_err(refused);
        }
        let (redirects, mut redirected) = mpsc::unbounded();
        let redirect = await_redirect(settings.redirect_url.as_deref(), redirects.clone()).await?;
        let login = authorizer.begin_login(&redirect).await.map_err(refused)?;
        console::note(&format!(
            "Open this address to log in to {name}:\n\n{}\n\nIf the browser is on another machine, paste here the address that it ends at.",
            login.url
        ));
        if browser == Browser::Here {
            open(&login.url);
        }
        std::thread::spawn(move || {
            std::io::stdin()
                .lock()
                .lines()
                .map_while(Result::ok)
                .filter(|line| line.contains('?'))
                .try_for_each(|line| redirects.unbounded_send(line))
        });
        let address = tokio::time::timeout(limits::ANSWER_TIME, redirected.next())
            .await
            .ok()
            .flatten();
        authorizer
            .finish_login(
                login,
                address
                    .ok_or_else(|| refused(Denied::Failed("nobody finished it in time".into())))?
                    .trim(),
            )
            .await
            .map_err(refused)
    })?;
    reconnect(invocation, name)?;
    console::print(&format!("Logged in to {name}."))
}

pub fn log_out(invocation: &Invocation, name: &str) -> Result<()> {
    let had_tokens = authorizer(invocation, name)?.0.log_out()?;
    reconnect(invocation, name)?;
    console::print(&if had_tokens {
        format!("Logged out of {name}.")
    } else {
        format!("You were not logged in to {name}.")
    })
}

fn authorizer(invocation: &Invocation, name: &str) -> Result<(Arc<Authorizer>, OAuth)> {
    if matches!(invocation.destination()?, Destination::Remote(_)) {
        return Err(
            Error::usage("A backend's login belongs where its runtime runs.")
                .advice("Log in there, or add --context local."),
        );
    }
    let caller = Arc::new(invocation.caller()?);
    let definition = block_on(async {
        let view = Local::new(invocation.paths.clone()).view(&caller).await?;
        view.backend(name).map(|(_, definition)| definition.clone())
    })?;
    let not_oauth = |why: &str| {
        Error::usage(format!("Server `{name}` does not use OAuth: {why}."))
            .command(format!("inspect {}", shell_word(name)))
    };
    let Launch::Web(server) = &definition.launch else {
        return Err(not_oauth("it is a local process"));
    };
    let endpoint = Endpoint::of_backend(server, &definition.ambient, &invocation.paths)
        .map_err(Error::failed)?;
    Ok((
        endpoint
            .authorizer
            .ok_or_else(|| not_oauth("its entry sets an Authorization header"))?,
        server.oauth.clone(),
    ))
}

/// Brings a running runtime's view of the server up to date. The outcome shows in its status.
fn reconnect(invocation: &Invocation, name: &str) -> Result<()> {
    if connect::status(&invocation.paths)?.is_some() {
        let _ = invocation.ask(Request::Restart(Restart {
            server: name.into(),
            instance: None,
            confirm_non_loopback: false,
        }));
    }
    Ok(())
}

/// Returns the redirect address, and listens there if that is on this machine.
async fn await_redirect(
    configured: Option<&str>,
    redirects: mpsc::UnboundedSender<String>,
) -> Result<String> {
    let mut url =
        Url::parse(configured.unwrap_or("http://127.0.0.1:0/callback")).map_err(|_| {
            Code::ConfigInvalid
                .because("oauth.redirectUrl is not an address.")
                .command("mcp list")
        })?;
    let Some(address) = url
        .socket_addrs(|| None)
        .ok()
        .filter(|_| is_loopback(&url))
        .and_then(|all| all.into_iter().min_by_key(std::net::SocketAddr::is_ipv6))
    else {
        return Ok(url.into());
    };
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::failed(format!("Cannot listen on {address}: {error}."))
            .advice("Free that port, or change oauth.redirectUrl.")
    })?;
    let _ = url.set_port(listener.local_addr().ok().map(|address| address.port()));
    let base = url.to_string();
    let receive = move |RawQuery(query): RawQuery| {
        if let Some(query) = query.filter(|query| query.contains("state=")) {
            let _ = redirects.unbounded_send(format!("{base}?{query}"));
        }
        std::future::ready("You can close this page and return to toolspan.")
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    Ok(configured.map_or_else(|| url.into(), Into::into))
}

/// The address is the server's, so only a web page is ever opened.
fn open(address: &str) {
    let chosen = std::env::var("BROWSER")
        .ok()
        .and_then(|command| shlex::split(&command))
        .filter(|words| !words.is_empty());
    let words = chosen.unwrap_or_else(|| {
        os::BROWSER_COMMAND
            .iter()
            .map(|word| (*word).into())
            .collect()
    });
    if address.starts_with("https://") || address.starts_with("http://") {
        let _ = std::process::Command::new(&words[0])
            .args(&words[1..])
            .arg(address)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
