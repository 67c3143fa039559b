//! Connections to MCP servers. rmcp runs the lifecycle. Requests go beside it on the same carrier,
//! which keeps tool lists and results as raw text and knows whether a failed request was sent.

mod carrier;
mod child;
mod connection;
mod endpoint;
mod envelope;
mod fault;
mod frame;
mod handshake;
pub mod headers;
mod inbox;
mod legacy_sse;
mod lifecycle;
pub mod lines;
mod listing;
mod log;
pub mod meta;
mod request;
mod streamable;
pub mod web;

pub use connection::Connection;
pub use endpoint::Endpoint;
pub use envelope::{Incoming, Malformed, Message};
pub use fault::Fault;
pub use frame::Frame;
pub use handshake::{Dialer, Route, Session};
pub use log::Log;
pub use request::Outgoing;
