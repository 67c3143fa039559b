//! The command of a server that runs on this machine, with everything filled in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize)]
pub struct Process {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Variables,
    pub keeps_stderr: bool,
    #[serde(skip)]
    pub directory: PathBuf,
    /// The entry's own `cwd`, which tells instances apart in every scope.
    pub cwd: Option<PathBuf>,
}
