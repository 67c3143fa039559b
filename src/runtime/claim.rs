//! The right to be the one runtime of a config, for the callers that are confined as this process
//! is.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::connect;
use super::protocol::{out_of_reach, runtime_name};
use crate::api::{Code, Result};
use crate::config::Paths;
use crate::limits;
use crate::os::Listener;

/// Starts listening for commands. Returns `None` if another runtime already does.
pub fn take(paths: &Paths) -> Result<Option<Listener>> {
    match Listener::bind(&runtime_name(paths)?) {
        Ok(listener) => Ok(Some(listener)),
        Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
        Err(error) => Err(out_of_reach(error)),
    }
}

/// Takes the place of a runtime that started itself.
/// A second `serve` is a replica and does without, as does one whose sandbox forbids the socket.
pub async fn take_over(paths: &Paths) -> Result<Option<Listener>> {
    match displace(paths).await {
        Err(error) if error.code == Code::RuntimeOutOfReach => Ok(None),
        outcome => outcome,
    }
}

async fn displace(paths: &Paths) -> Result<Option<Listener>> {
    let start = Instant::now();
    while start.elapsed() < limits::DRAIN_TIME * 2 {
        if let Some(listener) = take(paths)? {
            return Ok(Some(listener));
        }
        if connect::ask_to_yield(paths)?.is_some_and(|holder| holder.serving.is_some()) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(None)
}
