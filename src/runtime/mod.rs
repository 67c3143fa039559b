//! The background process that keeps backends warm, and how commands find or start it.

pub mod claim;
pub mod connect;
mod conversation;
mod log_line;
pub mod logging;
mod protocol;
pub mod server;

pub use protocol::{Info, Serving};
