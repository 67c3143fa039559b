//! Catches an argument that a backend would ignore because its key is slightly wrong.
//! Sent as `dry_run`, a tool's `dryRun` is simply off, and the file is written.

use serde_json::Value;

use crate::catalog::schema::Shape;
use crate::text;

pub fn check(value: &Value, shape: &Shape) -> Result<(), String> {
    let Some((path, given, meant)) = first_slip(value, shape) else {
        return Ok(());
    };
    Err(format!(
        "at {}: `{}` is not a parameter. Did you mean `{meant}`?",
        if path.is_empty() { "/" } else { &path },
        text::clip(given, 100)
    ))
}

/// The path of an object, an undeclared key in it, and the absent key that it resembles.
fn first_slip<'v, 's>(value: &'v Value, shape: &Shape<'s>) -> Option<(String, &'v str, &'s str)> {
    let under = |step: &dyn std::fmt::Display, (path, given, meant): (String, _, _)| {
        (format!("/{step}{path}"), given, meant)
    };
    match value {
        _ if shape.says_nothing() => None,
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some(under(&at, first_slip(item, &shape.item(at))?))),
        Value::Object(members) => {
            // In a dictionary, a key one letter away from a declared one is just another key.
            let resembles = if shape.is_map() {
                text::differs_only_in_style
            } else {
                text::is_near_miss_or_padded
            };
            let slip = |given: &'v String| {
                let mut absent = shape
                    .fields()
                    .into_iter()
                    .filter(|field| !members.contains_key(field.name));
                Some((
                    String::new(),
                    given.as_str(),
                    absent.find(|field| resembles(given, field.name))?.name,
                ))
            };
            let own = members
                .keys()
                .filter(|key| shape.declarations(key).is_empty())
                .find_map(slip);
            own.or_else(|| {
                members
                    .iter()
                    .filter(|(_, inner)| inner.is_object() || inner.is_array())
                    .find_map(|(key, inner)| {
                        Some(under(key, first_slip(inner, &shape.property(key))?))
                    })
            })
        }
        _ => None,
    }
}
