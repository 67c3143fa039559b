//! Locks, and moving slow work off the event loop.

use crate::limits;

/// Locks a mutex whose data stays usable even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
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
pub async fn in_background_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes < limits::LARGE {
        work()
    } else {
        in_background(work).await
    }
}
