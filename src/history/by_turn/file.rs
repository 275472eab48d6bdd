//! Which of the agents' changes to one file are not committed yet.
//!
//! The journal does not know what the user has committed, so that is worked out from HEAD. A turn that
//! began at the present HEAD is not committed yet. Of the older changes, those after the version that HEAD
//! has are uncommitted. If HEAD has none of the versions, as when the user had edits of their own all along,
//! the start is the one that leaves the fewest lines uncommitted.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::undone::leave_out_undone_edits;
use crate::git::{Blob, FileVersion, Git};
use crate::history::journal::{Content, Delta, Revised, Revision, merge};
use crate::history::rewind::History;
use crate::project::diff::kept_lines;
use crate::project::{self, read_file};

/// How many older changes of one file are looked at.
const MAX_OLDER: usize = 1000;
/// How many of those are tried as the start, if HEAD has none of their versions.
const MAX_STARTS: usize = 50;

/// A file's version, or why that cannot be committed. `None` stands for no file.
type Side = Result<Option<FileVersion>, &'static str>;

/// One file, with the agents' changes that HEAD lacks.
pub struct File {
    pub path: PathBuf,
    pub head: Option<FileVersion>,
    pub changes: Vec<Change>,
}

/// What one turn did to a file, with nobody else's change in between.
pub struct Change {
    /// The first of its steps.
    pub revision: Revision,
    /// `None` if no agent wrote it.
    turn: Option<i64>,
    pub from: Side,
    pub to: Side,
}

impl Change {
    pub fn is_creation(&self) -> bool {
        self.from == Ok(None)
    }

    pub fn is_agents(&self) -> bool {
        self.turn.is_some()
    }

    /// Whether this deletes the file, and `next`, in the same turn, brings much of it back.
    fn is_rewritten_by(&self, next: &Self) -> bool {
        let (Ok(Some(old)), Ok(None), Ok(Some(new))) = (&self.from, &self.to, &next.to) else {
            return false;
        };
        let (kept, lines) = count_lines(&old.bytes, &new.bytes);
        self.turn == next.turn && 4 * kept >= lines
    }
}

impl File {
    /// `blob` is what HEAD has at `path`. `is_fresh` picks the steps whose turn began at HEAD.
    pub fn new(
        history: &History,
        git: &Git,
        path: &Path,
        blob: Option<&Blob>,
        lineage: &[Revised],
        turn_of: impl Fn(Revision) -> i64,
        is_fresh: impl Fn(&Revised) -> bool,
    ) -> Result<Self> {
        let on_disk = read_file(path).unwrap_or_default();
        let checked_out = |blob: &Blob| {
            anyhow::Ok(FileVersion {
                bytes: git.checked_out(blob, path, on_disk.as_deref())?.into(),
                mode: blob.mode,
            })
        };
        let head = blob.map(checked_out).transpose()?;

        let load = |revised: &[Revised]| changes_of(history, revised, &turn_of);
        let (older, fresh) =
            lineage.split_at(lineage.iter().position(is_fresh).unwrap_or(lineage.len()));
        // A commit may have been made between any two steps of an older turn.
        let older = joined(older, |a, b| !a.is_written() && !b.is_written());
        let last = |count| &older[older.len().saturating_sub(count)..];
        let uncommitted = match after_head(history, last(MAX_OLDER), &head)? {
            Some(uncommitted) => uncommitted,
            None => {
                let (starts, fresh) = (last(MAX_STARTS), load(&by_turn(fresh, &turn_of))?);
                &starts[best_start(&load(starts)?, &fresh, &head, on_disk.as_deref())..]
            }
        };

        let mut changes = load(&by_turn(&[uncommitted, fresh].concat(), &turn_of))?;
        // A file that is deleted and written again must be merged, or it would bring the user's lines.
        changes.dedup_by(|next, change| {
            change.is_rewritten_by(next).then(|| change.to = next.to.clone()).is_some()
        });
        // The user has thrown away all that came before they last put HEAD's version back.
        let reset = changes.iter().rposition(|it| !it.is_agents() && it.to.as_ref() == Ok(&head));
        changes.drain(..reset.unwrap_or(0));
        leave_out_undone_edits(&mut changes);
        changes.retain(Change::is_agents);
        Ok(Self { path: path.to_owned(), head, changes })
    }
}

