//! The file by which commands find their runtime, on systems where a socket needs one.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

/// The right to create that file. Dropping it removes the file.
pub struct Rendezvous {
    path: PathBuf,
    lock_path: PathBuf,
    lock: File,
}

impl Rendezvous {
    /// Fails with `AddrInUse` if another process has the right.
    pub fn claim(path: PathBuf) -> io::Result<Self> {
        let lock_path = path.with_extension("lock");
        let lock = File::options().create(true).append(true).open(&lock_path)?;
        lock.try_lock().map_err(|_| io::ErrorKind::AddrInUse)?;
        Ok(Self {
            path,
            lock_path,
            lock,
        })
    }

    /// Whether commands can still find it. A cleaner of temporary files may remove it.
    pub fn is_reachable(&self) -> bool {
        // A lock file is never written to, so its time tells it from a later one.
        let made = |file: io::Result<fs::Metadata>| file.and_then(|file| file.modified()).ok();
        self.path.exists() && made(self.lock.metadata()) == made(fs::metadata(&self.lock_path))
    }
}

impl Drop for Rendezvous {
    fn drop(&mut self) {
        // A file that is there after a sweep belongs to the next runtime.
        if self.is_reachable() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
