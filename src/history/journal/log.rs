//! Reading and writing the journal's log of steps, in its database.
//!
//! A *step* is one action or one rewind, and has a *change* for each path that it altered. A *gap* is
//! something that the step may have altered and that has no copy. A rewind does not delete changes. It
//! records *flips*, each of which takes one change out of effect or puts it back, and *leftovers*, for
//! the flips that it was asked to make and did not.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Params, Row};
use rustix::process::{Pid, test_kill_process};

use super::codec::{StoredPath, path_bytes};
use super::state::{Hash, Transition};
use super::store::{Counter, Sql};
use super::{Doubt, Gap, GapReason, Mark, Origin, StepChange, StepId, StepKind, StepSummary, git};
use crate::protocol::{ChangeKind, FileChange};

/// What one step did to one path.
#[derive(Debug, Clone)]
pub struct Change {
    pub path: PathBuf,
    pub transition: Transition,
    /// Why the change may not be the agent's to take back.
    pub doubt: Doubt,
    /// The path from which the new content may have been copied.
    pub source: Option<PathBuf>,
    /// What tells whether `source` has changed since the step: the hash of its content, or else the
    /// digest of its stamp. `None` if a rewind need not ask that.
    pub source_version: Option<Hash>,
    /// The files that were packed into the new content.
    pub members: Vec<Original>,
    /// Whether the file holds secrets, whose copies are kept apart.
    pub secret: bool,
    /// Whether git wrote the file as part of a checkout, a merge or a stash pop.
    pub follows_git: bool,
}

/// A file from which a step made a copy, or which it packed into an archive.
#[derive(Debug, Clone)]
pub struct Original {
    pub path: PathBuf,
    /// What tells whether the file has changed since the step, as in [`Change::source_version`].
    pub version: Option<Hash>,
}

impl Change {
    /// Every file that the new content came from: its `source`, then its `members`.
    pub fn originals(&self) -> impl Iterator<Item = Original> {
        let source =
            self.source.clone().map(|path| Original { path, version: self.source_version });
        source.into_iter().chain(self.members.iter().cloned())
    }

    pub fn new(path: PathBuf, transition: Transition) -> Self {
        Self {
            path,
            transition,
            doubt: Doubt::None,
            source: None,
            source_version: None,
            members: Vec::new(),
            secret: false,
            follows_git: false,
        }
    }

    /// The change as front ends show it. `None` unless the agent changed a file or a link.
    pub fn to_file_change(&self) -> Option<FileChange> {
        (self.transition.is_of_file() && !self.doubt.is_exempt())
            .then(|| FileChange { path: self.path.clone(), kind: self.transition.kind() })
    }
}

/// A change with its place in the log.
#[derive(Debug)]
pub struct Logged {
    pub id: i64,
    pub step: StepId,
    pub by_rewind: bool,
    /// Whether the change is the user's: a dropped hunk, or a save that only fell within the step.
    pub by_user: bool,
    pub change: Change,
    /// Whether lists omit the change, as they omit a folder that was created or deleted along with
    /// the paths in it.
    pub implied: bool,
    /// Whether a rewind was asked to reverse the change, and left it in effect.
    pub was_left: bool,
    /// Each rewind that flipped the change, oldest first, with whether the change was in effect
    /// afterwards.
    pub flips: Vec<(StepId, bool)>,
}

impl Logged {
    pub fn in_effect_at(&self, mark: Mark) -> bool {
        let last = self.flips.iter().rfind(|(rewind, _)| rewind.mark() <= mark);
        self.step.mark() <= mark && last.is_none_or(|&(_, in_effect)| in_effect)
    }

    pub fn in_effect(&self) -> bool {
        self.in_effect_at(Mark::END)
    }

    pub fn last_rewind(&self) -> Option<StepId> {
        self.flips.last().map(|&(rewind, _)| rewind)
    }

    pub fn flip(&self, in_effect: bool) -> Flip {
        Flip { change: self.id, in_effect }
    }
}

/// The record that a rewind takes one change back, or puts it in effect again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flip {
    change: i64,
    in_effect: bool,
}

