//! How much of each hunk on screen is staged, and what the index must hold to stage or unstage one.
//!
//! The old side of the diff on screen may be HEAD, a merge base, or the file without the agent's
//! changes. So a hunk is known only by the lines that it covers on the new side, and is looked for
//! in two other diffs:
//!
//! ```text
//!   HEAD ──── staged edits ───▶ index ──── unstaged edits ───▶ new side
//! ```
//!
//! Staging a hunk applies the unstaged edits that it touches. Unstaging it leaves out the staged ones.
//!
//! Where lines repeat, two diffs may put one change in different places. So in the usual case, where
//! the old side is HEAD and the index has some whole hunks, the diff on screen is the only one used.

use std::ops::Range;
use std::path::PathBuf;

use super::comparison::Comparer;
use super::journal::merge;
use super::rewind::Changed;
use crate::project::diff::{Diff, Edit, Hunk};
use crate::project::{self, TextFile};
use crate::protocol::{Bytes, Comparison, IndexChange, StageTo};
use crate::secrets::Redactor;

/// How much of a hunk or a file is staged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Staged {
    No,
    Partly,
    Wholly,
}

impl Staged {
    /// `None` if there is no change of either kind, as when all is committed.
    fn of(has_staged: bool, has_unstaged: bool) -> Option<Self> {
        match (has_staged, has_unstaged) {
            (false, false) => None,
            (false, true) => Some(Self::No),
            (true, true) => Some(Self::Partly),
            (true, false) => Some(Self::Wholly),
        }
    }
}

/// Why the user should think twice before staging something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Risk {
    Secret,
    /// Changes that are not on screen cannot be kept apart from it, and would be staged too.
    OtherChanges,
}

/// One changed file and its place in the index.
#[derive(Debug, Clone)]
pub struct Staging {
    changed: Changed,
    /// Whether the diff has the agent's changes alone, so that the file may have others.
    is_partial: bool,
    /// Whether the file is staged by its hunks. A link, for one, is not.
    has_hunks: bool,
    head: Option<Bytes>,
    index: Option<Bytes>,
    /// The path that the file was renamed from, if that is not committed yet.
    source: Option<PathBuf>,
    /// Whether `index` is the content under that old path.
    is_index_at_source: bool,
    /// For each hunk, the lines of the new side that belong to it.
    places: Vec<Vec<Range<usize>>>,
    /// The lines of the new side that hold a secret.
    secrets: Vec<Range<usize>>,
    hunks: Vec<Option<Staged>>,
    /// Which hunks the index has, if it is just HEAD with some of them.
    applied: Option<Vec<bool>>,
    /// The state of the whole file, with any changes that the diff does not have.
    whole: Option<Staged>,
}

/// A way to stage or unstage something.
#[derive(Debug)]
pub struct Toggle {
    pub changes: Vec<IndexChange>,
    pub risk: Option<Risk>,
    /// How things stand once `changes` are made.
    pub result: Staging,
}

impl Comparer {
    /// The staging of a file from `comparison`, or without one from the agent's changes. `None` if
    /// git has nothing of it to stage or unstage.
    pub fn staging(
        &self,
        changed: &Changed,
        diff: &Diff,
        comparison: Option<&Comparison>,
    ) -> Option<Staging> {
        let path = &changed.path;
        let own = self
            .pending
            .get(path)
            .filter(|_| !matches!(comparison, Some(Comparison::Commit(_))))?;
        // Git would stage only a link to an untracked repository, and none of its files.
        if own.index.is_none() && own.head.is_none() && !path.is_symlink() && path.is_dir() {
            return None;
        }
        let source = changed.source.as_ref().filter(|_| own.head.is_none());
        let (source, old) = source.and_then(|it| self.pending.get_key_value(it)).unzip();
        let both = || old.into_iter().chain([own]);
        let has_unstaged =
            both().any(|it| it.is_unstaged) && comparison != Some(&Comparison::Staged);

        let on_disk = project::read_file(path).unwrap_or_default();
        let head = both().find_map(|it| it.head.as_ref());
        let index = both().rev().find_map(|it| it.index.as_ref());
        let read = |blob| self.bytes(blob, path, on_disk.as_deref()).ok();
        let versions = (changed.caveat.is_none() && !diff.edits().is_empty()).then(|| {
            let committed = read(head)?;
            Some((if index == head { committed.clone() } else { read(index)? }, committed))
        });
        let is_text =
            |it: &Option<Bytes>| TextFile::decode(it.as_deref().unwrap_or_default()).is_some();
        let versions = versions.flatten().filter(|(index, head)| is_text(index) && is_text(head));

        let is_partial = comparison.is_none();
        let place = |hunk: &Hunk| match hunk.edits() {
            edits if is_partial || edits.is_empty() => edits.into_iter().map(|it| it.new).collect(),
            _ => vec![hunk.new.clone()],
        };
        let (has_hunks, (index, head)) = (versions.is_some(), versions.unwrap_or_default());
        let mut staging = Staging {
            changed: changed.clone(),
            is_partial,
            has_hunks,
            head,
            index,
            source: source.cloned(),
            is_index_at_source: own.index.is_none() && source.is_some(),
            places: diff.hunks.iter().map(place).collect(),
            secrets: secret_lines(changed, diff, &self.redactor),
            hunks: Vec::new(),
            applied: None,
            whole: Staged::of(both().any(|it| it.is_staged()), has_unstaged),
        };
        staging.judge_hunks(diff);
        Some(staging)
    }
}

