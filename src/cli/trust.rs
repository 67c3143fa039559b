//! `trust`: says what a project could make servers run, and asks before allowing that.

use clap::Args;

use super::invocation::Invocation;
use super::{console, dialogue};
use crate::api::Result;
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
        Trust::update(&invocation.paths, |trust| {
            trust.projects.remove(&root);
            Ok(())
        })?;
        return console::print(&format!("{} is no longer trusted.", root.display()));
    }
    let mut digest = String::new();
    let mut outcome = "Trusted.";
    console::print(&format!(
        "Your servers would start in {}, where launchers such as python, npx and uv load code.",
        root.display()
    ))?;
    if let Some(document) = Document::read(&path)? {
        // An invalid file is refused before the user is asked about it.
        Config::from(&document, None)?;
        console::print(&what_would_run(&document)?)?;
        digest = project::digest(&document);
        outcome = "Trusted. Its own servers are trusted until the file changes.";
    }
    dialogue::agree("Trust this project?", args.yes)?;
    Trust::update(&invocation.paths, |trust| {
        trust.projects.insert(root, digest);
        Ok(())
    })?;
    console::print(outcome)
}

/// Lists the file's servers in full. Nothing is masked or summarised, since a variable such as
/// NODE_OPTIONS can run code just as a command can.
fn what_would_run(document: &Document) -> Result<String> {
    let mut text = format!(
        "{} would run these, with your permissions and any variables that they name:",
        document.path.display()
    );
    for found in dialect::servers(document, None)? {
        text += &format!("\n  {}: {}", found.name, found.fields);
    }
    if let Some(defaults) = document.value.get("serverDefaults") {
        text += &format!("\n  for each of them: {defaults}");
    }
    Ok(text)
}
