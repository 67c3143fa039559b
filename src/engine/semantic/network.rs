//! Runs a sentence-embedding model in ONNX form, with rten.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use rten_text::Tokenizer;
use rten_text::tokenizer::EncodeOptions;

use crate::api::{Error, Result};
use crate::id;

/// The files in a model's folder: the four places where the network may be, in order of preference,
/// and last the tokenizer.
pub const MODEL_FILES: [&str; 5] = [
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
    "tokenizer.json",
];
/// Only this many tokens from the start of a text are embedded.
const MAX_TOKENS: usize = 128;

pub type Threads = Arc<ThreadPool>;

/// Makes a pool of one thread to run the model on. That thread inherits the priority of the thread
/// that calls this.
pub fn single_thread() -> Threads {
    ThreadPool::with_num_threads(1).into()
}

/// A text to tokenize, and the channel for its tokens.
type TokenizerJob = (String, mpsc::Sender<Result<Vec<i32>>>);

/// A loaded model, which turns a text into a vector.
pub struct Network {
    model: Model,
    tokenizer: mpsc::Sender<TokenizerJob>,
    threads: Threads,
    /// The length of each vector.
    pub dimensions: usize,
    /// Identifies the model, so that its cached vectors are never mixed with another's.
    pub fingerprint: u64,
}

/// Checks that `folder` holds a model that runs.
pub fn check(folder: &Path) -> Result<()> {
    Network::load(folder).map(drop)
}

impl Network {
    /// Loads the model in `folder`, and tries it on one text.
    pub fn load(folder: &Path) -> Result<Self> {
        let unusable =
            |cause: String| Error::file("use the model in", folder, cause).command("model pull");
        let [networks @ .., vocabulary] = MODEL_FILES.map(|name| folder.join(name));
        let Some(file) = networks.iter().find(|file| file.exists()) else {
            return Err(unusable("it has no model.onnx".into()));
        };
        // The weights are packed once, here. Otherwise each run would pack them again, which takes
        // most of the time of a short query.
        let model = ModelOptions::with_all_ops()
            .prepack_weights(true)
            .load_file(file)
            .map_err(|error| unusable(error.to_string()))?;
        let mut network = Self {
            model,
            tokenizer: spawn_tokenizer(vocabulary),
            threads: single_thread(),
            dimensions: 0,
            fingerprint: 0,
        };

        // The vector of a fixed text gives the model's dimensions and identifies it. It is rounded
        // first, so that tiny differences in arithmetic do not count.
        let probe = network
            .embed("list the files in a folder")
            .map_err(|error| unusable(error.message))?;
        let rounded: Vec<_> = probe
            .iter()
            .map(|component| (component * 50.0) as i8)
            .collect();
        network.dimensions = probe.len();
        network.fingerprint = id::fingerprint(rounded);
        Ok(network)
    }

    /// Embeds a text on the network's own thread, which runs at normal priority.
    pub fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.embed_on(text, &self.threads)
    }

    /// Embeds a text on the given threads. Its vector is the mean of its tokens' states, scaled to
    /// a length of one.
    pub fn embed_on(&self, text: &str, threads: &Threads) -> Result<Vec<f32>> {
        let (reply, tokens) = mpsc::channel();
        let _ = self.tokenizer.send((text.into(), reply));
        let tokens = tokens.recv().map_err(Error::failed)??;

        let states = self.run(tokens, threads)?;
        let ([_, _, dimensions], states) =
            states.into_shape_vec::<f32, 3>().map_err(Error::failed)?;
        let sum: Vec<f32> = (0..dimensions)
            .map(|at| states.iter().skip(at).step_by(dimensions).sum())
            .collect();
        Ok(normalized(&sum))
    }

    /// Runs the model, and returns the state of each token.
    fn run(&self, tokens: Vec<i32>, threads: &Threads) -> Result<Value> {
        let count = tokens.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", tokens),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ] {
            // Not every model takes all three inputs.
            if let Some(node) = self.model.find_node(name) {
                let tensor = Value::from_shape([1, count], values).map_err(Error::failed)?;
                inputs.push((node, tensor.into()));
            }
        }
        let Some(&output) = self.model.output_ids().first() else {
            return Err(Error::failed("it has no output"));
        };
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        let [states] = self
            .model
            .run_n(inputs, [output], Some(options))
            .map_err(Error::failed)?;
        Ok(states)
    }
}

/// Scales a vector to a length of one.
fn normalized(vector: &[f32]) -> Vec<f32> {
    let squares: f32 = vector.iter().map(|component| component * component).sum();
    let length = squares.sqrt().max(f32::EPSILON);
    vector.iter().map(|component| component / length).collect()
}

/// Starts a thread that tokenizes texts. A tokenizer cannot move between threads, so it needs one
/// of its own. If `file` cannot be loaded, every job is answered with that error.
fn spawn_tokenizer(file: PathBuf) -> mpsc::Sender<TokenizerJob> {
    let (jobs, queue) = mpsc::channel::<TokenizerJob>();
    std::thread::spawn(move || {
        let loaded = Tokenizer::from_file(file);
        for (text, reply) in queue {
            let tokens = match &loaded {
                Ok(tokenizer) => tokenize(tokenizer, &text),
                Err(error) => Err(Error::failed(format!("tokenizer.json: {error}"))),
            };
            let _ = reply.send(tokens);
        }
    });
    jobs
}

fn tokenize(tokenizer: &Tokenizer, text: &str) -> Result<Vec<i32>> {
    let options = EncodeOptions {
        max_chunk_len: Some(MAX_TOKENS),
        ..Default::default()
    };
    // rten-text 0.27 counts each piece's "##" into its offset, and panics if that passes the end
    // of the text. Trailing spaces make room and yield no tokens.
    let padded = format!("{text}{}", "  ".repeat(text.len()));
    let encoded = tokenizer
        .encode(padded.as_str(), Some(options))
        .map_err(Error::failed)?;
    let ids = encoded.token_ids();
    Ok(ids.iter().map(|id| id.cast_signed()).collect())
}
