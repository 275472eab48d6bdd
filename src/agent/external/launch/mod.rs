//! Preparing the start of an external agent, so that it asks Belay's gate before it acts.
//!
//! Left alone, an agent would act on the user's allow rules for it, and on settings and plugins in
//! the project. Each submodule has a `prepare` that turns those off for one agent, through
//! arguments, variables and temporary files. The user's own files are never changed.

pub mod codex;
pub mod gemini;
pub mod opencode;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// The working folder, extra arguments, environment and temporary files of an agent's process.
pub struct Launch {
    /// The folder that the agent works in.
    pub folder: PathBuf,
    /// The arguments to add after those that the agent's protocol needs.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<OsString, OsString>,
    /// The folder of the files that were written for the agent. Dropping it deletes them.
    files: Option<TempDir>,
}

impl Launch {
    pub fn new(folder: PathBuf, environment: Vec<(OsString, OsString)>) -> Self {
        let environment = environment.into_iter().collect();
        Self { folder, arguments: Vec::new(), environment, files: None }
    }

    /// Returns the folder of the files that were written for the agent, if any were.
    pub fn files(&self) -> Option<&Path> {
        self.files.as_ref().map(TempDir::path)
    }

    /// Writes a temporary file for the agent, and returns its path.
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

    /// Returns the value of `name` in the agent's environment, unless it is empty.
    fn variable(&self, name: &str) -> Option<&OsString> {
        self.environment.get(&OsString::from(name)).filter(|value| !value.is_empty())
    }

    /// Returns the path in a variable. A relative path is resolved against the agent's folder.
    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(|path| self.folder.join(path))
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.into(), value.into());
    }
}
