//! How the working tree differs from HEAD.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::Git;
use crate::protocol::ChangeKind;

/// What `git status --short --branch` prints. Sensitive files are listed too.
#[derive(Debug)]
pub struct Status {
    /// The line about the branch, such as "## main...origin/main [ahead 1]".
    pub branch: String,
    pub entries: Vec<StatusEntry>,
}

/// One changed or untracked path in a [`Status`]. Its paths are absolute.
#[derive(Debug)]
pub struct StatusEntry {
    /// Two letters, of which the first is for the index and the second for the working tree.
    pub state: String,
    pub path: PathBuf,
    /// The path that the file was renamed or copied from.
    pub source: Option<PathBuf>,
}

impl StatusEntry {
    fn kind(&self) -> ChangeKind {
        match self.state.as_bytes() {
            [b'D', _] | [_, b'D'] => ChangeKind::Deleted,
            [b'?' | b'A', _] => ChangeKind::Created,
            _ => ChangeKind::Modified,
        }
    }
}

impl Git {
    /// The status, in which an untracked folder is one entry.
    pub fn status(&self) -> Result<Status> {
        self.status_with(&["--untracked-files=normal"])
    }

    /// The files that differ from HEAD, untracked ones too, but none that is sensitive.
    pub fn uncommitted(&self) -> Result<BTreeMap<PathBuf, ChangeKind>> {
        let options = ["--untracked-files=all", "--no-renames", "--no-ahead-behind"];
        let entries = self.status_with(&options)?.entries.into_iter();
        let shown = entries.filter(|entry| !self.project.is_sensitive(&entry.path));
        Ok(shown.map(|entry| (entry.path.clone(), entry.kind())).collect())
    }

    /// The path of a name that git has printed.
    pub(super) fn absolute(&self, name: &[u8]) -> PathBuf {
        self.project.root().join(OsStr::from_bytes(name))
    }

    fn status_with(&self, options: &[&str]) -> Result<Status> {
        let command = ["status", "--porcelain", "-z", "--branch", "--ignore-submodules=dirty"];
        let output = self.run(command.iter().chain(options))?;
        let mut records = output.split(|&byte| byte == 0);
        let branch = String::from_utf8_lossy(records.next().unwrap_or_default()).into_owned();
        let mut entries = Vec::new();
        while let Some((state, name)) = records.next().and_then(|it| it.split_at_checked(3)) {
            let state = String::from_utf8_lossy(&state[..2]).into_owned();
            let source = state.contains(['R', 'C']).then(|| records.next()).flatten();
            let source = source.map(|name| self.absolute(name));
            entries.push(StatusEntry { state, path: self.absolute(name), source });
        }
        Ok(Status { branch, entries })
    }
}
