//! JSON logs on stderr, which for a background runtime is a file of bounded size.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;
use std::thread::Thread;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::api::{Error, Result};
use crate::config::Paths;
use crate::os::files;
use crate::sync::lock;

const FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Audit {
    EveryCall,
    Off,
}

/// Lines wait here for another thread, so that a burst shares one write and a slow reader stalls no caller.
static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
const PENDING_BYTES: usize = 4 << 20;
const BATCH_TIME: Duration = Duration::from_millis(10);

struct Queue(Thread);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut pending = lock(&PENDING);
        if pending.is_empty() {
            self.0.unpark();
        }
        if pending.len() < PENDING_BYTES {
            pending.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it writes the last lines.
pub struct Logger;

impl Drop for Logger {
    fn drop(&mut self) {
        write_pending();
    }
}

fn write_pending() {
    // Stderr is locked first, so that the last lines cannot overtake a batch that is being written.
    let mut stderr = io::stderr().lock();
    let lines = std::mem::take(&mut *lock(&PENDING));
    let _ = stderr.write_all(&lines);
}

pub fn start(audit: Audit) -> Logger {
    let thread = std::thread::spawn(|| {
        loop {
            std::thread::park();
            std::thread::sleep(BATCH_TIME);
            write_pending();
        }
    });
    let writer = move || Queue(thread.thread().clone());
    // Only our own events pass: rmcp's hold payloads.
    let audit_level = if matches!(audit, Audit::EveryCall) {
        Level::INFO
    } else {
        Level::ERROR
    };
    let ours = Targets::new()
        .with_target("toolspan", Level::INFO)
        .with_target("toolspan::audit", audit_level);
    let _ = tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .json()
                .flatten_event(true)
                .with_writer(writer),
        )
        .with(ours)
        .try_init();
    Logger
}

pub fn open_file(paths: &Paths) -> Result<File> {
    let path = paths.runtime_log();
    path.parent().map(files::create_private_dir).transpose()?;
    File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(|error| Error::file("open", &path, error))
}

/// Keeps one older file beside the current one.
pub fn rotate(paths: &Paths) {
    let path = paths.runtime_log();
    if path.metadata().is_ok_and(|file| file.len() > FILE_BYTES) {
        let _ =
            std::fs::copy(&path, path.with_extension("log.1")).and_then(|_| File::create(&path));
    }
}
