//! Reading a saved result in pieces: by page, by matching lines, or through a filter.

use std::fmt::Write;
use std::ops::Range;

use super::load::load;
use crate::api::{Excerpt, Inspect, Result};
use crate::catalog::cursor::Paged;
use crate::catalog::matching::Pattern;
use crate::engine::context::Context;
use crate::engine::{search, select};
use crate::sync::in_background;

/// How many bytes of a long line are shown on each side of a match.
const SURROUNDINGS: usize = 200;
/// A page stays under the size at which the strictest clients cut a result.
const PAGE_BYTES: usize = 8 << 10;

pub async fn excerpt(context: &Context, handle: &str, inspect: &Inspect) -> Result<Excerpt> {
    if let Some(wanted) = &inspect.r#match {
        search::check_query(wanted)?;
    }
    let list = Paged::new((handle, &inspect.r#match, &inspect.select));
    let offset = list.offset(inspect.cursor.as_deref())?;
    let (saved, result) = load(context, handle).await?;
    let selected = match &inspect.select {
        Some(filter) => Some(select::as_lines(
            &select::apply(filter, result.clone()).await?,
        )),
        None => None,
    };
    let Inspect {
        r#match,
        all,
        limit,
        ..
    } = inspect.clone();
    Ok(in_background(move || {
        let text = selected.unwrap_or_else(|| result.readable());
        let (matches, text) = match r#match {
            Some(wanted) => matching_lines(&text, &wanted),
            None => (None, text),
        };
        let rest = &text[text.floor_char_boundary(offset)..];
        let page = if all { rest } else { first_page(rest, limit) };
        let next_cursor = (page.len() < rest.len()).then(|| list.cursor(offset + page.len()));
        Excerpt {
            saved,
            matches,
            text: page.into(),
            has_more: next_cursor.is_some(),
            next_cursor,
        }
    })
    .await)
}

/// Returns the first page of a text. It ends with a whole line, unless one line is most of a page.
fn first_page(text: &str, most_lines: Option<usize>) -> &str {
    let page = &text[..text.floor_char_boundary(PAGE_BYTES)];
    let by_count = most_lines
        .and_then(|most| page.match_indices('\n').nth(most.saturating_sub(1)))
        .map(|(at, _)| at);
    let by_size = page
        .rfind('\n')
        .filter(|at| page.len() < text.len() && *at > PAGE_BYTES / 2);
    by_count.or(by_size).map_or(page, |at| &page[..=at])
}

/// Returns the number of matches, and each matching line with its number.
/// Of a long line, only the surroundings of each match are given.
fn matching_lines(text: &str, wanted: &str) -> (Option<usize>, String) {
    let pattern = Pattern::literal(wanted);
    let mut found = String::new();
    let mut count = 0;
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| pattern.matches(line))
    {
        for range in surroundings(line, wanted) {
            let before = if range.start > 0 { "…" } else { "" };
            let after = if range.end < line.len() { "…" } else { "" };
            let _ = writeln!(found, "{number}: {before}{}{after}", &line[range]);
            count += 1;
        }
    }
    (Some(count), found)
}

/// Returns the parts of a matching line to show. They do not overlap.
fn surroundings(line: &str, wanted: &str) -> Vec<Range<usize>> {
    let folded = line.to_ascii_lowercase();
    let mut places: Vec<_> = folded
        .match_indices(&wanted.to_ascii_lowercase())
        .map(|(at, _)| at)
        .collect();
    // The match was in letters whose case only Unicode knows.
    if places.is_empty() {
        places.push(0);
    }
    let mut ranges = Vec::new();
    let mut shown_until = 0;
    for at in places {
        if at >= shown_until {
            let start = line.floor_char_boundary(at.saturating_sub(SURROUNDINGS).max(shown_until));
            shown_until = line.floor_char_boundary(at + wanted.len() + SURROUNDINGS);
            ranges.push(start..shown_until);
        }
    }
    ranges
}
