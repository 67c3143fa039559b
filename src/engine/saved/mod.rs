//! Saved results: keeping one, reading it in pieces, and passing it to another tool.

mod excerpt;
mod keep;
mod load;
mod outline;
mod reference;

pub use excerpt::excerpt;
pub use keep::{apply_filter, keep_if_over};
pub use load::is_visible;
pub use reference::{fill_in, may_refer};
