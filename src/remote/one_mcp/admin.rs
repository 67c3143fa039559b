//! Uses 1MCP's admin routes: restarts a backend, and manages the admin session that a restart
//! needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use crate::api::{
    Code, Error, InstanceRow, Instances, Next, Operation, Report, Result, ServerType, State, Status,
};
use crate::catalog::Server;
use crate::config::is_loopback;
use crate::id;
use crate::json::{Json, Object};
use crate::remote::rest::{Identity, Rest, cannot_restart};

/// How long to wait before asking again about an operation that is still in progress.
const POLL_TIME: Duration = Duration::from_millis(250);
/// How many times to ask again before giving up.
const MOST_POLLS: usize = 120;

pub(super) async fn restart(api: &Api, restart: &Operation, identity: &Identity) -> Result<Report> {
    check_can_restart(&api.rest).await?;
    let mut body = json!({ "targetName": restart.server, "confirmationFacts": {} });
    if restart.confirm_non_loopback {
        body["confirmationFacts"] = json!({
            "confirm_non_loopback_runtime": true,
            "confirmedOperation": "mcp.restart",
            "confirmedRuntimeScopeId": identity.runtime_scope_id,
            "confirmationSource": "cli_flag",
        });
    }
    if let Some(instance) = &restart.instance {
        body["instance"] = json!(instance);
    }
    let key = id::random(24);
    let route = "operations/restart-server";
    let result = exchange(&api.rest, route, Some(body), Some(&key)).await?;

    // 1MCP reports success whether or not the backend came back, so look at the server afterwards.
    let mut row = InstanceRow::new(&restart.server, Status::Unknown, None);
    row.instance = result["restartedInstanceIds"][0]
        .as_str()
        .unwrap_or_default()
        .into();
    if let Ok(Some(body)) = api.get("inspect", &[("target", &restart.server)]).await
        && let Some(state) = body.to_json().decode::<State>()
    {
        if !state.available
            && state.status != Status::Loading
            && state.r#type == ServerType::External
        {
            return Err(Server::of_state(state).refusal());
        }
        row.status = state.status;
    }
    Ok(Report::Instances(Instances {
        instances: vec![row],
    }))
}

async fn check_can_restart(rest: &Rest) -> Result<()> {
    let capabilities = exchange(rest, "capabilities", None, None).await?;
    let operations = capabilities["supportedOperations"].as_array();
    if !operations.is_some_and(|operations| operations.contains(&json!("mcp.restart"))) {
        return Err(cannot_restart());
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
    Ok(())
}

/// Starts an admin session, and returns its token.
pub async fn log_in(rest: &Rest, username: &str, password: &str) -> Result<String> {
    let body = json!({ "username": username, "password": password });
    let result = exchange(rest, "session/login", Some(body), None).await?;
    let token = result["sessionToken"].as_str().map(Into::into);
    token.ok_or_else(|| Code::AdminSessionRequired.because("The login gave no session."))
}

pub async fn is_logged_in(rest: &Rest) -> Result<bool> {
    if rest.target.record.admin_session.is_none() {
        return Ok(false);
    }
    let status = exchange(rest, "session/status", None, None).await?;
    Ok(status["authenticated"] == true)
}

pub async fn log_out(rest: &Rest) -> Result<()> {
    exchange(rest, "session/logout", Some(json!({})), None).await?;
    Ok(())
}

/// Asks for the bearer token that a 1MCP hands to any user on its own machine. Returns `None` if
/// the target is not such a 1MCP.
pub async fn local_token(rest: &Rest) -> Result<Option<String>> {
    if !is_loopback(&rest.target.url) {
        return Ok(None);
    }
    let identity = rest.identity().await?;
    let is_1mcp = identity.is_some_and(|identity| !identity.is_toolspan());
    if !is_1mcp {
        return Ok(None);
    }
    let request = rest
        .request("api/auth/cli-token", Some(Object::default().into()), None)
        .await?;
    let body = rest.send(request).await?.body.unwrap_or_default();
    Ok(body.text("token").map(Into::into))
}

/// Makes an admin request, and repeats it while the operation is in progress. The idempotency `key`
/// keeps 1MCP from running the operation twice.
async fn exchange(
    rest: &Rest,
    route: &str,
    body: Option<Value>,
    key: Option<&str>,
) -> Result<Value> {
    let path = format!("admin/cli/v1/{route}");
    let session = rest.target.record.admin_session.as_ref();
    let mut polls = 0;
    loop {
        let mut request = rest
            .request(&path, body.as_ref().map(Json::of), session)
            .await?;
        if let Some(key) = key {
            request = request.header("idempotency-key", key);
        }
        let response = rest.send(request).await?;
        let mut reply = response
            .body
            .map(|body| body.to_json().to_value())
            .unwrap_or_default();
        if response.status.is_success() && reply["ok"] == true {
            return Ok(reply["result"].take());
        }
        polls += 1;
        if reply["error"]["code"] != "operation_in_progress" || polls > MOST_POLLS {
            return Err(refusal(response.status.as_u16(), &reply["error"]));
        }
        tokio::time::sleep(POLL_TIME).await;
    }
}

/// Converts an admin route's error into ours.
fn refusal(status: u16, error: &Value) -> Error {
    let message = error["message"]
        .as_str()
        .unwrap_or("The admin route refused.");
    if matches!(status, 401 | 403) {
        return Code::AdminSessionRequired
            .because(message)
            .command("admin login");
    }
    match error["code"].as_str() {
        None => Code::CapabilityOperationUnsupported
            .because("This remote has no admin routes.")
            .advice(
                "A toolspan remote takes an admin token instead, through `toolspan auth login`.",
            ),
        Some("backend_no_unhealthy_instances") => Error::usage(message)
            .advice("Name one with --instance. `1mcp mcp status` shows their ids."),
        Some(code) => {
            let code = serde_json::from_value(code.into()).unwrap_or(Code::CommandFailed);
            code.because(message).next(Next::ListServers)
        }
    }
}
