//! Reading the project's repository, through the `git` program.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Project;
use crate::protocol::ChangeKind;

impl Project {
    /// The branch that is checked out, or the start of the commit's id.
    pub fn branch(&self) -> Option<String> {
        let named = self.git(&["symbolic-ref", "--short", "HEAD"]);
        let name = named.or_else(|_| self.git(&["rev-parse", "--short", "HEAD"])).ok()?;
        Some(String::from_utf8_lossy(name.trim_ascii()).into_owned())
    }

    /// Changes whenever something is committed or staged. Empty without git.
    pub fn git_position(&self) -> [Vec<u8>; 2] {
        [["rev-parse", "HEAD"], ["ls-files", "--stage"]].map(|it| self.git(&it).unwrap_or_default())
    }

    /// The files that differ from HEAD, untracked ones too, but none that is sensitive.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        Ok(self.status()?.into_keys().collect())
    }

    /// [`Self::uncommitted`], with how each differs.
    pub fn status(&self) -> Result<BTreeMap<PathBuf, ChangeKind>> {
        let status =
            self.git(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"])?;
        let files = status.split(|&byte| byte == 0).filter_map(|record| {
            let (code, name) = record.split_at_checked(3)?;
            let kind = match code {
                [b'D', ..] | [_, b'D', _] => ChangeKind::Deleted,
                [b'?' | b'A', ..] => ChangeKind::Created,
                _ => ChangeKind::Modified,
            };
            Some((self.root().join(OsStr::from_bytes(name)), kind))
        });
        Ok(files.filter(|(path, _)| !self.is_sensitive(path)).collect())
    }

    /// A file as checking out HEAD would write it. `None` if HEAD has no such file.
    pub fn committed(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let mut object = std::ffi::OsString::from("HEAD:");
        object.push(path.strip_prefix(self.root())?);
        if self.git(&["rev-parse".as_ref(), "--verify".as_ref(), &*object]).is_err() {
            return Ok(None);
        }
        self.git(&["cat-file".as_ref(), "--filters".as_ref(), &*object]).map(Some)
    }

    fn git(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        ensure!(self.root().join(".git").exists(), "the project is not a git repository");
        let mut git = Command::new("git");
        git.args(["--no-optional-locks", "--no-pager", "-c", "core.fsmonitor=false"])
            .args(arguments);
        let output =
            git.current_dir(self.root()).stdin(Stdio::null()).output().context("cannot run git")?;
        ensure!(
            output.status.success(),
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }
}
