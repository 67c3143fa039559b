//! Parses JSON, JSONC and TOML files, and remembers where each key is so that errors can name a
//! line.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Code, Error, Result};
use crate::os::files;

/// A parsed file. Its `value` is always an object.
pub struct Document {
    pub path: PathBuf,
    pub value: Value,
    keys: Keys,
    line_starts: Vec<usize>,
}

/// Where the keys of a file are. A key is identified by its path from the root.
#[derive(Default)]
struct Keys {
    /// The byte offset of each key.
    offsets: HashMap<Vec<String>, usize>,
    /// The keys that are written more than once in the same object.
    repeated: Vec<Vec<String>>,
}

impl Document {
    /// Reads and parses a file. Returns `None` if it does not exist.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        match files::read_text(path)? {
            Some(text) => Self::parse(path, &text).map(Some),
            None => Ok(None),
        }
    }

    /// Parses `text` as TOML if `path` ends in `.toml`, and otherwise as JSON with comments.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(at, _)| at + 1));
        let mut document = Self {
            path: path.into(),
            value: Value::Null,
            keys: Keys::default(),
            line_starts,
        };
        let parsed = if is_toml(path) {
            parse_toml(text, &mut document.keys)
        } else {
            parse_json(text, &mut document.keys)
        };
        document.value = parsed.map_err(|(offset, reason)| document.error_at(offset, reason))?;
        if !document.value.is_object() {
            return Err(document.error_at(0, "expected an object"));
        }
        Ok(document)
    }

    /// Returns the value at a path of keys, or null if there is none.
    pub fn at(&self, path: &[impl AsRef<str>]) -> &Value {
        let mut value = &self.value;
        for key in path {
            value = &value[key.as_ref()];
        }
        value
    }

    /// Makes an error that names the line of the key at `path`. If the file lacks that key, it
    /// names the line of the nearest enclosing one.
    pub fn error(&self, path: &[&str], reason: impl Display) -> Error {
        self.error_at(self.offset(path), reason)
    }

    /// Names the file and line of the key at `path`, as in `mcp.json line 3`.
    pub fn place(&self, path: &[&str]) -> String {
        self.place_of(self.offset(path))
    }

    /// Fails if a key at or under `path` is written twice, since one of its two values would
    /// otherwise be lost silently.
    pub fn check_repeats(&self, path: &[&str]) -> Result<()> {
        for repeated in &self.keys.repeated {
            let repeated: Vec<&str> = repeated.iter().map(String::as_str).collect();
            if repeated.starts_with(path) {
                let key = repeated.last().unwrap_or(&"");
                return Err(self.error(&repeated, format!("`{key}` is written twice")));
            }
        }
        Ok(())
    }

    /// Deserializes `value`, which comes from `path` in this file. An error names the key that is
    /// wrong, and its line.
    pub fn decode<T: DeserializeOwned>(&self, path: &[&str], value: &Value) -> Result<T> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let inner: Vec<_> = error.path().iter().map(ToString::to_string).collect();
            let mut full = path.to_vec();
            full.extend(inner.iter().map(String::as_str));
            let reason = reworded(error.inner().to_string());
            self.error(&full, format!("`{}`: {reason}", full.join(".")))
        })
    }

    /// Returns the byte offset of the key at `path`, or of the nearest enclosing key that exists.
    fn offset(&self, path: &[&str]) -> usize {
        let mut path: Vec<String> = path.iter().map(|key| key.to_string()).collect();
        while !path.is_empty() {
            if let Some(offset) = self.keys.offsets.get(&path) {
                return *offset;
            }
            path.pop();
        }
        0
    }

    fn place_of(&self, offset: usize) -> String {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        format!("{} line {line}", self.path.display())
    }

    fn error_at(&self, offset: usize, reason: impl Display) -> Error {
        Code::ConfigInvalid
            .because(format!("{}: {reason}.", self.place_of(offset)))
            .advice("Correct that line, then try again.")
    }
}

pub fn is_toml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Returns whether a key looks like `"//"`, which is how people write comments in strict JSON.
pub(super) fn is_comment_key(key: &str) -> bool {
    !key.starts_with(char::is_alphanumeric)
}

/// Cuts serde's "invalid type" message down to what was expected, in JSON's words. The full message
/// quotes the offending string, which may be a secret.
fn reworded(reason: String) -> String {
    if reason.starts_with("invalid type")
        && let Some((_, expected)) = reason.rsplit_once(", expected ")
    {
        let expected = expected
            .replace("a sequence", "a list")
            .replace("a map", "an object");
        return format!("expected {expected}");
    }
    reason
}

/// A file's value, or the byte offset and description of its syntax error.
type Parsed = Result<Value, (usize, String)>;

fn parse_json(text: &str, keys: &mut Keys) -> Parsed {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
        .map_err(|error| (error.range().start, error.kind().to_string()))?;
    // An empty file counts as an empty object.
    let Some(root) = parsed.value else {
        return Ok(Value::Object(Default::default()));
    };
    keys.note_json(&root, &mut Vec::new());
    Ok(root.into())
}

fn parse_toml(text: &str, keys: &mut Keys) -> Parsed {
    let start = |span: Option<std::ops::Range<usize>>| span.map_or(0, |span| span.start);
    let root = toml_edit::Document::parse(text.to_owned())
        .map_err(|error| (start(error.span()), error.message().into()))?;
    keys.note_toml(root.as_table(), &mut Vec::new());
    toml_edit::de::from_document(root)
        .map_err(|error| (start(error.span()), error.message().into()))
}

impl Keys {
    /// Records the keys within `value`, which is at `path`.
    fn note_json(&mut self, value: &ast::Value, path: &mut Vec<String>) {
        let Some(object) = value.as_object() else {
            return;
        };
        for property in &object.properties {
            let name = property.name.as_str();
            path.push(name.into());
            let earlier = self.offsets.insert(path.clone(), property.name.start());
            if earlier.is_some() && !is_comment_key(name) {
                self.repeated.push(path.clone());
            }
            self.note_json(&property.value, path);
            path.pop();
        }
    }

    /// Records the keys within `table`, which is at `path`. TOML's parser itself refuses repeats.
    fn note_toml(&mut self, table: &dyn toml_edit::TableLike, path: &mut Vec<String>) {
        for (name, item) in table.iter() {
            path.push(name.into());
            if let Some(span) = table.key(name).and_then(|key| key.span()) {
                self.offsets.insert(path.clone(), span.start);
            }
            if let Some(inner) = item.as_table_like() {
                self.note_toml(inner, path);
            }
            path.pop();
        }
    }
}
