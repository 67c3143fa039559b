//! A command's side of the socket. It blocks, since an event loop would cost more than the call.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::logging::{self, LEVEL_VARIABLE, Level};
use super::protocol::{Build, Command, HEARTBEAT, Info, Note, out_of_reach, runtime_name};
use crate::api::{Caller, Code, Delivery, Error, Question, Reply, Request, Result, ToolResult};
use crate::config::{self, Paths};
use crate::json::{Json, Object};
use crate::limits;
use crate::mcp::{self, Ledger};
use crate::os::{self, ClientSocket, Confinement, OwnStreams};

/// A large result takes few reads, and a small one touches only the first page.
const READ_SIZE: usize = 120 << 10;

/// Whoever watches a request and answers its questions.
pub trait Watcher {
    fn waiting(&mut self, servers: &str);
    fn progress(&mut self, progress: &Json);
    fn answer(&mut self, question: Question) -> Option<Json>;
}

/// Why a connection gave nothing more.
enum Lost {
    Closed,
    /// The runtime is there, but has said nothing for too long.
    Stalled,
    /// The runtime will not serve this process, or its sandbox will not let it speak.
    Refused,
}

impl From<io::Error> for Lost {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Stalled,
            ErrorKind::PermissionDenied => Self::Refused,
            _ => Self::Closed,
        }
    }
}

impl From<Lost> for Error {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::Closed => Code::TransportError
                .because("The runtime stopped before it answered.")
                .command("serve --status"),
            Lost::Refused => out_of_reach("the two are confined differently"),
            Lost::Stalled => Code::LocalRuntimeUnavailable
                .because("The runtime is not responding.")
                .command("serve --stop"),
        }
    }
}

struct Connection(BufReader<ClientSocket>);

impl Connection {
    /// Connects to the runtime, if there is one. It may then stay silent for up to `timeout`.
    fn open(paths: &Paths, timeout: Duration) -> Result<Option<Self>> {
        let socket = match os::connect(&runtime_name(paths)?) {
            Ok(socket) => socket,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            // On Windows, a pipe is busy until the runtime has made the next one.
            Err(error) if cfg!(windows) && error.kind() != ErrorKind::PermissionDenied => {
                return Ok(None);
            }
            Err(error) => return Err(out_of_reach(error)),
        };
        os::set_timeout(&socket, Some(timeout));
        Ok(Some(Self(BufReader::with_capacity(READ_SIZE, socket))))
    }

    /// Whether the process at the other end can be this caller's runtime.
    fn is_ours(&self) -> bool {
        Confinement::own().is_ok_and(|own| own.admits_runtime(self.0.get_ref()))
    }

    /// Sends a command once the runtime has greeted us. If this fails, it will never be acted on.
    fn send(&mut self, command: &Command) -> Result<(), Lost> {
        let opening = format!("{}\n{}\n", Json::of(&Build::own()), Json::of(command));
        // Anybody can listen under a runtime's name, and the command holds the caller's variables.
        let is_ours = self.is_ours();
        // A runtime that is just ending fails that check too, but sends no greeting.
        let greeting = serde_json::from_slice(&self.line()?);
        if !is_ours || !matches!(greeting, Ok(Note::Alive)) {
            return Err(Lost::Refused);
        }
        Ok(self.0.get_mut().write_all(opening.as_bytes())?)
    }

