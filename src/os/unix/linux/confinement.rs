//! What a process can see and do, as the kernel tells it. No process's own word counts.

use std::fs;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use super::processes::Processes;
use crate::id;

const NAMESPACES: [&str; 5] = ["mnt", "net", "pid", "user", "ipc"];
/// The lines of `/proc/PID/status` that say who a process is.
const IDENTITY: [&str; 4] = ["Uid:", "Gid:", "Groups:", "CapEff:"];
/// The lines that show seccomp filters. Landlock does not show, but needs `NoNewPrivs`.
const FILTERS: [&str; 2] = ["NoNewPrivs:", "Seccomp"];
/// The limits that would make a backend fail.
const LIMITS: [&str; 5] = [
    "Max cpu time",
    "Max file size",
    "Max data size",
    "Max processes",
    "Max address space",
];

/// Everything that confines a process. Two processes share a runtime only if theirs are equal.
#[derive(PartialEq, Hash)]
pub struct Confinement {
    traits: Traits,
    /// The oldest ancestor under the same filters, if those are not the whole system's.
    /// A filter cannot be read, so this tells one sandbox from another that merely looks the same.
    origin: Option<u32>,
}

#[derive(PartialEq, Hash)]
struct Traits {
    namespaces: Vec<PathBuf>,
    /// The root directory's path, device and inode.
    root: (PathBuf, u64, u64),
    identity: String,
    filters: String,
    limits: String,
    open_files: u64,
    /// The profile of AppArmor or SELinux.
    label: String,
}

impl Confinement {
    /// Returns this process's confinement, as it was when this was first called.
    /// It fails where `/proc` is missing, or shows the processes of another namespace.
    pub fn own() -> io::Result<&'static Self> {
        static OWN: OnceLock<Option<Confinement>> = OnceLock::new();
        let read = || {
            let pid = std::process::id();
            if fs::read_link("/proc/self").ok()?.to_str()? != pid.to_string() {
                return None;
            }
            Self::of(pid).ok()
        };
        let own = OWN.get_or_init(read).as_ref();
        own.ok_or_else(|| io::Error::other("/proc does not show this process"))
    }

    /// Returns a short name that differs between confinements.
    pub fn name(&self) -> String {
        format!("{:016x}", id::fingerprint(self))
    }

    /// Whether the command at the other end of `socket` is confined in the same way.
    pub fn admits_command(&self, socket: impl AsFd) -> bool {
        peer(socket)
            .and_then(Self::of)
            .is_ok_and(|theirs| theirs == *self)
    }

    /// The same for a runtime. It has left its ancestors, so its origin can no longer be seen.
    pub fn admits_runtime(&self, socket: impl AsFd) -> bool {
        peer(socket)
            .and_then(Traits::of)
            .is_ok_and(|theirs| theirs == self.traits)
    }

    fn of(pid: u32) -> io::Result<Self> {
        let traits = Traits::of(pid)?;
        let mut origin = None;
        if is_filtered(&traits.filters) && filters_of(1).ok().as_ref() != Some(&traits.filters) {
            origin = Some(oldest_ancestor_under(&traits.filters, pid));
        }
        Ok(Self { traits, origin })
    }
}

impl Traits {
    fn of(pid: u32) -> io::Result<Self> {
        let mut namespaces = Vec::new();
        for name in NAMESPACES {
            match fs::read_link(format!("/proc/{pid}/ns/{name}")) {
                Ok(namespace) => namespaces.push(namespace),
                // The kernel has no such namespaces.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        let root = format!("/proc/{pid}/root");
        let directory = fs::metadata(&root)?;
        let status = read(pid, "status")?;
        let limits = read(pid, "limits").unwrap_or_default();
        let mut label = read(pid, "attr/current").unwrap_or_default();
        // Some apps have a profile only to be named by it.
        if label.contains("(unconfined)") {
            label = "unconfined\n".into();
        }
        Ok(Self {
            namespaces,
            root: (fs::read_link(&root)?, directory.dev(), directory.ino()),
            identity: lines_of(&status, &IDENTITY),
            filters: lines_of(&status, &FILTERS),
            open_files: open_files_in(&limits),
            limits: lines_of(&limits, &LIMITS),
            label,
        })
    }
}

/// Returns how many files a runtime under these limits could open. It raises its own soft limit.
fn open_files_in(limits: &str) -> u64 {
    let line = lines_of(limits, &["Max open files"]);
    let hard = line
        .split_whitespace()
        .nth(4)
        .and_then(|hard| hard.parse().ok());
    hard.unwrap_or(u64::MAX).min(crate::limits::OPEN_FILES)
}

fn peer(socket: impl AsFd) -> io::Result<u32> {
    // rustix cannot represent the id 0, which stands for a peer outside our namespace.
    let mut credentials = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let socket = std::os::fd::AsRawFd::as_raw_fd(&socket.as_fd());
    // SAFETY: the kernel writes at most `size` bytes into `credentials`.
    let failed = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut credentials).cast(),
            &mut size,
        )
    };
    if failed != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(credentials.pid as u32)
}

