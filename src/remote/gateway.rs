//! A remote reached over MCP, in whichever of four ways it presents its servers.

mod lazy;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::context::ProjectProof;
use super::session_cache::SessionCache;
use super::{QUERY_TIME, Rest};
use crate::api::{
    CallOptions, Code, Delivery, Error, Link, Next, Report, Request, Result, ToolRef, ToolResult,
};
use crate::catalog::{Listing, Need, Server};
use crate::client::{Cleared, Connection, Dialer, Fault, Outgoing, Route};
use crate::config::dialect;
use crate::json::{Json, Object};
use crate::jsonrpc::meta;
use crate::limits;
use crate::sync::lock;

pub struct Gateway {
    cache_path: Option<String>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// How to call each tool that has been listed.
    addresses: Mutex<HashMap<ToolRef, Address>>,
}

#[derive(Clone)]
enum Address {
    /// By this name, which for 1MCP is `server_1mcp_tool`.
    Named(String),
    /// Through 1MCP's `tool_invoke`.
    Lazy,
}

/// Whether a session from an earlier command may be used.
#[derive(Clone, Copy, PartialEq)]
enum Freshness {
    Any,
    New,
}

impl Gateway {
    pub fn new(cache_path: Option<String>) -> Self {
        Self {
            cache_path,
            connection: Default::default(),
            addresses: Mutex::default(),
        }
    }

