//! JSON logs, one event to a line.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use super::log_line::JsonLine;
use crate::api::{Error, Result};
use crate::config::Paths;
use crate::os::files;

pub const LEVEL_VARIABLE: &str = "TOOLSPAN_LOG_LEVEL";

const FILE_BYTES: u64 = 16 << 20;
const QUEUED_LINES: usize = 4_096;
const BATCH_TIME: Duration = Duration::from_millis(10);

/// Counts the lines that found the queue full.
static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// How much is logged. Each level includes those before it.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Level {
    Off,
    Error,
    Warn,
    #[default]
    Info,
}

impl Level {
    /// Reads the level for a command that has no `--log-level`.
    pub fn from_variable() -> Result<Self> {
        match std::env::var(LEVEL_VARIABLE) {
            Ok(name) if !name.is_empty() => Self::from_str(&name, true).map_err(|_| {
                Error::usage(format!("{LEVEL_VARIABLE} names no level."))
                    .advice("Use off, error, warn or info.")
            }),
            _ => Ok(Self::default()),
        }
    }

    fn filter(self) -> LevelFilter {
        match self {
            Self::Off => LevelFilter::OFF,
            Self::Error => LevelFilter::ERROR,
            Self::Warn => LevelFilter::WARN,
            Self::Info => LevelFilter::INFO,
        }
    }
}

/// Logs to `output` from a thread of its own, so that a slow disk or reader stalls no caller.
/// Dropping the guard writes the last lines.
pub fn start(paths: &Paths, level: Level, output: impl Write + Send + 'static) -> WorkerGuard {
    let sink = Sink {
        output: BufWriter::with_capacity(64 << 10, output),
        file: paths.runtime_log(),
        reported_drops: 0,
    };
    let (queue, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(QUEUED_LINES)
        .finish(sink);
    DROPPED.get_or_init(|| queue.error_counter());
    subscribe(level, queue);
    guard
}

/// Logs straight to the file, for a command that ends too soon to be worth a thread.
pub fn start_for_one_command(paths: &Paths, level: Level) {
    rotate(&paths.runtime_log());
    if let Ok(file) = open_file(paths) {
        subscribe(level, Mutex::new(file));
    }
}

fn subscribe(level: Level, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    // Only our own events pass, because the libraries' may hold payloads and credentials.
    let ours = Targets::new().with_target("toolspan", level.filter());
    let json = tracing_subscriber::fmt::layer()
        .event_format(JsonLine)
        .with_writer(writer);
    let _ = tracing_subscriber::registry()
        .with(json)
        .with(ours)
        .try_init();
}

/// The log thread's output. It is flushed whenever the queue is empty.
struct Sink<W: Write> {
    output: BufWriter<W>,
    file: PathBuf,
    reported_drops: usize,
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.output.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()?;
        rotate(&self.file);
        let dropped = DROPPED.get().map_or(0, ErrorCounter::dropped_lines);
        if dropped > self.reported_drops {
            tracing::warn!(
                count = dropped - self.reported_drops,
                "log lines were dropped, because the log was not read"
            );
            self.reported_drops = dropped;
        }
        // The next lines gather meanwhile, so that a caller does not pay to wake this thread for
        // each.
        std::thread::sleep(BATCH_TIME);
        Ok(())
    }
}

/// Opens the config's log file for appending.
pub fn open_file(paths: &Paths) -> Result<File> {
    let path = paths.runtime_log();
    path.parent().map(files::create_private_dir).transpose()?;
    File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(|error| Error::file("open", &path, error))
}

/// Copies a full log to `.log.1` and empties it. Renaming would not do, since it is open as stderr.
fn rotate(path: &Path) {
    if path.metadata().is_ok_and(|file| file.len() > FILE_BYTES) {
        let _ = std::fs::copy(path, path.with_extension("log.1")).and_then(|_| File::create(path));
    }
}
