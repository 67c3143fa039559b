//! Saved results: keeping one, and getting it back.

mod excerpt;
mod outline;
mod reference;

pub use excerpt::excerpt;
pub use reference::{fill_in, may_refer};

use super::source::Reach;
use super::store::{self, Issuer, Store};
use super::{Context, select};
use crate::api::{Bound, Code, Next, Output, Result, Saved, ToolResult};
use crate::catalog::Need;
use crate::json::Json;
use crate::sync::{in_background, in_background_if_large};

const OPENING_BYTES: usize = 4 << 10;

/// A quick test. Text is never longer than the JSON that holds it.
pub fn may_exceed(result: &ToolResult, bound: Bound) -> bool {
    let (Bound::Bytes(limit) | Bound::Chars(limit)) = bound;
    result.0.size() > limit
}

/// A result that cannot be saved goes on whole, with a notice.
pub async fn keep_if_over(
    context: &Context<'_>,
    issuer: &Issuer,
    bound: Bound,
    output: &mut Output,
) {
    match keep(context, issuer, output, Some(bound)).await {
        Ok(Some((saved, opening))) => (output.saved, output.opening) = (Some(saved), opening),
        Ok(None) => {}
        Err(error) => output.notices.push(format!(
            "The result is long and could not be saved, so here is all of it. {error}"
        )),
    }
}

/// Returns what was saved and how its text begins, or nothing if it is within the bound.
async fn keep(
    context: &Context<'_>,
    issuer: &Issuer,
    output: &Output,
    bound: Option<Bound>,
) -> Result<Option<(Saved, String)>> {
    let (store, issuer, mut result) = (Store::of(context), issuer.clone(), output.result.clone());
    if output.selected {
        result.0.remove("structuredContent");
    }
    in_background(move || {
        let text = result.readable();
        let fits = match bound {
            Some(Bound::Bytes(limit)) => text.len() <= limit,
            Some(Bound::Chars(limit)) => text.chars().nth(limit).is_none(),
            None => false,
        };
        if fits {
            return Ok(None);
        }
        let (bytes, lines) = (text.len(), text.lines().count());
        let opening = text[..text.floor_char_boundary(OPENING_BYTES.min(bytes / 2))].to_owned();
        let data = result.structured().cloned().or_else(|| Json::parse(text));
        let saved = Saved {
            handle: store::new_handle(),
            bytes,
            lines,
            shape: data.map_or_else(|| "text".into(), |data| outline::of(&data)),
        };
        store
            .save(&issuer, &saved, &result)
            .map(|()| Some((saved, opening)))
    })
    .await
}

/// Replaces the outcome by what the filter makes of it. If that fails, the result is kept for another try.
pub async fn apply_filter(
    context: &Context<'_>,
    issuer: &Issuer,
    filter: &str,
    output: &mut Output,
) -> Result<()> {
    let failure = match filtered(filter, output.result.clone()).await {
        Ok(outputs) => {
            output.result = ToolResult::of_text(&select::as_lines(&outputs));
            output
                .result
                .0
                .set("structuredContent", select::as_value(outputs));
            output.selected = true;
            return Ok(());
        }
        Err(failure) => failure,
    };
    match keep(context, issuer, output, None).await {
        Ok(Some((saved, _))) => {
            let message = format!(
                "{failure} The tool ran, and its result is saved as {} with the shape {}.",
                saved.handle, saved.shape
            );
            return Err(Code::SelectFailed
                .because(message)
                .next(Next::Inspect(saved.handle)));
        }
        _ => output.notices.push(format!(
            "{failure} The result could not be saved either, so here is all of it."
        )),
    }
    Ok(())
}

async fn filtered(filter: &str, result: ToolResult) -> Result<Vec<Json>> {
    select::apply(
        filter,
        in_background_if_large(result.0.size(), move || result.data()).await,
    )
    .await
}

pub async fn is_visible(context: &Context<'_>, issuer: &Issuer) -> Result<bool> {
    let Issuer { tool, safety } = issuer;
    let is_shown = context
        .reach
        .entry(&tool.server)
        .is_some_and(|entry| context.reach.rules().shows_tool(tool, *safety, entry));
    match &context.reach {
        // Only the remote knows what its selectors and our token leave visible.
        Reach::Remote(_) if is_shown => {
            match context.reach.catalog(Need::Tool(tool), context.link).await {
                Ok(catalog) => Ok(catalog
                    .servers
                    .iter()
                    .any(|server| server.tool(&tool.tool).is_some())),
                Err(error) if matches!(error.code, Code::ServerNotFound | Code::ToolNotFound) => {
                    Ok(false)
                }
                Err(error) => Err(error),
            }
        }
        _ => Ok(is_shown),
    }
}

async fn load(context: &Context<'_>, handle: &str) -> Result<(Saved, ToolResult)> {
    let (store, name) = (Store::of(context), handle.to_owned());
    match in_background(move || store.load(&name)).await {
        Some((issuer, saved, result)) if is_visible(context, &issuer).await? => Ok((saved, result)),
        _ => Err(Code::ResultNotFound
            .because(format!(
                "You have no saved result {handle}. It may have expired."
            ))
            .advice("Run the tool again, if that is safe to repeat.")),
    }
}
