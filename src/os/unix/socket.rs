//! The socket between commands and their runtime.

use std::io::{self};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::api::Result;

pub type ClientSocket = UnixStream;
pub type Socket = tokio::net::UnixStream;

pub fn socket_path(key: &str) -> Result<PathBuf> {
    Ok(super::runtime_dir()?.join(format!("{key}.sock")))
}

pub fn connect(path: &Path) -> io::Result<ClientSocket> {
    UnixStream::connect(path)
}

pub struct Listener {
    socket: tokio::net::UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Only the holder of the runtime's lock may call this, since it removes a stale socket.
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

    /// False once something has swept the temporary folder.
    pub fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    /// Stops new connections. Those already made can still be accepted.
    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
