//! `serve` and `proxy`.

mod args;
mod background;
mod over_http;
mod over_stdio;

use args::Transport;
pub use args::{FaceArgs, ServeArgs};
pub use background::on_demand;
pub use over_stdio::stdio;

use super::console;
use super::invocation::Invocation;
use crate::api::{Code, Result};
use crate::config::{self, Paths};
use crate::runtime::Info;
use crate::runtime::connect::{self, Stopped};

pub fn serve(invocation: &Invocation, args: ServeArgs) -> Result<()> {
    let paths = &invocation.paths;
    if args.status {
        status(paths)
    } else if args.stop {
        stop(paths)
    } else if args.restart {
        restart(paths)
    } else if args.transport == Transport::Stdio {
        stdio(invocation, args.face)
    } else if args.background {
        background::start(
            paths,
            &background::own_arguments(invocation),
            &config::current_environment()?,
        )
    } else {
        over_http::serve(invocation, &args)
    }
}

fn status(paths: &Paths) -> Result<()> {
    match connect::status(paths)? {
        Some(info) => console::print(&describe(&info, paths)),
        None => Err(Code::LocalRuntimeUnavailable
            .because("The runtime is not running.")
            .advice("It starts with the next command that needs it.")),
    }
}

fn stop(paths: &Paths) -> Result<()> {
    console::print(&match connect::stop(paths)? {
        Stopped::Nothing => "The runtime is not running.".into(),
        Stopped::Gracefully(info) => format!("Stopped the runtime (pid {}).", info.pid),
        Stopped::Killed(pid) => {
            format!("Killed the runtime (pid {pid}), which was not responding.")
        }
    })
}

fn restart(paths: &Paths) -> Result<()> {
    match connect::stop(paths)? {
        Stopped::Gracefully(Info {
            serving: Some(serving),
            ..
        }) => {
            return background::start(paths, &serving.arguments, &serving.environment);
        }
        Stopped::Killed(_) => console::note(
            "toolspan: the runtime was not responding, and was killed. If it served HTTP, \
             run `toolspan serve` again.",
        ),
        Stopped::Gracefully(_) | Stopped::Nothing => {}
    }
    console::print(&describe(&connect::start(paths)?, paths))
}

fn describe(info: &Info, paths: &Paths) -> String {
    let url = info
        .serving
        .as_ref()
        .map(|serving| format!("\nurl: {}", serving.url))
        .unwrap_or_default();
    format!(
        "status: running\npid: {}\nversion: {}\nbackends: {}{url}\nconfig: {}\nlog: {}",
        info.pid,
        info.version,
        info.backends,
        paths.file.display(),
        paths.runtime_log().display()
    )
}
