//! A command's side of the socket. It blocks, since an event loop would cost more than the call.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::logging;
use super::protocol::{Build, Command, Info, Note};
use crate::api::{
    Caller, Code, Delivery, Error, Event, Question, Reply, Request, Result, ToolResult,
};
use crate::config::{self, Paths};
use crate::json::{Json, Object};
use crate::limits;
use crate::mcp::{self, Ledger};
use crate::os::{self, ClientSocket, OwnStreams};

/// A large result takes few reads, and a small one touches only the first page.
const READ_SIZE: usize = 120 << 10;

/// Whoever watches a request and answers its questions.
pub trait Listener {
    fn event(&mut self, event: Event);
    fn answer(&mut self, question: Question) -> Option<Json>;
}

struct Connection(BufReader<ClientSocket>);

impl Connection {
    /// Nothing, if no runtime takes the whole command. None has then acted on it.
    fn open(paths: &Paths, command: &Command) -> Result<Option<Self>> {
        let Ok(mut socket) = os::connect(&os::socket_path(&paths.runtime_key())?) else {
            return Ok(None);
        };
        let opening = format!("{}\n{}\n", Json::of(&Build::own()), Json::of(command));
        Ok(socket
            .write_all(opening.as_bytes())
            .is_ok()
            .then(|| Self(BufReader::with_capacity(READ_SIZE, socket))))
    }

    fn line(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        line.pop().filter(|last| *last == b'\n').map(|_| line)
    }

    fn note(&mut self) -> Option<Note> {
        serde_json::from_slice(&self.line()?).ok()
    }
}

/// Sends `command` to a runtime that accepts it, starting one if need be, and returns its first note.
fn deliver(paths: &Paths, command: &Command) -> Result<(Connection, Option<Note>)> {
    let (start, mut child) = (Instant::now(), None::<Child>);
    // A runtime that is stopping keeps its lock until its calls have drained.
    while start.elapsed() < limits::DRAIN_TIME * 2 {
        if let Some(mut connection) = Connection::open(paths, command)? {
            match connection.note() {
                Some(Note::Retry) => {}
                note => return Ok((connection, note)),
            }
        } else {
            match child.as_mut().map(Child::try_wait) {
                Some(Ok(None)) => {}
                Some(Ok(Some(status))) if !status.success() => break,
                // One that lost the race for the lock leaves quietly. The winner may have left since.
                _ => child = Some(spawn(paths)?),
            }
        }
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(100)),
        );
    }
    let error = Code::LocalRuntimeUnavailable.because(format!(
        "The runtime did not start. Its log is {}.",
        paths.runtime_log().display()
    ));
    Err(error.advice("Read the log, or pass --no-runtime."))
}

fn spawn(paths: &Paths) -> Result<Child> {
    let log = logging::open_file(paths).map_or_else(|_| Stdio::null(), Stdio::from);
    let start = || {
        let mut command = os::own_command()?;
        command
            .args(["internal", "runtime", "--config-dir"])
            .arg(&paths.home)
            .arg("--config")
            .arg(&paths.file)
            .arg("--cache")
            .arg(&paths.cache);
        // Each caller brings its own variables, so the runtime keeps none of its starter's secrets.
        command
            .env_clear()
            .envs(config::ambient(&config::own_variables()))
            .current_dir(std::path::MAIN_SEPARATOR_STR);
        os::outliving(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
    };
    start().map_err(|error: io::Error| {
        Code::LocalRuntimeUnavailable
            .because(format!("The runtime cannot be started: {error}."))
            .advice("Pass --no-runtime.")
    })
}

pub fn ask(
    paths: &Paths,
    caller: Caller,
    request: Request,
    listener: &mut impl Listener,
) -> Result<Reply> {
    let is_call = matches!(request, Request::Run(_));
    let fate = |error: Error, delivery| {
        if is_call {
            error.delivered(delivery)
        } else {
            error
        }
    };
    let (mut connection, mut note) = deliver(paths, &Command::Ask(caller, request.into()))
        .map_err(|error| fate(error, Delivery::NotSent))?;
    loop {
        match note {
            Some(Note::Event(event)) => listener.event(event),
            Some(Note::Ask(question)) => {
                let _ = writeln!(
                    connection.0.get_mut(),
                    "{}",
                    Json::of(&listener.answer(question))
                );
            }
            Some(Note::Report(report)) => return Ok(Reply::Report(report)),
            Some(Note::Failed(error)) => return Err(error),
            Some(Note::Output(mut output))
                if let Some(result) = connection
                    .line()
                    .and_then(|line| Object::parse(line.into())) =>
            {
                output.result = ToolResult(result);
                return Ok(Reply::Output(output));
            }
            _ => {
                return Err(fate(
                    Code::TransportError
                        .because("The runtime stopped before it answered.")
                        .command("serve --status"),
                    Delivery::Unknown,
                ));
            }
        }
        note = connection.note();
    }
}

/// Has a runtime serve MCP on this process's streams, and the next one if that one goes.
pub fn attach(
    paths: &Paths,
    caller: Caller,
    options: mcp::Options,
    streams: &OwnStreams,
) -> Result<()> {
    let ledger = os::scratch_file().map_err(|error| {
        Error::failed(format!("No temporary file can be made: {error}."))
            .advice("Pass --no-runtime.")
    })?;
    let command = Command::Attach(caller, options);
    loop {
        match deliver(paths, &command)? {
            (connection, Some(Note::Ready)) => {
                drop(streams.lend(&mut connection.0.into_inner(), &ledger))
            }
            (_, Some(Note::Failed(error))) => return Err(error),
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
        let state = Ledger::read(&ledger);
        // Coming back at once would undo a `serve --stop`.
        if state.is_finished || (!state.is_owed_an_answer() && !streams.wait_for_input()) {
            return Ok(());
        }
    }
}

pub fn status(paths: &Paths) -> Result<Option<Info>> {
    Ok(Connection::open(paths, &Command::Status)?.and_then(info))
}

/// Starts a runtime unless one is running.
pub fn start(paths: &Paths) -> Result<Option<Info>> {
    Ok(
        if let (_, Some(Note::Status(info))) = deliver(paths, &Command::Status)? {
            Some(info)
        } else {
            None
        },
    )
}

/// Returns what was running, once it and its backends have ended.
pub fn stop(paths: &Paths) -> Result<Option<Info>> {
    let Some(mut connection) = Connection::open(paths, &Command::Stop)? else {
        return Ok(None);
    };
    let note = connection.note();
    while connection.line().is_some() {}
    Ok(if let Some(Note::Status(info)) = note {
        Some(info)
    } else {
        None
    })
}

/// Asks the runtime to make way. One that was started by `serve` says so and stays.
pub(super) fn ask_to_yield(paths: &Paths) -> Result<Option<Info>> {
    Ok(Connection::open(paths, &Command::Yield)?.and_then(info))
}

fn info(mut connection: Connection) -> Option<Info> {
    if let Some(Note::Status(info)) = connection.note() {
        Some(info)
    } else {
        None
    }
}
