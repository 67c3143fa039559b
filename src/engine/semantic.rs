//! Search by meaning. A background thread turns each tool's text into a vector with an embedding
//! model, and caches the vectors on disk.

mod network;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub use network::{MODEL_FILES, check};
use network::{Network, Threads};
use tokio::sync::watch;

use crate::catalog::ranking::{Document, Index, spaced};
use crate::os::{self, Stamps, files};
use crate::sync::in_background;
use crate::{id, text};

/// Each component of a vector is multiplied by this and rounded, so that it can be kept in a byte.
const SCALE: f32 = 400.0;
/// The share of a tool's vector that comes from its name alone. The rest comes from its name and
/// description together.
const NAME_SHARE: f32 = 0.25;
/// A cache file that has grown past this size is deleted and started afresh.
const CACHE_BYTES: u64 = 64 << 20;
/// How long a search waits for the model to load, before it goes on by words alone.
const LOAD_TIMEOUT: Duration = Duration::from_secs(1);

/// The handle to the thread that embeds tools with one model. Dropping it ends the thread, once the
/// jobs in its queue are done.
pub struct Embedder {
    folder: PathBuf,
    /// The stamps of the model's files. The `Arc` also identifies this embedder.
    files: Arc<Stamps>,
    jobs: mpsc::Sender<Job>,
}

/// An index to embed, and the channel to report on.
struct Job {
    index: Arc<Index>,
    progress: watch::Sender<Progress>,
}

/// The vectors of one index's tools, which may still be in the making.
#[derive(Clone)]
pub struct Meanings {
    files: Arc<Stamps>,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone)]
enum Progress {
    /// The model and the cache are being read. This is brief, so a search waits for it.
    Loading,
    /// Tools that were not in the cache are being embedded. A search does not wait for this.
    Embedding,
    /// Holds the model, for embedding queries, and the documents' vectors one after another.
    Ready(Arc<Network>, Arc<[i8]>),
}

impl Embedder {
    /// Starts a thread that loads the model in `folder`. If that fails, searches go by words alone.
    pub fn start(folder: PathBuf, cache: PathBuf) -> Self {
        let (jobs, queue) = mpsc::channel();
        let files = Stamps::of(MODEL_FILES.map(|name| folder.join(name)));
        let embedder = Self {
            folder: folder.clone(),
            files: files.into(),
            jobs,
        };
        std::thread::spawn(move || match Network::load(&folder) {
            Ok(network) => Worker::new(network, &cache).work(&queue),
            Err(error) => tracing::warn!(%error, "searching without the model"),
        });
        embedder
    }

    /// Returns whether this embedder runs the model in `folder`, and that model's files have not
    /// changed since it started.
    pub fn serves(&self, folder: &Path) -> bool {
        self.folder == folder && self.files.are_current()
    }

    /// Returns whether `meanings` came from this embedder.
    pub fn made(&self, meanings: &Meanings) -> bool {
        Arc::ptr_eq(&self.files, &meanings.files)
    }

    /// Queues an index for embedding, and returns at once.
    pub fn embed(&self, index: Arc<Index>) -> Meanings {
        let (sender, progress) = watch::channel(Progress::Loading);
        let _ = self.jobs.send(Job {
            index,
            progress: sender,
        });
        Meanings {
            files: self.files.clone(),
            progress,
        }
    }
}

impl Meanings {
    /// Returns each document's closeness in meaning to `query`, or `None` if the vectors are not
    /// ready or the model fails.
    pub async fn similarity(mut self, query: &str) -> Option<Vec<f32>> {
        let loaded = self
            .progress
            .wait_for(|progress| !matches!(progress, Progress::Loading));
        let progress = match tokio::time::timeout(LOAD_TIMEOUT, loaded).await {
            Ok(Ok(progress)) => progress.clone(),
            _ => return None,
        };
        let Progress::Ready(network, vectors) = progress else {
            return None;
        };
        let query = query.to_owned();
        in_background(move || {
            let query = quantized(&network.embed(&query).ok()?);
            let documents = vectors.chunks_exact(query.len());
            Some(
                documents
                    .map(|vector| dot_product(vector, &query))
                    .collect(),
            )
        })
        .await
    }
}

/// Rounds each component to a byte. See [`SCALE`].
fn quantized(vector: &[f32]) -> Vec<i8> {
    vector
        .iter()
        .map(|component| (component * SCALE).round() as i8)
        .collect()
}