impl Staging {
    /// `None` if the hunk is committed already, or changes nothing.
    pub fn hunk(&self, hunk: usize) -> Option<Staged> {
        self.hunks.get(hunk).copied().unwrap_or(self.whole)
    }

    /// How much is staged of what the diff shows.
    pub fn file(&self) -> Option<Staged> {
        let has_other_than = |state| self.hunks.iter().flatten().any(|&it| it != state);
        match self.is_partial && self.has_hunks {
            true => Staged::of(has_other_than(Staged::No), has_other_than(Staged::Wholly)),
            false => self.whole,
        }
    }

    /// Stages `hunk` of `diff`, or without one all of it. If that is staged already, unstages it.
    pub fn toggle(&self, diff: &Diff, hunk: Option<usize>) -> Option<Toggle> {
        hunk.map_or(self.file(), |hunk| self.hunk(hunk))?;
        self.stage(diff, hunk).or_else(|| self.unstage(diff, hunk))
    }

    /// `None` if there is nothing to stage.
    pub fn stage(&self, diff: &Diff, hunk: Option<usize>) -> Option<Toggle> {
        hunk.map_or(self.file(), |hunk| self.hunk(hunk)).filter(|&it| it != Staged::Wholly)?;
        let (after, places) = (&self.changed.after, self.places_of(hunk));
        let adds_secret = |edits: Vec<Edit>| {
            let mut added = edits.iter().filter(|it| !it.new.is_empty() && touches(it, &places));
            added.any(|edit| touches(edit, &self.secrets))
        };
        if !self.has_hunks {
            let has_secret = self.changed.is_secret() || adds_secret(diff.edits());
            return Some(self.moved_to(diff, StageTo::Disk, has_secret.then_some(Risk::Secret)));
        }
        let unstaged = self.unstaged_diff();
        let merged = self.index.as_ref().zip(after.as_ref()).filter(|_| self.is_partial);
        let merged = merged.map(|(index, after)| {
            merge(&diff.applying(|other| hunk.is_some_and(|hunk| hunk != other)), index, after)
        });
        let merged = merged.filter(|merged| !merged.conflict).map(|merged| merged.bytes);
        let exact = self.with_hunk(diff, hunk, true).filter(|_| after.is_some());
        let (content, takes_others) = match exact.or(merged) {
            Some(content) => (Some(content.into()), false),
            None if after.is_none() || (hunk.is_none() && !self.is_partial) => {
                (after.clone(), false)
            }
            None => {
                let is_shown = |edit: &Edit| places.iter().any(|it| edit.is_within(it));
                let mut taken = unstaged.edits().into_iter().filter(|it| touches(it, &places));
                let content = unstaged.applying_edits(|edit| touches(edit, &places));
                (Some(content.into()), self.is_partial && !taken.all(|it| is_shown(&it)))
            }
        };
        let risk = adds_secret(unstaged.edits()).then_some(Risk::Secret);
        let risk = risk.or(takes_others.then_some(Risk::OtherChanges));
        let is_news = content != self.index || (hunk.is_none() && !self.is_partial);
        is_news.then(|| self.moved_to(diff, self.content(content), risk))
    }

    /// `None` if there is nothing to unstage.
    pub fn unstage(&self, diff: &Diff, hunk: Option<usize>) -> Option<Toggle> {
        hunk.map_or(self.file(), |hunk| self.hunk(hunk)).filter(|&it| it != Staged::No)?;
        if !self.has_hunks || (hunk.is_none() && !self.is_partial) {
            return Some(self.moved_to(diff, StageTo::Head, None));
        }
        let unstaged = self.unstaged_diff().edits();
        let places = Vec::from_iter(self.places_of(hunk).iter().map(|it| in_old(&unstaged, it)));
        let content = self
            .with_hunk(diff, hunk, false)
            .unwrap_or_else(|| self.staged_diff().applying_edits(|edit| !touches(edit, &places)));
        Some(match content == self.head.as_deref().unwrap_or_default() {
            true => self.moved_to(diff, StageTo::Head, None),
            false => self.moved_to(diff, self.content(Some(content.into())), None),
        })
    }

