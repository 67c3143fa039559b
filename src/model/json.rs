//! JSON kept as the text it arrived in.
//!
//! A `serde_json::Value` respells numbers, refuses half an emoji and takes twenty times the space.
//! So whatever passes through is held as a slice of its message and opened one level at a time.

mod object;
mod scanner;
mod tokens;

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
pub use object::Object;
use scanner::unquote;
pub use scanner::{Scanner, utf8};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::limits;

/// One valid JSON value on one line. Cloning it copies nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    pub const NULL: Self = Self(ByteString::from_static("null"));

    pub fn parse(text: impl Into<ByteString>) -> Option<Self> {
        Scanner::all(&text.into(), Scanner::value)
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("our types serialize to JSON").into())
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        let parts = items.into_iter().flat_map(|item| [",", item.as_str()]).skip(1);
        Self(["["].into_iter().chain(parts).chain(["]"]).collect::<Vec<_>>().concat().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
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
        items.map(|item| Some(Self(self.0.slice_ref(item.ok()?.as_raw_str())))).collect()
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

    /// A tree to examine, never to send on: it holds the nearest value that `Value` can.
    pub fn to_value(&self) -> Value {
        if let Some(value) = self.decode() {
            return value;
        }
        if self.is_too_deep() {
            return Value::Null;
        }
        if let Some(object) = self.object() {
            object.iter().map(|(key, value)| (key, value.to_value())).collect()
        } else if let Some(items) = self.items() {
            items.iter().map(Json::to_value).collect()
        } else if let Some(text) = self.text() {
            text.into()
        } else {
            (if self.0.starts_with('-') { f64::MIN } else { f64::MAX }).into()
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
        Self(sonic_rs::to_string(text).expect("any text is a JSON string").into())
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
