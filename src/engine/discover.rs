//! `inspect` in its three forms, and literal search.

use std::sync::Arc;

use serde_json::Value;

use super::{Context, saved, store};
use crate::catalog::cursor::{Paged, checked_limit};
use crate::catalog::matching::{self, Pattern, Within};
use crate::catalog::schema::Shape;
use crate::catalog::{Catalog, Server, Tool};
use crate::model::{Arg, Code, Effort, Error, Inspect, Json, Next, Report, Result, Row, ToolRef, limits, text};
use crate::model::{SearchReport, ServerList, ServerReport, ServerTools, ToolList, ToolReport};
use crate::source::Need;

const DEFAULT_LIMIT: usize = 20;

pub async fn inspect(context: &Context<'_>, mut inspect: Inspect) -> Result<Report> {
    let target = inspect.target.take().filter(|target| !target.trim().is_empty());
    let misuse = |message: &str, advice: &str| Err(Error::usage(message).advice(advice));
    let has_search_options = inspect.glob || inspect.include_descriptions || inspect.show_descriptions;
    match (target.as_deref().map(str::trim_start), inspect.search.clone()) {
        (_, None) if has_search_options => misuse(
            "--glob, --include-descriptions and --show-descriptions only apply to a search.",
            "Add --search QUERY.",
        ),
        (Some(handle), None) if store::is_handle(handle) => {
            saved::excerpt(context, handle, &inspect).await.map(Report::Excerpt)
        }
        _ if inspect.r#match.is_some() || inspect.select.is_some() => misuse(
            "`match` and `select` only apply to a saved result.",
            "Give its handle, such as @7f3k9q, as the target.",
        ),
        (Some(tool), Some(_)) if tool.contains('/') => {
            misuse("A search cannot have a tool as its target.", "Name a server, or no target.")
        }
        (server, Some(query)) => {
            literal_search(context, server.map(str::trim), query, &inspect).await.map(Report::Search)
        }
        (Some(tool), None) if tool.contains('/') => {
            tool_report(context, &ToolRef::parse(tool)?).await.map(|tool| Report::Tool(tool.into()))
        }
        (Some(server), None) => server_report(context, server.trim(), &inspect).await.map(Report::Server),
        (None, None) => servers(context, Need::States).await.map(Report::Servers),
    }
}

/// The catalog for `need`, which must hold `server` if one is named.
pub async fn catalog_of(context: &Context<'_>, server: Option<&str>, need: Need<'_>) -> Result<Arc<Catalog>> {
    let catalog = context.reach.catalog(need, context.link).await?;
    let Some(name) = server.filter(|name| catalog.server(name).is_none()) else { return Ok(catalog) };
    let names = Box::pin(context.reach.names()).await.unwrap_or_default();
    let offer = text::did_you_mean(&text::nearest(name, names.iter().map(String::as_str)));
    let has_own_file = context
        .asker
        .caller
        .project
        .as_ref()
        .is_some_and(|root| root.join(crate::config::project::SERVERS_FILE).exists());
    let trust = if has_own_file && offer.is_empty() {
        " Servers in this project's .mcp.json are used only after `toolspan trust`."
    } else {
        ""
    };
    Err(Code::ServerNotFound
        .because(format!("There is no server `{}`.{offer}{trust}", text::clip(name, 100)))
        .next(Next::ListServers))
}

/// All tools of one server, or of every server.
pub async fn searchable(context: &Context<'_>, server: Option<&str>) -> Result<Arc<Catalog>> {
    catalog_of(context, server, server.map_or(Need::Everything, Need::Server)).await
}

pub async fn servers(context: &Context<'_>, need: Need<'_>) -> Result<ServerList> {
    let catalog = catalog_of(context, None, need).await?;
    let instructions =
        catalog.servers.iter().filter_map(|server| Some((server.name().into(), server.instructions()?.clone())));
    Ok(ServerList {
        servers: catalog.servers.iter().map(Server::summary).collect(),
        server_instructions: instructions.collect(),
        coverage: catalog.coverage.clone(),
    })
}

fn limit(inspect: &Inspect) -> Result<Option<usize>> {
    Ok(Some(checked_limit(inspect.limit.unwrap_or(DEFAULT_LIMIT))?).filter(|_| !inspect.all))
}

/// What a cursor is bound to besides the request's own words.
pub fn paged(context: &Context<'_>, catalog: &Catalog, request: impl std::hash::Hash) -> Paged {
    Paged::new((request, catalog.inventory(), &context.asker.scope))
}

