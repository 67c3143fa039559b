//! Search: ranked by meaning, or literal and in name order.

mod find;
pub mod indexes;

pub use find::{check_query, literal, ranked};
