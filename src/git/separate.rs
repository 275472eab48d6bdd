//! Commits of given content, which leave out what is staged and do not touch the files.
//!
//! Such a commit is made from an index of its own. The real index then follows HEAD, and keeps what the
//! user had staged.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::launcher::run_captured;
use super::writer::temp_file_with;
use super::{Blob, Commit, Git, IndexEdits, Invocation, SecretLines, Writer};
use crate::project::TextFile;
use crate::protocol::Bytes;

/// The files in git's folder that make the next commit a part of some other operation.
const UNFINISHED: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// The content of a file as a checkout would write it, or the target of a link, with git's mode.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileVersion {
    pub bytes: Bytes,
    pub mode: u32,
}

/// A commit of given content that is prepared but not made.
#[derive(Debug)]
pub struct SeparateCommit {
    pub commit: Commit,
    index: TempDir,
    parent: Option<String>,
}

impl Writer {
    /// Prepares a commit that gives HEAD these `files`, where `None` stands for a deletion. Also
    /// returns the files that are left out, as they would add a secret. There is no commit if it would
    /// be empty.
    pub fn prepare_separate_commit(
        &self,
        git: &Git,
        files: &BTreeMap<PathBuf, Option<FileVersion>>,
    ) -> Result<(Option<SeparateCommit>, Vec<PathBuf>)> {
        ensure!(
            UNFINISHED.iter().all(|name| !self.repository.git_dir.join(name).exists()),
            "a merge, a cherry-pick or a revert is under way. Finish that first"
        );
        let (parent, mut edits, mut secrets) = (self.head(), IndexEdits::default(), Vec::new());
        self.jobs.redactor().refresh();
        for (path, version) in files {
            let name = path.strip_prefix(self.project.root())?;
            let old = parent.as_ref().and_then(|parent| git.blob_in(parent, path));
            let new = match version {
                Some(new) if self.would_add_secret(path, new, old.as_ref()) => {
                    secrets.push(path.clone());
                    continue;
                }
                Some(FileVersion { bytes, mode: Blob::LINK }) => {
                    Some(self.store_as_it_is(bytes, Blob::LINK)?)
                }
                Some(FileVersion { bytes, mode }) => {
                    let stored =
                        self.store(name, bytes, old.as_ref(), git.filter_of(path)?.is_some())?;
                    Some(Blob { mode: *mode, ..stored })
                }
                None => None,
            };
            edits.change(name, old.as_ref(), new.as_ref());
        }
        // The copy of the real index spares git from reading every file again.
        let index = self.trial_index(&IndexEdits::default())?;
        let reset = parent
            .as_ref()
            .map_or(vec!["read-tree", "--empty"], |it| vec!["read-tree", "--reset", it]);
        run_captured(&mut self.git_on(&index, &reset))?;
        edits.apply(|arguments| self.git_on(&index, arguments))?;
        let commit = self.describe(&index, IndexEdits::default())?;
        Ok((commit.map(|commit| SeparateCommit { commit, index, parent }), secrets))
    }

    fn would_add_secret(&self, path: &Path, new: &FileVersion, old: Option<&Blob>) -> bool {
        let body =
            |bytes: &[u8]| TextFile::decode(bytes).map(|it| it.body().to_vec()).unwrap_or_default();
        let old = || body(&old.and_then(|old| self.blob(&old.id)).unwrap_or_default());
        self.project.is_secret(path)
            || SecretLines::in_file(&body(&new.bytes), self.jobs.redactor()).has_new(old)
    }

    fn store_as_it_is(&self, bytes: &[u8], mode: u32) -> Result<Blob> {
        let mut git = self.git(&["hash-object", "-w", "--stdin", "--no-filters"]);
        let id = run_captured(git.stdin(temp_file_with(bytes)?.into_file()))?;
        Ok(Blob { mode, id: String::from_utf8_lossy(id.trim_ascii()).into_owned() })
    }
}

impl SeparateCommit {
    /// Commits on the user's terminal, with their hooks and their signing.
    ///
    /// Where the user has staged a version of one of the files, `merge` is given the old, the staged
    /// and the new version. Without a result from it, what is staged stays.
    pub fn make(
        self,
        git: &Git,
        message: &str,
        merge: impl Fn([&[u8]; 3]) -> Option<Vec<u8>>,
    ) -> Result<()> {
        let Self { commit: Commit { writer, tree, .. }, index, parent } = self;
        ensure!(!message.trim().is_empty(), "the message is empty, so nothing was committed");
        ensure!(
            writer.head() == parent,
            "HEAD moved while the message was open, so nothing was committed"
        );
        let pending = git.pending()?;
        let command = writer.git_on(&index, &["commit", "--file=-"]);
        let input = Some(temp_file_with(message.as_bytes())?);
        Invocation { name: "git commit", command, input }.run_attended()?;

        let mut edits = IndexEdits::default();
        for (path, [old, new]) in git.between(parent.as_deref(), "HEAD")? {
            let name = path.strip_prefix(writer.project.root())?;
            match pending.get(&path).filter(|it| it.is_staged()).map(|it| &it.index) {
                None => edits.change(name, old.as_ref(), new.as_ref()),
                Some(staged) => {
                    let read = |blob: &Option<Blob>| writer.blob(&blob.as_ref()?.id);
                    let sides = read(&old).zip(read(staged)).zip(read(&new));
                    let merged =
                        sides.and_then(|((old, staged), new)| merge([&old, &staged, &new]));
                    if let Some((bytes, staged)) = merged.zip(staged.as_ref()) {
                        edits.set(
                            name.as_os_str().as_bytes(),
                            &writer.store_as_it_is(&bytes, staged.mode)?,
                        );
                    }
                }
            }
        }
        edits.apply(|arguments| writer.git(arguments))?;
        let made = run_captured(&mut writer.git(&["rev-parse", "HEAD^{tree}"]))?;
        ensure!(
            made == tree,
            "a hook changed what that commit holds, so it may have your changes or a later turn's. Check it with `git show`"
        );
        Ok(())
    }
}
