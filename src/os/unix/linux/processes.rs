//! The processes of this machine, and their family ties.

use std::collections::HashMap;
use std::fs;

pub struct Processes(HashMap<u32, Process>);

struct Process {
    parent: u32,
    group: u32,
    resident_pages: u64,
}

impl Process {
    /// Returns `None` for a process that has ended.
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The fields follow the program's name, which may itself hold brackets and spaces.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        if *fields.first()? == "Z" {
            return None;
        }
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }
}

impl Processes {
    pub fn read() -> Self {
        let mut all = HashMap::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Ok(pid) = entry.file_name().to_string_lossy().parse()
                && let Some(process) = Process::read(pid)
            {
                all.insert(pid, process);
            }
        }
        Self(all)
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    /// Whether `pid` is `root`, is in the process group that it leads, or descends from either.
    pub fn is_in_tree(&self, mut pid: u32, root: u32) -> bool {
        // Ids can be reused while the list is read, so the parents might form a loop.
        for _ in 0..self.0.len() {
            let Some(process) = self.0.get(&pid) else {
                return false;
            };
            if pid == root || process.group == root {
                return true;
            }
            pid = process.parent;
        }
        false
    }
}

/// Returns the resident bytes of each of these processes, together with all that it started.
pub fn tree_memory(roots: &[u32]) -> HashMap<u32, u64> {
    let processes = Processes::read();
    let mut bytes = HashMap::new();
    for root in roots {
        let tree = processes
            .0
            .iter()
            .filter(|(pid, _)| processes.is_in_tree(**pid, *root));
        let pages: u64 = tree.map(|(_, process)| process.resident_pages).sum();
        bytes.insert(*root, pages * rustix::param::page_size() as u64);
    }
    bytes
}
