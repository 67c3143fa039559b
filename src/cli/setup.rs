//! `cli-setup`: the shell workflow in an agent's instructions, or toolspan among a client's MCP servers.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::console;
use super::invocation::Invocation;
use crate::api::{Error, Result};
use crate::config::clients::ClientApp;
use crate::config::edit::{self, Change};
use crate::os::files;
use crate::render::PLAYBOOK;

const BEGIN: &str = "<!-- toolspan: begin -->";
const END: &str = "<!-- toolspan: end -->";

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whom").args(["claude", "codex", "client"]).multiple(true).required(true))]
pub struct SetupArgs {
    /// Add the shell workflow to CLAUDE.md
    #[arg(long)]
    claude: bool,
    /// Add the shell workflow to AGENTS.md
    #[arg(long)]
    codex: bool,
    /// Add toolspan to this client's MCP servers
    #[arg(long)]
    client: Vec<ClientApp>,
    /// For the user, for this repository, or both
    #[arg(long, default_value = "global")]
    scope: Level,
    /// Show what would change
    #[arg(long)]
    dry_run: bool,
    /// Take it out again
    #[arg(long)]
    undo: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Level {
    Global,
    Repo,
    All,
}

pub fn setup(invocation: &Invocation, args: SetupArgs) -> Result<()> {
    let root = invocation.caller()?.environment.directory().to_owned();
    let places = |global: Option<PathBuf>, repo: Option<PathBuf>| {
        global
            .filter(|_| args.scope != Level::Repo)
            .map(|path| (path, Level::Global))
            .into_iter()
            .chain(
                repo.filter(|_| args.scope != Level::Global)
                    .map(|path| (path, Level::Repo)),
            )
    };
    let claude = args.claude.then(|| {
        places(
            std::env::home_dir().map(|home| home.join(".claude/CLAUDE.md")),
            Some(root.join("CLAUDE.md")),
        )
    });
    let codex = args.codex.then(|| {
        places(
            ClientApp::Codex
                .user_files()
                .first()
                .map(|config| config.with_file_name("AGENTS.md")),
            Some(root.join("AGENTS.md")),
        )
    });
    for (path, _) in claude.into_iter().chain(codex).flatten() {
        rewrite(&path, &args, PLAYBOOK, |text| {
            with_playbook(&path, text, !args.undo)
        })?;
    }

    let _ = invocation.destination();
    let arguments = [
        vec!["serve".into(), "--transport".into(), "stdio".into()],
        invocation.arguments(),
    ]
    .concat();
    for client in &args.client {
        let in_use = |files: Vec<PathBuf>| {
            files
                .iter()
                .find(|file| file.exists())
                .or(files.first())
                .cloned()
        };
        let mut paths = places(
            in_use(client.user_files()),
            in_use(client.project_files(&root)),
        )
        .peekable();
        paths.peek().ok_or_else(|| {
            Error::usage(format!("{client} has no config for a repository."))
                .advice("Use --scope global.")
        })?;
        for (path, reach) in paths {
            // A desktop client does not see the shell's PATH, and a repository's file must work on other machines.
            let program = std::env::current_exe()
                .ok()
                .filter(|_| reach == Level::Global)
                .map_or_else(|| "toolspan".into(), |path| path.display().to_string());
            let plan = |document: &crate::config::Document| {
                let (section, entry) = client.entry(&document.value, &program, &arguments);
                let keys = [section, &["toolspan"]].concat();
                let known = keys.iter().fold(&document.value, |value, key| &value[key]);
                Ok(match entry.as_object().filter(|_| known.is_object()) {
                    _ if args.undo => vec![Change::remove(&keys)],
                    // Whatever else the user has put in the entry stays.
                    Some(fields) => fields
                        .iter()
                        .map(|(key, value)| {
                            Change::set(&[&keys[..], &[key]].concat(), value.clone())
                        })
                        .collect(),
                    None => vec![Change::set(&keys, entry)],
                })
            };
            rewrite(
                &path,
                &args,
                &format!("toolspan: {program} {}", arguments.join(" ")),
                |text| edit::changed(&path, text, plan),
            )?;
        }
    }
    Ok(())
}

fn rewrite(
    path: &Path,
    args: &SetupArgs,
    addition: &str,
    change: impl Fn(&str) -> Result<String>,
) -> Result<()> {
    let old = files::read_text(path)?.unwrap_or_default();
    let (new, shown) = (change(&old)?, path.display());
    console::print(&match (new == old, args.dry_run, args.undo) {
        (true, ..) => format!("Unchanged: {shown}"),
        (false, true, true) => format!("Would take toolspan out of {shown}"),
        (false, true, false) => format!("Would add to {shown}:\n{addition}"),
        (false, false, _) if new.is_empty() && !path.is_symlink() => {
            std::fs::remove_file(path).map_err(|error| Error::file("remove", path, error))?;
            format!("Removed: {shown}")
        }
        (false, false, _) => files::edit(path, |text| change(text.unwrap_or_default()))
            .map(|_| format!("Updated: {shown}"))?,
    })
}

/// The block takes one line break before it and one after, so that removing it restores the file exactly.
fn with_playbook(path: &Path, text: &str, is_wanted: bool) -> Result<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let block = format!("{BEGIN}\n## MCP tools\n\n{PLAYBOOK}\n{END}").replace('\n', newline);
    let Some((before, rest)) = text.split_once(BEGIN) else {
        return Ok(if is_wanted {
            format!(
                "{text}{}{block}{newline}",
                if text.is_empty() { "" } else { newline }
            )
        } else {
            text.into()
        });
    };
    let (_, after) = rest.split_once(END).ok_or_else(|| {
        Error::file("edit", path, format!("it has `{BEGIN}` but no `{END}`"))
            .advice("Remove the rest of the block by hand.")
    })?;
    if is_wanted {
        return Ok(format!("{before}{block}{after}"));
    }
    let after = after.strip_prefix(newline).unwrap_or(after);
    Ok(format!(
        "{}{after}",
        before
            .strip_suffix(newline)
            .filter(|rest| after.is_empty() || rest.ends_with('\n'))
            .unwrap_or(before)
    ))
}
