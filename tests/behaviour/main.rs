//! toolspan as its users meet it: the real binary, against servers that misbehave on request.
#![cfg(unix)]

mod support;

mod backends;
mod config;
mod docs;
mod eof;
mod http;
mod import;
mod inspect;
mod mcp_face;
mod oauth;
mod one_mcp;
mod parity;
mod policy;
mod projects;
mod properties;
mod remote;
mod run;
mod runtime;
mod saved;
mod search;
mod setup;
mod soak;
