//! Which of a caller's variables reach a backend.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use super::project;
use crate::api::{Environment, Error, Result};
use crate::os;

const NETWORK_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// These differ from one command to the next, and would give each its own instance.
const VOLATILE_VARIABLES: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES"];

pub fn current_environment() -> Result<Environment> {
    let cwd = std::env::current_dir().map_err(|error| {
        Error::failed(format!("The working directory is gone: {error}."))
            .advice("Change to another one.")
    })?;
    if cwd.to_str().is_none() {
        return Err(
            Error::failed("The working directory's name is not valid Unicode.")
                .advice("Change to another one."),
        );
    }
    Ok(Environment {
        project: Some(project::root(&cwd).into()),
        cwd,
        variables: own_variables(),
        client: None,
    })
}

pub fn own_variables() -> BTreeMap<String, String> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| !VOLATILE_VARIABLES.contains(&name.as_str()))
        .collect()
}

/// The base environment with the proxy and CA settings. It is no part of an instance's identity:
/// MCP clients strip much of it, and must still share backends with the shell.
pub fn ambient(env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_ambient = |name: &str| {
        os::BASE_VARIABLES
            .iter()
            .chain(NETWORK_VARIABLES)
            .any(|known| known.eq_ignore_ascii_case(name))
    };
    env.iter()
        .filter(|(name, _)| is_ambient(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// A leading `!` denies and wins. With only denials, the rest pass.
pub fn passes_filter(filter: &[String], name: &str) -> bool {
    let matches = |pattern: &str| WildMatch::new(pattern).matches(name);
    let mut allowed = filter
        .iter()
        .filter(|rule| !rule.starts_with('!'))
        .peekable();
    !filter
        .iter()
        .filter_map(|rule| rule.strip_prefix('!'))
        .any(matches)
        && (allowed.peek().is_none() || allowed.any(|rule| matches(rule)))
}
