//! Named views, in 1MCP's `presets.json` with an optional `policy` added.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::edit::Change;
use super::{Document, Paths, TagFilter, keys};
use crate::api::{Error, Policy, Result, Selector};
use crate::{id, text};

pub struct Preset {
    pub description: Option<String>,
    pub filter: TagFilter,
    pub policy: Policy,
}

pub struct Presets(Option<Document>);

impl Presets {
    pub fn path(paths: &Paths) -> PathBuf {
        paths.beside_config("presets.json")
    }

    pub fn read(paths: &Paths) -> Result<Self> {
        Document::read(&Self::path(paths)).map(Self)
    }

    pub fn names(&self) -> Vec<&str> {
        let presets = self
            .0
            .as_ref()
            .and_then(|document| document.value["presets"].as_object());
        presets
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    pub fn missing(name: &str) -> Error {
        Error::usage(format!("There is no preset `{}`.", text::clip(name, 60)))
            .command("preset list")
    }

    /// The edits that add presets to the file, which 1MCP can then read too.
    pub fn additions(
        document: &Document,
        presets: impl IntoIterator<Item = (String, Value)>,
    ) -> Vec<Change> {
        let version = document
            .value
            .get("version")
            .is_none()
            .then(|| Change::set(&["version"], json!("1.0.0")));
        version
            .into_iter()
            .chain(
                presets
                    .into_iter()
                    .map(|(name, preset)| Change::set(&["presets", &name], preset)),
            )
            .collect()
    }

    pub fn get(&self, name: &str) -> Result<Preset> {
        let Some((document, value)) = self
            .0
            .as_ref()
            .and_then(|document| Some((document, document.value["presets"].get(name)?)))
        else {
            return Err(Self::missing(name));
        };
        let at = |key| ["presets", name, key];
        document.check_repeats(&["presets", name])?;
        if let Some((key, reason)) = value
            .as_object()
            .and_then(|fields| keys::misplaced_key(fields, &["tagQuery", "policy"]))
        {
            return Err(document.error(&at(key), reason));
        }
        let policy: Policy = value
            .get("policy")
            .map(|policy| document.decode(&at("policy"), policy))
            .transpose()?
            .unwrap_or_default();
        let policy = policy
            .checked()
            .map_err(|reason| document.error(&at("policy"), reason))?;
        let filter = TagFilter::from_query(&value["tagQuery"])
            .map_err(|reason| document.error(&at("tagQuery"), reason))?;
        Ok(Preset {
            description: value["description"].as_str().map(Into::into),
            filter,
            policy,
        })
    }
}

impl Preset {
    /// What a selector stands for. No selector stands for every server.
    pub fn selected(selector: Option<&Selector>, paths: &Paths) -> Result<Self> {
        let filter = match selector {
            Some(Selector::Preset(name)) => return Presets::read(paths)?.get(name),
            Some(Selector::TagFilter(expression)) => TagFilter::parse(expression)?,
            Some(Selector::Tags(list)) => TagFilter::from_list(list)?,
            Some(Selector::All) | None => TagFilter::All(Vec::new()),
        };
        Ok(Self {
            description: None,
            filter,
            policy: Policy::default(),
        })
    }

    pub fn to_value(&self, name: &str) -> Value {
        let now = id::timestamp();
        let mut value = json!({ "name": name, "strategy": "advanced", "tagQuery": self.filter.to_query(), "created": now, "lastModified": now });
        if let Some(description) = &self.description {
            value["description"] = json!(description);
        }
        if !self.policy.is_empty() {
            value["policy"] = json!(self.policy);
        }
        value
    }
}
