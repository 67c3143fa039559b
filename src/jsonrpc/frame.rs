//! JSON-RPC messages being written.

use bytes::Bytes;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::json::{Json, Object};
use crate::limits;

/// Large values join it by reference, and so are never copied.
#[derive(Debug, Default)]
pub struct Frame {
    parts: Vec<Bytes>,
    tail: Vec<u8>,
    /// Dropped by whoever writes the frame, once all of it is out.
    pub(super) receipt: Option<oneshot::Sender<()>>,
}

impl Frame {
    pub fn request(id: &Json, method: &str, params: &Object) -> Self {
        Self::start(id)
            .member("method", method)
            .text(r#","params":"#)
            .object(params)
            .text("}")
    }

    pub fn notification(method: &str, params: &Object) -> Self {
        let start = Self::default().text(r#"{"jsonrpc":"2.0""#);
        start
            .member("method", method)
            .text(r#","params":"#)
            .object(params)
            .text("}")
    }

    pub fn result(id: &Json, result: &Object) -> Self {
        Self::start(id)
            .text(r#","result":"#)
            .object(result)
            .text("}")
    }

    pub fn error(id: Option<&Json>, error: &rmcp::ErrorData) -> Self {
        Self::start(id.unwrap_or(&Json::NULL))
            .member("error", error)
            .text("}")
    }

    fn start(id: &Json) -> Self {
        Self {
            tail: Vec::with_capacity(256),
            ..Self::default()
        }
        .text(r#"{"jsonrpc":"2.0","id":"#)
        .json(id)
    }

    pub fn text(mut self, text: &str) -> Self {
        self.tail.extend_from_slice(text.as_bytes());
        self
    }

    pub fn json(mut self, json: &Json) -> Self {
        if json.size() < limits::LARGE {
            return self.text(json.as_str());
        }
        self.parts
            .extend([std::mem::take(&mut self.tail).into(), json.bytes()]);
        self
    }

    pub fn object(self, object: &Object) -> Self {
        let members = object.spelled().iter().enumerate();
        members
            .fold(self.text("{"), |frame, (at, (key, value))| {
                frame
                    .text(if at == 0 { "" } else { "," })
                    .json(key)
                    .text(":")
                    .json(value)
            })
            .text("}")
    }

    /// One more member of an object that has some already.
    pub fn member(mut self, key: &'static str, value: &(impl Serialize + ?Sized)) -> Self {
        self = self.text(",\"").text(key).text("\":");
        serde_json::to_writer(&mut self.tail, value).expect("our types serialize to JSON");
        self
    }

    pub fn frame(mut self, other: Self) -> Self {
        if !other.parts.is_empty() {
            self.parts.push(std::mem::take(&mut self.tail).into());
            self.parts.extend(other.parts);
        }
        self.tail.extend(other.tail);
        self
    }

    pub fn size(&self) -> usize {
        self.parts.iter().map(Bytes::len).sum::<usize>() + self.tail.len()
    }

    pub fn into_parts(self) -> impl Iterator<Item = Bytes> {
        self.parts.into_iter().chain([self.tail.into()])
    }

    pub fn into_bytes(self) -> Bytes {
        if self.parts.is_empty() {
            self.tail.into()
        } else {
            self.into_parts().collect::<Vec<_>>().concat().into()
        }
    }
}
