//! Answers questions about a JSON Schema without caring how it was put together.

use serde_json::{Map, Value};

/// Everything that a schema may say about one value: its own keywords, and those that `$ref`,
/// `allOf`, `anyOf` and `oneOf` bring in.
#[derive(Clone)]
pub struct Shape<'a> {
    root: &'a Value,
    parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy)]
struct Part<'a> {
    keywords: &'a Map<String, Value>,
    /// Whether it holds for every value, as opposed to being one choice among several.
    always_applies: bool,
}

pub struct Field<'a> {
    pub name: &'a str,
    pub is_required: bool,
}

/// Bounds the work on schemas that refer to themselves or fan out.
const MOST_PARTS: usize = 64;

/// Follows a reference within the same document. Nothing is ever fetched.
pub fn referent<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Returns a keyword's value as a list. A single value counts as a list of one.
pub fn one_or_many(value: Option<&Value>) -> &[Value] {
    value.map_or(&[], |value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    })
}

impl<'a> Shape<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::within(root, [root])
    }

    pub fn within(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut shape = Self {
            root,
            parts: Vec::new(),
        };
        schemas
            .into_iter()
            .for_each(|schema| shape.gather(schema, true));
        shape
    }

    fn gather(&mut self, schema: &'a Value, always_applies: bool) {
        let Some(keywords) = schema.as_object() else {
            return;
        };
        if self.parts.len() >= MOST_PARTS
            || self
                .parts
                .iter()
                .any(|part| std::ptr::eq(part.keywords, keywords))
        {
            return;
        }
        self.parts.push(Part {
            keywords,
            always_applies,
        });
        let referent = keywords
            .get("$ref")
            .and_then(|reference| referent(self.root, reference));
        for inner in referent
            .into_iter()
            .chain(one_or_many(keywords.get("allOf")))
        {
            self.gather(inner, always_applies);
        }
        for choice in ["anyOf", "oneOf", "then", "else"]
            .into_iter()
            .flat_map(|keyword| one_or_many(keywords.get(keyword)))
        {
            self.gather(choice, false);
        }
    }

    pub fn keyword(&self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts
            .iter()
            .filter_map(move |part| part.keywords.get(name))
    }

    pub fn description(&self) -> Option<&'a str> {
        self.keyword("description")
            .find_map(Value::as_str)
            .filter(|text| !text.trim().is_empty())
    }

    /// Returns the types that the value may have. An empty list means any type.
    pub fn types(&self) -> Vec<&'a str> {
        let mut types: Vec<_> = self
            .keyword("type")
            .flat_map(|types| one_or_many(Some(types)))
            .filter_map(Value::as_str)
            .collect();
        types.extend(
            self.keyword("enum")
                .flat_map(|values| one_or_many(Some(values)))
                .chain(self.keyword("const"))
                .map(|value| -> &str { type_of(value) }),
        );
        if types.is_empty() {
            types.extend(
                self.keyword("properties")
                    .map(|_| "object")
                    .chain(self.keyword("items").map(|_| "array")),
            );
        }
        types
    }

    pub fn takes_text(&self) -> bool {
        let types = self.types();
        types.is_empty() || types.contains(&"string")
    }

    /// Returns the declared properties in order, then any that are only required.
    pub fn fields(&self) -> Vec<Field<'a>> {
        let certain = self.parts.iter().filter(|part| part.always_applies);
        let required: Vec<_> = certain
            .flat_map(|part| one_or_many(part.keywords.get("required")))
            .filter_map(Value::as_str)
            .collect();
        let declared = self
            .keyword("properties")
            .filter_map(Value::as_object)
            .flat_map(Map::keys)
            .map(String::as_str);
        let mut seen = std::collections::HashSet::new();
        let names = declared
            .chain(required.iter().copied())
            .filter(|name| seen.insert(*name));
        names
            .map(|name| Field {
                name,
                is_required: required.contains(&name),
            })
            .collect()
    }

    /// Returns the schemas that the property `name` is declared with.
    pub fn declarations(&self, name: &str) -> Vec<&'a Value> {
        self.keyword("properties")
            .filter_map(|properties| properties.get(name))
            .collect()
    }

    pub fn property(&self, name: &str) -> Self {
        match self.declarations(name) {
            declared if declared.is_empty() => {
                Self::within(self.root, self.keyword("additionalProperties"))
            }
            declared => Self::within(self.root, declared),
        }
    }

    pub fn item(&self, index: usize) -> Self {
        let at = |items: &'a Value| {
            if items.is_array() {
                items.get(index)
            } else {
                Some(items)
            }
        };
        match self.keyword("prefixItems").find_map(at) {
            Some(schema) => Self::within(self.root, [schema]),
            None => Self::within(self.root, self.keyword("items").filter_map(at)),
        }
    }

    /// Whether the schema says what undeclared keys hold, as one for a dictionary does.
    pub fn is_map(&self) -> bool {
        let says_something = |schema: &Value| {
            schema
                .as_object()
                .is_some_and(|keywords| !keywords.is_empty())
        };
        self.keyword("additionalProperties")
            .chain(self.keyword("patternProperties"))
            .any(says_something)
    }

    pub fn says_nothing(&self) -> bool {
        self.parts.is_empty()
    }

    /// Returns every property at any depth, with a path such as `edits[].oldText`.
    pub fn nested_fields(&self) -> Vec<(String, Self)> {
        let mut found = Vec::new();
        self.collect_fields("", &mut Vec::new(), &mut found);
        found
    }

    fn collect_fields(
        &self,
        path: &str,
        above: &mut Vec<&'a Value>,
        found: &mut Vec<(String, Self)>,
    ) {
        let Some(own) = self
            .keyword("properties")
            .chain(self.keyword("items"))
            .next()
        else {
            return;
        };
        if above.len() >= 12
            || found.len() >= 1000
            || above.iter().any(|seen| std::ptr::eq(*seen, own))
        {
            return;
        }
        above.push(own);
        for field in self.fields() {
            let path = if path.is_empty() {
                field.name.into()
            } else {
                format!("{path}.{}", field.name)
            };
            let shape = self.property(field.name);
            found.push((path.clone(), shape.clone()));
            shape.collect_fields(&path, above, found);
        }
        self.item(0)
            .collect_fields(&format!("{path}[]"), above, found);
        above.pop();
    }
}
