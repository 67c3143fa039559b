//! The values that every layer shares: what is asked, what is answered and what can go wrong.

mod asker;
mod error;
pub mod id;
mod json;
pub mod limits;
mod link;
mod outcome;
mod policy;
mod report;
mod request;
mod state;
pub mod text;

pub use asker::{Asker, Caller, Scope, Selector};
pub use error::{Code, Delivery, Error, Next, Result};
pub use json::{Json, Object, Scanner, utf8};
pub use link::{Event, Link, Question, Running, Step};
pub use outcome::{Block, Outcome, Ran, Saved, Structure};
pub use policy::{Policy, Safety};
pub use report::*;
pub use request::*;
pub use state::{Coverage, Gap, ServerType, State, Status, Summary};

/// Locks a mutex whose data stays usable even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs slow work off the event loop, which all callers share.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
        Err(_shutting_down) => std::future::pending().await,
    }
}

/// Runs work on `bytes` of input in place when it is small, since a thread hop would cost more.
pub async fn by_size<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < limits::LARGE { work() } else { in_background(work).await }
}
