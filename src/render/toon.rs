//! Encodes JSON as TOON, and keeps every number exactly as it was written.

use toon_format::types::{JsonValue, Number};

use crate::json::Json;

/// Encodes a value as TOON. One that TOON cannot hold, such as a string with half an emoji, comes
/// out as JSON.
pub fn toon(json: &Json) -> String {
    match encode(json) {
        Some(encoded) if !encoded.is_empty() => encoded,
        _ => json.to_string(),
    }
}

fn encode(json: &Json) -> Option<String> {
    if json.is_too_deep() {
        return None;
    }
    let marker = unused_marker(json.as_str())?;
    // There is one function for any value, but it would copy the tree twice more than these do.
    let encoded = match tree(json, marker)? {
        object @ JsonValue::Object(_) => toon_format::encode_object(object, &Default::default()),
        array @ JsonValue::Array(_) => toon_format::encode_array(array, &Default::default()),
        JsonValue::String(text) => toon_format::encode_default(&text),
        _ => return None,
    };
    Some(encoded.ok()?.replace(marker, ""))
}

/// Converts JSON to the encoder's own tree.
///
/// The encoder would round `9007199254740993.5` and shorten `1.0`. Such a number is therefore
/// passed as a string that begins with `marker`, and so needs no quotes. The marker is removed from
/// the output afterwards.
fn tree(json: &Json, marker: char) -> Option<JsonValue> {
    let source = json.as_str();
    let value = match source.as_bytes()[0] {
        b'{' => {
            let object = json.object()?;
            let member = |(key, value): &(Json, Json)| Some((key.decode()?, tree(value, marker)?));
            JsonValue::Object(object.spelled().iter().map(member).collect::<Option<_>>()?)
        }
        b'[' => {
            let items = json.items()?;
            let converted = items.iter().map(|item| tree(item, marker));
            JsonValue::Array(converted.collect::<Option<_>>()?)
        }
        b'"' => JsonValue::String(json.decode()?),
        b't' | b'f' => JsonValue::Bool(json.is_true()),
        b'n' => JsonValue::Null,
        _ => match source.parse::<i64>() {
            Ok(whole) if source != "-0" && source.len() <= 15 => {
                JsonValue::Number(Number::from(whole))
            }
            _ => JsonValue::String(format!("{marker}{source}")),
        },
    };
    Some(value)
}

/// Picks a marker that does not occur in `json`, even as an escape. It is one of the noncharacters,
/// which Unicode reserves for such internal use.
fn unused_marker(json: &str) -> Option<char> {
    let lower = json.to_ascii_lowercase();
    ('\u{fdd0}'..='\u{fdef}').find(|marker| {
        !lower.contains(*marker) && !lower.contains(&format!("\\u{:x}", *marker as u32))
    })
}
