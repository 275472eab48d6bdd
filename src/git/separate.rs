//! Commits of given content, which leave out what is staged and do not touch the files.
//!
//! Such a commit is made from an index of its own. The real index then follows HEAD, and keeps what the
//! user had staged.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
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

/// What a commit changes in HEAD.
#[derive(Debug, Default)]
pub struct Contents {
    /// The new version of each file. `None` stands for a deletion.
    pub files: BTreeMap<PathBuf, Option<FileVersion>>,
    /// For each file that is renamed, the path that it has in HEAD.
    pub sources: HashMap<PathBuf, PathBuf>,
}

impl Contents {
    /// Notes that the file at `old` moves to `new`, unless the two are the same.
    pub fn note_rename(&mut self, old: &Path, new: &Path) {
        if old != new {
            let source = self.sources.remove(old).unwrap_or_else(|| old.to_owned());
            self.sources.insert(new.to_owned(), source);
        }
    }
}

/// A commit of given content that is prepared but not made.
#[derive(Debug)]
pub struct SeparateCommit {
    pub commit: Commit,
    index: TempDir,
    parent: Option<String>,
}

impl Writer {
    /// Prepares a commit that gives HEAD these contents. Also returns the files that are left out, as
    /// they would add a secret. There is no commit if it would be empty.
    pub fn prepare_separate_commit(
        &self,
        git: &Git,
        Contents { files, sources }: &Contents,
    ) -> Result<(Option<SeparateCommit>, Vec<PathBuf>)> {
        ensure!(
            UNFINISHED.iter().all(|name| !self.repository.git_dir.join(name).exists()),
            "a merge, a cherry-pick or a revert is under way. Finish that first"
        );
        let (parent, mut edits) = (self.head(), IndexEdits::default());
        let in_head = |path: &Path| parent.as_ref().and_then(|parent| git.blob_in(parent, path));
        self.jobs.redactor().refresh();
        let adds_secret = |(path, new): &(&PathBuf, &Option<FileVersion>)| {
            let old = sources.get(*path).unwrap_or(path);
            new.as_ref().is_some_and(|new| self.would_add_secret(path, new, in_head(old).as_ref()))
        };
        let secrets =
            Vec::from_iter(files.iter().filter(adds_secret).map(|(path, _)| path.clone()));
        // If a renamed file is left out, it must stay under its old name.
        let held: HashSet<_> =
            secrets.iter().chain(secrets.iter().flat_map(|it| sources.get(it))).collect();
        for (path, version) in files.iter().filter(|(path, _)| !held.contains(path)) {
            let (name, old) = (path.strip_prefix(self.project.root())?, in_head(path));
            let new = match version {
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
    /// Where a version of one of the files is staged, `restage` is given the path with the old, the
    /// staged and the new version. A missing file is empty. Returns the paths for which that had no
    /// result, and at which what is staged stays.
    pub fn make(
        self,
        git: &Git,
        message: &str,
        restage: impl Fn(&Path, [&[u8]; 3]) -> Option<Vec<u8>>,
    ) -> Result<Vec<PathBuf>> {
        let Self { commit: Commit { writer, tree, .. }, index, parent } = self;
        ensure!(!message.trim().is_empty(), "the message is empty, so nothing was committed");
        ensure!(
            writer.head() == parent,
            "HEAD moved while the message was open, so nothing was committed"
        );
        ensure!(
            !writer.repository.git_dir.join("index.lock").exists(),
            "another git program holds index.lock. If none is running, delete that file"
        );
        let pending = git.pending()?;
        let command = writer.git_on(&index, &["commit", "--file=-"]);
        let input = Some(temp_file_with(message.as_bytes())?);
        Invocation { name: "git commit", command, input }.run_attended()?;

        let (mut edits, mut unchanged) = (IndexEdits::default(), Vec::new());
        for (path, [old, new]) in git.between(parent.as_deref(), "HEAD")? {
            let name = path.strip_prefix(writer.project.root())?;
            let staged =
                pending.get(&path).filter(|it| it.is_staged()).map_or(&old, |it| &it.index);
            if *staged == old || *staged == new {
                edits.change(name, old.as_ref(), new.as_ref());
                continue;
            }
            let read = |blob: &Option<Blob>| writer.blob(&blob.as_ref()?.id);
            let sides = [&old, staged, &new].map(|it| read(it).unwrap_or_default());
            match restage(&path, sides.each_ref().map(Vec::as_slice)).zip(staged.as_ref()) {
                Some((bytes, _)) if bytes == sides[2] && new.is_none() => {
                    edits.change(name, old.as_ref(), None)
                }
                Some((bytes, staged)) => {
                    edits.change(name, None, Some(&writer.store_as_it_is(&bytes, staged.mode)?))
                }
                None => unchanged.push(path),
            }
        }
        edits.apply(|arguments| writer.git(arguments)).context(
            "that commit was made, but the index still has the old files. `git reset` mends that",
        )?;
        let made = run_captured(&mut writer.git(&["rev-parse", "HEAD^{tree}"]))?;
        ensure!(
            made == tree,
            "a hook changed what that commit holds, so it may have your changes or a later turn's. Check it with `git show`"
        );
        Ok(unchanged)
    }
}
