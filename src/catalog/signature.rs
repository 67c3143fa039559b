//! A schema as one short line in the style of TypeScript. `…` marks whatever is left out.

use serde_json::Value;

use super::schema::{Shape, one_or_many, referent};
use crate::text;

const MOST_ENUM_VALUES: usize = 30;
const MOST_DEPTH: usize = 12;
/// Past this many fields only the required ones are opened, and past four times as many none.
const FIELD_BUDGET: usize = 300;

/// Such as `move(from: string, to: string, force?: boolean = false)`.
pub fn of_tool(name: &str, schema: &Value) -> String {
    let whole = of_schema(schema, schema);
    let shape = Shape::of(schema);
    let is_choice = shape
        .keyword("anyOf")
        .chain(shape.keyword("oneOf"))
        .next()
        .is_some();
    match whole
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
    {
        Some(fields) if !is_choice => format!("{name}({fields})"),
        _ if shape.fields().is_empty() && !is_choice => format!("{name}()"),
        _ => format!("{name}({whole})"),
    }
}

/// `schema` is `root` or a part of it.
pub fn of_schema(root: &Value, schema: &Value) -> String {
    Writer {
        root,
        open: Vec::new(),
        fields_written: 0,
    }
    .choices(schema)
    .join("|")
}

struct Writer<'a> {
    root: &'a Value,
    /// The schemas being written, outermost first. Meeting one again is recursion.
    open: Vec<&'a Value>,
    fields_written: usize,
}

impl<'a> Writer<'a> {
    /// The alternatives that a value may be.
    fn choices(&mut self, schema: &'a Value) -> Vec<String> {
        self.fields_written += usize::from(schema.get("$ref").is_some());
        let is_spent = self.open.len() >= MOST_DEPTH * 2 || self.fields_written > FIELD_BUDGET * 4;
        if is_spent || self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            return vec!["…".into()];
        }
        self.open.push(schema);
        let mut choices = self.own_choices(schema);
        self.open.pop();
        if schema["nullable"] == true {
            choices.push("null".into());
        }
        let mut seen = std::collections::HashSet::new();
        choices.retain(|choice| seen.insert(choice.clone()));
        choices
    }

    fn own_choices(&mut self, schema: &'a Value) -> Vec<String> {
        if let Some(value) = schema.get("const") {
            return vec![literal(value)];
        }
        if let Some(values) = schema["enum"]
            .as_array()
            .filter(|values| !values.is_empty())
        {
            let left_out = (values.len() > MOST_ENUM_VALUES)
                .then(|| format!("…{} more", values.len() - MOST_ENUM_VALUES));
            return values
                .iter()
                .take(MOST_ENUM_VALUES)
                .map(literal)
                .chain(left_out)
                .collect();
        }
        let alternatives: Vec<_> = ["anyOf", "oneOf"]
            .into_iter()
            .flat_map(|keyword| one_or_many(schema.get(keyword)))
            .collect();
        let has_fields = schema["properties"]
            .as_object()
            .is_some_and(|fields| !fields.is_empty());
        if !alternatives.is_empty() {
            let choices: Vec<_> = alternatives
                .into_iter()
                .flat_map(|choice| self.choices(choice))
                .collect();
            return match has_fields {
                true => vec![format!("{}&({})", self.object(schema), choices.join("|"))],
                false => choices,
            };
        }
        match (schema.get("$ref"), one_or_many(schema.get("allOf"))) {
            _ if has_fields => {}
            (Some(reference), _) => {
                return referent(self.root, reference)
                    .map_or_else(|| vec!["…".into()], |target| self.choices(target));
            }
            (_, [only]) => return self.choices(only),
            _ => {}
        }
        let mut types = Shape::within(self.root, [schema]).types();
        types.dedup();
        if types.is_empty() {
            types.push(if schema["required"].is_array() {
                "object"
            } else if *schema == false {
                "never"
            } else {
                "any"
            });
        }
        let write = |kind: &str| match (kind, schema["format"].as_str()) {
            ("object", _) => self.object(schema),
            ("array", _) => self.array(schema),
            ("string", Some(format)) => format!("string<{}>", text::clip(format, 20)),
            _ => text::clip(kind, 40).into(),
        };
        types.into_iter().map(write).collect()
    }

    fn array(&mut self, schema: &'a Value) -> String {
        let items = schema.get("prefixItems").or(schema.get("items"));
        if let Some(Value::Array(places)) = items {
            return format!(
                "[{}]",
                places
                    .iter()
                    .map(|place| self.choices(place).join("|"))
                    .collect::<Vec<_>>()
                    .join(", ")
            );
        }
        match items
            .map_or_else(|| vec!["any".into()], |items| self.choices(items))
            .as_slice()
        {
            [only] => format!("{only}[]"),
            choices => format!("({})[]", choices.join("|")),
        }
    }

    fn object(&mut self, schema: &'a Value) -> String {
        let shape = Shape::within(self.root, [schema]);
        let is_outermost = self.open.len() == 1;
        let (mut fields, mut left_out) = (Vec::new(), 0);
        for field in shape.fields() {
            self.fields_written += 1;
            if !field.is_required && !is_outermost && self.fields_written > FIELD_BUDGET {
                left_out += 1;
                continue;
            }
            let declared = shape.declarations(field.name).into_iter().next();
            fields.push(self.field(field.name, field.is_required, declared));
        }
        if left_out > 0 {
            fields.push(format!("…{left_out} more"));
        }
        if let Some(rest) = shape
            .keyword("additionalProperties")
            .next()
            .filter(|_| shape.is_map())
        {
            fields.push(format!("[key]: {}", self.choices(rest).join("|")));
        }
        if fields.is_empty() {
            "object".into()
        } else {
            format!("{{{}}}", fields.join(", "))
        }
    }

    fn field(&mut self, name: &str, is_required: bool, schema: Option<&'a Value>) -> String {
        let mut choices = schema.map_or_else(|| vec!["any".into()], |schema| self.choices(schema));
        let default = schema.and_then(|schema| schema.get("default"));
        // Python's `x: T | None = None` says no more than that x is optional.
        if !is_required && default.is_some_and(Value::is_null) && choices.len() > 1 {
            choices.retain(|choice| choice != "null");
        }
        let is_plain = !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-$.".contains(c));
        let name = if is_plain {
            name.into()
        } else {
            Value::from(name).to_string()
        };
        let default = default
            .filter(|value| !value.is_null())
            .map(|value| format!(" = {}", literal(value)));
        format!(
            "{name}{}: {}{}",
            if is_required { "" } else { "?" },
            choices.join("|"),
            default.unwrap_or_default()
        )
    }
}

/// Single quotes need no escape inside JSON or TOON.
fn literal(value: &Value) -> String {
    match value {
        Value::String(text) if !text.contains(|c: char| c.is_control() || "'\\".contains(c)) => {
            format!("'{}'", text::clip(text, 80))
        }
        other => text::clip(&other.to_string(), 80).into(),
    }
}
