//! JSON-RPC as MCP uses it, for both our client and our faces. Payloads stay raw text.

mod era;
pub mod headers;
pub mod lines;
mod message;
pub mod meta;

pub use era::Era;
pub use message::{END_SIZE, Frame, Incoming, Malformed, Message};
