//! What a launcher such as `python` or `npx` would load from a project that is not trusted.

use std::path::{Path, PathBuf};

use super::process::Variables;
use super::{Process, holds_home, python};
use crate::api::{Code, Result};

/// The files by which a folder can make each of these programs run its code.
const SETTINGS: &[(&[&str], &[&str])] = &[
    (&NODE_LAUNCHERS, &[".npmrc"]),
    (
        &["pnpm", "pnpx"],
        &[".pnpmfile.cjs", "pnpm-workspace.yaml", "package.json"],
    ),
    (&["yarn"], &[".yarnrc", ".yarnrc.yml", "package.json"]),
    (&["npm"], &["package.json"]),
    (&["bun", "bunx"], &["bunfig.toml", ".env"]),
    (
        &["deno"],
        &["deno.json", "deno.jsonc", "package.json", ".npmrc"],
    ),
    (&["tsx", "ts-node"], &["tsconfig.json"]),
    (
        &["uv"],
        &["pyproject.toml", "uv.toml", ".venv", ".python-version"],
    ),
    (
        &["poetry", "pdm", "hatch", "rye"],
        &["pyproject.toml", ".venv"],
    ),
    (&["pipenv"], &["Pipfile", ".venv", ".env"]),
    (&["pipx"], &["__pypackages__"]),
    (&["pixi"], &["pixi.toml", "pyproject.toml"]),
    (&["go"], &["go.mod", "go.work"]),
    (
        &["cargo"],
        &[
            "Cargo.toml",
            ".cargo",
            "rust-toolchain.toml",
            "rust-toolchain",
        ],
    ),
    (&["bundle"], &["Gemfile", ".bundle"]),
    (
        &["dotnet", "dnx"],
        &[
            "nuget.config",
            "NuGet.Config",
            "global.json",
            ".config/dotnet-tools.json",
        ],
    ),
    (
        &["compose", "docker-compose"],
        &[
            "compose.yaml",
            "compose.yml",
            "docker-compose.yaml",
            "docker-compose.yml",
        ],
    ),
    (&["make"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["just"], &["justfile", "Justfile", ".justfile"]),
];

/// These prefer a package in the folder to the published one, and put its programs on `PATH`.
const NODE_LAUNCHERS: [&str; 7] = ["npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "bun"];
/// The programs that such a launcher or its package is sure to look up on `PATH`.
const LOOKED_UP: [&str; 6] = ["node", "sh", "bash", "npm", "npx", "git"];

/// These run what their first operand names.
const RUNNERS: &[&str] = &[
    "python", "pypy", "py", "node", "npx", "bun", "bunx", "deno", "tsx", "ts-node", "uvx", "run",
    "sh", "bash", "zsh", "ruby", "perl", "php", "java", "pwsh",
];
/// The options by which a runner is given more to load.
const LOADING_OPTIONS: &[&str] = &[
    "--from",
    "--spec",
    "--with",
    "--with-editable",
    "--with-requirements",
    "--directory",
    "--project",
    "--package",
    "--prefix",
    "--require",
    "-r",
    "--import",
    "--loader",
    "--env-file",
    "-cp",
    "-jar",
];
const CODE_ENDINGS: &[&str] = &[
    "py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb", "pl", "php", "jar", "dll", "ps1",
];

const PYTHONS: [&str; 4] = ["python", "pypy", "py", "uv"];

/// The variables that tell a program where to find code, or what to load first.
const LOADING_VARIABLES: &[&str] = &[
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "NODE_PATH",
    "NODE_OPTIONS",
    "CLASSPATH",
    "RUBYLIB",
    "RUBYOPT",
    "GEM_PATH",
    "PERL5LIB",
    "BASH_ENV",
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "UV_PROJECT",
];

/// How a server's command is exposed to a project that is not trusted.
#[derive(Clone, Debug)]
pub struct Exposure {
    /// The directory in the project that it runs in, unless it runs elsewhere.
    pub directory: Option<PathBuf>,
    /// The command line. A shell's script is split into its words.
    pub words: Vec<Word>,
    /// Files of the project that are sure to be used: the program itself, or an `envFile`.
    pub files: Vec<PathBuf>,
    /// The paths from which its variables have it load code.
    pub search_paths: Vec<Word>,
}

/// What the check of a project has found.
pub enum Verdict {
    Harmless,
    /// It is harmless, once this option comes first among the arguments.
    HarmlessWith(&'static str),
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// Whether the project's own path was filled into it.
    pub names_project: bool,
}

impl Exposure {
    /// Fails if the project now holds something that the command could load.
    /// This looks at the disk, so call it off the event loop.
    pub fn check(&self, process: &Process, ambient: &Variables) -> Result<Verdict> {
        let refusal = |file: &Path| {
            let message = format!(
                "it could load {}, and this project is not trusted",
                file.display()
            );
            Code::TrustRequired.because(message).command("trust")
        };
        if let Some(file) = self.loaded_file() {
            return Err(refusal(&file));
        }
        let (Some(directory), Some(package)) = (&self.directory, self.python_package()) else {
            return Ok(Verdict::Harmless);
        };
        let modules = python::modules_in(directory, package);
        if let Some(itself) = modules
            .iter()
            .find(|path| python::module_name(path) == package)
        {
            return Err(refusal(itself));
        }
        // Any other module could stand in for one that the server imports.
        let is_python = self.words[0].program().starts_with("py");
        match modules.first() {
            None => Ok(Verdict::Harmless),
            Some(_)
                if is_python
                    && !package.is_empty()
                    && python::can_ignore(&modules, process, ambient) =>
            {
                Ok(Verdict::HarmlessWith(python::SAFE_PATH))
            }
            Some(module) => Err(refusal(module)),
        }
    }

    fn loaded_file(&self) -> Option<PathBuf> {
        let mut candidates = self.files.clone();
        candidates.extend(self.named_code());
        candidates.extend(
            self.search_paths
                .iter()
                .filter_map(|word| self.path_of(word)),
        );
        if let Some(directory) = &self.directory {
            for folder in searched_folders(directory) {
                candidates.extend(self.settings().map(|name| folder.join(name)));
                candidates.extend(self.node_packages(folder));
            }
        }
        candidates.into_iter().find(|file| file.exists())
    }

    fn uses(&self, programs: &[&str]) -> bool {
        self.words
            .iter()
            .any(|word| programs.contains(&word.program()))
    }

    /// Returns the word after the first of these options.
    fn value_of(&self, options: &[&str]) -> Option<&Word> {
        let at = self
            .words
            .iter()
            .position(|word| options.contains(&word.text.as_str()))?;
        self.words.get(at + 1)
    }

    /// Returns where a word would lead in the project, if it were a path.
    fn path_of(&self, word: &Word) -> Option<PathBuf> {
        let path = Path::new(word.text.strip_prefix("file:").unwrap_or(&word.text));
        if word.names_project {
            Some(path.into())
        } else if path.is_relative() {
            Some(self.directory.as_ref()?.join(path))
        } else {
            None
        }
    }

    /// Returns the paths on the command line that would be run, and not just worked on.
    fn named_code(&self) -> Vec<PathBuf> {
        let has_runner = self.uses(RUNNERS);
        let mut paths = Vec::new();
        let mut awaits_operand = false;
        let mut is_loaded_value = false;
        for word in &self.words {
            let is_option = word.text.starts_with('-');
            if !is_option && let Some(path) = self.path_of(word) {
                let is_operand = awaits_operand
                    && (word.text.contains(['.', '/']) || !self.uses(&["npx", "bunx", "uvx"]));
                if is_loaded_value || is_operand || is_code(&path) {
                    paths.push(path);
                }
            }
            if !is_option && !is_loaded_value {
                awaits_operand = RUNNERS.contains(&word.program());
            }
            // After these, the operand is a module's name or the code itself.
            if word.text == "-m" || word.text == "-e" {
                awaits_operand = false;
            }
            is_loaded_value = has_runner && LOADING_OPTIONS.contains(&word.text.as_str());
        }
        paths
    }

    fn settings(&self) -> impl Iterator<Item = &'static str> {
        // `uv --directory /some/where` leaves the folder before it looks.
        let moves_away = self
            .value_of(&["--directory"])
            .is_some_and(|word| self.path_of(word).is_none());
        let applies =
            move |programs: &[&str]| self.uses(programs) && !(moves_away && programs == ["uv"]);
        SETTINGS
            .iter()
            .filter(move |(programs, _)| applies(programs))
            .flat_map(|(_, files)| files.iter().copied())
    }

    /// Returns the package that Python would run with the working directory on its search path.
    fn python_package(&self) -> Option<&str> {
        let after = |at: usize| self.words[at + 1..].iter().map(|word| word.text.as_str());
        let starts =
            (0..self.words.len()).filter(|at| PYTHONS.contains(&self.words[*at].program()));
        // `uv run -m` passes the option on to Python.
        starts
            .map(|at| after(at).skip_while(|word| *word == "run"))
            .find_map(python::package_run_by)
    }

    /// Returns the local packages and programs that a Node launcher would prefer.
    fn node_packages(&self, folder: &Path) -> Vec<PathBuf> {
        let Some(at) = self
            .words
            .iter()
            .position(|word| NODE_LAUNCHERS.contains(&word.program()))
        else {
            return Vec::new();
        };
        let modules = folder.join("node_modules");
        let mut paths = Vec::from(LOOKED_UP.map(|program| modules.join(".bin").join(program)));
        let manifest = folder.join("package.json");
        let manifest_text = std::fs::read_to_string(&manifest).unwrap_or_default();
        // Decoding and encoding it again undoes any escapes in its names.
        let manifest_value: serde_json::Value =
            serde_json::from_str(manifest_text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let own_names = format!("{} {}", manifest_value["name"], manifest_value["bin"]);
        if manifest_value["directories"]["bin"].is_string() {
            paths.push(manifest.clone());
        }
        for word in &self.words[at + 1..] {
            let package = without_version(&word.text);
            if !package.starts_with(|first: char| first == '@' || first.is_alphanumeric()) {
                continue;
            }
            paths.push(modules.join(package));
            paths.push(modules.join(".bin").join(package));
            let last_part = package.rsplit('/').next().unwrap_or(package);
            if own_names.contains(&format!("{last_part}\"")) {
                paths.push(manifest.clone());
            }
        }
        paths
    }
}

impl Word {
    /// Returns the paths in a variable's value, if programs load code from that variable.
    /// `root` is the project, if the entry fills that into the value.
    pub fn search_paths(name: &str, value: &str, root: Option<&Path>) -> Vec<Self> {
        if !LOADING_VARIABLES.contains(&name) {
            return Vec::new();
        }
        let mut paths: Vec<PathBuf> = std::env::split_paths(value).collect();
        if name.contains("OPT") {
            paths = value
                .split([' ', '='])
                .filter(|word| word.contains(['.', '/']))
                .map(Into::into)
                .collect();
        }
        let word = |path: PathBuf| Self {
            names_project: root.is_some_and(|root| path.starts_with(root)),
            text: path.display().to_string(),
        };
        paths.into_iter().map(word).collect()
    }

    /// Returns the program that it would name, without its folder, version or ending.
    fn program(&self) -> &str {
        let name = self.text.rsplit(['/', '\\']).next().unwrap_or_default();
        let name = name.trim_end_matches(".exe").trim_end_matches(".cmd");
        name.trim_end_matches(|last: char| last == '.' || last.is_ascii_digit())
    }
}

/// Whether a file's name shows that it holds a program.
pub fn is_code(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| CODE_ENDINGS.iter().any(|code| ending == *code))
}

/// Launchers look in the ancestors too. Those from the home directory up are the user's own.
fn searched_folders(directory: &Path) -> impl Iterator<Item = &Path> {
    directory
        .ancestors()
        .take_while(|folder| !holds_home(folder))
}

fn without_version(package: &str) -> &str {
    match package.rfind('@') {
        Some(at) if at > 0 => &package[..at],
        _ => package,
    }
}
