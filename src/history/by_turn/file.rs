//! Which of the agents' changes to one file are not committed yet.
//!
//! The journal does not know what the user has committed, so that is read off HEAD. A turn that began
//! at the present HEAD cannot be in it. Of the older changes, those after the version that HEAD has are
//! uncommitted. If HEAD has none of the versions, as when the user had edits of their own all along,
//! the start is the one that leaves the fewest lines uncommitted.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::{Blob, FileVersion, Git};
use crate::history::journal::{Content, Delta, Revised, Revision, merge};
use crate::history::rewind::History;
use crate::project::diff::{Diff, Edit, kept_lines};
use crate::project::{self, TextFile, read_file};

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
    is_fresh: bool,
    from: Side,
    to: Side,
}

impl Change {
    pub fn is_creation(&self) -> bool {
        self.from == Ok(None)
    }

    fn is_edit(&self) -> bool {
        self.from != Ok(None) && self.to != Ok(None)
    }

    /// The diff, and the lines that each of its edits removes and adds. `None` unless the change edits
    /// a text file.
    fn edits(&self) -> Option<(Diff, Vec<[Vec<u8>; 2]>)> {
        let (Ok(Some(from)), Ok(Some(to))) = (&self.from, &self.to) else { return None };
        let diff = Diff::new(Some(&from.bytes), Some(&to.bytes))?;
        let (from, to) = (TextFile::decode(&from.bytes)?, TextFile::decode(&to.bytes)?);
        let [old, new] = [&from, &to].map(|text| Vec::from_iter(project::lines(text.body())));
        let lines = |edit: Edit| [old[edit.old].concat(), new[edit.new].concat()];
        let edits = diff.edits().into_iter().map(lines).collect();
        Some((diff, edits))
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

        let first_fresh = lineage.iter().position(&is_fresh).unwrap_or(lineage.len());
        let mut changes = Vec::<Change>::new();
        for revised in joined(lineage, &turn_of, first_fresh) {
            let turn = revised.is_written().then(|| turn_of(revised.revision));
            let [from, to] = sides(history, &revised.delta)?;
            changes.push(Change {
                revision: revised.revision,
                turn,
                is_fresh: is_fresh(&revised),
                from,
                to,
            });
        }
        changes.drain(..first_uncommitted(&changes, &head, on_disk.as_deref()));
        leave_out_undone_edits(&mut changes);
        changes.retain(|change| change.turn.is_some());
        Ok(Self { path: path.to_owned(), head, changes })
    }
}

/// The end of `lineage` that may be uncommitted, in fewer pieces. The edits of one turn in a row are
/// joined. So is all that no agent wrote in between, in which a stash and its pop cancel out.
fn joined(
    lineage: &[Revised],
    turn_of: impl Fn(Revision) -> i64,
    first_fresh: usize,
) -> Vec<Revised> {
    let is_edit = |it: &Revised| it.delta.from.state.is_leaf() && it.delta.to.state.is_leaf();
    let belong_together = |a: &Revised, b: &Revised| match (a.is_written(), b.is_written()) {
        (true, true) => is_edit(a) && is_edit(b) && turn_of(a.revision) == turn_of(b.revision),
        (a, b) => a == b,
    };
    let join = |run: &[Revised]| {
        let mut all = run[0].clone();
        all.delta.to = run[run.len() - 1].delta.to.clone();
        all
    };
    let (older, fresh) = lineage.split_at(first_fresh);
    // A commit may have been made between any two steps of an older turn.
    let older = older.chunk_by(|a, b| !a.is_written() && !b.is_written()).map(join);
    let older = Vec::from_iter(older);
    let recent = older[older.len().saturating_sub(MAX_OLDER)..].iter().cloned();
    recent
        .chain(fresh.chunk_by(belong_together).map(join))
        .filter(|it| it.delta.is_of_file())
        .collect()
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

/// The index of the first of `changes` that `head` lacks.
fn first_uncommitted(
    changes: &[Change],
    head: &Option<FileVersion>,
    on_disk: Option<&[u8]>,
) -> usize {
    let is_head = |side: &Side| side.as_ref() == Ok(head);
    let fresh = changes.iter().position(|change| change.is_fresh).unwrap_or(changes.len());
    let known =
        changes[..fresh].iter().rposition(|change| is_head(&change.to)).map(|last| last + 1);
    let known = known.or(changes.first().filter(|first| is_head(&first.from)).map(|_| 0));
    let lines_left = |&start: &usize| {
        let written = changes[start..].iter().filter(|change| change.turn.is_some());
        let tip = written.fold(head.clone(), |tip, it| apply(&tip, it, it).unwrap_or(tip));
        let (old, new) = (tip.map(|it| it.bytes).unwrap_or_default(), on_disk.unwrap_or_default());
        let kept: usize = kept_lines(&old, new).iter().map(|run| run.new.len()).sum();
        project::lines(&old).count() + project::lines(new).count() - 2 * kept
    };
    let starts = (fresh.saturating_sub(MAX_STARTS)..=fresh).rev();
    let start = known.or_else(|| starts.min_by_key(lines_left)).unwrap_or(fresh);
    // What came before the user put the file back is not wanted.
    let reset = changes.iter().rposition(|change| change.turn.is_none() && is_head(&change.to));
    start.max(reset.map_or(0, |reset| reset + 1))
}

/// Takes out of the agents' changes each edit that the user has since reversed, as by dropping its hunk.
fn leave_out_undone_edits(changes: &mut [Change]) {
    let mut undone = HashSet::new();
    for change in changes.iter_mut().rev().filter(|change| change.is_edit()) {
        if change.turn.is_none() {
            let edits = change.edits().into_iter().flat_map(|(_, edits)| edits);
            undone.extend(edits.map(|[removed, added]| [added, removed]));
        } else if !undone.is_empty()
            && let Some((diff, edits)) = change.edits()
            && let Ok(Some(to)) = &mut change.to
        {
            let dropped =
                diff.edits().into_iter().zip(edits).filter(|(_, lines)| undone.remove(lines));
            let dropped = Vec::from_iter(dropped.map(|(edit, _)| edit));
            to.bytes = diff.applying_edits(|edit| !dropped.contains(edit)).into();
        }
    }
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
        (Some(_), None) => Err("you made it, and have not committed it"),
        (None, Some(_)) => Err("you deleted it, and have not committed that"),
    }
}