impl Flip {
    /// The flip of the same change, in either direction.
    pub fn to(self, in_effect: bool) -> Self {
        Self { in_effect, ..self }
    }
}

/// A flip that a rewind was asked to make, and left out.
#[derive(Debug, Clone, Copy)]
pub struct Leftover {
    pub flip: Flip,
    /// Whether the user chose to keep the change.
    pub kept: bool,
}

/// What an open step set out to do. The intent decides how the step is recovered after a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// An action that may write anywhere, such as a command. The whole tree is scanned around it.
    Tree,
    /// An action that names the paths which it writes, such as an edit.
    Paths,
    /// An action that logs its changes before it makes them, as a rewind does.
    Incoming,
    Rewind {
        undoes: Option<StepId>,
    },
    /// A rewind of one turn or step alone. It is recovered like any other rewind.
    PartialRewind,
}

impl Intent {
    /// The step that a rewind with this intent reverses exactly, if there is one.
    pub fn undoes(self) -> Option<StepId> {
        if let Self::Rewind { undoes } = self { undoes } else { None }
    }
}

/// A step that is being written to the log. It is open from [`Self::open`] until [`Self::close`].
#[derive(Debug, Clone)]
pub struct Step {
    pub id: StepId,
    pub origin: Origin,
    pub intent: Intent,
}

impl Step {
    pub fn open(db: &Connection, origin: Origin, intent: Intent) -> Sql<Self> {
        let step = Self { id: StepId(Counter::LastId.advance(db)?), origin, intent };
        step.insert(db).map(|()| step)
    }

