//! TOON, with every number spelled as it came.

use serde_json::Value;

use crate::model::Json;

/// The encoder would round `9007199254740993.5` and shorten `1.0`. Such a number goes through it
/// as a string that begins with a marker and so needs no quotes, and the marker is then removed.
/// What TOON cannot hold, such as half an emoji, comes out as JSON.
pub fn toon(json: &Json) -> String {
    // These are noncharacters, which Unicode reserves for such use.
    let is_unused = |marker: &char| {
        !json.as_str().contains(*marker)
            && !json.as_str().to_ascii_lowercase().contains(&format!("\\u{:x}", *marker as u32))
    };
    let encode = || {
        let marker = ('\u{fdd0}'..='\u{fdef}').find(is_unused)?;
        let mut marked = String::with_capacity(json.size());
        for token in json.tokens() {
            let is_number = token.starts_with(|first: char| first == '-' || first.is_ascii_digit());
            if is_number && (token == "-0" || token.len() > 15 || token.parse::<i64>().is_err()) {
                marked.extend(["\"", marker.encode_utf8(&mut [0; 4]), token, "\""]);
            } else {
                marked.push_str(token);
            }
        }
        let encoded = toon_format::encode_default(&serde_json::from_str::<Value>(&marked).ok()?).ok()?;
        Some(encoded.replace(marker, "")).filter(|encoded| !encoded.is_empty())
    };
    encode().unwrap_or_else(|| json.to_string())
}
