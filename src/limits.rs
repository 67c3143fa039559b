//! Every fixed limit. `docs/limits.md` states them for users.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// Not a refusal: from this size on, a payload is shared instead of copied and parsed off the event loop.
pub const LARGE: usize = 256 << 10;

pub const MESSAGE_BYTES: usize = 64 * MIB;
pub const BATCH_BYTES: usize = MIB;
pub const JSON_DEPTH: usize = 128;
pub const TOOLS_PER_SERVER: usize = 50_000;
pub const PAGES_PER_LISTING: usize = 1_000;
pub const LIVE_INSTANCES: usize = 128;
pub const CALLS_PER_BACKEND: usize = 256;
pub const QUERY_CHARS: usize = 2_000;
pub const FILTER_CHARS: usize = 4_096;
pub const TAG_CHARS: usize = 100;
pub const PAGE_ROWS: usize = 5_000;
pub const LOG_BYTES: usize = 256 << 10;
pub const SAVED_BYTES: u64 = 512 * MIB as u64;
pub const SAVED_AGE: Duration = Duration::from_secs(24 * 3600);
pub const SELECT_TIME: Duration = Duration::from_secs(10);
pub const SELECT_MEMORY: u64 = 1024 * MIB as u64;
/// Over HTTP in all, and for each stdio client.
pub const REQUESTS_IN_FLIGHT: usize = 1_024;
pub const OPEN_QUESTIONS: usize = 256;
pub const ANSWER_TIME: Duration = Duration::from_secs(600);
/// How long calls in flight may finish when a runtime is told to stop.
pub const DRAIN_TIME: Duration = Duration::from_secs(10);