    /// The open step, if there is one. It may be running in any process, or be left over from a
    /// crash.
    pub fn unfinished(db: &Connection) -> Sql<Option<Self>> {
        let sql = "SELECT id, conversation, turn, label, author, undoes, open FROM steps
                   WHERE open IS NOT NULL";
        let step = |row: &Row<'_>| {
            let intent = match row.get::<_, String>(6)?.as_str() {
                "tree" => Intent::Tree,
                "paths" => Intent::Paths,
                "incoming" => Intent::Incoming,
                _ => Intent::Rewind { undoes: row.get(5)? },
            };
            Ok(Self { id: row.get(0)?, origin: origin(row)?, intent })
        };
        db.prepare_cached(sql)?.query_row([], step).optional()
    }

    /// The latest step that is not open.
    pub fn last_closed(db: &Connection) -> Sql<StepId> {
        let sql = "SELECT id FROM steps WHERE open IS NULL ORDER BY id DESC";
        let last = db.prepare_cached(sql)?.query_row([], |row| row.get(0)).optional()?;
        Ok(last.unwrap_or(StepId(0)))
    }

    fn insert(&self, db: &Connection) -> Sql<()> {
        let open = match self.intent {
            Intent::Tree => "tree",
            Intent::Paths => "paths",
            Intent::Incoming => "incoming",
            Intent::Rewind { .. } | Intent::PartialRewind => "rewind",
        };
        let undoes = self.intent.undoes();
        let Origin { conversation, turn, label, author } = &self.origin;
        let process = std::process::id();
        let is_partial = self.intent == Intent::PartialRewind;
        db.prepare_cached(
            "INSERT OR IGNORE INTO steps
                 (id, conversation, turn, label, author, undoes, process, open, is_partial,
                  is_rewind, is_command)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?8 = 'rewind', ?8 = 'tree')",
        )?
        .execute((self.id, conversation, turn, label, author, undoes, process, open, is_partial))
        .map(drop)
    }

    pub fn add(&self, db: &Connection, changes: &[Change], gaps: &[Gap]) -> Sql<()> {
        // The action may have deleted the store, and the step's row with it.
        self.insert(db)?;
        let parents: HashSet<_> =
            changes.iter().filter_map(|change| change.path.parent()).collect();
        // For each file or folder that has no copy, at how many paths it appears. At two, it was moved.
        let mut path_counts = HashMap::<_, usize>::new();
        for opaque in changes.iter().filter_map(|change| change.transition.opaque()) {
            *path_counts.entry(opaque).or_default() += 1;
        }
        let mut insert =
            db.prepare_cached("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for Change {
            path,
            transition,
            doubt,
            source,
            source_version,
            members,
            secret,
            follows_git,
        } in changes
        {
            let is_unmoved_output =
                |it: (_, _)| it.0 == GapReason::Rebuilt && path_counts[&it] == 1;
            // An implied change is needed to restore others, and is not shown to the user.
            let implied = (transition.is_bare_folder() && parents.contains(path.as_path()))
                || transition.is_context()
                || transition.opaque().is_some_and(is_unmoved_output);
            let (Transition { from, to }, source) = (transition, source.as_deref().map(path_bytes));
            let path = path_bytes(path);
            let id = insert.insert((
                self.id,
                path,
                from,
                to,
                doubt,
                implied,
                source,
                secret,
                follows_git,
                source_version,
            ))?;
            for Original { path, version } in members {
                let mut insert = db.prepare_cached("INSERT INTO members VALUES (?, ?, ?)")?;
                insert.execute((id, path_bytes(path), version))?;
            }
        }
        let mut insert = db.prepare_cached("INSERT INTO gaps VALUES (?, ?, ?)")?;
        for Gap { path, reason } in gaps {
            insert.execute((self.id, path.as_deref().map(path_bytes), reason))?;
        }
        Ok(())
    }

    /// Notes the commits that the step made.
    pub fn add_commits(&self, db: &Connection, commits: &[String]) -> Sql<()> {
        let mut insert = db.prepare_cached("INSERT INTO commits VALUES (?, ?)")?;
        commits.iter().try_for_each(|commit| insert.execute((self.id, commit)).map(drop))
    }

    pub fn add_flips(&self, db: &Connection, flips: impl IntoIterator<Item = Flip>) -> Sql<()> {
        // A change may have been evicted since the plan was made.
        let sql = "INSERT OR IGNORE INTO flips SELECT id, ?, ? FROM changes WHERE id = ?";
        let mut insert = db.prepare_cached(sql)?;
        let mut clear = db.prepare_cached("DELETE FROM leftovers WHERE change = ?")?;
        for flip in flips {
            insert.execute((self.id, flip.in_effect, flip.change))?;
            clear.execute([flip.change])?;
        }
        Ok(())
    }

    /// Records the changes that this rewind left in effect. If this step undoes another rewind, it
    /// deletes that rewind's leftovers instead.
    pub fn add_leftovers(&self, db: &Connection, leftovers: &[Leftover]) -> Sql<()> {
        if let Some(undone) = self.intent.undoes() {
            return db.execute("DELETE FROM leftovers WHERE rewind = ?", [undone]).map(drop);
        }
        let sql = "INSERT OR IGNORE INTO leftovers SELECT id, ?, ? FROM changes WHERE id = ?";
        let mut insert = db.prepare_cached(sql)?;
        let mut in_effect = leftovers.iter().filter(|leftover| !leftover.flip.in_effect);
        in_effect.try_for_each(|it| insert.execute((self.id, it.kept, it.flip.change)).map(drop))
    }

    /// Removes from this rewind's step the change and the flips that it had intended for `path`.
    pub fn retract(&self, db: &Connection, path: &Path) -> Sql<()> {
        let flips = "DELETE FROM flips WHERE rewind = ?1 AND change IN
                     (SELECT c.id FROM steps s CROSS JOIN changes c ON c.step = s.id AND c.path = ?2)";
        for sql in [flips, "DELETE FROM changes WHERE step = ?1 AND path = ?2"] {
            db.prepare_cached(sql)?.execute((self.id, path_bytes(path)))?;
        }
        Ok(())
    }

    /// Closes the step, and records `branch` as the branch that is checked out. A step that
    /// recorded nothing is deleted, and the result is then `None`.
    pub fn close(&self, db: &Connection, branch: Option<&Path>) -> Sql<Option<StepId>> {
        let drop_empty = "DELETE FROM steps WHERE id = ?1
                          AND NOT EXISTS (SELECT 1 FROM changes WHERE step = ?1)
                          AND NOT EXISTS (SELECT 1 FROM gaps WHERE step = ?1)
                          AND NOT EXISTS (SELECT 1 FROM flips WHERE rewind = ?1)
                          AND NOT EXISTS (SELECT 1 FROM leftovers WHERE rewind = ?1)";
        db.prepare_cached(drop_empty)?.execute([self.id])?;
        let mut close =
            db.prepare_cached("UPDATE steps SET open = NULL, branch = ?, label = ? WHERE id = ?")?;
        Ok((close.execute((branch.map(path_bytes), &self.origin.label, self.id))? > 0)
            .then_some(self.id))
    }
}