    fn line(&mut self) -> Result<Vec<u8>, Lost> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        if line.pop() == Some(b'\n') {
            Ok(line)
        } else {
            Err(Lost::Closed)
        }
    }

    fn note(&mut self) -> Result<Note, Lost> {
        loop {
            match serde_json::from_slice(&self.line()?).map_err(|_| Lost::Closed)? {
                Note::Alive => {}
                note => return Ok(note),
            }
        }
    }

    /// Sends a command that is answered with the runtime's status. One that is leaving gives none.
    fn manage(&mut self, command: &Command) -> Result<Option<Info>, Lost> {
        match self.send(command).and_then(|()| self.note()) {
            Ok(Note::Status(info)) => Ok(Some(info)),
            Ok(_) | Err(Lost::Closed) => Ok(None),
            Err(lost) => Err(lost),
        }
    }

    /// Follows a request from its first note to its reply.
    fn follow(
        &mut self,
        mut note: Note,
        watcher: &mut impl Watcher,
    ) -> Result<Result<Reply>, Lost> {
        loop {
            match note {
                Note::Waiting(servers) => watcher.waiting(&servers),
                Note::Progress(progress) => watcher.progress(&progress),
                Note::Question(question) => {
                    let line = format!("{}\n", Json::of(&watcher.answer(question)));
                    // If this fails, the next note says why.
                    let _ = self.0.get_mut().write_all(line.as_bytes());
                }
                Note::Report(report) => return Ok(Ok(Reply::Report(report))),
                Note::Failed(error) => return Ok(Err(error)),
                Note::Output(mut output) => {
                    output.result =
                        ToolResult(Object::parse(self.line()?.into()).ok_or(Lost::Closed)?);
                    return Ok(Ok(Reply::Output(output)));
                }
                Note::Alive | Note::Refused | Note::Ready | Note::Status(_) | Note::Retry => {
                    return Err(Lost::Closed);
                }
            }
            note = self.note()?;
        }
    }
}

/// Sends `command` to a runtime that accepts it, starting one if need be, and returns its first
/// note.
/// If this fails, no runtime has acted on the command.
fn deliver(
    paths: &Paths,
    command: &Command,
    timeout: Duration,
) -> Result<(Connection, Result<Note, Lost>)> {
    let start = Instant::now();
    let mut child = None::<Child>;
    // A runtime that is stopping keeps its name until its calls have drained.
    while start.elapsed() < limits::DRAIN_TIME * 2 {
        if let Some(mut connection) = Connection::open(paths, timeout)? {
            match connection.send(command) {
                Ok(()) => match connection.note() {
                    Ok(Note::Retry) => {}
                    note => return Ok((connection, note)),
                },
                Err(Lost::Closed) => {}
                Err(lost) => return Err(lost.into()),
            }
        } else {
            match child.as_mut().map(Child::try_wait) {
                Some(Ok(None)) => {}
                Some(Ok(Some(status))) if !status.success() && os::is_sandboxed() => {
                    return Err(out_of_reach("none can be started in it"));
                }
                Some(Ok(Some(status))) if !status.success() => break,
                // One that lost the race for the name leaves quietly.
                // The winner may have left since.
                _ => child = Some(spawn(paths)?),
            }
        }
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(100)),
        );
    }
    let message = format!(
        "The runtime did not start. Its log is {}.",
        paths.runtime_log().display()
    );
    Err(Code::LocalRuntimeUnavailable
        .because(message)
        .advice("Read the log, or pass --no-runtime."))
}

