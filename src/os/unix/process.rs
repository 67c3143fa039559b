//! Child processes, signals, and leaving no orphan behind.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{self as os, Pid, Resource, Rlimit, Signal};
use tokio::signal::unix::{SignalKind, signal};

use crate::sync::lock;

/// Returns a command that runs this program again, even if its file has been replaced since.
pub fn own_command() -> io::Result<Command> {
    let path = std::env::current_exe()?;
    if path.exists() {
        return Ok(Command::new(path));
    }
    let mut command = Command::new("/proc/self/exe");
    command.arg0("toolspan");
    Ok(command)
}

/// A child and all that it starts. They are killed when this is dropped, or when we are.
pub struct ProcessTree(Pid);

impl ProcessTree {
    pub fn spawn(
        command: &mut tokio::process::Command,
    ) -> io::Result<(tokio::process::Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = child
            .id()
            .and_then(pid)
            .ok_or_else(|| io::Error::other("it ended at once"))?;
        tell_reaper(group.as_raw_pid());
        Ok((child, Self(group)))
    }

    pub fn ask_to_stop(&self) {
        let _ = os::kill_process_group(self.0, Signal::TERM);
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = os::kill_process_group(self.0, Signal::KILL);
        tell_reaper(-self.0.as_raw_pid());
    }
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// Tells the reaper to watch a process group or, given its negative, to forget it.
///
/// The reaper is a second process, which ends our children when its pipe from us closes. Nothing
/// of ours runs after `kill -9`, and a parent-death signal would miss grandchildren.
fn tell_reaper(change: i32) {
    static PIPE: Mutex<Option<ChildStdin>> = Mutex::new(None);
    let start = || {
        let mut command = crate::os::helper_command("reaper").ok()?;
        command.env_clear().current_dir("/").process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().ok()?.stdin
    };
    let mut pipe = lock(&PIPE);
    *pipe = pipe.take().or_else(start);
    let line = format!("{change}\n");
    if pipe
        .as_mut()
        .is_none_or(|pipe| pipe.write_all(line.as_bytes()).is_err())
    {
        tracing::warn!("no reaper is running, so backends may outlive a killed runtime");
        *pipe = None;
    }
}

/// Runs the reaper: waits for its pipe to close, then ends the process groups that are left.
pub fn reap() {
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match line.parse::<i32>() {
            Ok(group) if group > 1 => groups.insert(group),
            Ok(negated) => groups.remove(&-negated),
            Err(_) => continue,
        };
    }
    let signal_all = |signal| {
        let groups = groups.iter().filter_map(|group| Pid::from_raw(*group));
        groups
            .filter(|group| os::kill_process_group(*group, signal).is_ok())
            .count()
    };
    if signal_all(Signal::TERM) > 0 {
        std::thread::sleep(Duration::from_secs(2));
        signal_all(Signal::KILL);
    }
}

pub fn is_alive(process: u32) -> bool {
    pid(process)
        .is_some_and(|process| os::test_kill_process(process) != Err(rustix::io::Errno::SRCH))
}

/// Prepares a command that is to outlive this process. On Unix the child does it, in [`detach`].
pub fn outliving(command: &mut Command) -> &mut Command {
    command
}

/// Leaves the terminal and the descriptors of whoever started us, so that `$(toolspan …)` returns.
/// It must run before this process opens anything.
pub fn detach() {
    let _ = os::setsid();
    let names: Vec<_> = std::fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .flatten()
        .map(|fd| fd.file_name())
        .collect();
    for inherited in names
        .iter()
        .filter_map(|name| name.to_str()?.parse().ok())
        .filter(|fd: &i32| *fd > 2)
    {
        // SAFETY: nothing in this process owns a descriptor above 2 yet.
        unsafe { libc::close(inherited) };
    }
}

/// Allows more open descriptors. Each backend takes three descriptors, and macOS starts a process with 256.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = os::getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(8192);
    if current.is_some_and(|current| current < wanted) {
        let _ = os::setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                maximum,
            },
        );
    }
}

/// Returns how many descriptors this process may have open.
pub fn descriptor_limit() -> usize {
    os::getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |limit| limit as usize)
}

/// Bounds this process's own memory and processor time.
pub fn confine(memory: u64, time: Duration) {
    for (resource, limit) in [
        (Resource::Data, memory),
        (Resource::Cpu, time.as_secs() + 1),
        (Resource::Core, 0),
    ] {
        let _ = os::setrlimit(
            resource,
            Rlimit {
                current: Some(limit),
                maximum: Some(limit),
            },
        );
    }
}

/// Lets callers' requests go first while this thread works. Elsewhere it would slow the whole process.
pub fn lower_thread_priority() {
    if cfg!(target_os = "linux") {
        let _ = os::nice(10);
    }
}

/// Makes Ctrl-C end the process with status 130. The runtime then sees a vanished caller.
pub fn exit_on_interrupt() {
    extern "C" fn exit(_signal: libc::c_int) {
        // SAFETY: `_exit` may be called from a signal handler.
        unsafe { libc::_exit(130) }
    }
    // SAFETY: the handler does nothing else.
    unsafe { libc::signal(libc::SIGINT, exit as *const () as libc::sighandler_t) };
}

/// Resolves on Ctrl-C or SIGTERM.
pub async fn stop_signal() {
    let listen = |kind| signal(kind).expect("signals can be handled");
    let mut interrupt = listen(SignalKind::interrupt());
    let mut terminate = listen(SignalKind::terminate());
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
}
