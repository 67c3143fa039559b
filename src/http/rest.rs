//! `/api/v1`, in the shapes that scripts written for 1MCP read.

use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use wildmatch::WildMatch;

use super::guard::{Pass, Payload};
use super::{Service, json_response, ok};
use crate::catalog::cursor::{Paged, checked_limit};
use crate::model::{
    self, Bound, Call, CallOptions, Code, Delivery, Effort, Error, Input, Inspect, Json, Object, Privilege,
};
use crate::model::{Reply, Report, Request, Result, Search, ToolRef};
use crate::render::{self, Voice};
use crate::transport::Frame;

type Serviced = State<Arc<Service>>;
type Parameters<T> = Result<Query<T>, QueryRejection>;

fn parameters<T>(query: Parameters<T>) -> Result<T> {
    query
        .map(|Query(parameters)| parameters)
        .map_err(|rejection| Error::usage(rejection.body_text()).advice("Correct the query string."))
}

impl Service {
    async fn report(&self, pass: &Pass, request: Request) -> Result<Report> {
        self.ask(&pass.asker, request).await?.into_report()
    }
}

pub async fn inspect(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    query: Parameters<Inspect>,
) -> Result<Response> {
    let report = service.report(&pass, Request::Inspect(parameters(query)?)).await?;
    let mut body = Json::of(&report).object().unwrap_or_default();
    let qualified = |server: &str, row: Object| {
        let name =
            format!("{}_1mcp_{}", row.text("server").unwrap_or(server.into()), row.text("tool").unwrap_or_default());
        row.with("qualifiedName", name.as_str())
    };
    match (&report, body.get("tools").and_then(Json::items)) {
        (Report::Tool(tool), _) => body = qualified(&tool.server, body),
        (Report::Server(server), Some(rows)) => {
            let rows: Vec<_> =
                rows.iter().filter_map(Json::object).map(|row| qualified(&server.state.server, row).into()).collect();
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
    Ok(ok(Json::of(&service.report(&pass, Request::Search(parameters(query)?)).await?)))
}

pub async fn servers(State(service): Serviced, Extension(pass): Extension<Pass>) -> Result<Response> {
    Ok(ok(render::json(&service.report(&pass, Request::Inspect(Inspect::default())).await?)))
}

pub async fn instructions(State(service): Serviced, Extension(pass): Extension<Pass>) -> Result<Response> {
    let Report::Servers(list) = service.report(&pass, Request::Instructions).await? else {
        return Err(Reply::unexpected());
    };
    let detail = |summary: &model::Summary| {
        let mut detail = json!(summary);
        list.server_instructions
            .get(&summary.state.server)
            .into_iter()
            .for_each(|text| detail["instructions"] = json!(text));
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
    let ToolsQuery { server, pattern, limit, cursor } = parameters(query)?;
    let Report::Tools(list) =
        service.report(&pass, Request::Tools { server: server.clone(), effort: Effort::StartServers }).await?
    else {
        return Err(Reply::unexpected());
    };
    let glob = pattern.as_deref().map(WildMatch::new);
    let is_wanted = |tool: &Json| {
        glob.as_ref()
            .is_none_or(|glob| tool.object().is_some_and(|tool| glob.matches(&tool.text("name").unwrap_or_default())))
    };
    let found: Vec<_> = list
        .servers
        .iter()
        .flat_map(|server| server.tools.iter().filter(|tool| is_wanted(tool)).map(move |tool| (server, tool)))
        .collect();
    let paged = Paged::new((&server, &pattern, &list.inventory, &pass.asker.scope));
    let (range, page) =
        paged.page(found.len(), paged.offset(cursor.as_deref())?, Some(checked_limit(limit.unwrap_or(20))?));

    let row = |(server, tool): &(&model::ServerTools, &Json)| {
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
    let mut body = Object::default().with("tools", Json::array(&found[range].iter().map(row).collect::<Vec<_>>()));
    body = body
        .with("totalCount", json!(page.total_tools))
        .with("hasMore", json!(page.has_more))
        .with("servers", json!(names));
    page.next_cursor.iter().for_each(|cursor| body.set("nextCursor", cursor.as_str()));
    let degraded: Vec<_> = list.coverage.sources.iter().map(|gap| &gap.server).collect();
    Ok(ok(body.with("complete", json!(list.coverage.complete)).with("degradedServers", json!(degraded))))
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
    let Reply::Ran(ran) = service.ask(&pass.asker, Request::Read { uri: parameters(query)?.uri }).await? else {
        return Err(Reply::unexpected());
    };
    Ok(json_response(StatusCode::OK, Frame::default().object(&ran.outcome.0)))
}

/// Another toolspan's whole query.
pub async fn query(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let request: Request = serde_json::from_slice(&body).map_err(|_| {
        Error::usage("The query cannot be read.").advice("Use the same version of toolspan on both sides.")
    })?;
    match request.privilege() {
        Privilege::Call => Err(Error::usage("Calls go to /api/v1/tool-invocations.")),
        needed if needed > pass.privilege => Err(Code::AuthForbidden
            .because("That needs an admin token.")
            .advice("Make one where the runtime runs, with `toolspan token create NAME --admin`.")),
        _ => Ok(ok(Json::of(&service.report(&pass, request).await?))),
    }
}

pub async fn invoke(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let call =
        model::by_size(body.len(), || call_in(body)).await.map_err(|error| error.delivered(Delivery::NotSent))?;
    let mut ran = match service.ask(&pass.asker, Request::Run(Call { trace: pass.trace.clone(), ..call })).await? {
        Reply::Ran(ran) => ran,
        Reply::Report(dry_run) => return Ok(ok(Json::of(&dry_run))),
    };
    render::outcome::bound(&mut ran, &Voice::plain_shell());
    let mut frame = Frame::default().text(r#"{"result":"#).object(&ran.outcome.0);
    frame = frame
        .text(r#","server":"#)
        .json(&Json::of(&ran.tool.server))
        .text(r#","tool":"#)
        .json(&Json::of(&ran.tool.tool));
    if !ran.notices.is_empty() {
        frame = frame.text(r#","notices":"#).json(&Json::of(&ran.notices));
    }
    if let Some(saved) = &ran.saved {
        frame = frame.text(r#","saved":"#).json(&Json::of(saved));
    }
    Ok(json_response(StatusCode::OK, frame.text("}")))
}

/// An unknown key is refused: a misspelled `dryRun` must not run the tool.
fn call_in(body: bytes::Bytes) -> Result<Call> {
    let advice = "Send {\"tool\": \"server/tool\", \"args\": {…}}.";
    let mut fields =
        Object::parse(body).ok_or_else(|| Error::usage("The body is not a JSON object.").advice(advice))?;
    let (tool, args, bound) = (fields.remove("tool"), fields.remove("args"), fields.remove("maxResultBytes"));
    // 1MCP's clients describe their project here. A remote caller never chooses a backend's directory or variables.
    fields.remove("_meta");
    let options: CallOptions = serde_json::from_str(fields.to_json().as_str())
        .map_err(|error| Error::usage(format!("The body is invalid: {error}.")).advice(advice))?;
    Ok(Call {
        tool: ToolRef::parse(&tool.as_ref().and_then(Json::text).unwrap_or_default())?,
        input: Input::Given { args: args.filter(|args| !args.is_null()), pairs: Vec::new() },
        options,
        bound: bound.and_then(|bytes| bytes.decode()).filter(|bytes| *bytes > 0).map(Bound::Bytes),
        trace: None,
    })
}
