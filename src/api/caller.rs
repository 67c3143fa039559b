//! Who makes a request, and through which filters they see.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Error, Policy, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub environment: Arc<Environment>,
    /// The caller's own choice.
    pub restriction: Restriction,
    /// What the caller's token, or the `serve` command, confines it to.
    pub bounds: Vec<Restriction>,
    /// Whose saved results and resource links these are.
    pub owner: String,
}

impl Caller {
    pub fn local(environment: Environment, restriction: Restriction) -> Self {
        Self {
            environment: Arc::new(environment),
            restriction,
            bounds: Vec::new(),
            owner: "local".into(),
        }
    }
}

/// The surroundings from which backends get their directory and variables.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    pub cwd: PathBuf,
    /// The project's root. HTTP callers have none, and so no templates or project servers.
    pub project: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// Tells one stdio client from another, for `perClient` templates.
    pub client: Option<String>,
}

impl Environment {
    pub fn directory(&self) -> &Path {
        self.project.as_deref().unwrap_or(&self.cwd)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restriction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    #[serde(skip_serializing_if = "Policy::is_empty")]
    pub policy: Policy,
}

impl Restriction {
    /// How an HTTP caller narrows its own view. Other parameters are the route's.
    pub fn from_query(query: &str) -> Result<Self> {
        let (mut selectors, mut policy) = (Vec::new(), Policy::default());
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()).into_owned() {
            match name.as_str() {
                "preset" => selectors.push(Selector::Preset(value)),
                "tag-filter" | "filter" => selectors.push(Selector::TagFilter(value)),
                "tags" => selectors.push(Selector::Tags(value)),
                "allow" => policy.allow.get_or_insert_default().push(value),
                "deny" => policy.deny.push(value),
                "confirm" => policy.confirm.push(value),
                "read-only" | "readOnly" | "read_only" | "readonly" => {
                    policy.read_only |= value != "false" && value != "0"
                }
                _ => {}
            }
        }
        Ok(Self {
            selector: Selector::only(selectors)?,
            policy,
        })
    }

    /// As flags or query parameters.
    pub fn parameters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let policy = &self.policy;
        let globs = [
            ("allow", policy.allow.as_deref().unwrap_or_default()),
            ("deny", &policy.deny),
            ("confirm", &policy.confirm),
        ];
        let globs = globs
            .into_iter()
            .flat_map(|(name, globs)| globs.iter().map(move |glob| (name, glob.as_str())));
        self.selector
            .iter()
            .filter_map(Selector::parameter)
            .chain(globs)
            .chain(policy.read_only.then_some(("read-only", "true")))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selector {
    Preset(String),
    TagFilter(String),
    Tags(String),
    /// Every server, even in a project whose `.1mcprc` names a selector.
    #[serde(skip)]
    All,
}

impl Selector {
    /// The one that was given, if any.
    pub fn only(given: impl IntoIterator<Item = Self>) -> Result<Option<Self>> {
        let mut given = given.into_iter();
        match (given.next(), given.next()) {
            (first, None) => Ok(first),
            _ => Err(Error::usage(
                "Only one of preset, tag-filter and tags can be used at a time.",
            )
            .advice("Drop all but one.")),
        }
    }

    /// Returns its name as a flag or a query parameter, and its value.
    pub fn parameter(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Preset(name) => Some(("preset", name)),
            Self::TagFilter(expression) => Some(("tag-filter", expression)),
            Self::Tags(list) => Some(("tags", list)),
            Self::All => None,
        }
    }
}
