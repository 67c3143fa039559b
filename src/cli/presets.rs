//! `preset …`.

use clap::Subcommand;
use serde_json::{Value, json};

use super::console;
use super::invocation::Invocation;
use super::names::check_name;
use crate::api::{Error, Result};
use crate::catalog::Rules;
use crate::config::Config;
use crate::config::edit::{self, Change};
use crate::config::presets::{Preset, Presets};
use crate::render::Format;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PresetCommand {
    /// Store --tags or --tag-filter, and any policy options, under a name
    #[command(
        after_help = "Example:\n  toolspan preset create review --tag-filter 'dev+!prod' --read-only"
    )]
    Create {
        name: String,
        /// What it is for
        #[arg(long)]
        description: Option<String>,
    },
    /// List the presets
    #[command(after_help = "Example:\n  toolspan preset list")]
    List {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Show a preset and the servers that it selects
    #[command(after_help = "Example:\n  toolspan preset show review")]
    Show {
        name: String,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Delete a preset. Tokens that are limited to it stop working
    #[command(after_help = "Example:\n  toolspan preset delete review")]
    Delete { name: String },
}

pub fn dispatch(invocation: &Invocation, command: PresetCommand) -> Result<()> {
    let (paths, path) = (&invocation.paths, Presets::path(&invocation.paths));
    match command {
        PresetCommand::Create { name, description } => {
            check_name(&name)?;
            let restriction = invocation.flags.restriction()?;
            if restriction == Default::default() || invocation.flags.preset.is_some() {
                return Err(Error::usage(
                    "A preset needs --tags, --tag-filter or a policy option.",
                )
                .command("preset create --help"));
            }
            let preset = Preset {
                description,
                policy: restriction.policy,
                ..Preset::selected(restriction.selector.as_ref(), paths)?
            };
            edit::apply(&path, |document| {
                match document.value["presets"].get(&name) {
                    Some(_) => Err(Error::usage(format!("There is already a preset `{name}`."))
                        .command(format!("preset delete {name}"))),
                    None => Ok(Presets::additions(
                        document,
                        [(name.clone(), preset.to_value(&name))],
                    )),
                }
            })?;
            console::print(&format!("Created the preset {name}."))
        }
        PresetCommand::List { format } => {
            let presets = Presets::read(paths)?;
            let rows = presets.names().into_iter().map(|name| {
                presets.get(name).map_or_else(
                    |error| row(name, &error.message, None),
                    |preset| described(name, &preset),
                )
            });
            console::print_records(json!({ "presets": rows.collect::<Vec<_>>() }), format)
        }
        PresetCommand::Show { name, format } => {
            let preset = Presets::read(paths)?.get(&name)?;
            let servers = Config::read(&paths.file, None)?
                .unwrap_or_default()
                .servers
                .into_values();
            let mut rules = Rules::default();
            rules.add_preset(&preset);
            let selected = servers.filter(|server| rules.shows_server(&server.name, &server.tags));
            let mut report = described(&name, &preset);
            report["servers"] = selected.map(|server| server.name).collect();
            console::print_records(report, format)
        }
        PresetCommand::Delete { name } => {
            edit::apply(&path, |document| {
                match document.value["presets"].get(&name) {
                    Some(_) => Ok(vec![Change::remove(&["presets", &name])]),
                    None => Err(Presets::missing(&name)),
                }
            })?;
            console::print(&format!("Deleted the preset {name}."))
        }
    }
}

fn described(name: &str, preset: &Preset) -> Value {
    row(name, &preset.filter.to_string(), Some(preset))
}

fn row(name: &str, filter: &str, preset: Option<&Preset>) -> Value {
    let policy = preset
        .map(|preset| &preset.policy)
        .filter(|policy| !policy.is_empty());
    json!({ "preset": name, "filter": filter, "policy": policy, "description": preset.and_then(|preset| preset.description.as_ref()) })
}
