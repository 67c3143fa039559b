//! What only Linux offers: sockets without a file, and `/proc`.

mod address;
mod confinement;
mod processes;

pub use address::{Address, connect};
pub use confinement::{Confinement, Fellows, is_sandboxed, mounts_fingerprint};
pub use processes::tree_memory;
