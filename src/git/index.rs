//! Staging and unstaging: whole files as they are on disk, and parts of them as new blobs.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::launcher::run_captured;
use super::writer::temp_file_with;
use super::{Blob, Git, Writer};
use crate::project::read_file;
use crate::protocol::{IndexChange, StageTo};

/// Changes that are ready to be made to the index, or to a copy of it.
#[derive(Debug, Clone, Default)]
pub struct IndexEdits {
    /// The paths to stage as they are on disk, each followed by a NUL.
    added: Vec<u8>,
    /// The paths at which there is no file any more, in the same form.
    removed: Vec<u8>,
    /// The entries to set or remove, as `git update-index -z --index-info` reads them.
    entries: Vec<u8>,
}

impl IndexEdits {
    /// Stages the file `name` below `root` as it is on disk. If a folder has taken its place, that
    /// stages its deletion, and nothing in the folder.
    pub(super) fn add(&mut self, root: &Path, name: &Path) {
        // Git lists an untracked repository with a slash at its end.
        let name = name.components().as_path();
        let path = root.join(name);
        let is_entry = |it: Metadata| !it.is_dir() || path.join(".git").exists();
        let mut folders = path.ancestors().skip(1).take_while(|&it| it != root);
        let exists = path.symlink_metadata().is_ok_and(is_entry) && !folders.any(Path::is_symlink);
        let list = if exists { &mut self.added } else { &mut self.removed };
        list.extend([name.as_os_str().as_bytes(), b"\0"].concat());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.entries.is_empty()
    }

    /// Gives the entry `name` the version `new`, or without one removes the version `old`.
    pub(super) fn change(&mut self, name: &Path, old: Option<&Blob>, new: Option<&Blob>) {
        // The mode 0 removes an entry.
        let removal = old.map(|blob| Blob { mode: 0, ..blob.clone() });
        new.or(removal.as_ref()).inspect(|blob| self.set(name.as_os_str().as_bytes(), blob));
    }

    pub(super) fn set(&mut self, name: &[u8], Blob { mode, id }: &Blob) {
        self.entries.extend([format!("{mode:o} {id}\t").as_bytes(), name, b"\0"].concat());
    }

    /// Makes the changes. `git` builds the commands, and so decides which index they go to.
    pub(super) fn apply(&self, git: impl Fn(&[&str]) -> Command) -> Result<()> {
        // Unlike `git add`, these take each path for one entry, and never for all that is below it.
        let remove = ["update-index", "--force-remove", "-z", "--stdin"];
        let set = ["update-index", "-z", "--index-info"];
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        for (arguments, input) in
            [(&remove[..], &self.removed), (&set, &self.entries), (&add, &self.added)]
        {
            if !input.is_empty() {
                let input = temp_file_with(input)?.into_file();
                run_captured(git(arguments).stdin(input))?;
            }
        }
        Ok(())
    }
}

impl Writer {
    /// Makes all of `changes`, or none if one is refused.
    pub fn stage(&self, git: &Git, changes: &[IndexChange]) -> Result<()> {
        self.index_edits(git, changes)?.apply(|arguments| self.git(arguments))
    }

    /// Checks `changes` against the index as it is now, and stores their content. The index itself
    /// is not changed. A sensitive path can only be unstaged.
    pub fn index_edits(&self, git: &Git, changes: &[IndexChange]) -> Result<IndexEdits> {
        let (all, mut edits) = (git.pending()?, IndexEdits::default());
        for IndexChange { path, to } in changes {
            let shown = self.project.display(path);
            let name = path.strip_prefix(self.project.root())?;
            let stale = || format!("{shown} has changed meanwhile, so nothing was staged");
            let pending = match (all.get(path), to) {
                (None, StageTo::Disk | StageTo::Head) => continue,
                (pending, _) => pending.with_context(stale)?,
            };
            ensure!(
                !pending.has_conflict,
                "{shown} has a conflict. Resolve it, and stage it with git"
            );
            ensure!(
                *to == StageTo::Head || !self.project.is_secret(path),
                "{shown} is a sensitive path. Stage it with git yourself, if you mean to"
            );
            let wanted = match to {
                StageTo::Head => pending.head.clone(),
                StageTo::Disk if pending.is_unstaged => {
                    edits.add(self.project.root(), name);
                    continue;
                }
                StageTo::Disk => continue,
                StageTo::Content { before, after } => {
                    let on_disk = read_file(path).unwrap_or_default();
                    let read = |blob| git.checked_out(blob, path, on_disk.as_deref());
                    let staged = pending.index.as_ref().map(read).transpose()?;
                    ensure!(staged.as_deref() == before.as_deref(), stale());
                    if pending.is_unstaged && on_disk.as_deref() == after.as_deref() {
                        edits.add(self.project.root(), name);
                        continue;
                    }
                    let like = pending.index.as_ref().or(pending.head.as_ref());
                    let store =
                        |after| self.store(name, after, like, git.filter_of(path)?.is_some());
                    after.as_deref().map(store).transpose()?
                }
            };
            edits.change(name, pending.index.as_ref(), wanted.as_ref());
        }
        Ok(edits)
    }

    /// Stores `content` as `git add` would for the file `name`, whose last version is `like`.
    pub(super) fn store(
        &self,
        name: &Path,
        content: &[u8],
        like: Option<&Blob>,
        has_filter: bool,
    ) -> Result<Blob> {
        // `git add` leaves the line endings of a file that was committed with CRLF, but
        // `hash-object` does not look at the index, and would convert them all.
        let last = like.map(|blob| run_captured(&mut self.git(&["cat-file", "blob", &blob.id])));
        let keeps_crlf =
            last.transpose()?.is_some_and(|it| !it.contains(&0) && it.contains(&b'\r'));
        let how: &[&OsStr] = match keeps_crlf && !has_filter {
            true => &["--no-filters".as_ref()],
            false => &["--path".as_ref(), name.as_ref()],
        };
        let mut git = self.git(&["hash-object", "-w", "--stdin"]);
        let id = run_captured(git.args(how).stdin(temp_file_with(content)?.into_file()))?;
        let id = String::from_utf8_lossy(id.trim_ascii()).into_owned();
        Ok(Blob { mode: like.map_or(Blob::FILE, |blob| blob.mode), id })
    }
}
