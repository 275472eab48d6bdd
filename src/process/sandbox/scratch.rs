//! Finding the secrets that came into the scratch folder from outside the sandbox.
//!
//! A sensitive file that a confined command made itself, such as a test's `key.pem`, holds nothing that
//! the sandbox hides. It stays open, so that later commands can use it and delete it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::project::{is_dependency_folder, is_sensitive_name};

/// Files, each with the time of its last change.
type Files = HashSet<(PathBuf, SystemTime)>;

#[derive(Debug, Default)]
pub struct ScratchFiles {
    /// The sensitive files that confined commands have made.
    own: Files,
    /// The other sensitive files, from when a command starts until it has ended.
    foreign: Option<Files>,
}

impl ScratchFiles {
    /// The files in `folder` to hide from a command that starts now. This blocks.
    pub fn before_command(&mut self, folder: &Path) -> Vec<PathBuf> {
        let foreign = self.foreign.insert(&sensitive_files(folder) - &self.own);
        foreign.iter().map(|(path, _)| path.clone()).collect()
    }

    /// Takes note of the files that the command has made in `folder`. This blocks.
    pub fn after_command(&mut self, folder: &Path) {
        if let Some(foreign) = self.foreign.take() {
            self.own = &sensitive_files(folder) - &foreign;
        }
    }
}

fn sensitive_files(root: &Path) -> Files {
    let (mut folders, mut found) = (vec![(root.to_owned(), false)], Files::new());
    while let Some((folder, is_closed)) = folders.pop() {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name() != ".git") {
            let is_closed = is_closed || is_sensitive_name(&entry.file_name());
            match (entry.file_type(), entry.path()) {
                (Ok(kind), path) if kind.is_dir() && !is_dependency_folder(&path) => {
                    folders.push((path, is_closed));
                }
                (Ok(kind), path) if kind.is_file() && is_closed => {
                    found
                        .extend(entry.metadata().and_then(|it| it.modified()).map(|at| (path, at)));
                }
                _ => {}
            }
        }
    }
    found
}
