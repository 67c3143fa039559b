//! Any number of MCP servers behind three verbs: inspect, search and run.
//!
//! The binary is the product, and this library promises no stable interface.
//! Each module uses only those declared below it. `docs/architecture.md` traces a call through them.

pub mod cli;

mod runtime;

mod http;

mod mcp;

mod render;

mod engine;

mod backend;

mod remote;

mod client;

pub mod jsonrpc;

pub mod catalog;

pub mod config;

mod os;

pub mod api;

pub mod json;

pub mod id;

mod limits;

mod sync;

pub mod text;

const VERSION: &str = env!("CARGO_PKG_VERSION");
