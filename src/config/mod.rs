//! Reads and edits the configuration files, and works out what they mean for one caller.

mod address;
pub mod clients;
mod definition;
pub mod dialect;
mod document;
pub mod dotenv;
pub mod edit;
mod entry;
mod environment;
mod file;
pub mod import;
pub mod keys;
mod paths;
pub mod presets;
pub mod project;
mod resolver;
mod secrets;
pub mod store;
mod tags;
pub mod targets;
mod template;
pub mod tokens;
pub mod variables;

pub use address::is_loopback;
pub use definition::{Definition, Launch, Process, Web};
pub use document::Document;
pub use entry::{Entry, OAuth, Protocol, TransportKind};
pub use environment::{ambient, current_environment, own_variables};
pub use file::{Config, Serve, Server, Settings};
pub use paths::Paths;
pub use resolver::Resolver;
pub use secrets::{MASK, Secrets};
pub use tags::TagFilter;
