//! `serve` and `proxy`.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use clap::{Args, ValueEnum};
use tokio_util::sync::CancellationToken;

use super::args::Shared;
use super::console;
use super::session::{Destination, Session};
use crate::auth::tokens::Tokens;
use crate::config::store::Stored;
use crate::config::{self, Config, Paths, Serve};
use crate::http::{self, Access, Sessions};
use crate::mcp;
use crate::model::{Caller, Code, Error, Result, id};
use crate::platform::{self, OwnStreams};
use crate::runtime::logging::{self, Audit};
use crate::runtime::server::{Claim, Runtime};
use crate::runtime::{Info, Serving, client};

const DEFAULT_PORT: u16 = 3050;
const DETACHED: &str = "--detached";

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
        Self { max_result_bytes: args.max_result_bytes, args_as_string: args.args_as_string }
    }
}

pub fn serve(session: &Session, args: ServeArgs) -> Result<()> {
    let paths = &session.paths;
    if args.status {
        let stopped = || {
            Code::LocalRuntimeUnavailable
                .because("The runtime is not running.")
                .advice("It starts with the next command that needs it.")
        };
        console::print(&describe(&client::status(paths)?.ok_or_else(stopped)?, paths))
    } else if args.stop {
        console::print(&client::stop(paths)?.map_or_else(
            || "The runtime is not running.".into(),
            |info| format!("Stopped the runtime (pid {}).", info.pid),
        ))
    } else if args.restart {
        match client::stop(paths)?.and_then(|info| info.serving) {
            Some(serving) => in_background(paths, &serving.arguments, &serving.directory),
            None => console::print(&client::start(paths)?.map(|info| describe(&info, paths)).unwrap_or_default()),
        }
    } else if args.transport == Transport::Stdio {
        stdio(session, args.face)
    } else if args.background {
        in_background(paths, &own_arguments(session), Path::new("."))
    } else {
        over_http(session, &args)
    }
}

fn describe(info: &Info, paths: &Paths) -> String {
    let url = info.serving.as_ref().map(|serving| format!("\nurl: {}", serving.url)).unwrap_or_default();
    format!(
        "status: running\npid: {}\nversion: {}\nbackends: {}{url}\nconfig: {}\nlog: {}",
        info.pid,
        info.version,
        info.backends,
        paths.file.display(),
        paths.runtime_log().display()
    )
}

/// This command again, with what its variables said about the config and the view made explicit.
fn own_arguments(session: &Session) -> Vec<String> {
    let typed = std::env::args().skip(1).filter(|word| word != "--background" && word != DETACHED);
    typed.chain(session.implied_arguments()).collect()
}

fn in_background(paths: &Paths, arguments: &[String], directory: &Path) -> Result<()> {
    let log = logging::open_file(paths)?;
    let log_start = log.metadata().map_or(0, |file| file.len() as usize);
    let start = || {
        let mut command = platform::own_command()?;
        let mut child = platform::outliving(&mut command)
            .args(arguments)
            .arg(DETACHED)
            .current_dir(directory)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()?;
        BufReader::new(child.stdout.take().expect("stdout is piped")).lines().next().transpose()
    };
    match start().map_err(Error::failed)? {
        Some(url) => console::print(&url),
        None => {
            let log = std::fs::read(paths.runtime_log()).unwrap_or_default();
            let said = String::from_utf8_lossy(log.get(log_start..).unwrap_or_default());
            Err(Error::failed(format!(
                "The server did not start.\n{}",
                said.lines().filter(|line| !line.starts_with('{')).collect::<Vec<_>>().join("\n")
            )))
        }
    }
}

