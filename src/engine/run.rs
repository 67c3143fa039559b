//! One call, from the gate to its result.

use super::store::{Issuer, Store};
use super::{Context, arguments, gate, saved, select};
use crate::model::{
    Call, Code, Delivery, DryRun, Json, Next, Object, Outcome, Ran, Reply, Report, Result, ServerType, text,
};
use crate::source::{Answer, Cleared};

pub async fn run(context: &Context<'_>, mut call: Call) -> Result<Reply> {
    let (tool, server_type) = gate::admit(context, &call).await?;
    let arguments = arguments::prepare(context, &mut call, &tool).await?;
    if let Some(filter) = &call.options.select {
        Box::pin(select::check(filter)).await?;
    }
    let needs_confirmation = context.reach.rules().wants_confirmation(&call.tool, tool.safety);
    if call.options.dry_run {
        return Ok(Reply::Report(Report::DryRun(DryRun {
            server: call.tool.server,
            tool: call.tool.tool,
            arguments,
            needs_confirmation,
        })));
    }

    let mut must_ask = needs_confirmation;
    let Answer { outcome, notices, instance } = loop {
        if must_ask && !call.options.confirmed {
            Box::pin(gate::confirm(context, &call, &arguments)).await?;
            call.options.confirmed = true;
        }
        match context
            .reach
            .call(&Cleared { call: &call, tool: &tool, arguments: arguments.clone() }, context.link)
            .await
        {
            // A remote's own policy asks for it.
            Err(error)
                if error.code == Code::ConfirmationRequired
                    && error.delivery == Some(Delivery::NotSent)
                    && !call.options.confirmed =>
            {
                must_ask = true
            }
            answer => break answer?,
        }
    };

    let issuer = Issuer { tool: call.tool.clone(), safety: tool.safety };
    let mut ran = Ran { tool: call.tool, outcome, selected: false, saved: None, notices, server_type, instance };
    note_links(context, &issuer, &ran.outcome);
    if let Some(filter) = call.options.select.filter(|_| !ran.outcome.is_error()) {
        Box::pin(saved::apply_filter(context, &issuer, &filter, &mut ran))
            .await
            .map_err(|error| error.delivered(Delivery::Answered))?;
    }
    if let Some(bound) = call.bound.filter(|bound| saved::may_exceed(&ran.outcome, *bound)) {
        Box::pin(saved::keep_if_over(context, &issuer, bound, &mut ran)).await;
    }
    Ok(Reply::Ran(ran))
}

/// Remembers who issued each resource link. Only those can be read, so a link opens nothing that policy hides.
fn note_links(context: &Context<'_>, issuer: &Issuer, outcome: &Outcome) {
    let content = outcome.0.get("content").map_or("", Json::as_str);
    if memchr::memmem::find(content.as_bytes(), b"\"uri\"").is_some() {
        let store = Store::of(context);
        outcome
            .blocks()
            .iter()
            .filter_map(|block| block.field("uri"))
            .take(1000)
            .for_each(|uri| store.note_link(&uri, issuer));
    }
}

/// The outcome is the backend's `resources/read` result as it came.
pub async fn read(context: &Context<'_>, uri: &str) -> Result<Ran> {
    let issuer = match Store::of(context).link_issuer(uri) {
        Some(issuer) if saved::is_visible(context, &issuer).await? => issuer,
        _ => {
            let message =
                format!("No result of yours has linked to {}, or the link has expired.", text::clip(uri, 200));
            return Err(Code::ResultNotFound
                .because(message)
                .next(Next::Advice("Run the tool that gives the link again.".into())));
        }
    };
    let result: Object = context
        .reach
        .read(&issuer.tool.server, uri, context.link)
        .await
        .map_err(|error| crate::model::Error { delivery: None, ..error })?;
    Ok(Ran {
        tool: issuer.tool,
        outcome: Outcome(result),
        selected: false,
        saved: None,
        notices: Vec::new(),
        server_type: ServerType::External,
        instance: None,
    })
}
