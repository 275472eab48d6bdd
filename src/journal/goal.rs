//! From where the user wants to go to the changes that must be reversed or made again.
//!
//! Each change in the log is in effect or not, and a rewind records which it flipped. A goal names
//! a set of changes that should be in effect, and the way there is the difference from the present
//! set. Abandoned branches, unticked files and files-only rewinds need nothing more.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params};

use super::codec::path_bytes;
use super::log::{self, Flip, Logged};
use super::state::Transition;
use super::store::{Counter, Sql};
use super::{Doubt, Gap, GapReason, Mark, StepId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Goal {
    /// The files as of that position, as far as this conversation changed them.
    At { conversation: String, mark: Mark },
    /// Reverse just what is in effect of that turn.
    WithoutTurn { conversation: String, turn: i64 },
    /// The same, but for what changed between another agent's calls.
    WithoutCalls { conversation: String, turn: i64 },
    /// Reverse one step exactly: redo after a rewind, or take back a dropped hunk.
    Undo(StepId),
}

/// What a goal asks of one path.
#[derive(Debug, Clone, Default)]
pub struct Route {
    /// To be merged into the file, in this order.
    pub transitions: Vec<Transition>,
    pub doubt: Doubt,
    pub flips: Vec<Flip>,
    /// Those of `flips` to make even where the path cannot be restored, lest a turn that can never
    /// be taken back in full stay the next to rewind for ever.
    pub flips_regardless: Vec<Flip>,
}

impl Route {
    /// The way back from `step`, which made the change `own` to a path and flipped others of it.
    fn undoing(step: StepId, own: Option<&Logged>, flipped: &[&Logged]) -> Self {
        let mut route = Self::default();
        let is_as_left = |logged: &&&Logged| logged.in_effect() == logged.in_effect_at(step.mark());
        match own {
            None => {
                let untouched = flipped.iter().filter(|it| it.last_rewind() == Some(step));
                untouched.for_each(|logged| route.flip(logged, !logged.in_effect()));
            }
            Some(own) if !own.in_effect() => {}
            Some(own) if flipped.iter().all(|logged| is_as_left(&logged)) => {
                route.reverse(own);
                flipped.iter().for_each(|logged| route.flip(logged, !logged.in_effect()));
            }
            // A later rewind has gone part of the way, so the rest is gone change by change.
            Some(own) => {
                let rest = flipped.iter().filter(is_as_left).filter(|it| !it.by_rewind);
                let (surplus, missing): (Vec<&Logged>, Vec<_>) =
                    rest.partition(|it| it.in_effect());
                surplus.iter().rev().for_each(|logged| route.reverse(logged));
                missing.iter().for_each(|logged| route.remake(logged));
                route.flip(own, false);
            }
        }
        route
    }

    fn reverse(&mut self, logged: &Logged) {
        self.push(logged.change.transition.reversed());
        self.doubt = self.doubt.max(logged.change.doubt);
        self.flip(logged, false);
    }

    fn remake(&mut self, logged: &Logged) {
        self.push(logged.change.transition.clone());
        self.flip(logged, true);
    }

    fn flip(&mut self, logged: &Logged, in_effect: bool) {
        self.flips.push(logged.flip(in_effect));
        let transition = &logged.change.transition;
        if transition.gap().is_some() || (transition.is_bare_folder() && !logged.implied) {
            self.flips_regardless.push(logged.flip(in_effect));
        }
    }

    /// Joins transitions with nothing between them, so that the user's edits can only conflict
    /// with their net effect.
    fn push(&mut self, next: Transition) {
        match self.transitions.last_mut() {
            Some(last) if last.to == next.from => last.to = next.to,
            _ => self.transitions.push(next),
        }
    }
}

pub struct Routes {
    pub paths: BTreeMap<PathBuf, Route>,
    pub gaps: Vec<Gap>,
}

const ACTIONS_OF: &str = "s.conversation = ?1 AND s.open IS NULL AND NOT s.is_rewind";

impl Routes {
    pub fn to(db: &Connection, goal: &Goal) -> Sql<Self> {
        match goal {
            Goal::At { conversation, mark } => Self::at(db, conversation, *mark),
            Goal::WithoutTurn { conversation, turn }
            | Goal::WithoutCalls { conversation, turn } => {
                let condition = format!("{ACTIONS_OF} AND s.turn = ?2");
                let spared =
                    matches!(goal, Goal::WithoutCalls { .. }).then_some(Doubt::BetweenCalls);
                let mut routes = Self::without(db, &condition, (conversation, turn), spared)?;
                let sql = format!("SELECT 1 FROM steps s WHERE {condition}");
                if !db.prepare(&sql)?.exists((conversation, turn))? {
                    routes.note_loss(db, conversation, None)?;
                }
                Ok(routes)
            }
            Goal::Undo(step) => Self::undo(db, *step),
        }
    }

    /// Reverses what is in effect of the conversation's actions after `mark`.
    pub fn without_since(db: &Connection, conversation: &str, mark: Mark) -> Sql<Self> {
        Self::without(db, &format!("{ACTIONS_OF} AND s.id > ?2"), (conversation, mark.0), None)
    }

    fn without(
        db: &Connection,
        steps: &str,
        params: impl Params + Copy,
        spared: Option<Doubt>,
    ) -> Sql<Self> {
        let mut routes = Self::with_gaps_of(db, steps, params)?;
        let goes = |logged: &&Logged| logged.in_effect() && Some(logged.change.doubt) != spared;
        for logged in log::changes(db, steps, params)?.iter().rev().filter(goes) {
            routes.paths.entry(logged.change.path.clone()).or_default().reverse(logged);
        }
        Ok(routes)
    }

    fn at(db: &Connection, conversation: &str, mark: Mark) -> Sql<Self> {
        let later = format!("{ACTIONS_OF} AND s.id > ?2");
        let mut routes = Self::with_gaps_of(db, &later, (conversation, mark.0))?;
        routes.note_loss(db, conversation, Some(mark))?;

        let changes = log::changes(db, ACTIONS_OF, [conversation])?;
        for (path, changes) in by_path(&changes) {
            let differing = changes.iter().filter(|it| it.in_effect() != it.in_effect_at(mark));
            let (surplus, missing): (Vec<&Logged>, Vec<_>) =
                differing.partition(|logged| logged.in_effect());
            let mut route = Route::default();
            surplus.iter().rev().for_each(|logged| route.reverse(logged));
            match sole_rewind(db, path, &changes, &missing)? {
                Some(written) => {
                    written.iter().for_each(|logged| route.reverse(logged));
                    missing.iter().for_each(|logged| route.flip(logged, true));
                }
                None => missing.iter().for_each(|logged| route.remake(logged)),
            }
            routes.add(path, route);
        }
        Ok(routes)
    }

    fn undo(db: &Connection, step: StepId) -> Sql<Self> {
        let mut routes = Self::with_gaps_of(db, "s.id = ?", [step])?;
        if !db.prepare("SELECT 1 FROM steps WHERE id = ?")?.exists([step])? {
            let is_foreign = step.0 < Counter::Born.get(db)?;
            let reason = if is_foreign { GapReason::Lost } else { GapReason::Evicted };
            routes.gaps.push(Gap { path: None, reason });
            return Ok(routes);
        }
        let involved = "c.id IN (SELECT id FROM changes WHERE step = ?1
                                 UNION SELECT change FROM flips WHERE rewind = ?1)";
        for (path, changes) in by_path(&log::changes(db, involved, [step])?) {
            let (own, flipped): (Vec<&Logged>, Vec<_>) =
                changes.into_iter().partition(|logged| logged.step == step);
            routes.add(path, Route::undoing(step, own.first().copied(), &flipped));
        }
        Ok(routes)
    }

    fn with_gaps_of(db: &Connection, steps: &str, params: impl Params) -> Sql<Self> {
        let gaps = log::gaps(db, steps, params)?.into_iter().map(|(_, gap)| gap).collect();
        Ok(Self { gaps, paths: BTreeMap::new() })
    }

    fn add(&mut self, path: &Path, route: Route) {
        if !route.flips.is_empty() {
            self.paths.insert(path.to_owned(), route);
        }
    }

    /// Says so if the way to `mark`, or to a turn of which nothing is known, needs steps that
    /// are gone.
    fn note_loss(&mut self, db: &Connection, conversation: &str, mark: Option<Mark>) -> Sql<()> {
        let sql = "SELECT mark FROM evicted WHERE conversation = ?";
        let evicted = db.query_row(sql, [conversation], |row| row.get(0).map(Mark)).optional()?;
        let born = Mark(Counter::Born.get(db)?);
        if mark < evicted {
            self.gaps.push(Gap { path: None, reason: GapReason::Evicted });
        }
        if mark.is_some_and(|mark| mark < born) {
            self.gaps.push(Gap { path: None, reason: GapReason::Lost });
        }
        Ok(())
    }
}

