//! Finding servers and tools among those that the caller can see.

use std::sync::Arc;

use super::Context;
use crate::api::{Code, Next, Result, ToolRef};
use crate::catalog::cursor::Paged;
use crate::catalog::{Catalog, Need, Server, Tool};
use crate::text;

/// The catalog for `need`, which must hold `server` if one is named.
pub async fn catalog_of(
    context: &Context<'_>,
    server: Option<&str>,
    need: Need<'_>,
) -> Result<Arc<Catalog>> {
    let catalog = context.reach.catalog(need, context.link).await?;
    let Some(name) = server.filter(|name| catalog.server(name).is_none()) else {
        return Ok(catalog);
    };
    let names = Box::pin(context.reach.names()).await.unwrap_or_default();
    let offer = text::did_you_mean(&text::nearest(name, names.iter().map(String::as_str)));
    let has_own_file = context
        .caller
        .environment
        .project
        .as_ref()
        .is_some_and(|root| root.join(crate::config::project::SERVERS_FILE).exists());
    let trust = if has_own_file && offer.is_empty() {
        " Servers in this project's .mcp.json are used only after `toolspan trust`."
    } else {
        ""
    };
    Err(Code::ServerNotFound
        .because(format!(
            "There is no server `{}`.{offer}{trust}",
            text::clip(name, 100)
        ))
        .next(Next::ListServers))
}

/// All tools of one server, or of every server.
pub async fn searchable(context: &Context<'_>, server: Option<&str>) -> Result<Arc<Catalog>> {
    catalog_of(
        context,
        server,
        server.map_or(Need::Everything, Need::Server),
    )
    .await
}

/// The tool, or why it cannot be had. A hidden tool and an absent one look alike.
pub fn find_tool<'a>(
    context: &Context<'_>,
    server: &'a Server,
    reference: &ToolRef,
) -> Result<&'a Arc<Tool>> {
    let Some(listing) = &server.listing else {
        return Err(context.reach.refusal(server));
    };
    server.tool(&reference.tool).ok_or_else(|| {
        let near = text::nearest(
            &reference.tool,
            server.tools().iter().map(|tool| tool.name.as_str()),
        );
        let offer = text::did_you_mean(
            &near
                .iter()
                .map(|tool| format!("{}/{tool}", server.name()))
                .collect::<Vec<_>>(),
        );
        let read_only = if context.reach.rules().is_read_only() {
            " Only read-only tools are available here."
        } else {
            ""
        };
        let gap = listing
            .gap
            .as_ref()
            .map(|gap| format!(" Its list is incomplete: {gap}."))
            .unwrap_or_default();
        let message = format!(
            "Server `{}` has no tool `{}`.{offer}{read_only}{gap}",
            server.name(),
            text::clip(&reference.tool, 100)
        );
        Code::ToolNotFound
            .because(message)
            .next(Next::Inspect(server.name().into()))
    })
}

/// What a cursor is bound to besides the request's own words.
pub fn paged(context: &Context<'_>, catalog: &Catalog, request: impl std::hash::Hash) -> Paged {
    Paged::new((request, catalog.inventory(), &context.caller.restriction))
}
