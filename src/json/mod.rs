//! JSON kept as the text it arrived in.
//!
//! A `serde_json::Value` respells numbers, refuses half an emoji and takes twenty times the space.
//! So whatever passes through is held as a slice of its message and opened one level at a time.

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
    pub const NULL: Self = Self(ByteString::from_static("null"));

    pub fn parse(text: impl Into<ByteString>) -> Option<Self> {
        Scanner::all(&text.into(), Scanner::value)
    }

    /// Reads text as JSON if it is that, and else makes it a string.
    pub fn parse_or_quote(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|| text.into())
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(
            serde_json::to_string(value)
                .expect("our types serialize to JSON")
                .into(),
        )
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        let parts = items
            .into_iter()
            .flat_map(|item| [",", item.as_str()])
            .skip(1);
        Self(
            ["["]
                .into_iter()
                .chain(parts)
                .chain(["]"])
                .collect::<Vec<_>>()
                .concat()
                .into(),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Borrows it, for walking through a large value without collecting its parts.
    pub fn raw(&self) -> Raw<'_> {
        Raw::new(&self.0)
    }

    pub fn bytes(&self) -> bytes::Bytes {
        self.0.as_bytes().clone()
    }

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

    pub fn object(&self) -> Option<Object> {
        Scanner::all(&self.0, Scanner::object)
    }

    pub fn items(&self) -> Option<Vec<Json>> {
        // SAFETY: this is valid JSON. Skipping the items without checking them again is several times as fast.
        let items = unsafe { sonic_rs::to_array_iter_unchecked(self.as_str()) };
        items
            .map(|item| Some(Self(self.0.slice_ref(item.ok()?.as_raw_str()))))
            .collect()
    }

    /// The text of a string. Half a surrogate pair becomes a replacement character.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        unquote(&self.0)
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        tokens::tokens(&self.0)
    }

    pub fn is_too_deep(&self) -> bool {
        self.size() > limits::JSON_DEPTH && tokens::depth(&self.0) > limits::JSON_DEPTH
    }

    pub fn pretty(&self) -> String {
        tokens::pretty(&self.0)
    }

    /// Builds a tree to examine. It holds the nearest value that `Value` can, so never send it on.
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
        } else {
            (if self.0.starts_with('-') {
                f64::MIN
            } else {
                f64::MAX
            })
            .into()
        }
    }

    /// Whether both say the same, whatever their spacing, escapes or (when small) key order.
    pub fn says_the_same(&self, other: &Json) -> bool {
        fn meanings(json: &Json) -> impl Iterator<Item = Result<Cow<'_, str>, &str>> {
            json.tokens().map(|token| unquote(token).ok_or(token))
        }
        let small = self.size().max(other.size()) < limits::LARGE && !self.is_too_deep();
        meanings(self).eq(meanings(other)) || (small && self.to_value() == other.to_value())
    }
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
        Self(
            sonic_rs::to_string(text)
                .expect("any text is a JSON string")
                .into(),
        )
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

    /// Serializes a struct or a map.
    pub fn of(value: &impl Serialize) -> Self {
        Json::of(value)
            .object()
            .expect("it serializes as an object")
    }

    /// Where a key repeats, the last one counts, as it does in JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.position(key).map(|at| &self.0[at].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0
            .iter()
            .rposition(|(name, _)| name.text().is_some_and(|name| name == key))
    }

    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.text()
    }

    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        match self.position(key) {
            Some(at) => self.0[at].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Adds the members of `other`, which replace any with the same key.
    pub fn merged(self, other: &Self) -> Self {
        other
            .iter()
            .fold(self, |all, (key, value)| all.with(&key, value.clone()))
    }

    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|(_, value)| !value.is_null());
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Cow<'_, str>, &Json)> {
        self.0
            .iter()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Cow<'_, str>, &mut Json)> {
        self.0
            .iter_mut()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    /// Returns the keys and values as they are spelled.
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
        "{}".len() + members + self.0.len().saturating_sub(1)
    }

    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
        text.push('{');
        for (at, (key, value)) in self.0.iter().enumerate() {
            text.extend([
                if at == 0 { "" } else { "," },
                key.as_str(),
                ":",
                value.as_str(),
            ]);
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
    // On text that is not ASCII, the standard library's check takes longer than all the rest.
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
        scanner.peek().is_none().then_some(found)
    }

    pub fn value(&mut self) -> Option<Json> {
        self.peek()?;
        // An empty path leads to the first value. It may nest without limit, and hold half an emoji.
        let found = sonic_rs::get(self.rest, [0_usize; 0]).ok()?;
        let (text, rest) = self.rest.split_at(found.as_raw_str().len());
        self.rest = rest;
        // In valid JSON a line break can only be whitespace. Frames and events end at one.
        Some(Json(match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            Some(_) => tokens::tokens(text).collect::<String>().into(),
            None => self.whole.slice_ref(text),
        }))
    }

    pub fn object(&mut self) -> Option<Object> {
        let mut members = Vec::new();
        self.members(|key, scanner| scanner.value().map(|value| members.push((key, value))))?;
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

    /// The next byte that is not whitespace.
    pub fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.bytes().next()
    }

    fn take(&mut self, punctuation: u8) -> Option<()> {
        (self.peek()? == punctuation).then(|| self.rest = &self.rest[1..])
    }
}
