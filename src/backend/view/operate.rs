//! Looking after backends: their status, their logs, and restarting them.

use std::sync::Arc;

use super::View;
use crate::api::{Code, Event, InstanceRow, Instances, Link, Logs, Result, Status};
use crate::backend::instance::Instance;
use crate::config::Definition;

impl View {
    /// The caller's own instance of each server, and any that run for other directories or variables.
    fn instances(&self, server: &str) -> Vec<Arc<Instance>> {
        let own = self.member(server).and_then(|member| member.instance());
        let mut all = self.pool.instances_of(server);
        all.retain(|instance| {
            instance.is_live() || own.is_some_and(|own| Arc::ptr_eq(own, instance))
        });
        all
    }

    pub fn status(&self, servers: &[&str]) -> Instances {
        let mut instances = Vec::new();
        for member in servers.iter().filter_map(|server| self.member(server)) {
            let state = self.snapshot(member).state;
            instances.extend(
                self.instances(&state.server)
                    .iter()
                    .map(|instance| instance.row()),
            );
            if member.instance().is_none() {
                instances.push(InstanceRow::new(&state.server, state.status, state.error));
            }
        }
        Instances { instances }
    }

    pub fn logs(&self, server: &str, after: u64) -> Result<Logs> {
        Ok(self.own_instance(server)?.log.after(after))
    }

    pub fn definition(&self, server: &str) -> Result<Arc<Definition>> {
        Ok(self.own_instance(server)?.definition())
    }

    fn own_instance(&self, server: &str) -> Result<&Arc<Instance>> {
        let member = self.member(server).ok_or_else(|| {
            Code::ServerNotFound.because(format!("There is no server `{server}`."))
        })?;
        member
            .instance()
            .ok_or_else(|| self.refusal(&self.snapshot(member)))
    }

    /// Restarts the instance whose id begins with `id`, or else the caller's own.
    pub async fn restart(&self, server: &str, id: Option<&str>, link: &Link) -> Result<Instances> {
        let own = self.own_instance(server)?.clone();
        let mut chosen = id.map_or(vec![own], |id| {
            self.instances(server)
                .into_iter()
                .filter(|instance| instance.key.starts_with(id))
                .collect()
        });
        let instance = match (chosen.pop(), chosen.is_empty()) {
            (Some(only), true) => only,
            (Some(_), false) => {
                return Err(Code::BackendInstanceAmbiguous
                    .because(format!("Several instances of `{server}` have such an id."))
                    .command("mcp status"));
            }
            (None, _) => {
                return Err(Code::BackendInstanceNotFound
                    .because(format!("No instance of `{server}` has such an id."))
                    .command("mcp status"));
            }
        };
        instance.restart(&self.pool);
        link.tell(Event::Waiting(server.into()));
        instance.settled().await;
        let row = instance.row();
        if row.status == Status::Connected {
            return Ok(Instances {
                instances: vec![row],
            });
        }
        let mut failed = self.snapshot(self.member(server).expect("it has an instance"));
        (failed.state.status, failed.state.error) = (row.status, row.error);
        Err(self.refusal(&failed))
    }
}