fn over_http(session: &Session, args: &ServeArgs) -> Result<()> {
    if args.detached {
        platform::detach();
    }
    let paths = &session.paths;
    let stored = Config::read(&paths.file, None)?
        .map(|config| config.settings.serve)
        .unwrap_or_default()
        .or(Serve::of_1mcp(&paths.file)?);
    let address = address(args, &stored)?;
    if args.no_auth && !address.ip().is_loopback() {
        return Err(Error::usage("--no-auth is accepted on loopback only.").command("token create NAME"));
    }
    let caller = Caller { project: None, ..config::current_caller()? };
    platform::block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener.map_err(|error| {
            Error::failed(format!("Cannot listen on {address}: {error}."))
                .advice("Choose another --port, or see `toolspan serve --status`.")
        })?;
        let address = listener.local_addr().map_err(Error::failed)?;
        let reachable = if address.ip().is_unspecified() {
            SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port())
        } else {
            address
        };
        let url = format!("http://{reachable}/mcp");
        let named = args
            .external_url
            .iter()
            .filter_map(url::Url::host_str)
            .chain(args.host.as_deref().filter(|host| host.parse::<IpAddr>().is_err()));
        let settings = http::Settings {
            access: if args.no_auth { Access::Open } else { Access::ByToken },
            allowed_hosts: named
                .map(Into::into)
                .chain(args.allowed_host.clone())
                .chain(stored.allowed_hosts.clone())
                .collect(),
            external_url: args
                .external_url
                .as_ref()
                .map_or_else(|| format!("http://{address}"), |url| url.as_str().trim_end_matches('/').into()),
            sessions: if args.stateless { Sessions::Stateless } else { Sessions::Issued },
            mcp: args.face.into(),
            scope: session.scope.clone(),
            caller: caller.clone(),
        };
        let _logs = logging::start(Audit::EveryCall);
        if !args.no_auth && Tokens::read(paths)?.tokens.is_empty() {
            tracing::warn!(
                "there is no token yet, so every request is refused; make one with `toolspan token create NAME`"
            );
        }
        let runtime = Runtime::new(
            paths,
            Some(Serving { url: url.clone(), arguments: own_arguments(session), directory: caller.cwd.clone() }),
        );
        http::spawn(&runtime, listener, address, settings)?;
        let claim = Claim::take_over(paths).await?;
        console::print(&url)?;
        runtime.run(claim).await;
        Ok(())
    })
}

fn address(args: &ServeArgs, stored: &Serve) -> Result<SocketAddr> {
    let of_1mcp = |name| std::env::var(format!("ONE_MCP_{name}")).ok();
    let host = args.host.clone().or(of_1mcp("HOST")).or(stored.host.clone()).unwrap_or_else(|| "127.0.0.1".into());
    let port = args.port.or(of_1mcp("PORT").and_then(|port| port.parse().ok())).or(stored.port).unwrap_or(DEFAULT_PORT);
    let found = (host.trim_matches(['[', ']']), port)
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Error::usage(format!("`{host}` is no address of this machine."))
            .advice("Give --host an address such as 127.0.0.1 or 0.0.0.0.")
    })
}

pub fn stdio(session: &Session, face: FaceArgs) -> Result<()> {
    let mut asker = session.asker()?;
    asker.caller = Caller { client: Some(id::random(12)), ..Caller::clone(&asker.caller) }.into();
    let destination = session.destination()?;
    let streams = OwnStreams::new().map_err(Error::failed)?;
    let served = match destination {
        Destination::Runtime => client::attach(&session.paths, asker, face.into(), &streams),
        Destination::InProcess | Destination::Remote(_) => platform::block_on(async {
            let (engine, stay) = (session.own_engine(&asker)?, CancellationToken::new());
            let serving = mcp::stdio::serve(
                mcp::Face::new(engine.clone()),
                asker,
                face.into(),
                streams.open().map_err(Error::failed)?,
                None,
                &stay,
            );
            let sweeping = async {
                loop {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    engine.sweep();
                }
            };
            tokio::select! {
                () = serving => {}
                () = sweeping => {}
                () = platform::stop_signal() => {}
            }
            engine.shut_down().await;
            Ok(())
        }),
    };
    streams.finish();
    served
}

/// The runtime that a command starts for itself.
pub fn on_demand(shared: &Shared, cache: PathBuf) -> Result<()> {
    platform::detach();
    let paths = Paths { cache, ..Paths::new(shared.config_dir.as_deref(), shared.config.as_deref())? };
    platform::block_on(async {
        if let Some(claim) = Claim::take(&paths)? {
            let _logs = logging::start(Audit::Off);
            Runtime::new(&paths, None).run(Some(claim)).await;
        }
        Ok(())
    })
}
