//! A tool's result, kept as it came and read on demand.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Bound, ServerType, ToolRef};
use crate::json::{Json, Object};
use crate::text;

/// A tool's result, with what toolspan has to say about it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub tool: ToolRef,
    /// On the runtime's socket it has a line of its own, so that a large one is never copied.
    #[serde(skip)]
    pub result: ToolResult,
    /// Whether `result` holds what a `select` filter made of the original.
    pub selected: bool,
    /// Where the whole result is kept, if it was longer than the call's bound.
    pub saved: Option<Saved>,
    /// How the saved text begins, for the faces in this process that show a preview.
    #[serde(skip)]
    pub opening: String,
    /// What the caller should know besides, such as that the backend lost its state.
    pub notices: Vec<String>,
    pub server_type: ServerType,
    /// The instance that answered, where that is known.
    pub instance: Option<String>,
}

impl Output {
    pub fn new(tool: ToolRef, result: ToolResult, server_type: ServerType) -> Self {
        Self {
            tool,
            result,
            selected: false,
            saved: None,
            opening: String::new(),
            notices: Vec::new(),
            server_type,
            instance: None,
        }
    }
}

/// A description of a saved result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    pub handle: String,
    pub bytes: usize,
    pub lines: usize,
    /// An outline of the data that a `select` filter would see.
    pub shape: String,
}

/// An MCP `CallToolResult`.
#[derive(Clone, Debug, Default)]
pub struct ToolResult(pub Object);

/// How `structuredContent` relates to the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Absent,
    /// The text is the same value as JSON.
    Repeated,
    /// It is only the text in a wrapper, such as `{"result": text}`.
    Wrapper,
    /// It says something that the text does not.
    Extra,
}

impl ToolResult {
    pub fn of_text(text: &str) -> Self {
        Self(Object::default().with("content", Json::array([&Block::of_text(text).0])))
    }

    pub fn is_error(&self) -> bool {
        self.0.get("isError").is_some_and(Json::is_true)
    }

    pub fn structured(&self) -> Option<&Json> {
        self.0
            .get("structuredContent")
            .filter(|value| !value.is_null())
    }

    /// A quick test of whether its text could be over a bound. Text is never longer than its JSON.
    pub fn may_exceed(&self, bound: Bound) -> bool {
        let (Bound::Bytes(limit) | Bound::Chars(limit)) = bound;
        self.0.size() > limit
    }

    /// A quick test of whether any block could name a resource.
    pub fn may_hold_links(&self) -> bool {
        let content = self.0.get("content").map_or("", Json::as_str);
        memchr::memmem::find(content.as_bytes(), b"\"uri\"").is_some()
    }

    pub fn blocks(&self) -> Vec<Block> {
        self.0
            .get("content")
            .and_then(Json::items)
            .unwrap_or_default()
            .into_iter()
            .map(Block::new)
            .collect()
    }

    pub fn set_blocks(&mut self, blocks: &[Block]) {
        self.0
            .set("content", Json::array(blocks.iter().map(|block| &block.0)));
    }

    /// The text of all blocks that have any, joined by line breaks.
    pub fn text(&self) -> String {
        text::joined_lines(self.blocks().iter().filter_map(Block::text))
    }

    /// Compares the structured content with `text`, which must be this result's own text.
    pub fn structure(&self, text: &str) -> Structure {
        let Some(structured) = self.structured() else {
            return Structure::Absent;
        };
        // No spelling of the blocks could be this long, so it need not be read.
        if structured.size() > 8 * self.0.get("content").map_or(0, Json::size) + 256 {
            return Structure::Extra;
        }
        let looks_like_json = text.len() < 64 || text.trim_start().starts_with(['{', '[']);
        let parsed = if looks_like_json {
            Json::parse(text)
        } else {
            None
        };
        let is_parsed = |value: &Json| {
            parsed
                .as_ref()
                .is_some_and(|parsed| parsed.says_the_same(value))
        };
        if is_parsed(structured) {
            return Structure::Repeated;
        }
        let object = structured.object().unwrap_or_default();
        let inner = if let [(_, only)] = object.spelled() {
            only
        } else {
            structured
        };
        let is_content = self
            .0
            .get("content")
            .is_some_and(|content| content.size() > 2 && content.says_the_same(inner));
        if is_content || is_parsed(inner) || inner.text().is_some_and(|inner| inner == text) {
            Structure::Wrapper
        } else {
            Structure::Extra
        }
    }

    /// All that a reader would see: the text, and the structured content where that adds to it.
    pub fn readable(&self) -> String {
        let text = self.text();
        match (self.structure(&text), self.structured()) {
            (Structure::Extra, Some(value)) if text.is_empty() => value.to_string(),
            (Structure::Extra, Some(value)) => format!("{text}\n{value}"),
            _ => text,
        }
    }

    /// What a filter sees: the structured content, else the text as JSON, else the text as a string.
    pub fn data(&self) -> Json {
        self.structured().cloned().unwrap_or_else(|| {
            let text = bytestring::ByteString::from(self.text());
            Json::parse(text.clone()).unwrap_or_else(|| Json::from(&*text))
        })
    }
}

/// One content block, of any type.
#[derive(Clone, Debug)]
pub struct Block(pub Json, Object);

impl Block {
    pub fn new(json: Json) -> Self {
        let outer = json.object().unwrap_or_default();
        // An embedded resource has the same fields as the other blocks, one level down.
        let fields = outer
            .object("resource")
            .map_or(outer, |inner| inner.with("type", "resource"));
        Self(json, fields)
    }

    pub fn of_text(text: &str) -> Self {
        let fields = Object::default().with("type", "text").with("text", text);
        Self(fields.to_json(), fields)
    }

    pub fn field(&self, name: &str) -> Option<Cow<'_, str>> {
        self.1.text(name)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.field("type").is_some_and(|own| own == kind)
    }

    pub fn has_text(&self) -> bool {
        self.1.get("text").is_some_and(Json::is_string)
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.field("text")
    }

    pub fn base64(&self) -> Option<Cow<'_, str>> {
        self.field("data").or_else(|| self.field("blob"))
    }
}
