//! What every list of tools has in common: its rows, and how many go on a page.

use crate::api::{Inspect, Result, Row};
use crate::catalog::Tool;
use crate::catalog::cursor::checked_limit;

pub const DEFAULT_LIMIT: usize = 20;

/// Returns how many rows to show, or `None` for all of them.
pub fn limit(inspect: &Inspect) -> Result<Option<usize>> {
    let limit = checked_limit(inspect.limit.unwrap_or(DEFAULT_LIMIT))?;
    Ok(if inspect.all { None } else { Some(limit) })
}

pub fn row(server: Option<&str>, tool: &Tool) -> Row {
    let summary = tool.summary();
    Row {
        server: server.map(Into::into),
        tool: tool.name.clone(),
        required_args: summary.required_args,
        optional_args: summary.optional_args,
        ..Row::default()
    }
}