/// `lineage` with one piece for each turn's edits in a row, and one for all that no agent wrote in
/// between. So a stash and its pop cancel out.
fn by_turn(lineage: &[Revised], turn_of: impl Fn(Revision) -> i64) -> Vec<Revised> {
    let is_edit = |it: &Revised| it.delta.from.state.is_leaf() && it.delta.to.state.is_leaf();
    joined(lineage, |a, b| match (a.is_written(), b.is_written()) {
        (true, true) => is_edit(a) && is_edit(b) && turn_of(a.revision) == turn_of(b.revision),
        (a, b) => a == b,
    })
}

/// `lineage` with the neighbours that `belong_together` made into one.
fn joined(
    lineage: &[Revised],
    belong_together: impl Fn(&Revised, &Revised) -> bool,
) -> Vec<Revised> {
    let join = |run: &[Revised]| {
        let mut all = run[0].clone();
        all.delta.to = run[run.len() - 1].delta.to.clone();
        all
    };
    lineage.chunk_by(belong_together).map(join).filter(|it| it.delta.is_of_file()).collect()
}

fn changes_of(
    history: &History,
    lineage: &[Revised],
    turn_of: impl Fn(Revision) -> i64,
) -> Result<Vec<Change>> {
    let change = |revised: &Revised| {
        let (revision, [from, to]) = (revised.revision, sides(history, &revised.delta)?);
        Ok(Change { revision, turn: revised.is_written().then(|| turn_of(revision)), from, to })
    };
    lineage.iter().map(change).collect()
}

fn sides(history: &History, delta: &Delta) -> Result<[Side; 2]> {
    Ok(history.journal.contents_of(delta)?.map(|content| match content {
        Content::Absent | Content::Folder => Ok(None),
        Content::File { bytes, mode } => Ok(Some(FileVersion {
            bytes,
            mode: if mode & 0o100 == 0 { Blob::FILE } else { Blob::PROGRAM },
        })),
        Content::Link(target) => {
            Ok(Some(FileVersion { bytes: target.as_os_str().as_bytes().into(), mode: Blob::LINK }))
        }
        Content::Secret => Err("it holds a secret"),
        Content::Unknown => Err("it is too large, or has no stored copy"),
    }))
}

/// The part of `lineage` after the last version that equals `head`. `None` if no version does.
fn after_head<'a>(
    history: &History,
    lineage: &'a [Revised],
    head: &Option<FileVersion>,
) -> Result<Option<&'a [Revised]>> {
    for (index, revised) in lineage.iter().enumerate().rev() {
        let [from, to] = sides(history, &revised.delta)?.map(|side| side.as_ref() == Ok(head));
        if to || from {
            return Ok(Some(&lineage[index + usize::from(to)..]));
        }
    }
    Ok(None)
}

/// The index in `older` from which the agents' changes bring `head` closest to the file `on_disk`.
fn best_start(
    older: &[Change],
    fresh: &[Change],
    head: &Option<FileVersion>,
    on_disk: Option<&[u8]>,
) -> usize {
    let lines_left = |&start: &usize| {
        let written = older[start..].iter().chain(fresh).filter(|change| change.is_agents());
        let tip = written.fold(head.clone(), |tip, it| apply(&tip, it, it).unwrap_or(tip));
        let tip = tip.map(|it| it.bytes).unwrap_or_default();
        let (kept, lines) = count_lines(&tip, on_disk.unwrap_or_default());
        lines - 2 * kept
    };
    (0..=older.len()).rev().min_by_key(lines_left).unwrap_or_default()
}

/// How many lines two texts share, and how many they have together.
fn count_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    let kept = kept_lines(old, new).iter().map(|run| run.new.len()).sum();
    (kept, project::lines(old).count() + project::lines(new).count())
}

/// Merges into `tip` the way from the old side of `base` to the new side of `change`. The two are the
/// same, except for a rename.
pub fn apply(tip: &Option<FileVersion>, base: &Change, change: &Change) -> Side {
    let Some(to) = change.to.clone()? else { return Ok(None) };
    match (base.from.clone()?, tip) {
        (None, None) => Ok(Some(to)),
        (None, Some(tip)) if tip.bytes == to.bytes => Ok(Some(to)),
        (Some(from), Some(tip)) => {
            let mode = if from.mode == to.mode { tip.mode } else { to.mode };
            if tip.bytes == from.bytes || tip.bytes == to.bytes {
                return Ok(Some(FileVersion { mode, ..to }));
            }
            let merged = merge(&from.bytes, &tip.bytes, &to.bytes);
            match merged.conflict {
                true => Err("the turn changed lines that you have not committed"),
                false => Ok(Some(FileVersion { bytes: merged.bytes.into(), mode })),
            }
        }
        (Some(_), None) => Err("you made or renamed it, and have not committed that"),
        (None, Some(_)) => Err("you deleted it, and have not committed that"),
    }
}
