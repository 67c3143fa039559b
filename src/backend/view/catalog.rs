//! Getting the catalog that a request needs: from a cache, or by starting backends and waiting.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Member, View};
use crate::api::{Event, Link};
use crate::backend::instance::{Instance, Phase};
use crate::backend::roster::Plan;
use crate::catalog::{Catalog, Need};
use crate::config::Launch;
use crate::sync::{in_background, lock};

/// A request about all servers retries a failed one, or checks a remote one's tools, this rarely.
const RECHECK: Duration = Duration::from_secs(60);

impl View {
    pub async fn catalog(self: &Arc<Self>, need: Need<'_>, link: &Link) -> Arc<Catalog> {
        let (server, tool) = match need {
            Need::Known | Need::States | Need::Everything => {
                return self.whole_catalog(need, link).await;
            }
            Need::Server(server) => (server, None),
            Need::Tool(tool) | Need::Call(tool) => (tool.server.as_str(), Some(tool.tool.as_str())),
        };
        let member = self.member(server);
        if let Some((member, instance)) =
            member.and_then(|member| Some((member, member.instance()?)))
        {
            let is_call = matches!(need, Need::Call(_));
            if !is_call {
                self.discover(member, Duration::ZERO);
            }
            if tool.is_some_and(|tool| {
                instance
                    .state()
                    .listing
                    .as_ref()
                    .is_some_and(|listing| listing.tools.get(tool).is_none())
            }) {
                instance.refresh(Duration::from_millis(250));
            }
            // A call has its own limit on waiting for a start.
            if !is_call || matches!(instance.state().phase, Phase::Ready(_)) {
                await_listing(instance, link).await;
                if instance.state().listing.is_none()
                    && matches!(instance.state().phase, Phase::Idle)
                {
                    self.start(member, Duration::ZERO);
                    await_listing(instance, link).await;
                }
            }
        }
        Catalog::new(
            member
                .map(|member| self.snapshot(member))
                .into_iter()
                .collect(),
        )
        .into()
    }

    async fn whole_catalog(self: &Arc<Self>, need: Need<'_>, link: &Link) -> Arc<Catalog> {
        let changes = *self.pool.changes.borrow();
        if let Some((.., catalog)) = lock(&self.whole)
            .as_ref()
            .filter(|(seen, at, _)| *seen == changes && at.elapsed() < RECHECK / 4)
        {
            return catalog.clone();
        }
        if self.caches_read.get().is_none() {
            let view = self.clone();
            in_background(move || {
                for instance in view.members.iter().filter_map(Member::instance) {
                    instance.read_cache(&view.pool.paths);
                }
            })
            .await;
            let _ = self.caches_read.set(());
        }
        match need {
            Need::Known => {}
            // Retrying a failed server here would show it as loading for ever.
            Need::States => self
                .members
                .iter()
                .for_each(|member| self.discover(member, Duration::MAX)),
            _ => {
                self.members
                    .iter()
                    .for_each(|member| self.discover(member, RECHECK));
                for instance in self.members.iter().filter_map(Member::instance) {
                    await_listing(instance, link).await;
                }
            }
        }
        let changes = *self.pool.changes.borrow();
        let catalog = Arc::new(Catalog::new(
            self.members
                .iter()
                .map(|member| self.snapshot(member))
                .collect(),
        ));
        if matches!(need, Need::Everything) {
            *lock(&self.whole) = Some((changes, Instant::now(), catalog.clone()));
        }
        catalog
    }

    /// Gets a catalog on its way, if the one at hand is missing or in doubt.
    fn discover(&self, member: &Member, rest: Duration) {
        let Plan::Runs(definition, instance) = &member.backend.plan else {
            return;
        };
        instance.read_cache(&self.pool.paths);
        let (listing, has_failed) = {
            let state = instance.state();
            (
                state.listing.clone(),
                matches!(state.phase, Phase::Failed { .. }),
            )
        };
        // A listing that broke off may do better next time. A malformed tool will not.
        let broke_off = listing
            .as_ref()
            .is_some_and(|listing| listing.gap.is_some() && listing.malformed.is_none());
        if listing.is_none() || has_failed || broke_off {
            self.start(member, rest);
        }
        // A server over HTTP can be replaced without a word.
        if broke_off || matches!(definition.launch, Launch::Web(_)) {
            let is_empty = listing.is_some_and(|listing| listing.tools.is_empty());
            instance.refresh(if broke_off && is_empty {
                Duration::from_secs(1)
            } else {
                RECHECK
            });
        }
    }
}

async fn await_listing(instance: &Instance, link: &Link) {
    if instance.is_listing() {
        link.tell(Event::Waiting(instance.server.clone()));
        instance.listed().await;
    }
}
