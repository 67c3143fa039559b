//! A result as the shell prints it.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::media::Media;
use crate::cli::console;
use crate::cli::session::Session;
use crate::model::{Block, Ran, Structure};
use crate::render::{self, outcome};

#[derive(Args)]
pub struct Output {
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

impl Output {
    pub fn format(&self) -> Option<ResultFormat> {
        if self.raw { Some(ResultFormat::Json) } else { self.format }
    }
}

pub fn rendered(session: &Session, ran: &Ran, output: &Output, max_chars: usize) -> String {
    let media = Media::new(output.output_dir.clone(), &session.paths);
    let stand_in = |block: &Block| media.save(block, &ran.tool.tool);
    // A result that is only structured has no blocks to print.
    let or_data = |text: String| {
        if text.is_empty() && ran.outcome.structure("") == Structure::Extra && !ran.selected {
            outcome::data(&ran.outcome).to_string()
        } else {
            text
        }
    };
    match output.format() {
        None => outcome::default(ran, stand_in),
        Some(ResultFormat::Json) => outcome::data(&ran.outcome).pretty(),
        Some(ResultFormat::Toon) => render::toon(&outcome::data(&ran.outcome)),
        Some(ResultFormat::Text) => or_data(outcome::blocks(&ran.outcome, stand_in)),
        Some(ResultFormat::Compact) => {
            let text = or_data(outcome::blocks(&ran.outcome, stand_in));
            // Text that could not be saved is not cut. A notice has said so.
            let is_unsaved = ran.saved.is_none() && ran.outcome.text().chars().nth(max_chars).is_some();
            let cut = outcome::compact(&text, if is_unsaved { 0 } else { max_chars }, ran.saved.as_ref());
            if let Some(saved) = ran.saved.as_ref().filter(|saved| cut != text && !cut.contains(&saved.handle)) {
                console::note(&format!(
                    "toolspan: all {} bytes are saved. Run {}.",
                    saved.bytes,
                    session.voice().inspect(&saved.handle)
                ));
            }
            cut
        }
    }
}
