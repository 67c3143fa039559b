//! The two families of MCP revisions.

use rmcp::model::ProtocolVersion;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// Up to revision 2025-11-25. A connection begins with `initialize`.
    Legacy,
    /// From revision 2026-07-28 on. Each request says in its `_meta` what `initialize` used to.
    Modern,
}

impl Era {
    pub fn of(version: &ProtocolVersion) -> Self {
        if version.has_initialize() {
            Self::Legacy
        } else {
            Self::Modern
        }
    }
}
