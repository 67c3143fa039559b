//! `POST /api/v1/tool-invocations`: one call.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use super::Serviced;
use crate::api::{
    Bound, Call, CallOptions, Delivery, Error, Input, Output, Reply, Request, Result, ToolRef,
};
use crate::http::guard::{Pass, Payload};
use crate::http::{json_response, ok};
use crate::json::{Json, Object};
use crate::jsonrpc::Frame;
use crate::render::{self, Voice};
use crate::sync::in_background_if_large;

pub async fn invoke(
    State(service): Serviced,
    Extension(pass): Extension<Pass>,
    Payload(body): Payload,
) -> Result<Response> {
    let call = in_background_if_large(body.len(), || call_in(body))
        .await
        .map_err(|error| error.delivered(Delivery::NotSent))?;
    let output = match service
        .ask(
            &pass.caller,
            Request::Run(Call {
                trace: pass.trace.clone(),
                ..call
            }),
        )
        .await?
    {
        Reply::Output(output) => output,
        Reply::Report(dry_run) => return Ok(ok(Json::of(&dry_run))),
    };
    let output = if output.saved.is_some() {
        in_background_if_large(output.result.0.size(), || previewed(output)).await
    } else {
        output
    };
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
    Ok(json_response(StatusCode::OK, frame.text("}")))
}

fn previewed(mut output: Output) -> Output {
    render::result::bound(&mut output, &Voice::plain_shell());
    output
}

/// An unknown key is refused: a misspelled `dryRun` must not run the tool.
fn call_in(body: bytes::Bytes) -> Result<Call> {
    let advice = "Send {\"tool\": \"server/tool\", \"args\": {…}}.";
    let mut fields = Object::parse(body)
        .ok_or_else(|| Error::usage("The body is not a JSON object.").advice(advice))?;
    let (tool, args, bound) = (
        fields.remove("tool"),
        fields.remove("args"),
        fields.remove("maxResultBytes"),
    );
    // 1MCP's clients describe their project here. A remote caller never chooses a backend's directory or variables.
    fields.remove("_meta");
    let options: CallOptions = serde_json::from_str(fields.to_json().as_str())
        .map_err(|error| Error::usage(format!("The body is invalid: {error}.")).advice(advice))?;
    Ok(Call {
        tool: ToolRef::parse(&tool.as_ref().and_then(Json::text).unwrap_or_default())?,
        input: Input::Given {
            args: args.filter(|args| !args.is_null()),
            pairs: Vec::new(),
        },
        options,
        bound: bound
            .and_then(|bytes| bytes.decode())
            .filter(|bytes| *bytes > 0)
            .map(Bound::Bytes),
        trace: None,
    })
}
