//! One call, from the gate to its result.

use super::store::Issuer;
use super::{Context, arguments, gate, links, saved, select};
use crate::api::{Call, Code, Delivery, DryRun, Error, Output, Reply, Report, Result};
use crate::client::{Answer, Cleared};

pub async fn run(context: &Context<'_>, mut call: Call) -> Result<Reply> {
    let (tool, server_type) = gate::admit(context, &call).await?;
    let arguments = arguments::prepare(context, &mut call, &tool).await?;
    if let Some(filter) = &call.options.select {
        Box::pin(select::check(filter)).await?;
    }
    let needs_confirmation = context
        .reach
        .rules()
        .wants_confirmation(&call.tool, tool.safety);
    if call.options.dry_run {
        return Ok(Reply::Report(Report::DryRun(DryRun {
            server: call.tool.server,
            tool: call.tool.tool,
            arguments,
            needs_confirmation,
        })));
    }

    if needs_confirmation && !call.options.confirmed {
        Box::pin(gate::confirm(context, &mut call, &arguments)).await?;
    }
    let Answer {
        result,
        notices,
        instance,
    } = loop {
        let cleared = Cleared {
            call: &call,
            tool: &tool,
            arguments: arguments.clone(),
        };
        match context.reach.call(&cleared, context.link).await {
            Err(error) if remote_wants_confirmation(&error) && !call.options.confirmed => {
                Box::pin(gate::confirm(context, &mut call, &arguments)).await?;
            }
            answer => break answer?,
        }
    };

    let issuer = Issuer {
        tool: call.tool.clone(),
        safety: tool.safety,
    };
    let mut output = Output {
        notices,
        instance,
        ..Output::new(call.tool, result, server_type)
    };
    links::note(context, &issuer, &output.result);
    if let Some(filter) = call.options.select.filter(|_| !output.result.is_error()) {
        Box::pin(saved::apply_filter(context, &issuer, &filter, &mut output))
            .await
            .map_err(|error| error.delivered(Delivery::Answered))?;
    }
    if let Some(bound) = call
        .bound
        .filter(|bound| saved::may_exceed(&output.result, *bound))
    {
        Box::pin(saved::keep_if_over(context, &issuer, bound, &mut output)).await;
    }
    Ok(Reply::Output(output))
}

/// A remote's own policy may ask for it, and has then run nothing.
fn remote_wants_confirmation(error: &Error) -> bool {
    error.code == Code::ConfirmationRequired && error.delivery == Some(Delivery::NotSent)
}
