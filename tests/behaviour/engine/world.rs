//! An engine, its config and its one backend.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolspan::api::{Environment, Restriction, Session};
use toolspan::{Caller, Engine, Paths, Request, Running};

use super::backend::Backend;

pub struct World {
    pub engine: Arc<Engine>,
    pub backend: Backend,
    paths: Paths,
    edits: Cell<usize>,
    _directory: tempfile::TempDir,
}

impl World {
    /// The backend is the server `demo`, and `options` are the other fields of its entry.
    pub async fn new(options: Value) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut paths = Paths::new(Some(directory.path()), None).unwrap();
        paths.cache = directory.path().join("cache");
        let world = Self {
            engine: Engine::local(&paths),
            backend: Backend::start().await,
            paths,
            edits: Cell::new(0),
            _directory: directory,
        };
        world.configure(json!({ "mcpServers": { "demo": world.entry(options) } }));
        world
    }

    pub fn entry(&self, mut options: Value) -> Value {
        options["type"] = json!("http");
        options["url"] = json!(self.backend.url);
        options
    }

    /// Replaces the config. Each edition is longer than the last, because a test makes edits faster
    /// than a file's time can tell them apart.
    pub fn configure(&self, config: Value) {
        self.edits.update(|count| count + 1);
        let length = 1000 + self.edits.get();
        let draft = self.paths.home.join("draft");
        std::fs::write(&draft, format!("{:length$}", config.to_string())).unwrap();
        std::fs::rename(draft, &self.paths.file).unwrap();
    }

    pub fn caller(&self, restriction: Restriction) -> Arc<Caller> {
        let environment = Environment {
            cwd: self.paths.home.clone(),
            project: None,
            variables: Default::default(),
            umask: 0o022,
            session: Session::Shell(None),
        };
        Caller::local(environment, restriction).into()
    }

    pub fn start(&self, request: Request) -> Running {
        self.engine
            .start(&self.caller(Restriction::default()), request)
    }

    /// Starts a call of `demo/write` that takes the backend this many seconds.
    pub fn write_for(&self, seconds: u64) -> Running {
        let args = json!({ "label": 0, "ms": seconds * 1000 });
        self.start(Request::run("demo/write", args).unwrap())
    }
}

/// Lets this much time pass, and all that can happen in it happen.
pub async fn pass(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}
