//! A bridge's memory, from Linux's `/proc`.

use std::fs::{read_dir, read_to_string};

/// Long enough for a runtime to hand back what it has freed.
pub fn rest() {
    std::thread::sleep(std::time::Duration::from_millis(2500));
}

/// The resident size of a process.
pub fn resident(pid: u32) -> String {
    format!("{:.1} MB", resident_megabytes(pid))
}

pub fn resident_megabytes(pid: u32) -> f64 {
    megabytes(pid, "VmRSS:")
}

pub fn peak(pid: u32) -> String {
    format!("{:.1} MB", megabytes(pid, "VmHWM:"))
}

/// The anonymous memory of a process and its helpers, which the system can neither share nor drop.
pub fn private(pid: u32) -> f64 {
    of_tree(pid, "RssAnon:")
}

/// Adds up one figure for a process and its descendants, apart from the benchmark's own backend.
pub fn of_tree(pid: u32, key: &str) -> f64 {
    let mut total = megabytes(pid, key);
    for thread in read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten()
    {
        let children = read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children
            .split_whitespace()
            .filter_map(|child| child.parse().ok())
        {
            if !is_backend(child) {
                total += of_tree(child, key);
            }
        }
    }
    total
}

fn is_backend(pid: u32) -> bool {
    read_to_string(format!("/proc/{pid}/cmdline"))
        .is_ok_and(|words| words.split('\0').nth(1) == Some("backend"))
}

fn megabytes(pid: u32, key: &str) -> f64 {
    let text = read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kilobytes = text.lines().find_map(|line| {
        line.strip_prefix(key)?
            .trim()
            .strip_suffix(" kB")?
            .parse()
            .ok()
    });
    kilobytes.unwrap_or(0.0) / 1024.0
}
