//! Where Belay keeps its own files.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

#[derive(Debug, Clone)]
pub struct Folders {
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Folders {
    /// `BELAY_HOME` if it is set, else the XDG folders. Nothing is created.
    pub fn locate() -> Result<Self> {
        if let Some(home) = std::env::var_os("BELAY_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self::within(&std::path::absolute(home)?));
        }
        let xdg = etcetera::base_strategy::Xdg::new()
            .context("cannot find your home folder: set HOME or BELAY_HOME")?;
        Ok(Self { config: xdg.config_dir().join("belay"), data: xdg.data_dir().join("belay") })
    }

    pub fn within(home: &Path) -> Self {
        Self { config: home.to_owned(), data: home.to_owned() }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// What replaces Belay's own rules in the system prompt, if it exists.
    pub fn system_prompt_file(&self) -> PathBuf {
        self.config.join("system.md")
    }

    pub fn journals(&self) -> PathBuf {
        self.data.join("journals")
    }

    /// The folders that are closed to the agent.
    pub fn private(&self) -> [PathBuf; 2] {
        [self.config.clone(), self.data.clone()]
    }
}

/// Creates a folder, and its parents, that only the user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display()))
    })
}

/// SQLite reports some failures for want of room as plain I/O errors.
pub fn is_disk_full(folder: &Path) -> bool {
    has_less_room(folder, 1 << 20)
}

pub fn has_less_room(folder: &Path, bytes: u64) -> bool {
    rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < bytes)
}
