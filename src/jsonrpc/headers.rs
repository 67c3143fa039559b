//! The HTTP headers of MCP. Revision 2026-07-28 mirrors parts of each request into them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::json::Object;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const TRACE: &str = super::meta::TRACE;

/// The keyword by which a schema asks for an argument to be sent as a header too.
pub const PARAMETER_MARK: &str = "x-mcp-header";

/// Returns what the `Mcp-Name` header must say for a request, if it needs one.
pub fn name_of(method: &str, params: &Object) -> Option<String> {
    let key = match method {
        "tools/call" => "name",
        "resources/read" => "uri",
        _ => return None,
    };
    params.text(key).map(Into::into)
}

/// Adds an `Mcp-Param-*` for each argument whose property is marked `x-mcp-header`.
pub fn add_parameters(schema: &Value, arguments: &Object, headers: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let Some(value) = arguments.get(name).filter(|value| !value.is_null()) else {
            continue;
        };
        match (value.object(), property[PARAMETER_MARK].as_str()) {
            (Some(inner), _) => add_parameters(property, &inner, headers),
            (None, Some(header)) => headers.push((
                format!("mcp-param-{header}"),
                encode(&value.text().unwrap_or(value.as_str().into())),
            )),
            (None, None) => {}
        }
    }
}

pub fn encode(value: &str) -> String {
    let is_plain = value.trim() == value
        && value.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && !value.starts_with("=?base64?");
    if is_plain {
        value.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value))
    }
}

pub fn decode(value: &str) -> Option<String> {
    match value
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.into()),
    }
}

/// Returns a header's value, if it is there and is text.
pub fn text<'a>(headers: &'a reqwest::header::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