fn by_path(changes: &[Logged]) -> HashMap<&Path, Vec<&Logged>> {
    let mut by_path = HashMap::<_, Vec<_>>::new();
    for logged in changes {
        by_path.entry(logged.change.path.as_path()).or_default().push(logged);
    }
    by_path
}

/// If one rewind took back just the `missing` ones of a path's `changes`, what it wrote there, if
/// anything. Reversing that is more exact than making them again: it also returns what the user
/// gave up to the rewind.
fn sole_rewind(
    db: &Connection,
    path: &Path,
    changes: &[&Logged],
    missing: &[&Logged],
) -> Sql<Option<Vec<Logged>>> {
    let Some(rewind) = missing.first().and_then(|it| it.last_rewind()) else { return Ok(None) };
    let flipped = changes.iter().filter(|it| it.flips.iter().any(|&(by, _)| by == rewind));
    let plain = "SELECT 1 FROM steps WHERE id = ? AND undoes IS NULL AND open IS NULL";
    if flipped.count() != missing.len()
        || missing.iter().any(|logged| logged.last_rewind() != Some(rewind))
        || !db.prepare_cached(plain)?.exists([rewind])?
    {
        return Ok(None);
    }
    let written = log::changes(db, "c.step = ? AND c.path = ?", (rewind, path_bytes(path)))?;
    Ok(written.iter().all(Logged::in_effect).then_some(written))
}
