//! The shell face: parse, dispatch, exit status.

mod args;
mod complete;
mod console;
mod cost;
mod credentials;
mod dialogue;
mod doctor;
mod exit;
mod import;
mod invocation;
mod login;
mod model;
mod names;
mod presets;
mod query;
mod run;
mod serve;
mod servers;
mod setup;
mod shared;
mod targets;
mod tokens;
mod trust;

use std::ffi::OsString;
use std::process::ExitCode;

use args::{Cli, Command, Internal};
use clap::{CommandFactory, Parser};
use exit::Exit;
use invocation::Invocation;

use crate::api::{Error, Result};
use crate::render::Voice;

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    complete::answer_shell(Cli::command);
    let arguments: Vec<_> = arguments.into_iter().collect();
    let is_json = wants_json(&arguments);
    let fail = |error: Error, voice: &Voice| {
        console::report_error(&error, voice, is_json);
        ExitCode::from(error.code.exit_status())
    };
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(misuse) if is_json && misuse.use_stderr() => {
            let text = misuse.to_string();
            let message = crate::text::one_line(
                text.split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: "),
            );
            return fail(
                Error::usage(message).command("--help"),
                &Voice::plain_shell(),
            );
        }
        Err(misuse) => {
            let _ = misuse.print();
            // clap's own 2 would read as a tool's error.
            return ExitCode::from(u8::from(misuse.use_stderr()));
        }
    };
    let invocation = match Invocation::new(cli.shared) {
        Ok(invocation) => invocation,
        Err(error) => return fail(error, &Voice::plain_shell()),
    };
    dispatch(&invocation, cli.command).map_or_else(
        |error| fail(error, &invocation.voice()),
        |exit| ExitCode::from(exit as u8),
    )
}

/// Whether errors should be JSON. It reads the raw words, since a usage error must be JSON too.
fn wants_json(arguments: &[OsString]) -> bool {
    let own = arguments
        .split(|word| word == "--")
        .next()
        .unwrap_or_default();
    own.iter()
        .any(|word| word == "--raw" || word == "--format=json")
        || own.windows(2).any(|pair| pair == ["--format", "json"])
}

fn dispatch(invocation: &Invocation, command: Command) -> Result<Exit> {
    match command {
        Command::Run(run) => return run::run(invocation, run),
        Command::Doctor => return doctor::doctor(invocation),
        Command::Read(read) => run::read(invocation, read),
        Command::Instructions => query::instructions(invocation),
        Command::Inspect(inspect) => query::inspect(invocation, inspect),
        Command::Search(search) => query::search(invocation, search),
        Command::Wait(wait) => query::wait(invocation, wait),
        Command::Serve(serve) => serve::serve(invocation, serve),
        Command::Proxy(face) => serve::stdio(invocation, face),
        Command::Mcp(mcp) => servers::dispatch(invocation, mcp),
        Command::Preset(preset) => presets::dispatch(invocation, preset),
        Command::Target(target) => targets::target(invocation, target),
        Command::Auth(auth) => credentials::auth(invocation, auth),
        Command::Admin(admin) => credentials::admin(invocation, admin),
        Command::Token(token) => tokens::dispatch(invocation, token),
        Command::Import(import) => import::import(invocation, import),
        Command::Trust(trust) => trust::trust(invocation, trust),
        Command::CliSetup(setup) => setup::setup(invocation, setup),
        Command::Model(model) => model::dispatch(invocation, model),
        Command::Completions { shell } => complete::print_script(&shell),
        Command::Internal(Internal::Runtime { cache }) => serve::on_demand(invocation, cache),
    }?;
    Ok(Exit::Success)
}
