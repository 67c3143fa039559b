//! `mcp add`: tries a new server, and then writes its entry to the config.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Map, Value, json};

use crate::api::{Caller, Code, Error, Reply, Request, Restriction, Result, Scope, Selector};
use crate::cli::invocation::{Invocation, ask_in_process};
use crate::cli::{console, doctor};
use crate::config::edit::{self, Change};
use crate::config::scopes::Choice;
use crate::config::variables::{self, Syntax};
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
    /// Who shares an instance [default: what suits the server, or else project]
    #[arg(long)]
    scope: Option<Scope>,
    /// Add it without trying it
    #[arg(long)]
    no_check: bool,
    /// The command that starts it
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn add(invocation: &Invocation, args: &AddArgs) -> Result<()> {
    let name = args.name.as_str();
    let paths = &invocation.paths;
    if dialect::usable_name(name) != name {
        return Err(Error::usage(format!("`{name}` cannot be a server's name."))
            .advice("Choose one without `/`, a leading `@` or surrounding spaces."));
    }
    let mut entry = new_entry(invocation, args)?;
    let fields = entry.as_object_mut().expect("an entry is an object");
    let scope = Choice::of(fields, Choice::DEFAULT);
    scope.apply(fields);
    let plan = |document: &Document| {
        if Config::from(document, None)?.servers.contains_key(name) {
            return Err(Error::usage(format!("There is already a server `{name}`."))
                .command(format!("mcp remove {}", shell_word(name))));
        }
        let section = dialect::main_section(document);
        Ok(vec![Change::set(&[section, name], entry.clone())])
    };
    let current = files::read_text(&paths.file)?.unwrap_or_default();
    let trial = edit::changed(&paths.file, &current, plan)?;
    let verdict = if args.no_check {
        String::new()
    } else {
        try_out(paths, &trial, name)?
    };
    edit::apply(&paths.file, plan)?;
    console::print(&format!(
        "Added {name} to {}.{verdict}\n  {scope}",
        paths.file.display()
    ))
}

/// Builds the config entry that the command line describes. Empty fields are left out.
fn new_entry(invocation: &Invocation, args: &AddArgs) -> Result<Value> {
    let mut entry = match (&invocation.flags.url, args.command.split_first()) {
        (None, Some((command, words))) if args.header.is_empty() => {
            let words: Vec<_> = words.iter().map(|word| anchor_word(word)).collect();
            json!({
                "command": anchor_word(command),
                "args": words,
                "cwd": args.cwd.as_deref().map(anchor_directory),
                "env": parse_pairs(&args.env, &['='], "KEY=VALUE")?,
            })
        }
        (Some(url), None) if args.env.is_empty() => json!({
            "url": url,
            "headers": parse_pairs(&args.header, &[':', '='], "NAME: VALUE")?,
        }),
        _ => {
            return Err(Error::usage(
                "Give either a command after `--` (with any --env), or --url (with any --header).",
            )
            .command("mcp add --help"));
        }
    };
    entry["scope"] = json!(args.scope);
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

/// Splits each pair at the first of the `separators`. `form` shows the expected form in an error.
fn parse_pairs(pairs: &[String], separators: &[char], form: &str) -> Result<Map<String, Value>> {
    let mut parsed = Map::new();
    for pair in pairs {
        let Some((key, value)) = pair.split_once(separators) else {
            return Err(Error::usage(format!("Expected {form}.")).command("mcp add --help"));
        };
        parsed.insert(key.trim().into(), value.trim_start().into());
    }
    Ok(parsed)
}

/// Makes a word such as `./server.js` absolute if that file exists, because the server will run in
/// whichever project calls it. Other words stay as they are.
fn anchor_word(word: &str) -> String {
    if (word.starts_with("./") || word.starts_with("../"))
        && let Ok(path) = std::path::absolute(word)
        && path.exists()
    {
        return variables::respell(&path.to_string_lossy(), Syntax::None);
    }
    word.into()
}

/// Makes `--cwd` absolute, unless it refers to a variable.
fn anchor_directory(cwd: &str) -> PathBuf {
    if cwd.contains('$') {
        cwd.into()
    } else {
        std::path::absolute(cwd).unwrap_or_default()
    }
}

/// Connects to the new server, and returns a sentence about the outcome. It uses a temporary copy
/// of the config, so that a server that fails leaves the real one untouched.
fn try_out(paths: &Paths, config: &str, name: &str) -> Result<String> {
    let directory = paths.file.parent().unwrap_or(Path::new("."));
    files::create_private_dir(directory)?;
    let ending = format!("-{}", paths.file.file_name().unwrap_or_default().display());
    let cannot_write = |error| Error::file("write to", directory, error);
    let copy = tempfile::Builder::new()
        .suffix(&ending)
        .tempfile_in(directory)
        .map_err(cannot_write)?;
    std::fs::write(&copy, config).map_err(cannot_write)?;
    let paths = Paths {
        file: copy.path().into(),
        ..paths.clone()
    };
    // A project's own selector must not hide the new server.
    let every_server = Restriction {
        selector: Some(Selector::All),
        ..Restriction::default()
    };
    let engine = Engine::local(&paths);
    let caller = Caller::local(config::current_environment()?, every_server);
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
        Err(error) if error.code == Code::TrustRequired => Err(error.noting("Nothing was added.")),
        Err(error) => {
            let message = error
                .message
                .replace(&*copy.path().to_string_lossy(), "the new config");
            Err(Error { message, ..error }
                .advice("Nothing was added. Correct it, or add --no-check."))
        }
    }
}
