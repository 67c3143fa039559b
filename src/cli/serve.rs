//! `serve` and `proxy`.

mod background;
mod over_http;
mod over_stdio;

use std::path::Path;

pub use background::on_demand;
use clap::{Args, ValueEnum};
pub use over_stdio::stdio;

use super::console;
use super::invocation::Invocation;
use crate::api::{Code, Result};
use crate::config::Paths;
use crate::mcp;
use crate::runtime::{Info, connect};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("lifecycle").args(["background", "status", "stop", "restart"]))]
pub struct ServeArgs {
    #[arg(long, default_value = "http", help = "How clients connect")]
    transport: Transport,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "TOOLSPAN_HOST")]
    host: Option<String>,
    /// 0 picks a free one [default: 3050]
    #[arg(long, env = "TOOLSPAN_PORT")]
    port: Option<u16>,
    /// A name by which clients, or their pages, may reach this server
    #[arg(long, value_name = "NAME")]
    allowed_host: Vec<String>,
    /// The address that clients use, behind a proxy. Its name is allowed
    #[arg(long, value_name = "URL")]
    external_url: Option<url::Url>,
    /// Need no token. Only on loopback
    #[arg(long)]
    no_auth: bool,
    /// Issue no sessions, for replicas without sticky routing
    #[arg(long)]
    stateless: bool,
    /// Return once it is listening
    #[arg(long)]
    background: bool,
    /// Say whether a runtime is running; exit 1 if not
    #[arg(long)]
    status: bool,
    /// Stop the runtime and its backends
    #[arg(long)]
    stop: bool,
    /// Stop the runtime and start it as it was
    #[arg(long)]
    restart: bool,
    #[arg(long, hide = true)]
    detached: bool,
    #[command(flatten)]
    face: FaceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Transport {
    Http,
    Stdio,
}

#[derive(Args, Clone, Copy)]
pub struct FaceArgs {
    /// Longer text is saved and previewed; 0 turns that off
    #[arg(long, value_name = "N", default_value_t = 32 << 10, env = "TOOLSPAN_MAX_RESULT_BYTES")]
    max_result_bytes: usize,
    /// Declare run's args as a string, for clients that cannot send an open object
    #[arg(long)]
    args_as_string: bool,
}

impl From<FaceArgs> for mcp::Options {
    fn from(args: FaceArgs) -> Self {
        Self {
            max_result_bytes: args.max_result_bytes,
            args_as_string: args.args_as_string,
        }
    }
}

pub fn serve(invocation: &Invocation, args: ServeArgs) -> Result<()> {
    let paths = &invocation.paths;
    if args.status {
        let stopped = || {
            Code::LocalRuntimeUnavailable
                .because("The runtime is not running.")
                .advice("It starts with the next command that needs it.")
        };
        console::print(&describe(
            &connect::status(paths)?.ok_or_else(stopped)?,
            paths,
        ))
    } else if args.stop {
        console::print(&connect::stop(paths)?.map_or_else(
            || "The runtime is not running.".into(),
            |info| format!("Stopped the runtime (pid {}).", info.pid),
        ))
    } else if args.restart {
        match connect::stop(paths)?.and_then(|info| info.serving) {
            Some(serving) => background::start(paths, &serving.arguments, &serving.directory),
            None => console::print(
                &connect::start(paths)?
                    .map(|info| describe(&info, paths))
                    .unwrap_or_default(),
            ),
        }
    } else if args.transport == Transport::Stdio {
        stdio(invocation, args.face)
    } else if args.background {
        background::start(
            paths,
            &background::own_arguments(invocation),
            Path::new("."),
        )
    } else {
        over_http::serve(invocation, &args)
    }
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
