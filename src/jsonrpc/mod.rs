//! JSON-RPC as MCP uses it, for both our client and our faces. Payloads stay raw text.

mod envelope;
mod frame;
pub mod headers;
pub mod lines;
pub mod meta;

pub use envelope::{Incoming, Malformed, Message};
pub use frame::Frame;
