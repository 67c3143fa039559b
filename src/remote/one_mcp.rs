//! Collects a catalog from 1MCP's REST routes, none of which tells the whole story: `/inspect` has
//! every name but no schemas, and `/tools` has schemas but only a backend's first page.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::gateway::Gateway;
use super::{Rest, definition_of};
use crate::api::{Code, Error, Result, ServerType, State, Status, Summary};
use crate::catalog::{Listing, Need, Server, Tool};
use crate::json::{Json, Object};
use crate::limits;

/// Nothing means that REST is absent, or cannot show this server.
pub async fn collect(
    rest: &Rest,
    gateway: &Gateway,
    need: Need<'_>,
) -> Result<Option<Vec<Server>>> {
    let found = match need {
        Need::Known => return summaries(rest).await,
        // Its own counts cover only a backend's first page.
        Need::States | Need::Everything => return everything(rest, gateway, need).await,
        Need::Server(name) => server(rest, gateway, name, need).await,
        Need::Tool(tool) | Need::Call(tool) => server(rest, gateway, &tool.server, need).await,
    };
    match found {
        Err(error) if error.code == Code::ServerNotFound => Ok(Some(Vec::new())),
        Err(error)
            if error.code == Code::ServerUnavailable
                && let Some(name) = need.server() =>
        {
            // MCP may still show such a server, but a call must not get past the gate that way.
            let shown = if matches!(need, Need::Call(_)) {
                None
            } else {
                gateway.collect(rest, need).await.ok()
            };
            let shown = shown.filter(|servers| servers.iter().any(|server| server.name() == name));
            Ok(shown.or_else(|| {
                Some(vec![Server::unlisted(
                    name,
                    Status::Disconnected,
                    Some(error.message),
                )])
            }))
        }
        found => Ok(found?.map(|server| vec![server])),
    }
}

pub fn summarized(summary: Summary) -> Server {
    let mut state = summary.state;
    // 1MCP lists a disabled server as a static one that is not tracked.
    if !state.available && !state.load_tracked && state.r#type == ServerType::External {
        state.status = Status::Disabled;
    }
    Server {
        state,
        tags: Vec::new(),
        listing: None,
        counted: Some((summary.tool_count, summary.has_instructions)),
    }
}

async fn summaries(rest: &Rest) -> Result<Option<Vec<Server>>> {
    // Only `/servers` starts a project's templates.
    let with_templates = if rest.context.is_some() {
        rest.get("servers", &[]).await?
    } else {
        None
    };
    let Some(body) = (if with_templates.is_some() {
        with_templates
    } else {
        rest.get("inspect", &[]).await?
    }) else {
        return Ok(None);
    };
    let summaries: Vec<Summary> = body
        .get("servers")
        .and_then(Json::decode)
        .ok_or_else(unreadable)?;
    Ok(Some(summaries.into_iter().map(summarized).collect()))
}

async fn everything(rest: &Rest, gateway: &Gateway, need: Need<'_>) -> Result<Option<Vec<Server>>> {
    let Some(known) = summaries(rest).await? else {
        return Ok(None);
    };
    let collected = stream::iter(known)
        .map(|summary| complete(rest, gateway, summary, need))
        .buffered(8);
    collected.try_collect().await.map(Some)
}

async fn complete(
    rest: &Rest,
    gateway: &Gateway,
    mut summary: Server,
    need: Need<'_>,
) -> Result<Server> {
    if !summary.state.available {
        return Ok(summary);
    }
    let cause = match server(rest, gateway, summary.name(), need).await {
        Ok(Some(server)) => return Ok(server),
        Err(error) if error.code.exit_status() != 1 => return Err(error),
        Err(error) => error.message,
        Ok(None) => "the runtime has no route for them. Upgrade it".into(),
    };
    summary.listing = Some(
        Listing::new(
            None,
            Vec::new(),
            Some(format!("its tools could not be collected: {cause}")),
        )
        .into(),
    );
    Ok(summary)
}

