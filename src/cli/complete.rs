//! Completes server names, tools and arguments in a shell. It reads only the cached catalog, so
//! that pressing Tab never starts a server.

use std::ffi::OsStr;
use std::sync::OnceLock;

use clap::FromArgMatches;
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};

use super::console;
use super::invocation::Invocation;
use super::shared::SharedArgs;
use crate::api::{Effort, Error, Names, Reply, Report, Request, Result, ToolList};
use crate::catalog::schema::Shape;
use crate::engine::Engine;
use crate::json::{Json, Object};
use crate::{os, text};

const VARIABLE: &str = "TOOLSPAN_COMPLETE";

/// Builds the parser of the whole command line. It is passed in rather than imported, because that
/// parser refers to the completers in this file.
static PARSER: OnceLock<fn() -> clap::Command> = OnceLock::new();

/// Prints the candidates and ends the process, if the completion script started it.
pub fn answer_shell(parser: fn() -> clap::Command) {
    PARSER.get_or_init(|| parser);
    CompleteEnv::with_factory(parser).var(VARIABLE).complete();
}

/// Prints the script that makes `shell` ask toolspan for completions.
pub fn print_script(shell: &str) -> Result<()> {
    let mut script = Vec::new();
    let shells = Shells::builtins();
    let shell = shells
        .completer(shell)
        .ok_or_else(|| Error::usage("That shell is not supported."))?;
    shell
        .write_registration(VARIABLE, "toolspan", "toolspan", "toolspan", &mut script)
        .map_err(Error::failed)?;
    console::print(&String::from_utf8_lossy(&script))
}

/// Returns the words of the line that is being completed.
fn typed() -> Vec<String> {
    std::env::args()
        .skip_while(|word| word != "--")
        .skip(1)
        .collect()
}

/// Asks the engine, using whatever config and selector the typed line names. Returns `None` on any
/// error, since a completion has nowhere to show one.
fn ask<T: TryFrom<Report>>(request: Request) -> Option<T> {
    let build_parser = PARSER.get()?;
    let matches = build_parser()
        .ignore_errors(true)
        .try_get_matches_from(typed())
        .ok()?;
    let shared = SharedArgs::from_arg_matches(&matches).unwrap_or_default();
    let invocation = Invocation::new(shared).ok()?;
    let engine = Engine::local(&invocation.paths);
    let caller = invocation.caller().ok()?.into();
    let reply = os::block_on(async { engine.start(&caller, request).finish().await });
    reply.and_then(Reply::into_report).ok()
}

/// Returns each cached tool's `server/tool` and its definition.
fn known_tools() -> Vec<(String, Object)> {
    let request = Request::Tools {
        server: None,
        effort: Effort::AlreadyKnown,
    };
    let Some(list) = ask::<ToolList>(request) else {
        return Vec::new();
    };
    let mut tools = Vec::new();
    for server in &list.servers {
        for tool in server.tools.iter().filter_map(Json::object) {
            let name = tool.text("name").unwrap_or_default();
            let reference = format!("{}/{name}", server.server);
            tools.push((reference, tool));
        }
    }
    tools
}

/// Offers `word` if it continues the `current` one. Names come from backends and a shell may insert
/// them unquoted, so a word with special characters is never offered.
fn candidate(current: &OsStr, word: String, help: Option<&str>) -> Option<CompletionCandidate> {
    let is_plain = word
        .chars()
        .all(|character| character.is_alphanumeric() || "/_-.=".contains(character));
    if !is_plain || !word.starts_with(current.to_str()?) {
        return None;
    }
    let help = help.map(|help| {
        let line = text::one_line(&help.replace(char::is_control, " "));
        text::clip(&line, 60).into_owned().into()
    });
    Some(CompletionCandidate::new(word).help(help))
}

/// Completes a server's name.
pub fn servers(current: &OsStr) -> Vec<CompletionCandidate> {
    let Some(names) = ask::<Names>(Request::Names) else {
        return Vec::new();
    };
    names
        .servers
        .into_iter()
        .filter_map(|name| candidate(current, name, None))
        .collect()
}

/// Completes a `server/tool`.
pub fn tools(current: &OsStr) -> Vec<CompletionCandidate> {
    let mut candidates = Vec::new();
    for (reference, tool) in known_tools() {
        let description = tool.text("description");
        candidates.extend(candidate(current, reference, description.as_deref()));
    }
    candidates
}

/// Completes a server or a tool. Tools are offered only once something has been typed.
pub fn targets(current: &OsStr) -> Vec<CompletionCandidate> {
    let mut candidates = servers(current);
    if !current.is_empty() {
        candidates.extend(tools(current));
    }
    candidates
}

/// Completes a `key=` of the tool that the typed line names.
pub fn arguments(current: &OsStr) -> Vec<CompletionCandidate> {
    let words = typed();
    let named = known_tools()
        .into_iter()
        .find(|(reference, _)| words.contains(reference));
    let Some((_, tool)) = named else {
        return Vec::new();
    };
    let schema = tool
        .get("inputSchema")
        .map(Json::to_value)
        .unwrap_or_default();
    let shape = Shape::of(&schema);
    let mut candidates = Vec::new();
    for field in shape.fields() {
        let description = shape.property(field.name).description();
        candidates.extend(candidate(current, format!("{}=", field.name), description));
    }
    candidates
}
