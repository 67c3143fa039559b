//! The signed project context that a local 1MCP needs in order to render its templates.

use std::cmp::Ordering;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::id;
use crate::json::{Json, Object};

/// 1MCP's `template-context-capability.json`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capability {
    runtime_scope_id: String,
    secret: String,
}

/// A description of the project, and what it takes to sign it.
pub struct ProjectProof {
    pub session_id: String,
    pub hash: String,
    value: Value,
    capability: Capability,
}

impl ProjectProof {
    /// Prepares a proof for REST. Its session id is derived from the description, so that every
    /// command from one project finds the same instances.
    pub fn new(mut value: Value, capability: Capability) -> Self {
        value["project"]["cwd"] = value["project"]["path"].clone();
        let session_id = format!("rest-{}", &hash(&value)[..16]);
        Self::of_session(session_id, value, capability)
    }

    /// Returns a copy with a new session id. 1MCP lets each id be initialized only once.
    pub fn for_handshake(&self) -> Self {
        Self::of_session(
            format!("stream-{}", id::uuid()),
            self.value.clone(),
            self.capability.clone(),
        )
    }

    fn of_session(session_id: String, mut value: Value, capability: Capability) -> Self {
        value["sessionId"] = json!(session_id);
        Self {
            session_id,
            hash: hash(&value),
            value,
            capability,
        }
    }

    /// Returns the description and its signature, as the `_meta` of a request.
    pub fn meta(&self) -> Object {
        Object::default()
            .with("context", self.value.clone())
            .with("contextProof", self.proof(&id::timestamp()))
    }

    /// Returns the description and its signature, as the query parameters of a GET request.
    pub fn query(&self) -> Vec<(String, String)> {
        self.meta()
            .iter()
            .map(|(key, value)| (key.into(), BASE64.encode(value.as_str())))
            .collect()
    }

    /// Signs the description's hash with the secret that 1MCP shares with local programs.
    fn proof(&self, issued_at: &str) -> Value {
        let scope = &self.capability.runtime_scope_id;
        let key = BASE64.decode(&self.capability.secret).unwrap_or_default();
        let mut mac =
            Hmac::<sha2::Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        let signed = ["1", scope, &self.session_id, &self.hash, issued_at].join("\n");
        mac.update(signed.as_bytes());
        let signature = BASE64.encode(mac.finalize().into_bytes());
        json!({
            "version": 1,
            "runtimeScopeId": scope,
            "sessionId": self.session_id,
            "contextHash": self.hash,
            "issuedAt": issued_at,
            "signature": signature,
        })
    }
}

fn hash(context: &Value) -> String {
    id::sha256_hex(canonical(context).as_str())
}

/// Spells a value as 1MCP does before it hashes it, with the keys in order.
fn canonical(value: &Value) -> Json {
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by(|(a, _), (b, _)| compare_keys(a, b));
            let mut object = Object::default();
            for (key, value) in fields {
                object.set(key, canonical(value));
            }
            object.into()
        }
        Value::Array(items) => Json::array(&items.iter().map(canonical).collect::<Vec<_>>()),
        scalar => Json::of(scalar),
    }
}

/// Orders keys as a JavaScript object does after they were added in sorted order: those that are
/// array indices always come first, by number.
fn compare_keys(a: &str, b: &str) -> Ordering {
    let index = |key: &str| match key.parse::<u32>() {
        Ok(index) if index.to_string() == key => index,
        _ => u32::MAX,
    };
    index(a).cmp(&index(b)).then_with(|| collate(a, b))
}

/// Compares ASCII as JavaScript's `localeCompare` does: punctuation, digits, then letters.
/// Lower case comes first only in a tie.
fn collate(a: &str, b: &str) -> Ordering {
    const PUNCTUATION: &str = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
    let rank = |character: char| {
        PUNCTUATION
            .find(character)
            .unwrap_or(PUNCTUATION.len() + character.to_ascii_lowercase() as usize)
    };
    a.chars()
        .map(rank)
        .cmp(b.chars().map(rank))
        .then_with(|| b.cmp(a))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_as_1mcp_does() {
        let session_id = "rest-0123456789abcdef".to_owned();
        let value = json!({
            "user": { "username": "user" },
            "project": { "path": "/home/user/project", "name": "project" },
            "environment": { "variables": {} },
            "sessionId": session_id,
        });
        let capability = Capability {
            runtime_scope_id: "00000000-0000-4000-8000-000000000000".into(),
            secret: BASE64.encode([0; 32]),
        };
        let proof = ProjectProof {
            session_id,
            hash: hash(&value),
            value,
            capability,
        }
        .proof("2026-01-01T00:00:00.000Z");
        assert_eq!(
            proof["contextHash"],
            "5b0780a174197de6cddc7563091c008196c812396c63787dd346d216ae8f8fe2"
        );
        assert_eq!(
            proof["signature"],
            "h-HE5bHIDi6X1vjlU_wKqg4ghAD_QQ2xC7vzxaMZQ0E"
        );
    }

    #[test]
    fn orders_keys_as_javascript_does() {
        let keys = json!({ "AB": 0, "A_B": 0, "b": 0, "B": 0, "a1": 0, "10": 0, "9": 0 });
        assert_eq!(
            canonical(&keys).as_str(),
            r#"{"9":0,"10":0,"A_B":0,"a1":0,"AB":0,"b":0,"B":0}"#
        );
    }
}
