//! TOON, with every number spelled as it came.

use serde_json::Value;

use crate::model::Json;

/// The encoder would round `9007199254740993.5` and shorten `1.0`. Such a number goes through it
/// as a string that begins with a marker and so needs no quotes, and the marker is then removed.
/// What TOON cannot hold, such as half an emoji, comes out as JSON.
pub fn toon(json: &Json) -> String {
    encode(json).filter(|encoded| !encoded.is_empty()).unwrap_or_else(|| json.to_string())
}

fn encode(json: &Json) -> Option<String> {
    let marker = unused_marker(json.as_str())?;
    let mut marked = String::with_capacity(json.size());
    for token in json.tokens() {
        let is_number = token.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        if is_number && (token == "-0" || token.len() > 15 || token.parse::<i64>().is_err()) {
            marked.extend(["\"", marker.encode_utf8(&mut [0; 4]), token, "\""]);
        } else {
            marked.push_str(token);
        }
    }
    // These two take the tree over, where the general function would copy it.
    let encoded = match serde_json::from_str(&marked).ok()? {
        object @ Value::Object(_) => toon_format::encode_object(object, &Default::default()),
        array @ Value::Array(_) => toon_format::encode_array(array, &Default::default()),
        scalar => toon_format::encode_default(&scalar),
    };
    Some(encoded.ok()?.replace(marker, ""))
}

/// One of the noncharacters, which Unicode reserves for such use.
fn unused_marker(json: &str) -> Option<char> {
    let lower = json.to_ascii_lowercase();
    ('\u{fdd0}'..='\u{fdef}')
        .find(|marker| !lower.contains(*marker) && !lower.contains(&format!("\\u{:x}", *marker as u32)))
}
