//! Embeds tools on a thread of its own, and keeps their vectors on disk.

mod network;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use network::Network;
pub use network::{MODEL_FILES, check};
use tokio::sync::watch;

use crate::catalog::ranking::{Document, Index};
use crate::os::{self, Stamps, files};
use crate::sync::in_background;
use crate::{id, text};

/// Each component of a vector is stored in a byte, times this.
const SCALE: f32 = 400.0;
/// How much a tool's name counts beside its name and description together.
const NAME_SHARE: f32 = 0.25;
/// Past this, the cache file is started afresh.
const CACHE_BYTES: u64 = 64 << 20;

pub struct Embedder {
    folder: PathBuf,
    files: Arc<Stamps>,
    jobs: mpsc::Sender<(Arc<Index>, watch::Sender<Progress>)>,
}

/// The vectors of one index, now or later.
#[derive(Clone)]
pub struct Meanings {
    files: Arc<Stamps>,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone)]
enum Progress {
    /// Reading the model and the cache, which is brief and worth waiting for.
    Loading,
    Embedding,
    Ready(Arc<Network>, Arc<[i8]>),
}

impl Embedder {
    pub fn start(folder: PathBuf, cache: PathBuf) -> Self {
        let (jobs, queue) = mpsc::channel();
        let (own_folder, files) = (
            folder.clone(),
            Stamps::of(MODEL_FILES.map(|name| folder.join(name))).into(),
        );
        std::thread::spawn(move || match Network::load(&own_folder) {
            Ok(network) => Worker::new(network, &cache).work(&queue),
            Err(error) => tracing::warn!(%error, "searching without the model"),
        });
        Self {
            folder,
            files,
            jobs,
        }
    }

    /// False for another folder, and once the model in this one has been replaced.
    pub fn serves(&self, folder: &Path) -> bool {
        self.folder == folder && self.files.are_current()
    }

    pub fn made(&self, meanings: &Meanings) -> bool {
        Arc::ptr_eq(&self.files, &meanings.files)
    }

    pub fn embed(&self, index: Arc<Index>) -> Meanings {
        let (sender, progress) = watch::channel(Progress::Loading);
        let _ = self.jobs.send((index, sender));
        Meanings {
            files: self.files.clone(),
            progress,
        }
    }
}

impl Meanings {
    pub async fn similarity(mut self, query: &str) -> Option<Vec<f32>> {
        let loaded = self
            .progress
            .wait_for(|progress| !matches!(progress, Progress::Loading));
        let progress = tokio::time::timeout(std::time::Duration::from_secs(1), loaded)
            .await
            .ok()?
            .ok()?
            .clone();
        let (Progress::Ready(network, vectors), query) = (progress, query.to_owned()) else {
            return None;
        };
        in_background(move || {
            let query = quantized(network.embed(&query).ok()?.into_iter());
            let dot = |vector: &[i8]| {
                vector
                    .iter()
                    .zip(&query)
                    .map(|(a, b)| i32::from(*a) * i32::from(*b))
                    .sum::<i32>()
            };
            Some(
                vectors
                    .chunks_exact(query.len())
                    .map(|vector| dot(vector) as f32 / (SCALE * SCALE))
                    .collect(),
            )
        })
        .await
    }
}

fn quantized(vector: impl Iterator<Item = f32>) -> Vec<i8> {
    vector
        .map(|component| (component * SCALE).round() as i8)
        .collect()
}

struct Worker {
    network: Arc<Network>,
    /// By the hash of a tool's text.
    vectors: HashMap<u64, Vec<i8>>,
    /// Records of a hash and a vector, appended one write at a time so that processes can share it.
    cache: Option<std::fs::File>,
}

impl Worker {
    fn new(network: Network, cache: &Path) -> Self {
        let folder = cache.join("embeddings");
        let path = folder.join(format!("{:016x}.bin", network.fingerprint));
        let record = 8 + network.dimensions;
        if std::fs::metadata(&path)
            .is_ok_and(|file| file.len() > CACHE_BYTES || file.len() % record as u64 != 0)
        {
            let _ = std::fs::remove_file(&path);
        }
        let stored = std::fs::read(&path).unwrap_or_default();
        let records = stored
            .chunks_exact(record)
            .filter_map(<[u8]>::split_first_chunk);
        let vectors = records
            .map(|(hash, vector)| {
                (
                    u64::from_le_bytes(*hash),
                    vector.iter().map(|byte| byte.cast_signed()).collect(),
                )
            })
            .collect();
        let _ = files::create_private_dir(&folder);
        Self {
            network: network.into(),
            vectors,
            cache: std::fs::File::options()
                .create(true)
                .append(true)
                .open(path)
                .ok(),
        }
    }

    fn work(mut self, queue: &mpsc::Receiver<(Arc<Index>, watch::Sender<Progress>)>) {
        os::lower_thread_priority();
        let unhurried = network::single_thread();
        for (index, progress) in queue {
            let wanted = index.documents.iter().take_while(|_| !progress.is_closed());
            let vectors: Option<Vec<_>> = wanted
                .map(|document| self.vector(document, &progress, &unhurried))
                .collect();
            if let Some(vectors) = vectors {
                progress.send_replace(Progress::Ready(
                    self.network.clone(),
                    vectors.concat().into(),
                ));
            }
        }
    }

    /// A similarity is linear in the tool's vector, so its two texts can be blended in advance.
    fn vector(
        &mut self,
        document: &Document,
        progress: &watch::Sender<Progress>,
        threads: &network::Threads,
    ) -> Option<Vec<i8>> {
        let name =
            crate::catalog::ranking::spaced(&format!("{} {}", document.server, document.tool.name));
        let whole = format!(
            "{name}: {}",
            text::clip(
                document.tool.description.as_deref().unwrap_or_default(),
                1000
            )
        );
        let hash = id::fingerprint(&whole);
        if let Some(vector) = self.vectors.get(&hash) {
            return Some(vector.clone());
        }
        progress.send_replace(Progress::Embedding);
        let embed = |text| {
            self.network
                .embed_on(text, threads)
                .inspect_err(|error| tracing::warn!(%error, "searching without the model"))
                .ok()
        };
        let vector = quantized(
            embed(&whole)?
                .into_iter()
                .zip(embed(&name)?)
                .map(|(whole, name)| (1.0 - NAME_SHARE) * whole + NAME_SHARE * name),
        );
        let record: Vec<u8> = hash
            .to_le_bytes()
            .into_iter()
            .chain(vector.iter().map(|component| component.cast_unsigned()))
            .collect();
        if let Some(cache) = &mut self.cache {
            let _ = cache.write_all(&record);
        }
        self.vectors.insert(hash, vector.clone());
        Some(vector)
    }
}
