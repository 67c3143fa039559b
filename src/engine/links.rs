//! Resource links. Only one that a result has issued can be read, so a link opens nothing that policy hides.

use super::store::{Issuer, Store};
use super::{Context, saved};
use crate::api::{Code, Error, Next, Output, Result, ServerType, ToolResult};
use crate::json::{Json, Object};
use crate::text;

const LINKS_PER_RESULT: usize = 1000;

/// Remembers who issued each resource link.
pub fn note(context: &Context<'_>, issuer: &Issuer, result: &ToolResult) {
    let content = result.0.get("content").map_or("", Json::as_str);
    if memchr::memmem::find(content.as_bytes(), b"\"uri\"").is_some() {
        let store = Store::of(context);
        for uri in result
            .blocks()
            .iter()
            .filter_map(|block| block.field("uri"))
            .take(LINKS_PER_RESULT)
        {
            store.note_link(&uri, issuer);
        }
    }
}

/// The outcome is the backend's `resources/read` result as it came.
pub async fn read(context: &Context<'_>, uri: &str) -> Result<Output> {
    let issuer = match Store::of(context).link_issuer(uri) {
        Some(issuer) if saved::is_visible(context, &issuer).await? => issuer,
        _ => {
            let message = format!(
                "No result of yours has linked to {}, or the link has expired.",
                text::clip(uri, 200)
            );
            return Err(Code::ResultNotFound.because(message).next(Next::Advice(
                "Run the tool that gives the link again.".into(),
            )));
        }
    };
    let result: Object = context
        .reach
        .read(&issuer.tool.server, uri, context.link)
        .await
        .map_err(Error::of_query)?;
    Ok(Output::new(
        issuer.tool,
        ToolResult(result),
        ServerType::External,
    ))
}
