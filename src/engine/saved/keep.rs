//! Saves a result that is too long, or that a filter has failed on.

use super::outline;
use crate::api::{Bound, Code, Next, Output, Result, Saved, ToolResult};
use crate::engine::context::Context;
use crate::engine::select;
use crate::engine::store::{self, Issuer, Store};
use crate::json::Json;
use crate::sync::in_background;

/// How much of a saved text is kept at hand for a preview.
const OPENING_BYTES: usize = 4 << 10;

/// Saves a result whose text is longer than the bound. If it cannot be saved, the caller gets all
/// of it, with a notice.
pub async fn keep_if_over(context: &Context, issuer: &Issuer, bound: Bound, output: &mut Output) {
    match keep(context, issuer, output, Some(bound)).await {
        Ok(Some((saved, opening))) => {
            output.saved = Some(saved);
            output.opening = opening;
        }
        Ok(None) => {}
        Err(error) => output.notices.push(format!(
            "The result is long and could not be saved, so here is all of it. {error}"
        )),
    }
}

/// Replaces the result by what the filter makes of it. If that fails, the result is saved for
/// another try, so that the tool need not run again.
pub async fn apply_filter(
    context: &Context,
    issuer: &Issuer,
    filter: &str,
    output: &mut Output,
) -> Result<()> {
    let failure = match select::apply(filter, output.result.clone()).await {
        Ok(values) => {
            output.result = ToolResult::of_text(&select::as_lines(&values));
            let data = select::as_value(values);
            output.result.0.set("structuredContent", data);
            output.selected = true;
            return Ok(());
        }
        Err(failure) => failure,
    };
    let Ok(Some((saved, _))) = keep(context, issuer, output, None).await else {
        output.notices.push(format!(
            "{failure} The result could not be saved either, so here is all of it."
        ));
        return Ok(());
    };
    let Saved { handle, shape, .. } = saved;
    let message = format!(
        "{failure} The tool ran, and its result is saved as {handle} with the shape {shape}."
    );
    Err(Code::SelectFailed
        .because(message)
        .next(Next::Inspect(handle)))
}

/// Saves a result, and returns its description and how its text begins.
/// Returns `None`, and saves nothing, if the text is within the bound.
async fn keep(
    context: &Context,
    issuer: &Issuer,
    output: &Output,
    bound: Option<Bound>,
) -> Result<Option<(Saved, String)>> {
    let store = Store::of(context);
    let issuer = issuer.clone();
    let mut result = output.result.clone();
    // After a filter, the structured content only repeats the text.
    if output.selected {
        result.0.remove("structuredContent");
    }
    in_background(move || {
        let text = result.readable();
        let fits = match bound {
            Some(Bound::Bytes(limit)) => text.len() <= limit,
            Some(Bound::Chars(limit)) => text.chars().count() <= limit,
            None => false,
        };
        if fits {
            return Ok(None);
        }
        let bytes = text.len();
        let lines = text.lines().count();
        let opening_end = text.floor_char_boundary(OPENING_BYTES.min(bytes / 2));
        let opening = text[..opening_end].to_owned();
        let data = result.structured().cloned().or_else(|| Json::parse(text));
        let shape = match data {
            Some(data) => outline::of(&data),
            None => "text".into(),
        };
        let saved = Saved {
            handle: store::new_handle(),
            bytes,
            lines,
            shape,
        };
        store.save(&issuer, &saved, &result)?;
        Ok(Some((saved, opening)))
    })
    .await
}
