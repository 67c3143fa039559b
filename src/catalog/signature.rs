//! Writes a JSON Schema as one short line in the style of TypeScript. `…` marks whatever is left
//! out.

use std::collections::HashSet;

use serde_json::Value;

use super::schema::{Shape, one_or_many, referent};
use crate::text;

const MAX_ENUM_VALUES: usize = 30;
/// How deep schemas may nest. A level of data often takes two, since a `$ref` counts as one.
const MAX_DEPTH: usize = 24;
/// After this many fields, nested objects show only their required fields.
const SOFT_FIELD_LIMIT: usize = 300;
/// After this many fields, every further type is written as `…`.
const HARD_FIELD_LIMIT: usize = 4 * SOFT_FIELD_LIMIT;

/// Writes a tool's signature, such as `move(from: string, to: string, force?: boolean = false)`.
pub fn of_tool(name: &str, schema: &Value) -> String {
    let whole = of_schema(schema, schema);
    let shape = Shape::of(schema);
    let is_union =
        shape.keyword("anyOf").next().is_some() || shape.keyword("oneOf").next().is_some();
    // The fields of a single object become the parameters, without their braces.
    if !is_union {
        if let Some(rest) = whole.strip_prefix('{')
            && let Some(fields) = rest.strip_suffix('}')
        {
            return format!("{name}({fields})");
        }
        if shape.fields().is_empty() {
            return format!("{name}()");
        }
    }
    format!("{name}({whole})")
}

/// Writes `schema` as a type. It is `root` or a part of it, and its `$ref`s are looked up there.
pub fn of_schema(root: &Value, schema: &Value) -> String {
    let mut writer = Writer {
        root,
        open: Vec::new(),
        fields_written: 0,
    };
    writer.union(schema)
}

struct Writer<'a> {
    root: &'a Value,
    /// The schemas that are being written, outermost first. Meeting one of them again means that
    /// the schema is recursive.
    open: Vec<&'a Value>,
    /// Each `$ref` counts as a field too, so that a web of references cannot take forever.
    fields_written: usize,
}

impl<'a> Writer<'a> {
    /// Writes a schema's alternatives as `a|b`.
    fn union(&mut self, schema: &'a Value) -> String {
        self.choices(schema).join("|")
    }

