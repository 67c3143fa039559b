//! A runtime elsewhere: another toolspan, 1MCP, or any MCP endpoint. REST first, and MCP where that is absent.

pub mod admin;
mod context;
pub mod discovery;
mod gateway;
mod one_mcp;
mod rest;
mod session_cache;

use std::sync::Arc;
use std::time::Duration;

use gateway::Gateway;
pub use rest::{IDENTITY_ROUTE, Rest};
use serde_json::json;

use crate::api::{
    CallOptions, Caller, Code, Delivery, Error, Inspect, Link, Report, Request, Result, Status,
    ToolResult,
};
use crate::catalog::{Catalog, Listing, Need, Rules, Server};
use crate::client::{Answer, Cleared};
use crate::config::project::Rc;
use crate::config::targets::{Origin, Target};
use crate::config::{Entry, Settings};
use crate::json::{Json, Object};

const QUERY_TIME: Duration = Duration::from_secs(30);
/// How long a call may take when its caller names no timeout. The remote applies its own, too.
const CALL_TIME: Duration = Duration::from_secs(600);

pub struct Remote {
    /// Only the policy flags. The remote itself applies the selector.
    pub rules: Rules,
    pub settings: Settings,
    pub entry: Entry,
    rest: Rest,
    gateway: Gateway,
}

impl Remote {
    pub fn new(target: Target, caller: &Caller, session_cache: Option<String>) -> Result<Self> {
        let rc = Rc::read(&caller.environment)?;
        let mut restriction = caller.restriction.clone();
        restriction.selector = restriction.selector.or(rc.selector());
        let mut rules = Rules::default();
        rules.add_policy(&restriction.policy);
        // A project's paths and variables go only to a runtime on this machine that we can prove them to.
        let context = discovery::capability(&target).map(|capability| {
            context::ProjectProof::new(rc.context(&caller.environment), capability)
        });
        let rest = Rest::new(target, &caller.environment, &restriction, context)?;
        Ok(Self {
            rules,
            settings: Settings::default(),
            entry: Entry::default(),
            gateway: Gateway::new(session_cache),
            rest,
        })
    }

    /// Nothing, unless the remote is a toolspan or the request is for a restart.
    pub async fn forward(&self, request: &Request) -> Result<Option<Report>> {
        match request {
            Request::Restart(restart) => {
                return admin::restart(&self.rest, restart).await.map(Some);
            }
            Request::Run(_) | Request::Read { .. } | Request::Wait { .. } => return Ok(None),
            // Saved results stay on this machine.
            Request::Inspect(Inspect {
                target: Some(target),
                ..
            }) if target.starts_with('@') => return Ok(None),
            _ => {}
        }
        match self.rest.identity().await? {
            Some(identity) if !identity.is_toolspan() => Ok(None),
            Some(_) if let Some(report) = self.rest.query(request).await? => Ok(Some(report)),
            // Without an identity, it may still be a 1MCP or a toolspan behind a proxy.
            None if self.rest.get("inspect", &[]).await?.is_some() => Ok(None),
            _ => self.gateway.forward(&self.rest, request).await,
        }
    }

    pub async fn catalog(&self, need: Need<'_>) -> Result<Arc<Catalog>> {
        let mut servers = match self.ask_toolspan(need).await? {
            Some(servers) => servers,
            None => match one_mcp::collect(&self.rest, &self.gateway, need).await? {
                Some(servers) => servers,
                None => self.gateway.collect(&self.rest, need).await?,
            },
        };
        servers.retain(|server| {
            need.server().is_none_or(|name| name == server.name())
                && self.rules.shows_server(server.name(), &[])
        });
        for server in &mut servers {
            server.listing = server.listing.take().map(|listing| {
                self.rules
                    .narrow(server.name(), &listing, &self.entry)
                    .into()
            });
        }
        Ok(Catalog::new(servers).into())
    }

    /// All else that could be asked of a toolspan is forwarded whole.
    async fn ask_toolspan(&self, need: Need<'_>) -> Result<Option<Vec<Server>>> {
        let target = if let Need::Tool(tool) | Need::Call(tool) = need {
            Some(tool.to_string())
        } else {
            None
        };
        match self
            .forward(&Request::Inspect(Inspect {
                target,
                ..Inspect::default()
            }))
            .await
        {
            Ok(Some(Report::Servers(list))) => Ok(Some(
                list.servers.into_iter().map(one_mcp::summarized).collect(),
            )),
            Ok(Some(Report::Tool(tool))) => {
                let definition = Object::of(&tool).with("name", tool.tool.as_str());
                Ok(Some(vec![Server::listed(
                    &tool.server,
                    Listing::new(None, vec![definition.into()], None),
                )]))
            }
            Ok(_) => Ok(None),
            Err(error) if error.code == Code::ServerLoading => Ok(need
                .server()
                .map(|name| vec![Server::unlisted(name, Status::Loading, None)])),
            Err(error) => Err(error),
        }
    }

    pub async fn call(&self, cleared: &Cleared<'_>, link: &Link) -> Result<Answer> {
        let Cleared {
            call, arguments, ..
        } = cleared;
        // The gate, the filter and the bound are applied here, so the remote only has to run it.
        let options = CallOptions {
            select: None,
            ..call.options.clone()
        };
        let timeout = options.timeout.map_or(CALL_TIME, Duration::from_millis);
        let answer = match self.rest.invoke(call, arguments, &options, timeout).await? {
            Some(body) => body,
            // The route does not exist, so nothing has run.
            None => Object::default().with(
                "result",
                self.gateway
                    .call(&self.rest, cleared, &options, timeout, link)
                    .await?,
            ),
        };
        let result = answer.object("result").ok_or_else(|| {
            Code::TransportError
                .because("The remote's answer held no result.")
                .delivered(Delivery::Unknown)
        })?;
        let notices = answer
            .get("notices")
            .and_then(Json::decode)
            .unwrap_or_default();
        Ok(Answer {
            result: ToolResult(result),
            notices,
            instance: answer.text("instance").map(Into::into),
        })
    }

    pub async fn read(&self, uri: &str, link: &Link) -> Result<Object> {
        let is_toolspan = self
            .rest
            .identity()
            .await?
            .is_some_and(|identity| identity.is_toolspan());
        if is_toolspan && let Some(result) = self.rest.get("resources", &[("uri", uri)]).await? {
            return Ok(result);
        }
        self.gateway.read(&self.rest, uri, link).await
    }
}

/// What to do about a refusal, given how the remote was named.
fn login_advice(error: Error, origin: &Origin) -> Error {
    match origin {
        Origin::Url => error.advice(
            "Set TOOLSPAN_TOKEN, or run `toolspan target add NAME URL` and `toolspan auth login --context NAME`.",
        ),
        Origin::Context(_) | Origin::Discovered => error.command("auth login"),
    }
}

/// The tool definition inside one of 1MCP's rows, which name it under other keys.
fn definition_of(row: &Object, name_key: &str) -> Json {
    let name = row.get(name_key).cloned().unwrap_or(json!(null).into());
    let kept = ["description", "inputSchema", "outputSchema", "annotations"]
        .into_iter()
        .filter_map(|key| Some((key, row.get(key)?.clone())));
    kept.fold(
        Object::default().with("name", name),
        |definition, (key, value)| definition.with(key, value),
    )
    .into()
}
