//! A call on its way to a server, and what comes back.

use crate::api::{Call, ToolResult};
use crate::catalog::Tool;
use crate::json::Json;

/// A call that has passed the gate.
pub struct Cleared<'a> {
    pub call: &'a Call,
    pub tool: &'a Tool,
    pub arguments: Json,
}

pub struct Answer {
    pub result: ToolResult,
    pub notices: Vec<String>,
    pub instance: Option<String>,
}
