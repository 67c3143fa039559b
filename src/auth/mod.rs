//! Credentials: OAuth toward backends, and the tokens that guard our own HTTP face.

mod credentials;
mod oauth;
pub mod tokens;

pub use credentials::Credentials;
pub use oauth::{Authorizer, Denied};
