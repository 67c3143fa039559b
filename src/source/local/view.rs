//! The backends that one caller can see, and the only way to them.

mod operate;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::instance::{InFlight, Instance, Phase};
use super::pool::Pool;
use super::roster::{Backend, Plan};
use crate::catalog::{Catalog, Listing, Rules, Server};
use crate::config::{Entry, Launch, Settings};
use crate::model::{
    self, Code, Delivery, Error, Event, Link, Object, Outcome, Result, ServerType, State, Status, limits, lock,
};
use crate::source::{Answer, Cleared, Need};
use crate::transport::{Fault, Outgoing, meta};

/// A request about all servers retries a failed one, or checks a remote one's tools, this rarely.
const RECHECK: Duration = Duration::from_secs(60);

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
        if let Plan::Runs(_, instance) = &self.backend.plan { Some(instance) } else { None }
    }
}

impl View {
    pub(super) fn new(pool: Arc<Pool>, settings: Arc<Settings>, rules: Rules, backends: Vec<Arc<Backend>>) -> Self {
        let members = backends.into_iter().map(|backend| Member { backend, narrowed: Mutex::default() }).collect();
        Self { rules, settings, pool, members, caches_read: OnceLock::new(), whole: Mutex::default() }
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
        let member = self.member(server).filter(|member| member.instance().is_some())?;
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
        for member in self.members.iter().filter(|member| member.backend.config.kind == ServerType::External) {
            self.start(member, Duration::ZERO);
        }
    }

    fn start(&self, member: &Member, rest: Duration) {
        if let (Plan::Runs(definition, instance), Ok(entry)) = (&member.backend.plan, &member.backend.config.entry) {
            instance.start(&self.pool, definition, entry.template.max_instances, rest);
        }
    }

    /// Gets a catalog on its way, if the one at hand is missing or in doubt.
    fn discover(&self, member: &Member, rest: Duration) {
        let Plan::Runs(definition, instance) = &member.backend.plan else { return };
        instance.read_cache(&self.pool.paths);
        let (listing, has_failed) = {
            let state = instance.state();
            (state.listing.clone(), matches!(state.phase, Phase::Failed { .. }))
        };
        // A listing that broke off may do better next time. A malformed tool will not.
        let broke_off = listing.as_ref().is_some_and(|listing| listing.gap.is_some() && listing.malformed.is_none());
        if listing.is_none() || has_failed || broke_off {
            self.start(member, rest);
        }
        // A server over HTTP can be replaced without a word.
        if broke_off || matches!(definition.launch, Launch::Web(_)) {
            let is_empty = listing.is_some_and(|listing| listing.tools.is_empty());
            instance.refresh(if broke_off && is_empty { Duration::from_secs(1) } else { RECHECK });
        }
    }

    pub async fn catalog(self: &Arc<Self>, need: Need<'_>, link: &Link) -> Arc<Catalog> {
        let (server, tool) = match need {
            Need::Known | Need::States | Need::Everything => return self.whole_catalog(need, link).await,
            Need::Server(server) => (server, None),
            Need::Tool(tool) | Need::Call(tool) => (tool.server.as_str(), Some(tool.tool.as_str())),
        };
        let member = self.member(server);
        if let Some((member, instance)) = member.and_then(|member| Some((member, member.instance()?))) {
            let is_call = matches!(need, Need::Call(_));
            if !is_call {
                self.discover(member, Duration::ZERO);
            }
            if tool.is_some_and(|tool| {
                instance.state().listing.as_ref().is_some_and(|listing| listing.tools.get(tool).is_none())
            }) {
                instance.refresh(Duration::from_millis(250));
            }
            // A call has its own limit on waiting for a start.
            if !is_call || matches!(instance.state().phase, Phase::Ready(_)) {
                await_listing(instance, link).await;
                if instance.state().listing.is_none() && matches!(instance.state().phase, Phase::Idle) {
                    self.start(member, Duration::ZERO);
                    await_listing(instance, link).await;
                }
            }
        }
        Catalog::new(member.map(|member| self.snapshot(member)).into_iter().collect()).into()
    }

