//! JSON that is kept as the text it arrived in.
//!
//! A `serde_json::Value` rewrites numbers, refuses a lone surrogate (half an emoji) and takes
//! twenty times the space. So a value that only passes through is held as a slice of its message,
//! and is opened one level at a time.

mod raw;
mod tokens;

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
pub use raw::Raw;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tokens::unquote;

use crate::limits;

/// One valid JSON value on one line. Cloning it copies nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    /// The value `null`.
    pub const NULL: Self = Self(ByteString::from_static("null"));

    /// Checks the text, and returns `None` unless it is one valid value. A value that spans several
    /// lines is put on one.
    pub fn parse(text: impl Into<ByteString>) -> Option<Self> {
        Scanner::all(&text.into(), Scanner::value)
    }

    /// Parses the text as JSON if it is valid, and otherwise makes it a JSON string.
    pub fn parse_or_quote(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|| text.into())
    }

    /// Serializes a value. Panics if it has no JSON form, such as a map whose keys are lists.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        let text = serde_json::to_string(value).expect("our types serialize to JSON");
        Self(text.into())
    }

    /// Makes an array of the items.
    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        // The parts are collected first, so that the text is allocated once at its full size.
        let mut parts = vec!["["];
        for (at, item) in items.into_iter().enumerate() {
            if at > 0 {
                parts.push(",");
            }
            parts.push(item.as_str());
        }
        parts.push("]");
        Self(parts.concat().into())
    }

    /// Returns the JSON text. For the contents of a string, see [`Self::text`].
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Borrows the value, to walk through a large one without collecting its parts.
    pub fn raw(&self) -> Raw<'_> {
        Raw::new(&self.0)
    }

    /// Returns the JSON text as bytes, without copying it.
    pub fn bytes(&self) -> bytes::Bytes {
        self.0.as_bytes().clone()
    }

    /// Returns the length of the JSON text in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    pub fn is_true(&self) -> bool {
        self.as_str() == "true"
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_string(&self) -> bool {
        self.0.starts_with('"')
    }

    /// Opens an object. Returns `None` for any other value.
    pub fn object(&self) -> Option<Object> {
        Scanner::all(&self.0, Scanner::object)
    }

    /// Opens an array. Returns `None` for any other value.
    pub fn items(&self) -> Option<Vec<Json>> {
        // Not checking the items again is several times as fast.
        // SAFETY: a `Json` always holds valid JSON.
        let items = unsafe { sonic_rs::to_array_iter_unchecked(self.as_str()) };
        items
            .map(|item| Some(Self(self.0.slice_ref(item.ok()?.as_raw_str()))))
            .collect()
    }

    /// Decodes a string, or returns `None` for any other value. A lone surrogate becomes a
    /// replacement character.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        unquote(&self.0)
    }

    /// Deserializes the value. Returns `None` if it does not fit `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    /// Yields the punctuation and the scalars as they are written, without whitespace.
    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        tokens::tokens(&self.0)
    }

    /// Returns whether the value is nested too deeply to be processed by recursion.
    pub fn is_too_deep(&self) -> bool {
        self.size() > limits::JSON_DEPTH && tokens::depth(&self.0) > limits::JSON_DEPTH
    }

    /// Returns the text indented by two spaces, with numbers and strings as they were written.
    pub fn pretty(&self) -> String {
        tokens::pretty(&self.0)
    }

    /// Builds a tree for examining the value. Whatever `Value` cannot hold is approximated, so
    /// never pass the tree on in place of the original.
    pub fn to_value(&self) -> Value {
        if let Some(value) = self.decode() {
            return value;
        }
        if self.is_too_deep() {
            return Value::Null;
        }
        if let Some(object) = self.object() {
            object
                .iter()
                .map(|(key, value)| (key, value.to_value()))
                .collect()
        } else if let Some(items) = self.items() {
            items.iter().map(Json::to_value).collect()
        } else if let Some(text) = self.text() {
            text.into()
        } else if self.0.starts_with('-') {
            // All that is left is a number that is too large for an `f64`.
            f64::MIN.into()
        } else {
            f64::MAX.into()
        }
    }

    /// Returns whether two values are equal apart from spacing and escapes. Small values may also
    /// differ in the order of their keys.
    pub fn says_the_same(&self, other: &Json) -> bool {
        if self.decoded_tokens().eq(other.decoded_tokens()) {
            return true;
        }
        let is_small = self.size().max(other.size()) < limits::LARGE && !self.is_too_deep();
        is_small && self.to_value() == other.to_value()
    }

    fn decoded_tokens(&self) -> impl Iterator<Item = Token<'_>> {
        self.tokens().map(|token| match unquote(token) {
            Some(text) => Token::String(text),
            None => Token::Other(token),
        })
    }
}

