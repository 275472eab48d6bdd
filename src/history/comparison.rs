//! The files that differ between two states that git knows, each with its content before and after.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::journal::Content;
use super::rewind::Changed;
use crate::git::{Blob, Git, Pending};
use crate::project::diff::{Diff, Edit};
use crate::project::{self, Project};
use crate::protocol::{Bytes, ChangeKind, Comparison};
use crate::secrets::Redactor;
use crate::util::parallel;

/// The most files that a comparison takes. Git is run once for each, so more would take too long.
const MAX_FILES: usize = 2000;
/// With more pairs of a deleted and a new file than this, only an exact copy counts as a rename.
const MAX_PAIRS: usize = 10_000;

/// Compares the project with what git holds. It reads git's status once, so do not keep it.
pub struct Comparer {
    git: Git,
    pub(super) pending: BTreeMap<PathBuf, Pending>,
    pub(super) redactor: Redactor,
    /// The files that count as sensitive although their names are not.
    hidden: Vec<PathBuf>,
}

/// The result of a comparison.
#[derive(Debug, Default)]
pub struct Compared {
    pub files: Vec<Changed>,
    /// The changed paths that are sensitive, or that a sensitive file was renamed to or from.
    pub hidden: Vec<PathBuf>,
}

/// Where one side of a comparison is.
enum Side {
    Disk,
    Git(Option<Blob>),
}

impl Comparer {
    /// Blocks while `redactor` reads the project's secrets, which staging warns of.
    pub fn new(git: Git, redactor: &Redactor) -> Result<Self> {
        redactor.refresh();
        Ok(Self { pending: git.pending()?, git, redactor: redactor.clone(), hidden: Vec::new() })
    }

    /// The same comparer, which takes the `hidden` files for sensitive too.
    pub fn hiding(self, hidden: Vec<PathBuf>) -> Self {
        Self { hidden, ..self }
    }

    fn is_sensitive(&self, path: &Path) -> bool {
        self.project().is_sensitive(path) || self.hidden.iter().any(|it| it == path)
    }

    pub fn project(&self) -> &Project {
        self.git.project()
    }

    /// The paths that are staged, sensitive ones too.
    pub fn staged(&self) -> impl Iterator<Item = &PathBuf> {
        self.pending.iter().filter(|(_, it)| it.is_staged()).map(|(path, _)| path)
    }

    pub fn has_staged(&self) -> bool {
        self.staged().next().is_some()
    }

    pub fn has_unstaged(&self) -> bool {
        self.pending.values().any(|pending| pending.is_unstaged)
    }

    /// The files that differ, whoever changed them. A renamed file is one, under its new name.
    pub fn compare(&self, comparison: &Comparison) -> Result<Compared> {
        let sides = Vec::from_iter(self.sides(comparison)?);
        ensure!(sides.len() <= MAX_FILES, "over {MAX_FILES} files differ");
        let load = |(path, (old, new)): &(PathBuf, (Option<Blob>, Side))| {
            let on_disk = match comparison {
                Comparison::Commit(_) => Content::Absent,
                _ => read_disk(path),
            };
            let before = self.content(old.as_ref(), path, &on_disk);
            let after = match new {
                Side::Git(blob) => self.content(blob.as_ref(), path, &on_disk),
                Side::Disk => on_disk,
            };
            // A change may have been undone on disk since it was staged or committed.
            let is_same = before == after && !matches!(after, Content::Unknown | Content::Folder);
            let doubt = Some("this view shows your own changes too".to_owned());
            let doubt = doubt.filter(|_| matches!(new, Side::Disk));
            let mut changed = Changed { doubt, ..Changed::new(path.clone(), &before, &after) };
            if [before, after].contains(&Content::Unknown) && self.git.lacks_filter(path) {
                changed.caveat = Some("its filter runs only in a trusted project".to_owned());
            }
            (!is_same).then_some(changed)
        };
        let is_sensitive = |path: &PathBuf| self.is_sensitive(path);
        let (hidden, files): (Vec<_>, _) = join_renames(parallel::filter_map(&sides, load))
            .into_iter()
            .partition(|file| file.source.iter().chain([&file.path]).any(is_sensitive));
        Ok(Compared { files, hidden: hidden.into_iter().map(|file| file.path).collect() })
    }

