//! Bearer tokens for the HTTP face. Only their digests are stored.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Paths;
use super::store::Stored;
use crate::api::Restriction;
use crate::id;

#[derive(Default, Serialize, Deserialize)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

/// One issued token. An unknown key is refused, since it may be a misspelled restriction.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub sha256: String,
    pub admin: bool,
    #[serde(rename = "scope")]
    pub restriction: Restriction,
    pub created_at: String,
}

impl Stored for Tokens {
    fn path(paths: &Paths) -> PathBuf {
        paths.beside_config("tokens.json")
    }
}

impl Token {
    /// Makes a token, and returns it with its secret. The secret has 200 random bits, so its digest
    /// needs no slow hash.
    pub fn generate(name: &str, admin: bool, restriction: Restriction) -> (Self, String) {
        let secret = format!("tsp_{}", id::random(40));
        let token = Self {
            name: name.into(),
            sha256: digest(&secret),
            admin,
            restriction,
            created_at: id::timestamp(),
        };
        (token, secret)
    }
}

pub fn digest(secret: &str) -> String {
    id::sha256_hex(secret)
}
