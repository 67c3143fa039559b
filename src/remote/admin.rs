//! Restarting a remote's backend, and the admin session that 1MCP wants for it.

use std::time::Duration;

use serde_json::{Value, json};

use super::Rest;
use crate::api::{
    Code, Error, InstanceRow, Instances, Next, Report, Request, Restart, Result, ServerType, State,
    Status,
};
use crate::catalog::Server;
use crate::config::is_loopback;
use crate::config::targets::Origin;
use crate::id;
use crate::json::Json;

pub async fn restart(rest: &Rest, restart: &Restart) -> Result<Report> {
    if rest.target.origin == Origin::Url {
        return Err(
            Error::usage("A backend cannot be restarted through --url.").advice(
                "Name a context for it with `toolspan target add NAME URL`, and use --context.",
            ),
        );
    }
    let unsupported = || {
        Code::CapabilityOperationUnsupported
            .because("This remote cannot restart its backends.")
            .advice("Restart it where it runs.")
    };
    let identity = rest.identity().await?.ok_or_else(unsupported)?;
    let is_nearby = is_loopback(&rest.target.url)
        && url::Url::parse(&identity.external_url).is_ok_and(|url| is_loopback(&url));
    if !is_nearby && !restart.confirm_non_loopback {
        let error = Code::MutationConfirmationRequired.because(
            "This runtime serves other machines, and a restart can interrupt their calls.",
        );
        return Err(error.advice("Add --confirm-non-loopback to go ahead."));
    }
    if identity.is_toolspan() {
        return rest
            .query(&Request::Restart(restart.clone()))
            .await?
            .ok_or_else(unsupported);
    }

    let capabilities = exchange(rest, "capabilities", None, None).await?;
    if !capabilities["supportedOperations"]
        .as_array()
        .is_some_and(|operations| operations.contains(&json!("mcp.restart")))
    {
        return Err(unsupported());
    }
    if capabilities["adminMutationsAvailable"] != true {
        return Err(Code::CapabilityMutationUnavailable
            .because("This 1MCP accepts no admin operations.")
            .advice("Create its first account with `1mcp admin bootstrap`."));
    }
    if rest.target.record.admin_session.is_none() {
        return Err(Code::AdminSessionRequired
            .because("A restart needs an admin session.")
            .command("admin login"));
    }
    let facts = json!({ "confirm_non_loopback_runtime": true, "confirmedOperation": "mcp.restart", "confirmedRuntimeScopeId": identity.runtime_scope_id, "confirmationSource": "cli_flag" });
    let mut body = json!({ "targetName": restart.server, "confirmationFacts": if restart.confirm_non_loopback { facts } else { json!({}) } });
    if let Some(instance) = &restart.instance {
        body["instance"] = json!(instance);
    }
    let result = exchange(
        rest,
        "operations/restart-server",
        Some(body),
        Some(&id::random(24)),
    )
    .await?;
    let instance = result["restartedInstanceIds"][0]
        .as_str()
        .unwrap_or_default()
        .into();
    // It says `restarted` whether or not the backend came back.
    let state = rest
        .get("inspect", &[("target", &restart.server)])
        .await
        .ok()
        .flatten()
        .and_then(|body| body.to_json().decode::<State>());
    let status = state.as_ref().map_or(Status::Unknown, |state| state.status);
    if let Some(state) = state.filter(|state| {
        !state.available && status != Status::Loading && state.r#type == ServerType::External
    }) {
        return Err(Server::unlisted(&state.server, status, state.error).refusal());
    }
    Ok(Report::Instances(Instances {
        instances: vec![InstanceRow {
            instance,
            ..InstanceRow::new(&restart.server, status, None)
        }],
    }))
}

/// Returns the session's token.
pub async fn log_in(rest: &Rest, username: &str, password: &str) -> Result<String> {
    let result = exchange(
        rest,
        "session/login",
        Some(json!({ "username": username, "password": password })),
        None,
    )
    .await?;
    result["sessionToken"]
        .as_str()
        .map(Into::into)
        .ok_or_else(|| Code::AdminSessionRequired.because("The login gave no session."))
}

pub async fn is_logged_in(rest: &Rest) -> Result<bool> {
    Ok(rest.target.record.admin_session.is_some()
        && exchange(rest, "session/status", None, None).await?["authenticated"] == true)
}

pub async fn log_out(rest: &Rest) -> Result<()> {
    exchange(rest, "session/logout", Some(json!({})), None)
        .await
        .map(drop)
}

/// An operation that is still in progress is asked about again under the same key, which does not repeat it.
async fn exchange(
    rest: &Rest,
    route: &str,
    body: Option<Value>,
    key: Option<&str>,
) -> Result<Value> {
    let mut polls = 0..120;
    loop {
        let request = rest
            .request(
                &format!("admin/cli/v1/{route}"),
                body.as_ref().map(Json::of),
                rest.target.record.admin_session.as_ref(),
            )
            .await?;
        let response = rest
            .send(key.into_iter().fold(request, |request, key| {
                request.header("idempotency-key", key)
            }))
            .await?;
        let mut reply = response
            .body
            .map(|body| body.to_json().to_value())
            .unwrap_or_default();
        let (code, message) = (
            &reply["error"]["code"],
            reply["error"]["message"]
                .as_str()
                .unwrap_or("The admin route refused."),
        );
        return Err(match response.status.as_u16() {
            200..300 if reply["ok"] == true => return Ok(reply["result"].take()),
            _ if code == "operation_in_progress" && polls.next().is_some() => {
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
            401 | 403 => Code::AdminSessionRequired.because(message).command("admin login"),
            _ if code == "backend_no_unhealthy_instances" => {
                Error::usage(message).advice("Name one with --instance. `1mcp mcp status` shows their ids.")
            }
            _ if code.is_null() => Code::CapabilityOperationUnsupported
                .because("This remote has no admin routes.")
                .advice("A toolspan remote takes an admin token instead, through `toolspan auth login`."),
            _ => serde_json::from_value(code.clone())
                .unwrap_or(Code::CommandFailed)
                .because(message)
                .next(Next::ListServers),
        });
    }
}
