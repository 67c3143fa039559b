//! What a project adds: `.1mcprc`, and its own `.mcp.json` once that is trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::store::Stored;
use super::{Config, Document, Paths, keys};
use crate::api::{Code, Environment, Result, Selector};
use crate::id;

pub const RC_FILE: &str = ".1mcprc";
pub const SERVERS_FILE: &str = ".mcp.json";

/// The directory of the nearest `.1mcprc`, else of the nearest `.git`, else `cwd` itself.
pub fn root(cwd: &Path) -> &Path {
    let holding = |name| {
        cwd.ancestors()
            .find(|directory| directory.join(name).exists())
    };
    holding(RC_FILE).or_else(|| holding(".git")).unwrap_or(cwd)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rc {
    preset: Option<String>,
    filter: Option<String>,
    tags: Option<Tags>,
    context: TemplateValues,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of tags or one string")]
enum Tags {
    List(Vec<String>),
    Joined(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateValues {
    project_id: Option<String>,
    environment: Option<String>,
    team: Option<String>,
    custom: Map<String, Value>,
    env_prefixes: Vec<String>,
}

impl Rc {
    /// An invalid file is an error, since ignoring it would widen the view.
    pub fn read(environment: &Environment) -> Result<Self> {
        let Some(document) = environment
            .project
            .as_ref()
            .map(|root| Document::read(&root.join(RC_FILE)))
            .transpose()?
            .flatten()
        else {
            return Ok(Self::default());
        };
        let fields = document.value.as_object().expect("a document is an object");
        if let Some((key, reason)) =
            keys::misplaced_key(fields, &["preset", "filter", "tags", "context"])
        {
            return Err(document.error(&[key], reason));
        }
        document.decode(&[], &document.value)
    }

    pub fn selector(&self) -> Option<Selector> {
        let tags = self.tags.as_ref().map(|tags| match tags {
            Tags::List(list) => list.join(","),
            Tags::Joined(list) => list.clone(),
        });
        let choices = [
            self.preset.clone().map(Selector::Preset),
            self.filter.clone().map(Selector::TagFilter),
            tags.map(Selector::Tags),
        ];
        choices.into_iter().flatten().find(|selector| {
            selector
                .parameter()
                .is_some_and(|(_, value)| !value.is_empty())
        })
    }

    /// What templates can refer to, in the shape of 1MCP's request context.
    pub fn context(&self, environment: &Environment) -> Value {
        let (context, root) = (&self.context, environment.directory());
        let named = [("projectId", &context.project_id), ("team", &context.team)];
        let named = named
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), json!(value.as_ref()?))));
        let is_shared = |name: &str| {
            context
                .env_prefixes
                .iter()
                .any(|prefix| !prefix.is_empty() && name.starts_with(prefix))
        };
        let variables: BTreeMap<_, _> = environment
            .variables
            .iter()
            .filter(|(name, _)| is_shared(name))
            .collect();
        let first_set = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| environment.variables.get(*name))
                .cloned()
                .unwrap_or_default()
        };
        json!({
            "project": {
                "path": root.to_string_lossy(),
                "cwd": environment.cwd.to_string_lossy(),
                "name": root.file_name().unwrap_or_default().to_string_lossy(),
                "environment": context.environment.as_deref().unwrap_or("development"),
                "custom": named.chain(context.custom.clone()).collect::<Map<_, _>>(),
            },
            "user": { "username": first_set(["USER", "USERNAME"]), "home": first_set(["HOME", "USERPROFILE"]) },
            "environment": { "variables": variables },
        })
    }
}

/// The digest of each project's servers as the user last saw them.
#[derive(Default, Serialize, Deserialize)]
pub struct Trust {
    pub projects: BTreeMap<PathBuf, String>,
}

impl Stored for Trust {
    fn path(paths: &Paths) -> PathBuf {
        paths.home.join("trust.json")
    }
}

/// Covers every value in the file, so that only layout and comments can change unnoticed.
pub fn digest(document: &Document) -> String {
    id::sha256_hex(document.value.to_string())
}

pub enum ProjectServers {
    Absent,
    /// There is a file, which the user has never trusted. It is not even parsed.
    Untrusted,
    Known(Box<Config>),
}

pub fn servers(root: &Path, paths: &Paths) -> Result<ProjectServers> {
    let path = root.join(SERVERS_FILE);
    if path == paths.file || !path.exists() {
        return Ok(ProjectServers::Absent);
    }
    let Some(trusted) = Trust::read(paths)?.projects.remove(root) else {
        return Ok(ProjectServers::Untrusted);
    };
    let Some(document) = Document::read(&path)? else {
        return Ok(ProjectServers::Absent);
    };
    let mut config = Config::from(&document, None)?;
    let has_changed = digest(&document) != trusted;
    for server in config.servers.values_mut() {
        if has_changed {
            let message = format!("{} has changed since you trusted it.", path.display());
            server.entry = Err(Code::ConfigInvalid.because(message).command("trust"));
        }
        // Calling a tool read-only would loosen the user's policy.
        if let Ok(entry) = &mut server.entry {
            entry.read_only_tools.clear();
        }
    }
    Ok(ProjectServers::Known(config.into()))
}
