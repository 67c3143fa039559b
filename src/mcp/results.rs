//! What a meta-tool returns.

use serde_json::json;

use crate::model::{self, Block, Error, Json, Object, Outcome, Ran, Reply, Result, Structure};
use crate::render::{self, Voice};
use crate::transport::meta;

/// Who will read the result.
#[derive(Clone, Copy)]
pub enum Reader {
    Model,
    /// Another toolspan, which renders for its own caller.
    Toolspan,
}

pub async fn result(reply: Result<Reply>, reader: Reader) -> Object {
    match (reply, reader) {
        (Ok(Reply::Ran(ran)), Reader::Model) if is_plain(&ran) => ran.outcome.0,
        (Ok(Reply::Ran(ran)), Reader::Model) => model::by_size(ran.outcome.0.size(), || for_model(ran)).await,
        (Ok(Reply::Ran(ran)), Reader::Toolspan) => ran.outcome.0,
        (Ok(Reply::Report(report)), Reader::Model) => Outcome::of_text(&render::report(&report, None, &Voice::Mcp)).0,
        (Ok(Reply::Report(report)), Reader::Toolspan) => Outcome::of_text(Json::of(&report).as_str()).0,
        (Err(error), Reader::Model) => failure(&error),
        (Err(error), Reader::Toolspan) => failure(&error).with("_meta", json!({ (meta::ERROR): error })),
    }
}

fn failure(error: &Error) -> Object {
    Outcome::of_text(&Voice::Mcp.error_text(error)).0.with("isError", json!(true))
}

/// Whether the result can go on without being looked into.
fn is_plain(ran: &Ran) -> bool {
    let outcome = &ran.outcome;
    ran.saved.is_none()
        && ran.notices.is_empty()
        && !outcome.is_error()
        && outcome.0.get("structuredContent").is_none()
        && outcome.0.get("content").is_some()
}

/// Some clients show a model only `structuredContent` when there is any, and others only the blocks.
/// So the blocks carry everything, once.
fn for_model(mut ran: Ran) -> Object {
    let guidance = render::eof::guidance(&ran, &Voice::Mcp);
    render::outcome::bound(&mut ran, &Voice::Mcp);
    let outcome = &mut ran.outcome;
    let unsaid = outcome
        .structured()
        .filter(|_| !ran.selected && outcome.structure(&outcome.text()) == Structure::Extra)
        .map(|value| Block::of_text(value.as_str()));
    outcome.0.remove("structuredContent");
    let notices = ran.notices.iter().map(|notice| format!("toolspan: {notice}"));
    let added: Vec<_> = unsaid.into_iter().chain(notices.chain(guidance).map(|text| Block::of_text(&text))).collect();
    if !added.is_empty() || outcome.0.get("content").is_none() {
        outcome.set_blocks(&[outcome.blocks(), added].concat());
    }
    ran.outcome.0
}
