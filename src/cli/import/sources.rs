//! The files to import from.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::api::{Error, Result};
use crate::config::clients::ClientApp;

pub struct SourceFile {
    pub path: PathBuf,
    /// What to add to a name that is taken.
    pub label: String,
    /// Where its servers ran, if they belong to a project.
    pub project: Option<PathBuf>,
}

/// `lines` is told of those that are left out.
pub fn find(wanted: Option<&str>, root: &Path, lines: &mut Vec<String>) -> Result<Vec<SourceFile>> {
    let named = wanted.and_then(|name| ClientApp::from_str(name, true).ok());
    if let Some(file) = wanted.filter(|_| named.is_none()) {
        let path = std::path::absolute(file)
            .map(|path| {
                if path.is_dir() {
                    path.join("mcp.json")
                } else {
                    path
                }
            })
            .ok()
            .filter(|path| path.is_file());
        let path = path.ok_or_else(|| {
            Error::usage(format!(
                "`{file}` is neither a file nor a client that toolspan knows."
            ))
            .command("import --help")
        })?;
        return Ok(vec![SourceFile {
            path,
            label: "imported".into(),
            project: None,
        }]);
    }
    let clients = named
        .as_ref()
        .map_or(ClientApp::value_variants(), std::slice::from_ref);
    let existing = |files: fn(ClientApp, &Path) -> Vec<PathBuf>, project: Option<&Path>| {
        let of_client = |client: &ClientApp| {
            files(*client, root)
                .into_iter()
                .map(|path| SourceFile {
                    path,
                    label: client.to_string(),
                    project: project.map(Into::into),
                })
                .collect::<Vec<_>>()
        };
        clients
            .iter()
            .flat_map(of_client)
            .filter(|source| source.path.is_file())
            .collect::<Vec<_>>()
    };
    let (mut found, mut of_project) = (
        existing(|client, _| client.user_files(), None),
        existing(ClientApp::project_files, Some(root)),
    );
    of_project.retain(|source| found.iter().all(|known| known.path != source.path));
    // A repository's commands are someone else's, and do not slip in among the user's own.
    if named.is_some() || found.is_empty() {
        found.extend(of_project);
    } else {
        lines.extend(of_project.iter().map(|source| {
            format!(
                "{}:\n  left out, since it belongs to this project; `toolspan import {}` includes it",
                source.path.display(),
                source.label
            )
        }));
    }
    if found.is_empty() {
        return Err(Error::failed("No MCP client's config was found.")
            .advice("Name a file, or add a server with `toolspan mcp add NAME -- COMMAND`."));
    }
    Ok(found)
}
