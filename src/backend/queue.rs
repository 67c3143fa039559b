//! The calls that wait for one connection, and the decision to write each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::handle::{Call, Written};
use crate::api::{CallerId, Code, Error};
use crate::catalog::Listing;
use crate::client::{Connection, Failure, Fault, Precaution};
use crate::id;

/// Calls that are ready together share one write of about this size. More would not be sure to fit
/// into a pipe, and could then no longer be withdrawn.
const BATCH_BYTES: usize = 4096;
/// How long other calls wait for the first call of a session.
const FIRST_CALL_TIME: Duration = Duration::from_millis(250);

/// A request that must succeed before some calls can be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Probe,
    Listing,
}

/// Whether an HTTP session outlives its calls. Some servers end one with each call, and would
/// turn away all the others that went with it. So a session's first call goes alone.
enum Trial {
    NotBegun,
    /// The channel closes when the first call ends.
    FirstCall(oneshot::Receiver<()>),
    Probing,
    Passed,
}

/// What the task knows that bears on a write.
pub struct Conditions<'a> {
    pub listing: &'a Listing,
    /// Whether the server has announced a change since that listing.
    pub is_listing_outdated: bool,
}

pub struct Queue {
    connection: Arc<Connection>,
    /// A random number that stands for this connection.
    run: u64,
    /// The calls in the order in which they came, each with its number.
    calls: VecDeque<(u64, Box<Call>)>,
    last_number: u64,
    /// The last call that came before a successful probe began. A probe vouches for no later one.
    probed: u64,
    /// Likewise for a listing.
    listed: u64,
    trial: Trial,
}

impl Queue {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            run: id::fingerprint(id::random(12)),
            calls: VecDeque::new(),
            last_number: 0,
            probed: 0,
            listed: 0,
            trial: Trial::NotBegun,
        }
    }

    pub fn push(&mut self, call: Box<Call>) {
        self.last_number += 1;
        self.calls.push_back((self.last_number, call));
    }

    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    pub fn bytes_of(&self, caller: CallerId) -> usize {
        let own = self
            .calls
            .iter()
            .filter(|(_, call)| call.permit.caller.id() == caller);
        own.map(|(_, call)| call.request.params.size()).sum()
    }

    /// Drops the calls whose callers have stopped waiting.
    pub fn remove_withdrawn(&mut self) {
        self.calls
            .retain(|(_, call)| !call.outcome.is_closed() && !call.permit.dispatch.is_withdrawn());
    }

    /// Returns the check that the first call is waiting for, if it is waiting for one.
    pub fn missing_check(&self, conditions: &Conditions) -> Option<Check> {
        let (number, call) = self.calls.front()?;
        let precaution = call.permit.precaution;
        let may_have_changed = conditions.is_listing_outdated
            || conditions.listing.is_in_doubt
            || self.connection.can_be_replaced_unseen();
        if *number > self.listed && precaution == Precaution::CheckTool && may_have_changed {
            return Some(Check::Listing);
        }
        if *number > self.probed && self.connection.needs_probe(precaution) {
            return Some(Check::Probe);
        }
        None
    }

    /// Whether calls are waiting for the server to read what was written before them.
    pub fn is_held_up(&self) -> bool {
        !self.calls.is_empty() && !self.connection.is_writable()
    }

    /// Writes the calls that can go now, in order. Returns how many it wrote.
    pub fn write(&mut self, conditions: &Conditions) -> u64 {
        if !self.connection.is_writable() {
            return 0;
        }
        let mut count = 0;
        let mut bytes = 0;
        while self.missing_check(conditions).is_none()
            && let Some((number, call)) = self.calls.pop_front()
        {
            bytes += call.request.params.size();
            if bytes > BATCH_BYTES && !self.connection.is_writable() {
                self.calls.push_front((number, call));
                break;
            }
            let Call {
                permit,
                request,
                outcome,
            } = *call;
            if permit.precaution == Precaution::CheckTool && conditions.listing.is_in_doubt {
                let _ = outcome.send(Err(Failure::not_sent(in_doubt(conditions.listing))));
                continue;
            }
            if outcome.is_closed()
                || !permit.is_current(conditions.listing)
                || !permit.dispatch.begin()
            {
                let _ = outcome.send(Err(Failure::Stale));
                continue;
            }
            let _ = outcome.send(Ok(Written {
                pending: self.connection.send(&request),
                run: self.run,
                _end: self.begin_trial(permit.precaution),
            }));
            count += 1;
        }
        count
    }

    /// Makes the probe that the waiting calls need.
    pub fn probe(&mut self, timeout: Duration) -> impl Future<Output = Result<(), Fault>> + use<> {
        let connection = self.connection.clone();
        let mut first_call = None;
        match std::mem::replace(&mut self.trial, Trial::Probing) {
            Trial::FirstCall(end) => first_call = Some(end),
            other => self.trial = other,
        }
        async move {
            if let Some(end) = first_call {
                let _ = tokio::time::timeout(FIRST_CALL_TIME, end).await;
            }
            connection.probe(timeout).await
        }
    }

    /// Notes that a check has succeeded, which began when `last_number` was the last call.
    pub fn note_passed(&mut self, check: Check, last_number: u64) {
        self.probed = last_number;
        if check == Check::Listing {
            self.listed = last_number;
        }
        if matches!(self.trial, Trial::Probing) {
            self.trial = Trial::Passed;
        }
    }

    /// If this is a session's first call, has the others wait for it and then probe again.
    fn begin_trial(&mut self, precaution: Precaution) -> Option<oneshot::Sender<()>> {
        let is_first = matches!(self.trial, Trial::NotBegun) && precaution != Precaution::None;
        if !is_first || !self.connection.has_session() {
            return None;
        }
        let (sender, end) = oneshot::channel();
        self.trial = Trial::FirstCall(end);
        self.probed = 0;
        Some(sender)
    }
}

fn in_doubt(listing: &Listing) -> Error {
    let message = format!(
        "Policy depends on this tool's annotations, and its server did not confirm them: {}.",
        listing.gap.as_deref().unwrap_or_default()
    );
    Code::ServerUnavailable
        .because(message)
        .advice("Try again when it can list its tools.")
}
