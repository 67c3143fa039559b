//! Pages through lists without keeping any state.
//!
//! A cursor is an offset plus a checksum of everything that gave the offset its meaning. If any of
//! that changes, the cursor is refused instead of pointing at the wrong rows.

use std::hash::Hash;
use std::ops::Range;

use crate::api::{Code, Error, Next, Page, Result};
use crate::{id, limits};

/// Makes and checks the cursors of one list.
pub struct Paged(u64);

impl Paged {
    /// `binding` is everything that defines the list: the target, the query, the filters and the
    /// tools that exist.
    pub fn new(binding: impl Hash) -> Self {
        Self(id::fingerprint(binding))
    }

    /// Makes the cursor for the page that starts at `offset`.
    pub fn cursor(&self, offset: usize) -> String {
        let checksum = id::fingerprint((self.0, offset as u64)) as u32;
        format!("{offset}-{checksum:08x}")
    }

    /// Checks a cursor and returns its offset. Without a cursor, the offset is zero.
    pub fn offset(&self, cursor: Option<&str>) -> Result<usize> {
        let Some(cursor) = cursor else { return Ok(0) };
        if let Some((offset, _)) = cursor.split_once('-')
            && let Ok(offset) = offset.parse()
            && self.cursor(offset) == cursor
        {
            return Ok(offset);
        }
        let message = "The cursor does not fit this request: \
                       the target, query, filters or tools have changed.";
        Err(Code::CursorInvalid.because(message).next(Next::DropCursor))
    }

    /// Returns which of `total` rows to show, and the paging fields for the report. Without a
    /// limit, the page has every row from the offset on.
    pub fn page(&self, total: usize, offset: usize, limit: Option<usize>) -> (Range<usize>, Page) {
        let end = limit.map_or(total, |limit| offset.saturating_add(limit).min(total));
        let has_more = end < total;
        let page = Page {
            total_tools: total,
            has_more,
            next_cursor: has_more.then(|| self.cursor(end)),
        };
        (offset.min(end)..end, page)
    }
}

/// Refuses a page size that is zero or too large.
pub fn checked_limit(limit: usize) -> Result<usize> {
    if !(1..=limits::PAGE_ROWS).contains(&limit) {
        let message = format!("The limit must be from 1 to {}.", limits::PAGE_ROWS);
        return Err(Error::usage(message).advice("Choose a limit in that range."));
    }
    Ok(limit)
}
