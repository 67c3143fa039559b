//! `/api/v1`, in the shapes that scripts written for 1MCP read.

mod invoke;

use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
pub use invoke::invoke;
use serde::Deserialize;
use serde_json::json;
use wildmatch::WildMatch;

use super::guard::{Pass, Payload};
use super::{Service, json_response, ok};
use crate::api::{
    Code, Effort, Error, Inspect, Privilege, Report, Request, Result, Search, ServerList,
    ServerTools, Summary, ToolList,
};
use crate::catalog::cursor::{Paged, checked_limit};
use crate::json::{Json, Object};
use crate::jsonrpc::Frame;
use crate::render::{self, Voice};

type Serviced = State<Arc<Service>>;
type Parameters<T> = Result<Query<T>, QueryRejection>;

fn parameters<T>(query: Parameters<T>) -> Result<T> {
    query
        .map(|Query(parameters)| parameters)
        .map_err(|rejection| {
            Error::usage(rejection.body_text()).advice("Correct the query string.")
        })
}

impl Service {
    async fn report<T: TryFrom<Report>>(&self, pass: &Pass, request: Request) -> Result<T> {
        self.ask(&pass.caller, request).await?.into_report()
    }
}

pub async fn inspect(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    query: Parameters<Inspect>,
) -> Result<Response> {
    let report: Report = service
        .report(&pass, Request::Inspect(parameters(query)?))
        .await?;
    let mut body = Object::of(&report);
    let qualified = |server: &str, row: Object| {
        let name = format!(
            "{}_1mcp_{}",
            row.text("server").unwrap_or(server.into()),
            row.text("tool").unwrap_or_default()
        );
        row.with("qualifiedName", name.as_str())
    };
    match (&report, body.get("tools").and_then(Json::items)) {
        (Report::Tool(tool), _) => body = qualified(&tool.server, body),
        (Report::Server(server), Some(rows)) => {
            let rows: Vec<_> = rows
                .iter()
                .filter_map(Json::object)
                .map(|row| qualified(&server.state.server, row).into())
                .collect();
            body.set("tools", Json::array(&rows));
        }
        _ => {}
    }
    Ok(ok(body))
}

pub async fn search(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    query: Parameters<Search>,
) -> Result<Response> {
    Ok(ok(Json::of(
        &service
            .report::<Report>(&pass, Request::Search(parameters(query)?))
            .await?,
    )))
}

pub async fn servers(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
) -> Result<Response> {
    Ok(ok(render::json(
        &service
            .report::<Report>(&pass, Request::Inspect(Inspect::default()))
            .await?,
    )))
}

pub async fn instructions(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
) -> Result<Response> {
    let list: ServerList = service.report(&pass, Request::Instructions).await?;
    let detail = |summary: &Summary| {
        let mut detail = json!(summary);
        if let Some(text) = list.server_instructions.get(&summary.state.server) {
            detail["instructions"] = json!(text);
        }
        detail
    };
    let formatting = json!({ "servers": list.servers, "details": list.servers.iter().map(detail).collect::<Vec<_>>() });
    Ok(ok(
        json!({ "rendered": render::instructions(&list, &Voice::plain_shell()), "templateIdentity": "default", "fallback": false, "formatting": formatting }),
    ))
}

#[derive(Deserialize)]
pub struct ToolsQuery {
    server: Option<String>,
    pattern: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub async fn tools(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    query: Parameters<ToolsQuery>,
) -> Result<Response> {
    let ToolsQuery {
        server,
        pattern,
        limit,
        cursor,
    } = parameters(query)?;
    let list: ToolList = service
        .report(
            &pass,
            Request::Tools {
                server: server.clone(),
                effort: Effort::StartServers,
            },
        )
        .await?;
    let glob = pattern.as_deref().map(WildMatch::new);
    let is_wanted = |tool: &Json| {
        glob.as_ref().is_none_or(|glob| {
            tool.object()
                .is_some_and(|tool| glob.matches(&tool.text("name").unwrap_or_default()))
        })
    };
    let found: Vec<_> = list
        .servers
        .iter()
        .flat_map(|server| {
            server
                .tools
                .iter()
                .filter(|tool| is_wanted(tool))
                .map(move |tool| (server, tool))
        })
        .collect();
    let paged = Paged::new((&server, &pattern, &list.inventory, &pass.caller.restriction));
    let (range, page) = paged.page(
        found.len(),
        paged.offset(cursor.as_deref())?,
        Some(checked_limit(limit.unwrap_or(20))?),
    );

    let row = |(server, tool): &(&ServerTools, &Json)| {
        let name = server.server.as_str();
        tool.object()
            .unwrap_or_default()
            .with("server", name)
            .with("connectionKey", name)
            .with("tags", json!(server.tags))
            .to_json()
    };
    let mut names: Vec<_> = found.iter().map(|(server, _)| &server.server).collect();
    names.dedup();
    let mut body = Object::default().with(
        "tools",
        Json::array(&found[range].iter().map(row).collect::<Vec<_>>()),
    );
    body = body
        .with("totalCount", json!(page.total_tools))
        .with("hasMore", json!(page.has_more))
        .with("servers", json!(names));
    if let Some(cursor) = &page.next_cursor {
        body.set("nextCursor", cursor.as_str());
    }
    let degraded: Vec<_> = list
        .coverage
        .sources
        .iter()
        .map(|gap| &gap.server)
        .collect();
    Ok(ok(body
        .with("complete", json!(list.coverage.complete))
        .with("degradedServers", json!(degraded))))
}

#[derive(Deserialize)]
pub struct ResourceQuery {
    uri: String,
}

pub async fn resource(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    query: Parameters<ResourceQuery>,
) -> Result<Response> {
    let output = service
        .ask(
            &pass.caller,
            Request::Read {
                uri: parameters(query)?.uri,
            },
        )
        .await?
        .into_output()?;
    Ok(json_response(
        StatusCode::OK,
        Frame::default().object(&output.result.0),
    ))
}

/// Another toolspan's whole query.
pub async fn query(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let request: Request = serde_json::from_slice(&body).map_err(|_| {
        Error::usage("The query cannot be read.")
            .advice("Use the same version of toolspan on both sides.")
    })?;
    match request.privilege() {
        Privilege::Call => Err(Error::usage("Calls go to /api/v1/tool-invocations.")),
        needed if needed > pass.privilege => Err(Code::AuthForbidden
            .because("That needs an admin token.")
            .advice("Make one where the runtime runs, with `toolspan token create NAME --admin`.")),
        _ => Ok(ok(Json::of(
            &service.report::<Report>(&pass, request).await?,
        ))),
    }
}
