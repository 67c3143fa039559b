//! `doctor`: each check, what it found, and what to do about it.

use super::console;
use super::exit::Exit;
use super::invocation::{Destination, Invocation};
use crate::api::{Error, Request, Result, ServerList, Status, WaitReport};
use crate::backend::no_config;
use crate::client::Credentials;
use crate::config::presets::Presets;
use crate::config::project::{self, ProjectServers};
use crate::config::store::Stored;
use crate::config::targets::Targets;
use crate::config::tokens::Tokens;
use crate::config::{Config, MASK};
use crate::engine::semantic;
use crate::os;
use crate::render::{Voice, terminal};
use crate::runtime::connect;
use crate::text::shell_word;

struct Findings {
    voice: Voice,
    rows: Vec<Vec<String>>,
}

impl Findings {
    fn add(&mut self, verdict: &str, subject: &str, finding: String) {
        self.rows
            .push(vec![verdict.into(), subject.into(), finding]);
    }

    /// Returns whether the check passed.
    fn check(&mut self, subject: &str, outcome: Result<String>) -> bool {
        let passed = outcome.is_ok();
        let finding = outcome.unwrap_or_else(|error| {
            format!(
                "{}. Fix: {}",
                error.message.trim_end_matches('.'),
                error
                    .next
                    .as_ref()
                    .map_or_else(|| "See the message.".into(), |next| self.voice.hint(next))
            )
        });
        self.add(if passed { "ok" } else { "problem" }, subject, finding);
        passed
    }

    /// For checks that are not worth a line when they pass.
    fn only_if_wrong<T>(&mut self, subject: &str, outcome: Result<T>) {
        if let Err(error) = outcome {
            self.check(subject, Err(error));
        }
    }
}

pub fn doctor(invocation: &Invocation) -> Result<Exit> {
    let destination = invocation.destination();
    let mut findings = Findings {
        voice: invocation.voice(),
        rows: Vec::new(),
    };
    let can_go_on = match destination {
        Ok(Destination::Remote(target)) => findings.check(
            "remote",
            invocation
                .ask(Request::Names)
                .map(|_| format!("{} answers.", target.base())),
        ),
        Ok(_) => {
            local_files(invocation, &mut findings) && findings.check("runtime", runtime(invocation))
        }
        Err(error) => findings.check("target", Err(error)),
    };
    if can_go_on {
        let checked = backends(invocation, &mut findings);
        findings.only_if_wrong("servers", checked);
    }
    console::print_own(&terminal::table(&["", "check", "finding"], &findings.rows))?;
    Ok(if findings.rows.iter().any(|row| row[0] == "problem") {
        Exit::Findings
    } else {
        Exit::Success
    })
}

fn local_files(invocation: &Invocation, findings: &mut Findings) -> bool {
    let paths = &invocation.paths;
    let of_project = invocation
        .caller()
        .and_then(|caller| project::servers(caller.environment.directory(), paths));
    if matches!(of_project, Ok(ProjectServers::Untrusted)) {
        findings.add(
            "note",
            "project",
            "Its .mcp.json is not used. Fix: Run `toolspan trust` if you want its servers.".into(),
        );
    }
    let config = Config::read(&paths.file, None).and_then(|config| match (config, &of_project) {
        (None, Ok(ProjectServers::Known(_))) => Ok(Config::default()),
        (config, _) => config.ok_or_else(|| no_config(paths)),
    });
    let is_readable = findings.check(
        "config",
        config
            .as_ref()
            .map(|config| {
                format!(
                    "{} has {} servers.",
                    paths.file.display(),
                    config.servers.len()
                )
            })
            .map_err(Clone::clone),
    );
    findings.only_if_wrong(
        "presets",
        Presets::read(paths).and_then(|presets| {
            presets
                .names()
                .into_iter()
                .try_for_each(|name| presets.get(name).map(drop))
        }),
    );
    findings.only_if_wrong("tokens", Tokens::read(paths));
    findings.only_if_wrong("credentials", Credentials::read(paths));
    findings.only_if_wrong("targets", Targets::read(paths));

    let config = config.unwrap_or_default();
    let holds_values = config
        .servers
        .values()
        .flat_map(|server| &server.entry)
        .any(|entry| entry.summary().contains(MASK));
    for file in [
        Some(paths.beside_config(".env")),
        holds_values.then(|| paths.file.clone()),
    ]
    .into_iter()
    .flatten()
    .filter(|file| os::is_open_to_others(file))
    {
        findings.add(
            "note",
            "permissions",
            format!(
                "Other users can read {}, which may hold secrets. Fix: Run `chmod 600 {}`.",
                file.display(),
                shell_word(&file.to_string_lossy())
            ),
        );
    }
    if let Some(folder) = config.settings.model_folder(paths) {
        findings.check(
            "model",
            semantic::check(&folder).map(|()| format!("{} runs.", folder.display())),
        );
    }
    is_readable
}

fn runtime(invocation: &Invocation) -> Result<String> {
    invocation.ask(Request::Names)?;
    match connect::status(&invocation.paths)? {
        Some(info) if info.version != crate::VERSION => Err(Error::failed(format!(
            "It is toolspan {}, and this is {}.",
            info.version,
            crate::VERSION
        ))
        .command("serve --restart")),
        Some(info) => Ok(format!("It is running, with pid {}.", info.pid)),
        None => Ok("It is not used.".into()),
    }
}

/// A real handshake with each finds missing commands and unset variables as a call would.
fn backends(invocation: &Invocation, findings: &mut Findings) -> Result<()> {
    let list: ServerList = invocation.report(Request::Inspect(Default::default()))?;
    for state in list
        .servers
        .iter()
        .map(|summary| &summary.state)
        .filter(|state| state.status != Status::Disabled)
    {
        let wait = Request::Wait {
            server: Some(state.server.clone()),
            timeout_ms: 30_000,
        };
        findings.check(
            &state.server,
            invocation.report(wait).map(|wait| connects(&wait)),
        );
    }
    Ok(())
}

pub fn connects(wait: &WaitReport) -> String {
    format!(
        "It connects, with {} tools.",
        wait.servers
            .iter()
            .map(|server| server.tool_count)
            .sum::<usize>()
    )
}
