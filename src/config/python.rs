//! What `python -m` and `python -c` import. Both look in the working directory first.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Process;
use super::process::Variables;

/// The option that keeps the working directory off the search path, from Python 3.11 on.
pub const SAFE_PATH: &str = "-P";

/// Files and packages that projects keep at their top, and that no library imports.
const NEVER_IMPORTED: &[&str] = &["setup", "conftest", "noxfile", "manage", "tests", "docs"];

/// Finds the package that these arguments of Python would run, or an empty name for `-c`.
/// Returns `None` if they would not import from the working directory.
pub fn package_run_by<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut arguments = arguments.into_iter();
    while let Some(options) = arguments.next()?.strip_prefix('-') {
        // Short options can be joined, and the first that takes a value ends them.
        let Some(at) = options.find(['m', 'c', 'W', 'X', 'I', 'P', '-']) else {
            continue;
        };
        let (option, joined) = options[at..].split_at(1);
        match option {
            "I" | "P" => return None,
            "c" => return Some(""),
            "-" => {}
            _ => {
                let value = if joined.is_empty() {
                    arguments.next()?
                } else {
                    joined
                };
                if option == "m" {
                    return value.split('.').next();
                }
            }
        }
    }
    None
}

/// Returns the files and folders in `directory` that an import could find, while `package` runs.
pub fn modules_in(directory: &Path, package: &str) -> Vec<PathBuf> {
    let mut modules = Vec::new();
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_module = path.extension().is_some_and(|ending| {
            ["py", "pyc", "so", "pyd"]
                .iter()
                .any(|known| ending == *known)
        }) || ["__init__.py", "__init__.pyc"]
            .iter()
            .any(|marker| path.join(marker).exists());
        let name = module_name(&path);
        let is_harmless = NEVER_IMPORTED.contains(&name) || name.starts_with("test_");
        // The package itself may be a folder without any marker.
        if entry.file_name() == package || (is_module && (name == package || !is_harmless)) {
            modules.push(path);
        }
    }
    modules
}

pub fn module_name(path: &Path) -> &str {
    let name = path
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    name.split('.').next().unwrap_or_default()
}

/// Whether a process that is Python itself can run with [`SAFE_PATH`], and knows none of these
/// modules from elsewhere. They then have nothing to do with the server.
pub fn can_ignore(modules: &[PathBuf], process: &Process, ambient: &Variables) -> bool {
    let script = "import sys, importlib.util as u; print(any(map(u.find_spec, sys.argv[1:])))";
    let mut command = Command::new(&process.program);
    command
        .args([SAFE_PATH, "-c", script])
        .args(modules.iter().map(|path| module_name(path)));
    command.env_clear().envs(ambient).envs(&process.env);
    command
        .current_dir(std::path::MAIN_SEPARATOR_STR)
        .stdin(Stdio::null());
    command
        .output()
        .is_ok_and(|output| output.stdout.trim_ascii() == b"False")
}

/// Returns the main files of the package that a process runs with `-m`, wherever they may be
/// without asking Python: in its directory, on `PYTHONPATH`, or in its virtual environment.
pub fn package_files(process: &Process) -> Vec<PathBuf> {
    let Some(package) = package_run_by(process.args.iter().map(String::as_str)) else {
        return Vec::new();
    };
    let mut folders = vec![process.directory.clone()];
    folders.extend(
        process
            .env
            .get("PYTHONPATH")
            .into_iter()
            .flat_map(std::env::split_paths),
    );
    let libraries = process.program.with_file_name("../lib").read_dir();
    folders.extend(
        libraries
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("site-packages")),
    );
    let mut files = Vec::new();
    for folder in folders {
        for ending in [".py", "/__init__.py", "/__main__.py", "/server.py"] {
            files.push(
                process
                    .directory
                    .join(&folder)
                    .join(format!("{package}{ending}")),
            );
        }
    }
    files.retain(|file| file.is_file());
    files
}
