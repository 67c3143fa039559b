//! `mcp add`: a new entry, which is tried before it is written.

use std::path::Path;

use clap::Args;
use serde_json::{Map, Value, json};

use crate::api::{Caller, Code, Error, Reply, Request, Restriction, Result, Selector};
use crate::cli::invocation::{Invocation, ask_in_process};
use crate::cli::{console, doctor};
use crate::config::edit::{self, Change};
use crate::config::{self, Config, Document, Paths, dialect};
use crate::engine::Engine;
use crate::os::files;
use crate::text::shell_word;

#[derive(Args)]
pub struct AddArgs {
    /// What to call the server
    name: String,
    /// A variable for the server. Write KEY='${NAME}' to keep a secret out of the file
    #[arg(short, long, value_name = "KEY=VALUE")]
    env: Vec<String>,
    /// A header for a server at --url
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Where it runs, which makes one instance serve every project
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Add it without trying it
    #[arg(long)]
    no_check: bool,
    /// The command that starts it
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn add(invocation: &Invocation, args: &AddArgs) -> Result<()> {
    let (name, paths) = (args.name.as_str(), &invocation.paths);
    if dialect::usable_name(name) != name {
        return Err(Error::usage(format!("`{name}` cannot be a server's name."))
            .advice("Choose one without `/`, a leading `@` or surrounding spaces."));
    }
    let entry = new_entry(invocation, args)?;
    let plan = |document: &Document| {
        if Config::from(document, None)?.servers.contains_key(name) {
            return Err(Error::usage(format!("There is already a server `{name}`."))
                .command(format!("mcp remove {}", shell_word(name))));
        }
        Ok(vec![Change::set(
            &[dialect::main_section(document), name],
            entry.clone(),
        )])
    };
    let trial = edit::changed(
        &paths.file,
        &files::read_text(&paths.file)?.unwrap_or_default(),
        plan,
    )?;
    let verdict = if args.no_check {
        String::new()
    } else {
        try_out(paths, &trial, name)?
    };
    edit::apply(&paths.file, plan)?;
    console::print(&format!(
        "Added {name} to {}.{verdict}",
        paths.file.display()
    ))
}

fn new_entry(invocation: &Invocation, args: &AddArgs) -> Result<Value> {
    let pairs = |given: &[String], form: &str| {
        let split = |pair: &String| {
            pair.split_once(|c| c == '=' || (c == ':' && form.contains(':')))
                .map(|(key, value)| (key.trim().to_owned(), json!(value.trim_start())))
        };
        given
            .iter()
            .map(split)
            .collect::<Option<Map<_, _>>>()
            .ok_or_else(|| Error::usage(format!("Expected {form}.")).command("mcp add --help"))
    };
    // The server will run in whichever project calls it.
    let anchored = |word: &String| match std::path::absolute(word) {
        Ok(path)
            if [".", ".."]
                .iter()
                .any(|dots| word.starts_with(&format!("{dots}/")))
                && path.exists() =>
        {
            config::variables::respell(&path.to_string_lossy(), config::variables::Syntax::None)
        }
        _ => word.clone(),
    };
    let mut entry = match (&invocation.flags.url, args.command.split_first()) {
        (None, Some((command, words))) if args.header.is_empty() => {
            let cwd = args.cwd.as_ref().map(|cwd| {
                if cwd.contains('$') {
                    cwd.into()
                } else {
                    std::path::absolute(cwd).unwrap_or_default()
                }
            });
            json!({ "command": anchored(command), "args": words.iter().map(anchored).collect::<Vec<_>>(), "cwd": cwd, "env": pairs(&args.env, "KEY=VALUE")? })
        }
        (Some(url), None) if args.env.is_empty() => {
            json!({ "url": url, "headers": pairs(&args.header, "NAME: VALUE")? })
        }
        _ => {
            return Err(Error::usage(
                "Give either a command after `--` (with any --env), or --url (with any --header).",
            )
            .command("mcp add --help"));
        }
    };
    entry["tags"] = invocation
        .flags
        .tags
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|tag| !tag.is_empty())
        .collect();
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| config::keys::is_set(value));
    }
    Ok(entry)
}

/// Connects through a copy of the config, so that a server that fails leaves the real one untouched.
fn try_out(paths: &Paths, config: &str, name: &str) -> Result<String> {
    let directory = paths.file.parent().unwrap_or(Path::new("."));
    files::create_private_dir(directory)?;
    let ending = format!("-{}", paths.file.file_name().unwrap_or_default().display());
    let copy = tempfile::Builder::new()
        .suffix(&ending)
        .tempfile_in(directory)
        .and_then(|copy| std::fs::write(&copy, config).map(|()| copy));
    let copy = copy.map_err(|error| Error::file("write to", directory, error))?;
    let paths = Paths {
        file: copy.path().into(),
        ..paths.clone()
    };
    // A project's own selector must not hide the newcomer.
    let every_server = Restriction {
        selector: Some(Selector::All),
        ..Restriction::default()
    };
    let (engine, caller) = (
        Engine::local(&paths),
        Caller::local(config::current_environment()?, every_server),
    );
    let wait = Request::Wait {
        server: Some(name.into()),
        timeout_ms: 180_000,
    };
    match ask_in_process(&engine, caller, wait).and_then(Reply::into_report) {
        Ok(wait) => Ok(format!(" {}", doctor::connects(&wait))),
        Err(error) if error.code == Code::ServerAwaitingOauth => Ok(format!(
            " It needs a login: run `toolspan mcp login {}`.",
            shell_word(name)
        )),
        Err(error) => {
            let message = error
                .message
                .replace(&*copy.path().to_string_lossy(), "the new config");
            Err(Error { message, ..error }
                .advice("Nothing was added. Correct it, or add --no-check."))
        }
    }
}
