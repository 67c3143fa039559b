//! Changes one value in a JSON or TOML file, and leaves every other byte as it was.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{Document, document};
use crate::api::{Error, Result};
use crate::os::files;

/// A value to set under a path of keys, or with no value, to remove.
pub struct Change {
    pub keys: Vec<String>,
    pub value: Option<Value>,
}

impl Change {
    pub fn set(keys: &[impl AsRef<str>], value: Value) -> Self {
        Self {
            value: Some(value),
            ..Self::remove(keys)
        }
    }

    pub fn remove(keys: &[impl AsRef<str>]) -> Self {
        Self {
            keys: keys.iter().map(|key| key.as_ref().into()).collect(),
            value: None,
        }
    }
}

/// Applies what `plan` decides on seeing the file, under one lock. Returns whether the file changed.
pub fn apply(path: &Path, plan: impl FnOnce(&Document) -> Result<Vec<Change>>) -> Result<bool> {
    files::edit(path, |text| changed(path, text.unwrap_or_default(), plan))
}

pub fn changed(
    path: &Path,
    text: &str,
    plan: impl FnOnce(&Document) -> Result<Vec<Change>>,
) -> Result<String> {
    let document = Document::parse(path, text)?;
    let mut changes = plan(&document)?;
    changes.retain(|change| {
        change
            .keys
            .iter()
            .try_fold(&document.value, |value, key| value.get(key))
            != change.value.as_ref()
    });
    if changes.is_empty() {
        return Ok(text.into());
    }
    let edit = if document::is_toml(path) {
        edit_toml
    } else {
        edit_json
    };
    edit(text, &changes).ok_or_else(|| {
        Error::file(
            "edit",
            path,
            "a key that should hold an object holds something else",
        )
        .advice("Edit the file by hand.")
    })
}

fn edit_json(text: &str, changes: &[Change]) -> Option<String> {
    let root = CstRootNode::parse(text, &Default::default()).ok()?;
    for change in changes {
        let (key, parents) = change.keys.split_last()?;
        let parent = parents
            .iter()
            .try_fold(root.object_value_or_set(), |object: CstObject, key| {
                object.object_value_or_create(key)
            })?;
        match (parent.get(key), &change.value) {
            (Some(property), Some(value)) => property.set_value(cst_value(value)),
            (Some(property), None) => property.remove(),
            (None, Some(value)) => drop(parent.append(key, cst_value(value))),
            (None, None) => {}
        }
    }
    Some(root.to_string())
}

fn cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(*on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(cst_value).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter()
                .map(|(key, value)| (key.clone(), cst_value(value)))
                .collect(),
        ),
    }
}

fn edit_toml(text: &str, changes: &[Change]) -> Option<String> {
    let mut root: toml_edit::DocumentMut = text.parse().ok()?;
    for change in changes {
        let (key, parents) = change.keys.split_last()?;
        let mut parent: &mut dyn toml_edit::TableLike = root.as_table_mut();
        for key in parents {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            parent = parent
                .entry(key)
                .or_insert(table.into())
                .as_table_like_mut()?;
        }
        match &change.value {
            Some(value) => {
                let item = toml_edit::Item::from(
                    serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new())
                        .ok()?,
                );
                parent.insert(key, item.into_table().map_or_else(|item| item, Into::into))
            }
            None => parent.remove(key),
        };
    }
    // The library writes every line ending as LF.
    let edited = root.to_string();
    Some(if text.contains("\r\n") {
        edited.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edited
    })
}
