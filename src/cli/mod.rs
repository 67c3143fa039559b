//! The shell face: parse, dispatch, exit status.

mod args;
mod complete;
mod console;
mod cost;
mod credentials;
mod dialogue;
mod doctor;
mod import;
mod login;
mod model;
mod presets;
mod query;
mod run;
mod serve;
mod servers;
mod session;
mod setup;
mod shared;
mod targets;
mod tokens;
mod trust;

use std::ffi::OsString;
use std::process::ExitCode;

use args::{Command, Internal};
use session::Session;

use crate::model::{Error, Result};
use crate::render::Voice;

/// How a command that did its job ends.
#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    /// It has already said what is wrong.
    Findings = 1,
    ToolError = 2,
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    complete::answer_shell();
    let arguments: Vec<_> = arguments.into_iter().collect();
    let is_json = wants_json(&arguments);
    let fail = |error: Error, voice: &Voice| {
        console::report_error(&error, voice, is_json);
        ExitCode::from(error.code.exit_status())
    };
    let cli = match args::parse(&arguments) {
        Ok(cli) => cli,
        Err(misuse) if is_json && misuse.use_stderr() => {
            let text = misuse.to_string();
            let message = crate::model::text::one_line(
                text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "),
            );
            return fail(Error::usage(message).command("--help"), &Voice::plain_shell());
        }
        Err(misuse) => {
            let _ = misuse.print();
            // clap's own 2 would read as a tool's error.
            return ExitCode::from(u8::from(misuse.use_stderr()));
        }
    };
    if let Command::Internal(internal) = cli.command {
        return run_internal(internal, &cli.shared);
    }
    let session = match Session::new(cli.shared) {
        Ok(session) => session,
        Err(error) => return fail(error, &Voice::plain_shell()),
    };
    dispatch(&session, cli.command)
        .map_or_else(|error| fail(error, &session.voice()), |exit| ExitCode::from(exit as u8))
}

/// Read from the raw words, since a usage error must be JSON too.
fn wants_json(arguments: &[OsString]) -> bool {
    let own = arguments.split(|word| word == "--").next().unwrap_or_default();
    own.iter().any(|word| word == "--raw" || word == "--format=json")
        || own.windows(2).any(|pair| pair == ["--format", "json"])
}

fn dispatch(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Run(run) => return run::run(session, run),
        Command::Doctor => return doctor::doctor(session),
        Command::Read(read) => run::read(session, read),
        Command::Instructions => query::instructions(session),
        Command::Inspect(inspect) => query::inspect(session, inspect),
        Command::Search(search) => query::search(session, search),
        Command::Wait(wait) => query::wait(session, wait),
        Command::Serve(serve) => serve::serve(session, serve),
        Command::Proxy(face) => serve::stdio(session, face),
        Command::Mcp(mcp) => servers::dispatch(session, mcp),
        Command::Preset(preset) => presets::dispatch(session, preset),
        Command::Target(target) => targets::target(session, target),
        Command::Auth(auth) => credentials::auth(session, auth),
        Command::Admin(admin) => credentials::admin(session, admin),
        Command::Token(token) => tokens::dispatch(session, token),
        Command::Import(import) => import::import(session, import),
        Command::Trust(trust) => trust::trust(session, trust),
        Command::CliSetup(setup) => setup::setup(session, setup),
        Command::Model(model) => model::dispatch(session, model),
        Command::Completions { shell } => complete::print_script(&shell),
        Command::Internal(_) => Ok(()),
    }?;
    Ok(Exit::Success)
}

fn run_internal(internal: Internal, shared: &shared::Shared) -> ExitCode {
    let outcome = match internal {
        Internal::Runtime { cache } => serve::on_demand(shared, cache).map_err(|error| error.message),
        Internal::Select => crate::engine::select::serve(),
        Internal::Reaper => {
            crate::platform::reap();
            Ok(())
        }
    };
    outcome.inspect_err(|reason| console::note(reason)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
