//! The keys of an entry: which exist, which `serverDefaults` may supply, and which are mistakes.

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
    "scope",
    "connectionTimeout",
    "requestTimeout",
    "timeout",
    "deadline",
    "idleTimeout",
    "cwd",
    "validate",
];

/// The keys that only an entry itself may hold.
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

/// Keys that look like a rule. Ignoring one would leave a tool less restricted than was meant.
const POLICY_KEYS: &[&str] = &["policy", "policies", "allow", "deny", "confirm", "readOnly"];

/// Returns whether toolspan understands `key` in a server's entry.
pub fn is_entry_key(key: &str) -> bool {
    SHARED_KEYS.contains(&key) || OWN_KEYS.contains(&key)
}

/// Finds a key that was meant to have an effect and would have none: a misspelling of a `known`
/// key, or a rule outside the policy. Returns it with an explanation. Any other unknown key passes,
/// since it may belong to another app.
pub fn misplaced_key<'a>(
    fields: &'a Map<String, Value>,
    known: &[&str],
) -> Option<(&'a str, String)> {
    for key in fields.keys().map(String::as_str) {
        if known.contains(&key) {
            continue;
        }
        if let Some(meant) = known.iter().find(|known| text::is_near_miss(key, known)) {
            return Some((key, format!("unknown key `{key}`; did you mean `{meant}`")));
        }
        if POLICY_KEYS.contains(&key) {
            let reason =
                format!("`{key}` has no effect here; rules belong in the top-level `policy`");
            return Some((key, reason));
        }
    }
    None
}

/// Applies [`misplaced_key`] to a server's entry.
pub fn misplaced_entry_key(fields: &Map<String, Value>) -> Option<(&str, String)> {
    misplaced_key(fields, &[SHARED_KEYS, OWN_KEYS].concat())
}

/// Adds `serverDefaults` to an entry. The entry's own value wins, except that two `env` maps are
/// merged and two `envFilter` lists are joined.
pub fn apply_defaults(fields: &mut Map<String, Value>, defaults: &Map<String, Value>) {
    for (key, default) in defaults {
        if !SHARED_KEYS.contains(&key.as_str()) || default.is_null() {
            continue;
        }
        let own = fields.entry(key).or_insert_with(|| default.clone());
        match (key.as_str(), own, default) {
            ("env", Value::Object(own), Value::Object(shared)) => {
                for (name, value) in shared {
                    own.entry(name).or_insert_with(|| value.clone());
                }
            }
            ("envFilter", Value::Array(own), Value::Array(shared)) => {
                own.extend_from_slice(shared);
            }
            _ => {}
        }
    }
}

/// Returns false for `null`, `[]` and `{}`, which configs all use to mean that there is no value.
pub fn is_set(value: &Value) -> bool {
    ![json!(null), json!([]), json!({})].contains(value)
}
