//! The MCP clients that we know, and where each keeps its servers.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde_json::{Value, json};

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
    /// The files that may hold the user's own servers. The first is where a new one belongs.
    pub fn user_files(self) -> Vec<PathBuf> {
        let (Ok(native), Ok(portable)) = (
            etcetera::base_strategy::choose_native_strategy(),
            etcetera::choose_base_strategy(),
        ) else {
            return Vec::new();
        };
        let home = native.home_dir();
        // `Application Support` on macOS is a data directory to the library.
        let applications = if cfg!(target_os = "macos") {
            native.data_dir()
        } else {
            native.config_dir()
        };
        match self {
            Self::ClaudeDesktop => {
                let packages = std::fs::read_dir(native.cache_dir().join("Packages"))
                    .into_iter()
                    .flatten()
                    .flatten();
                let packaged = packages
                    .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"));
                let folders = packaged
                    .map(|package| package.path().join("LocalCache/Roaming"))
                    .chain([applications]);
                folders
                    .map(|folder| folder.join("Claude/claude_desktop_config.json"))
                    .collect()
            }
            Self::ClaudeCode => vec![home.join(".claude.json")],
            Self::Cursor => vec![home.join(".cursor/mcp.json")],
            Self::Vscode => vec![applications.join("Code/User/mcp.json")],
            Self::Codex => vec![
                std::env::var_os("CODEX_HOME")
                    .map_or_else(|| home.join(".codex"), PathBuf::from)
                    .join("config.toml"),
            ],
            Self::Gemini => vec![home.join(".gemini/settings.json")],
            Self::Windsurf => vec![home.join(".codeium/windsurf/mcp_config.json")],
            Self::Opencode => ["json", "jsonc"]
                .map(|ending| home.join(format!(".config/opencode/opencode.{ending}")))
                .into(),
            Self::Zed => vec![portable.config_dir().join("zed/settings.json")],
            Self::OneMcp => one_mcp_directory()
                .into_iter()
                .map(|directory| directory.join("mcp.json"))
                .collect(),
        }
    }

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

    /// The keys under which `document` holds servers, and a stdio server in this client's terms.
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
                (
                    section,
                    json!({ "type": "local", "command": ([&[program.to_owned()], args].concat()) }),
                )
            }
            _ => (&["mcpServers"], plain),
        }
    }
}

impl std::fmt::Display for ClientApp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(
            clap::ValueEnum::to_possible_value(self)
                .as_ref()
                .map_or("", |value| value.get_name()),
        )
    }
}

/// 1MCP ignores the XDG variables.
pub fn one_mcp_directory() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(if cfg!(windows) {
        "AppData/Roaming/1mcp"
    } else {
        ".config/1mcp"
    }))
}
