//! Starting servers, and waiting until they can be used.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::context::{Context, Servers};
use crate::api::{Code, Event, Next, Result, WaitReport};
use crate::catalog::Server;
use crate::text;

/// Waits for one server, or for all that are no templates. A failed one ends the wait at once.
pub async fn wait(
    context: &Context,
    server: Option<String>,
    timeout_ms: u64,
) -> Result<WaitReport> {
    let start = Instant::now();
    let limit = Duration::from_millis(timeout_ms);
    let is_watched = |candidate: &&Server| match &server {
        Some(name) => name == candidate.name(),
        None => candidate.state.load_tracked,
    };
    match (&context.servers, &server) {
        (Servers::Local(view), Some(name)) => view.start(name).await,
        (Servers::Local(view), None) => view.start_all().await,
        (Servers::Remote(_), _) => {}
    }
    loop {
        let change = context.change();
        let catalog = context.known_catalog(server.as_deref()).await?;
        let watched = catalog.servers.iter().filter(is_watched);
        let unavailable: Vec<_> = watched
            .clone()
            .filter(|server| !server.state.available)
            .collect();
        if let Some(failed) = unavailable.iter().find(|server| !server.is_starting()) {
            return Err(failed.refusal());
        }
        let Some(first) = unavailable.first() else {
            return Ok(WaitReport {
                servers: watched.map(Server::summary).collect(),
                waited_ms: start.elapsed().as_millis() as u64,
            });
        };
        let names: Vec<_> = unavailable.iter().map(|server| server.name()).collect();
        let names = text::clip(&names.join(", "), 200).into_owned();
        context.events.tell(Event::Waiting(names.clone()));
        if timeout(limit.saturating_sub(start.elapsed()), change)
            .await
            .is_err()
        {
            return Err(Code::ServerWaitTimeout
                .because(format!(
                    "Timed out after {timeout_ms} ms waiting for {names}."
                ))
                .next(Next::Logs(first.name().into())));
        }
    }
}