    /// Writes each type that a value of `schema` may have, without repeats. It gives `…` for a
    /// schema that is recursive or beyond the limits.
    fn choices(&mut self, schema: &'a Value) -> Vec<String> {
        if schema.get("$ref").is_some() {
            self.fields_written += 1;
        }
        let is_too_large = self.open.len() >= MAX_DEPTH || self.fields_written > HARD_FIELD_LIMIT;
        if is_too_large || self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            return vec!["…".into()];
        }
        self.open.push(schema);
        let mut choices = self.own_choices(schema);
        self.open.pop();
        if schema["nullable"] == true {
            choices.push("null".into());
        }
        let mut seen = HashSet::new();
        choices.retain(|choice| seen.insert(choice.clone()));
        choices
    }

    /// Like [`Self::choices`], for a schema that may be missing and then allows anything.
    fn choices_or_any(&mut self, schema: Option<&'a Value>) -> Vec<String> {
        match schema {
            Some(schema) => self.choices(schema),
            None => vec!["any".into()],
        }
    }

    /// Writes a schema by the most specific keyword that it has.
    fn own_choices(&mut self, schema: &'a Value) -> Vec<String> {
        if let Some(value) = schema.get("const") {
            return vec![literal(value)];
        }
        if let Some(values) = schema["enum"].as_array()
            && !values.is_empty()
        {
            return enum_choices(values);
        }
        let has_fields = schema["properties"]
            .as_object()
            .is_some_and(|fields| !fields.is_empty());
        let any_of = one_or_many(schema.get("anyOf"));
        let one_of = one_or_many(schema.get("oneOf"));
        if !any_of.is_empty() || !one_of.is_empty() {
            let mut choices = Vec::new();
            for alternative in any_of.iter().chain(one_of) {
                choices.extend(self.choices(alternative));
            }
            if has_fields {
                return vec![format!("{}&({})", self.object(schema), choices.join("|"))];
            }
            return choices;
        }
        // A schema that only points to another is written as that one.
        if !has_fields {
            if let Some(reference) = schema.get("$ref") {
                return match referent(self.root, reference) {
                    Some(target) => self.choices(target),
                    None => vec!["…".into()],
                };
            }
            if let [only] = one_or_many(schema.get("allOf")) {
                return self.choices(only);
            }
        }
        let mut types = Shape::within(self.root, [schema]).types();
        types.dedup();
        if types.is_empty() {
            types.push(implied_type(schema));
        }
        types
            .into_iter()
            .map(|kind| self.of_type(kind, schema))
            .collect()
    }

    /// Writes `schema` as one of its types, such as `object` or `string`.
    fn of_type(&mut self, kind: &str, schema: &'a Value) -> String {
        match (kind, schema["format"].as_str()) {
            ("object", _) => self.object(schema),
            ("array", _) => self.array(schema),
            ("string", Some(format)) => format!("string<{}>", text::clip(format, 20)),
            _ => text::clip(kind, 40).into(),
        }
    }

    /// Writes a list as `a[]`, or a tuple as `[a, b]`.
    fn array(&mut self, schema: &'a Value) -> String {
        let items = schema.get("prefixItems").or(schema.get("items"));
        if let Some(Value::Array(places)) = items {
            let places: Vec<_> = places.iter().map(|place| self.union(place)).collect();
            return format!("[{}]", places.join(", "));
        }
        match self.choices_or_any(items).as_slice() {
            [only] => format!("{only}[]"),
            choices => format!("({})[]", choices.join("|")),
        }
    }

    /// Writes an object's fields in braces, or just `object` if it declares none.
    fn object(&mut self, schema: &'a Value) -> String {
        let shape = Shape::within(self.root, [schema]);
        let is_outermost = self.open.len() == 1;
        let mut fields = Vec::new();
        let mut left_out = 0;
        for field in shape.fields() {
            self.fields_written += 1;
            if !field.is_required && !is_outermost && self.fields_written > SOFT_FIELD_LIMIT {
                left_out += 1;
                continue;
            }
            let declared = shape.declarations(field.name).first().copied();
            fields.push(self.field(field.name, field.is_required, declared));
        }
        if left_out > 0 {
            fields.push(format!("…{left_out} more"));
        }
        if let Some(values) = shape.keyword("additionalProperties").next()
            && shape.is_map()
        {
            fields.push(format!("[key]: {}", self.union(values)));
        }
        if fields.is_empty() {
            "object".into()
        } else {
            format!("{{{}}}", fields.join(", "))
        }
    }

    /// Writes one field, such as `force?: boolean = false`.
    fn field(&mut self, name: &str, is_required: bool, schema: Option<&'a Value>) -> String {
        let mut choices = self.choices_or_any(schema);
        let default = schema.and_then(|schema| schema.get("default"));
        // Python's `x: T | None = None` says no more than that x is optional.
        if !is_required && default.is_some_and(Value::is_null) && choices.len() > 1 {
            choices.retain(|choice| choice != "null");
        }
        let mark = if is_required { "" } else { "?" };
        let mut field = format!("{}{mark}: {}", field_name(name), choices.join("|"));
        if let Some(default) = default
            && !default.is_null()
        {
            field += &format!(" = {}", literal(default));
        }
        field
    }
}

/// Writes the first values of an enum, and counts the rest.
fn enum_choices(values: &[Value]) -> Vec<String> {
    let mut choices: Vec<_> = values.iter().take(MAX_ENUM_VALUES).map(literal).collect();
    if values.len() > MAX_ENUM_VALUES {
        choices.push(format!("…{} more", values.len() - MAX_ENUM_VALUES));
    }
    choices
}

/// Returns the type of a schema that states none.
fn implied_type(schema: &Value) -> &'static str {
    if schema["required"].is_array() {
        "object"
    } else if *schema == false {
        "never"
    } else {
        "any"
    }
}

/// Quotes a field's name if it has characters that could be mistaken for syntax.
fn field_name(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-$.".contains(c);
    if !name.is_empty() && name.chars().all(is_plain) {
        name.into()
    } else {
        Value::from(name).to_string()
    }
}

/// Writes a value, cut to 80 characters. A string gets single quotes where possible, since those
/// need no escape when the signature is itself inside JSON or TOON.
fn literal(value: &Value) -> String {
    match value {
        Value::String(text) if !text.contains(|c: char| c.is_control() || "'\\".contains(c)) => {
            format!("'{}'", text::clip(text, 80))
        }
        other => text::clip(&other.to_string(), 80).into(),
    }
}