fn read(pid: u32, name: &str) -> io::Result<String> {
    // These files report no size, so without room they would be read in many small steps.
    let mut bytes = Vec::with_capacity(4096);
    fs::File::open(format!("/proc/{pid}/{name}"))?
        .take(u64::MAX)
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Joins the lines of `text` that begin with one of the `prefixes`.
fn lines_of(text: &str, prefixes: &[&str]) -> String {
    let is_wanted = |line: &&str| prefixes.iter().any(|prefix| line.starts_with(prefix));
    text.lines().filter(is_wanted).collect()
}

fn filters_of(pid: u32) -> io::Result<String> {
    Ok(lines_of(&read(pid, "status")?, &FILTERS))
}

fn is_filtered(filters: &str) -> bool {
    filters.contains(|digit| matches!(digit, '1'..='9'))
}

fn oldest_ancestor_under(filters: &str, mut pid: u32) -> u32 {
    while let Some(parent) = parent_of(pid)
        && filters_of(parent).is_ok_and(|theirs| theirs == filters)
    {
        pid = parent;
    }
    pid
}

fn parent_of(pid: u32) -> Option<u32> {
    let line = lines_of(&read(pid, "status").ok()?, &["PPid:"]);
    line.split_whitespace().nth(1)?.parse().ok()
}

/// Whether this process is in a sandbox, as opposed to an ordinary system or container.
pub fn is_sandboxed() -> bool {
    // Any user may read these of the first process, unlike its namespaces.
    fn world(pid: u32) -> Option<(String, u64, String, String)> {
        let first_mount = read(pid, "mountinfo").ok()?.lines().next()?.to_owned();
        let network = fs::metadata(format!("/proc/{pid}/net/dev")).ok()?.ino();
        let users = read(pid, "uid_map").unwrap_or_default();
        Some((first_mount, network, users, filters_of(pid).ok()?))
    }
    static IS_SANDBOXED: LazyLock<bool> = LazyLock::new(|| {
        is_sandbox_program(1)
            || world(1).is_some_and(|first| Some(first) != world(std::process::id()))
    });
    *IS_SANDBOXED
}

/// Returns a number that is the same in sandboxes with the same mounts, even in separate ones.
pub fn mounts_fingerprint() -> u64 {
    static FINGERPRINT: LazyLock<u64> = LazyLock::new(|| {
        let table = read(std::process::id(), "mountinfo").unwrap_or_default();
        // These fields say what is mounted, where and how. The ids before them are always new.
        let mounts = table
            .lines()
            .flat_map(|line| line.split(' ').skip(3).take(3));
        id::fingerprint(Vec::from_iter(mounts))
    });
    *FINGERPRINT
}

/// Whether a process only holds a sandbox open until all others in it have ended.
fn is_sandbox_program(pid: u32) -> bool {
    read(pid, "comm").is_ok_and(|name| ["bwrap", "firejail", "nsjail"].contains(&name.trim()))
}

/// The other processes in this one's sandbox.
#[derive(Default)]
pub struct Fellows {
    /// One that was there last time, which spares looking at all processes again.
    known: Option<u32>,
}

impl Fellows {
    /// Whether any is left, apart from those that this process started.
    pub fn remain(&mut self) -> bool {
        let is_fellow = |pid: u32| Confinement::of(pid).ok().as_ref() == Confinement::own().ok();
        if !self.known.is_some_and(is_fellow) {
            let processes = Processes::read();
            let mut others = processes
                .ids()
                .filter(|pid| !processes.is_in_tree(*pid, std::process::id()));
            self.known = others.find(|pid| is_fellow(*pid) && !is_sandbox_program(*pid));
        }
        self.known.is_some()
    }
}
