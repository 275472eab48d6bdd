//! Changes to files.

use std::collections::BTreeMap;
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
    /// The change from the content `before` to `after`, if they differ. `None` stands for no file.
    pub fn between(before: Option<&[u8]>, after: Option<&[u8]>) -> Option<Self> {
        match (before, after) {
            _ if before == after => None,
            (None, _) => Some(Self::Created),
            (_, None) => Some(Self::Deleted),
            _ => Some(Self::Modified),
        }
    }

    /// The letter that `git status` would show.
    pub fn letter(self) -> char {
        match self {
            Self::Created => 'A',
            Self::Modified => 'M',
            Self::Deleted => 'D',
        }
    }
}

/// The net effect of several changes on each file. One that was created and then deleted is left out.
#[derive(Debug, Default)]
pub struct NetChanges(pub BTreeMap<PathBuf, ChangeKind>);

impl NetChanges {
    pub fn add(&mut self, change: &FileChange) {
        use ChangeKind::*;
        let net = match (self.0.remove(&change.path), change.kind) {
            (Some(Created), Deleted) => return,
            (Some(Created), _) => Created,
            (Some(Deleted), Created) => Modified,
            (_, kind) => kind,
        };
        self.0.insert(change.path.clone(), net);
    }
}
