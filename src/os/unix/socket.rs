//! The socket between commands and their runtime.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use crate::api::Result;

pub type ClientSocket = UnixStream;
pub type Socket = tokio::net::UnixStream;

pub fn socket_path(key: &str) -> Result<PathBuf> {
    Ok(super::runtime_dir()?.join(format!("{key}.sock")))
}

pub fn connect(path: &Path) -> io::Result<ClientSocket> {
    UnixStream::connect(path)
}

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

pub struct Listener {
    socket: tokio::net::UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Listens at `path`, removing any socket that is already there. So only the holder of the
    /// runtime's lock may call this.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let _ = std::fs::remove_file(path);
        Ok(Self {
            socket: tokio::net::UnixListener::bind(path)?,
            path: path.into(),
        })
    }

    pub async fn accept(&mut self) -> io::Result<Socket> {
        Ok(self.socket.accept().await?.0)
    }

    /// Whether commands can still find the socket. A cleaner of temporary files may remove it.
    pub fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    /// Stops new connections. Those already made can still be accepted.
    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
