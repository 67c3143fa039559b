//! Directories that only their owner can enter.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use crate::api::{Code, Error, Result};

/// Returns the private directory for files that last only a while, creating it if need be.
///
/// It ignores `XDG_RUNTIME_DIR` and `TMPDIR`. MCP clients strip those from their children, which
/// would then find another runtime than the shell does.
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
