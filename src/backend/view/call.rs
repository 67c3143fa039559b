//! Sending a request to a backend, at most once.

use std::time::Duration;

use super::View;
use crate::api::{Code, Delivery, Link, Result, ToolResult};
use crate::backend::instance::{InFlight, Phase};
use crate::backend::roster::Plan;
use crate::client::{Answer, Cleared, Fault, Outgoing};
use crate::config::Entry;
use crate::json::Object;
use crate::jsonrpc::meta;
use crate::limits;

impl View {
    pub async fn call(&self, cleared: &Cleared<'_>, link: &Link) -> Result<Answer> {
        let Cleared {
            call,
            tool,
            arguments,
        } = cleared;
        let server = &call.tool.server;
        let timeout = call
            .options
            .timeout
            .map_or_else(|| self.request_timeout(server), Duration::from_millis);
        let mut request = Outgoing::call(&tool.name, arguments.clone(), timeout).of_tool(tool);
        if let Some(trace) = &call.trace {
            request = request.with_meta(meta::TRACE, trace.as_str());
        }
        let (result, in_flight) = self.send(server, request, link).await?;
        let instance = in_flight.0;
        let notice = instance.answered().then(|| {
            format!("Server `{server}` has been started again since its last call, so any state that it held is gone.")
        });
        Ok(Answer {
            result: ToolResult(result),
            notices: Vec::from_iter(notice),
            instance: Some(instance.id().into()),
        })
    }

    pub async fn read(&self, server: &str, uri: &str, link: &Link) -> Result<Object> {
        Ok(self
            .send(
                server,
                Outgoing::read(uri, self.request_timeout(server)),
                link,
            )
            .await?
            .0)
    }

    fn request_timeout(&self, server: &str) -> Duration {
        self.entry(server)
            .map(Entry::request_timeout)
            .unwrap_or_default()
    }

    /// Sends a request at most once. A connection that proves dead before anything left is replaced.
    async fn send(
        &self,
        server: &str,
        request: Outgoing<'_>,
        link: &Link,
    ) -> Result<(Object, InFlight<'_>)> {
        let member = self.member(server).ok_or_else(|| {
            Code::ServerNotFound.because(format!("There is no server `{server}`."))
        })?;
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
                Err(Fault::SessionExpired | Fault::Unreachable(_))
                    if reconnections.next().is_some() =>
                {
                    instance.abandon(&connection)
                }
                Err(fault) => {
                    let mut error = fault.into_error(server, |text| definition.secrets.mask(text));
                    if connection.is_closed() && error.delivery == Some(Delivery::Unknown) {
                        error.message.push_str(
                            "\nIt starts again on its next use, without any state that it held.",
                        );
                    }
                    return Err(error);
                }
            }
        }
    }
}
