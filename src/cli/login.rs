//! `mcp login` and `mcp logout`: the one place where a browser opens.

use std::io::BufRead;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;

use axum::extract::RawQuery;
use futures_channel::mpsc;
use futures_util::StreamExt;
use tokio::net::TcpListener;
use url::Url;

use super::console;
use super::invocation::{Destination, Invocation};
use crate::api::{Code, Error, Operation, Request, Result};
use crate::backend::Local;
use crate::client::{Authorizer, Denied, Endpoint};
use crate::config::{Launch, OAuth, is_loopback};
use crate::runtime::connect;
use crate::text::shell_word;
use crate::{limits, os};

/// Whether toolspan opens the browser, or the person does so on another machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Browser {
    Here,
    Elsewhere,
}

pub fn log_in(invocation: &Invocation, name: &str, browser: Browser) -> Result<()> {
    let (authorizer, settings) = authorizer(invocation, name)?;
    if settings.needs_no_person() {
        let renewal = os::block_on(authorizer.renew(None, None));
        renewal.map_err(|denied| login_failed(name, denied))?;
    } else {
        os::block_on(log_in_with_browser(&authorizer, &settings, name, browser))?;
    }
    reconnect(invocation, name)?;
    console::print(&format!("Logged in to {name}."))
}

/// Sends the person to the authorization server, and waits for the address that it redirects to.
/// That address arrives at our listener, or is pasted into the terminal.
async fn log_in_with_browser(
    authorizer: &Authorizer,
    settings: &OAuth,
    name: &str,
    browser: Browser,
) -> Result<()> {
    let failed = |denied| login_failed(name, denied);
    let (sender, mut addresses) = mpsc::unbounded();
    let redirect = listen_for_redirect(settings.redirect_url.as_deref(), sender.clone()).await?;
    let login = authorizer.begin_login(&redirect).await.map_err(failed)?;
    console::note(&format!(
        "Open this address to log in to {name}:\n\n{}\n\n\
         If the browser is on another machine, paste here the address that it ends at.",
        login.url
    ));
    if browser == Browser::Here {
        open_browser(&login.url);
    }
    std::thread::spawn(move || read_pasted_addresses(sender));
    let Ok(Some(address)) = tokio::time::timeout(limits::ANSWER_TIME, addresses.next()).await
    else {
        return Err(failed(Denied::Failed("nobody finished it in time".into())));
    };
    authorizer
        .finish_login(login, address.trim())
        .await
        .map_err(failed)
}

/// Sends on each line of stdin that looks like an address with a query.
fn read_pasted_addresses(addresses: mpsc::UnboundedSender<String>) {
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        if line.contains('?') && addresses.unbounded_send(line).is_err() {
            return;
        }
    }
}

fn login_failed(name: &str, denied: Denied) -> Error {
    let cause = match denied {
        Denied::Failed(cause) => cause,
        Denied::NeedsLogin => "it was refused".into(),
    };
    Code::AuthRequired
        .because(format!("The login to `{name}` failed: {cause}."))
        .advice("If the server registers no clients by itself, set oauth.clientId in its entry.")
}

pub fn log_out(invocation: &Invocation, name: &str) -> Result<()> {
    let (authorizer, _) = authorizer(invocation, name)?;
    let had_tokens = authorizer.log_out()?;
    reconnect(invocation, name)?;
    if had_tokens {
        console::print(&format!("Logged out of {name}."))
    } else {
        console::print(&format!("You were not logged in to {name}."))
    }
}

/// Returns the authorizer and the OAuth settings of a local server. Fails if it does not use OAuth.
fn authorizer(invocation: &Invocation, name: &str) -> Result<(Arc<Authorizer>, OAuth)> {
    if matches!(invocation.destination()?, Destination::Remote(_)) {
        return Err(
            Error::usage("A backend's login belongs where its runtime runs.")
                .advice("Log in there, or add --context local."),
        );
    }
    let caller = Arc::new(invocation.caller()?);
    let definition = os::block_on(async {
        let view = Local::new(invocation.paths.clone())
            .view(&caller, tokio::time::Instant::now())
            .await?;
        view.serving(name).map(|instance| instance.definition)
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
    let Some(authorizer) = endpoint.authorizer else {
        return Err(not_oauth("its entry sets an Authorization header"));
    };
    Ok((authorizer, server.oauth.clone()))
}

/// Restarts the server if a runtime is running, so that it uses the new tokens. A failed restart is
/// not an error here: it shows in the server's status.
fn reconnect(invocation: &Invocation, name: &str) -> Result<()> {
    if connect::is_running(&invocation.paths)? {
        let _ = invocation.ask(Request::Restart(Operation {
            server: name.into(),
            instance: None,
            confirm_non_loopback: false,
        }));
    }
    Ok(())
}

/// Returns the URL that the browser should be redirected to. If that is on this machine, it also
/// listens there, and sends the address of each redirect to `redirects`.
async fn listen_for_redirect(
    configured: Option<&str>,
    redirects: mpsc::UnboundedSender<String>,
) -> Result<String> {
    let Ok(mut url) = Url::parse(configured.unwrap_or("http://127.0.0.1:0/callback")) else {
        return Err(Code::ConfigInvalid
            .because("oauth.redirectUrl is not an address.")
            .command("mcp list"));
    };
    let Some(address) = loopback_address(&url) else {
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
    // A configured URL is returned as it was written, since the server compares it exactly.
    Ok(configured.unwrap_or(url.as_str()).into())
}

/// Returns the socket address of a loopback URL, preferring IPv4. Returns `None` for any other URL.
fn loopback_address(url: &Url) -> Option<SocketAddr> {
    if !is_loopback(url) {
        return None;
    }
    let addresses = url.socket_addrs(|| None).ok()?;
    addresses.into_iter().min_by_key(SocketAddr::is_ipv6)
}

/// Opens a web page in the browser. The address comes from the server, so any other kind of address
/// is ignored.
fn open_browser(address: &str) {
    if !address.starts_with("https://") && !address.starts_with("http://") {
        return;
    }
    let words = browser_command();
    let _ = Command::new(&words[0])
        .args(&words[1..])
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

/// Returns the command in `BROWSER`, or else the system's. It has at least one word.
fn browser_command() -> Vec<String> {
    if let Ok(command) = std::env::var("BROWSER")
        && let Some(words) = shlex::split(&command)
        && !words.is_empty()
    {
        return words;
    }
    os::BROWSER_COMMAND
        .iter()
        .map(|word| word.to_string())
        .collect()
}
