//! Catches an argument that a backend would ignore because its key is slightly wrong.
//! Sent as `dry_run`, a tool's `dryRun` is simply off, and the file is written.

use crate::catalog::schema::Shape;
use crate::json::Raw;
use crate::text;

/// An undeclared key that resembles a declared one which is absent.
struct Slip {
    /// The path of the object that holds it.
    path: String,
    given: String,
    meant: String,
}

/// The error says which key is misspelled, and where.
pub fn check(value: Raw, shape: &Shape) -> Result<(), String> {
    let Some(Slip { path, given, meant }) = first_slip(value, shape) else {
        return Ok(());
    };
    let place = if path.is_empty() { "/" } else { &path };
    Err(format!(
        "at {place}: `{}` is not a parameter. Did you mean `{meant}`?",
        text::clip(&given, 100)
    ))
}

fn first_slip(value: Raw, shape: &Shape) -> Option<Slip> {
    if shape.says_nothing() {
        return None;
    }
    if let Some(slip) = own_slip(value, shape) {
        return Some(slip);
    }
    for (at, item) in value.items().enumerate() {
        if item.is_container()
            && let Some(slip) = first_slip(item, &shape.item(at))
        {
            return Some(Slip {
                path: format!("/{at}{}", slip.path),
                ..slip
            });
        }
    }
    for (key, inner) in value.members() {
        if inner.is_container()
            && let Some(slip) = first_slip(inner, &shape.property(&key))
        {
            return Some(Slip {
                path: format!("/{key}{}", slip.path),
                ..slip
            });
        }
    }
    None
}

/// Looks for a slip among an object's own keys.
fn own_slip(object: Raw, shape: &Shape) -> Option<Slip> {
    let mut undeclared = object
        .members()
        .map(|(key, _)| key)
        .filter(|key| shape.declarations(key).is_empty())
        .peekable();
    undeclared.peek()?;
    let mut absent = shape.fields();
    for (key, _) in object.members() {
        absent.retain(|field| field.name != key);
    }
    // In a dictionary, a key that is one letter away from a declared one is just another key.
    let resembles = if shape.is_map() {
        text::differs_only_in_style
    } else {
        text::is_near_miss_or_padded
    };
    undeclared.find_map(|given| {
        let meant = absent.iter().find(|field| resembles(&given, field.name))?;
        Some(Slip {
            path: String::new(),
            given: given.into(),
            meant: meant.name.into(),
        })
    })
}
