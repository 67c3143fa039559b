//! `trust`: a project's own servers run only after their user has seen what they would run.

use clap::Args;

use super::invocation::Invocation;
use super::{console, dialogue};
use crate::api::{Error, Result};
use crate::config::project::{self, Trust};
use crate::config::store::Stored;
use crate::config::{Config, Document, dialect};

#[derive(Args)]
pub struct TrustArgs {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Stop trusting this project
    #[arg(long)]
    revoke: bool,
}

pub fn trust(invocation: &Invocation, args: TrustArgs) -> Result<()> {
    let root = invocation.caller()?.environment.directory().to_owned();
    let path = root.join(project::SERVERS_FILE);
    if args.revoke {
        Trust::update(&invocation.paths, |trust| Ok(trust.projects.remove(&root)))?;
        return console::print(&format!("{} is no longer trusted.", path.display()));
    }
    let document = Document::read(&path)?.ok_or_else(|| {
        Error::failed(format!("There is no {}.", path.display()))
            .advice("Run this inside a project that has one.")
    })?;
    Config::from(&document, None)?;
    // Nothing is masked or summarised: a variable such as NODE_OPTIONS can run code as well as a command can.
    let entries = dialect::servers(&document, None)?
        .into_iter()
        .map(|found| format!("\n  {}: {}", found.name, found.fields));
    let defaults = document
        .value
        .get("serverDefaults")
        .map(|defaults| format!("\n  for each of them: {defaults}"));
    console::print(&format!(
        "{} would run these, with your permissions and any variables that they name:{}",
        path.display(),
        entries.chain(defaults).collect::<String>()
    ))?;
    dialogue::agree("Trust them?", args.yes)?;
    Trust::update(&invocation.paths, |trust| {
        Ok(trust.projects.insert(root, project::digest(&document)))
    })?;
    console::print("Trusted, until the file changes.")
}
