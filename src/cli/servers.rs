//! `mcp …`: editing the list of servers, and looking after them.

use std::path::Path;
use std::time::Duration;

use clap::{Args, Subcommand};
use clap_complete::ArgValueCompleter;
use serde_json::{Map, Value, json};

use super::session::{Session, ask_in_process};
use super::{complete, console, cost, login, query};
use crate::config::edit::{self, Change};
use crate::config::{self, Config, Document, Entry, Paths, dialect};
use crate::engine::Engine;
use crate::model::text::{self, shell_word};
use crate::model::{Asker, Code, Error, Json, Reply, Report, Request, Restart, Result, Scope};
use crate::platform::files;
use crate::render::{self, Format, terminal};
use crate::source::Source;
use crate::source::local::{Local, no_config};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum McpCommand {
    /// Add a server, after checking that it connects. --url and --tags describe the server here
    #[command(
        after_help = "Examples:\n  toolspan mcp add git --tags dev -- uvx mcp-server-git\n  toolspan mcp add docs --url https://example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'"
    )]
    Add(AddArgs),
    /// List the configured servers, without their secrets
    #[command(after_help = "Example:\n  toolspan mcp list --format json")]
    List {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Take a server out of the config
    #[command(after_help = "Example:\n  toolspan mcp remove git")]
    Remove(Named),
    /// Switch a server back on
    #[command(after_help = "Example:\n  toolspan mcp enable git")]
    Enable(Named),
    /// Switch a server off, keeping its entry
    #[command(after_help = "Example:\n  toolspan mcp disable git")]
    Disable(Named),
    /// Show each instance, its process and its protocol
    #[command(after_help = "Example:\n  toolspan mcp status git")]
    Status {
        #[arg(add = ArgValueCompleter::new(complete::servers))]
        name: Option<String>,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Print the end of a server's stderr
    #[command(after_help = "Example:\n  toolspan mcp logs git --follow")]
    Logs {
        #[command(flatten)]
        server: Named,
        /// Keep printing new lines
        #[arg(long)]
        follow: bool,
    },
    /// Restart one backend. This interrupts its calls
    #[command(after_help = "Example:\n  toolspan mcp restart git --context team --confirm-non-loopback")]
    Restart {
        #[command(flatten)]
        server: Named,
        /// An id from `mcp status`, or its beginning [default: your own instance]
        #[arg(long, value_name = "ID")]
        instance: Option<String>,
        /// Go ahead on a runtime that serves other machines
        #[arg(long)]
        confirm_non_loopback: bool,
    },
    /// Log in to a server that uses OAuth
    #[command(after_help = "Example:\n  toolspan mcp login docs --no-browser")]
    Login {
        #[command(flatten)]
        server: Named,
        /// Open no browser: visit the address elsewhere, and paste back where it led
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's OAuth tokens
    #[command(after_help = "Example:\n  toolspan mcp logout docs")]
    Logout(Named),
    /// Compare the tokens that attaching the servers directly would cost with toolspan's
    #[command(after_help = "Example:\n  toolspan mcp tokens")]
    Tokens {
        #[arg(long, default_value = "text")]
        format: Format,
    },
}

#[derive(Args)]
pub struct Named {
    /// The server
    #[arg(add = ArgValueCompleter::new(complete::servers))]
    name: String,
}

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

pub fn dispatch(session: &Session, command: McpCommand) -> Result<()> {
    match command {
        McpCommand::Add(args) => add(session, &args),
        McpCommand::List { format } => list(session, format),
        McpCommand::Remove(server) => change(session, &server.name, "Removed", |keys, _| Change::remove(keys)),
        McpCommand::Enable(server) => change(session, &server.name, "Enabled", |keys, entry| switch(keys, entry, true)),
        McpCommand::Disable(server) => {
            change(session, &server.name, "Disabled", |keys, entry| switch(keys, entry, false))
        }
        McpCommand::Status { name, format } => query::show(session, Request::Status { server: name }, Some(format)),
        McpCommand::Logs { server, follow } => logs(session, &server.name, follow),
        McpCommand::Restart { server, instance, confirm_non_loopback } => {
            session.report(Request::Restart(Restart {
                server: server.name.clone(),
                instance,
                confirm_non_loopback,
            }))?;
            console::print(&format!("Restarted {}.", server.name))
        }
        McpCommand::Login { server, no_browser } => login::log_in(
            session,
            &server.name,
            if no_browser { login::Browser::Elsewhere } else { login::Browser::Here },
        ),
        McpCommand::Logout(server) => login::log_out(session, &server.name),
        McpCommand::Tokens { format } => cost::compare(session, format),
    }
}

fn add(session: &Session, args: &AddArgs) -> Result<()> {
    let (name, paths) = (args.name.as_str(), &session.paths);
    if dialect::usable_name(name) != name {
        return Err(Error::usage(format!("`{name}` cannot be a server's name."))
            .advice("Choose one without `/`, a leading `@` or surrounding spaces."));
    }
    let entry = new_entry(session, args)?;
    let plan = |document: &Document| {
        if Config::from(document, None)?.servers.contains_key(name) {
            return Err(Error::usage(format!("There is already a server `{name}`."))
                .command(format!("mcp remove {}", shell_word(name))));
        }
        Ok(vec![Change::set(&[dialect::main_section(document), name], entry.clone())])
    };
    let trial = edit::changed(&paths.file, &files::read_text(&paths.file)?.unwrap_or_default(), plan)?;
    let verdict = if args.no_check { String::new() } else { try_out(paths, &trial, name)? };
    edit::apply(&paths.file, plan)?;
    console::print(&format!("Added {name} to {}.{verdict}", paths.file.display()))
}

fn new_entry(session: &Session, args: &AddArgs) -> Result<Value> {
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
        Ok(path) if [".", ".."].iter().any(|dots| word.starts_with(&format!("{dots}/"))) && path.exists() => {
            config::variables::respell(&path.to_string_lossy(), config::variables::Syntax::None)
        }
        _ => word.clone(),
    };
    let mut entry = match (&session.flags.url, args.command.split_first()) {
        (None, Some((command, words))) if args.header.is_empty() => {
            let cwd = args
                .cwd
                .as_ref()
                .map(|cwd| if cwd.contains('$') { cwd.into() } else { std::path::absolute(cwd).unwrap_or_default() });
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
    entry["tags"] = session
        .flags
        .tags
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|tag| !tag.is_empty())
        .collect();
    entry
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value)));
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
    let paths = Paths { file: copy.path().into(), ..paths.clone() };
    // A project's own selector must not hide the newcomer.
    let every_server = Scope { selector: Some(crate::model::Selector::TagFilter("a,!a".into())), ..Scope::default() };
    let (engine, asker) = (
        Engine::new(Source::Local(Local::new(paths.clone())), paths),
        Asker::local(config::current_caller()?, every_server),
    );
    match ask_in_process(&engine, asker, Request::Wait { server: Some(name.into()), timeout_ms: 180_000 }) {
        Ok(Reply::Report(Report::Wait(wait))) => Ok(format!(
            " It connects, with {} tools.",
            wait.servers.iter().map(|server| server.tool_count).sum::<usize>()
        )),
        Ok(_) => Err(Reply::unexpected()),
        Err(error) if error.code == Code::ServerAwaitingOauth => {
            Ok(format!(" It needs a login: run `toolspan mcp login {}`.", shell_word(name)))
        }
        Err(error) => {
            let message = error.message.replace(&*copy.path().to_string_lossy(), "the new config");
            Err(Error { message, ..error }.advice("Nothing was added. Correct it, or add --no-check."))
        }
    }
}