/// A token in a form that can be compared: a string is decoded, and the rest stay as written.
#[derive(PartialEq)]
enum Token<'a> {
    String(Cow<'a, str>),
    Other(&'a str),
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        let quoted = sonic_rs::to_string(text).expect("any text is a JSON string");
        Self(quoted.into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(raw).ok_or_else(|| de::Error::custom("invalid JSON"))
    }
}

/// A JSON object that is opened one level, with its members in their own order.
#[derive(Clone, Debug, Default)]
pub struct Object(Vec<(Json, Json)>);

impl Object {
    /// Returns `None` unless the bytes are one JSON object in UTF-8.
    pub fn parse(bytes: bytes::Bytes) -> Option<Self> {
        Scanner::all(&utf8(bytes)?, Scanner::object)
    }

    /// Serializes a struct or a map. Panics on any other value.
    pub fn of(value: &impl Serialize) -> Self {
        Json::of(value)
            .object()
            .expect("it serializes as an object")
    }

    /// Returns the value of a key. If the key repeats, the last one counts, as it does in
    /// JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.position(key).map(|at| &self.0[at].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().rposition(|(name, _)| {
            // Escapes only make a name longer, and most names are told apart by their length.
            name.size() >= key.len() + 2 && name.text().is_some_and(|name| name == key)
        })
    }

    /// Returns the value of a key, decoded, if it is a string.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.text()
    }

    /// Returns the value of a key, opened, if it is an object.
    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    /// Replaces the value of a key in its place, or adds the key at the end.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        match self.position(key) {
            Some(at) => self.0[at].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    /// Like [`Self::set`], but returns the object so that calls can be chained.
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Adds the members of `other`, which replace any with the same key.
    pub fn merged(mut self, other: &Self) -> Self {
        for (key, value) in other.iter() {
            self.set(&key, value.clone());
        }
        self
    }

    /// Removes the members whose value is `null`.
    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|(_, value)| !value.is_null());
        self
    }

    /// Removes a key and returns its value. If the key repeats, only the last one is removed.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    /// Yields each decoded key with its value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Cow<'_, str>, &Json)> {
        self.0
            .iter()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    /// Like [`Self::iter`], but the values can be replaced.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Cow<'_, str>, &mut Json)> {
        self.0
            .iter_mut()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    /// Returns the members with their keys still as JSON, exactly as they were written.
    pub fn spelled(&self) -> &[(Json, Json)] {
        &self.0
    }

    /// Returns the length of its text.
    pub fn size(&self) -> usize {
        let members: usize = self
            .0
            .iter()
            .map(|(key, value)| key.size() + ":".len() + value.size())
            .sum();
        let commas = self.0.len().saturating_sub(1);
        "{}".len() + members + commas
    }

    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
        text.push('{');
        for (at, (key, value)) in self.0.iter().enumerate() {
            if at > 0 {
                text.push(',');
            }
            text.push_str(key.as_str());
            text.push(':');
            text.push_str(value.as_str());
        }
        text.push('}');
        Json(text.into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        object.to_json()
    }
}

/// Returns the bytes as text without copying them, or `None` if they are not UTF-8.
pub fn utf8(bytes: Bytes) -> Option<ByteString> {
    // On text that is not ASCII, the standard library's check takes longer than parsing it.
    simdutf8::basic::from_utf8(&bytes).ok()?;
    // SAFETY: the bytes have just been checked.
    Some(unsafe { ByteString::from_bytes_unchecked(bytes) })
}

/// Checks JSON text and cuts it into its values, in one pass and without decoding any.
///
/// Each method reads one value. It returns `None` if no valid one of that kind comes next.
pub struct Scanner<'a> {
    whole: &'a ByteString,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// Runs `read` on the text. Returns `None` if it fails, or if any text is left over.
    pub fn all<T>(whole: &'a ByteString, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scanner = Self { whole, rest: whole };
        let found = read(&mut scanner)?;
        match scanner.peek() {
            Some(_) => None,
            None => Some(found),
        }
    }

    /// Reads a value of any kind.
    pub fn value(&mut self) -> Option<Json> {
        self.peek()?;
        if let Some(word) = tokens::leading_word(self.rest) {
            self.rest = &self.rest[word.len()..];
            return Some(Json(self.whole.slice_ref(word)));
        }
        // With an empty path, `get` returns the first value. Unlike a full parse, it accepts any
        // depth of nesting, and lone surrogates.
        let found = sonic_rs::get(self.rest, [0_usize; 0]).ok()?;
        let (text, rest) = self.rest.split_at(found.as_raw_str().len());
        self.rest = rest;
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none() {
            return Some(Json(self.whole.slice_ref(text)));
        }
        // A line break would end the message that this value is later sent in. In valid JSON it can
        // only be whitespace, so it is safe to remove.
        let one_line: String = tokens::tokens(text).collect();
        Some(Json(one_line.into()))
    }

    /// Reads an object, and opens it one level.
    pub fn object(&mut self) -> Option<Object> {
        let mut members = Vec::new();
        self.members(|key, scanner| {
            members.push((key, scanner.value()?));
            Some(())
        })?;
        Some(Object(members))
    }

    /// Reads an object. `read_value` is given each key, and chooses how to read the value after it.
    pub fn members(
        &mut self,
        mut read_value: impl FnMut(Json, &mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(b'{')?;
        let mut has_more = self.peek() != Some(b'}');
        while has_more {
            let key = self.value().filter(Json::is_string)?;
            self.take(b':')?;
            read_value(key, self)?;
            has_more = self.take(b',').is_some();
        }
        self.take(b'}')
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    pub fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.bytes().next()
    }

    /// Consumes the next byte if it is `punctuation`, and otherwise returns `None`.
    fn take(&mut self, punctuation: u8) -> Option<()> {
        if self.peek()? != punctuation {
            return None;
        }
        self.rest = &self.rest[1..];
        Some(())
    }
}
