//! What lies beside a 1MCP config: presets, targets, `.env`, and the address in `config.toml`.

use std::path::Path;

use serde_json::{Value, json};

use crate::api::{Error, Result};
use crate::config::edit::{self, Change};
use crate::config::presets::Presets;
use crate::config::store::Stored;
use crate::config::targets::{Origin, Record, Target, Targets};
use crate::config::{Document, Paths, Serve, dotenv};
use crate::os::files;

#[derive(Default)]
pub struct Extras {
    presets: Vec<(String, Value)>,
    targets: Vec<(String, Record)>,
    /// Lines for our `.env`.
    variables: String,
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        self.presets.is_empty() && self.targets.is_empty() && self.variables.is_empty()
    }

    /// Returns the changes that belong in our config itself.
    pub fn gather(
        &mut self,
        config: &Path,
        own: &Document,
        paths: &Paths,
        lines: &mut Vec<String>,
    ) -> Result<Vec<Change>> {
        let read = |name| {
            Ok::<_, Error>(
                Document::read(&config.with_file_name(name))?
                    .map(|document| document.value)
                    .unwrap_or_default(),
            )
        };
        let mut say = |line: String| lines.push(format!("  {line}"));

        let known = Presets::read(paths)?;
        for (name, preset) in read("presets.json")?["presets"]
            .as_object()
            .into_iter()
            .flatten()
        {
            if known.names().contains(&name.as_str()) {
                say(format!("skip the preset {name}: there is one of that name"));
            } else {
                say(format!("add the preset {name}"));
                self.presets.push((name.clone(), preset.clone()));
            }
        }

        let (known, secrets) = (
            Targets::read(paths)?.targets,
            read("runtime-target-secrets.json")?,
        );
        for (name, target) in read("runtime-targets.json")?["targets"]
            .as_object()
            .into_iter()
            .flatten()
        {
            match Target::new(
                Origin::Context(name.clone()),
                record(target, &secrets["credentials"][name]),
            ) {
                _ if known.contains_key(name) => {
                    say(format!("skip the target {name}: there is one of that name"))
                }
                Ok(_) if target["insecureSkipVerify"] == true => say(format!(
                    "not carried over: the target {name}, whose certificate was not checked. Add it with --ca-file"
                )),
                Ok(target) => {
                    say(format!("add the target {name}: {}", target.record.url));
                    self.targets.push((name.clone(), target.record));
                }
                Err(error) => say(format!("not carried over: the target {name}. {error}")),
            }
        }

        let read_env = |path: &Path| {
            Ok::<_, Error>(dotenv::parse(&files::read_text(path)?.unwrap_or_default()))
        };
        let known = read_env(&paths.beside_config(".env"))?;
        for (name, value) in read_env(&config.with_file_name(".env"))? {
            match known.get(&name) {
                Some(ours) if *ours == value => {}
                Some(_) => say(format!(
                    "not carried over: {name} of .env, which has another value in ours"
                )),
                None => {
                    say(format!("add {name} to .env"));
                    self.variables += &dotenv::line(&name, &value);
                }
            }
        }

        let other_settings = read("config.toml")?
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.clone())
            .filter(|key| key != "port" && key != "host")
            .collect::<Vec<_>>();
        if !other_settings.is_empty() {
            say(format!(
                "not carried over from config.toml: {}",
                other_settings.join(", ")
            ));
        }
        let address = Serve::of_1mcp(config)?;
        let settings = [("host", json!(address.host)), ("port", json!(address.port))]
            .into_iter()
            .filter(|(key, value)| !value.is_null() && own.value["serve"].get(key).is_none());
        Ok(settings
            .inspect(|(key, value)| say(format!("serve on the {key} {value}")))
            .map(|(key, value)| Change::set(&["serve", key], value))
            .collect())
    }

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
            files::edit(&paths.beside_config(".env"), |old| {
                Ok(old
                    .map(|old| format!("{}\n", old.trim_end()))
                    .unwrap_or_default()
                    + &self.variables)
            })?;
        }
        Ok(())
    }
}

/// A token comes along only with the identity that it was issued by.
fn record(target: &Value, credentials: &Value) -> Record {
    let text = |value: &Value| value.as_str().map(String::from);
    let scope = text(&target["observedIdentity"]["runtimeScopeId"]);
    Record {
        url: text(&target["url"]).unwrap_or_default(),
        ca_file: text(&target["caFile"]).map(Into::into),
        token: scope
            .as_ref()
            .and_then(|scope| text(&credentials[scope]["oauth"]["token"])),
        admin_session: None,
        runtime_scope_id: scope,
    }
}
