//! Whether a call reached its server.

use std::sync::atomic::{AtomicU8, Ordering};

use serde::{Deserialize, Serialize};

/// How far a failed call got, from least to most. Only a `NotSent` call is safe to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It was never written, and never will be.
    NotSent,
    /// It left, and no response to it came back. It may have run.
    Unknown,
    /// The server responded, but not with a result that could be passed on.
    Answered,
}

impl Delivery {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotSent => "not_sent",
            Self::Unknown => "unknown",
            Self::Answered => "answered",
        }
    }
}

/// Decides the race between writing a call and giving it up.
///
/// The writer and whoever gives up share this, so a call that is reported as not sent cannot be
/// written afterwards.
#[derive(Debug, Default)]
pub struct Dispatch(AtomicU8);

const WRITTEN: u8 = 1;
const WITHDRAWN: u8 = 2;

impl Dispatch {
    /// Marks the call as written. Returns `false` if it was withdrawn, and so must not be.
    #[must_use]
    pub fn begin(&self) -> bool {
        let mark = |state: u8| (state & WITHDRAWN == 0).then_some(state | WRITTEN);
        self.0
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, mark)
            .is_ok()
    }

    /// Forbids any further write of the call, and returns how far it had got.
    pub fn withdraw(&self) -> Delivery {
        if self.0.fetch_or(WITHDRAWN, Ordering::SeqCst) & WRITTEN == 0 {
            Delivery::NotSent
        } else {
            Delivery::Unknown
        }
    }

    pub fn is_withdrawn(&self) -> bool {
        self.0.load(Ordering::SeqCst) & WITHDRAWN != 0
    }
}
