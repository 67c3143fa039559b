//! The values that every layer shares: what is asked, what is answered and what can go wrong.

mod caller;
mod error;
mod link;
mod policy;
mod report;
mod request;
mod result;
mod state;

pub use caller::{Caller, Environment, Restriction, Selector};
pub use error::{Code, Delivery, Error, Next, Result};
pub use link::{Event, Link, Question, Running, Step};
pub use policy::{Policy, Safety};
pub use report::*;
pub use request::*;
pub use result::{Block, Output, Saved, Structure, ToolResult};
pub use state::{Coverage, Gap, ServerType, State, Status, Summary};