fn spawn(paths: &Paths) -> Result<Child> {
    // A wrong level is reported here, where the user can see it.
    Level::from_variable()?;
    let log = logging::open_file(paths).map_or_else(|_| Stdio::null(), Stdio::from);
    let start = || {
        let mut command = os::helper_command("runtime")?;
        command.arg("--config-dir").arg(&paths.home);
        command.arg("--config").arg(&paths.file);
        command.arg("--cache").arg(&paths.cache);
        // Each caller brings its own variables, so the runtime keeps none of its starter's secrets.
        command
            .env_clear()
            .envs(config::ambient(&config::own_variables()));
        command.envs(std::env::var_os(LEVEL_VARIABLE).map(|level| (LEVEL_VARIABLE, level)));
        command.current_dir(std::path::MAIN_SEPARATOR_STR);
        os::outliving(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
    };
    start().map_err(|error: io::Error| {
        if os::is_sandboxed() {
            return out_of_reach(error);
        }
        Code::LocalRuntimeUnavailable
            .because(format!("The runtime cannot be started: {error}."))
            .advice("Pass --no-runtime.")
    })
}

/// Has the runtime answer one request.
pub fn ask(
    paths: &Paths,
    caller: &Caller,
    request: &Request,
    watcher: &mut impl Watcher,
) -> Result<Reply> {
    let is_call = request.is_call();
    let failed = |error: Error, delivery| {
        if is_call {
            error.delivered(delivery)
        } else {
            error
        }
    };
    // A runtime that works is never silent for long, so even a short timeout can be kept to.
    let timeout = request
        .timeout()
        .unwrap_or(Duration::MAX)
        .clamp(4 * HEARTBEAT, limits::RUNTIME_SILENCE);
    let command = Command::Ask(caller.clone(), request.clone().into());
    let (mut connection, first) =
        deliver(paths, &command, timeout).map_err(|error| failed(error, Delivery::NotSent))?;
    first
        .and_then(|note| connection.follow(note, watcher))
        .map_err(|lost| failed(lost.into(), Delivery::Unknown))?
}

/// Has a runtime serve MCP on this process's streams, and the next one if that one goes.
pub fn attach(
    paths: &Paths,
    caller: &Caller,
    options: mcp::Options,
    streams: &OwnStreams,
) -> Result<()> {
    let ledger = os::scratch_file().map_err(|error| {
        Error::failed(format!("No temporary file can be made: {error}."))
            .advice("Pass --no-runtime.")
    })?;
    let command = Command::Attach(caller.clone(), options);
    loop {
        match deliver(paths, &command, limits::RUNTIME_SILENCE)? {
            (connection, Ok(Note::Ready)) => {
                let mut socket = connection.0.into_inner();
                os::set_timeout(&socket, None);
                // However this ends, the ledger says what is left to do.
                let _ = streams.lend(&mut socket, &ledger);
            }
            (_, Ok(Note::Failed(error))) => return Err(error),
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
        let state = Ledger::read(&ledger);
        // Coming back before the client needs us would undo a `serve --stop`.
        if state.is_finished || (!state.is_owed_a_response() && !streams.wait_for_input()) {
            return Ok(());
        }
    }
}

/// Describes the runtime. Returns `None` if none is running.
pub fn status(paths: &Paths) -> Result<Option<Info>> {
    manage(paths, &Command::Status)
}

/// Whether a runtime is running that this process can use.
pub fn is_running(paths: &Paths) -> Result<bool> {
    match status(paths) {
        Err(error) if error.code == Code::RuntimeOutOfReach => Ok(false),
        status => Ok(status?.is_some()),
    }
}

/// Asks the runtime to make way. One that was started by `serve` says so and stays.
pub(super) fn ask_to_yield(paths: &Paths) -> Result<Option<Info>> {
    manage(paths, &Command::Yield)
}

fn manage(paths: &Paths, command: &Command) -> Result<Option<Info>> {
    match Connection::open(paths, limits::RUNTIME_GREETING)? {
        Some(mut connection) => Ok(connection.manage(command)?),
        None => Ok(None),
    }
}

/// Starts a runtime unless one is running, and describes it.
pub fn start(paths: &Paths) -> Result<Info> {
    match deliver(paths, &Command::Status, limits::RUNTIME_SILENCE)? {
        (_, Ok(Note::Status(info))) => Ok(info),
        (_, Ok(_)) => Err(Lost::Closed.into()),
        (_, Err(lost)) => Err(lost.into()),
    }
}

/// What [`stop`] did.
pub enum Stopped {
    Nothing,
    Gracefully(Info),
    /// The runtime with this process id did not respond.
    Killed(u32),
}

/// Stops the runtime, and waits until it has ended.
pub fn stop(paths: &Paths) -> Result<Stopped> {
    let Some(mut connection) = Connection::open(paths, limits::RUNTIME_GREETING)? else {
        return Ok(Stopped::Nothing);
    };
    let status = connection.manage(&Command::Stop);
    // A process that holds the name without being our runtime is not ours to kill.
    let is_ours = connection.is_ours();
    if matches!(status, Err(Lost::Refused)) || (status.is_err() && !is_ours) {
        return Err(Lost::Refused.into());
    }
    os::set_timeout(connection.0.get_ref(), Some(limits::DRAIN_TIME * 3));
    // The runtime says nothing more, and the connection closes with its process.
    if let Ok(info) = status
        && let Err(Lost::Closed) = connection.note()
    {
        return Ok(info.map_or(Stopped::Nothing, Stopped::Gracefully));
    }
    let pid = os::kill_peer(connection.0.get_ref()).map_err(|error| {
        Error::failed(format!(
            "The runtime is not responding, and cannot be killed: {error}."
        ))
    })?;
    while connection.line().is_ok() {}
    Ok(Stopped::Killed(pid))
}
