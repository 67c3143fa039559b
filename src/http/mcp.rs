//! The MCP face over Streamable HTTP.
//!
//! A session id carries all that we need to remember of a client, so no session is stored, none can
//! pile up, and any replica can take any request.

mod exchange;

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use exchange::Exchange;
use futures_channel::mpsc;
use futures_util::FutureExt;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, ProtocolVersion};

use super::guard::{Pass, Payload, text};
use super::{Service, Sessions, json_response};
use crate::id;
use crate::json::{Json, Object};
use crate::jsonrpc::lines::Line;
use crate::jsonrpc::{Frame, Message, headers, meta};
use crate::mcp::{self, Abilities, Client, Era};

const SESSION_LENGTH: usize = 26;

pub async fn post(
    State(service): State<Arc<Service>>,
    Extension(pass): Extension<Pass>,
    head: HeaderMap,
    Payload(body): Payload,
) -> Response {
    let refuse = |status, id: Option<&Json>, error: ErrorData| {
        json_response(status, Frame::error(id, &error))
    };
    let session =
        text(&head, headers::SESSION).filter(|_| service.settings.sessions == Sessions::Issued);
    let abilities = session.map_or(Some(Abilities::default()), abilities_in);
    let client = Client {
        caller: pass.caller.clone(),
        options: service.settings.mcp,
        session: session.map(|session| [&pass.caller.owner, session].join("\0").into()),
        abilities: abilities.unwrap_or_default(),
        trace: pass.trace.clone(),
        notice: None,
    };
    let face = service.runtime.face.clone();
    let line = Line::Whole(body);
    if let Some(batch) = line.batch() {
        return face.answer_batch(&client, batch).await.map_or_else(
            || StatusCode::ACCEPTED.into_response(),
            |frame| json_response(StatusCode::OK, frame),
        );
    }
    let request = match line.message().await {
        Ok(Message::Request(request)) => request,
        Ok(other) => {
            face.accept(&client, other);
            return StatusCode::ACCEPTED.into_response();
        }
        Err(malformed) => {
            return refuse(
                StatusCode::BAD_REQUEST,
                malformed.id.as_ref(),
                mcp::refusal(&malformed),
            );
        }
    };
    let (id, method) = (request.id.clone(), request.method.as_str());
    let era = match check_headers(&head, method, &request.params) {
        _ if abilities.is_none() && method != "initialize" => {
            return refuse(
                StatusCode::NOT_FOUND,
                Some(&id),
                ErrorData::invalid_request("Session not found.", None),
            );
        }
        Ok(era) => era,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, Some(&id), error),
    };
    let new_session = (method == "initialize" && service.settings.sessions == Sessions::Issued)
        .then(|| session_for(Abilities::of(request.params.object("capabilities"))));

    let (outbox, interim) = mpsc::unbounded();
    let is_subscription = method == "subscriptions/listen";
    let answer = async move {
        let _in_flight = pass;
        tokio::select! {
            biased;
            answer = face.answer(&client, &request, &outbox) => answer,
            // It never ends by itself, and must not hold up a shutdown.
            () = service.runtime.leaving.cancelled(), if is_subscription => None,
        }
    };
    let mut response = Exchange::new(id, answer.boxed(), interim)
        .respond(era)
        .await;
    response.headers_mut().extend(
        new_session.map(|session| (header::HeaderName::from_static(headers::SESSION), session)),
    );
    response
}

/// A random part, then one digit for the client's abilities.
fn session_for(abilities: Abilities) -> HeaderValue {
    let digit = u8::from(abilities.form) + 2 * u8::from(abilities.url);
    HeaderValue::try_from(format!("{}.{digit}", id::random(SESSION_LENGTH))).expect("it is ASCII")
}

fn abilities_in(session: &str) -> Option<Abilities> {
    let (_, digit) = session
        .split_once('.')
        .filter(|(random, _)| random.len() == SESSION_LENGTH)?;
    digit.parse().ok().map(|digit: u8| Abilities {
        form: digit & 1 != 0,
        url: digit & 2 != 0,
    })
}

/// From revision 2026-07-28 on, a request's headers must agree with its body.
fn check_headers(head: &HeaderMap, method: &str, params: &Object) -> Result<Era, ErrorData> {
    let meta = params.object("_meta").unwrap_or_default();
    let (stated, in_body) = (text(head, headers::VERSION), meta.text(meta::VERSION));
    let Some(version) = in_body
        .as_deref()
        .or(stated)
        .filter(|_| method != "initialize")
    else {
        return Ok(Era::Legacy);
    };
    let Some(known) = ProtocolVersion::KNOWN_VERSIONS
        .iter()
        .find(|known| known.as_str() == version)
    else {
        return Err(ErrorData::unsupported_protocol_version(
            Json::from(version).decode().unwrap_or_default(),
            ProtocolVersion::KNOWN_VERSIONS,
        ));
    };
    if known.has_initialize() {
        return Ok(Era::Legacy);
    }
    if in_body.is_none() || meta.object(meta::CAPABILITIES).is_none() {
        return Err(ErrorData::invalid_params(
            "The request's _meta lacks the protocol version or the client's capabilities.",
            None,
        ));
    }
    let expected = [
        (headers::VERSION, Some(version.into())),
        (headers::METHOD, Some(method.into())),
        (headers::NAME, headers::name_of(method, params)),
    ];
    match expected.iter().find(|(name, value)| {
        value.is_some() && text(head, name).and_then(headers::decode) != *value
    }) {
        Some((name, _)) => Err(ErrorData::new(
            ErrorCode::HEADER_MISMATCH,
            format!("The {name} header is missing or does not match the body."),
            None,
        )),
        None => Ok(Era::Modern),
    }
}
