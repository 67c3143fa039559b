//! A JSON, JSONC or TOML file as a value that remembers its lines.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Code, Error, Result};
use crate::os::files;

pub struct Document {
    pub path: PathBuf,
    pub value: Value,
    keys: Keys,
    line_starts: Vec<usize>,
}

/// The byte offset of each key, by its path.
#[derive(Default)]
struct Keys {
    offsets: HashMap<Vec<String>, usize>,
    repeated: Vec<Vec<String>>,
}

impl Document {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        files::read_text(path)?
            .map(|text| Self::parse(path, &text))
            .transpose()
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let line_starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        let mut document = Self {
            path: path.into(),
            value: Value::Null,
            keys: Keys::default(),
            line_starts,
        };
        let parse = if is_toml(path) {
            parse_toml
        } else {
            parse_json
        };
        document.value = parse(text, &mut document.keys)
            .map_err(|(offset, reason)| document.error_at(offset, reason))?;
        if !document.value.is_object() {
            return Err(document.error_at(0, "expected an object"));
        }
        Ok(document)
    }

    /// An error at the line of `path`, or of as much of it as the file has.
    pub fn error(&self, path: &[&str], reason: impl Display) -> Error {
        self.error_at(self.offset(path), reason)
    }

    pub fn place(&self, path: &[&str]) -> String {
        self.place_of(self.offset(path))
    }

    /// A key under `path` that is written twice. One of the two would be lost silently.
    pub fn check_repeats(&self, path: &[&str]) -> Result<()> {
        let Some(repeated) = self
            .keys
            .repeated
            .iter()
            .find(|key| key.len() >= path.len() && key[..path.len()] == *path)
        else {
            return Ok(());
        };
        let repeated: Vec<_> = repeated.iter().map(String::as_str).collect();
        Err(self.error(
            &repeated,
            format!("`{}` is written twice", repeated.last().unwrap_or(&"")),
        ))
    }

    /// Decodes `value`, which stands at `path`.
    pub fn decode<T: DeserializeOwned>(&self, path: &[&str], value: &Value) -> Result<T> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let inner: Vec<_> = error.path().iter().map(ToString::to_string).collect();
            let full: Vec<_> = path
                .iter()
                .copied()
                .chain(inner.iter().map(String::as_str))
                .collect();
            let reason = error.inner().to_string();
            // Serde quotes the offending string, which may be a secret.
            let reason = match (
                reason.starts_with("invalid type"),
                reason.rsplit_once(", expected "),
            ) {
                (true, Some((_, expected))) => {
                    format!(
                        "expected {}",
                        expected
                            .replace("a sequence", "a list")
                            .replace("a map", "an object")
                    )
                }
                _ => reason,
            };
            self.error(&full, format!("`{}`: {reason}", full.join(".")))
        })
    }

    fn offset(&self, path: &[&str]) -> usize {
        let path: Vec<String> = path.iter().map(|key| (*key).into()).collect();
        (1..=path.len())
            .rev()
            .find_map(|length| self.keys.offsets.get(&path[..length]))
            .copied()
            .unwrap_or(0)
    }

    fn place_of(&self, offset: usize) -> String {
        format!(
            "{} line {}",
            self.path.display(),
            self.line_starts.partition_point(|start| *start <= offset)
        )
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

type Parsed = Result<Value, (usize, String)>;

fn parse_json(text: &str, keys: &mut Keys) -> Parsed {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let root = parsed
        .map_err(|error| (error.range().start, error.kind().to_string()))?
        .value;
    Ok(root.map_or_else(
        || Value::Object(Default::default()),
        |root| {
            keys.note_json(&root, &mut Vec::new());
            root.into()
        },
    ))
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
    fn note_json(&mut self, value: &ast::Value, path: &mut Vec<String>) {
        for property in value
            .as_object()
            .into_iter()
            .flat_map(|object| &object.properties)
        {
            path.push(property.name.as_str().into());
            // A key such as "//" is how people write comments in strict JSON.
            let is_comment = !property.name.as_str().starts_with(char::is_alphanumeric);
            if self
                .offsets
                .insert(path.clone(), property.name.start())
                .is_some()
                && !is_comment
            {
                self.repeated.push(path.clone());
            }
            self.note_json(&property.value, path);
            path.pop();
        }
    }

    fn note_toml(&mut self, table: &dyn toml_edit::TableLike, path: &mut Vec<String>) {
        for (name, item) in table.iter() {
            path.push(name.into());
            self.offsets.extend(
                table
                    .key(name)
                    .and_then(|key| key.span())
                    .map(|span| (path.clone(), span.start)),
            );
            if let Some(inner) = item.as_table_like() {
                self.note_toml(inner, path);
            }
            path.pop();
        }
    }
}
