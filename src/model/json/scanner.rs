//! Checks JSON text and cuts it into its values, in one pass and without decoding any.

use std::borrow::Cow;

use bytes::Bytes;
use bytestring::ByteString;

use super::{Json, Object, tokens};

/// Nothing, unless the bytes are UTF-8.
pub fn utf8(bytes: Bytes) -> Option<ByteString> {
    // On text that is not ASCII, the standard library's check takes longer than all the rest.
    simdutf8::basic::from_utf8(&bytes).ok()?;
    // SAFETY: the bytes have just been checked.
    Some(unsafe { ByteString::from_bytes_unchecked(bytes) })
}

/// Each method reads one value, and gives nothing if the text does not go on with a valid one of that kind.
pub struct Scanner<'a> {
    whole: &'a ByteString,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// What `read` finds, if that is all of the text.
    pub fn all<T>(whole: &'a ByteString, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scanner = Self { whole, rest: whole };
        read(&mut scanner).filter(|_| scanner.peek().is_none())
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
    pub fn members(&mut self, mut read_value: impl FnMut(Json, &mut Self) -> Option<()>) -> Option<()> {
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

/// The text of a JSON string. Half a surrogate pair becomes a replacement character.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(inner.into());
    }
    sonic_rs::Deserializer::from_str(json).utf8_lossy().deserialize().ok().map(Cow::Owned)
}
