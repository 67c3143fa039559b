//! A whole config file. A bad entry fails that server; a bad policy or setting fails them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::dialect::{self, Found};
use super::{Document, Entry, Paths, keys, paths};
use crate::api::{Policy, Result, ServerType};
use crate::limits;

#[derive(Default)]
pub struct Config {
    pub servers: BTreeMap<String, Server>,
    pub settings: Settings,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    /// The keys that lead to it in its file.
    pub path: Vec<String>,
    /// Its file and line.
    pub place: String,
    /// Where its relative paths start.
    pub base: PathBuf,
    pub kind: ServerType,
    /// Known even when the entry is bad, so that a broken server is hidden like a working one.
    pub tags: Vec<String>,
    pub is_switched_off: bool,
    pub entry: Result<Entry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub policy: Policy,
    embedding_model: Option<PathBuf>,
    pub results_dir: Option<PathBuf>,
    max_message_bytes: Option<usize>,
    pub serve: Serve,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Serve {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub allowed_hosts: Vec<String>,
}

const TOP_KEYS: &[&str] = &[
    "mcpServers",
    "mcp_servers",
    "mcpTemplates",
    "serverDefaults",
    "policy",
    "embeddingModel",
    "resultsDir",
    "maxMessageBytes",
];

impl Serve {
    /// The address in the `config.toml` beside a 1MCP config.
    pub fn of_1mcp(config: &Path) -> Result<Self> {
        let Some(document) = Document::read(&config.with_file_name("config.toml"))? else {
            return Ok(Self::default());
        };
        Ok(Self {
            host: document.decode(&["host"], &document.value["host"])?,
            port: document.decode(&["port"], &document.value["port"])?,
            allowed_hosts: Vec::new(),
        })
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            host: self.host.or(other.host),
            port: self.port.or(other.port),
            ..self
        }
    }
}

impl Settings {
    /// The configured model, else the one that was pulled.
    pub fn model_folder(&self, paths: &Paths) -> Option<PathBuf> {
        self.embedding_model
            .clone()
            .or_else(|| Some(paths.pulled_model()).filter(|folder| folder.exists()))
    }

    pub fn message_limit(&self) -> usize {
        self.max_message_bytes.unwrap_or(limits::MESSAGE_BYTES)
    }
}

impl Config {
    /// `project` chooses among the per-project servers of Claude Code's own file.
    pub fn read(path: &Path, project: Option<&Path>) -> Result<Option<Self>> {
        Document::read(path)?
            .map(|document| Self::from(&document, project))
            .transpose()
    }

    pub fn from(document: &Document, project: Option<&Path>) -> Result<Self> {
        let base = document.path.parent().unwrap_or(Path::new("."));
        let mut servers = BTreeMap::new();
        for found in dialect::servers(document, project)? {
            // A template comes later, and displaces a static server of its name.
            servers.insert(found.name.clone(), server(document, found, base));
        }
        Ok(Self {
            servers,
            settings: settings(document, base)?,
        })
    }
}

fn settings(document: &Document, base: &Path) -> Result<Settings> {
    let fields = document.value.as_object().expect("a document is an object");
    if let Some((key, reason)) = keys::misplaced_key(fields, TOP_KEYS) {
        return Err(document.error(&[key], reason));
    }
    for section in ["policy", "serve", "serverDefaults"] {
        document.check_repeats(&[section])?;
    }
    if let Some(defaults) = fields.get("serverDefaults") {
        document.decode::<Entry>(&["serverDefaults"], defaults)?;
        if let Some((key, reason)) = defaults.as_object().and_then(keys::misplaced_entry_key) {
            return Err(document.error(&["serverDefaults", key], reason));
        }
    }
    let mut settings: Settings = document.decode(&[], &document.value)?;
    settings.policy = settings
        .policy
        .checked()
        .map_err(|reason| document.error(&["policy"], reason))?;
    for path in [&mut settings.embedding_model, &mut settings.results_dir]
        .into_iter()
        .flatten()
    {
        *path = paths::anchored(&path.to_string_lossy(), base);
    }
    Ok(settings)
}

fn server(document: &Document, found: Found, base: &Path) -> Server {
    let path: Vec<&str> = found.path.iter().map(String::as_str).collect();
    let tags = found.fields["tags"].as_array().into_iter().flatten();
    Server {
        name: found.name.clone(),
        place: document.place(&path),
        base: base.into(),
        kind: found.kind,
        tags: tags.filter_map(Value::as_str).map(Into::into).collect(),
        is_switched_off: found.fields["disabled"] == true || found.fields["disabled"] == "true",
        entry: decode_entry(document, &path, &found.fields),
        path: found.path,
    }
}

fn decode_entry(document: &Document, path: &[&str], value: &Value) -> Result<Entry> {
    document.check_repeats(path)?;
    let mut fields = value
        .as_object()
        .ok_or_else(|| document.error(path, "a server must be an object"))?
        .clone();
    if let Some((key, reason)) = keys::misplaced_entry_key(&fields) {
        return Err(document.error(&[path, &[key]].concat(), reason));
    }
    if let Some(defaults) = document.value["serverDefaults"].as_object() {
        keys::apply_defaults(&mut fields, defaults);
    }
    let entry: Entry = document.decode(path, &fields.into())?;
    entry
        .check()
        .map_err(|reason| document.error(path, reason))?;
    Ok(entry)
}
