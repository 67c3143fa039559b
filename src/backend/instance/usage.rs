//! How an instance is used, which decides when it may start again and when it stops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Instance, Phase};
use crate::api::{Error, Result};
use crate::limits;
use crate::sync::lock;

pub(super) struct Usage {
    pub last_used: Instant,
    in_flight: usize,
    pub calls: u64,
    pub starts: u32,
    /// Crashes and failed starts since the last answered call.
    pub failures: u32,
    /// Whether the current process has served a call, and so may hold state.
    has_state: bool,
    has_lost_state: bool,
    pub is_retired: bool,
}

impl Usage {
    pub fn new() -> Self {
        let (in_flight, calls, starts, failures, has_state, has_lost_state, is_retired) =
            Default::default();
        Self {
            last_used: Instant::now(),
            in_flight,
            calls,
            starts,
            failures,
            has_state,
            has_lost_state,
            is_retired,
        }
    }

    pub fn lose_state(&mut self) {
        self.has_lost_state |= std::mem::take(&mut self.has_state);
    }
}

impl Instance {
    /// Counts a call for as long as the guard lives.
    pub fn enter(&self) -> Result<InFlight<'_>> {
        let mut usage = lock(&self.usage);
        if usage.in_flight >= limits::CALLS_PER_BACKEND {
            return Err(Error::too_large(
                &format!("The load on server `{}`", self.server),
                limits::CALLS_PER_BACKEND,
                "calls in flight",
            ));
        }
        usage.in_flight += 1;
        usage.calls += 1;
        Ok(InFlight(self))
    }

    /// Notes an answered call. Returns whether it is the first since the backend lost its state.
    pub fn answered(&self) -> bool {
        let mut usage = lock(&self.usage);
        (usage.failures, usage.has_state) = (0, true);
        std::mem::take(&mut usage.has_lost_state)
    }

    pub(super) fn back_off(&self) -> Duration {
        Duration::from_secs(1 << lock(&self.usage).failures.saturating_sub(1).min(5))
    }

    pub fn spare_since(&self) -> Option<Instant> {
        let usage = lock(&self.usage);
        (matches!(self.state().phase, Phase::Ready(_)) && !usage.has_state && usage.in_flight == 0)
            .then_some(usage.last_used)
    }

    /// No config describes it any more. It stops when its last call ends.
    pub fn retire(&self, successor: Option<&Arc<Self>>) {
        let had_state = {
            let mut usage = lock(&self.usage);
            usage.is_retired = true;
            usage.has_state || usage.has_lost_state
        };
        if let Some(successor) = successor.filter(|successor| had_state && !successor.is_live()) {
            lock(&successor.usage).has_lost_state = true;
        }
        self.stop_if_unused();
    }

    pub fn stop_if_unused(&self) {
        let idle_timeout = self.state().definition.idle_timeout;
        let usage = lock(&self.usage);
        let is_unused =
            usage.in_flight == 0 && (usage.is_retired || usage.last_used.elapsed() >= idle_timeout);
        let is_retired = usage.is_retired;
        drop(usage);
        if is_unused
            && (matches!(self.state().phase, Phase::Ready(_)) || (is_retired && self.is_live()))
        {
            self.stop();
        }
    }
}

pub struct InFlight<'a>(pub &'a Instance);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut usage = lock(&self.0.usage);
        (usage.in_flight, usage.last_used) = (usage.in_flight - 1, Instant::now());
        if usage.is_retired {
            drop(usage);
            self.0.stop_if_unused();
        }
    }
}
