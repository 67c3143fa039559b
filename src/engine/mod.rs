//! Answers every request, for every face.

mod arguments;
mod gate;
mod inspect;
mod links;
mod lookup;
mod metrics;
mod run;
mod saved;
mod search;
pub mod select;
pub mod semantic;
pub mod source;
mod spelling;
mod store;
mod wait;

use std::sync::Arc;

pub use arguments::typed;
use tokio_util::task::TaskTracker;

use crate::api::{
    Caller, Code, Delivery, Link, Names, Next, Reply, Report, Request, Result, Running,
};
use crate::backend::{Local, View};
use crate::catalog::Need;
use crate::config::Paths;
use crate::engine::source::{Reach, Source};

pub struct Engine {
    source: Source,
    pub paths: Paths,
    /// Counts the requests under way, so that a shutdown can wait for them.
    pub requests: TaskTracker,
    metrics: metrics::Metrics,
    indexes: search::Indexes,
}

/// One request's surroundings.
struct Context<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    reach: Reach,
    link: &'a Link,
}

impl Engine {
    pub fn new(source: Source, paths: Paths) -> Arc<Self> {
        Arc::new(Self {
            source,
            paths,
            requests: TaskTracker::new(),
            metrics: Default::default(),
            indexes: Default::default(),
        })
    }

    /// Over the backends that this process runs itself.
    pub fn local(paths: &Paths) -> Arc<Self> {
        Self::new(Source::Local(Local::new(paths.clone())), paths.clone())
    }

    /// The one way in.
    pub fn start(self: &Arc<Self>, caller: &Arc<Caller>, request: Request) -> Running {
        let (engine, caller, counted) = (self.clone(), caller.clone(), self.requests.token());
        Running::new(|link| async move {
            let _counted = counted;
            let Request::Run(call) = request else {
                // Boxed, so that a call need not allocate room for every kind of query.
                return Box::pin(engine.context(&caller, &link)?.answer(request)).await;
            };
            let mut audit = engine.metrics.audit(&caller, &call.tool);
            let reply = async { run::run(&engine.context(&caller, &link)?, call).await }.await;
            // Whatever fails after the call has left says so itself.
            let reply = reply.map_err(|error| error.or_delivered(Delivery::NotSent));
            audit.note(&reply);
            reply
        })
    }

    fn context<'a>(&'a self, caller: &'a Caller, link: &'a Link) -> Result<Context<'a>> {
        Ok(Context {
            engine: self,
            caller,
            reach: self.source.reach(caller)?,
            link,
        })
    }

    /// What `serve` does before its first request. It fails if the config or the selector is wrong.
    pub fn start_static_servers(&self, caller: &Caller) -> Result<()> {
        if let Reach::Local(view) = self.source.reach(caller)? {
            view.wake_static();
        }
        Ok(())
    }

    /// Stops backends that have been idle too long.
    pub fn sweep(&self) {
        if let Source::Local(local) = &self.source {
            local.pool.sweep();
        }
    }

    pub fn running_backends(&self) -> usize {
        if let Source::Local(local) = &self.source {
            local.pool.live_count()
        } else {
            0
        }
    }

    /// False once the files that describe every running backend have been deleted.
    pub fn has_config(&self) -> bool {
        self.paths.file.exists() || self.paths.home.exists()
    }

    pub fn metrics_text(&self) -> String {
        self.metrics
            .to_text(self.requests.len(), self.running_backends())
    }

    /// Stops the backends, once cancellations that are on their way have reached them.
    pub async fn shut_down(&self) {
        tokio::time::sleep(std::time::Duration::from_millis(
            if self.metrics.has_cancelled() { 100 } else { 0 },
        ))
        .await;
        if let Source::Local(local) = &self.source {
            local.pool.shut_down().await;
        }
    }
}

impl Context<'_> {
    async fn answer(self, request: Request) -> Result<Reply> {
        if let Some(report) = self.reach.forward(&request).await? {
            return Ok(Reply::Report(report));
        }
        Ok(Reply::Report(match request {
            Request::Run(_) => unreachable!("a call is audited, and so started apart"),
            Request::Read { uri } => return links::read(&self, &uri).await.map(Reply::Output),
            Request::Inspect(inspect) => inspect::inspect(&self, inspect).await?,
            Request::Search(search) => Report::Search(search::ranked(&self, search).await?),
            Request::Instructions => {
                Report::Servers(inspect::servers(&self, Need::Everything).await?)
            }
            Request::Wait { server, timeout_ms } => {
                Report::Wait(wait::wait(&self, server, timeout_ms).await?)
            }
            Request::Names => Report::Names(Names {
                servers: self.reach.names().await?,
                read_only: self.reach.rules().is_read_only(),
            }),
            Request::Tools { server, effort } => {
                Report::Tools(inspect::tools(&self, server, effort).await?)
            }
            Request::Status { server } => {
                let (view, known) = (
                    self.local()?,
                    lookup::catalog_of(&self, server.as_deref(), Need::Known).await?,
                );
                let names = known
                    .servers
                    .iter()
                    .map(|known| known.name())
                    .filter(|name| server.as_ref().is_none_or(|server| server == name));
                Report::Instances(view.status(&names.collect::<Vec<_>>()))
            }
            Request::Logs { server, after } => {
                lookup::catalog_of(&self, Some(&server), Need::Known).await?;
                Report::Logs(self.local()?.logs(&server, after)?)
            }
            Request::Restart(restart) => {
                lookup::catalog_of(&self, Some(&restart.server), Need::Known).await?;
                Report::Instances(
                    self.local()?
                        .restart(&restart.server, restart.instance.as_deref(), self.link)
                        .await?,
                )
            }
        }))
    }

    fn local(&self) -> Result<&View> {
        match &self.reach {
            Reach::Local(view) => Ok(view),
            Reach::Remote(_) => Err(Code::CapabilityOperationUnsupported
                .because("This remote does not show its processes.")
                .next(Next::ListServers)),
        }
    }
}
