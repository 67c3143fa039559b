//! `cli-setup`: adds the shell workflow to an agent's instructions, or adds toolspan to a client
//! app's MCP servers.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::console;
use super::invocation::Invocation;
use crate::api::{Error, Result};
use crate::config::Document;
use crate::config::clients::ClientApp;
use crate::config::edit::{self, Change};
use crate::os::files;
use crate::render::PLAYBOOK;

/// These two comments enclose the block that toolspan owns in an instruction file.
const BEGIN: &str = "<!-- toolspan: begin -->";
const END: &str = "<!-- toolspan: end -->";

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whom")
    .args(["claude", "codex", "client"])
    .multiple(true)
    .required(true))]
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

impl Level {
    /// Returns those of a user's file and a repository's file that this scope covers, each with its
    /// own level.
    fn choose(self, global: Option<PathBuf>, repo: Option<PathBuf>) -> Vec<(PathBuf, Level)> {
        let mut chosen = Vec::new();
        if let Some(path) = global
            && self != Level::Repo
        {
            chosen.push((path, Level::Global));
        }
        if let Some(path) = repo
            && self != Level::Global
        {
            chosen.push((path, Level::Repo));
        }
        chosen
    }
}

pub fn setup(invocation: &Invocation, args: SetupArgs) -> Result<()> {
    let root = invocation.caller()?.environment.directory().to_owned();
    if args.claude {
        let global = std::env::home_dir().map(|home| home.join(".claude/CLAUDE.md"));
        set_up_agent(&args, global, root.join("CLAUDE.md"))?;
    }
    if args.codex {
        let configs = ClientApp::Codex.user_files();
        let global = configs.first().map(|file| file.with_file_name("AGENTS.md"));
        set_up_agent(&args, global, root.join("AGENTS.md"))?;
    }

    // `arguments` names a remote only once the destination has been looked up.
    let _ = invocation.destination();
    let mut arguments = vec!["serve".into(), "--transport".into(), "stdio".into()];
    arguments.extend(invocation.arguments());
    for app in &args.client {
        set_up_app(&args, *app, &root, &arguments)?;
    }
    Ok(())
}

/// Adds the playbook to an agent's instruction files, or with `--undo` removes it.
fn set_up_agent(args: &SetupArgs, global: Option<PathBuf>, repo: PathBuf) -> Result<()> {
    for (path, _) in args.scope.choose(global, Some(repo)) {
        rewrite(&path, args, PLAYBOOK, |text| {
            if args.undo {
                without_playbook(&path, text)
            } else {
                with_playbook(&path, text)
            }
        })?;
    }
    Ok(())
}

/// Adds a server that runs toolspan with `arguments` to an app's config, or with `--undo` removes
/// it.
fn set_up_app(args: &SetupArgs, app: ClientApp, root: &Path, arguments: &[String]) -> Result<()> {
    let global = file_in_use(&app.user_files());
    let repo = file_in_use(&app.project_files(root));
    let files = args.scope.choose(global, repo);
    if files.is_empty() {
        return Err(
            Error::usage(format!("{app} has no config for a repository."))
                .advice("Use --scope global."),
        );
    }
    for (path, level) in files {
        // The user's file gets the full path, since a desktop app does not see the shell's PATH. A
        // repository's file gets the bare name, since it must work on other machines.
        let program = match std::env::current_exe() {
            Ok(executable) if level == Level::Global => executable.display().to_string(),
            _ => "toolspan".into(),
        };
        let plan = |document: &Document| {
            let (section, entry) = app.entry(&document.value, &program, arguments);
            let keys = [section, &["toolspan"]].concat();
            if args.undo {
                Ok(vec![Change::remove(&keys)])
            } else {
                Ok(entry_changes(document, &keys, entry))
            }
        };
        let addition = format!("toolspan: {program} {}", arguments.join(" "));
        rewrite(&path, args, &addition, |text| {
            edit::changed(&path, text, plan)
        })?;
    }
    Ok(())
}

/// Returns the first of `files` that exists, or else the first, which is then to be created.
fn file_in_use(files: &[PathBuf]) -> Option<PathBuf> {
    let existing = files.iter().find(|file| file.exists());
    existing.or(files.first()).cloned()
}

/// Returns the changes that put `entry` at `keys`. An existing entry is changed field by field, so
/// that whatever else the user has put in it stays.
fn entry_changes(document: &Document, keys: &[&str], entry: Value) -> Vec<Change> {
    match entry {
        Value::Object(fields) if document.at(keys).is_object() => fields
            .into_iter()
            .map(|(key, value)| Change::set(&[keys, &[&key]].concat(), value))
            .collect(),
        _ => vec![Change::set(keys, entry)],
    }
}

/// Applies `change` to a file's text, and prints what happened. A dry run prints `addition`
/// instead. A file that is left empty is removed, unless it is a symlink.
fn rewrite(
    path: &Path,
    args: &SetupArgs,
    addition: &str,
    change: impl Fn(&str) -> Result<String>,
) -> Result<()> {
    let old = files::read_text(path)?.unwrap_or_default();
    let new = change(&old)?;
    let shown = path.display();
    let message = if new == old {
        format!("Unchanged: {shown}")
    } else if args.dry_run && args.undo {
        format!("Would take toolspan out of {shown}")
    } else if args.dry_run {
        format!("Would add to {shown}:\n{addition}")
    } else if new.is_empty() && !path.is_symlink() {
        std::fs::remove_file(path).map_err(|error| Error::file("remove", path, error))?;
        format!("Removed: {shown}")
    } else {
        // The change is made again under the lock, in case the file was edited meanwhile.
        files::edit(path, |text| change(text.unwrap_or_default()))?;
        format!("Updated: {shown}")
    };
    console::print(&message)
}

/// Adds the playbook's block to the end of `text`, or updates the block where it is.
fn with_playbook(path: &Path, text: &str) -> Result<String> {
    let newline = line_ending(text);
    let block = format!("{BEGIN}\n## MCP tools\n\n{PLAYBOOK}\n{END}").replace('\n', newline);
    match around_block(path, text)? {
        Some((before, after)) => Ok(format!("{before}{block}{after}")),
        None if text.is_empty() => Ok(format!("{block}{newline}")),
        None => Ok(format!("{text}{newline}{block}{newline}")),
    }
}

/// Removes the playbook's block with the line break that was added on each side of it, which
/// restores the file exactly.
fn without_playbook(path: &Path, text: &str) -> Result<String> {
    let Some((mut before, after)) = around_block(path, text)? else {
        return Ok(text.into());
    };
    let newline = line_ending(text);
    let after = after.strip_prefix(newline).unwrap_or(after);
    // The break before the block stays if removing it would join two of the user's lines.
    if let Some(shorter) = before.strip_suffix(newline)
        && (after.is_empty() || shorter.ends_with('\n'))
    {
        before = shorter;
    }
    Ok(format!("{before}{after}"))
}

/// Returns the text before and after the playbook's block, or `None` if there is no block.
fn around_block<'a>(path: &Path, text: &'a str) -> Result<Option<(&'a str, &'a str)>> {
    let Some((before, rest)) = text.split_once(BEGIN) else {
        return Ok(None);
    };
    let Some((_, after)) = rest.split_once(END) else {
        let cause = format!("it has `{BEGIN}` but no `{END}`");
        return Err(
            Error::file("edit", path, cause).advice("Remove the rest of the block by hand.")
        );
    };
    Ok(Some((before, after)))
}

fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
