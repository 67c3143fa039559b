//! The two kinds of search.

use crate::api::{Error, Inspect, Next, Ranking, Result, Row, Search, SearchReport};
use crate::catalog::Tool;
use crate::catalog::cursor::checked_limit;
use crate::catalog::matching::{self, Pattern, Within};
use crate::engine::context::Context;
use crate::engine::rows;
use crate::limits;

const DEFAULT_LIMIT: usize = 5;

/// Ranks tools by how well their words, and with a model their meaning, fit the query.
pub async fn ranked(context: &Context, search: Search) -> Result<SearchReport> {
    check_query(&search.query)?;
    let limit = checked_limit(search.limit.unwrap_or(DEFAULT_LIMIT))?;
    let catalog = context.all_tools(search.server.as_deref()).await?;
    let indexes = &context.shared.indexes;
    let indexed = indexes.of(&catalog);
    let index = indexed.index.clone().await;
    let paths = &context.shared.paths;
    let similarity = match context.settings().model_folder(paths) {
        Some(folder) => {
            indexes
                .similarity(folder, paths, &indexed, &search.query)
                .await
        }
        None => None,
    };
    let ranking = if similarity.is_some() {
        Ranking::Semantic
    } else {
        Ranking::Lexical
    };

    let list = context.paged(&catalog, (&search.server, &search.query, ranking));
    let offset = list.offset(search.cursor.as_deref())?;
    let (total, best) = index.search(
        &search.query,
        similarity.as_deref(),
        offset.saturating_add(limit),
    );
    let (range, page) = list.page(total, offset, Some(limit));
    let tools = best[range].iter().map(|hit| Row {
        description: hit.tool.description.clone(),
        signature: Some(hit.tool.summary().signature.clone()),
        safety: Some(hit.tool.safety),
        has_instructions: Some(
            catalog
                .server(&hit.server)
                .is_some_and(|server| server.instructions().is_some()),
        ),
        ..rows::row(Some(&hit.server), &hit.tool)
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

/// Finds the tools whose names hold the query, or match it as a glob, in name order.
pub async fn literal(
    context: &Context,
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
    let limit = rows::limit(inspect)?;
    let catalog = context.all_tools(server).await?;
    let list = context.paged(&catalog, (server, &query, glob, include_descriptions));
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
    let (range, page) = list.page(found.len(), offset, limit);
    let description =
        |tool: &Tool| show_descriptions.then(|| tool.description.clone().unwrap_or_default());
    let tools = found[range]
        .iter()
        .map(|(server, tool)| Row {
            description: description(tool),
            ..rows::row(Some(server.name()), tool)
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
