//! Search: ranked by meaning, or literal and in name order.

mod indexes;

pub use indexes::Indexes;

use super::{Context, inspect, lookup};
use crate::api::{Error, Inspect, Next, Ranking, Result, Row, Search, SearchReport};
use crate::catalog::Tool;
use crate::catalog::cursor::checked_limit;
use crate::catalog::matching::{self, Pattern, Within};
use crate::limits;

const DEFAULT_LIMIT: usize = 5;

pub async fn ranked(context: &Context<'_>, search: Search) -> Result<SearchReport> {
    check_query(&search.query)?;
    let limit = checked_limit(search.limit.unwrap_or(DEFAULT_LIMIT))?;
    let catalog = lookup::searchable(context, search.server.as_deref()).await?;
    let indexes = &context.engine.indexes;
    let indexed = indexes.of(&catalog);
    let index = indexed.index.clone().await;
    let similarity = indexes
        .similarity(context, &indexed, &index, &search.query)
        .await;
    let ranking = if similarity.is_some() {
        Ranking::Semantic
    } else {
        Ranking::Lexical
    };

    let list = lookup::paged(context, &catalog, (&search.server, &search.query, ranking));
    let offset = list.offset(search.cursor.as_deref())?;
    let (total, best) = index.search(
        &search.query,
        similarity.as_deref(),
        offset.saturating_add(limit),
    );
    let (rows, page) = list.page(total, offset, Some(limit));
    let tools = best[rows].iter().map(|hit| Row {
        description: hit.tool.description.clone(),
        signature: Some(hit.tool.summary().signature.clone()),
        safety: Some(hit.tool.safety),
        has_instructions: Some(
            catalog
                .server(&hit.server)
                .is_some_and(|server| server.instructions().is_some()),
        ),
        ..inspect::row(Some(&hit.server), &hit.tool)
    });
    Ok(SearchReport {
        tools: tools.collect(),
        search: search.query,
        glob: false,
        include_descriptions: true,
        show_descriptions: true,
        ranking: Some(ranking),
        page,
        coverage: catalog.coverage.clone(),
    })
}

pub async fn literal(
    context: &Context<'_>,
    server: Option<&str>,
    query: String,
    inspect: &Inspect,
) -> Result<SearchReport> {
    check_query(&query)?;
    let Inspect {
        glob,
        include_descriptions,
        show_descriptions,
        ..
    } = *inspect;
    let (limit, catalog) = (
        inspect::limit(inspect)?,
        lookup::searchable(context, server).await?,
    );
    let list = lookup::paged(
        context,
        &catalog,
        (server, &query, glob, include_descriptions),
    );
    let offset = list.offset(inspect.cursor.as_deref())?;

    let pattern = if glob {
        Pattern::glob(&query)
    } else {
        Pattern::literal(&query)
    };
    let found = matching::find(
        &catalog,
        &pattern,
        if include_descriptions {
            Within::NamesAndDescriptions
        } else {
            Within::Names
        },
    );
    let (rows, page) = list.page(found.len(), offset, limit);
    let description =
        |tool: &Tool| show_descriptions.then(|| tool.description.clone().unwrap_or_default());
    let tools = found[rows]
        .iter()
        .map(|(server, tool)| Row {
            description: description(tool),
            ..inspect::row(Some(server.name()), tool)
        })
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

pub fn check_query(query: &str) -> Result<()> {
    if query.trim().is_empty() {
        return Err(Error::usage("The query is empty.").next(Next::ListServers));
    }
    match query.chars().nth(limits::QUERY_CHARS) {
        Some(_) => Err(Error::too_large(
            "The query",
            limits::QUERY_CHARS,
            "characters",
        )),
        None => Ok(()),
    }
}
