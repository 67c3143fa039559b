//! Saved results: keeping one, reading it in pieces, and passing it to another tool.

mod outline;

use std::fmt::Write;

use futures_util::future::{BoxFuture, FutureExt};

use super::store::{self, Issuer, Store};
use super::{Context, arguments, discover, select};
use crate::catalog::cursor::Paged;
use crate::catalog::matching::Pattern;
use crate::catalog::schema::Shape;
use crate::model::{self, Bound, Code, Error, Excerpt, Inspect, Json, Next, Outcome, Ran, Result, Saved, text};
use crate::source::{Need, Reach};

/// Under the size at which the strictest clients cut a result.
const PAGE_BYTES: usize = 8 << 10;
const REFERENCE_KEY: &str = "$saved";

/// A quick test. Text is never longer than the JSON that holds it.
pub fn may_exceed(outcome: &Outcome, bound: Bound) -> bool {
    let (Bound::Bytes(limit) | Bound::Chars(limit)) = bound;
    outcome.0.size() > limit
}

/// A result that cannot be saved goes on whole, with a notice.
pub async fn keep_if_over(context: &Context<'_>, issuer: &Issuer, bound: Bound, ran: &mut Ran) {
    match keep(context, issuer, ran, Some(bound)).await {
        Ok(saved) => ran.saved = saved,
        Err(error) => {
            ran.notices.push(format!("The result is long and could not be saved, so here is all of it. {error}"))
        }
    }
}

async fn keep(context: &Context<'_>, issuer: &Issuer, ran: &Ran, bound: Option<Bound>) -> Result<Option<Saved>> {
    let (store, issuer, mut outcome) = (Store::of(context), issuer.clone(), ran.outcome.clone());
    if ran.selected {
        outcome.0.remove("structuredContent");
    }
    model::in_background(move || {
        let text = outcome.readable();
        let fits = match bound {
            Some(Bound::Bytes(limit)) => text.len() <= limit,
            Some(Bound::Chars(limit)) => text.chars().nth(limit).is_none(),
            None => false,
        };
        if fits {
            return Ok(None);
        }
        let (bytes, lines) = (text.len(), text.lines().count());
        let data = outcome.structured().cloned().or_else(|| Json::parse(text));
        let saved = Saved {
            handle: store::new_handle(),
            bytes,
            lines,
            shape: data.map_or_else(|| "text".into(), |data| outline::of(&data)),
        };
        store.save(&issuer, &saved, &outcome).map(|()| Some(saved))
    })
    .await
}

/// Replaces the outcome by what the filter makes of it. If that fails, the result is kept for another try.
pub async fn apply_filter(context: &Context<'_>, issuer: &Issuer, filter: &str, ran: &mut Ran) -> Result<()> {
    let failure = match filtered(filter, ran.outcome.clone()).await {
        Ok(outputs) => {
            ran.outcome = Outcome::of_text(&select::as_lines(&outputs));
            ran.outcome.0.set("structuredContent", select::as_value(outputs));
            ran.selected = true;
            return Ok(());
        }
        Err(failure) => failure,
    };
    match keep(context, issuer, ran, None).await {
        Ok(Some(saved)) => {
            let message = format!(
                "{failure} The tool ran, and its result is saved as {} with the shape {}.",
                saved.handle, saved.shape
            );
            return Err(Code::SelectFailed.because(message).next(Next::Inspect(saved.handle)));
        }
        _ => ran.notices.push(format!("{failure} The result could not be saved either, so here is all of it.")),
    }
    Ok(())
}

async fn filtered(filter: &str, outcome: Outcome) -> Result<Vec<Json>> {
    select::apply(filter, model::by_size(outcome.0.size(), move || outcome.data()).await).await
}

pub async fn is_visible(context: &Context<'_>, issuer: &Issuer) -> Result<bool> {
    let Issuer { tool, safety } = issuer;
    let is_shown =
        context.reach.entry(&tool.server).is_some_and(|entry| context.reach.rules().shows_tool(tool, *safety, entry));
    match &context.reach {
        // Only the remote knows what its selectors and our token leave visible.
        Reach::Remote(_) if is_shown => match context.reach.catalog(Need::Tool(tool), context.link).await {
            Ok(catalog) => Ok(catalog.servers.iter().any(|server| server.tool(&tool.tool).is_some())),
            Err(error) if matches!(error.code, Code::ServerNotFound | Code::ToolNotFound) => Ok(false),
            Err(error) => Err(error),
        },
        _ => Ok(is_shown),
    }
}

async fn load(context: &Context<'_>, handle: &str) -> Result<(Saved, Outcome)> {
    let (store, name) = (Store::of(context), handle.to_owned());
    match model::in_background(move || store.load(&name)).await {
        Some((issuer, saved, outcome)) if is_visible(context, &issuer).await? => Ok((saved, outcome)),
        _ => Err(Code::ResultNotFound
            .because(format!("You have no saved result {handle}. It may have expired."))
            .advice("Run the tool again, if that is safe to repeat.")),
    }
}

