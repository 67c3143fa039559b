//! The backends that one caller can see, and the only way to them.

mod call;
mod catalog;
mod operate;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::instance::{Instance, Phase};
use super::pool::Pool;
use super::roster::{Backend, Plan};
use crate::api::{Error, ServerType, State, Status};
use crate::catalog::{Catalog, Listing, Rules, Server};
use crate::config::{Entry, Settings};
use crate::sync::lock;

pub struct View {
    pub rules: Rules,
    pub settings: Arc<Settings>,
    pool: Arc<Pool>,
    /// In name order.
    members: Vec<Member>,
    caches_read: OnceLock<()>,
    /// Reused until any instance changes, so that a warm search costs nothing per server.
    whole: Mutex<Option<(u64, Instant, Arc<Catalog>)>>,
}

struct Member {
    backend: Arc<Backend>,
    /// A listing, and the visible part of it.
    narrowed: Mutex<Option<(Arc<Listing>, Arc<Listing>)>>,
}

impl Member {
    fn instance(&self) -> Option<&Arc<Instance>> {
        if let Plan::Runs(_, instance) = &self.backend.plan {
            Some(instance)
        } else {
            None
        }
    }
}

impl View {
    pub(super) fn new(
        pool: Arc<Pool>,
        settings: Arc<Settings>,
        rules: Rules,
        backends: Vec<Arc<Backend>>,
    ) -> Self {
        let members = backends
            .into_iter()
            .map(|backend| Member {
                backend,
                narrowed: Mutex::default(),
            })
            .collect();
        Self {
            rules,
            settings,
            pool,
            members,
            caches_read: OnceLock::new(),
            whole: Mutex::default(),
        }
    }

    fn member(&self, server: &str) -> Option<&Member> {
        self.members
            .binary_search_by(|member| member.backend.config.name.as_str().cmp(server))
            .ok()
            .map(|at| &self.members[at])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members
            .iter()
            .filter(|member| !matches!(member.backend.plan, Plan::Disabled))
            .map(|member| member.backend.config.name.as_str())
    }

    pub fn entry(&self, server: &str) -> Option<&Entry> {
        let member = self
            .member(server)
            .filter(|member| member.instance().is_some())?;
        member.backend.config.entry.as_ref().ok()
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.pool.changes.subscribe()
    }

    pub fn wake(&self, server: &str) {
        if let Some(member) = self.member(server) {
            self.start(member, Duration::ZERO);
        }
    }

    /// Starts every server that is no template.
    pub fn wake_static(&self) {
        for member in self
            .members
            .iter()
            .filter(|member| member.backend.config.kind == ServerType::External)
        {
            self.start(member, Duration::ZERO);
        }
    }

    fn start(&self, member: &Member, rest: Duration) {
        if let (Plan::Runs(definition, instance), Ok(entry)) =
            (&member.backend.plan, &member.backend.config.entry)
        {
            instance.start(&self.pool, definition, entry.template.max_instances, rest);
        }
    }

    fn snapshot(&self, member: &Member) -> Server {
        let config = &member.backend.config;
        let ((status, error), listing) = match &member.backend.plan {
            Plan::Disabled => ((Status::Disabled, None), None),
            Plan::Broken(error) => ((Status::Failed, Some(error.message.clone())), None),
            Plan::Runs(_, instance) => {
                let state = instance.state();
                (state.status(), state.listing.clone())
            }
        };
        let state = State {
            server: config.name.clone(),
            r#type: config.kind,
            status,
            available: status == Status::Connected || (status == Status::Idle && listing.is_some()),
            load_tracked: config.kind == ServerType::External && status != Status::Disabled,
            error,
        };
        let narrow = |(listing, entry): (Arc<Listing>, &Entry)| {
            let mut narrowed = lock(&member.narrowed);
            narrowed.take_if(|(whole, _)| !Arc::ptr_eq(whole, &listing));
            narrowed
                .get_or_insert_with(|| {
                    (
                        listing.clone(),
                        self.rules.narrow(&config.name, &listing, entry).into(),
                    )
                })
                .1
                .clone()
        };
        Server {
            state,
            tags: config.tags.clone(),
            listing: listing.zip(config.entry.as_ref().ok()).map(narrow),
            counted: None,
        }
    }

    /// Why a server cannot be used, with what only we know about the cause.
    pub fn refusal(&self, server: &Server) -> Error {
        let refusal = server.refusal();
        match self
            .member(server.name())
            .map(|member| &member.backend.plan)
        {
            Some(Plan::Broken(cause)) => Error {
                next: cause.next.clone(),
                ..refusal
            },
            Some(Plan::Runs(_, instance)) => match &instance.state().phase {
                Phase::Failed { error, .. } if error.next.is_some() => Error {
                    code: error.code,
                    next: error.next.clone(),
                    ..refusal
                },
                _ => refusal,
            },
            _ => refusal,
        }
    }
}