async fn server_report(context: &Context<'_>, name: &str, inspect: &Inspect) -> Result<ServerReport> {
    let limit = limit(inspect)?;
    let catalog = searchable(context, Some(name)).await?;
    let (server, list) = (&catalog.servers[0], paged(context, &catalog, name));
    let (rows, page) = list.page(server.tools().len(), list.offset(inspect.cursor.as_deref())?, limit);
    let tools = server.tools()[rows]
        .iter()
        .map(|tool| Row { description: Some(tool.description.clone().unwrap_or_default()), ..row(None, tool) });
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

pub fn check_query(query: &str) -> Result<()> {
    if query.trim().is_empty() {
        return Err(Error::usage("The query is empty.").next(Next::ListServers));
    }
    match query.chars().nth(limits::QUERY_CHARS) {
        Some(_) => Err(Error::too_large("The query", limits::QUERY_CHARS, "characters")),
        None => Ok(()),
    }
}

async fn literal_search(
    context: &Context<'_>,
    server: Option<&str>,
    query: String,
    inspect: &Inspect,
) -> Result<SearchReport> {
    check_query(&query)?;
    let Inspect { glob, include_descriptions, show_descriptions, .. } = *inspect;
    let (limit, catalog) = (limit(inspect)?, searchable(context, server).await?);
    let list = paged(context, &catalog, (server, &query, glob, include_descriptions));
    let offset = list.offset(inspect.cursor.as_deref())?;

    let pattern = if glob { Pattern::glob(&query) } else { Pattern::literal(&query) };
    let found = matching::find(
        &catalog,
        &pattern,
        if include_descriptions { Within::NamesAndDescriptions } else { Within::Names },
    );
    let (rows, page) = list.page(found.len(), offset, limit);
    let description = |tool: &Tool| show_descriptions.then(|| tool.description.clone().unwrap_or_default());
    let tools = found[rows]
        .iter()
        .map(|(server, tool)| Row { description: description(tool), ..row(Some(server.name()), tool) })
        .collect();
    Ok(SearchReport {
        search: query,
        glob,
        include_descriptions,
        show_descriptions,
        ranking: None,
        tools,
        page,
        coverage: catalog.coverage.clone(),
    })
}

/// The tool, or why it cannot be had. A hidden tool and an absent one look alike.
pub fn find_tool<'a>(context: &Context<'_>, server: &'a Server, reference: &ToolRef) -> Result<&'a Arc<Tool>> {
    let Some(listing) = &server.listing else { return Err(context.reach.refusal(server)) };
    server.tool(&reference.tool).ok_or_else(|| {
        let near = text::nearest(&reference.tool, server.tools().iter().map(|tool| tool.name.as_str()));
        let offer =
            text::did_you_mean(&near.iter().map(|tool| format!("{}/{tool}", server.name())).collect::<Vec<_>>());
        let read_only =
            if context.reach.rules().is_read_only() { " Only read-only tools are available here." } else { "" };
        let gap = listing.gap.as_ref().map(|gap| format!(" Its list is incomplete: {gap}.")).unwrap_or_default();
        let message = format!(
            "Server `{}` has no tool `{}`.{offer}{read_only}{gap}",
            server.name(),
            text::clip(&reference.tool, 100)
        );
        Code::ToolNotFound.because(message).next(Next::Inspect(server.name().into()))
    })
}

async fn tool_report(context: &Context<'_>, reference: &ToolRef) -> Result<ToolReport> {
    let catalog = catalog_of(context, Some(&reference.server), Need::Tool(reference)).await?;
    let tool = find_tool(context, &catalog.servers[0], reference)?;
    let (schema, fields) = (tool.input_schema.to_value(), tool.fields());
    let (shape, spelled) = (
        Shape::of(&schema),
        tool.input_schema.object().and_then(|schema| schema.object("properties")).unwrap_or_default(),
    );
    let args = shape.fields().into_iter().map(|field| {
        let (property, spelled) = (shape.property(field.name), spelled.object(field.name).unwrap_or_default());
        let keyword = |name| spelled.get(name).cloned().or_else(|| property.keyword(name).next().map(Json::of));
        let description = property.description().map(Into::into);
        Arg {
            name: field.name.into(),
            required: field.is_required,
            r#type: type_name(&property),
            description,
            default_value: keyword("default"),
            enum_values: keyword("enum"),
        }
    });
    let (required_args, optional_args) = args.partition(|arg| arg.required);
    Ok(ToolReport {
        server: reference.server.clone(),
        tool: tool.name.clone(),
        description: tool.description.clone(),
        input_schema: tool.input_schema.clone(),
        output_schema: fields.get("outputSchema").filter(|schema| schema.is_object()).cloned(),
        annotations: fields.get("annotations").filter(|hints| hints.is_object()).cloned(),
        required_args,
        optional_args,
        examples: Vec::new(),
        signature: tool.summary().signature.clone(),
        safety: tool.safety,
    })
}

/// A property's type in 1MCP's notation.
fn type_name(shape: &Shape) -> String {
    let declared = |shape: &Shape| {
        let types = shape.keyword("type").flat_map(|types| crate::catalog::schema::one_or_many(Some(types)));
        types.filter_map(Value::as_str).collect::<Vec<_>>().join(" | ")
    };
    match (declared(shape).as_str(), declared(&shape.item(0))) {
        ("array", items) if !items.is_empty() => format!("array<{items}>"),
        ("", _) if shape.keyword("enum").next().is_none() => "unknown".into(),
        ("", _) => (if shape.types().iter().all(|kind| *kind == "string") { "string" } else { "enum" }).into(),
        (types, _) => types.into(),
    }
}

pub async fn tools(context: &Context<'_>, server: Option<String>, effort: Effort) -> Result<ToolList> {
    let catalog = match effort {
        Effort::AlreadyKnown => catalog_of(context, server.as_deref(), Need::Known).await?,
        Effort::StartServers => searchable(context, server.as_deref()).await?,
    };
    let wanted = catalog.servers.iter().filter(|known| server.as_ref().is_none_or(|name| name == known.name()));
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
