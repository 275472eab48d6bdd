//! The log of steps, as rows.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::codec::{StoredPath, path_bytes};
use super::state::Transition;
use super::store::{Counter, Sql};
use super::{Doubt, Gap, Mark, Origin, StepChange, StepId, StepKind, StepSummary};
use crate::protocol::FileChange;

/// What one step did to one path.
#[derive(Debug, Clone)]
pub struct Change {
    pub path: PathBuf,
    pub transition: Transition,
    pub doubt: Doubt,
}

impl Change {
    /// `None` for a folder.
    pub fn to_file_change(&self) -> Option<FileChange> {
        let kind = self.transition.kind();
        self.transition.has_leaf().then(|| FileChange { path: self.path.clone(), kind })
    }
}

/// A change with its place in the log.
#[derive(Debug)]
pub struct Logged {
    pub id: i64,
    pub step: StepId,
    pub by_rewind: bool,
    pub change: Change,
    /// A folder that came or went with the paths below it.
    pub implied: bool,
    /// The rewinds that took it back or put it in effect again, oldest first.
    pub flips: Vec<(StepId, bool)>,
}

impl Logged {
    pub fn in_effect_at(&self, mark: Mark) -> bool {
        let last = self.flips.iter().rfind(|(rewind, _)| rewind.mark() <= mark);
        self.step.mark() <= mark && last.is_none_or(|&(_, in_effect)| in_effect)
    }

    pub fn in_effect(&self) -> bool {
        self.in_effect_at(Mark(i64::MAX))
    }

    pub fn last_rewind(&self) -> Option<StepId> {
        self.flips.last().map(|&(rewind, _)| rewind)
    }

    pub fn flip(&self, in_effect: bool) -> Flip {
        Flip { change: self.id, in_effect }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Flip {
    change: i64,
    in_effect: bool,
}

/// What an unfinished step set out to do, which tells how to recover it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Tree,
    Paths,
    Rewind { undoes: Option<StepId> },
}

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

    /// The step that is open, in this process or another, or that a crash left so.
    pub fn unfinished(db: &Connection) -> Sql<Option<Self>> {
        let sql = "SELECT id, conversation, turn, label, undoes, open FROM steps
                   WHERE open IS NOT NULL";
        let step = |row: &Row<'_>| {
            let intent = match row.get::<_, String>(5)?.as_str() {
                "tree" => Intent::Tree,
                "paths" => Intent::Paths,
                _ => Intent::Rewind { undoes: row.get(4)? },
            };
            Ok(Self { id: row.get(0)?, origin: origin(row)?, intent })
        };
        db.prepare_cached(sql)?.query_row([], step).optional()
    }

    fn insert(&self, db: &Connection) -> Sql<()> {
        let (open, undoes) = match self.intent {
            Intent::Tree => ("tree", None),
            Intent::Paths => ("paths", None),
            Intent::Rewind { undoes } => ("rewind", undoes),
        };
        let Origin { conversation, turn, label } = &self.origin;
        let process = std::process::id();
        db.prepare_cached("INSERT OR IGNORE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute((self.id, conversation, turn, label, open == "rewind", undoes, process, open))
            .map(drop)
    }

    pub fn add(&self, db: &Connection, changes: &[Change], gaps: &[Gap]) -> Sql<()> {
        // The action may have deleted the store, and the step's row with it.
        self.insert(db)?;
        let parents: HashSet<_> =
            changes.iter().filter_map(|change| change.path.parent()).collect();
        let mut insert =
            db.prepare_cached("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)")?;
        for Change { path, transition, doubt } in changes {
            let implied = transition.is_bare_folder() && parents.contains(path.as_path());
            let Transition { from, to } = transition;
            insert.execute((self.id, path_bytes(path), from, to, *doubt as u8, implied))?;
        }
        let mut insert = db.prepare_cached("INSERT INTO gaps VALUES (?, ?, ?)")?;
        for Gap { path, reason } in gaps {
            insert.execute((self.id, path.as_deref().map(path_bytes), *reason as u8))?;
        }
        Ok(())
    }

    pub fn flip(&self, db: &Connection, flips: impl IntoIterator<Item = Flip>) -> Sql<()> {
        // A change may have been evicted since the plan was made.
        let sql = "INSERT INTO flips SELECT id, ?, ? FROM changes WHERE id = ?";
        let mut insert = db.prepare_cached(sql)?;
        flips
            .into_iter()
            .try_for_each(|flip| insert.execute((self.id, flip.in_effect, flip.change)).map(drop))
    }

    /// Takes back what a rewind said it would do to a path.
    pub fn retract(&self, db: &Connection, path: &Path) -> Sql<()> {
        let flips = "DELETE FROM flips WHERE rewind = ?1 AND change IN
                     (SELECT c.id FROM steps s CROSS JOIN changes c ON c.step = s.id AND c.path = ?2)";
        for sql in [flips, "DELETE FROM changes WHERE step = ?1 AND path = ?2"] {
            db.prepare_cached(sql)?.execute((self.id, path_bytes(path)))?;
        }
        Ok(())
    }

    /// Ends the step. One that has nothing to tell is dropped, and gives `None`.
    pub fn close(&self, db: &Connection) -> Sql<Option<StepId>> {
        let drop_empty = "DELETE FROM steps WHERE id = ?1
                          AND NOT EXISTS (SELECT 1 FROM changes WHERE step = ?1)
                          AND NOT EXISTS (SELECT 1 FROM gaps WHERE step = ?1)
                          AND NOT EXISTS (SELECT 1 FROM flips WHERE rewind = ?1)";
        db.prepare_cached(drop_empty)?.execute([self.id])?;
        let mut close = db.prepare_cached("UPDATE steps SET open = NULL WHERE id = ?")?;
        Ok((close.execute([self.id])? > 0).then_some(self.id))
    }
}