    fn sides(&self, comparison: &Comparison) -> Result<BTreeMap<PathBuf, (Option<Blob>, Side)>> {
        let (git, pending) = (&self.git, || self.pending.clone().into_iter());
        let uncommitted = pending().map(|(path, it)| (path, (it.head, Side::Disk)));
        Ok(match comparison {
            Comparison::Uncommitted => uncommitted.collect(),
            Comparison::Staged => pending()
                .filter(|(_, it)| it.is_staged())
                .map(|(path, it)| (path, (it.head, Side::Git(it.index))))
                .collect(),
            Comparison::Base(base) => {
                let committed = git.between(Some(&git.merge_base(base)?), "HEAD")?.into_iter();
                // Of two entries for one path, the later stays.
                uncommitted
                    .chain(committed.map(|(path, [old, _])| (path, (old, Side::Disk))))
                    .collect()
            }
            Comparison::Commit(revision) => {
                let commit = git.resolve_commit(revision)?;
                let parent = git.resolve_commit(&format!("{commit}^")).ok();
                ensure!(
                    parent.is_some() || !git.is_shallow(),
                    "this shallow clone lacks the parent of `{revision}`"
                );
                let changed = git.between(parent.as_deref(), &commit)?.into_iter();
                changed.map(|(path, [old, new])| (path, (old, Side::Git(new)))).collect()
            }
        })
    }

    /// A file that `comparison` does not list, as a change of nothing. `None` if there is no such
    /// file, or if it is sensitive.
    pub fn unchanged(&self, comparison: &Comparison, path: &Path) -> Option<Changed> {
        let content = match comparison {
            _ if self.is_sensitive(path) => return None,
            Comparison::Commit(revision) => {
                let blob = self.git.blob_in(&self.git.resolve_commit(revision).ok()?, path);
                self.content(blob.as_ref(), path, &Content::Absent)
            }
            _ => read_disk(path),
        };
        let changed = Changed::new(path.to_owned(), &content, &content);
        matches!(content, Content::File { .. }).then_some(Changed { caveat: None, ..changed })
    }

    /// What is left of the agent's `changes` now that HEAD has moved on from the commit `start`.
    ///
    /// Only a file that those commits touch is looked at. In any other, a change that brings the
    /// file back to HEAD has undone the user's own work, and must stay in view.
    pub fn without_committed(
        &self,
        changes: Vec<Changed>,
        start: Option<&str>,
    ) -> Result<Vec<Changed>> {
        let committed = self.git.between(start, "HEAD")?;
        let rest = |changed: &Changed| match committed.contains_key(&changed.path) {
            true => self.rest_of(changed),
            false => Some(changed.clone()),
        };
        Ok(parallel::filter_map(&changes, rest))
    }

    fn rest_of(&self, changed: &Changed) -> Option<Changed> {
        let Changed { path, before, after, .. } = changed;
        let head = self.pending.get(path)?.head.as_ref();
        let Ok(head) = self.bytes(head, path, after.as_deref()) else {
            return Some(changed.clone());
        };
        let diffs = [before, &head].map(|old| Diff::new(old.as_deref(), after.as_deref()));
        let before = match diffs {
            _ if changed.caveat.is_some() => return Some(changed.clone()),
            [Some(own), Some(uncommitted)] if head.is_some() && after.is_some() => {
                let (own_edits, edits) = (own.edits(), uncommitted.edits());
                let is_left = |edit: &Edit| edits.iter().any(|it| it.touches(&edit.new));
                let is_own = |edit: &Edit| own_edits.iter().any(|it| it.touches(&edit.new));
                let is_only_own = |edit: &Edit| own_edits.iter().any(|it| edit.is_within(&it.new));
                // HEAD's lines are the old side, unless that would show the user's lines too.
                Some(match edits.iter().filter(|it| is_own(it)).all(is_only_own) {
                    true => uncommitted.applying_edits(|edit| !is_own(edit)).into(),
                    false => own.applying_edits(|edit| !is_left(edit)).into(),
                })
            }
            _ => head,
        };
        let kind = ChangeKind::between(before.as_deref(), after.as_deref())?;
        Some(Changed { kind, before, ..changed.clone() })
    }

