//! The client apps that toolspan knows, and where each keeps its list of servers.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde_json::{Value, json};

/// A program that uses MCP servers, such as Cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ClientApp {
    ClaudeDesktop,
    #[value(alias = "claude")]
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Windsurf,
    Opencode,
    Zed,
    #[value(name = "1mcp")]
    OneMcp,
}

impl ClientApp {
    /// Returns the files that may hold the user's own servers. If none exists yet, the first is the
    /// one to create.
    pub fn user_files(self) -> Vec<PathBuf> {
        let Ok(native) = etcetera::base_strategy::choose_native_strategy() else {
            return Vec::new();
        };
        let Ok(portable) = etcetera::choose_base_strategy() else {
            return Vec::new();
        };
        let home = native.home_dir();
        // Apps on macOS keep their settings in `Application Support`, which etcetera calls the data
        // directory.
        let applications = if cfg!(target_os = "macos") {
            native.data_dir()
        } else {
            native.config_dir()
        };
        match self {
            Self::ClaudeDesktop => {
                let mut folders = packaged_claude_folders(&native.cache_dir());
                folders.push(applications);
                folders
                    .iter()
                    .map(|folder| folder.join("Claude/claude_desktop_config.json"))
                    .collect()
            }
            Self::ClaudeCode => vec![home.join(".claude.json")],
            Self::Cursor => vec![home.join(".cursor/mcp.json")],
            Self::Vscode => vec![applications.join("Code/User/mcp.json")],
            Self::Codex => match std::env::var_os("CODEX_HOME") {
                Some(folder) => vec![Path::new(&folder).join("config.toml")],
                None => vec![home.join(".codex").join("config.toml")],
            },
            Self::Gemini => vec![home.join(".gemini/settings.json")],
            Self::Windsurf => vec![home.join(".codeium/windsurf/mcp_config.json")],
            Self::Opencode => vec![
                home.join(".config/opencode/opencode.json"),
                home.join(".config/opencode/opencode.jsonc"),
            ],
            Self::Zed => vec![portable.config_dir().join("zed/settings.json")],
            Self::OneMcp => match one_mcp_directory() {
                Some(directory) => vec![directory.join("mcp.json")],
                None => Vec::new(),
            },
        }
    }

    /// Returns the files that may hold the servers of the project at `root`.
    pub fn project_files(self, root: &Path) -> Vec<PathBuf> {
        let names: &[&str] = match self {
            Self::ClaudeCode => &[".mcp.json"],
            Self::Cursor => &[".cursor/mcp.json"],
            Self::Vscode => &[".vscode/mcp.json"],
            Self::Gemini => &[".gemini/settings.json"],
            Self::Opencode => &["opencode.json", "opencode.jsonc"],
            Self::Zed => &[".zed/settings.json"],
            Self::ClaudeDesktop | Self::Codex | Self::Windsurf | Self::OneMcp => &[],
        };
        names.iter().map(|name| root.join(name)).collect()
    }

    /// Describes a stdio server in this app's format. Returns the path of keys under which
    /// `document` holds its servers, and the entry to put there.
    pub fn entry(
        self,
        document: &Value,
        program: &str,
        args: &[String],
    ) -> (&'static [&'static str], Value) {
        let plain = json!({ "command": program, "args": args });
        match self {
            Self::Vscode => (
                &["servers"],
                json!({ "type": "stdio", "command": program, "args": args }),
            ),
            Self::Codex => (&["mcp_servers"], plain),
            Self::Zed => (&["context_servers"], plain),
            Self::Opencode => {
                let section: &[&str] = if document["mcp"]["servers"].is_object() {
                    &["mcp", "servers"]
                } else {
                    &["mcp"]
                };
                let mut command = vec![program.to_owned()];
                command.extend_from_slice(args);
                (section, json!({ "type": "local", "command": command }))
            }
            _ => (&["mcpServers"], plain),
        }
    }
}

impl std::fmt::Display for ClientApp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let value = clap::ValueEnum::to_possible_value(self).expect("no variant is skipped");
        f.write_str(value.get_name())
    }
}

/// Finds the settings folders of a Claude Desktop that was installed as a Windows package.
fn packaged_claude_folders(local_app_data: &Path) -> Vec<PathBuf> {
    let Ok(packages) = std::fs::read_dir(local_app_data.join("Packages")) else {
        return Vec::new();
    };
    packages
        .flatten()
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache/Roaming"))
        .collect()
}

/// Returns 1MCP's config directory. It is fixed, since 1MCP ignores the XDG variables.
pub fn one_mcp_directory() -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        "AppData/Roaming/1mcp"
    } else {
        ".config/1mcp"
    };
    Some(std::env::home_dir()?.join(folder))
}
