//! What a call must pass before it is sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Context, lookup, wait};
use crate::api::{Call, Code, Event, Next, Question, Result, Safety, ServerType};
use crate::catalog::{Catalog, Need, Tool};
use crate::json::Json;
use crate::text;

/// The tool, once it is visible and permitted and its backend is ready.
pub async fn admit(context: &Context<'_>, call: &Call) -> Result<(Arc<Tool>, ServerType)> {
    let (reach, reference) = (&context.reach, &call.tool);
    // What can be refused by name starts no backend. A rule says nothing of whether such a tool exists.
    let entry = reach.entry(&reference.server);
    if entry.is_some() && !reach.rules().permits_name(reference) {
        let message = format!(
            "Policy does not allow {}.",
            text::clip(&reference.to_string(), 200)
        );
        return Err(Code::PolicyDenied
            .because(message)
            .next(Next::Inspect(reference.server.clone())));
    }
    let catalog = match entry {
        Some(entry) if !reach.rules().shows_tool(reference, Safety::ReadOnly, entry) => {
            lookup::catalog_of(context, Some(&reference.server), Need::Tool(reference)).await?
        }
        _ => ready(context, call).await?,
    };
    let server = &catalog.servers[0];
    Ok((
        lookup::find_tool(context, server, reference)?.clone(),
        server.state.r#type,
    ))
}

async fn ready(context: &Context<'_>, call: &Call) -> Result<Arc<Catalog>> {
    let (reach, name) = (&context.reach, &call.tool.server);
    let (start, timeout) = (
        Instant::now(),
        call.options
            .wait
            .map_or(reach.default_wait(), Duration::from_millis),
    );
    reach.wake(name);
    loop {
        let change = reach.change();
        let catalog = lookup::catalog_of(context, Some(name), Need::Call(&call.tool)).await?;
        let server = &catalog.servers[0];
        if server.state.available {
            return Ok(catalog);
        }
        if !wait::is_on_its_way(server) || start.elapsed() >= timeout {
            return Err(reach.refusal(server));
        }
        context.link.tell(Event::Waiting(name.clone()));
        let _ = tokio::time::timeout(timeout.saturating_sub(start.elapsed()), change).await;
    }
}

/// Asks the person behind the caller. Over MCP that is an elicitation, which the model cannot answer.
pub async fn confirm(context: &Context<'_>, call: &mut Call, arguments: &Json) -> Result<()> {
    // Each value is cut on its own, so that a long one cannot push another out of sight.
    let shown = arguments.object().unwrap_or_default();
    let shown: String = shown
        .iter()
        .map(|(name, value)| {
            format!(
                "\n  {}: {}",
                Json::from(&*name),
                text::clip(value.as_str(), 500)
            )
        })
        .collect();
    let question = json!({ "message": format!("Run {}?{shown}", call.tool), "requestedSchema": { "type": "object", "properties": {} } });
    let answer = context
        .link
        .ask(Question::Elicit(question.into()))
        .await
        .and_then(|answer| answer.object());
    match answer
        .as_ref()
        .and_then(|answer| answer.text("action"))
        .as_deref()
    {
        Some("accept") => {
            call.options.confirmed = true;
            Ok(())
        }
        Some(_) => Err(Code::ConfirmationDeclined
            .because(format!("The call to {} was declined.", call.tool))
            .advice("Do not try it again unless the person asks for it.")),
        None => Err(Code::ConfirmationRequired
            .because(format!(
                "{} needs a person's confirmation, and there is nobody to ask.",
                call.tool
            ))
            .next(Next::Confirm)),
    }
}
