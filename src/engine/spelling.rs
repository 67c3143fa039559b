//! Catches an argument that a backend would ignore because its key is misspelled. If `dryRun` is
//! sent as `dry_run`, for example, the tool sees no such option and writes the file.

use std::fmt::Display;

use crate::catalog::schema::Shape;
use crate::json::Raw;
use crate::text;

/// A key that the schema does not declare, and that resembles a declared key which was not given.
struct Typo {
    /// The path of the object that holds it.
    path: String,
    given: String,
    meant: String,
}

impl Typo {
    /// Puts a key or an index in front of the path.
    fn under(mut self, step: impl Display) -> Self {
        self.path = format!("/{step}{}", self.path);
        self
    }
}

/// Checks the keys of a value at every depth. The error says which key is misspelled, and where.
pub fn check(value: Raw, shape: &Shape) -> Result<(), String> {
    let Some(Typo { path, given, meant }) = first_typo(value, shape) else {
        return Ok(());
    };
    let place = if path.is_empty() { "/" } else { &path };
    Err(format!(
        "at {place}: `{}` is not a parameter. Did you mean `{meant}`?",
        text::clip(&given, 100)
    ))
}

fn first_typo(value: Raw, shape: &Shape) -> Option<Typo> {
    if shape.says_nothing() {
        return None;
    }
    if let Some(typo) = own_typo(value, shape) {
        return Some(typo);
    }
    for (at, item) in value.items().enumerate() {
        if item.is_container()
            && let Some(typo) = first_typo(item, &shape.item(at))
        {
            return Some(typo.under(at));
        }
    }
    for (key, inner) in value.members() {
        if inner.is_container()
            && let Some(typo) = first_typo(inner, &shape.property(&key))
        {
            return Some(typo.under(key));
        }
    }
    None
}

/// Looks for a typo among an object's own keys.
fn own_typo(object: Raw, shape: &Shape) -> Option<Typo> {
    let mut undeclared = object
        .members()
        .map(|(key, _)| key)
        .filter(|key| shape.declarations(key).is_empty())
        .peekable();
    // Usually every key is declared, and there is nothing more to do.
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
        Some(Typo {
            path: String::new(),
            given: given.into(),
            meant: meant.name.into(),
        })
    })
}
