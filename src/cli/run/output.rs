//! Renders the output of `run` for the shell.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::media::Media;
use crate::api::{Block, Output, Structure};
use crate::cli::console;
use crate::cli::invocation::Invocation;
use crate::render::{self, result};

#[derive(Args)]
pub struct OutputArgs {
    /// Without one: the tool's text, or its structured content as TOON
    #[arg(long)]
    format: Option<ResultFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    raw: bool,
    /// Where to save images, audio and blobs [default: a folder in the cache]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ResultFormat {
    Toon,
    Json,
    Text,
    Compact,
}

impl OutputArgs {
    /// Returns the format that was asked for, with `--raw` counting as JSON.
    pub fn format(&self) -> Option<ResultFormat> {
        if self.raw {
            Some(ResultFormat::Json)
        } else {
            self.format
        }
    }
}

/// Renders an output in the chosen format. The formats that show text save any media to files.
/// `max_chars` is the limit for the compact format.
pub fn rendered(
    invocation: &Invocation,
    output: &Output,
    options: &OutputArgs,
    max_chars: usize,
) -> String {
    let media = Media::new(options.output_dir.clone(), &invocation.paths);
    let stand_in = |block: &Block| media.save(block, &output.tool.tool);
    match options.format() {
        None => result::default(output, stand_in),
        Some(ResultFormat::Json) => result::data(&output.result).pretty(),
        Some(ResultFormat::Toon) => render::toon(&result::data(&output.result)),
        Some(ResultFormat::Text) => as_text(output, stand_in),
        Some(ResultFormat::Compact) => {
            compacted(invocation, output, as_text(output, stand_in), max_chars)
        }
    }
}

/// Returns the text of the blocks. A result that has only structured content is shown as JSON.
fn as_text(output: &Output, stand_in: impl FnMut(&Block) -> String) -> String {
    let text = result::blocks(&output.result, stand_in);
    if text.is_empty() && output.result.structure("") == Structure::Extra && !output.selected {
        return result::data(&output.result).to_string();
    }
    text
}

/// Cuts `text` to `max_chars`. If that leaves no room to name the saved result, a note on stderr
/// names it.
fn compacted(invocation: &Invocation, output: &Output, text: String, max_chars: usize) -> String {
    // A long result that could not be saved is not cut, since the rest would be lost. A notice has
    // already told the user.
    if output.saved.is_none() && output.result.text().chars().nth(max_chars).is_some() {
        return text;
    }
    let cut = result::compact(&text, max_chars, output.saved.as_ref());
    if let Some(saved) = &output.saved
        && cut != text
        && !cut.contains(&saved.handle)
    {
        let inspect = invocation.voice().inspect(&saved.handle);
        console::note(&format!(
            "toolspan: all {} bytes are saved. Run {inspect}.",
            saved.bytes
        ));
    }
    cut
}
