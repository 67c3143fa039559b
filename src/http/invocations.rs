//! `POST /api/v1/tool-invocations`: one call.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use super::guard::{Pass, Payload};
use super::responses::{json_response, ok};
use super::service::Service;
use crate::api::{
    Bound, Call, CallOptions, Delivery, Error, Output, Reply, Request, Result, ToolRef,
};
use crate::json::{Json, Object};
use crate::jsonrpc::Frame;
use crate::render::{self, Voice};
use crate::sync::in_background_if_large;

pub async fn post(
    State(service): State<Arc<Service>>,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let call = in_background_if_large(body.len(), || parse_call(body)).await;
    let mut call = call.map_err(|error| error.delivered(Delivery::NotSent))?;
    call.trace = pass.trace.clone();
    let mut output = match service.ask(&pass.caller, Request::Run(call)).await? {
        Reply::Output(output) => output,
        Reply::Report(dry_run) => return Ok(ok(Json::of(&dry_run))),
    };
    if output.saved.is_some() {
        output = in_background_if_large(output.result.0.size(), || previewed(output)).await;
    }
    let mut frame = Frame::default()
        .text(r#"{"result":"#)
        .object(&output.result.0);
    frame = frame
        .member("server", &output.tool.server)
        .member("tool", &output.tool.tool);
    if !output.notices.is_empty() {
        frame = frame.member("notices", &output.notices);
    }
    if let Some(saved) = &output.saved {
        frame = frame.member("saved", saved);
    }
    Ok(json_response(
        StatusCode::OK,
        pass.quota.hold(frame.text("}")).await?,
    ))
}

fn previewed(mut output: Output) -> Output {
    render::result::bound(&mut output, &Voice::plain_shell());
    output
}

/// Reads the body. An unknown key is refused, because a misspelled `dryRun` must not run the tool.
fn parse_call(body: bytes::Bytes) -> Result<Call> {
    let advice = "Send {\"tool\": \"server/tool\", \"args\": {…}}.";
    let mut fields = Object::parse(body)
        .ok_or_else(|| Error::usage("The body is not a JSON object.").advice(advice))?;
    let tool = fields
        .remove("tool")
        .and_then(|tool| tool.decode::<String>())
        .unwrap_or_default();
    let args = fields.remove("args").filter(|args| !args.is_null());
    let max_bytes = fields
        .remove("maxResultBytes")
        .and_then(|bytes| bytes.decode());
    // 1MCP's clients describe their project here.
    // A remote caller never chooses a backend's directory or variables.
    fields.remove("_meta");
    let options: CallOptions = serde_json::from_str(fields.to_json().as_str())
        .map_err(|error| Error::usage(format!("The body is invalid: {error}.")).advice(advice))?;
    let mut call = Call::new(ToolRef::parse(&tool)?, args);
    call.options = options;
    call.bound = max_bytes.filter(|bytes| *bytes > 0).map(Bound::Bytes);
    Ok(call)
}