/// Reads columns 1 to 3.
fn origin(row: &Row<'_>) -> Sql<Origin> {
    Ok(Origin { conversation: row.get(1)?, turn: row.get(2)?, label: row.get(3)? })
}

pub fn mark(db: &Connection) -> Sql<Mark> {
    let sql = "SELECT max(coalesce((SELECT max(id) FROM steps), 0),
                          coalesce((SELECT max(mark) FROM evicted), 0), ?)";
    db.query_row(sql, [Counter::Born.get(db)?], |row| row.get(0).map(Mark))
}

/// The changes that meet `condition` on their step `s` or themselves `c`, oldest first.
pub fn changes(db: &Connection, condition: &str, params: impl Params) -> Sql<Vec<Logged>> {
    let mut query = db.prepare_cached(&format!(
        "SELECT c.id, c.step, path, before, after, doubt, implied, f.rewind, f.in_effect, is_rewind
         FROM changes c JOIN steps s ON s.id = c.step LEFT JOIN flips f ON f.change = c.id
         WHERE {condition} ORDER BY c.step, c.id, f.rewind"
    ))?;
    let (mut rows, mut found) = (query.query(params)?, Vec::<Logged>::new());
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        let flip = row.get::<_, Option<StepId>>(7)?.zip(row.get::<_, Option<bool>>(8)?);
        match found.last_mut().filter(|last| last.id == id) {
            Some(last) => last.flips.extend(flip),
            None => {
                let path = row.get::<_, StoredPath>(2)?.0;
                let transition = Transition { from: row.get(3)?, to: row.get(4)? };
                let change = Change { path, transition, doubt: row.get(5)? };
                let (step, implied, by_rewind) = (row.get(1)?, row.get(6)?, row.get(9)?);
                let flips = Vec::from_iter(flip);
                found.push(Logged { id, step, by_rewind, change, implied, flips });
            }
        }
    }
    Ok(found)
}

/// The gaps of the steps `s` that meet `condition`.
pub fn gaps(db: &Connection, condition: &str, params: impl Params) -> Sql<Vec<(StepId, Gap)>> {
    db.prepare_cached(&format!(
        "SELECT step, path, reason FROM gaps g JOIN steps s ON s.id = step
         WHERE {condition} ORDER BY g.rowid"
    ))?
    .query_map(params, |row| {
        let path = row.get::<_, Option<StoredPath>>(1)?.map(|path| path.0);
        Ok((row.get(0)?, Gap { path, reason: row.get(2)? }))
    })?
    .collect()
}

pub fn summaries(db: &Connection, conversation: Option<&str>) -> Sql<Vec<StepSummary>> {
    let condition = match conversation {
        Some(_) => "s.open IS NULL AND s.conversation = ?",
        None => "s.open IS NULL AND ? IS NULL",
    };
    let mut steps: BTreeMap<StepId, StepSummary> = db
        .prepare_cached(&format!(
            "SELECT id, conversation, turn, label, undoes, is_rewind FROM steps s WHERE {condition}"
        ))?
        .query_map([conversation], |row| {
            let id: StepId = row.get(0)?;
            let summary = StepSummary {
                id,
                origin: origin(row)?,
                kind: if row.get(5)? { StepKind::Rewind } else { StepKind::Action },
                undoes: row.get(4)?,
                time: SystemTime::UNIX_EPOCH + Duration::from_micros(id.0.unsigned_abs()),
                changes: Vec::new(),
                gaps: Vec::new(),
            };
            Ok((id, summary))
        })?
        .collect::<Sql<_>>()?;
    for logged in changes(db, condition, [conversation])? {
        if let Some(step) = steps.get_mut(&logged.step).filter(|_| !logged.implied) {
            let (kind, in_effect) = (logged.change.transition.kind(), logged.in_effect());
            step.changes.push(StepChange { path: logged.change.path, kind, in_effect });
        }
    }
    for (step, gap) in gaps(db, condition, [conversation])? {
        steps.entry(step).and_modify(|step| step.gaps.push(gap));
    }
    Ok(steps.into_values().collect())
}
