//! `import`: copies servers from other clients' configs, which it only ever reads.

mod one_mcp;
mod plan;
mod sources;

use clap::Args;
use plan::Plan;

use super::invocation::Invocation;
use super::{console, dialogue};
use crate::api::{Error, Result};
use crate::config::{Document, edit};

#[derive(Args)]
pub struct ImportArgs {
    /// A file, or one of claude-desktop, claude-code, cursor, vscode, codex, gemini, windsurf, opencode, zed and 1mcp [default: all of them]
    #[arg(value_name = "CLIENT|FILE")]
    source: Option<String>,
    /// Only show what would be added
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn import(invocation: &Invocation, args: ImportArgs) -> Result<()> {
    let (paths, root) = (
        &invocation.paths,
        invocation.caller()?.environment.directory().to_owned(),
    );
    let own = Document::read(&paths.file)?.map_or_else(|| Document::parse(&paths.file, ""), Ok)?;
    let mut plan = Plan::new(&own)?;
    let sources = sources::find(args.source.as_deref(), &root, &mut plan.lines)?;
    for source in sources.iter().filter(|source| source.path != paths.file) {
        plan.lines.push(format!("{}:", source.path.display()));
        // Among several clients, one broken file must not hold up the rest.
        match plan.add_file(invocation, source, &own, &root) {
            Err(error) if sources.len() > 1 => plan.lines.push(format!("  not read: {error}")),
            outcome => outcome?,
        }
    }
    console::print(&plan.lines.join("\n"))?;
    if plan.config.is_empty() && plan.extras.is_empty() {
        return console::print("There is nothing to add.");
    }
    if args.dry_run {
        return console::print("Nothing was changed.");
    }
    dialogue::agree(&format!("Add these to {}?", paths.file.display()), args.yes)?;
    edit::apply(&paths.file, |now| match now.value == own.value {
        true => Ok(plan.config),
        false => Err(
            Error::failed("The config has changed meanwhile, so nothing was added.")
                .command("import"),
        ),
    })?;
    plan.extras.apply(paths)?;
    console::print(&format!(
        "Imported into {}. Next, run {}.",
        paths.file.display(),
        invocation.voice().command("inspect")
    ))
}
