//! Turns reports, results and errors into text.

pub mod eof;
mod hits;
mod instructions;
mod readable;
pub mod result;
pub mod terminal;
mod toon;
mod voice;

pub use instructions::{PLAYBOOK, instructions};
pub use toon::toon;
pub use voice::{Place, Voice};

use crate::api::Report;
use crate::json::{Json, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Toon,
    Text,
    Json,
}

/// Without a format: signatures for a ranked search, the text itself for a saved result, and else TOON.
pub fn report(report: &Report, format: Option<Format>, voice: &Voice) -> String {
    match (report, format) {
        (_, Some(Format::Json)) => json(report).pretty(),
        (Report::Search(search), None | Some(Format::Text)) if search.ranking.is_some() => {
            hits::hits(search, voice)
        }
        (Report::Excerpt(excerpt), None | Some(Format::Text)) => result::excerpt(excerpt, voice),
        (_, None | Some(Format::Toon)) => toon(&readable::fields(report, voice).into()),
        (_, Some(Format::Text)) => terminal::outline(&readable::fields(report, voice)),
    }
}

pub fn json(report: &Report) -> Json {
    let mut fields = Object::of(report);
    fields.remove("serverInstructions");
    fields.into()
}
