//! Imports what lies beside a 1MCP config: presets, targets, `.env`, and the address in
//! `config.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::api::Result;
use crate::config::edit::{self, Change};
use crate::config::presets::Presets;
use crate::config::store::Stored;
use crate::config::targets::{Origin, Record, Target, Targets};
use crate::config::{Document, Paths, Serve, dotenv};
use crate::os::files;

/// What an import adds to our files other than the config itself.
#[derive(Default)]
pub struct Extras {
    presets: Vec<(String, Value)>,
    targets: Vec<(String, Record)>,
    /// The lines to append to our `.env`.
    variables: String,
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        self.presets.is_empty() && self.targets.is_empty() && self.variables.is_empty()
    }

    /// Collects what lies beside their `config`, and describes it in `lines`. Returns the changes
    /// that belong in our `own` config rather than in another file.
    pub fn gather(
        &mut self,
        config: &Path,
        own: &Document,
        paths: &Paths,
        lines: &mut Vec<String>,
    ) -> Result<Vec<Change>> {
        self.gather_presets(config, paths, lines)?;
        self.gather_targets(config, paths, lines)?;
        self.gather_variables(config, paths, lines)?;
        address_changes(config, own, lines)
    }

    fn gather_presets(
        &mut self,
        config: &Path,
        paths: &Paths,
        lines: &mut Vec<String>,
    ) -> Result<()> {
        let ours = Presets::read(paths)?;
        let theirs = read_beside(config, "presets.json")?;
        let Some(presets) = theirs["presets"].as_object() else {
            return Ok(());
        };
        for (name, preset) in presets {
            if ours.names().contains(&name.as_str()) {
                lines.push(format!(
                    "  skip the preset {name}: there is one of that name"
                ));
            } else {
                lines.push(format!("  add the preset {name}"));
                self.presets.push((name.clone(), preset.clone()));
            }
        }
        Ok(())
    }

    fn gather_targets(
        &mut self,
        config: &Path,
        paths: &Paths,
        lines: &mut Vec<String>,
    ) -> Result<()> {
        let ours = Targets::read(paths)?.targets;
        let secrets = read_beside(config, "runtime-target-secrets.json")?;
        let theirs = read_beside(config, "runtime-targets.json")?;
        let Some(targets) = theirs["targets"].as_object() else {
            return Ok(());
        };
        for (name, fields) in targets {
            if ours.contains_key(name) {
                lines.push(format!(
                    "  skip the target {name}: there is one of that name"
                ));
                continue;
            }
            let record = record(fields, &secrets["credentials"][name]);
            match Target::new(Origin::Context(name.clone()), record) {
                Ok(_) if fields["insecureSkipVerify"] == true => lines.push(format!(
                    "  not carried over: the target {name}, whose certificate was not checked. \
                     Add it with --ca-file"
                )),
                Ok(target) => {
                    lines.push(format!("  add the target {name}: {}", target.record.url));
                    self.targets.push((name.clone(), target.record));
                }
                Err(error) => lines.push(format!("  not carried over: the target {name}. {error}")),
            }
        }
        Ok(())
    }

    fn gather_variables(
        &mut self,
        config: &Path,
        paths: &Paths,
        lines: &mut Vec<String>,
    ) -> Result<()> {
        let ours = read_dotenv(&paths.beside_config(".env"))?;
        let theirs = read_dotenv(&config.with_file_name(".env"))?;
        for (name, value) in theirs {
            match ours.get(&name) {
                Some(our_value) if *our_value == value => {}
                Some(_) => lines.push(format!(
                    "  not carried over: {name} of .env, which has another value in ours"
                )),
                None => {
                    lines.push(format!("  add {name} to .env"));
                    self.variables += &dotenv::line(&name, &value);
                }
            }
        }
        Ok(())
    }

    /// Writes what was gathered to our presets, targets and `.env`.
    pub fn apply(self, paths: &Paths) -> Result<()> {
        if !self.presets.is_empty() {
            edit::apply(&Presets::path(paths), |document| {
                Ok(Presets::additions(document, self.presets))
            })?;
        }
        if !self.targets.is_empty() {
            Targets::update(paths, |all| {
                all.targets.extend(self.targets);
                Ok(())
            })?;
        }
        if !self.variables.is_empty() {
            files::edit(&paths.beside_config(".env"), |old| match old {
                Some(old) => Ok(format!("{}\n{}", old.trim_end(), self.variables)),
                None => Ok(self.variables),
            })?;
        }
        Ok(())
    }
}

/// Returns the changes that make us serve at the host and port in their `config.toml`, unless our
/// config has its own. The file's other settings are only mentioned in `lines`.
fn address_changes(config: &Path, own: &Document, lines: &mut Vec<String>) -> Result<Vec<Change>> {
    if let Value::Object(settings) = read_beside(config, "config.toml")? {
        let mut others: Vec<_> = settings.keys().map(String::as_str).collect();
        others.retain(|key| !matches!(*key, "host" | "port"));
        if !others.is_empty() {
            let others = others.join(", ");
            lines.push(format!("  not carried over from config.toml: {others}"));
        }
    }
    let address = Serve::of_1mcp(config)?;
    let mut changes = Vec::new();
    for (key, value) in [("host", json!(address.host)), ("port", json!(address.port))] {
        if !value.is_null() && own.value["serve"].get(key).is_none() {
            lines.push(format!("  serve on the {key} {value}"));
            changes.push(Change::set(&["serve", key], value));
        }
    }
    Ok(changes)
}

/// Converts one of 1MCP's targets to ours. Its token is copied only together with the identity of
/// the runtime that issued it.
fn record(target: &Value, credentials: &Value) -> Record {
    let text = |value: &Value| value.as_str().map(String::from);
    let scope = text(&target["observedIdentity"]["runtimeScopeId"]);
    let token = scope
        .as_ref()
        .and_then(|scope| text(&credentials[scope]["oauth"]["token"]));
    Record {
        url: text(&target["url"]).unwrap_or_default(),
        ca_file: text(&target["caFile"]).map(Into::into),
        token,
        admin_session: None,
        runtime_scope_id: scope,
    }
}

/// Reads the file called `name` beside their config. A missing one reads as null.
fn read_beside(config: &Path, name: &str) -> Result<Value> {
    let document = Document::read(&config.with_file_name(name))?;
    Ok(document.map_or(Value::Null, |document| document.value))
}

fn read_dotenv(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = files::read_text(path)?.unwrap_or_default();
    Ok(dotenv::parse(&text))
}
