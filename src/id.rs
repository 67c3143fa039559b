//! Digests and random names.

use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Makes a short name for a socket, a lock or a file from its parts.
///
/// The name is the same in every build, because other processes and later releases must find it.
pub fn stable_name(parts: &[&[u8]]) -> String {
    let mut name = sha256_hex(parts.join(&0));
    name.truncate(16);
    name
}

/// A quick hash for noticing that a value has changed.
/// It is unseeded, so that replicas agree on it.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = twox_hash::XxHash64::default();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Unguessable characters of five bits each, without the letters that read like digits.
pub fn random(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
    bytes
        .iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte & 31)]))
        .collect()
}

/// A random UUID, of version 4.
pub fn uuid() -> String {
    let hex = sha256_hex(random(32));
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..30]
    )
}

/// The current time as RFC 3339 in UTC.
pub fn timestamp() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}