    async fn whole_catalog(self: &Arc<Self>, need: Need<'_>, link: &Link) -> Arc<Catalog> {
        let changes = *self.pool.changes.borrow();
        if let Some((.., catalog)) =
            lock(&self.whole).as_ref().filter(|(seen, at, _)| *seen == changes && at.elapsed() < RECHECK / 4)
        {
            return catalog.clone();
        }
        if self.caches_read.get().is_none() {
            let view = self.clone();
            model::in_background(move || {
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
            Need::States => self.members.iter().for_each(|member| self.discover(member, Duration::MAX)),
            _ => {
                self.members.iter().for_each(|member| self.discover(member, RECHECK));
                for instance in self.members.iter().filter_map(Member::instance) {
                    await_listing(instance, link).await;
                }
            }
        }
        let changes = *self.pool.changes.borrow();
        let catalog = Arc::new(Catalog::new(self.members.iter().map(|member| self.snapshot(member)).collect()));
        if matches!(need, Need::Everything) {
            *lock(&self.whole) = Some((changes, Instant::now(), catalog.clone()));
        }
        catalog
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
                .get_or_insert_with(|| (listing.clone(), self.rules.narrow(&config.name, &listing, entry).into()))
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
        match self.member(server.name()).map(|member| &member.backend.plan) {
            Some(Plan::Broken(cause)) => Error { next: cause.next.clone(), ..refusal },
            Some(Plan::Runs(_, instance)) => match &instance.state().phase {
                Phase::Failed { error, .. } if error.next.is_some() => {
                    Error { code: error.code, next: error.next.clone(), ..refusal }
                }
                _ => refusal,
            },
            _ => refusal,
        }
    }

    pub async fn call(&self, cleared: &Cleared<'_>, link: &Link) -> Result<Answer> {
        let Cleared { call, tool, arguments } = cleared;
        let server = &call.tool.server;
        let patience = call.options.timeout.map_or_else(|| self.request_timeout(server), Duration::from_millis);
        let mut request = Outgoing::call(&tool.name, arguments.clone(), patience).of_tool(tool);
        if let Some(trace) = &call.trace {
            request = request.with_meta(meta::TRACE, trace.as_str());
        }
        let (result, in_flight) = self.send(server, request, link).await?;
        let instance = in_flight.0;
        let notice = instance.answered().then(|| {
            format!("Server `{server}` has been started again since its last call, so any state that it held is gone.")
        });
        Ok(Answer { outcome: Outcome(result), notices: Vec::from_iter(notice), instance: Some(instance.id().into()) })
    }

    pub async fn read(&self, server: &str, uri: &str, link: &Link) -> Result<Object> {
        Ok(self.send(server, Outgoing::read(uri, self.request_timeout(server)), link).await?.0)
    }

    fn request_timeout(&self, server: &str) -> Duration {
        self.entry(server).map(Entry::request_timeout).unwrap_or_default()
    }

    /// Sends a request at most once. A connection that proves dead before anything left is replaced.
    async fn send(&self, server: &str, request: Outgoing<'_>, link: &Link) -> Result<(Object, InFlight<'_>)> {
        let member = self
            .member(server)
            .ok_or_else(|| Code::ServerNotFound.because(format!("There is no server `{server}`.")))?;
        let Plan::Runs(definition, instance) = &member.backend.plan else {
            return Err(self.refusal(&self.snapshot(member)));
        };
        let in_flight = instance.enter()?;
        // Callers race for each new session, and a server may end one after every call.
        let mut reconnections = 0..limits::CALLS_PER_BACKEND / 8;
        loop {
            self.start(member, Duration::ZERO);
            instance.settled().await;
            let phase = instance.state().phase.clone();
            let connection = match phase {
                Phase::Ready(connection) => connection,
                Phase::Idle if reconnections.next().is_some() => continue,
                _ => return Err(self.refusal(&self.snapshot(member))),
            };
            match connection.request(&request, link).await {
                Ok(result) => return Ok((result, in_flight)),
                Err(Fault::SessionExpired | Fault::Unreachable(_)) if reconnections.next().is_some() => {
                    instance.abandon(&connection)
                }
                Err(fault) => {
                    let mut error = fault.into_error(server, |text| definition.secrets.mask(text));
                    if connection.is_closed() && error.delivery == Some(Delivery::Unknown) {
                        error.message.push_str("\nIt starts again on its next use, without any state that it held.");
                    }
                    return Err(error);
                }
            }
        }
    }
}

async fn await_listing(instance: &Instance, link: &Link) {
    if instance.is_listing() {
        link.tell(Event::Waiting(instance.server.clone()));
        instance.listed().await;
    }
}
