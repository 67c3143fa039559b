//! Shell completion, from the cached catalog. It starts nothing.

use std::ffi::OsStr;

use clap::{CommandFactory, FromArgMatches};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};

use super::args::Cli;
use super::console;
use super::session::Session;
use super::shared::Shared;
use crate::catalog::schema::Shape;
use crate::engine::Engine;
use crate::model::{Effort, Error, Names, Object, Reply, Report, Request, Result, ToolList, text};
use crate::platform;

const VARIABLE: &str = "TOOLSPAN_COMPLETE";

/// Ends the process if it was started by the completion script.
pub fn answer_shell() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub fn print_script(shell: &str) -> Result<()> {
    let mut script = Vec::new();
    let shells = Shells::builtins();
    let shell = shells.completer(shell).ok_or_else(|| Error::usage("That shell is not supported."))?;
    shell.write_registration(VARIABLE, "toolspan", "toolspan", "toolspan", &mut script).map_err(Error::failed)?;
    console::print(&String::from_utf8_lossy(&script))
}

/// The words of the line being completed.
fn typed() -> Vec<String> {
    std::env::args().skip_while(|word| word != "--").skip(1).collect()
}

/// The answer under whatever config and selector the line names.
fn ask<T: TryFrom<Report>>(request: Request) -> Option<T> {
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(typed()).ok()?;
    let session = Session::new(Shared::from_arg_matches(&matches).unwrap_or_default()).ok()?;
    let engine = Engine::local(&session.paths);
    platform::block_on(engine.start(&session.asker().ok()?.into(), request).finish()).and_then(Reply::into_report).ok()
}

fn known_tools() -> Vec<(String, Object)> {
    let Some(list) = ask::<ToolList>(Request::Tools { server: None, effort: Effort::AlreadyKnown }) else {
        return Vec::new();
    };
    let tools = list
        .servers
        .iter()
        .flat_map(|server| server.tools.iter().filter_map(move |tool| Some((&server.server, tool.object()?))));
    tools.map(|(server, tool)| (format!("{server}/{}", tool.text("name").unwrap_or_default()), tool)).collect()
}

/// A shell may insert a candidate as it is, so a backend's name that could mean something there is left out.
fn candidate(current: &OsStr, word: String, help: Option<&str>) -> Option<CompletionCandidate> {
    let is_inert = word.chars().all(|character| character.is_alphanumeric() || "/_-.=".contains(character));
    let help =
        help.map(|help| text::clip(&text::one_line(&help.replace(char::is_control, " ")), 60).into_owned().into());
    (is_inert && word.starts_with(current.to_str()?)).then(|| CompletionCandidate::new(word).help(help))
}

pub fn servers(current: &OsStr) -> Vec<CompletionCandidate> {
    let Some(names) = ask::<Names>(Request::Names) else { return Vec::new() };
    names.servers.into_iter().filter_map(|name| candidate(current, name, None)).collect()
}

pub fn tools(current: &OsStr) -> Vec<CompletionCandidate> {
    known_tools()
        .into_iter()
        .filter_map(|(reference, tool)| candidate(current, reference, tool.text("description").as_deref()))
        .collect()
}

pub fn targets(current: &OsStr) -> Vec<CompletionCandidate> {
    servers(current).into_iter().chain(if current.is_empty() { Vec::new() } else { tools(current) }).collect()
}

pub fn arguments(current: &OsStr) -> Vec<CompletionCandidate> {
    let words = typed();
    let Some((_, tool)) = known_tools().into_iter().find(|(reference, _)| words.contains(reference)) else {
        return Vec::new();
    };
    let schema = tool.get("inputSchema").map(|schema| schema.to_value()).unwrap_or_default();
    let shape = Shape::of(&schema);
    shape
        .fields()
        .iter()
        .filter_map(|field| candidate(current, format!("{}=", field.name), shape.property(field.name).description()))
        .collect()
}
