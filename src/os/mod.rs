//! Everything that depends on the operating system.

pub mod files;
mod stamps;

pub use stamps::Stamps;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

pub type Reader = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;

/// A stdio client's two streams, as the runtime holds them.
pub struct ClientStreams {
    pub input: Reader,
    pub output: Writer,
}

/// An event loop on the calling thread. One thread keeps notifications in order, and a hop between
/// threads would cost more than a whole small call.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("an event loop can be made");
    let value = runtime.block_on(work);
    runtime.shutdown_background();
    value
}
