//! Starting servers and waiting until they can be used.

use std::time::{Duration, Instant};

use super::source::Reach;
use super::{Context, lookup};
use crate::api::{Code, Event, Next, Result, Status, WaitReport};
use crate::catalog::{Need, Server};
use crate::text;

pub async fn wait(
    context: &Context<'_>,
    server: Option<String>,
    timeout_ms: u64,
) -> Result<WaitReport> {
    let (start, limit) = (Instant::now(), Duration::from_millis(timeout_ms));
    let is_watched = |candidate: &&Server| {
        server
            .as_ref()
            .map_or(candidate.state.load_tracked, |name| {
                name == candidate.name()
            })
    };
    if let Reach::Local(view) = &context.reach {
        let catalog = lookup::catalog_of(context, server.as_deref(), Need::Known).await?;
        for server in catalog.servers.iter().filter(is_watched) {
            view.wake(server.name());
        }
    }
    loop {
        let change = context.reach.change();
        let catalog = lookup::catalog_of(context, server.as_deref(), Need::Known).await?;
        let watched: Vec<_> = catalog.servers.iter().filter(is_watched).collect();
        let (pending, failed): (Vec<_>, Vec<_>) = watched
            .iter()
            .copied()
            .filter(|server| !server.state.available)
            .partition(|server| is_on_its_way(server));
        if let Some(failed) = failed.first() {
            return Err(context.reach.refusal(failed));
        }
        let Some(first) = pending.first() else {
            return Ok(WaitReport {
                servers: watched.into_iter().map(Server::summary).collect(),
                waited_ms: start.elapsed().as_millis() as u64,
            });
        };
        let names = text::clip(
            &pending
                .iter()
                .map(|server| server.name())
                .collect::<Vec<_>>()
                .join(", "),
            200,
        )
        .into_owned();
        context.link.tell(Event::Waiting(names.clone()));
        if tokio::time::timeout(limit.saturating_sub(start.elapsed()), change)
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

pub fn is_on_its_way(server: &Server) -> bool {
    server.state.status == Status::Loading
        || (!server.state.available
            && matches!(server.state.status, Status::Connected | Status::Idle))
}