fn change(session: &Session, name: &str, done: &str, change: impl FnOnce(&[String], &Value) -> Change) -> Result<()> {
    if !session.paths.file.exists() {
        return Err(no_config(&session.paths));
    }
    edit::apply(&session.paths.file, |document| {
        let servers = Config::from(document, None)?.servers;
        let offer = text::did_you_mean(&text::nearest(name, servers.keys().map(String::as_str)));
        let server = servers.get(name).ok_or_else(|| {
            Code::ServerNotFound.because(format!("The config has no server `{name}`.{offer}")).command("mcp list")
        })?;
        Ok(vec![change(&server.path, server.path.iter().fold(&document.value, |value, key| &value[key]))])
    })?;
    console::print(&format!("{done} {name}."))
}

/// In the words that the entry already uses.
fn switch(keys: &[String], entry: &Value, is_on: bool) -> Change {
    let under = |key: &str| [keys, &[key.into()]].concat();
    match (entry.get("enabled"), is_on) {
        (Some(_), _) => Change::set(&under("enabled"), json!(is_on)),
        (None, true) => Change::remove(&under("disabled")),
        (None, false) => Change::set(&under("disabled"), json!(true)),
    }
}

fn list(session: &Session, format: Format) -> Result<()> {
    let config = Config::read(&session.paths.file, None)?.ok_or_else(|| no_config(&session.paths))?;
    let filter = config::presets::Preset::selected(session.scope.selector.as_ref(), &session.paths)?.filter;
    let row = |server: &config::Server| {
        let (state, runs) = match &server.entry {
            Ok(entry) => (if server.is_switched_off { "disabled" } else { "enabled" }, summary(entry)),
            Err(error) => ("invalid", error.message.clone()),
        };
        json!({ "server": server.name, "type": server.kind, "state": state, "tags": server.tags.join(","), "runs": runs })
    };
    let servers: Vec<_> = config.servers.values().filter(|server| filter.matches(&server.tags)).map(row).collect();
    print_records(json!({ "servers": servers }), format)
}

/// What an entry starts or connects to, without its secrets.
pub fn summary(entry: &Entry) -> String {
    let words: Vec<_> =
        entry.command.iter().chain(&entry.url).cloned().chain(entry.args.iter().map(|word| word.0.clone())).collect();
    let hidden = |value: Option<&String>| {
        value.filter(|value| config::variables::is_only_reference(value)).map_or(config::MASK.into(), Clone::clone)
    };
    let env = entry.env.0.iter().map(|(name, value)| format!("{name}={}", hidden(value.as_ref())));
    let headers = entry.headers.iter().map(|(name, value)| format!("[{name}: {}]", hidden(Some(&value.0))));
    env.chain(config::masked_words(&words)).chain(headers).collect::<Vec<_>>().join(" ")
}

/// Prints an object whose lists of records become tables in text.
pub fn print_records(value: Value, format: Format) -> Result<()> {
    let json = Json::from(value);
    match format {
        Format::Json => console::print(&json.pretty()),
        Format::Toon => console::print(&render::toon(&json)),
        Format::Text => console::print_own(&terminal::outline(&json.object().unwrap_or_default())),
    }
}

fn logs(session: &Session, name: &str, follow: bool) -> Result<()> {
    let mut after = 0;
    loop {
        let Report::Logs(logs) = session.report(Request::Logs { server: name.into(), after })? else {
            return Err(Reply::unexpected());
        };
        console::print(&logs.lines.join("\n"))?;
        if !follow {
            return Ok(());
        }
        after = logs.end;
        std::thread::sleep(Duration::from_millis(250));
    }
}