    fn content(&self, after: Option<Bytes>) -> StageTo {
        StageTo::Content { before: self.index.clone().filter(|_| !self.is_index_at_source), after }
    }

    fn moved_to(&self, diff: &Diff, to: StageTo, risk: Option<Risk>) -> Toggle {
        let (mut result, is_reset) = (self.clone(), to == StageTo::Head);
        (result.index, result.whole) = match &to {
            StageTo::Head => (self.head.clone(), Some(Staged::No)),
            StageTo::Disk => (None, Some(Staged::Wholly)),
            StageTo::Content { after, .. } => {
                (after.clone(), Staged::of(true, *after != self.changed.after))
            }
        };
        result.is_index_at_source = is_reset && self.source.is_some();
        result.judge_hunks(diff);
        // A rename is staged with the first of its hunks, and unstaged with the last.
        let of_source = if is_reset { StageTo::Head } else { StageTo::Disk };
        let source = self.source.clone().map(|path| IndexChange { path, to: of_source });
        let changes =
            source.into_iter().chain([IndexChange { path: self.changed.path.clone(), to }]);
        Toggle { changes: changes.collect(), risk, result }
    }

    fn judge_hunks(&mut self, diff: &Diff) {
        if !self.has_hunks {
            return;
        }
        let index = self.index.as_deref().filter(|_| self.head == self.changed.before);
        self.applied = index.and_then(|index| diff.hunks_in(index));
        if let Some(applied) = &self.applied {
            let judge = |(&is_applied, places): (_, &Vec<_>)| {
                Staged::of(is_applied, !is_applied).filter(|_| !places.is_empty())
            };
            return self.hunks = applied.iter().zip(&self.places).map(judge).collect();
        }
        let (staged, unstaged) = (self.staged_diff().edits(), self.unstaged_diff().edits());
        let judge = |places: &Vec<Range<usize>>| {
            let in_index = Vec::from_iter(places.iter().map(|it| in_old(&unstaged, it)));
            Staged::of(
                staged.iter().any(|edit| touches(edit, &in_index)),
                unstaged.iter().any(|edit| touches(edit, places)),
            )
        };
        self.hunks = self.places.iter().map(judge).collect();
    }

    /// The index with `hunk` staged or not, if [`Self::applied`] says what else it has.
    fn with_hunk(&self, diff: &Diff, hunk: Option<usize>, is_staged: bool) -> Option<Vec<u8>> {
        let (applied, hunk) = (self.applied.as_ref()?, hunk?);
        Some(diff.applying(|other| if other == hunk { is_staged } else { applied[other] }))
    }

    fn places_of(&self, hunk: Option<usize>) -> Vec<Range<usize>> {
        hunk.and_then(|hunk| self.places.get(hunk).cloned()).unwrap_or_else(|| self.places.concat())
    }

    fn staged_diff(&self) -> Diff {
        Diff::new(self.head.as_deref(), self.index.as_deref()).unwrap_or_default()
    }

    fn unstaged_diff(&self) -> Diff {
        Diff::new(self.index.as_deref(), self.changed.after.as_deref()).unwrap_or_default()
    }
}

fn touches(edit: &Edit, places: &[Range<usize>]) -> bool {
    places.iter().any(|place| edit.touches(place))
}

/// Where `lines` of the new side of `edits` lie on the old side. An edit that holds one of their
/// ends counts whole.
fn in_old(edits: &[Edit], lines: &Range<usize>) -> Range<usize> {
    let last = |is_before: &dyn Fn(&Edit) -> bool| edits[..edits.partition_point(is_before)].last();
    let after = |edit: &Edit, line: usize| edit.old.end + line.saturating_sub(edit.new.end);
    let start = match last(&|edit| edit.new.start <= lines.start) {
        Some(edit) if lines.start < edit.new.end || lines.start == edit.new.start => edit.old.start,
        edit => edit.map_or(lines.start, |edit| after(edit, lines.start)),
    };
    let end = last(&|edit| edit.new.start < lines.end || edit.new.end <= lines.end);
    start..end.map_or(lines.end, |edit| after(edit, lines.end))
}

/// The lines that hold a secret on the new side of `diff`, counted from 0.
fn secret_lines(changed: &Changed, diff: &Diff, redactor: &Redactor) -> Vec<Range<usize>> {
    let file =
        changed.after.as_deref().filter(|_| !diff.hunks.is_empty()).and_then(TextFile::decode);
    let file = file.unwrap_or_default();
    let line_at = |offset: usize| memchr::memchr_iter(b'\n', &file.body()[..offset]).count();
    let secrets = redactor.secrets_in(file.body()).into_iter();
    secrets.map(|bytes| line_at(bytes.start)..line_at(bytes.end - 1) + 1).collect()
}
