//! A remote that is an ordinary MCP server.

use super::Rest;
use super::session::Session;
use crate::api::{Error, Result};
use crate::catalog::{Need, Server};
use crate::config::dialect;

/// Returns the endpoint as one server, under the name that it gives itself.
pub async fn server(rest: &Rest, session: &Session, need: Need<'_>) -> Result<Server> {
    if rest.restriction.selector.is_some() {
        return Err(Error::usage(
            "This endpoint is a single MCP server, which has no tags or presets.",
        )
        .advice("Drop the selector, or narrow it with --allow."));
    }
    let listing = session
        .list(|listing| {
            need.tool()
                .is_none_or(|tool| listing.tools.get(&tool.tool).is_some())
        })
        .await?;
    let connection = session.connection().await?;
    let name = connection
        .server
        .server_info
        .as_ref()
        .map_or("remote", |info| &info.name);
    Ok(Server::listed(&dialect::usable_name(name), listing))
}
