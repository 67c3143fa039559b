//! `target …`: names remote runtimes, and chooses the one that commands go to.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::console;
use super::invocation::{Destination, Invocation};
use super::names::check_name;
use crate::api::{Error, Restriction, Result};
use crate::config::Paths;
use crate::config::store::Stored;
use crate::config::targets::{LOCAL, Origin, Record, Target, Targets};
use crate::os::block_on;
use crate::remote::Rest;
use crate::render::Format;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TargetCommand {
    /// Name a remote, and pin the identity that answers there
    #[command(after_help = "\
Example:
  toolspan target add team https://tools.example.com --ca-file ca.pem --use")]
    Add(AddArgs),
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

#[derive(Args)]
pub struct AddArgs {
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
}

pub fn dispatch(invocation: &Invocation, command: TargetCommand) -> Result<()> {
    let paths = &invocation.paths;
    match command {
        TargetCommand::Add(args) => add(invocation, args),
        TargetCommand::Use { name } => make_current(paths, &name),
        TargetCommand::Current => print_current(paths),
        TargetCommand::List { format } => list(paths, format),
        TargetCommand::Verify { name } => verify(invocation, name),
        TargetCommand::Rename { name, new_name } => rename(paths, &name, &new_name),
        TargetCommand::Delete { name } => delete(paths, &name),
    }
}

fn add(invocation: &Invocation, args: AddArgs) -> Result<()> {
    let name = args.name;
    let record = Record {
        url: args.address,
        ca_file: args
            .ca_file
            .map(|file| std::path::absolute(&file).unwrap_or(file)),
        ..Record::default()
    };
    let mut target = Target::new(Origin::Context(name.clone()), record)?;
    let found = pin_identity(invocation, &mut target)?;
    Targets::update(&invocation.paths, |all| {
        if args.replace {
            all.targets.remove(&name);
        }
        if args.r#use {
            all.current = Some(name.clone());
        }
        insert(all, &name, target.record)
    })?;
    console::print(&format!("Added {name}: {found}."))
}

fn make_current(paths: &Paths, name: &str) -> Result<()> {
    Targets::update(paths, |all| {
        if name == LOCAL {
            all.current = None;
        } else {
            all.named(name)?;
            all.current = Some(name.into());
        }
        Ok(())
    })?;
    console::print(&format!("Commands now go to {name}."))
}

fn print_current(paths: &Paths) -> Result<()> {
    let current = Targets::read(paths)?.current;
    console::print(current.as_deref().unwrap_or(LOCAL))
}

fn list(paths: &Paths, format: Format) -> Result<()> {
    let Targets { current, targets } = Targets::read(paths)?;
    let mut rows = vec![json!({
        "target": LOCAL,
        "current": current.is_none(),
        "url": null,
        "token": null,
    })];
    for (name, record) in &targets {
        if name != LOCAL {
            rows.push(json!({
                "target": name,
                "current": current.as_ref() == Some(name),
                "url": record.url,
                "token": record.token.is_some(),
            }));
        }
    }
    console::print_records(json!({ "targets": rows }), format)
}

fn verify(invocation: &Invocation, name: Option<String>) -> Result<()> {
    let Some(name) = name else {
        let found = pin_identity(invocation, &mut named_remote(invocation)?)?;
        return console::print(&format!("Verified: {found}."));
    };
    let record = Targets::read(&invocation.paths)?.named(&name)?.clone();
    let mut target = Target::new(Origin::Context(name.clone()), record)?;
    let found = pin_identity(invocation, &mut target)?;
    console::print(&format!("Verified {name}: {found}."))
}

fn rename(paths: &Paths, name: &str, new_name: &str) -> Result<()> {
    Targets::update(paths, |all| {
        let record = all.named(name)?.clone();
        insert(all, new_name, record)?;
        all.targets.remove(name);
        if all.current.as_deref() == Some(name) {
            all.current = Some(new_name.into());
        }
        Ok(())
    })?;
    console::print(&format!("Renamed {name} to {new_name}."))
}

fn delete(paths: &Paths, name: &str) -> Result<()> {
    let mut message = format!("Deleted {name}.");
    Targets::update(paths, |all| {
        all.named(name)?;
        all.targets.remove(name);
        if all.current.as_deref() == Some(name) {
            all.current = None;
            message += " Commands now go to local.";
        }
        Ok(())
    })?;
    console::print(&message)
}

/// Adds a target, unless its name is invalid or taken.
fn insert(all: &mut Targets, name: &str, record: Record) -> Result<()> {
    check_name(name)?;
    if name == LOCAL || all.targets.contains_key(name) {
        return Err(Error::usage(format!("There is already a target `{name}`."))
            .advice("Choose another name, or add it with --replace."));
    }
    all.targets.insert(name.into(), record);
    Ok(())
}

/// Makes a REST client for the target, without the command's selector and policy.
pub fn rest(invocation: &Invocation, target: &Target) -> Result<Rest> {
    let caller = invocation.caller()?;
    Rest::new(target.clone(), &caller.environment, Restriction::default())
}

/// Asks the target which runtime it is, notes that in its record, and returns a description of it.
/// Fails if the record already names another runtime. The record is not saved.
pub fn pin_identity(invocation: &Invocation, target: &mut Target) -> Result<String> {
    let rest = rest(invocation, target)?;
    let Some(identity) = block_on(rest.identity())? else {
        target.record.runtime_scope_id = None;
        return Ok("an endpoint without an identity".into());
    };
    let product = if identity.is_toolspan() {
        "toolspan"
    } else {
        "1MCP"
    };
    let description = format!(
        "{product} {}, runtime {}",
        identity.runtime_version, identity.runtime_scope_id
    );
    target.record.runtime_scope_id = Some(identity.runtime_scope_id);
    Ok(description)
}

/// Returns the remote that the command goes to. A bare `--url` is refused, since it has no record
/// in which to keep credentials.
pub fn named_remote(invocation: &Invocation) -> Result<Target> {
    match invocation.destination()? {
        Destination::Remote(target) if target.origin != Origin::Url => Ok(*target),
        _ => Err(
            Error::usage("This needs a named remote, given with --context or `target use`.")
                .advice("Name one with `toolspan target add NAME URL`."),
        ),
    }
}
