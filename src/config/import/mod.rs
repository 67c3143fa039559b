//! Copies servers from other client apps' configs into ours. Their files are only ever read.
//!
//! An import has two steps, so that the user can agree in between: [`Plan::new`] works out and
//! describes what would be added, and [`Plan::apply`] writes it.

mod one_mcp;
mod plan;
mod sources;

pub use plan::Plan;
