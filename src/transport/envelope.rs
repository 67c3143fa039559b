//! JSON-RPC messages, opened just far enough to route them.

use std::sync::LazyLock;

use bytes::Bytes;
use bytestring::ByteString;
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{Json, Members, Object, limits};

#[derive(Debug)]
pub enum Message {
    Request { id: Json, method: String, params: Object },
    Notification { method: String, params: Object },
    Response { id: Json, outcome: Result<Object, Json> },
}

/// Text that is no message. With an `id`, its sender or its waiter can at least be told.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Json>,
    pub is_request: bool,
    pub reason: &'static str,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<Members<'a>>,
    #[serde(borrow)]
    result: Option<Members<'a>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Message {
    /// Scans the text once, however large it is.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let text =
            ByteString::try_from(bytes.clone()).map_err(|_| Malformed::within(&bytes, "it is not valid UTF-8"))?;
        // Servers that log to stdout may leave a line unfinished in front of a message.
        let glued = || {
            text.find("{\"jsonrpc\"").or(text.find("{\"result\"")).filter(|at| *at > 0 && !text[..*at].contains('"'))
        };
        let from = |at: usize| {
            serde_json::from_str::<Envelope>(&text[at..]).ok().filter(|_| text[at..].trim_start().starts_with('{'))
        };
        let reason = if text.trim_start().starts_with('[') {
            "it is no batch of 1 to 1,024 messages within 1 MiB"
        } else {
            "it is not valid JSON-RPC"
        };
        let envelope = from(0).or_else(|| from(glued()?)).ok_or_else(|| Malformed::within(&bytes, reason))?;
        let id = envelope.id.map(|id| Json::part(&text, id));
        let params = || envelope.params.map(|params| params.within(&text)).unwrap_or_default();
        match (id, envelope.method, envelope.result, envelope.error) {
            (Some(id), Some(method), ..) => Ok(Self::Request { id, method, params: params() }),
            (None, Some(method), ..) => Ok(Self::Notification { method, params: params() }),
            (Some(id), None, Some(result), _) => Ok(Self::Response { id, outcome: Ok(result.within(&text)) }),
            (id, None, None, Some(error)) => {
                Ok(Self::Response { id: id.unwrap_or_else(|| Json::of(&())), outcome: Err(Json::part(&text, error)) })
            }
            _ => Err(Malformed::within(&bytes, "it is neither a request nor a response")),
        }
    }
}

impl Malformed {
    /// Looks for the id at either end of the text, which is where every SDK writes it.
    pub fn within(text: &[u8], reason: &'static str) -> Self {
        static ID: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let (id, version) = (r#""id"\s*:\s*(-?\d+|"[^"\\]*")"#, r#""jsonrpc"\s*:\s*"2\.0""#);
            let leading = format!(r#"^[^{{]*\{{\s*(?:(?:{version}|"method"\s*:\s*"[^"]*")\s*,\s*)*{id}"#);
            let trailing = format!(r"{id}\s*(?:,\s*{version}\s*)?\}}\s*$");
            [leading, trailing].map(|pattern| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid"))
        });
        let ends = [&text[..text.len().min(512)], &text[text.len().saturating_sub(512)..]];
        let mentions = |part: &[u8], word: &str| memchr::memmem::find(part, word.as_bytes()).is_some();
        // A line of a JSON log may have an id too, and must fail no call.
        let is_rpc = ends.iter().any(|end| mentions(end, "\"jsonrpc\""));
        let id = is_rpc.then(|| ID.iter().zip(ends).find_map(|(pattern, end)| pattern.captures(end)?.get(1))).flatten();
        let id = id.and_then(|id| Json::parse(std::str::from_utf8(id.as_bytes()).ok()?).ok());
        Self { id, is_request: mentions(ends[0], "\"method\"") && !mentions(ends[0], "\"result\""), reason }
    }
}

/// A message being written. Large values join it by reference.
#[derive(Debug, Default)]
pub struct Frame {
    parts: Vec<Bytes>,
    tail: Vec<u8>,
}

impl Frame {
    pub fn request(id: &Json, method: &str, params: &Object) -> Self {
        Self::start(id).text(r#","method":""#).text(method).text(r#"","params":"#).object(params).text("}")
    }

    pub fn notification(method: &str, params: &Object) -> Self {
        Self::default()
            .text(r#"{"jsonrpc":"2.0","method":""#)
            .text(method)
            .text(r#"","params":"#)
            .object(params)
            .text("}")
    }

    pub fn result(id: &Json, result: &Object) -> Self {
        Self::start(id).text(r#","result":"#).object(result).text("}")
    }

    pub fn error(id: Option<&Json>, error: &rmcp::ErrorData) -> Self {
        Self::start(id.unwrap_or(&Json::of(&()))).text(r#","error":"#).json(&Json::of(error)).text("}")
    }

    fn start(id: &Json) -> Self {
        Self { parts: Vec::new(), tail: Vec::with_capacity(256) }.text(r#"{"jsonrpc":"2.0","id":"#).json(id)
    }

    pub fn text(mut self, text: &str) -> Self {
        self.tail.extend_from_slice(text.as_bytes());
        self
    }

    pub fn json(mut self, json: &Json) -> Self {
        if json.size() < limits::LARGE {
            return self.text(json.as_str());
        }
        self.parts.extend([std::mem::take(&mut self.tail).into(), json.bytes()]);
        self
    }

    pub fn object(self, object: &Object) -> Self {
        let members = object.spelled().iter().enumerate();
        members
            .fold(self.text("{"), |frame, (at, (key, value))| {
                frame.text(if at == 0 { "" } else { "," }).json(key).text(":").json(value)
            })
            .text("}")
    }

    pub fn into_parts(self) -> impl Iterator<Item = Bytes> {
        self.parts.into_iter().chain([self.tail.into()])
    }

    pub fn into_bytes(self) -> Bytes {
        if self.parts.is_empty() { self.tail.into() } else { self.into_parts().collect::<Vec<_>>().concat().into() }
    }
}