pub async fn excerpt(context: &Context<'_>, handle: &str, inspect: &Inspect) -> Result<Excerpt> {
    inspect.r#match.as_deref().map(discover::check_query).transpose()?;
    let list = Paged::new((handle, &inspect.r#match, &inspect.select));
    let offset = list.offset(inspect.cursor.as_deref())?;
    let (saved, outcome) = load(context, handle).await?;
    let selected = match &inspect.select {
        Some(filter) => Some(select::as_lines(&filtered(filter, outcome.clone()).await?)),
        None => None,
    };
    let Inspect { r#match, all, limit, .. } = inspect.clone();
    Ok(model::in_background(move || {
        let text = selected.unwrap_or_else(|| outcome.readable());
        let (matches, text) = match r#match {
            Some(wanted) => matching_lines(&text, &wanted),
            None => (None, text),
        };
        let rest = &text[text.floor_char_boundary(offset)..];
        let page = if all { rest } else { first_page(rest, limit) };
        let next_cursor = (page.len() < rest.len()).then(|| list.cursor(offset + page.len()));
        Excerpt { saved, matches, text: page.into(), has_more: next_cursor.is_some(), next_cursor }
    })
    .await)
}

/// Whole lines, unless one line is most of a page.
fn first_page(text: &str, most_lines: Option<usize>) -> &str {
    let page = &text[..text.floor_char_boundary(PAGE_BYTES)];
    let by_count = most_lines.and_then(|most| page.match_indices('\n').nth(most.saturating_sub(1))).map(|(at, _)| at);
    let by_size = page.rfind('\n').filter(|at| page.len() < text.len() && *at > PAGE_BYTES / 2);
    by_count.or(by_size).map_or(page, |at| &page[..=at])
}

/// Each matching line with its number. Of a long line, only the surroundings of each match.
fn matching_lines(text: &str, wanted: &str) -> (Option<usize>, String) {
    const SURROUNDINGS: usize = 200;
    let (pattern, mut found, mut count) = (Pattern::literal(wanted), String::new(), 0);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| pattern.matches(line)) {
        let (folded, mut shown_until) = (line.to_ascii_lowercase(), 0);
        let mut places: Vec<_> = folded.match_indices(&wanted.to_ascii_lowercase()).map(|(at, _)| at).collect();
        places.extend(places.is_empty().then_some(0));
        for at in places {
            if at >= shown_until {
                let start = line.floor_char_boundary(at.saturating_sub(SURROUNDINGS).max(shown_until));
                shown_until = line.floor_char_boundary(at + wanted.len() + SURROUNDINGS);
                let dots = |is_cut| if is_cut { "…" } else { "" };
                let _ = writeln!(
                    found,
                    "{number}: {}{}{}",
                    dots(start > 0),
                    &line[start..shown_until],
                    dots(shown_until < line.len())
                );
                count += 1;
            }
        }
    }
    (Some(count), found)
}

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
        let Some(mut object) = value.object() else { return refuse_quoted_reference(context, value) };
        if let Some(handle) = object.text(REFERENCE_KEY).filter(|handle| handle.starts_with('@')) {
            let filter = object.text("select");
            if object.iter().len() != 1 + usize::from(filter.is_some()) {
                return Err(Error::usage("A reference to a saved result has only the keys `$saved` and `select`.")
                    .advice("Remove the others."));
            }
            let filled = referred(context, &text::clip(&handle, 20), filter.as_deref(), &shape).await?;
            *budget = budget.checked_sub(filled.size()).ok_or_else(|| {
                Error::too_large("The size of the arguments", context.reach.settings().message_limit(), "bytes")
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
    if inner.is_some_and(|inner| inner.text(REFERENCE_KEY).is_some_and(|handle| Store::of(context).has(&handle))) {
        return Err(Error::usage("A reference to a saved result was sent as a string.").advice("Send it as an object."));
    }
    Ok(value)
}

/// Without a filter, the schema decides between the result's text and its data.
async fn referred(context: &Context<'_>, handle: &str, filter: Option<&str>, shape: &Shape<'_>) -> Result<Json> {
    let (_, outcome) = load(context, handle).await?;
    if let Some(filter) = filter {
        return filtered(filter, outcome).await.map(select::as_value);
    }
    let text = outcome.text();
    Ok(match outcome.structure(&text) {
        model::Structure::Extra if text.is_empty() && shape.takes_text() => outcome.data().as_str().into(),
        model::Structure::Extra if !shape.takes_text() => outcome.data(),
        _ => arguments::typed(&text, shape),
    })
}
