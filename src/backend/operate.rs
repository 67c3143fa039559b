//! Looking after backends: their status, and stopping or restarting them.

use std::sync::Arc;

use futures_util::future::join_all;

use super::handle::{Backend, Urgency, Want};
use super::resolved::Instance;
use super::view::View;
use crate::api::{Code, Event, Events, InstanceRow, Instances, Operation, Result};
use crate::catalog::Server;
use crate::config::Role;
use crate::os;
use crate::sync::in_background;

/// Describes each instance of these servers. A disabled or broken server gets one row without any.
pub async fn status(view: &View, servers: Vec<&Server>) -> Instances {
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
    let pids: Vec<_> = instances.iter().filter_map(|row| row.pid).collect();
    let memory = in_background(move || os::tree_memory(&pids)).await;
    for row in &mut instances {
        let bytes = row.pid.and_then(|pid| memory.get(&pid));
        row.memory_mb = bytes.map(|bytes| bytes.div_ceil(1_000_000));
    }
    Instances { instances }
}

/// Restarts the instance that the operation names, or else the caller's own.
pub async fn restart(view: &View, operation: &Operation, events: &Events) -> Result<Instances> {
    let server = &operation.server;
    let Instance {
        mut backend,
        mut definition,
    } = view.serving(server)?;
    if let Some(id) = &operation.instance {
        backend = find(view, server, id)?;
        definition = backend.snapshot().definition.clone();
    }
    backend.want(Want::Restart, &definition).await;
    events.tell(Event::Waiting(server.into()));
    backend.started().await?;
    Ok(Instances {
        instances: vec![row(&backend)],
    })
}

/// Stops the instance that the operation names, or else all of the server's.
/// Returns those that were running, once their processes have ended.
pub async fn stop(view: &View, operation: &Operation) -> Result<Instances> {
    let mut backends = match &operation.instance {
        Some(id) => vec![find(view, &operation.server, id)?],
        None => view.instances_of(&operation.server),
    };
    backends.retain(|backend| backend.snapshot().is_running());
    let instances = backends.iter().map(|backend| row(backend)).collect();
    join_all(backends.iter().map(|backend| backend.stop(Urgency::Now))).await;
    Ok(Instances { instances })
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
    let definition = &snapshot.definition;
    let mut users: Vec<_> = snapshot.users.iter().map(ToString::to_string).collect();
    if definition.role == Role::Listing {
        users.push("discovery".into());
    }
    let directory = snapshot.directory.as_deref().or(definition.directory());
    InstanceRow {
        server: backend.server.clone(),
        instance: backend.id().into(),
        status: snapshot.status,
        pid: snapshot.pid,
        protocol: snapshot.protocol.as_ref().map(ToString::to_string),
        starts: snapshot.starts,
        calls: snapshot.calls,
        scope: Some(definition.scope),
        users: (!users.is_empty()).then(|| users.join(" ")),
        idle_seconds: snapshot.idle_since.map(|since| since.elapsed().as_secs()),
        memory_mb: None,
        directory: directory.map(|path| path.display().to_string()),
        error: snapshot.error.as_ref().map(|error| error.message.clone()),
    }
}
