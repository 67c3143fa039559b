//! JSON logs on stderr, which for a background runtime is a file of bounded size.

use std::fs::File;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Paths;
use crate::model::{Error, Result};
use crate::platform::files;

const FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Audit {
    EveryCall,
    Off,
}

/// Lines are written by another thread, so that a reader who falls behind stalls no caller.
/// Dropping the guard flushes them.
pub fn start(audit: Audit) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(16_384).finish(std::io::stderr());
    // Only our own events pass: rmcp's hold payloads.
    let audit_level = if matches!(audit, Audit::EveryCall) { Level::INFO } else { Level::ERROR };
    let ours = Targets::new().with_target("toolspan", Level::INFO).with_target("toolspan::audit", audit_level);
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(writer))
        .with(ours)
        .try_init();
    guard
}

pub fn open_file(paths: &Paths) -> Result<File> {
    let path = paths.runtime_log();
    path.parent().map(files::create_private_dir).transpose()?;
    File::options().create(true).append(true).open(&path).map_err(|error| Error::file("open", &path, error))
}

/// Keeps one older file beside the current one.
pub fn rotate(paths: &Paths) {
    let path = paths.runtime_log();
    if path.metadata().is_ok_and(|file| file.len() > FILE_BYTES) {
        let _ = std::fs::copy(&path, path.with_extension("log.1")).and_then(|_| File::create(&path));
    }
}
