//! Collecting a server's tools from all of its pages.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::{Connection, Fault, Outgoing};
use crate::api::Link;
use crate::catalog::Listing;
use crate::json::{Json, Object};
use crate::limits;
use crate::sync::in_background_if_large;

impl Connection {
    /// Walks every page. Only a failure on the first is an error: after it, the listing says what is missing.
    pub async fn list_tools(&self, timeout: Duration) -> Result<Listing, Fault> {
        let (mut tools, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let (mut params, deadline) = (Object::default(), Instant::now() + timeout);
        let gap = loop {
            let request =
                Outgoing::list(params, deadline.saturating_duration_since(Instant::now()));
            let page = match self.request(&request, &Link::closed()).await {
                Ok(page) => page,
                // It serves only resources or prompts.
                Err(Fault::Rpc { code: -32601, .. }) if cursors.is_empty() => break None,
                Err(fault) if cursors.is_empty() => return Err(fault),
                Err(fault) => {
                    break Some(format!(
                        "at page {} of its tools it {fault}",
                        cursors.len() + 1
                    ));
                }
            };
            let Some(listed) = page.get("tools").and_then(Json::items) else {
                break Some(format!("page {} held no list of tools", cursors.len() + 1));
            };
            tools.extend(listed);
            bytes += page.size();
            let partial = page
                .object("_meta")
                .and_then(|meta| meta.object("app.1mcp/capability-pagination"));
            if partial.is_some_and(|note| note.get("partial").is_some_and(Json::is_true)) {
                break Some("it reports that some of its servers failed to list".into());
            }
            let Some(cursor) = page
                .get("nextCursor")
                .filter(|cursor| !matches!(cursor.as_str(), "null" | "\"\""))
            else {
                break None;
            };
            if !cursors.insert(cursor.clone()) {
                break Some("it repeated a cursor, so later tools may be missing".into());
            } else if cursors.len() >= limits::PAGES_PER_LISTING {
                break Some(format!(
                    "only its first {} pages are read",
                    limits::PAGES_PER_LISTING
                ));
            } else if tools.len() > limits::TOOLS_PER_SERVER || bytes > self.inbox.message_limit {
                break Some("its list exceeds the limit".into());
            }
            params = Object::default().with("cursor", cursor.clone());
        };
        let instructions = self.server.instructions.clone();
        Ok(in_background_if_large(bytes, || Listing::new(instructions, tools, gap)).await)
    }
}
