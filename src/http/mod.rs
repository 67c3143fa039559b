//! The HTTP face: MCP at `/mcp`, REST at `/api/v1`, and what operators need.

mod addressing;
mod connections;
mod exchange;
mod guard;
mod invocations;
mod mcp;
mod operations;
mod responses;
mod rest;
mod routes;
mod service;

pub use routes::server;
pub use service::{Access, Sessions, Settings};
