//! Walks valid JSON text token by token, without building a tree or rewriting numbers and strings.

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
        // Skip the backslash and the character that it escapes.
        at += found + 2;
    }
    text.len()
}

/// Returns how deeply the arrays and objects are nested. A scalar has the depth 0.
pub fn depth(json: &str) -> usize {
    let mut level = 0;
    let mut deepest = 0;
    for token in tokens(json) {
        match token {
            "{" | "[" => level += 1,
            "}" | "]" => level -= 1,
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

/// Indents by two spaces. Levels beyond the nesting limit are not indented further, so that the
/// output cannot grow quadratically.
pub fn pretty(json: &str) -> String {
    let mut out = String::with_capacity(json.len() * 2);
    let mut level = 0;
    let mut previous = "";
    for token in tokens(json) {
        let opened = matches!(previous, "{" | "[");
        let closes = matches!(token, "}" | "]");
        if opened {
            level += 1;
        }
        if closes {
            level -= 1;
        }
        // A bracket that closes right after it opened stays on the same line, as in `[]`.
        if opened != closes || previous == "," {
            out.push('\n');
            for _ in 0..crate::limits::JSON_DEPTH.min(level) {
                out.push_str("  ");
            }
        } else if previous == ":" {
            out.push(' ');
        }
        out.push_str(token);
        previous = token;
    }
    out
}

/// Decodes a JSON string, or returns `None` for any other value. A lone surrogate becomes a
/// replacement character.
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

/// Returns the short string without escapes that `text` begins with, if it does. Most keys and
/// many values are such words, and setting up a full parser takes longer than reading one.
pub fn leading_word(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('"')?;
    let end = rest
        .bytes()
        .take(32)
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    rest[end..].starts_with('"').then(|| &text[..end + 2])
}
