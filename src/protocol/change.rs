//! Changes to files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::encoding;

/// A change that was observed on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// An absolute path, with no symlink among its folders.
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

impl ChangeKind {
    /// The letter that `git status` would show.
    pub fn letter(self) -> char {
        match self {
            Self::Created => 'A',
            Self::Modified => 'M',
            Self::Deleted => 'D',
        }
    }
}
