//! Passing a saved result to another tool, without its passing through the caller.

use futures_util::future::{BoxFuture, FutureExt};

use super::{filtered, load};
use crate::api::{Error, Result, Structure};
use crate::catalog::schema::Shape;
use crate::engine::store::Store;
use crate::engine::{Context, arguments, select};
use crate::json::Json;
use crate::text;

const REFERENCE_KEY: &str = "$saved";

pub fn may_refer(args: &Json) -> bool {
    memchr::memmem::find(args.as_str().as_bytes(), REFERENCE_KEY.as_bytes()).is_some()
}

/// Replaces each `{"$saved": "@handle", "select"?: filter}`. What is filled in is never searched for more.
/// `budget` is the bytes that may still be added.
pub fn fill_in<'a>(
    context: &'a Context<'_>,
    value: Json,
    shape: Shape<'a>,
    budget: &'a mut usize,
) -> BoxFuture<'a, Result<Json>> {
    async move {
        if !may_refer(&value) {
            return Ok(value);
        }
        if let Some(mut items) = value.items() {
            for (at, item) in items.iter_mut().enumerate() {
                *item = fill_in(context, item.clone(), shape.item(at), budget).await?;
            }
            return Ok(Json::array(&items));
        }
        let Some(mut object) = value.object() else {
            return refuse_quoted_reference(context, value);
        };
        if let Some(handle) = object
            .text(REFERENCE_KEY)
            .filter(|handle| handle.starts_with('@'))
        {
            let filter = object.text("select");
            if object.iter().len() != 1 + usize::from(filter.is_some()) {
                return Err(Error::usage(
                    "A reference to a saved result has only the keys `$saved` and `select`.",
                )
                .advice("Remove the others."));
            }
            let filled =
                referred(context, &text::clip(&handle, 20), filter.as_deref(), &shape).await?;
            *budget = budget.checked_sub(filled.size()).ok_or_else(|| {
                Error::too_large(
                    "The size of the arguments",
                    context.reach.settings().message_limit(),
                    "bytes",
                )
            })?;
            return Ok(filled);
        }
        for (key, inner) in object.iter_mut() {
            *inner = fill_in(context, inner.clone(), shape.property(&key), budget).await?;
        }
        Ok(object.into())
    }
    .boxed()
}

/// Some clients send nested objects as strings. A reference to a live result would then be written in place of the data.
fn refuse_quoted_reference(context: &Context<'_>, value: Json) -> Result<Json> {
    let inner = value.text().and_then(|text| Json::parse(&*text)?.object());
    if inner.is_some_and(|inner| {
        inner
            .text(REFERENCE_KEY)
            .is_some_and(|handle| Store::of(context).has(&handle))
    }) {
        return Err(
            Error::usage("A reference to a saved result was sent as a string.")
                .advice("Send it as an object."),
        );
    }
    Ok(value)
}

/// Without a filter, the schema decides between the result's text and its data.
async fn referred(
    context: &Context<'_>,
    handle: &str,
    filter: Option<&str>,
    shape: &Shape<'_>,
) -> Result<Json> {
    let (_, result) = load(context, handle).await?;
    if let Some(filter) = filter {
        return filtered(filter, result).await.map(select::as_value);
    }
    let text = result.text();
    Ok(match result.structure(&text) {
        Structure::Extra if text.is_empty() && shape.takes_text() => result.data().as_str().into(),
        Structure::Extra if !shape.takes_text() => result.data(),
        _ => arguments::typed(&text, shape),
    })
}
