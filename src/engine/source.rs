//! Where tools come from: our own backends, or a remote runtime. Each offers a catalog and a call.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{Caller, Error, Link, Report, Request, Result, Status};
use crate::backend::{Local, View};
use crate::catalog::{Catalog, Need, Rules, Server};
use crate::client::{Answer, Cleared};
use crate::config::{Entry, Settings};
use crate::json::Object;
use crate::remote::Remote;

pub enum Source {
    Local(Local),
    Remote(Arc<Remote>),
}

/// The part of a source that one caller can reach.
pub enum Reach {
    Local(Arc<View>),
    Remote(Arc<Remote>),
}

impl Source {
    pub fn reach(&self, caller: &Caller) -> Result<Reach> {
        match self {
            Self::Local(local) => local.view(caller).map(Reach::Local),
            Self::Remote(remote) => Ok(Reach::Remote(remote.clone())),
        }
    }
}

impl Reach {
    pub fn rules(&self) -> &Rules {
        match self {
            Self::Local(view) => &view.rules,
            Self::Remote(remote) => &remote.rules,
        }
    }

    pub fn settings(&self) -> &Settings {
        match self {
            Self::Local(view) => &view.settings,
            Self::Remote(remote) => &remote.settings,
        }
    }

    /// The entry of a visible server. A remote's servers have only the defaults.
    pub fn entry(&self, server: &str) -> Option<&Entry> {
        match self {
            Self::Local(view) => view.entry(server),
            Self::Remote(remote) => remote
                .rules
                .shows_server(server, &[])
                .then_some(&remote.entry),
        }
    }

    /// How long a call waits for a loading server unless it says otherwise.
    pub fn default_wait(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Local(_)) {
            30
        } else {
            0
        })
    }

    /// Another toolspan answers whole queries, which saves fetching its catalog.
    pub async fn forward(&self, request: &Request) -> Result<Option<Report>> {
        match self {
            Self::Local(_) => Ok(None),
            Self::Remote(remote) => Box::pin(remote.forward(request)).await,
        }
    }

    /// For a need that names one server, the catalog holds that one or, if it is not visible, none.
    pub async fn catalog(&self, need: Need<'_>, link: &Link) -> Result<Arc<Catalog>> {
        match self {
            Self::Local(view) => Ok(view.catalog(need, link).await),
            Self::Remote(remote) => Box::pin(remote.catalog(need)).await,
        }
    }

    /// The servers that are not disabled. A local source starts and reads nothing for this.
    pub async fn names(&self) -> Result<Vec<String>> {
        match self {
            Self::Local(view) => Ok(view.names().map(Into::into).collect()),
            Self::Remote(remote) => {
                let catalog = Box::pin(remote.catalog(Need::Known)).await?;
                Ok(catalog
                    .servers
                    .iter()
                    .filter(|server| server.state.status != Status::Disabled)
                    .map(|server| server.name().into())
                    .collect())
            }
        }
    }

    /// Why a call cannot go to this server now.
    pub fn refusal(&self, server: &Server) -> Error {
        match self {
            Self::Local(view) => view.refusal(server),
            Self::Remote(_) if server.state.status == Status::Disabled => {
                server.refusal().advice("Enable it where the runtime runs.")
            }
            Self::Remote(_) => server.refusal(),
        }
    }

    /// Starts a server unless it is running or backing off.
    pub fn wake(&self, server: &str) {
        if let Self::Local(view) = self {
            view.wake(server);
        }
    }

    /// Resolves when some server's state may have changed since this was called.
    pub fn change(&self) -> impl Future<Output = ()> + use<> {
        let changes = if let Self::Local(view) = self {
            Some(view.changes())
        } else {
            None
        };
        async {
            match changes {
                Some(mut changes) => drop(changes.changed().await),
                None => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    pub async fn call(&self, cleared: &Cleared<'_>, link: &Link) -> Result<Answer> {
        match self {
            Self::Local(view) => view.call(cleared, link).await,
            Self::Remote(remote) => Box::pin(remote.call(cleared, link)).await,
        }
    }

    pub async fn read(&self, server: &str, uri: &str, link: &Link) -> Result<Object> {
        match self {
            Self::Local(view) => view.read(server, uri, link).await,
            Self::Remote(remote) => Box::pin(remote.read(uri, link)).await,
        }
    }
}
