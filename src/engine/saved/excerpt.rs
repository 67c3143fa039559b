//! Reading a saved result in pieces: by page, by matching lines, or through a filter.

use std::fmt::Write;

use super::{filtered, load};
use crate::api::{Excerpt, Inspect, Result};
use crate::catalog::cursor::Paged;
use crate::catalog::matching::Pattern;
use crate::engine::{Context, search, select};
use crate::sync::in_background;

/// Under the size at which the strictest clients cut a result.
const PAGE_BYTES: usize = 8 << 10;

pub async fn excerpt(context: &Context<'_>, handle: &str, inspect: &Inspect) -> Result<Excerpt> {
    inspect
        .r#match
        .as_deref()
        .map(search::check_query)
        .transpose()?;
    let list = Paged::new((handle, &inspect.r#match, &inspect.select));
    let offset = list.offset(inspect.cursor.as_deref())?;
    let (saved, result) = load(context, handle).await?;
    let selected = match &inspect.select {
        Some(filter) => Some(select::as_lines(&filtered(filter, result.clone()).await?)),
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

/// Whole lines, unless one line is most of a page.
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

/// Each matching line with its number. Of a long line, only the surroundings of each match.
fn matching_lines(text: &str, wanted: &str) -> (Option<usize>, String) {
    const SURROUNDINGS: usize = 200;
    let (pattern, mut found, mut count) = (Pattern::literal(wanted), String::new(), 0);
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| pattern.matches(line))
    {
        let (folded, mut shown_until) = (line.to_ascii_lowercase(), 0);
        let mut places: Vec<_> = folded
            .match_indices(&wanted.to_ascii_lowercase())
            .map(|(at, _)| at)
            .collect();
        // The match was in letters whose case only Unicode knows.
        if places.is_empty() {
            places.push(0);
        }
        for at in places {
            if at >= shown_until {
                let start =
                    line.floor_char_boundary(at.saturating_sub(SURROUNDINGS).max(shown_until));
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
