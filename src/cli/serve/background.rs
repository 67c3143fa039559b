//! Runtimes that outlive the command that started them.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use crate::api::{Environment, Error, Result};
use crate::cli::console;
use crate::cli::invocation::Invocation;
use crate::config::Paths;
use crate::os;
use crate::runtime::claim;
use crate::runtime::logging::{self, Level};
use crate::runtime::server::Runtime;

const DETACHED: &str = "--detached";

/// Returns this command's arguments, with what its variables said about the config and the view
/// made explicit.
pub fn own_arguments(invocation: &Invocation) -> Vec<String> {
    let typed = std::env::args()
        .skip(1)
        .filter(|word| word != "--background" && word != DETACHED);
    typed.chain(invocation.implied_arguments()).collect()
}

/// Starts `serve` as a process of its own in `environment`, and prints its URL once it is
/// listening.
pub fn start(paths: &Paths, arguments: &[String], environment: &Environment) -> Result<()> {
    let log = logging::open_file(paths)?;
    let log_start = log.metadata().map_or(0, |file| file.len() as usize);
    let start = || {
        let mut command = os::own_command()?;
        os::set_umask(&mut command, environment.umask);
        let mut child = os::outliving(&mut command)
            .args(arguments)
            .arg(DETACHED)
            .current_dir(&environment.cwd)
            .env_clear()
            .envs(&environment.variables)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()?;
        BufReader::new(child.stdout.take().expect("stdout is piped"))
            .lines()
            .next()
            .transpose()
    };
    match start().map_err(Error::failed)? {
        Some(url) => console::print(&url),
        None => {
            let log = std::fs::read(paths.runtime_log()).unwrap_or_default();
            let said = String::from_utf8_lossy(log.get(log_start..).unwrap_or_default());
            Err(Error::failed(format!(
                "The server did not start.\n{}",
                said.lines()
                    .filter(|line| !line.starts_with('{'))
                    .collect::<Vec<_>>()
                    .join("\n")
            )))
        }
    }
}

/// Runs the runtime that a command starts for itself.
pub fn on_demand(invocation: &Invocation, cache: PathBuf) -> Result<()> {
    os::detach();
    os::keep_freed_memory();
    let paths = Paths {
        cache,
        ..invocation.paths.clone()
    };
    os::block_on(async {
        if let Some(listener) = claim::take(&paths)? {
            let _logger = logging::start(&paths, Level::from_variable()?, std::io::stderr());
            Runtime::new(&paths, None).run(Some(listener)).await;
        }
        Ok(())
    })
}
