//! Walks valid JSON text token by token, for jobs that must neither respell it nor build a tree.

use std::borrow::Cow;

/// Yields the punctuation and scalars of `json`, as written.
pub fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b'"' => string_length(rest.as_bytes()),
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            _ => rest
                .find([',', '}', ']', ' ', '\t', '\r', '\n'])
                .unwrap_or(rest.len()),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(token)
    })
}

/// Returns the length of the string that `text` begins with, quotes included.
pub fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = text
        .get(at..)
        .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

pub fn depth(json: &str) -> usize {
    let levels = tokens(json).scan(0, |level, token| {
        match token {
            "{" | "[" => *level += 1,
            "}" | "]" => *level -= 1,
            _ => {}
        }
        Some(*level)
    });
    levels.max().unwrap_or(0)
}

/// Indents by two spaces. Levels past the nesting limit stay put, which keeps the output linear.
pub fn pretty(json: &str) -> String {
    let mut out = String::with_capacity(json.len() * 2);
    let mut level = 0;
    let mut previous = "";
    for token in tokens(json) {
        let opened = matches!(previous, "{" | "[");
        let closes = matches!(token, "}" | "]");
        level = level + usize::from(opened) - usize::from(closes);
        if opened != closes || previous == "," {
            out.push('\n');
            out.extend(std::iter::repeat_n(
                "  ",
                level.min(crate::limits::JSON_DEPTH),
            ));
        } else if previous == ":" {
            out.push(' ');
        }
        out.push_str(token);
        previous = token;
    }
    out
}

/// Returns the text of a JSON string. Half a surrogate pair becomes a replacement character.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(inner.into());
    }
    sonic_rs::Deserializer::from_str(json)
        .utf8_lossy()
        .deserialize()
        .ok()
        .map(Cow::Owned)
}
