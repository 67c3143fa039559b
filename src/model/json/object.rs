//! A JSON object opened one level, in its own order.

use std::borrow::Cow;

use serde::Serialize;

use super::{Json, Scanner, utf8};

#[derive(Clone, Debug, Default)]
pub struct Object(pub(super) Vec<(Json, Json)>);

impl Object {
    /// Nothing, unless the bytes are one JSON object in UTF-8.
    pub fn parse(bytes: bytes::Bytes) -> Option<Self> {
        Scanner::all(&utf8(bytes)?, Scanner::object)
    }

    /// The fields of a struct or a map.
    pub fn of(value: &impl Serialize) -> Self {
        Json::of(value).object().expect("it serializes as an object")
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

    /// With the members of `other`, which win.
    pub fn merged(self, other: &Self) -> Self {
        other.iter().fold(self, |all, (key, value)| all.with(&key, value.clone()))
    }

    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|(_, value)| !value.is_null());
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

    /// The length of its text.
    pub fn size(&self) -> usize {
        let members: usize = self.0.iter().map(|(key, value)| key.size() + ":".len() + value.size()).sum();
        "{}".len() + members + self.0.len().saturating_sub(1)
    }

    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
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
