//! Literal and glob search, in name order.

use wildmatch::WildMatch;

use super::{Catalog, Server, Tool};

/// Both kinds ignore case.
pub enum Pattern {
    /// Anywhere in the text.
    Literal(String),
    /// The whole text. Only `*` and `?` are special.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    Names,
    NamesAndDescriptions,
}

pub fn find<'a>(
    catalog: &'a Catalog,
    pattern: &Pattern,
    within: Within,
) -> Vec<(&'a Server, &'a Tool)> {
    let described = |tool: &Tool| {
        within == Within::NamesAndDescriptions
            && tool
                .description
                .as_ref()
                .is_some_and(|text| pattern.matches(text))
    };
    let named = catalog
        .tools()
        .map(|(server, tool)| ([server.name(), &tool.name].join("/"), server, &**tool));
    let mut found: Vec<_> = named
        .filter(|(reference, _, tool)| pattern.matches(reference) || described(tool))
        .collect();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
        .into_iter()
        .map(|(_, server, tool)| (server, tool))
        .collect()
}
