//! Credentials: OAuth toward backends, and the tokens that guard our own HTTP face.

mod oauth;
pub mod tokens;

pub use oauth::{Authorizer, Credentials, Denied};