    /// The content of `blob`, with line endings as in the file `on_disk`.
    pub(super) fn bytes(
        &self,
        blob: Option<&Blob>,
        path: &Path,
        on_disk: Option<&[u8]>,
    ) -> Result<Option<Bytes>> {
        blob.map(|blob| Ok(self.git.checked_out(blob, path, on_disk)?.into())).transpose()
    }

    pub(super) fn content(&self, blob: Option<&Blob>, path: &Path, on_disk: &Content) -> Content {
        let on_disk = if let Content::File { bytes, .. } = on_disk { Some(&**bytes) } else { None };
        let Some(Blob { mode, .. }) = blob else { return Content::Absent };
        match (*mode, self.bytes(blob, path, on_disk)) {
            (Blob::SUBMODULE, _) => Content::Folder,
            (Blob::LINK, Ok(Some(target))) => Content::Link(OsStr::from_bytes(&target).into()),
            (mode, Ok(Some(bytes))) => Content::File { bytes, mode: mode & 0o777 },
            _ => Content::Unknown,
        }
    }
}

/// What is at `path`, with its mode as git would record it.
fn read_disk(path: &Path) -> Content {
    let Ok(metadata) = path.symlink_metadata() else { return Content::Absent };
    if let Ok(target) = path.read_link() {
        return Content::Link(target);
    }
    let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
    match project::read_file(path) {
        Ok(Some(bytes)) => Content::File { bytes: bytes.into(), mode },
        _ if metadata.is_dir() => Content::Folder,
        _ => Content::Unknown,
    }
}

/// Joins each deleted file to the new file that shares the most lines with it, if that is at least
/// half of them. Git cannot do this for a file that it does not track yet.
fn join_renames(mut files: Vec<Changed>) -> Vec<Changed> {
    let of_kind = |kind| {
        let all = files.iter().enumerate().filter(|(_, it)| it.kind == kind && it.caveat.is_none());
        Vec::from_iter(all.filter_map(|(index, it)| {
            let bytes = it.before.as_deref().or(it.after.as_deref())?;
            let lines = project::lines(bytes).filter(|line| !line.trim_ascii().is_empty());
            Some((index, bytes, HashSet::<_>::from_iter(lines))).filter(|it| !it.2.is_empty())
        }))
    };
    let (deleted, created) = (of_kind(ChangeKind::Deleted), of_kind(ChangeKind::Created));
    let compares_lines = deleted.len() * created.len() <= MAX_PAIRS;
    let mut pairs = Vec::new();
    for (from, old, old_lines) in &deleted {
        for (to, new, new_lines) in &created {
            let most = old_lines.len().max(new_lines.len());
            let percent = match old == new {
                true => 101,
                false if compares_lines => old_lines.intersection(new_lines).count() * 100 / most,
                false => 0,
            };
            pairs.extend((percent >= 50).then_some((std::cmp::Reverse(percent), *from, *to)));
        }
    }
    pairs.sort_unstable();
    let mut gone = HashSet::new();
    for (_, from, to) in pairs {
        if files[to].source.is_none() && gone.insert(files[from].path.clone()) {
            let Changed { path, before, .. } = files[from].clone();
            let file = &mut files[to];
            file.caveat = (before == file.after).then(|| "it is only renamed".to_owned());
            (file.kind, file.source, file.before) = (ChangeKind::Modified, Some(path), before);
        }
    }
    files.retain(|file| !gone.contains(&file.path));
    files
}