/// Where one tool is needed, the listing may hold only that.
async fn server(
    rest: &Rest,
    gateway: &Gateway,
    name: &str,
    need: Need<'_>,
) -> Result<Option<Server>> {
    let Some(first) = rest
        .get("inspect", &[("target", name), ("all", "true")])
        .await?
    else {
        return Ok(None);
    };
    let state: State = first.to_json().decode().ok_or_else(unreadable)?;
    let mut server = Server {
        counted: None,
        ..summarized(Summary {
            state,
            tool_count: 0,
            has_instructions: false,
        })
    };
    // Without our context, 1MCP would hand us whichever project's instance it has.
    if server.state.r#type == ServerType::Template && rest.context.is_none() {
        let reason = "it is a template, which needs the signed project context that only a 1MCP found through its config directory gets";
        server.state = State {
            status: Status::Disconnected,
            available: false,
            error: Some(reason.into()),
            ..server.state
        };
    }
    if !server.state.available {
        return Ok(Some(server));
    }
    let instructions = first.text("instructions").map(Into::into);
    // Only MCP carries annotations.
    let needs_annotations =
        rest.restriction.policy.read_only || !rest.restriction.policy.confirm.is_empty();
    if let (Need::Tool(tool) | Need::Call(tool), false) = (need, needs_annotations) {
        match rest.get("inspect", &[("target", &tool.to_string())]).await {
            Ok(Some(row)) => {
                return Ok(Some(Server {
                    listing: Some(
                        Listing::new(instructions, vec![definition_of(&row, "tool")], None).into(),
                    ),
                    ..server
                }));
            }
            Err(error) if error.code.exit_status() != 1 => return Err(error),
            // It may be on a later page.
            _ => {}
        }
    }
    let (rows, gap) = walk(rest, name, first).await;
    let mut listing = Listing::new(instructions, Vec::new(), gap);
    let needs_schemas = needs_annotations || !matches!(need, Need::States);
    let mut described = if needs_schemas && !needs_annotations {
        schemas(rest, name).await
    } else {
        Listing::default()
    };
    if needs_schemas
        && rows.iter().any(|row| {
            row.text("tool")
                .is_none_or(|tool| described.tools.get(&tool).is_none())
        })
    {
        match gateway.collect(rest, Need::Server(name)).await {
            Ok(servers) => {
                for tool in servers
                    .iter()
                    .filter(|server| server.name() == name)
                    .flat_map(Server::tools)
                {
                    described.tools.add(tool.clone());
                }
            }
            Err(error) if needs_annotations => {
                listing.gap = Some(format!("its tools' annotations are unknown: {error}"))
            }
            Err(_) => {}
        }
    }
    for row in &rows {
        let count = |key| row.get(key).and_then(Json::decode).unwrap_or(0);
        let known = row
            .text("tool")
            .and_then(|tool| described.tools.get(&tool).cloned());
        let tool = known.or_else(|| {
            Tool::without_schema(
                definition_of(row, "tool"),
                count("requiredArgs"),
                count("optionalArgs"),
            )
            .ok()
            .map(Into::into)
        });
        if let Some(tool) = tool {
            listing.tools.add(tool);
        }
    }
    server.listing = Some(listing.into());
    Ok(Some(server))
}

/// The rows of every page, and why some are missing.
async fn walk(rest: &Rest, name: &str, mut page: Object) -> (Vec<Object>, Option<String>) {
    let (mut rows, mut cursors) = (Vec::new(), HashSet::new());
    loop {
        rows.extend(rows_of(&page));
        let Some(cursor) = page.text("nextCursor").map(String::from) else {
            return (
                rows,
                page.get("hasMore")
                    .is_some_and(Json::is_true)
                    .then(|| "it has more tools, and gave no cursor".into()),
            );
        };
        if !cursors.insert(cursor.clone()) || cursors.len() >= limits::PAGES_PER_LISTING {
            return (
                rows,
                Some("its pages do not end, so later tools may be missing".into()),
            );
        }
        match rest
            .get(
                "inspect",
                &[("target", name), ("all", "true"), ("cursor", &cursor)],
            )
            .await
        {
            Ok(Some(next)) => page = next,
            failed => {
                return (
                    rows,
                    Some(format!(
                        "page {} failed: {}",
                        cursors.len() + 1,
                        failed.err().unwrap_or_else(unreadable)
                    )),
                );
            }
        }
    }
}

async fn schemas(rest: &Rest, name: &str) -> Listing {
    let page = rest
        .get("tools", &[("server", name), ("limit", "5000")])
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
    Listing::new(
        None,
        rows_of(&page)
            .map(|row| definition_of(&row, "name"))
            .collect(),
        None,
    )
}

pub fn rows_of(page: &Object) -> impl Iterator<Item = Object> + use<> {
    page.get("tools")
        .and_then(Json::items)
        .into_iter()
        .flatten()
        .filter_map(|row| row.object())
}

fn unreadable() -> Error {
    Code::TransportError
        .because("The remote's answer is not in 1MCP's format.")
        .advice("Check the address, or upgrade the remote.")
}
