//! Everything that is particular to a remote 1MCP.

pub mod admin;
mod api;
pub mod discovery;
mod over_mcp;
mod over_rest;
mod proof;
mod rows;

pub use over_rest::OneMcp;
pub use proof::ProjectProof;