    async fn connection(&self, rest: &Rest, freshness: Freshness) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = current
            .as_ref()
            .filter(|connection| freshness == Freshness::Any && !connection.is_closed())
        {
            return Ok(connection.clone());
        }
        let (given, usual) = (
            rest.target.url.to_string(),
            format!("{}/mcp", rest.target.base()),
        );
        let mut addresses = if rest.identity().await?.is_some() {
            vec![usual]
        } else {
            vec![given, usual]
        };
        addresses.dedup();
        let mut fault = Fault::Unreachable("it has no address".into());
        for address in addresses
            .iter()
            .filter_map(|address| url::Url::parse(address).ok())
        {
            match self.dial(rest, address, freshness).await? {
                Ok(connection) => return Ok(current.insert(connection.into()).clone()),
                Err(refusal @ Fault::Refused(_)) => return Err(rest.explain(refusal)),
                Err(other) => fault = other,
            }
        }
        Err(rest.explain(fault).of_query())
    }

    async fn dial(
        &self,
        rest: &Rest,
        mut url: url::Url,
        freshness: Freshness,
    ) -> Result<Result<Connection, Fault>> {
        if rest.restriction != Default::default() {
            url.query_pairs_mut()
                .extend_pairs(rest.restriction.parameters());
        }
        let cache = SessionCache::new(self.cache_path.as_deref(), rest, &url);
        let context = rest.context.as_ref().map(ProjectProof::for_handshake);
        let dialer = Dialer::Web {
            endpoint: rest.endpoint(url).await?,
            message_limit: limits::MESSAGE_BYTES,
            greeting: context.as_ref().map(ProjectProof::meta).unwrap_or_default(),
            proposed_session: context.map(|context| context.session_id),
        };
        if let Some(session) = cache
            .as_ref()
            .filter(|_| freshness == Freshness::Any)
            .and_then(SessionCache::load)
        {
            return Ok(dialer.resume(session).await);
        }
        let connecting = tokio::time::timeout(
            QUERY_TIME,
            dialer.connect(&[Route::Legacy, Route::Modern, Route::LegacySse]),
        );
        let connection = connecting
            .await
            .unwrap_or(Err(Fault::TimedOut(QUERY_TIME)))
            .map(|(connection, _)| connection);
        if let (Some(cache), Some(session)) = (
            cache,
            connection.as_ref().ok().and_then(Connection::session),
        ) {
            cache.save(&session);
        }
        Ok(connection)
    }

    /// A stale session turns a request away unread, so that request alone is sent again.
    async fn request(&self, rest: &Rest, request: Outgoing<'_>, link: &Link) -> Result<Object> {
        match self
            .connection(rest, Freshness::Any)
            .await?
            .request(&request, link)
            .await
        {
            Err(Fault::SessionExpired) => {
                self.connection(rest, Freshness::New)
                    .await?
                    .request(&request, link)
                    .await
            }
            outcome => outcome,
        }
        .map_err(|fault| rest.explain(fault))
    }

    async fn is_toolspan(&self, rest: &Rest) -> Result<bool> {
        let connection = self.connection(rest, Freshness::Any).await?;
        Ok(connection
            .server
            .meta
            .as_ref()
            .is_some_and(|fields| fields.contains_key(meta::FINGERPRINT)))
    }

    pub async fn forward(&self, rest: &Rest, request: &Request) -> Result<Option<Report>> {
        if !self.is_toolspan(rest).await? {
            return Ok(None);
        }
        let query = Outgoing::call("inspect", Object::default().into(), QUERY_TIME)
            .with_meta(meta::REQUEST, Json::of(request));
        let result = without_own_error(self.request(rest, query, &Link::closed()).await?)?;
        report_in(&ToolResult(result).text()).map(Some)
    }

    pub async fn collect(&self, rest: &Rest, need: Need<'_>) -> Result<Vec<Server>> {
        let is_wanted = |server: &Server| match need {
            Need::Tool(tool) | Need::Call(tool) => {
                server.name() == tool.server && server.tool(&tool.tool).is_some()
            }
            _ => need.server().is_none_or(|name| name == server.name()),
        };
        // An old session may predate the server that is asked for.
        match self.list(rest, need, Freshness::Any).await? {
            Some(servers) if servers.iter().any(is_wanted) => Ok(servers),
            _ => self
                .list(rest, need, Freshness::New)
                .await?
                .ok_or_else(|| rest.explain(Fault::SessionExpired)),
        }
    }

    /// Nothing, if the session has expired.
    async fn list(
        &self,
        rest: &Rest,
        need: Need<'_>,
        freshness: Freshness,
    ) -> Result<Option<Vec<Server>>> {
        let connection = self.connection(rest, freshness).await?;
        let listing = match connection.list_tools(QUERY_TIME).await {
            Err(Fault::SessionExpired) => return Ok(None),
            listing => listing.map_err(|fault| rest.explain(fault).of_query())?,
        };
        let own_name = connection
            .server
            .server_info
            .as_ref()
            .map_or("remote", |info| &info.name);
        let is_1mcp = own_name.eq_ignore_ascii_case("1mcp")
            || listing
                .tools
                .iter()
                .all(|tool| qualified(&tool.fields()).is_some());
        let mut gap = listing.gap.clone();
        let tools = if ["tool_list", "tool_schema", "tool_invoke"]
            .iter()
            .all(|name| listing.tools.get(name).is_some())
        {
            self.list_lazily(rest, need, &mut gap).await?
        } else if is_1mcp {
            let tools = listing
                .tools
                .iter()
                .filter_map(|tool| Some((qualified(&tool.fields())?, tool)));
            tools
                .map(|(reference, tool)| {
                    (
                        tool.fields().with("name", reference.tool.as_str()).into(),
                        reference,
                        Address::Named(tool.name.clone()),
                    )
                })
                .collect()
        } else {
            return self
                .as_one_server(rest, &dialect::usable_name(own_name), listing)
                .map(|server| Some(vec![server]));
        };
        let mut by_server = BTreeMap::<String, Vec<Json>>::new();
        for (definition, reference, address) in tools {
            by_server
                .entry(reference.server.clone())
                .or_default()
                .push(definition);
            lock(&self.addresses).insert(reference, address);
        }
        if by_server.is_empty() && need.server().is_none() {
            let error = Code::ServerUnavailable.because(
                "The remote lists no tools over MCP, which does not show servers that are loading or have failed.",
            );
            return Err(error.advice("Check its servers where it runs, and the selector."));
        }
        // 1MCP wraps each server's instructions in a tag of its name.
        let instructions = |name: &str| {
            Some(
                listing
                    .instructions
                    .as_ref()?
                    .split_once(&format!("<{name}>"))?
                    .1
                    .split_once(&format!("</{name}>"))?
                    .0
                    .trim()
                    .into(),
            )
        };
        Ok(Some(
            by_server
                .into_iter()
                .map(|(name, tools)| {
                    Server::listed(&name, Listing::new(instructions(&name), tools, gap.clone()))
                })
                .collect(),
        ))
    }

    fn as_one_server(&self, rest: &Rest, name: &str, listing: Listing) -> Result<Server> {
        if rest.restriction.selector.is_some() {
            return Err(Error::usage(
                "This endpoint is a single MCP server, which has no tags or presets.",
            )
            .advice("Drop the selector, or narrow it with --allow."));
        }
        lock(&self.addresses).extend(listing.tools.iter().map(|tool| {
            (
                ToolRef::new(name, &tool.name),
                Address::Named(tool.name.clone()),
            )
        }));
        Ok(Server::listed(name, listing))
    }

    pub async fn call(
        &self,
        rest: &Rest,
        cleared: &Cleared<'_>,
        options: &CallOptions,
        timeout: Duration,
        link: &Link,
    ) -> Result<Object> {
        let (reference, arguments) = (&cleared.call.tool, cleared.arguments.clone());
        let unsent = |error: Error| error.delivered(Delivery::NotSent);
        if self.is_toolspan(rest).await.map_err(unsent)? {
            let arguments = Object::default()
                .with("tool", reference.to_string().as_str())
                .with("args", arguments);
            let run = Outgoing::call("run", arguments.into(), timeout)
                .with_meta(meta::OPTIONS, Json::of(options));
            return without_own_error(self.request(rest, run, link).await?);
        }
        if !lock(&self.addresses).contains_key(reference) {
            self.collect(rest, Need::Call(reference))
                .await
                .map_err(unsent)?;
        }
        let address = lock(&self.addresses).get(reference).cloned();
        match address.ok_or_else(|| {
            Code::ToolNotFound
                .because(format!("The remote does not list {reference} over MCP."))
                .next(Next::ListServers)
        })? {
            Address::Named(name) => {
                self.request(
                    rest,
                    Outgoing::call(&name, arguments, timeout).of_tool(cleared.tool),
                    link,
                )
                .await
            }
            Address::Lazy => {
                let arguments = Object::default()
                    .with("server", reference.server.as_str())
                    .with("toolName", reference.tool.as_str())
                    .with("args", arguments);
                let output = self
                    .lazy_tool(rest, "tool_invoke", arguments.into(), timeout, link)
                    .await?;
                output
                    .object("result")
                    .ok_or_else(|| rest.explain(Fault::Unreadable("it holds no result")))
            }
        }
    }

    pub async fn read(&self, rest: &Rest, uri: &str, link: &Link) -> Result<Object> {
        self.request(rest, Outgoing::read(uri, QUERY_TIME), link)
            .await
    }
}

/// The server and tool behind one of 1MCP's names. Later versions say so outright.
fn qualified(tool: &Object) -> Option<ToolRef> {
    match tool
        .object("_meta")
        .and_then(|meta| meta.object("app.1mcp/route"))
    {
        Some(route) => Some(ToolRef::new(
            &route.text("server")?,
            &route.text("upstreamIdentity")?,
        )),
        None => tool
            .text("name")?
            .split_once("_1mcp_")
            .map(|(server, tool)| ToolRef::new(server, tool)),
    }
}

fn without_own_error(result: Object) -> Result<Object> {
    result
        .object("_meta")
        .and_then(|fields| fields.get(meta::ERROR)?.decode())
        .map_or(Ok(result), Err)
}

pub fn report_in(text: &str) -> Result<Report> {
    serde_json::from_str(text).map_err(|_| {
        Code::CapabilityOperationUnsupported
            .because("The remote toolspan's answer cannot be read.")
            .advice("Use the same version on both sides.")
    })
}
