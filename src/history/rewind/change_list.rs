//! The list of the files that a conversation has changed, kept up to date at the cost of what changes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Changed, History};
use crate::history::journal::Stamp;
use crate::project::diff::{Diff, Stat};
use crate::protocol::ChangeKind;
use crate::{git, process};

/// Looking up more paths than this one by one takes longer than reading all the changes.
const MAX_LOOKUPS: usize = 100;
/// How many files' content is in memory at a time.
const BATCH: usize = 1024;
/// The most folders that [`ChangeList::folders`] gives.
const MAX_FOLDERS: usize = 100;

/// The files with changes of the agent's that are in effect and not committed. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct ChangeList {
    /// Sorted by path.
    files: Arc<[ListedChange]>,
    /// The files that were listed once and are not now. They come back if, say, a stash is popped.
    dropped: Arc<[ListedChange]>,
    folders: Arc<[PathBuf]>,
    /// Git's HEAD when the list was made.
    head: Option<String>,
}

/// One file in a [`ChangeList`].
#[derive(Debug, Clone)]
pub struct ListedChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// The numbers of added and removed lines, or `None` for a binary file.
    pub stat: Option<Stat>,
    /// The file's stamp, or `None` if it is missing or has changed while the list was being made.
    stamp: Option<Stamp>,
}

/// What may be out of date in a [`ChangeList`].
#[derive(Debug, Default, PartialEq)]
pub struct Outdated {
    pub everything: bool,
    /// The paths that the agent has changed since.
    pub paths: BTreeSet<PathBuf>,
    /// Whether somebody else may have changed a listed file.
    pub on_disk: bool,
}

impl ChangeList {
    pub fn files(&self) -> &[ListedChange] {
        &self.files
    }

    /// Whether any file is listed, or was once.
    pub fn has_had_files(&self) -> bool {
        !self.files.is_empty() || !self.dropped.is_empty()
    }

    /// The folders that hold the listed files and the dropped ones, up to [`MAX_FOLDERS`]. The workspace
    /// watches them, since the user's edit of such a file can change the list.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Whether `path` is listed, or anything below it.
    pub fn has_within(&self, path: &Path) -> bool {
        let first = self.files.partition_point(|file| file.path.as_path() < path);
        self.files.get(first).is_some_and(|file| file.path.starts_with(path))
    }

    /// The list as it is now.
    pub(in crate::history) fn updated(
        &self,
        Outdated { everything, mut paths, on_disk }: Outdated,
        history: &History,
        conversation: &str,
        git: &git::Reader,
    ) -> Result<Self> {
        let (began, known) = (process::now(), || self.files.iter().chain(&*self.dropped));
        let stamp = |path: &Path| Stamp::at(path).filter(|stamp| stamp.changed < began);
        if on_disk {
            let touched = known().filter(|file| Stamp::at(&file.path) != file.stamp);
            paths.extend(touched.take(MAX_LOOKUPS + 1).map(|file| file.path.clone()));
        }
        let head = git.head();
        let is_partial = !everything && head == self.head && paths.len() <= MAX_LOOKUPS;
        let only = is_partial.then_some(&paths);
        let is_kept = |file: &&ListedChange| only.is_some_and(|it| !it.contains(&file.path));
        let read = read_changes(history, conversation, git, only, stamp)?;

        let listed = HashSet::<&Path>::from_iter(read.iter().map(|file| &*file.path));
        let gone = known().filter(|file| !is_kept(file) && !listed.contains(&*file.path));
        let gone = gone.map(|file| ListedChange { stamp: stamp(&file.path), ..file.clone() });
        let dropped: Arc<[_]> = self.dropped.iter().filter(is_kept).cloned().chain(gone).collect();

        // The entries in `read` are cloned rather than moved. Their paths lie scattered over the memory
        // that reading the journal took, and would keep all of it from going back to the system.
        let mut files = Vec::from_iter(self.files.iter().filter(is_kept).chain(&read));
        files.sort_by_key(|file| &file.path);
        let files: Arc<[_]> = files.into_iter().cloned().collect();

        let mut seen = HashSet::new();
        let parents = files.iter().chain(&*dropped).filter_map(|file| file.path.parent());
        let distinct = parents.filter(|&folder| seen.insert(folder));
        let folders = distinct.take(MAX_FOLDERS).map(Path::to_owned).collect();
        Ok(Self { files, dropped, folders, head })
    }
}

/// Reads the changes to all files, or `only` to some.
fn read_changes(
    history: &History,
    conversation: &str,
    git: &git::Reader,
    only: Option<&BTreeSet<PathBuf>>,
    stamp: impl Fn(&Path) -> Option<Stamp>,
) -> Result<Vec<ListedChange>> {
    let mut changes = history.journal.baselines(conversation, None, only)?.peekable();
    let mut files = Vec::new();
    if changes.peek().is_none() {
        return Ok(files);
    }
    let commits = history.commits_since_start(conversation, git)?;
    while changes.peek().is_some() {
        let batch = changes.by_ref().take(BATCH).map(|baseline| baseline.map(Changed::from));
        let batch = commits.subtract_from(batch.collect::<Result<_, _>>()?);
        for Changed { path, kind, before, after, .. } in batch {
            let stat = Diff::new(before.as_deref(), after.as_deref()).as_ref().map(Diff::stat);
            files.push(ListedChange { stamp: stamp(&path), path, kind, stat });
        }
    }
    Ok(files)
}
