//! The process of a server that speaks on its stdin and stdout: starting it, its stderr, and its
//! end.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use tokio::process::{ChildStderr, ChildStdin};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::Inbox;
use super::{Fault, Log};
use crate::config::{Definition, Process, Secrets};
use crate::jsonrpc::lines::{Line, LineReader, Outbox, Outflow};
use crate::os::{self, ProcessTree};
use crate::sync::in_background;

/// How long a child gets after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub struct Child {
    pub pid: Option<u32>,
    pub stdin: Outbox,
    log: Arc<Log>,
    /// Where this process's own lines begin in the log.
    log_start: u64,
    ending: Shared<BoxFuture<'static, String>>,
}

impl Child {
    /// Starts the process, and the tasks that serve its three streams.
    pub async fn spawn(
        definition: &Definition,
        process: &Process,
        inbox: Arc<Inbox>,
        log: Arc<Log>,
    ) -> Result<Self, Fault> {
        let mut command = tokio::process::Command::new(&process.program);
        command.args(&process.args).current_dir(&process.directory);
        command
            .env_clear()
            .envs(&definition.ambient)
            .envs(&process.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(if process.keeps_stderr {
            Stdio::piped()
        } else {
            Stdio::null()
        });
        os::set_umask(command.as_std_mut(), definition.umask);
        let spawned = in_background(move || ProcessTree::spawn(&mut command)).await;
        let (mut child, tree) =
            spawned.map_err(|error| Fault::Unreachable(why_not_started(process, &error)))?;

        let pid = child.id();
        let log_start = log.end();
        let (stdin, outflow) = Outbox::new();
        tokio::spawn(write(
            outflow,
            child.stdin.take().expect("stdin is piped"),
            inbox.clone(),
        ));
        let secrets = definition.secrets.clone();
        let ending = tokio::spawn(watch(child, tree, inbox, secrets, log.clone()));
        Ok(Self {
            pid,
            stdin,
            log,
            log_start,
            ending: ending.map(Result::unwrap_or_default).boxed().shared(),
        })
    }

    /// Waits until no process is left, and says how it ended.
    pub async fn ended(&self) -> String {
        self.ending.clone().await
    }

    /// Returns the end of its stderr, worded to follow a sentence about a failure.
    pub fn last_words(&self) -> String {
        self.log.tail(self.log_start)
    }
}

fn why_not_started(process: &Process, error: &std::io::Error) -> String {
    let program = process.program.display().to_string();
    if !process.directory.is_dir() {
        return format!(
            "its directory {} does not exist",
            process.directory.display()
        );
    }
    if error.kind() != std::io::ErrorKind::NotFound {
        return format!("the command `{program}` cannot be run: {error}");
    }
    if process.args.is_empty() && program.contains(' ') {
        return format!("the command `{program}` was not found. Its arguments belong in `args`");
    }
    format!("the command `{program}` was not found")
}

async fn write(outflow: Outflow, mut stdin: ChildStdin, inbox: Arc<Inbox>) {
    // Writing goes first, so that a last cancellation is out before stdin closes.
    tokio::select! {
        biased;
        _ = outflow.write_to(&mut stdin) => inbox.closed.cancel(),
        () = inbox.closed.cancelled() => {}
    }
}

/// Reads the child's output until it exits, and says how it ended.
async fn watch(
    mut child: tokio::process::Child,
    tree: ProcessTree,
    inbox: Arc<Inbox>,
    secrets: Secrets,
    log: Arc<Log>,
) -> String {
    let stdout = child.stdout.take().expect("stdout is piped");
    let reader = inbox.clone();
    let reading =
        AbortOnDropHandle::new(tokio::spawn(async move { reader.read_pipe(stdout).await }));
    let logging = AbortOnDropHandle::new(tokio::spawn(keep_log(
        child.stderr.take(),
        secrets,
        log.clone(),
    )));
    let status = wait(child, tree, &inbox).await;
    // Its last words may still be in the pipes, which an escaped grandchild can hold open.
    let _ = timeout(GRACE / 4, futures_util::future::join(reading, logging)).await;
    inbox.closed.cancel();
    log.note(&format!("the process ended ({status})"));
    format!("its process ended ({status})")
}

/// Waits for the child to exit. Once the connection closes, it makes the child do so.
async fn wait(mut child: tokio::process::Child, tree: ProcessTree, inbox: &Inbox) -> String {
    let has_exited = inbox
        .closed
        .run_until_cancelled(child.wait())
        .await
        .is_some();
    if !has_exited && timeout(GRACE, child.wait()).await.is_err() {
        tree.ask_to_stop();
        let _ = timeout(GRACE, child.wait()).await;
    }
    drop(tree);
    match child.wait().await {
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    }
}

async fn keep_log(stderr: Option<ChildStderr>, secrets: Secrets, log: Arc<Log>) {
    let Some(stderr) = stderr else { return };
    let mut lines = LineReader::new(stderr, 64 << 10);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(line) => log.add(&secrets.mask(&String::from_utf8_lossy(&line))),
            // Cutting it could leave half a secret that the mask would miss.
            Line::TooLong(_) => log.note("a line of over 64 KiB was left out"),
        }
        // A flood of short lines must not keep callers waiting.
        tokio::task::coop::consume_budget().await;
    }
}
