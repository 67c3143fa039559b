//! Looking after backends: their status, and restarting them.

use std::sync::Arc;

use super::View;
use super::handle::{Backend, Want};
use crate::api::{Code, Event, Events, InstanceRow, Instances, Result};
use crate::catalog::Server;

/// Describes each instance of these servers. A disabled or broken server gets one row without any.
pub fn status<'a>(view: &View, servers: impl Iterator<Item = &'a Server>) -> Instances {
    let mut instances = Vec::new();
    for server in servers {
        let name = server.name();
        instances.extend(view.instances_of(name).iter().map(|backend| row(backend)));
        if view.entry(name).is_none() {
            instances.push(InstanceRow::new(
                name,
                server.state.status,
                server.state.error.clone(),
            ));
        }
    }
    Instances { instances }
}

/// Restarts the instance whose id begins with `id`, or else the caller's own.
pub async fn restart(
    view: &View,
    server: &str,
    id: Option<&str>,
    events: &Events,
) -> Result<Instances> {
    let (own, _) = view.backend(server)?;
    let backend = match id {
        Some(id) => find(view, server, id)?,
        None => own.clone(),
    };
    let definition = backend.snapshot().definition.clone();
    backend.want(Want::Restart, &definition).await;
    events.tell(Event::Waiting(server.into()));
    backend.started().await?;
    Ok(Instances {
        instances: vec![row(&backend)],
    })
}

fn find(view: &View, server: &str, id: &str) -> Result<Arc<Backend>> {
    let mut found = view.instances_of(server);
    found.retain(|backend| backend.key.starts_with(id));
    let error = match found.as_slice() {
        [only] => return Ok(only.clone()),
        [] => Code::BackendInstanceNotFound
            .because(format!("No instance of `{server}` has such an id.")),
        _ => Code::BackendInstanceAmbiguous
            .because(format!("Several instances of `{server}` have such an id.")),
    };
    Err(error.command("mcp status"))
}

fn row(backend: &Backend) -> InstanceRow {
    let snapshot = backend.snapshot();
    InstanceRow {
        server: backend.server.clone(),
        instance: backend.id().into(),
        status: snapshot.status,
        pid: snapshot.pid,
        protocol: snapshot.protocol.as_ref().map(ToString::to_string),
        starts: snapshot.starts,
        calls: snapshot.calls,
        directory: snapshot
            .definition
            .directory()
            .map(|path| path.display().to_string()),
        error: snapshot.error.as_ref().map(|error| error.message.clone()),
    }
}
