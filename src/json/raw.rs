//! A borrowed JSON value that can be walked without allocating.

use std::borrow::Cow;

use super::tokens::{string_length, unquote};

/// One valid JSON value. Its items and members are found as they are asked for, so a list of ten
/// million numbers takes no more memory than its text.
#[derive(Clone, Copy)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    /// Wraps `json`, which must be one valid value without whitespace around it.
    pub(crate) fn new(json: &'a str) -> Self {
        Self(json)
    }

    /// Returns the JSON text.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// Returns whether it is an object or an array.
    pub fn is_container(self) -> bool {
        self.is_object() || self.is_array()
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// Decodes a string. Returns `None` for any other value.
    pub fn text(self) -> Option<Cow<'a, str>> {
        unquote(self.0)
    }

    /// Yields the items of an array, and nothing for any other value.
    pub fn items(self) -> Parts<'a> {
        self.parts_between('[', ']')
    }

    /// Yields the keys and values of an object, and nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut parts = self.parts_between('{', '}');
        std::iter::from_fn(move || Some((parts.next()?.text()?, parts.next()?)))
    }

    /// Returns where this value lies in `whole`, of which it must be a part.
    pub fn range_in(self, whole: Self) -> std::ops::Range<usize> {
        let start = self.0.as_ptr().addr() - whole.0.as_ptr().addr();
        start..start + self.0.len()
    }

    fn parts_between(self, open: char, close: char) -> Parts<'a> {
        let inside = self
            .0
            .strip_prefix(open)
            .and_then(|rest| rest.strip_suffix(close));
        Parts(inside.unwrap_or_default().trim_ascii())
    }
}

/// An iterator over the values inside a pair of brackets. In an object, keys and values alternate.
pub struct Parts<'a>(&'a str);

impl<'a> Iterator for Parts<'a> {
    type Item = Raw<'a>;

    fn next(&mut self) -> Option<Raw<'a>> {
        if self.0.is_empty() {
            return None;
        }
        let bytes = self.0.as_bytes();
        let mut depth = 0;
        let mut end = 0;
        while end < bytes.len() {
            match bytes[end] {
                b'"' => end += string_length(&bytes[end..]) - 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                b',' | b':' if depth == 0 => break,
                _ => {}
            }
            end += 1;
        }
        let part = self.0[..end].trim_ascii();
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        Some(Raw(part))
    }
}
