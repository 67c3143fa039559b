//! `target …`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::console;
use super::invocation::{Destination, Invocation};
use super::names::check_name;
use crate::api::{Error, Restriction, Result};
use crate::config::store::Stored;
use crate::config::targets::{LOCAL, Origin, Record, Target, Targets};
use crate::os::block_on;
use crate::remote::Rest;
use crate::render::Format;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TargetCommand {
    /// Name a remote, and pin the identity that answers there
    #[command(
        after_help = "Example:\n  toolspan target add team https://tools.example.com --ca-file ca.pem --use"
    )]
    Add {
        name: String,
        #[arg(value_name = "URL")]
        address: String,
        /// Also trust the certificate authority in this PEM file
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
        /// Make it the current target
        #[arg(long)]
        r#use: bool,
        /// Replace a target of that name, and forget its credentials
        #[arg(long)]
        replace: bool,
    },
    /// Send commands to this target from now on, or to `local` again
    #[command(after_help = "Example:\n  toolspan target use local")]
    Use { name: String },
    /// Print the current target
    #[command(after_help = "Example:\n  toolspan target current")]
    Current,
    /// List the targets
    #[command(after_help = "Example:\n  toolspan target list")]
    List {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Check that the pinned runtime still answers
    #[command(after_help = "Example:\n  toolspan target verify team")]
    Verify { name: Option<String> },
    /// Give a target another name
    #[command(after_help = "Example:\n  toolspan target rename team staging")]
    Rename { name: String, new_name: String },
    /// Forget a target and its credentials
    #[command(after_help = "Example:\n  toolspan target delete team")]
    Delete { name: String },
}

pub fn target(invocation: &Invocation, command: TargetCommand) -> Result<()> {
    let paths = &invocation.paths;
    let message = match command {
        TargetCommand::Add {
            name,
            address,
            ca_file,
            r#use,
            replace,
        } => {
            let ca_file = ca_file.map(|file| std::path::absolute(&file).unwrap_or(file));
            let target = Target::new(
                Origin::Context(name.clone()),
                Record {
                    url: address,
                    ca_file,
                    ..Record::default()
                },
            )?;
            let (found, record) = identify(invocation, target)?;
            Targets::update(paths, |all| {
                all.targets.retain(|known, _| !replace || *known != name);
                all.current = if r#use {
                    Some(name.clone())
                } else {
                    all.current.take()
                };
                insert(all, &name, record)
            })?;
            format!("Added {name}: {found}.")
        }
        TargetCommand::Use { name } => Targets::update(paths, |all| {
            all.current = (name != LOCAL)
                .then(|| all.named(&name).map(|_| name.clone()))
                .transpose()?;
            Ok(format!("Commands now go to {name}."))
        })?,
        TargetCommand::Current => Targets::read(paths)?
            .current
            .unwrap_or_else(|| LOCAL.into()),
        TargetCommand::List { format } => {
            let Targets { current, targets } = Targets::read(paths)?;
            let row = |(name, record): (&String, &Record)| json!({ "target": name, "current": current.as_ref() == Some(name), "url": record.url, "token": record.token.is_some() });
            let local = json!({ "target": LOCAL, "current": current.is_none(), "url": null, "token": null });
            let rows: Vec<_> = [local]
                .into_iter()
                .chain(targets.iter().filter(|(name, _)| *name != LOCAL).map(row))
                .collect();
            return console::print_records(json!({ "targets": rows }), format);
        }
        TargetCommand::Verify { name: Some(name) } => {
            let target = Target::new(
                Origin::Context(name.clone()),
                Targets::read(paths)?.named(&name)?.clone(),
            )?;
            format!("Verified {name}: {}.", identify(invocation, target)?.0)
        }
        TargetCommand::Verify { name: None } => format!(
            "Verified: {}.",
            identify(invocation, named_remote(invocation)?)?.0
        ),
        TargetCommand::Rename { name, new_name } => Targets::update(paths, |all| {
            let record = all.named(&name)?.clone();
            insert(all, &new_name, record)?;
            all.targets.remove(&name);
            all.current = all.current.take().map(|current| {
                if current == name {
                    new_name.clone()
                } else {
                    current
                }
            });
            Ok(format!("Renamed {name} to {new_name}."))
        })?,
        TargetCommand::Delete { name } => Targets::update(paths, |all| {
            all.named(&name)?;
            all.targets.remove(&name);
            let was_current = all.current.take_if(|current| *current == name).is_some();
            Ok(format!(
                "Deleted {name}.{}",
                if was_current {
                    " Commands now go to local."
                } else {
                    ""
                }
            ))
        })?,
    };
    console::print(&message)
}

fn insert(all: &mut Targets, name: &str, record: Record) -> Result<()> {
    check_name(name)?;
    if name == LOCAL || all.targets.contains_key(name) {
        return Err(Error::usage(format!("There is already a target `{name}`."))
            .advice("Choose another name, or add it with --replace."));
    }
    all.targets.insert(name.into(), record);
    Ok(())
}

pub fn rest(invocation: &Invocation, target: Target) -> Result<Rest> {
    Rest::new(
        target,
        &invocation.caller()?.environment,
        Restriction::default(),
    )
}

/// What answers at the target, and its record with that identity pinned.
pub fn identify(invocation: &Invocation, target: Target) -> Result<(String, Record)> {
    let rest = rest(invocation, target)?;
    let identity = block_on(rest.identity())?;
    let found = identity.as_ref().map_or_else(
        || "an endpoint without an identity".into(),
        |identity| {
            format!(
                "{} {}, runtime {}",
                if identity.is_toolspan() {
                    "toolspan"
                } else {
                    "1MCP"
                },
                identity.runtime_version,
                identity.runtime_scope_id
            )
        },
    );
    Ok((
        found,
        Record {
            runtime_scope_id: identity.map(|identity| identity.runtime_scope_id),
            ..rest.target.record
        },
    ))
}

pub fn named_remote(invocation: &Invocation) -> Result<Target> {
    match invocation.destination()? {
        Destination::Remote(target) if target.origin != Origin::Url => Ok(*target),
        _ => Err(
            Error::usage("This needs a named remote, given with --context or `target use`.")
                .advice("Name one with `toolspan target add NAME URL`."),
        ),
    }
}
