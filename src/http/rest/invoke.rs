//! `POST /api/v1/tool-invocations`: one call.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use super::Serviced;
use crate::http::guard::{Pass, Payload};
use crate::http::{json_response, ok};
use crate::model::{
    self, Bound, Call, CallOptions, Delivery, Error, Input, Json, Object, Ran, Reply, Request, Result, ToolRef,
};
use crate::render::{self, Voice};
use crate::transport::Frame;

pub async fn invoke(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let call =
        model::by_size(body.len(), || call_in(body)).await.map_err(|error| error.delivered(Delivery::NotSent))?;
    let ran = match service.ask(&pass.asker, Request::Run(Call { trace: pass.trace.clone(), ..call })).await? {
        Reply::Ran(ran) => ran,
        Reply::Report(dry_run) => return Ok(ok(Json::of(&dry_run))),
    };
    let ran = if ran.saved.is_some() { model::by_size(ran.outcome.0.size(), || previewed(ran)).await } else { ran };
    let mut frame = Frame::default().text(r#"{"result":"#).object(&ran.outcome.0);
    frame = frame.member("server", &ran.tool.server).member("tool", &ran.tool.tool);
    if !ran.notices.is_empty() {
        frame = frame.member("notices", &ran.notices);
    }
    if let Some(saved) = &ran.saved {
        frame = frame.member("saved", saved);
    }
    Ok(json_response(StatusCode::OK, frame.text("}")))
}

fn previewed(mut ran: Ran) -> Ran {
    render::outcome::bound(&mut ran, &Voice::plain_shell());
    ran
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
