//! Chooses a new server's scope, from what is known of servers like it.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::api::Scope;

/// The option that gives each instance of a browser server a profile of its own.
pub const ISOLATED: &str = "--isolated";

/// Words in a command line, and what suits a server with one of them.
/// The first row that fits counts.
const KNOWN: &[(&[&str], Choice)] = &[
    (
        &["--user-data-dir", "--userdatadir"],
        Choice::new(Scope::User, "its browser profile can be open only once"),
    ),
    (
        &[
            "--cdp-endpoint",
            "--extension",
            "--browser-url",
            "--browserurl",
            "--wsendpoint",
            "--autoconnect",
        ],
        Choice::new(Scope::Session, "each agent needs a tab of its own"),
    ),
    (
        &["@playwright/mcp", "playwright-mcp", "chrome-devtools-mcp"],
        Choice {
            option: Some(ISOLATED),
            ..OWN_BROWSER
        },
    ),
    (
        &[
            "playwright",
            "puppeteer",
            "selenium",
            "browser-use",
            "stagehand",
            "browserbase",
        ],
        OWN_BROWSER,
    ),
    (
        &["sequential-thinking", "desktop-commander"],
        Choice::new(
            Scope::Session,
            "it remembers one agent's work between calls",
        ),
    ),
    (
        &["duckdb", "motherduck"],
        Choice::new(Scope::User, "its database can be open in only one process"),
    ),
    (
        &["server-memory"],
        Choice::new(Scope::User, "it keeps one file for all projects"),
    ),
];

const OWN_BROWSER: Choice = Choice::new(Scope::Session, "each agent needs a browser of its own");

/// A scope, and the reason for it.
#[derive(Clone, Copy)]
pub struct Choice {
    scope: Scope,
    reason: &'static str,
    /// What must be added to the command, so that several instances can run side by side.
    option: Option<&'static str>,
}

impl Choice {
    pub const DEFAULT: Self = Self::new(Scope::Project, "the default");
    pub const WITHOUT_PROJECTS: Self = Self::new(Scope::User, "its client has no projects");

    const fn new(scope: Scope, reason: &'static str) -> Self {
        Self {
            scope,
            reason,
            option: None,
        }
    }

    /// Chooses for an entry. `fallback` is for a server of which nothing is known.
    pub fn of(fields: &Map<String, Value>, fallback: Self) -> Self {
        let given = fields.get("scope").cloned().map(serde_json::from_value);
        if let Some(Ok(scope)) = given {
            return Self::new(scope, "as given");
        }
        let template = fields.get("template").unwrap_or(&Value::Null);
        if template["perClient"] == true || template["shareable"] == false {
            return Self::new(Scope::Session, "its template says so");
        }
        let words = command_line(fields);
        let known = KNOWN.iter().find(|(names, _)| {
            words
                .iter()
                .any(|word| names.iter().any(|name| mentions(word, name)))
        });
        let mut choice = known.map_or(fallback, |(_, choice)| *choice);
        let follows_project = |word: &&str| {
            word.contains("workspaceFolder")
                || word.contains("{{")
                || (known.is_some() && word.starts_with('.'))
        };
        if choice.scope == Scope::User && words.iter().any(follows_project) {
            return Self::new(Scope::Project, "its arguments depend on the project");
        }
        // After a shell's script, a further argument would not reach the server.
        if words
            .iter()
            .any(|word| Some(*word) == choice.option || *word == "-c")
        {
            choice.option = None;
        }
        choice
    }

    /// Writes it into an entry. The default scope is left out.
    pub fn apply(self, fields: &mut Map<String, Value>) {
        if self.scope != Scope::Project {
            fields.insert("scope".into(), json!(self.scope));
        }
        if let Some(option) = self.option
            && let Value::Array(args) = fields.entry("args").or_insert(json!([]))
        {
            args.push(option.into());
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "scope: {} ({}", self.scope, self.reason)?;
        if let Some(option) = self.option {
            write!(f, "; {option} is added for that, so it keeps no logins")?;
        }
        write!(f, ")")
    }
}

fn command_line(fields: &Map<String, Value>) -> Vec<&str> {
    let args = fields
        .get("args")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    fields
        .get("command")
        .into_iter()
        .chain(args)
        .filter_map(Value::as_str)
        .collect()
}

/// Whether a word names a known server. Of a path to a file or folder only the last part counts,
/// unless that lies in a package.
fn mentions(word: &str, name: &str) -> bool {
    let word = word.to_lowercase();
    let is_plain_path = word.starts_with(['/', '~']) && !word.contains("node_modules");
    match word.rsplit_once('/') {
        Some((_, last_part)) if is_plain_path => last_part.contains(name),
        _ => word.contains(name),
    }
}
