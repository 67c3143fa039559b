//! The shape of a JSON value in a few words, which is enough to write a filter for it.

use crate::json::Json;
use crate::text;

const MOST_KEYS: usize = 12;

/// Such as `{total: number, rows: [500 × {id: number, name: string}]}`. A list is described by its first item.
pub fn of(value: &Json) -> String {
    text::clip(&outline(value, 4), 500).into()
}

fn outline(value: &Json, levels: usize) -> String {
    match value.as_str().as_bytes()[0] {
        b'{' | b'[' if levels == 0 => "…".into(),
        b'{' => {
            let object = value.object().unwrap_or_default();
            let shown = object.iter().take(MOST_KEYS).map(|(key, inner)| {
                format!("{}: {}", text::clip(&key, 40), outline(inner, levels - 1))
            });
            let more = object
                .iter()
                .len()
                .checked_sub(MOST_KEYS)
                .filter(|more| *more > 0)
                .map(|more| format!("…{more} more"));
            format!("{{{}}}", shown.chain(more).collect::<Vec<_>>().join(", "))
        }
        b'[' => {
            let items = value.items().unwrap_or_default();
            items.first().map_or_else(
                || "[]".into(),
                |first| format!("[{} × {}]", items.len(), outline(first, levels - 1)),
            )
        }
        b'"' => "string".into(),
        b't' | b'f' => "boolean".into(),
        b'n' => "null".into(),
        _ => "number".into(),
    }
}