/// Whether the process with this id, as `steps.process` holds it, still runs.
pub fn is_alive(process: i32) -> bool {
    Pid::from_raw(process.max(0)).is_some_and(|process| test_kill_process(process).is_ok())
}

/// Reads an [`Origin`] from columns 1 to 4 of `row`.
pub fn origin(row: &Row<'_>) -> Sql<Origin> {
    Ok(Origin {
        conversation: row.get(1)?,
        turn: row.get(2)?,
        label: row.get(3)?,
        author: row.get(4)?,
    })
}

/// The position after the latest rewind of one turn or step alone, or the start if there is none.
pub fn last_partial_rewind(db: &Connection) -> Sql<Mark> {
    let sql = "SELECT coalesce(max(id), 0) FROM steps WHERE is_partial";
    db.query_row(sql, [], |row| row.get(0).map(Mark))
}

/// The position after the latest step, even if that step has since been evicted.
pub fn mark(db: &Connection) -> Sql<Mark> {
    let sql = "SELECT max(coalesce((SELECT max(id) FROM steps), 0),
                          coalesce((SELECT max(mark) FROM evicted), 0), ?)";
    db.prepare_cached(sql)?.query_row([Counter::Created.get(db)?], |row| row.get(0).map(Mark))
}

/// The changes that meet the SQL `condition`, oldest first. In the condition, `c` is the change and
/// `s` is its step.
///
/// When the user keeps a file, the whole file stays as it is. So every earlier change by an action
/// to that file is returned with [`Doubt::Kept`] too.
pub fn changes(db: &Connection, condition: &str, params: impl Params) -> Sql<Vec<Logged>> {
    let kept = "SELECT path, max(id) FROM leftovers JOIN changes ON id = change
                WHERE kept GROUP BY path";
    let last_kept: HashMap<PathBuf, i64> = db
        .prepare_cached(kept)?
        .query_map([], |row| Ok((row.get::<_, StoredPath>(0)?.0, row.get(1)?)))?
        .collect::<Sql<_>>()?;
    let drops = Origin::DROPS;
    let mut query = db.prepare_cached(&format!(
        "SELECT c.id, c.step, path, before, after, doubt, implied, f.rewind, f.in_effect, is_rewind,
                source, secret, follows_git, EXISTS (SELECT 1 FROM leftovers WHERE change = c.id),
                s.conversation = '{drops}', source_version,
                EXISTS (SELECT 1 FROM members WHERE change = c.id)
         FROM changes c JOIN steps s ON s.id = c.step LEFT JOIN flips f ON f.change = c.id
         WHERE {condition} ORDER BY c.step, c.id, f.rewind"
    ))?;
    let (mut rows, mut found) = (query.query(params)?, Vec::<Logged>::new());
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        let flip = row.get::<_, Option<StepId>>(7)?.zip(row.get::<_, Option<bool>>(8)?);
        if let Some(last) = found.last_mut().filter(|last| last.id == id) {
            last.flips.extend(flip);
            continue;
        }
        let (path, by_rewind) = (row.get::<_, StoredPath>(2)?.0, row.get::<_, bool>(9)?);
        let is_kept = !by_rewind && last_kept.get(&path).is_some_and(|&last| id <= last);
        let doubt: Doubt = row.get(5)?;
        let by_user = doubt.is_exempt() || row.get(14)?;
        let change = Change {
            path,
            transition: Transition { from: row.get(3)?, to: row.get(4)? },
            doubt: if is_kept { Doubt::Kept } else { doubt },
            source: row.get::<_, Option<StoredPath>>(10)?.map(|source| source.0),
            source_version: row.get(15)?,
            members: if row.get(16)? { members(db, id)? } else { Vec::new() },
            secret: row.get(11)?,
            follows_git: row.get(12)?,
        };
        let (step, implied, was_left) = (row.get(1)?, row.get(6)?, row.get(13)?);
        let flips = Vec::from_iter(flip);
        found.push(Logged { id, step, by_rewind, by_user, change, implied, was_left, flips });
    }
    Ok(found)
}

