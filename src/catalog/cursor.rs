//! Stateless paging. A cursor is an offset and a check of everything that gave the offset its meaning.

use std::hash::Hash;
use std::ops::Range;

use crate::api::{Code, Error, Next, Page, Result};
use crate::{id, limits};

/// A list as one request defines it.
pub struct Paged(u64);

impl Paged {
    /// `binding` is the target, the query, the filters and the inventory.
    pub fn new(binding: impl Hash) -> Self {
        Self(id::fingerprint(binding))
    }

    pub fn cursor(&self, offset: usize) -> String {
        format!(
            "{offset}-{:08x}",
            id::fingerprint((self.0, offset as u64)) as u32
        )
    }

    pub fn offset(&self, cursor: Option<&str>) -> Result<usize> {
        let Some(cursor) = cursor else { return Ok(0) };
        let offset = cursor
            .split_once('-')
            .and_then(|(offset, _)| offset.parse().ok());
        offset.filter(|offset| self.cursor(*offset) == cursor).ok_or_else(|| {
            Code::CursorInvalid
                .because("The cursor does not fit this request: the target, query, filters or tools have changed.")
                .next(Next::DropCursor)
        })
    }

    /// The rows to show out of `total`. No limit means all that follow the offset.
    pub fn page(&self, total: usize, offset: usize, limit: Option<usize>) -> (Range<usize>, Page) {
        let end = limit.map_or(total, |limit| offset.saturating_add(limit).min(total));
        let next_cursor = (end < total).then(|| self.cursor(end));
        (
            offset.min(end)..end,
            Page {
                total_tools: total,
                has_more: next_cursor.is_some(),
                next_cursor,
            },
        )
    }
}

pub fn checked_limit(limit: usize) -> Result<usize> {
    match limit {
        1..=limits::PAGE_ROWS => Ok(limit),
        _ => Err(Error::usage(format!(
            "The limit must be from 1 to {}.",
            limits::PAGE_ROWS
        ))
        .advice("Choose a limit in that range.")),
    }
}
