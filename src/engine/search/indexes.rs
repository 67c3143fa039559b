//! The search indexes of the inventories that were searched last.

use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, FutureExt, Shared};

use crate::catalog::Catalog;
use crate::catalog::ranking::Index;
use crate::engine::Context;
use crate::engine::semantic::{Embedder, Meanings};
use crate::id;
use crate::sync::{in_background, lock};

const KEPT_INDEXES: usize = 8;

#[derive(Default)]
pub struct Indexes {
    /// Most recently used first.
    recent: Mutex<Vec<Arc<Indexed>>>,
    embedder: Mutex<Option<Embedder>>,
}

/// The index of one inventory. It holds visible tools only, so a hidden one cannot even sway a score.
pub struct Indexed {
    inventory: u64,
    servers: u64,
    pub index: Shared<BoxFuture<'static, Arc<Index>>>,
    meanings: Mutex<Option<Meanings>>,
}

impl Indexes {
    pub fn of(&self, catalog: &Arc<Catalog>) -> Arc<Indexed> {
        let mut recent = lock(&self.recent);
        match recent
            .iter()
            .position(|indexed| indexed.inventory == catalog.inventory())
        {
            Some(at) => recent[..=at].rotate_right(1),
            None => {
                let (inventory, catalog) = (catalog.inventory(), catalog.clone());
                let servers = catalog
                    .servers
                    .iter()
                    .fold(0, |so_far, server| id::fingerprint((so_far, server.name())));
                // Of the indexes over the same servers, all but the last are most likely outdated.
                let mut alike = 0..1;
                recent.retain(|indexed| indexed.servers != servers || alike.next().is_some());
                recent.truncate(KEPT_INDEXES - 1);
                let index = in_background(move || Arc::new(Index::new(&catalog)))
                    .boxed()
                    .shared();
                recent.insert(
                    0,
                    Indexed {
                        inventory,
                        servers,
                        index,
                        meanings: Mutex::default(),
                    }
                    .into(),
                );
            }
        }
        recent[0].clone()
    }

    /// Each document's closeness to the query, once a model is there and has embedded them all.
    pub(super) async fn similarity(
        &self,
        context: &Context<'_>,
        indexed: &Indexed,
        index: &Arc<Index>,
        query: &str,
    ) -> Option<Vec<f32>> {
        let paths = &context.engine.paths;
        let folder = context.reach.settings().model_folder(paths)?;
        let meanings = {
            let mut embedder = lock(&self.embedder);
            embedder.take_if(|embedder| !embedder.serves(&folder));
            let embedder =
                embedder.get_or_insert_with(|| Embedder::start(folder, paths.cache.clone()));
            let mut meanings = lock(&indexed.meanings);
            meanings.take_if(|meanings| !embedder.made(meanings));
            meanings
                .get_or_insert_with(|| embedder.embed(index.clone()))
                .clone()
        };
        meanings.similarity(query).await
    }
}
