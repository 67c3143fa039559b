//! The recent stderr of one backend, bounded and without its secrets.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::api::Logs;
use crate::sync::lock;
use crate::{limits, text};

#[derive(Default)]
pub struct Log(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    kept: VecDeque<String>,
    bytes: usize,
    /// How many lines there have ever been.
    end: u64,
}

/// What a line costs besides its text, so that empty ones are bounded too.
const LINE_OVERHEAD: usize = 32;

const OWN_MARK: &str = "[toolspan]";

impl Log {
    /// Adds a line of toolspan's own.
    pub fn note(&self, line: &str) {
        self.add(&format!("{OWN_MARK} {line}"));
    }

    /// Adds a line of stderr, from which secrets must have been masked already.
    pub fn add(&self, line: &str) {
        let line = text::clip(line.trim_end(), 2000).into_owned();
        let mut lines = lock(&self.0);
        lines.bytes += line.len() + LINE_OVERHEAD;
        lines.end += 1;
        lines.kept.push_back(line);
        while lines.bytes > limits::LOG_BYTES {
            lines.bytes -= lines.kept.pop_front().map_or(0, |old| old.len()) + LINE_OVERHEAD;
        }
    }

    pub fn end(&self) -> u64 {
        lock(&self.0).end
    }

    pub fn after(&self, position: u64) -> Logs {
        let lines = lock(&self.0);
        // A position past the end is from an earlier runtime.
        let new = lines.end.checked_sub(position).unwrap_or(lines.end) as usize;
        Logs {
            lines: lines
                .kept
                .iter()
                .skip(lines.kept.len().saturating_sub(new))
                .cloned()
                .collect(),
            end: lines.end,
        }
    }

    /// Returns the last few lines after `position`, worded to follow a sentence about a failure.
    pub fn tail(&self, position: u64) -> String {
        let lines = self.after(position.max(self.end().saturating_sub(8))).lines;
        let quoted: String = lines
            .iter()
            .filter(|line| !line.starts_with(OWN_MARK))
            .map(|line| format!("\n  {}", text::clip(line, 300)))
            .collect();
        if quoted.is_empty() {
            quoted
        } else {
            format!(". The end of its stderr:{quoted}")
        }
    }
}