fn members(db: &Connection, change: i64) -> Sql<Vec<Original>> {
    db.prepare_cached("SELECT path, version FROM members WHERE change = ?")?
        .query_map([change], |row| {
            let (StoredPath(path), version) = row.try_into()?;
            Ok(Original { path, version })
        })?
        .collect()
}

/// The gaps of the steps `s` that meet the SQL `condition`. Gaps that follow from a change's
/// uncaptured state are not included.
pub fn gaps(db: &Connection, condition: &str, params: impl Params) -> Sql<Vec<(StepId, Gap)>> {
    db.prepare_cached(&format!(
        "SELECT step, path, reason, process FROM gaps g JOIN steps s ON s.id = step
         WHERE {condition} ORDER BY g.rowid"
    ))?
    .query_map(params, |row| {
        let path = row.get::<_, Option<StoredPath>>(1)?.map(|path| path.0);
        let reason = match row.get(2)? {
            GapReason::StillRunning if !is_alive(row.get(3)?) => GapReason::LeftRunning,
            reason => reason,
        };
        Ok((row.get(0)?, Gap { path, reason }))
    })?
    .collect()
}

pub fn turn_has_changes(db: &Connection, conversation: &str, turn: i64) -> Sql<bool> {
    let mut query = db.prepare_cached(
        "SELECT doubt FROM steps s JOIN changes ON step = s.id
         WHERE conversation = ? AND turn = ? AND open IS NULL AND NOT is_rewind AND NOT implied",
    )?;
    for doubt in query.query_map((conversation, turn), |row| row.get::<_, Doubt>(0))? {
        if !doubt?.is_exempt() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn summaries(db: &Connection, conversation: Option<&str>) -> Sql<Vec<StepSummary>> {
    let condition = match conversation {
        Some(_) => "s.open IS NULL AND s.conversation = ?",
        None => "s.open IS NULL AND ? IS NULL",
    };
    let mut steps: BTreeMap<StepId, StepSummary> = db
        .prepare_cached(&format!(
            "SELECT id, conversation, turn, label, author, undoes, is_rewind
             FROM steps s WHERE {condition}"
        ))?
        .query_map([conversation], |row| {
            let id: StepId = row.get(0)?;
            let summary = StepSummary {
                id,
                origin: origin(row)?,
                kind: if row.get(6)? { StepKind::Rewind } else { StepKind::Action },
                undoes: row.get(5)?,
                // A step's id is the time at which it was opened, in microseconds.
                time: SystemTime::UNIX_EPOCH + Duration::from_micros(id.0.unsigned_abs()),
                changes: Vec::new(),
                gaps: Vec::new(),
            };
            Ok((id, summary))
        })?
        .collect::<Sql<_>>()?;
    for logged in changes(db, condition, [conversation])? {
        let Change { path, transition, doubt, .. } = &logged.change;
        let is_listed = !logged.implied && (!doubt.is_exempt() || *doubt == Doubt::Kept);
        let Some(step) = steps.get_mut(&logged.step).filter(|_| is_listed) else { continue };
        let (in_effect, was_left) = (logged.in_effect() && !doubt.is_exempt(), logged.was_left);
        let (path, kind) = match git::split_path(path).filter(|_| transition.is_git()) {
            Some((work_tree, _)) => (work_tree.join(".git"), ChangeKind::Modified),
            None => (path.clone(), transition.kind()),
        };
        match step.changes.last_mut().filter(|last| last.path == path) {
            Some(repository) => {
                repository.in_effect |= in_effect;
                repository.was_left |= was_left;
            }
            None => step.changes.push(StepChange { path, kind, in_effect, was_left }),
        }
    }
    for (step, gap) in gaps(db, condition, [conversation])? {
        steps.entry(step).and_modify(|step| step.gaps.push(gap));
    }
    Ok(steps.into_values().collect())
}
