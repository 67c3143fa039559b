//! The gate's permission to write one call.

use std::sync::Arc;

use crate::api::{Caller, Dispatch};
use crate::catalog::{Listing, Tool};
use crate::os::Generation;

/// Says that the gate has passed a call, and what that decision rested on.
///
/// A call is written only while its permit is current. Otherwise it goes back to the gate.
pub struct Permit {
    pub caller: Arc<Caller>,
    /// The generation of the policy: the files that it was read from, as they were then.
    pub generation: Arc<Generation>,
    /// The tool as the gate saw it. Reading a resource needs none.
    pub tool: Option<Arc<Tool>>,
    pub precaution: Precaution,
    pub dispatch: Arc<Dispatch>,
}

/// What to make sure of before a call goes to an HTTP server, which can change without a word.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precaution {
    /// Nothing. The call may go again if the server turns it away.
    None,
    /// That the session and the token still hold, because the call has only this one try.
    CheckSession,
    /// That too, and that the tool is unchanged, because policy passed it by its annotations.
    CheckTool,
}

impl Permit {
    /// Whether the policy is unchanged, and the tool is the same in the server's latest `listing`.
    pub fn is_current(&self, listing: &Listing) -> bool {
        let is_listed = |tool: &Arc<Tool>| {
            listing
                .tools
                .get(&tool.name)
                .is_some_and(|now| now.digest == tool.digest)
        };
        self.tool.as_ref().is_none_or(is_listed) && self.generation.holds()
    }
}
