//! How the instances of one server bear on each other.

use std::path::Path;

use super::pool::Pool;
use super::resolved::Instance;
use crate::api::Scope;
use crate::config::{Definition, Role, holds_home};

/// How servers say that another process has their file or port.
const SIGNS_OF_A_LOCK: [&str; 7] = [
    "could not set lock",
    "conflicting lock",
    "is locked",
    "lock held",
    "acquire lock",
    "already in use",
    "used by another process",
];

/// Finds the nearest running instance that `own` equals but for being kept for a folder above it.
/// The home directory and its ancestors hold unrelated folders, so theirs do not count.
pub fn running_above(pool: &Pool, own: &Definition) -> Option<Instance> {
    let own_place = own.place.as_ref()?;
    let is_too_high = |place: &Path| place.parent().is_none() || holds_home(place);
    let mut above = Vec::new();
    for backend in pool.live_of(&own.server) {
        let definition = backend.snapshot().definition.clone();
        if definition.family == own.family
            && definition.umask == own.umask
            && let Some(place) = &definition.place
            && own_place.starts_with(place)
            && !is_too_high(place)
        {
            above.push(Instance {
                backend,
                definition,
            });
        }
    }
    above
        .into_iter()
        .max_by_key(|instance| instance.definition.place.clone())
}

/// Whether a running instance offers other tools than `lister` does, which shows that the server's
/// tools depend on its directory.
pub fn lists_otherwise_elsewhere(pool: &Pool, lister: &Instance) -> bool {
    let Some(own) = lister.backend.snapshot().listing.clone() else {
        return false;
    };
    pool.live_of(&lister.backend.server).iter().any(|other| {
        let other = other.snapshot();
        other.definition.family == lister.definition.family
            && other
                .listing
                .as_ref()
                .is_some_and(|listing| !listing.tools.are_same_as(&own.tools))
    })
}

/// Suggests one instance for all, if a server's complaint looks like a clash with another instance.
pub fn advice_on_lock(pool: &Pool, definition: &Definition, complaint: &str) -> Option<String> {
    if definition.scope == Scope::User && definition.role == Role::Serving {
        return None;
    }
    let complaint = complaint.to_lowercase();
    let has_sibling = pool
        .live_of(&definition.server)
        .iter()
        .any(|other| other.key != definition.key);
    if !has_sibling || !SIGNS_OF_A_LOCK.iter().any(|sign| complaint.contains(sign)) {
        return None;
    }
    Some(format!(
        "Another instance of `{}` may hold that lock. To share one, set \"scope\": \"user\" in its entry.",
        definition.server
    ))
}
