//! A result as the shell prints it.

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
    pub fn format(&self) -> Option<ResultFormat> {
        if self.raw {
            Some(ResultFormat::Json)
        } else {
            self.format
        }
    }
}

pub fn rendered(
    invocation: &Invocation,
    output: &Output,
    options: &OutputArgs,
    max_chars: usize,
) -> String {
    let media = Media::new(options.output_dir.clone(), &invocation.paths);
    let stand_in = |block: &Block| media.save(block, &output.tool.tool);
    // A result that is only structured has no blocks to print.
    let or_data = |text: String| {
        if text.is_empty() && output.result.structure("") == Structure::Extra && !output.selected {
            result::data(&output.result).to_string()
        } else {
            text
        }
    };
    match options.format() {
        None => result::default(output, stand_in),
        Some(ResultFormat::Json) => result::data(&output.result).pretty(),
        Some(ResultFormat::Toon) => render::toon(&result::data(&output.result)),
        Some(ResultFormat::Text) => or_data(result::blocks(&output.result, stand_in)),
        Some(ResultFormat::Compact) => {
            let text = or_data(result::blocks(&output.result, stand_in));
            // Text that could not be saved is not cut. A notice has said so.
            let is_unsaved =
                output.saved.is_none() && output.result.text().chars().nth(max_chars).is_some();
            let cut = result::compact(
                &text,
                if is_unsaved { 0 } else { max_chars },
                output.saved.as_ref(),
            );
            if let Some(saved) = output
                .saved
                .as_ref()
                .filter(|saved| cut != text && !cut.contains(&saved.handle))
            {
                console::note(&format!(
                    "toolspan: all {} bytes are saved. Run {}.",
                    saved.bytes,
                    invocation.voice().inspect(&saved.handle)
                ));
            }
            cut
        }
    }
}
