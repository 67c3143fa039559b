//! A server that runs as our child and speaks on its stdin and stdout.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::inbox::Inbox;
use super::{Fault, Log};
use crate::config::{Definition, Process, Secrets};
use crate::jsonrpc::Frame;
use crate::jsonrpc::lines::{self, Line, LineReader, Outbox};
use crate::limits;
use crate::os::{self, ProcessTree};

/// How long a child gets after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub struct Child {
    pub pid: Option<u32>,
    outbox: Outbox,
    /// Resolves, once no process is left, to how it ended.
    pub ending: Shared<BoxFuture<'static, String>>,
}

impl Child {
    pub fn spawn(
        definition: &Definition,
        process: &Process,
        inbox: Arc<Inbox>,
        log: Arc<Log>,
    ) -> Result<Self, Fault> {
        let mut command = tokio::process::Command::new(&process.program);
        command
            .args(&process.args)
            .current_dir(&process.directory)
            .env_clear()
            .envs(&definition.ambient)
            .envs(&process.env);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(if process.keeps_stderr {
                Stdio::piped()
            } else {
                Stdio::null()
            });
        let (mut child, tree) = ProcessTree::spawn(&mut command)
            .map_err(|error| Fault::Unreachable(why_not_started(process, &error)))?;

        let (pid, log_start) = (child.id(), log.end());
        let (outbox, frames) = mpsc::unbounded();
        tokio::spawn(write(
            frames,
            child.stdin.take().expect("stdin is piped"),
            inbox.clone(),
        ));
        let reading = tokio::spawn(read(
            child.stdout.take().expect("stdout is piped"),
            inbox.clone(),
        ));
        let logging = tokio::spawn(keep_log(
            child.stderr.take(),
            definition.secrets.clone(),
            log.clone(),
        ));
        let ending = tokio::spawn(async move {
            let status = wait(child, tree, &inbox).await;
            // Its last words may still be in the pipes, which an escaped grandchild can hold open.
            let stop_reading = [reading.abort_handle(), logging.abort_handle()];
            let _ = timeout(GRACE / 4, futures_util::future::join(reading, logging)).await;
            stop_reading
                .iter()
                .for_each(tokio::task::AbortHandle::abort);
            inbox.closed.cancel();
            let ending = format!("its process ended ({status}){}", log.tail(log_start));
            log.add(&format!("[toolspan] the process ended ({status})"));
            ending
        });
        Ok(Self {
            pid,
            outbox,
            ending: ending.map(Result::unwrap_or_default).boxed().shared(),
        })
    }

    pub fn send(&self, frame: Frame) -> Result<(), Fault> {
        self.outbox
            .unbounded_send(frame)
            .map_err(|_| Fault::Unreachable("its stdin is closed".into()))
    }
}

fn why_not_started(process: &Process, error: &std::io::Error) -> String {
    let program = process.program.display();
    match error.kind() {
        _ if !process.directory.is_dir() => format!(
            "its directory {} does not exist",
            process.directory.display()
        ),
        std::io::ErrorKind::NotFound
            if process.args.is_empty() && program.to_string().contains(' ') =>
        {
            format!("the command `{program}` was not found. Its arguments belong in `args`")
        }
        std::io::ErrorKind::NotFound => format!("the command `{program}` was not found"),
        _ => format!("the command `{program}` cannot be run: {error}"),
    }
}

/// Waits for the child to exit, and makes it do so once the connection closes.
async fn wait(mut child: tokio::process::Child, tree: ProcessTree, inbox: &Inbox) -> String {
    if inbox
        .closed
        .run_until_cancelled(child.wait())
        .await
        .is_none()
        && timeout(GRACE, child.wait()).await.is_err()
    {
        tree.ask_to_stop();
        let _ = timeout(GRACE, child.wait()).await;
    }
    drop(tree);
    child
        .wait()
        .await
        .map_or_else(|error| error.to_string(), |status| status.to_string())
}

async fn write(frames: mpsc::UnboundedReceiver<Frame>, mut stdin: ChildStdin, inbox: Arc<Inbox>) {
    // Writing goes first, so that a last cancellation is out before stdin closes.
    tokio::select! {
        biased;
        _ = lines::write_frames(frames, &mut stdin) => {}
        () = inbox.closed.cancelled() => {}
    }
}

async fn read(stdout: ChildStdout, inbox: Arc<Inbox>) {
    let mut lines = LineReader::new(stdout, inbox.message_limit);
    while let Some(line) = lines.next().await {
        if matches!(&line, Line::Whole(bytes) if bytes.len() >= limits::LARGE) {
            os::widen_pipe(lines.source());
        }
        inbox.receive(line, None).await;
    }
    inbox.closed.cancel();
}

async fn keep_log(stderr: Option<ChildStderr>, secrets: Secrets, log: Arc<Log>) {
    let Some(stderr) = stderr else { return };
    let mut lines = LineReader::new(stderr, 64 << 10);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(line) => log.add(&secrets.mask(&String::from_utf8_lossy(&line))),
            // Cutting it could leave half a secret that the mask would miss.
            Line::TooLong(_) => log.add("[toolspan] a line of over 64 KiB was left out"),
        }
    }
}
