//! macOS. The items mirror those in `linux`, where they are documented.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::{fs, io, ptr};

use crate::os::rendezvous::Rendezvous;

fn socket_file(name: &str) -> io::Result<PathBuf> {
    let directory = super::directory::runtime_dir().map_err(io::Error::other)?;
    Ok(directory.join(format!("{name}.sock")))
}

pub fn connect(name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(socket_file(name)?)
}

pub struct Address(Rendezvous);

impl Address {
    pub fn bind(name: &str) -> io::Result<(Self, UnixListener)> {
        let rendezvous = Rendezvous::claim(socket_file(name)?)?;
        let path = socket_file(name)?;
        let _ = fs::remove_file(&path);
        Ok((Self(rendezvous), UnixListener::bind(path)?))
    }

    pub fn is_reachable(&self) -> bool {
        self.0.is_reachable()
    }
}

unsafe extern "C" {
    fn sandbox_check(
        pid: libc::pid_t,
        operation: *const libc::c_char,
        kind: libc::c_int,
        ...
    ) -> libc::c_int;
}

fn has_sandbox(pid: libc::pid_t) -> bool {
    // SAFETY: without an operation, it only says whether the process has a sandbox at all.
    unsafe { sandbox_check(pid, ptr::null(), 0) != 0 }
}

pub fn is_sandboxed() -> bool {
    has_sandbox(std::process::id() as libc::pid_t)
}

/// Two sandboxes cannot be compared here, so only processes without one use a runtime.
pub struct Confinement;

impl Confinement {
    pub fn own() -> io::Result<&'static Self> {
        if is_sandboxed() {
            return Err(io::Error::other("a runtime serves no sandbox on macOS"));
        }
        Ok(&Self)
    }

    pub fn name(&self) -> String {
        String::new()
    }

    pub fn admits_command(&self, socket: impl AsFd) -> bool {
        let mut pid: libc::pid_t = 0;
        let mut size = size_of::<libc::pid_t>() as libc::socklen_t;
        let socket = socket.as_fd().as_raw_fd();
        // SAFETY: the kernel writes at most `size` bytes into `pid`.
        let failed = unsafe {
            libc::getsockopt(
                socket,
                libc::SOL_LOCAL,
                libc::LOCAL_PEERPID,
                (&raw mut pid).cast(),
                &mut size,
            )
        };
        failed == 0 && !has_sandbox(pid)
    }

    pub fn admits_runtime(&self, socket: impl AsFd) -> bool {
        self.admits_command(socket)
    }
}

pub fn mounts_fingerprint() -> u64 {
    0
}

#[derive(Default)]
pub struct Fellows;

impl Fellows {
    pub fn remain(&mut self) -> bool {
        true
    }
}

/// Adds up each process group, as `ps` shows it.
pub fn tree_memory(roots: &[u32]) -> HashMap<u32, u64> {
    let listed = std::process::Command::new("ps")
        .args(["-Ao", "pgid=,rss="])
        .output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let mut bytes = HashMap::new();
    for line in String::from_utf8_lossy(&listed).lines() {
        if let Some((group, kilobytes)) = line.trim().split_once(' ')
            && let (Ok(group), Ok(kilobytes)) = (group.parse(), kilobytes.trim().parse::<u64>())
            && roots.contains(&group)
        {
            *bytes.entry(group).or_default() += kilobytes * 1024;
        }
    }
    bytes
}
