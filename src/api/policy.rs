//! What may run, and what must be confirmed first.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Error;

/// One layer of policy. A config, a preset, a token and the flags each add one, and all must agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    /// Globs on `server/tool`. An empty list allows nothing; no list allows everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Globs, or the word `destructive`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub confirm: Vec<String>,
}

const DESTRUCTIVE: &str = "destructive";

/// What a tool's annotations, or the config, say that it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Safety {
    ReadOnly,
    /// It writes, and says that it destroys nothing.
    Additive,
    Destructive,
    /// MCP says to assume the worst of such a tool.
    Unstated,
}

impl Safety {
    fn may_destroy(self) -> bool {
        matches!(self, Self::Destructive | Self::Unstated)
    }
}

impl Policy {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Splits comma lists, and refuses a glob that seems to name only a tool, such as `delete_*`.
    /// Taken as they are, both would match nothing, and as denials protect nothing.
    pub fn checked(mut self) -> Result<Self, String> {
        for globs in self
            .allow
            .iter_mut()
            .chain([&mut self.deny, &mut self.confirm])
        {
            *globs = globs
                .iter()
                .flat_map(|list| list.split(','))
                .map(|glob| glob.trim().into())
                .collect();
        }
        let confirmed = self.confirm.iter().filter(|glob| *glob != DESTRUCTIVE);
        let mut globs = self
            .allow
            .iter()
            .flatten()
            .chain(&self.deny)
            .chain(confirmed);
        match globs.find(|glob| !glob.contains('/') && !glob.starts_with('*')) {
            Some(glob) => Err(format!(
                "`{glob}` is not a glob on server/tool; write `{glob}/*` or `*/{glob}`"
            )),
            None => Ok(self),
        }
    }

    /// Checks a policy that came from flags or from a query, and makes a mistake a usage error.
    pub fn checked_as_option(self) -> Result<Self, Error> {
        self.checked()
            .map_err(|reason| Error::usage(format!("{reason}.")).advice("Correct the glob."))
    }

    pub fn permits_name(&self, reference: &str) -> bool {
        !any_matches(&self.deny, reference)
            && self
                .allow
                .as_ref()
                .is_none_or(|allow| any_matches(allow, reference))
    }

    pub fn permits_safety(&self, safety: Safety) -> bool {
        !self.read_only || safety == Safety::ReadOnly
    }

    /// Whether any tool that the server could ever have would be permitted by name.
    pub fn permits_server(&self, server: &str) -> bool {
        let prefix = format!("{server}/");
        let denies_all =
            |glob: &String| glob.ends_with('*') && WildMatch::new(glob).matches(&prefix);
        let may_allow = |glob: &String| {
            let of_server = glob
                .split_once('/')
                .map_or(glob.split_inclusive('*').next(), |(server, _)| Some(server));
            of_server.is_some_and(|glob| WildMatch::new(glob).matches(server))
        };
        !self.deny.iter().any(denies_all)
            && self
                .allow
                .as_ref()
                .is_none_or(|allow| allow.iter().any(may_allow))
    }

    pub fn wants_confirmation(&self, reference: &str, safety: Safety) -> bool {
        any_matches(&self.confirm, reference)
            || (safety.may_destroy() && self.confirms_destructive())
    }

    /// Whether a tool gets past this policy, or past its confirmation, only by its annotations.
    pub fn relies_on(&self, safety: Safety) -> bool {
        self.read_only || (!safety.may_destroy() && self.confirms_destructive())
    }

    fn confirms_destructive(&self) -> bool {
        self.confirm.iter().any(|word| word == DESTRUCTIVE)
    }
}

fn any_matches(globs: &[String], reference: &str) -> bool {
    globs
        .iter()
        .any(|glob| WildMatch::new(glob).matches(reference))
}
