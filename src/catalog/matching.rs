//! Finds tools by literal text or by a glob, without ranking them.

use wildmatch::WildMatch;

use super::{Catalog, Server, Tool};

/// What to search for. Both kinds of pattern ignore case.
pub enum Pattern {
    /// Matches anywhere in the text.
    Literal(String),
    /// Must match the whole text. Only `*` and `?` are special.
    Glob(WildMatch),
}

impl Pattern {
    pub fn literal(text: &str) -> Self {
        Self::Literal(text.to_lowercase())
    }

    pub fn glob(text: &str) -> Self {
        Self::Glob(WildMatch::new(&text.to_lowercase()))
    }

    pub fn matches(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        match self {
            Self::Literal(part) => text.contains(part),
            Self::Glob(glob) => glob.matches(&text),
        }
    }
}

/// The parts of a tool that a pattern is tried on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    Names,
    NamesAndDescriptions,
}

/// Returns the tools that match, sorted by `server/tool`.
pub fn find<'a>(
    catalog: &'a Catalog,
    pattern: &Pattern,
    within: Within,
) -> Vec<(&'a Server, &'a Tool)> {
    let description_matches = |tool: &Tool| {
        within == Within::NamesAndDescriptions
            && tool
                .description
                .as_ref()
                .is_some_and(|text| pattern.matches(text))
    };
    let mut found = Vec::new();
    for (server, tool) in catalog.tools() {
        let full_name = [server.name(), &tool.name].join("/");
        if pattern.matches(&full_name) || description_matches(tool) {
            found.push((full_name, server, tool.as_ref()));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
        .into_iter()
        .map(|(_, server, tool)| (server, tool))
        .collect()
}
