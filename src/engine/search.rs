//! Ranked search, and the indexes that it keeps.

use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, FutureExt, Shared};

use super::semantic::{Embedder, Meanings};
use super::{Context, discover};
use crate::catalog::Catalog;
use crate::catalog::cursor::checked_limit;
use crate::catalog::ranking::Index;
use crate::model::{self, Ranking, Result, Row, Search, SearchReport, lock};

const DEFAULT_LIMIT: usize = 5;
const KEPT_INDEXES: usize = 8;

#[derive(Default)]
pub struct Indexes {
    /// Most recently used first.
    recent: Mutex<Vec<Arc<Indexed>>>,
    embedder: Mutex<Option<Embedder>>,
}

/// The index of one inventory. It holds visible tools only, so a hidden one cannot even sway a score.
struct Indexed {
    inventory: u64,
    servers: u64,
    index: Shared<BoxFuture<'static, Arc<Index>>>,
    meanings: Mutex<Option<Meanings>>,
}

impl Indexes {
    fn of(&self, catalog: &Arc<Catalog>) -> Arc<Indexed> {
        let mut recent = lock(&self.recent);
        match recent.iter().position(|indexed| indexed.inventory == catalog.inventory()) {
            Some(at) => recent[..=at].rotate_right(1),
            None => {
                let (inventory, catalog) = (catalog.inventory(), catalog.clone());
                let servers =
                    catalog.servers.iter().fold(0, |so_far, server| model::id::fingerprint((so_far, server.name())));
                // Of the indexes over the same servers, all but the last are most likely outdated.
                let mut alike = 0..1;
                recent.retain(|indexed| indexed.servers != servers || alike.next().is_some());
                recent.truncate(KEPT_INDEXES - 1);
                let index = model::in_background(move || Arc::new(Index::new(&catalog))).boxed().shared();
                recent.insert(0, Indexed { inventory, servers, index, meanings: Mutex::default() }.into());
            }
        }
        recent[0].clone()
    }

    /// Each document's closeness to the query, once a model is there and has embedded them all.
    async fn similarity(
        &self,
        context: &Context<'_>,
        indexed: &Indexed,
        index: &Arc<Index>,
        query: &str,
    ) -> Option<Vec<f32>> {
        let (paths, settings) = (&context.engine.paths, context.reach.settings());
        let folder =
            settings.embedding_model.clone().or_else(|| Some(paths.pulled_model()).filter(|folder| folder.exists()))?;
        let meanings = {
            let mut embedder = lock(&self.embedder);
            embedder.take_if(|embedder| !embedder.serves(&folder));
            let embedder = embedder.get_or_insert_with(|| Embedder::start(folder, paths.cache.clone()));
            let mut meanings = lock(&indexed.meanings);
            meanings.take_if(|meanings| !embedder.made(meanings));
            meanings.get_or_insert_with(|| embedder.embed(index.clone())).clone()
        };
        meanings.similarity(query).await
    }
}

pub async fn ranked(context: &Context<'_>, search: Search) -> Result<SearchReport> {
    discover::check_query(&search.query)?;
    let limit = checked_limit(search.limit.unwrap_or(DEFAULT_LIMIT))?;
    let catalog = discover::searchable(context, search.server.as_deref()).await?;
    let indexes = &context.engine.indexes;
    let indexed = indexes.of(&catalog);
    let index = indexed.index.clone().await;
    let similarity = indexes.similarity(context, &indexed, &index, &search.query).await;
    let ranking = if similarity.is_some() { Ranking::Semantic } else { Ranking::Lexical };

    let list = discover::paged(context, &catalog, (&search.server, &search.query, ranking));
    let offset = list.offset(search.cursor.as_deref())?;
    let (total, best) = index.search(&search.query, similarity.as_deref(), offset.saturating_add(limit));
    let (rows, page) = list.page(total, offset, Some(limit));
    let tools = best[rows].iter().map(|hit| Row {
        description: hit.tool.description.clone(),
        signature: Some(hit.tool.summary().signature.clone()),
        safety: Some(hit.tool.safety),
        has_instructions: Some(catalog.server(&hit.server).is_some_and(|server| server.instructions().is_some())),
        ..discover::row(Some(&hit.server), &hit.tool)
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
