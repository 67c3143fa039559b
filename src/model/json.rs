//! JSON kept as the text it arrived in.
//!
//! A `serde_json::Value` respells numbers, refuses half an emoji and takes twenty times the space.
//! So whatever passes through is held as a slice of its message and opened one level at a time.

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{limits, tokens};

/// One valid JSON value on one line. Cloning it copies nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    pub fn parse(text: impl Into<ByteString>) -> serde_json::Result<Self> {
        let text = text.into();
        let value: &RawValue = serde_json::from_str(&text)?;
        Ok(Self::part(&text, value))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("our types serialize to JSON").into())
    }

    /// The `value` that was borrowed from `whole`.
    pub fn part(whole: &ByteString, value: &RawValue) -> Self {
        let text = value.get();
        // In valid JSON a line break can only be whitespace. Frames and events end at one.
        match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            Some(_) => Self(tokens::tokens(text).collect::<String>().into()),
            None => Self(whole.slice_ref(text)),
        }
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

    pub fn object(&self) -> Option<Object> {
        Some(serde_json::from_str::<Members>(&self.0).ok()?.within(&self.0))
    }

    pub fn items(&self) -> Option<Vec<Json>> {
        let items: Vec<&RawValue> = serde_json::from_str(&self.0).ok()?;
        Some(items.into_iter().map(|item| Self::part(&self.0, item)).collect())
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

fn unquote(json: &str) -> Option<Cow<'_, str>> {
    struct Lossy;
    impl de::Visitor<'_> for Lossy {
        type Value = String;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), Into::into))
        }
    }
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy).ok().map(Cow::Owned)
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
        Self::of(text)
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
        Self::parse(raw).map_err(de::Error::custom)
    }
}

/// A JSON object opened one level, in its own order.
#[derive(Clone, Debug, Default)]
pub struct Object(Vec<(Json, Json)>);

impl Object {
    /// Nothing, unless the bytes are one JSON object in UTF-8.
    pub fn parse(bytes: bytes::Bytes) -> Option<Self> {
        let text = ByteString::try_from(bytes).ok()?;
        Some(serde_json::from_str::<Members>(&text).ok()?.within(&text))
    }

    /// Where a key repeats, the last one counts, as it does in JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.position(key).map(|at| &self.0[at].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().rposition(|(name, _)| name.text().is_some_and(|name| name == key))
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

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Cow<'_, str>, &Json)> {
        self.0.iter().map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Cow<'_, str>, &mut Json)> {
        self.0.iter_mut().map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    /// Keys and values as they are spelled.
    pub fn spelled(&self) -> &[(Json, Json)] {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.size() + value.size() + 2).sum()
    }

    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size() + 2);
        text.push('{');
        for (at, (key, value)) in self.0.iter().enumerate() {
            text.extend([if at == 0 { "" } else { "," }, key.as_str(), ":", value.as_str()]);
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

/// An object's members while they are borrowed from the text being parsed.
pub struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl Members<'_> {
    pub fn within(self, whole: &ByteString) -> Object {
        let part = |raw| Json::part(whole, raw);
        Object(self.0.into_iter().map(|(key, value)| (part(key), part(value))).collect())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Members<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}
