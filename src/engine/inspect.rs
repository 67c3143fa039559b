//! `inspect` in each of its forms.

mod tool;

use super::lookup::{catalog_of, paged, searchable};
use super::{Context, saved, search, store};
use crate::api::{
    Effort, Error, Inspect, Report, Result, Row, ServerList, ServerReport, ServerTools, ToolList,
    ToolRef,
};
use crate::catalog::cursor::checked_limit;
use crate::catalog::{Need, Server, Tool};

const DEFAULT_LIMIT: usize = 20;

pub async fn inspect(context: &Context<'_>, mut inspect: Inspect) -> Result<Report> {
    let target = inspect
        .target
        .take()
        .filter(|target| !target.trim().is_empty());
    let misuse = |message: &str, advice: &str| Err(Error::usage(message).advice(advice));
    let has_search_options =
        inspect.glob || inspect.include_descriptions || inspect.show_descriptions;
    match (
        target.as_deref().map(str::trim_start),
        inspect.search.clone(),
    ) {
        (_, None) if has_search_options => misuse(
            "--glob, --include-descriptions and --show-descriptions only apply to a search.",
            "Add --search QUERY.",
        ),
        (Some(handle), None) if store::is_handle(handle) => {
            saved::excerpt(context, handle, &inspect)
                .await
                .map(Report::Excerpt)
        }
        _ if inspect.r#match.is_some() || inspect.select.is_some() => misuse(
            "`match` and `select` only apply to a saved result.",
            "Give its handle, such as @7f3k9q, as the target.",
        ),
        (Some(tool), Some(_)) if tool.contains('/') => misuse(
            "A search cannot have a tool as its target.",
            "Name a server, or no target.",
        ),
        (server, Some(query)) => search::literal(context, server.map(str::trim), query, &inspect)
            .await
            .map(Report::Search),
        (Some(tool), None) if tool.contains('/') => tool::report(context, &ToolRef::parse(tool)?)
            .await
            .map(|tool| Report::Tool(tool.into())),
        (Some(server), None) => server_report(context, server.trim(), &inspect)
            .await
            .map(Report::Server),
        (None, None) => servers(context, Need::States).await.map(Report::Servers),
    }
}

pub async fn servers(context: &Context<'_>, need: Need<'_>) -> Result<ServerList> {
    let catalog = catalog_of(context, None, need).await?;
    let instructions = catalog
        .servers
        .iter()
        .filter_map(|server| Some((server.name().into(), server.instructions()?.clone())));
    Ok(ServerList {
        servers: catalog.servers.iter().map(Server::summary).collect(),
        server_instructions: instructions.collect(),
        coverage: catalog.coverage.clone(),
    })
}

pub fn limit(inspect: &Inspect) -> Result<Option<usize>> {
    Ok(Some(checked_limit(inspect.limit.unwrap_or(DEFAULT_LIMIT))?).filter(|_| !inspect.all))
}

async fn server_report(
    context: &Context<'_>,
    name: &str,
    inspect: &Inspect,
) -> Result<ServerReport> {
    let limit = limit(inspect)?;
    let catalog = searchable(context, Some(name)).await?;
    let (server, list) = (&catalog.servers[0], paged(context, &catalog, name));
    let (rows, page) = list.page(
        server.tools().len(),
        list.offset(inspect.cursor.as_deref())?,
        limit,
    );
    let tools = server.tools()[rows].iter().map(|tool| Row {
        description: Some(tool.description.clone().unwrap_or_default()),
        ..row(None, tool)
    });
    Ok(ServerReport {
        state: server.state.clone(),
        instructions: server.instructions().cloned(),
        tools: tools.collect(),
        page,
        coverage: catalog.coverage.clone(),
    })
}

pub fn row(server: Option<&str>, tool: &Tool) -> Row {
    let summary = tool.summary();
    Row {
        server: server.map(Into::into),
        tool: tool.name.clone(),
        required_args: summary.required_args,
        optional_args: summary.optional_args,
        ..Row::default()
    }
}

pub async fn tools(
    context: &Context<'_>,
    server: Option<String>,
    effort: Effort,
) -> Result<ToolList> {
    let catalog = match effort {
        Effort::AlreadyKnown => catalog_of(context, server.as_deref(), Need::Known).await?,
        Effort::StartServers => searchable(context, server.as_deref()).await?,
    };
    let wanted = catalog
        .servers
        .iter()
        .filter(|known| server.as_ref().is_none_or(|name| name == known.name()));
    let servers = wanted.filter_map(|server| {
        let listing = server.listing.as_ref()?;
        Some(ServerTools {
            server: server.name().into(),
            tags: server.tags.clone(),
            instructions: listing.instructions.clone(),
            tools: listing.definitions(),
        })
    });
    Ok(ToolList {
        servers: servers.collect(),
        inventory: format!("{:x}", catalog.inventory()),
        coverage: catalog.coverage.clone(),
    })
}