/// Multiplies two quantized vectors, and undoes their scaling.
fn dot_product(left: &[i8], right: &[i8]) -> f32 {
    let products = left
        .iter()
        .zip(right)
        .map(|(a, b)| i32::from(*a) * i32::from(*b));
    products.sum::<i32>() as f32 / (SCALE * SCALE)
}

/// The state of the embedding thread.
struct Worker {
    network: Arc<Network>,
    cache: Cache,
}

impl Worker {
    fn new(network: Network, cache: &Path) -> Self {
        Self {
            cache: Cache::open(&cache.join("embeddings"), &network),
            network: network.into(),
        }
    }

    /// Does each job in turn, at a low priority so that it does not slow down calls.
    fn work(mut self, queue: &mpsc::Receiver<Job>) {
        os::lower_thread_priority();
        let threads = network::single_thread();
        for job in queue {
            if let Some(vectors) = self.vectors(&job, &threads) {
                let ready = Progress::Ready(self.network.clone(), vectors.into());
                job.progress.send_replace(ready);
            }
        }
    }

    /// Returns the vectors of a job's documents, one after another. Returns `None` if the model
    /// fails, or as soon as nobody is waiting for them any more.
    fn vectors(&mut self, job: &Job, threads: &Threads) -> Option<Vec<i8>> {
        let mut vectors = Vec::new();
        for document in &job.index.documents {
            if job.progress.is_closed() {
                return None;
            }
            vectors.extend(self.vector(document, &job.progress, threads)?);
        }
        Some(vectors)
    }

    /// Returns a tool's vector, from the cache if possible.
    ///
    /// It is a blend of two vectors, one for the name and one for the whole text. Similarity is
    /// linear in the tool's vector, so blending them here equals blending two scores in a search.
    fn vector(
        &mut self,
        document: &Document,
        progress: &watch::Sender<Progress>,
        threads: &Threads,
    ) -> Option<Vec<i8>> {
        let name = spaced(&format!("{} {}", document.server, document.tool.name));
        let description = document.tool.description.as_deref().unwrap_or_default();
        let whole = format!("{name}: {}", text::clip(description, 1000));
        let hash = id::fingerprint(&whole);
        if let Some(vector) = self.cache.vectors.get(&hash) {
            return Some(vector.clone());
        }

        progress.send_replace(Progress::Embedding);
        let embed = |text| {
            self.network
                .embed_on(text, threads)
                .inspect_err(|error| tracing::warn!(%error, "searching without the model"))
                .ok()
        };
        let of_whole = embed(&whole)?;
        let of_name = embed(&name)?;
        let blend: Vec<f32> = of_whole
            .iter()
            .zip(&of_name)
            .map(|(whole, name)| (1.0 - NAME_SHARE) * whole + NAME_SHARE * name)
            .collect();
        let vector = quantized(&blend);
        self.cache.insert(hash, vector.clone());
        Some(vector)
    }
}

/// The vectors that one model has made, in memory and in a file.
struct Cache {
    /// The vectors, by the hash of the tool's text.
    vectors: HashMap<u64, Vec<i8>>,
    /// Holds records of a hash followed by a vector. Each is appended in a single write, so that
    /// several processes can share the file.
    file: Option<File>,
}

impl Cache {
    /// Loads this model's file from `folder`. If the file cannot be used, the vectors are kept only
    /// in memory.
    fn open(folder: &Path, network: &Network) -> Self {
        let path = folder.join(format!("{:016x}.bin", network.fingerprint));
        let record_size = size_of::<u64>() + network.dimensions;
        // A file that ends in part of a record would misalign every record added after it.
        if let Ok(metadata) = fs::metadata(&path)
            && (metadata.len() > CACHE_BYTES || metadata.len() % record_size as u64 != 0)
        {
            let _ = fs::remove_file(&path);
        }
        let stored = fs::read(&path).unwrap_or_default();
        let mut vectors = HashMap::new();
        for record in stored.chunks_exact(record_size) {
            let (hash, bytes) = record.split_first_chunk().expect("a record has a hash");
            let vector = bytes.iter().map(|byte| byte.cast_signed()).collect();
            vectors.insert(u64::from_le_bytes(*hash), vector);
        }
        let _ = files::create_private_dir(folder);
        let file = File::options().create(true).append(true).open(path).ok();
        Self { vectors, file }
    }

    fn insert(&mut self, hash: u64, vector: Vec<i8>) {
        if let Some(file) = &mut self.file {
            let mut record = hash.to_le_bytes().to_vec();
            record.extend(vector.iter().map(|component| component.cast_unsigned()));
            let _ = file.write_all(&record);
        }
        self.vectors.insert(hash, vector);
    }
}
