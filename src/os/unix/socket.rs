//! The socket between commands and their runtime.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::{Pid, Signal};

#[cfg(target_os = "linux")]
use super::linux::Address;
#[cfg(target_os = "macos")]
use super::macos::Address;

pub type ClientSocket = UnixStream;
pub type Socket = tokio::net::UnixStream;

/// Makes a read or write fail when it has waited this long. `None` waits for ever.
pub fn set_timeout(socket: &ClientSocket, timeout: Option<Duration>) {
    let _ = socket.set_read_timeout(timeout);
    let _ = socket.set_write_timeout(timeout);
}

/// Kills the process that listens at the other end of `socket`, and returns its id.
pub fn kill_peer(socket: &ClientSocket) -> io::Result<u32> {
    let socket = socket.try_clone()?;
    socket.set_nonblocking(true)?;
    let peer = crate::os::block_on(async { Socket::from_std(socket)?.peer_cred() })?;
    let pid = peer
        .pid()
        .and_then(Pid::from_raw)
        .ok_or(io::ErrorKind::NotFound)?;
    rustix::process::kill_process(pid, Signal::KILL)?;
    Ok(pid.as_raw_pid() as u32)
}

/// Dropping it frees its name for the next runtime.
pub struct Listener {
    socket: tokio::net::UnixListener,
    address: Address,
}

impl Listener {
    /// Listens under `name`. It fails with `AddrInUse` if another process does.
    pub fn bind(name: &str) -> io::Result<Self> {
        let (address, socket) = Address::bind(name)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: tokio::net::UnixListener::from_std(socket)?,
            address,
        })
    }

    pub async fn accept(&mut self) -> io::Result<Socket> {
        Ok(self.socket.accept().await?.0)
    }

    /// Whether commands can still find it.
    pub fn is_reachable(&self) -> bool {
        self.address.is_reachable()
    }
}
