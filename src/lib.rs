//! Any number of MCP servers behind three verbs: inspect, search and run.
//!
//! The binary is the product, and this library promises no stable interface.
//! Each module uses only those declared below it. `docs/architecture.md` traces a call through them.

pub mod cli;

mod http;

mod runtime;

mod mcp;

mod render;

mod engine;

mod source;

pub mod transport;

mod auth;

pub mod catalog;

pub mod config;

mod platform;

pub mod model;

const VERSION: &str = env!("CARGO_PKG_VERSION");
