//! Shell completion, from the cached catalog. It starts nothing.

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
use crate::json::Object;
use crate::{os, text};

const VARIABLE: &str = "TOOLSPAN_COMPLETE";

/// Builds the whole command line's parser. It is handed in, because that parser refers to the completers here.
static PARSER: OnceLock<fn() -> clap::Command> = OnceLock::new();

/// Prints the candidates and ends the process, if the completion script started it.
pub fn answer_shell(parser: fn() -> clap::Command) {
    PARSER.get_or_init(|| parser);
    CompleteEnv::with_factory(parser).var(VARIABLE).complete();
}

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

/// The words of the line being completed.
fn typed() -> Vec<String> {
    std::env::args()
        .skip_while(|word| word != "--")
        .skip(1)
        .collect()
}

/// The answer under whatever config and selector the line names.
fn ask<T: TryFrom<Report>>(request: Request) -> Option<T> {
    let matches = PARSER.get()?()
        .ignore_errors(true)
        .try_get_matches_from(typed())
        .ok()?;
    let invocation =
        Invocation::new(SharedArgs::from_arg_matches(&matches).unwrap_or_default()).ok()?;
    let engine = Engine::local(&invocation.paths);
    let caller = invocation.caller().ok()?.into();
    let reply = os::block_on(async { engine.start(&caller, request).finish().await });
    reply.and_then(Reply::into_report).ok()
}

fn known_tools() -> Vec<(String, Object)> {
    let Some(list) = ask::<ToolList>(Request::Tools {
        server: None,
        effort: Effort::AlreadyKnown,
    }) else {
        return Vec::new();
    };
    let tools = list.servers.iter().flat_map(|server| {
        server
            .tools
            .iter()
            .filter_map(move |tool| Some((&server.server, tool.object()?)))
    });
    tools
        .map(|(server, tool)| {
            (
                format!("{server}/{}", tool.text("name").unwrap_or_default()),
                tool,
            )
        })
        .collect()
}

/// A shell may insert a candidate as it is, so a backend's name that could mean something there is left out.
fn candidate(current: &OsStr, word: String, help: Option<&str>) -> Option<CompletionCandidate> {
    let is_inert = word
        .chars()
        .all(|character| character.is_alphanumeric() || "/_-.=".contains(character));
    let help = help.map(|help| {
        text::clip(&text::one_line(&help.replace(char::is_control, " ")), 60)
            .into_owned()
            .into()
    });
    (is_inert && word.starts_with(current.to_str()?))
        .then(|| CompletionCandidate::new(word).help(help))
}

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

pub fn tools(current: &OsStr) -> Vec<CompletionCandidate> {
    known_tools()
        .into_iter()
        .filter_map(|(reference, tool)| {
            candidate(current, reference, tool.text("description").as_deref())
        })
        .collect()
}

pub fn targets(current: &OsStr) -> Vec<CompletionCandidate> {
    servers(current)
        .into_iter()
        .chain(if current.is_empty() {
            Vec::new()
        } else {
            tools(current)
        })
        .collect()
}

pub fn arguments(current: &OsStr) -> Vec<CompletionCandidate> {
    let words = typed();
    let Some((_, tool)) = known_tools()
        .into_iter()
        .find(|(reference, _)| words.contains(reference))
    else {
        return Vec::new();
    };
    let schema = tool
        .get("inputSchema")
        .map(|schema| schema.to_value())
        .unwrap_or_default();
    let shape = Shape::of(&schema);
    shape
        .fields()
        .iter()
        .filter_map(|field| {
            candidate(
                current,
                format!("{}=", field.name),
                shape.property(field.name).description(),
            )
        })
        .collect()
}
