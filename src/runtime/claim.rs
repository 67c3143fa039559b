//! The right to be a config's one runtime.

use std::fs::File;
use std::time::{Duration, Instant};

use super::connect;
use crate::api::{Error, Result};
use crate::config::Paths;
use crate::limits;
use crate::os::{self, Listener, files};

/// Only its holder may touch the socket.
pub struct Claim {
    lock: Option<File>,
    pub(super) listener: Listener,
}

impl Claim {
    /// Takes the claim. Returns `None` if another process holds it.
    pub fn take(paths: &Paths) -> Result<Option<Self>> {
        let lock = files::lock_file(&paths.runtime_key())?;
        let socket = os::socket_path(&paths.runtime_key())?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let listener =
            Listener::bind(&socket).map_err(|error| Error::file("listen on", &socket, error))?;
        Ok(Some(Self {
            lock: Some(lock),
            listener,
        }))
    }

    /// Lets the next runtime start while this one finishes its calls.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Takes it from a runtime that started itself.
    /// A second `serve` is a replica, and does without.
    pub async fn take_over(paths: &Paths) -> Result<Option<Self>> {
        let start = Instant::now();
        while start.elapsed() < limits::DRAIN_TIME * 2 {
            if let Some(claim) = Self::take(paths)? {
                return Ok(Some(claim));
            }
            if connect::ask_to_yield(paths)?.is_some_and(|holder| holder.serving.is_some()) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(None)
    }
}
