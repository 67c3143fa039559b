//! `preset …`.

use clap::Subcommand;
use serde_json::{Value, json};

use super::args::check_name;
use super::console;
use super::session::Session;
use crate::config::Config;
use crate::config::edit::{self, Change};
use crate::config::presets::{Preset, Presets};
use crate::model::{Error, Result};
use crate::render::Format;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PresetCommand {
    /// Store --tags or --tag-filter, and any policy options, under a name
    #[command(after_help = "Example:\n  toolspan preset create review --tag-filter 'dev+!prod' --read-only")]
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

pub fn dispatch(session: &Session, command: PresetCommand) -> Result<()> {
    let (paths, path) = (&session.paths, Presets::path(&session.paths));
    match command {
        PresetCommand::Create { name, description } => {
            check_name(&name)?;
            let scope = session.flags.scope()?;
            if scope == Default::default() || session.flags.preset.is_some() {
                return Err(Error::usage("A preset needs --tags, --tag-filter or a policy option.")
                    .command("preset create --help"));
            }
            let preset =
                Preset { description, policy: scope.policy, ..Preset::selected(scope.selector.as_ref(), paths)? };
            edit::apply(&path, |document| match document.value["presets"].get(&name) {
                Some(_) => Err(Error::usage(format!("There is already a preset `{name}`."))
                    .command(format!("preset delete {name}"))),
                None => Ok(Presets::additions(document, [(name.clone(), preset.to_value(&name))])),
            })?;
            console::print(&format!("Created the preset {name}."))
        }
        PresetCommand::List { format } => {
            let presets = Presets::read(paths)?;
            let rows = presets.names().into_iter().map(|name| {
                presets
                    .get(name)
                    .map_or_else(|error| row(name, &error.message, None), |preset| described(name, &preset))
            });
            console::print_records(json!({ "presets": rows.collect::<Vec<_>>() }), format)
        }
        PresetCommand::Show { name, format } => {
            let preset = Presets::read(paths)?.get(&name)?;
            let servers = Config::read(&paths.file, None)?.unwrap_or_default().servers.into_values();
            let selected = servers
                .filter(|server| preset.filter.matches(&server.tags) && preset.policy.permits_server(&server.name));
            let mut report = described(&name, &preset);
            report["servers"] = selected.map(|server| server.name).collect();
            console::print_records(report, format)
        }
        PresetCommand::Delete { name } => {
            edit::apply(&path, |document| match document.value["presets"].get(&name) {
                Some(_) => Ok(vec![Change::remove(&["presets", &name])]),
                None => Err(Presets::missing(&name)),
            })?;
            console::print(&format!("Deleted the preset {name}."))
        }
    }
}

fn described(name: &str, preset: &Preset) -> Value {
    row(name, &preset.filter.to_string(), Some(preset))
}

fn row(name: &str, filter: &str, preset: Option<&Preset>) -> Value {
    let policy = preset.map(|preset| &preset.policy).filter(|policy| !policy.is_empty());
    json!({ "preset": name, "filter": filter, "policy": policy, "description": preset.and_then(|preset| preset.description.as_ref()) })
}
