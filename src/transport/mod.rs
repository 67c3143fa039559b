//! Connections to MCP servers. rmcp runs the lifecycle and the bookkeeping, over transports of our
//! own that keep tool lists and results as raw text and know whether a failed request was sent.

mod child;
mod connection;
pub mod envelope;
mod fault;
mod handshake;
pub mod headers;
mod inbox;
mod legacy_sse;
pub mod lines;
mod log;
mod streamable;
pub mod web;
mod wire;

pub use connection::{Connection, Outgoing};
pub use fault::Fault;
pub use handshake::{Dialer, Route, Session};
pub use log::Log;
