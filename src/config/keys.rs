//! The keys of an entry: which exist, which `serverDefaults` may supply, and which are slips.

use serde_json::{Map, Value, json};

use crate::text;

/// The keys that `serverDefaults` may hold.
const SHARED_KEYS: &[&str] = &[
    "env",
    "inheritParentEnv",
    "envFilter",
    "headers",
    "oauth",
    "protocol",
    "connectionTimeout",
    "requestTimeout",
    "timeout",
    "deadline",
    "idleTimeout",
    "cwd",
    "validate",
];

const OWN_KEYS: &[&str] = &[
    "type",
    "command",
    "args",
    "envFile",
    "stderr",
    "url",
    "tags",
    "disabled",
    "disabledTools",
    "enabledTools",
    "readOnlyTools",
    "toolDescriptionOverrides",
    "instructionOverride",
    "template",
];

pub fn is_entry_key(key: &str) -> bool {
    SHARED_KEYS.contains(&key) || OWN_KEYS.contains(&key)
}

/// A key that was meant to do something and would not, with the reason. Other clients' keys pass.
pub fn misplaced_key<'a>(
    fields: &'a Map<String, Value>,
    known: &[&str],
) -> Option<(&'a str, String)> {
    fields
        .keys()
        .filter(|key| !known.contains(&key.as_str()))
        .find_map(|key| {
            let reason = match known.iter().find(|known| text::is_near_miss(key, known)) {
                Some(meant) => format!("unknown key `{key}`; did you mean `{meant}`"),
                None if ["policy", "policies", "allow", "deny", "confirm", "readOnly"]
                    .contains(&key.as_str()) =>
                {
                    format!("`{key}` has no effect here; rules belong in the top-level `policy`")
                }
                None => return None,
            };
            Some((key.as_str(), reason))
        })
}

pub fn misplaced_entry_key(fields: &Map<String, Value>) -> Option<(&str, String)> {
    misplaced_key(fields, &[SHARED_KEYS, OWN_KEYS].concat())
}

/// An entry's value replaces a default, except that `env` maps merge and `envFilter` lists unite.
pub fn apply_defaults(fields: &mut Map<String, Value>, defaults: &Map<String, Value>) {
    for (key, default) in defaults
        .iter()
        .filter(|(key, value)| SHARED_KEYS.contains(&key.as_str()) && !value.is_null())
    {
        match (
            key.as_str(),
            fields.entry(key).or_insert_with(|| default.clone()),
            default,
        ) {
            ("env", Value::Object(own), Value::Object(shared)) => {
                for (name, value) in shared {
                    own.entry(name).or_insert_with(|| value.clone());
                }
            }
            ("envFilter", Value::Array(own), Value::Array(shared)) => {
                own.extend(shared.iter().cloned())
            }
            _ => {}
        }
    }
}

/// False for each of the ways in which configs spell absence.
pub fn is_set(value: &Value) -> bool {
    ![json!(null), json!([]), json!({})].contains(value)
}
