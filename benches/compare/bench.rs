//! A temporary home with a config, and commands that run in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::client::Client;

pub const TOOLSPAN: &str = env!("CARGO_BIN_EXE_toolspan");
pub const CONFIG: &str = ".config/toolspan/mcp.json";

pub struct Bench {
    home: tempfile::TempDir,
    /// The toolspan binary that is measured.
    build: PathBuf,
}

/// The native echo backend, as a command line.
pub fn backend() -> [String; 2] {
    [
        std::env::current_exe().unwrap().display().to_string(),
        "backend".into(),
    ]
}

impl Bench {
    /// The backend `demo`, and one that replays each server of `catalog`.
    pub fn new(catalog: &[Value], mut config: Value) -> Self {
        let bench = Self {
            home: tempfile::tempdir().unwrap(),
            build: TOOLSPAN.into(),
        };
        let [program, role] = backend();
        if catalog.is_empty() || config["mcpServers"].is_object() {
            config["mcpServers"] = json!({ "demo": { "command": program, "args": [role] } });
        }
        for (at, server) in catalog.iter().enumerate() {
            let file = bench.write(&format!("catalogs/{at}.json"), server);
            config["mcpServers"][server["name"].as_str().unwrap()] =
                json!({ "command": program, "args": [role, "--catalog", file] });
        }
        bench.write(CONFIG, &config);
        bench.write(
            ".config/1mcp/mcp.json",
            &json!({ "mcpServers": config["mcpServers"] }),
        );
        config["mcpServers"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|server| server["lifecycle"] = json!("keep-alive"));
        bench.write(
            "mcporter.json",
            &json!({ "mcpServers": config["mcpServers"], "imports": [] }),
        );
        bench
    }

    pub fn with_demo(catalog: &[Value]) -> Self {
        Self::new(catalog, json!({ "mcpServers": {} }))
    }

    /// Measures another binary instead. Call it before any command has run.
    pub fn of_build(mut self, build: &Path) -> Self {
        self.build = build.into();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Replaces a file in one step, as an editor would.
    pub fn write(&self, name: &str, value: &Value) -> PathBuf {
        let path = self.path(name);
        let draft = path.with_extension("draft");
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, value.to_string()).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(self.home.path());
        command
            .env("FASTMCP_CHECK_FOR_UPDATES", "off")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        command
    }

    pub fn toolspan(&self, arguments: &[&str]) -> Command {
        self.command(&self.build, arguments)
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.toolspan(arguments).output().unwrap().stdout).unwrap()
    }

    pub fn client(&self, arguments: &[&str]) -> Client {
        Client::connect(self.toolspan(&[&["proxy"], arguments].concat()))
    }

    /// Returns once every server has been listed, and so cached, and any model has embedded the
    /// tools.
    pub fn settle(&self, ranking: &str) {
        let start = Instant::now();
        loop {
            let found: Value =
                serde_json::from_str(&self.run(&["search", "file", "--format", "json"])).unwrap();
            if found["complete"] == true && found["ranking"] == ranking {
                return;
            }
            assert!(
                start.elapsed() < Duration::from_secs(600),
                "the catalog did not settle: {:.500}",
                found["sources"].to_string()
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// One line of `serve --status`.
    pub fn status(&self, name: &str) -> String {
        let status = self.run(&["serve", "--status"]);
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .unwrap()
            .into()
    }

    pub fn runtime_pid(&self) -> u32 {
        self.status("pid").parse().unwrap()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.run(&["serve", "--stop"]);
    }
}
