//! JSON-RPC messages, opened just far enough to route them.

use std::sync::LazyLock;

use bytes::Bytes;
use bytestring::ByteString;
use regex::bytes::Regex;

use crate::json::{Json, Object, Scanner, utf8};

#[derive(Debug)]
pub enum Message {
    Request(Incoming),
    Notification {
        method: String,
        params: Object,
    },
    Response {
        id: Json,
        outcome: Result<Object, Json>,
    },
}

/// A request from the other side.
#[derive(Debug)]
pub struct Incoming {
    pub id: Json,
    pub method: String,
    pub params: Object,
}

/// Text that is no message. With an `id`, its sender or its waiter can at least be told.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Json>,
    pub is_request: bool,
    pub reason: &'static str,
}

const INVALID: &str = "it is not valid JSON-RPC";

impl Message {
    /// Scans the text once, however large it is.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let malformed = |reason| Malformed::within(&bytes, reason);
        let text = utf8(bytes.clone()).ok_or_else(|| malformed("it is not valid UTF-8"))?;
        let Some(envelope) =
            Envelope::read(&text).or_else(|| Envelope::read(&after_log_text(&text)?))
        else {
            return Err(malformed(
                match text.trim_start().starts_with('[') && text.trim_end().ends_with(']') {
                    true => "it is no batch of 1 to 1,024 messages within 1 MiB",
                    false => INVALID,
                },
            ));
        };
        let params = envelope.params;
        match (
            envelope.id,
            envelope.method,
            envelope.result,
            envelope.error,
        ) {
            (Some(id), Some(method), ..) => Ok(Self::Request(Incoming { id, method, params })),
            (None, Some(method), ..) => Ok(Self::Notification { method, params }),
            (Some(id), None, Some(result), _) => Ok(Self::Response {
                id,
                outcome: Ok(result),
            }),
            (id, None, None, Some(error)) => Ok(Self::Response {
                id: id.unwrap_or(Json::NULL),
                outcome: Err(error),
            }),
            _ => Err(malformed("it is neither a request nor a response")),
        }
    }
}

/// Servers that log to stdout may leave a line unfinished in front of a message.
fn after_log_text(text: &ByteString) -> Option<ByteString> {
    let start = text
        .find("{\"jsonrpc\"")
        .or_else(|| text.find("{\"result\""))?;
    (start > 0 && !text[..start].contains('"')).then(|| text.slice_ref(&text[start..]))
}

#[derive(Default)]
struct Envelope {
    id: Option<Json>,
    method: Option<String>,
    params: Object,
    result: Option<Object>,
    error: Option<Json>,
}

impl Envelope {
    fn read(text: &ByteString) -> Option<Self> {
        let mut envelope = Self::default();
        let read_value = |key: Json, scanner: &mut Scanner| {
            match &*key.text()? {
                // Some servers spell out the fields that they do not use as `null`.
                _ if scanner.peek() == Some(b'n') => drop(scanner.value()?),
                "id" => envelope.id = Some(scanner.value()?),
                "method" => envelope.method = Some(scanner.value()?.text()?.into()),
                "params" => envelope.params = scanner.object()?,
                "result" => envelope.result = Some(scanner.object()?),
                "error" => envelope.error = Some(scanner.value()?),
                _ => drop(scanner.value()?),
            }
            Some(())
        };
        Scanner::all(text, |scanner| scanner.members(read_value))?;
        Some(envelope)
    }
}

impl Malformed {
    /// Looks for the id at either end of the text, which is where every SDK writes it.
    pub fn within(text: &[u8], reason: &'static str) -> Self {
        static ID: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let (id, version) = (
                r#""id"\s*:\s*(-?\d+|"[^"\\]*")"#,
                r#""jsonrpc"\s*:\s*"2\.0""#,
            );
            let leading =
                format!(r#"^[^{{]*\{{\s*(?:(?:{version}|"method"\s*:\s*"[^"]*")\s*,\s*)*{id}"#);
            let trailing = format!(r"{id}\s*(?:,\s*{version}\s*)?\}}\s*$");
            [leading, trailing].map(|pattern| {
                Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
            })
        });
        let ends = [
            &text[..text.len().min(512)],
            &text[text.len().saturating_sub(512)..],
        ];
        let mentions =
            |part: &[u8], word: &str| memchr::memmem::find(part, word.as_bytes()).is_some();
        // A line of a log may have an id too, or quote an answer that is still to come. It must fail no call.
        let trimmed = text.trim_ascii();
        let is_log = reason == INVALID && !trimmed.starts_with(b"{") && !trimmed.ends_with(b"}");
        let is_rpc = !is_log && ends.iter().any(|end| mentions(end, "\"jsonrpc\""));
        let id = is_rpc
            .then(|| {
                ID.iter()
                    .zip(ends)
                    .find_map(|(pattern, end)| pattern.captures(end)?.get(1))
            })
            .flatten();
        let id = id.and_then(|id| Json::parse(std::str::from_utf8(id.as_bytes()).ok()?));
        Self {
            id,
            is_request: mentions(ends[0], "\"method\"") && !mentions(ends[0], "\"result\""),
            reason,
        }
    }
}
