//! Linux and macOS.

mod memory;
mod process;
mod socket;
mod streams;

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use memory::*;
pub use process::*;
use rustix::event::{PollFd, PollFlags, Timespec};
pub use socket::*;
pub use streams::*;

use crate::api::{Code, Error, Result};

/// What a child needs to find programs and its user's home.
pub const BASE_VARIABLES: &[&str] = &[
    "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ",
];

pub const BROWSER_COMMAND: &[&str] = if cfg!(target_os = "macos") {
    &["open"]
} else {
    &["xdg-open"]
};

/// Where sockets and locks live. MCP clients strip `XDG_RUNTIME_DIR` and `TMPDIR` from their
/// children, so a path that followed those would give them a runtime apart from the shell's.
pub fn runtime_dir() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let path = PathBuf::from(format!("/tmp/toolspan-{user}"));
    let found = fs::symlink_metadata(&path).or_else(|_| {
        private_dir_builder().recursive(true).create(&path)?;
        fs::symlink_metadata(&path)
    });
    let found = found.map_err(|error| Error::file("create", &path, error))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        let message = format!(
            "{} is not a directory that only you can open.",
            path.display()
        );
        return Err(Code::LocalRuntimeUnavailable
            .because(message)
            .advice("Remove it, or pass --no-runtime."));
    }
    Ok(path)
}

pub fn private_dir_builder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// Makes a file that these options create readable by its owner alone.
pub fn owner_only(options: &mut OpenOptions) -> &mut OpenOptions {
    options.mode(0o600)
}

pub fn is_open_to_others(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.mode() & 0o077 != 0)
}

/// Changes when a file is replaced, even within one tick of the clock.
pub fn file_identity(file: &Metadata) -> u64 {
    file.ino()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// What the person types, even when stdin is a pipe.
pub fn keyboard() -> Option<fs::File> {
    let own = std::io::IsTerminal::is_terminal(&std::io::stdin()).then(|| {
        std::os::fd::AsFd::as_fd(&std::io::stdin())
            .try_clone_to_owned()
            .ok()
    });
    own.flatten()
        .map(Into::into)
        .or_else(|| fs::File::open("/dev/tty").ok())
}

/// Whether a read of stdin would return within `timeout`, with data or at its end.
pub fn stdin_is_ready(timeout: Option<Duration>) -> bool {
    is_readable(std::io::stdin(), timeout)
}

fn is_readable(source: impl std::os::fd::AsFd, timeout: Option<Duration>) -> bool {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let poll = || rustix::event::poll(&mut [PollFd::new(&source, PollFlags::IN)], timeout.as_ref());
    rustix::io::retry_on_intr(poll).is_ok_and(|ready| ready > 0)
}

/// Lets a large message through in fewer steps. A user may have only so many wide pipes, so it is not done for all.
pub fn widen_pipe(_pipe: &impl std::os::fd::AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 1 << 20);
}
