//! The rows in which 1MCP lists tools.

use crate::json::{Json, Object};

pub fn rows_of(page: &Object) -> impl Iterator<Item = Object> + use<> {
    let rows = page.get("tools").and_then(Json::items).unwrap_or_default();
    rows.into_iter().filter_map(|row| row.object())
}

/// Makes a tool definition of a row. Its routes differ in the key that holds the name.
pub fn definition_of(row: &Object, name_key: &str) -> Json {
    let mut definition =
        Object::default().with("name", row.get(name_key).cloned().unwrap_or(Json::NULL));
    for key in ["description", "inputSchema", "outputSchema", "annotations"] {
        if let Some(value) = row.get(key) {
            definition.set(key, value.clone());
        }
    }
    definition.into()
}
