//! A sentence-embedding model in ONNX form, run by rten.

use std::path::Path;
use std::sync::{Arc, mpsc};

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use rten_text::Tokenizer;
use rten_text::tokenizer::EncodeOptions;

use crate::api::{Error, Result};
use crate::id;

/// Where a model's folder may hold the network, in order of preference, and then its tokenizer.
pub const MODEL_FILES: [&str; 5] = [
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
    "tokenizer.json",
];
const MOST_TOKENS: usize = 128;

pub type Threads = Arc<ThreadPool>;

/// A thread that is made here inherits its maker's priority.
pub fn single_thread() -> Threads {
    ThreadPool::with_num_threads(1).into()
}

pub struct Network {
    model: Model,
    tokenizer: mpsc::Sender<(String, mpsc::Sender<Result<Vec<i32>>>)>,
    threads: Threads,
    pub dimensions: usize,
    /// Tells one model's vectors from another's.
    pub fingerprint: u64,
}

/// Whether the folder holds a model that runs.
pub fn check(folder: &Path) -> Result<()> {
    Network::load(folder).map(drop)
}

impl Network {
    pub fn load(folder: &Path) -> Result<Self> {
        let unusable =
            |cause: String| Error::file("use the model in", folder, cause).command("model pull");
        let [networks @ .., vocabulary] = MODEL_FILES.map(|name| folder.join(name));
        let file = networks
            .iter()
            .find(|file| file.exists())
            .ok_or_else(|| unusable("it has no model.onnx".into()))?;
        // Otherwise each run packs the weights anew, which for a short query is most of its time.
        let model = ModelOptions::with_all_ops()
            .prepack_weights(true)
            .load_file(file);
        let model = model.map_err(|error| unusable(error.to_string()))?;
        // A tokenizer cannot move between threads, so it gets one to itself.
        let (tokenizer, texts) = mpsc::channel::<(String, mpsc::Sender<_>)>();
        std::thread::spawn(move || {
            let loaded = Tokenizer::from_file(vocabulary)
                .map_err(|error| Error::failed(format!("tokenizer.json: {error}")));
            for (text, reply) in texts {
                let _ = reply.send(
                    loaded
                        .as_ref()
                        .map_err(Clone::clone)
                        .and_then(|loaded| tokenize(loaded, &text)),
                );
            }
        });
        let mut network = Self {
            model,
            tokenizer,
            threads: single_thread(),
            dimensions: 0,
            fingerprint: 0,
        };
        let probe = network
            .embed("list the files in a folder")
            .map_err(|error| unusable(error.message))?;
        network.dimensions = probe.len();
        network.fingerprint = id::fingerprint(
            probe
                .iter()
                .map(|component| (component * 50.0) as i8)
                .collect::<Vec<_>>(),
        );
        Ok(network)
    }

    pub fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.embed_on(text, &self.threads)
    }

    /// The mean of the tokens' states, at length one.
    pub fn embed_on(&self, text: &str, threads: &Threads) -> Result<Vec<f32>> {
        let (reply, tokens) = mpsc::channel();
        let _ = self.tokenizer.send((text.into(), reply));
        let tokens = tokens.recv().map_err(Error::failed)??;
        let count = tokens.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", tokens),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ] {
            if let Some(node) = self.model.find_node(name) {
                inputs.push((
                    node,
                    Value::from_shape([1, count], values)
                        .map_err(Error::failed)?
                        .into(),
                ));
            }
        }
        let output = *self
            .model
            .output_ids()
            .first()
            .ok_or_else(|| Error::failed("it has no output"))?;
        let [states] = self
            .model
            .run_n(
                inputs,
                [output],
                Some(RunOptions::default().with_thread_pool(Some(threads.clone()))),
            )
            .map_err(Error::failed)?;
        let ([_, _, dimensions], states) =
            states.into_shape_vec::<f32, 3>().map_err(Error::failed)?;
        let sum: Vec<f32> = (0..dimensions)
            .map(|at| states.iter().skip(at).step_by(dimensions).sum())
            .collect();
        let length = sum
            .iter()
            .map(|component| component * component)
            .sum::<f32>()
            .sqrt()
            .max(f32::EPSILON);
        Ok(sum
            .into_iter()
            .map(|component| component / length)
            .collect())
    }
}

fn tokenize(tokenizer: &Tokenizer, text: &str) -> Result<Vec<i32>> {
    let options = EncodeOptions {
        max_chunk_len: Some(MOST_TOKENS),
        ..Default::default()
    };
    // rten-text 0.27 counts each piece's "##" into its offset, and panics if that passes the end
    // of the text. Trailing spaces make room and yield no tokens.
    let padded = format!("{text}{}", "  ".repeat(text.len()));
    Ok(tokenizer
        .encode(padded.as_str(), Some(options))
        .map_err(Error::failed)?
        .token_ids()
        .iter()
        .map(|id| id.cast_signed())
        .collect())
}
