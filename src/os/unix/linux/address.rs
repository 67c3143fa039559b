//! Sockets in the abstract namespace. They have no file that a sandbox could hide or a cleaner
//! could sweep away, and binding one is a lock in itself. Anyone can connect, so both ends check
//! their peer.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

pub fn connect(name: &str) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&abstract_address(name)?)
}

/// A name that this process holds. Closing the socket frees it.
pub struct Address;

impl Address {
    /// Listens under `name`. It fails with `AddrInUse` if another process does.
    pub fn bind(name: &str) -> io::Result<(Self, UnixListener)> {
        Ok((Self, UnixListener::bind_addr(&abstract_address(name)?)?))
    }

    pub fn is_reachable(&self) -> bool {
        true
    }
}

fn abstract_address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("toolspan-{name}"))
}
