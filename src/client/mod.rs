//! Connections to MCP servers. rmcp runs the lifecycle. Requests go beside it on the same carrier,
//! which keeps tool lists and results as raw text and knows whether a failed request was sent.

mod call;
mod child;
mod connection;
mod credentials;
mod endpoint;
mod fault;
mod handshake;
mod inbox;
mod legacy_sse;
mod lifecycle;
mod listing;
mod log;
mod oauth;
mod request;
mod streamable;
mod transport;
pub mod web;

pub use call::{Answer, Cleared};
pub use connection::Connection;
pub use credentials::Credentials;
pub use endpoint::Endpoint;
pub use fault::Fault;
pub use handshake::{Dialer, Route, SavedSession};
pub use log::Log;
pub use oauth::{Authorizer, Denied};
pub use request::Outgoing;
