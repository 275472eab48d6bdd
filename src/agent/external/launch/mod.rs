//! What an agent is started with, so that its own rules and a project's settings decide nothing.

pub mod codex;
pub mod gemini;
pub mod opencode;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Launch {
    /// The folder that the agent works in.
    pub folder: PathBuf,
    /// These follow the arguments of its protocol.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<OsString, OsString>,
    /// Holds the files that were written for the agent, and goes with its session.
    files: Option<TempDir>,
}

impl Launch {
    pub fn new(folder: PathBuf, environment: Vec<(OsString, OsString)>) -> Self {
        let environment = environment.into_iter().collect();
        Self { folder, arguments: Vec::new(), environment, files: None }
    }

    /// The folder of the files that were written for the agent, if any were.
    pub fn files(&self) -> Option<&Path> {
        self.files.as_ref().map(TempDir::path)
    }

    /// Writes a file for the agent, and gives its path.
    fn write(&mut self, name: &str, content: &str) -> Result<String> {
        let mut write = || -> std::io::Result<_> {
            let files = match self.files.take() {
                Some(files) => files,
                None => TempDir::with_prefix_in("belay-", std::env::temp_dir().canonicalize()?)?,
            };
            let path = self.files.insert(files).path().join(name);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&path, content)?;
            Ok(path.to_string_lossy().into_owned())
        };
        write().context("cannot write to the folder for temporary files")
    }

    /// The agent's value of `name`, unless that is empty.
    fn variable(&self, name: &str) -> Option<&OsString> {
        self.environment.get(&OsString::from(name)).filter(|value| !value.is_empty())
    }

    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(|path| self.folder.join(path))
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.into(), value.into());
    }
}
