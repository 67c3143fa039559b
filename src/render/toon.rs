//! TOON, with every number spelled as it came.

use toon_format::types::{JsonValue, Number};

use crate::json::Json;

/// What TOON cannot hold, such as half an emoji, comes out as JSON.
pub fn toon(json: &Json) -> String {
    encode(json)
        .filter(|encoded| !encoded.is_empty())
        .unwrap_or_else(|| json.to_string())
}

fn encode(json: &Json) -> Option<String> {
    let marker = unused_marker(json.as_str()).filter(|_| !json.is_too_deep())?;
    // The general function would copy the tree twice more.
    let encoded = match tree(json, marker)? {
        object @ JsonValue::Object(_) => toon_format::encode_object(object, &Default::default()),
        array @ JsonValue::Array(_) => toon_format::encode_array(array, &Default::default()),
        JsonValue::String(text) => toon_format::encode_default(&text),
        _ => return None,
    };
    Some(encoded.ok()?.replace(marker, ""))
}

/// The encoder would round `9007199254740993.5` and shorten `1.0`. Such a number goes through it as a
/// string that begins with the marker and so needs no quotes, and the marker is then removed.
fn tree(json: &Json, marker: char) -> Option<JsonValue> {
    let spelled = json.as_str();
    Some(match spelled.as_bytes()[0] {
        b'{' => {
            let member = |(key, value): &(Json, Json)| Some((key.decode()?, tree(value, marker)?));
            JsonValue::Object(
                json.object()?
                    .spelled()
                    .iter()
                    .map(member)
                    .collect::<Option<_>>()?,
            )
        }
        b'[' => JsonValue::Array(
            json.items()?
                .iter()
                .map(|item| tree(item, marker))
                .collect::<Option<_>>()?,
        ),
        b'"' => JsonValue::String(json.decode()?),
        b't' | b'f' => JsonValue::Bool(json.is_true()),
        b'n' => JsonValue::Null,
        _ => match spelled.parse::<i64>() {
            Ok(whole) if spelled != "-0" && spelled.len() <= 15 => {
                JsonValue::Number(Number::from(whole))
            }
            _ => JsonValue::String(format!("{marker}{spelled}")),
        },
    })
}

/// One of the noncharacters, which Unicode reserves for such use.
fn unused_marker(json: &str) -> Option<char> {
    let lower = json.to_ascii_lowercase();
    ('\u{fdd0}'..='\u{fdef}').find(|marker| {
        !lower.contains(*marker) && !lower.contains(&format!("\\u{:x}", *marker as u32))
    })
}
