//! Where toolspan keeps things.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::api::{Error, Result};
use crate::id;

#[derive(Clone, Debug)]
pub struct Paths {
    /// The config directory. Targets, credentials and trust stay here even when `file` is
    /// elsewhere, so that `--config` on a repository's file writes no secret into the repository.
    pub home: PathBuf,
    /// The config file. Presets, tokens and `.env` lie beside it.
    pub file: PathBuf,
    pub cache: PathBuf,
}

impl Paths {
    pub fn new(directory: Option<&Path>, file: Option<&Path>) -> Result<Self> {
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Error::failed("The home directory is unknown.").advice("Set HOME."))?;
        // Links are left alone in the last component, which may be repointed at any time.
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|error| Error::file("find", path, error))
        };
        let home = directory.map_or_else(|| Ok(base.config_dir().join("toolspan")), absolute)?;
        let file = file.map_or_else(|| Ok(home.join("mcp.json")), absolute)?;
        Ok(Self {
            home,
            file,
            cache: base.cache_dir().join("toolspan"),
        })
    }

    pub fn beside_config(&self, name: &str) -> PathBuf {
        self.file.with_file_name(name)
    }

    /// Names the one runtime of this config, however its path is spelled.
    pub fn runtime_key(&self) -> String {
        let real =
            |directory: &Path| match directory.components().any(|part| part.as_os_str() == "..") {
                true => directory
                    .canonicalize()
                    .unwrap_or_else(|_| directory.into()),
                false => directory.into(),
            };
        let directory = real(self.file.parent().unwrap_or(&self.home));
        // Collecting the components drops a trailing slash and any `.` between them.
        let home: PathBuf = real(&self.home).components().collect();
        let file: PathBuf = directory
            .join(self.file.file_name().unwrap_or_default())
            .components()
            .collect();
        id::stable_name(&[
            home.as_os_str().as_encoded_bytes(),
            file.as_os_str().as_encoded_bytes(),
        ])
    }

    /// Tells this toolspan from any other, so that it can notice itself among its backends.
    pub fn fingerprint(&self) -> String {
        id::stable_name(&[
            self.runtime_key().as_bytes(),
            crate::os::host_name().as_bytes(),
        ])
    }

    pub fn runtime_log(&self) -> PathBuf {
        self.cache
            .join("logs")
            .join(format!("{}.log", self.runtime_key()))
    }

    pub fn pulled_model(&self) -> PathBuf {
        self.cache.join("models").join("all-MiniLM-L6-v2")
    }
}

/// Resolves a path from a config: `~` is the home directory, and a relative one starts at `base`.
pub fn anchored(path: &str, base: &Path) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}
