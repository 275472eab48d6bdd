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

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use super::comparison::Comparer;
use super::journal::{Content, merge};
use super::rewind::Changed;
use crate::git::Blob;
use crate::project::diff::{Diff, Edit, Hunk};
use crate::project::{self, TextFile};
use crate::protocol::{Bytes, ChangeKind, Comparison, IndexChange, StageTo};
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

/// Why the user should think twice before staging or unstaging something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Risk {
    Secret,
    /// Changes that are not on screen cannot be kept apart from it, and would be staged too.
    OtherChanges,
    /// The file is staged whole, and it is not known whether all of its change is the agent's.
    UnknownChanges,
    /// Unstaging would remove content that is neither committed nor on disk.
    Loss,
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secret => "adds a secret",
            Self::OtherChanges => "overlaps changes of your own",
            Self::UnknownChanges => "may hold changes of your own",
            Self::Loss => "has staged work that is nowhere else",
        })
    }
}

/// One changed file and its place in the index.
#[derive(Debug, Clone)]
pub struct Staging {
    changed: Changed,
    /// Whether the diff has the agent's changes alone, so that the file may have others.
    is_partial: bool,
    /// Whether the file is staged by its hunks. A link, for one, is not.
    has_hunks: bool,
    /// The risk of staging it whole, if it is not.
    whole_risk: Option<Risk>,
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
        let whole_risk = match versions {
            Some(_) => None,
            None if self.hides_secret(changed, on_disk.as_deref()) => Some(Risk::Secret),
            None if is_partial => self.risk_of_others(changed, [head, index], on_disk),
            None => None,
        };
        let (has_hunks, (index, head)) = (versions.is_some(), versions.unwrap_or_default());
        let mut staging = Staging {
            changed: changed.clone(),
            is_partial,
            has_hunks,
            whole_risk,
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

    /// Whether a file whose lines are not shown has a secret.
    fn hides_secret(&self, changed: &Changed, on_disk: Option<&[u8]>) -> bool {
        let unseen = on_disk.filter(|_| changed.after.is_none()).and_then(TextFile::decode);
        changed.is_secret() || unseen.is_some_and(|it| self.redactor.has_secret(it.body()))
    }

    /// The risk that a file which the agent has changed has unstaged work of the user's too. `known`
    /// are its versions in HEAD and in the index.
    fn risk_of_others(
        &self,
        changed: &Changed,
        known: [Option<&Blob>; 2],
        on_disk: Option<Vec<u8>>,
    ) -> Option<Risk> {
        if changed.kind != ChangeKind::Modified {
            return None;
        }
        let on_disk =
            on_disk.map_or(Content::Absent, |it| Content::File { bytes: it.into(), mode: 0 });
        let known = known.map(|blob| self.content(blob, &changed.path, &on_disk));
        let is_unknown = changed.before.is_none() || known.contains(&Content::Unknown);
        let is_start = |content| {
            Changed::new(changed.path.clone(), content, &Content::Absent).before == changed.before
        };
        match known.iter().any(is_start) {
            _ if is_unknown || changed.doubt.is_some() => Some(Risk::UnknownChanges),
            true => None,
            false => Some(Risk::OtherChanges),
        }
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
            let risk = adds_secret(diff.edits()).then_some(Risk::Secret).or(self.whole_risk);
            return Some(self.moved_to(diff, StageTo::Disk, risk));
        }
        let unstaged = self.unstaged_diff();
        let merged = self.index.as_ref().and_then(|index| self.merged(diff, hunk, index, true));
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
        if !self.has_hunks {
            let risk = (self.whole == Some(Staged::Partly)).then_some(Risk::Loss);
            return Some(self.moved_to(diff, StageTo::Head, risk));
        }
        let head = self.head.as_deref().unwrap_or_default();
        let content = match hunk.is_none() && !self.is_partial {
            true => head.to_vec(),
            false => self.with_hunk(diff, hunk, false).unwrap_or_else(|| self.without(diff, hunk)),
        };
        let kept = [&content, head, self.changed.after.as_deref().unwrap_or_default()];
        let is_lost = has_other_lines(self.index.as_deref().unwrap_or_default(), &kept);
        let to = if content == head { StageTo::Head } else { self.content(Some(content.into())) };
        Some(self.moved_to(diff, to, is_lost.then_some(Risk::Loss)))
    }

    /// The index without the staged edits that `hunk` touches. Where one of them reaches beyond the
    /// agent's lines, only those lines are reversed, if they can be.
    fn without(&self, diff: &Diff, hunk: Option<usize>) -> Vec<u8> {
        let (staged, unstaged) = (self.staged_diff(), self.unstaged_diff().edits());
        let places = Vec::from_iter(self.places_of(hunk).iter().map(|it| in_old(&unstaged, it)));
        let reaches_beyond =
            |edit: &Edit| touches(edit, &places) && !places.iter().any(|it| edit.is_within(it));
        let [head, index] = [&self.head, &self.index].map(|it| it.as_deref().unwrap_or_default());
        let reversed = staged
            .edits()
            .iter()
            .any(reaches_beyond)
            .then(|| self.merged(diff, hunk, index, false));
        // The hunk's old side may be the user's unstaged work, which unstaging must not stage.
        let reversed =
            reversed.flatten().filter(|it| it != index && !has_other_lines(it, &[head, index]));
        reversed.unwrap_or_else(|| staged.applying_edits(|edit| !touches(edit, &places)))
    }

    /// `content` with the agent's `hunk` applied or reversed. `None` if the two conflict.
    fn merged(
        &self,
        diff: &Diff,
        hunk: Option<usize>,
        content: &[u8],
        is_applied: bool,
    ) -> Option<Vec<u8>> {
        let with = self.changed.after.as_deref().filter(|_| self.is_partial)?;
        let without = &diff.applying(|other| hunk.is_some_and(|hunk| hunk != other))[..];
        let (from, to) = if is_applied { (without, with) } else { (with, without) };
        Some(merge(from, content, to)).filter(|it| !it.conflict).map(|it| it.bytes)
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
        let judge = |(hunk, places): (usize, &Vec<Range<usize>>)| {
            let in_index = Vec::from_iter(places.iter().map(|it| in_old(&unstaged, it)));
            let state = Staged::of(
                staged.iter().any(|edit| touches(edit, &in_index)),
                unstaged.iter().any(|edit| touches(edit, places)),
            );
            match state {
                Some(Staged::Partly) => self.judge_by_merging(diff, hunk).or(state),
                _ => state,
            }
        };
        self.hunks = self.places.iter().enumerate().map(judge).collect();
    }

    /// Tells the agent's `hunk` from the user's edits next to it, which a diff joins to it.
    fn judge_by_merging(&self, diff: &Diff, hunk: usize) -> Option<Staged> {
        let index = self.index.as_deref()?;
        let applied = self.merged(diff, Some(hunk), index, true)?;
        if applied == index {
            return Some(Staged::Wholly);
        }
        (self.merged(diff, Some(hunk), &applied, false)? == index).then_some(Staged::No)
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

/// Whether `content` has a line that none of `others` has.
fn has_other_lines(content: &[u8], others: &[&[u8]]) -> bool {
    let lines = |content| project::lines(content).map(project::without_ending);
    let known = HashSet::<_>::from_iter(others.iter().copied().flat_map(lines));
    lines(content).any(|line| !known.contains(line))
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
