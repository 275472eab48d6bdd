//! The steps that users can name: those in which an agent changed something, numbered in their turn.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Author, Revision};
use crate::history::journal::{Doubt, Error, Journal, Mark, Origin, StepId, log};
use crate::protocol::ActionId;

/// A step in which an agent changed something.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NumberedStep {
    pub id: StepId,
    pub origin: Origin,
    /// Its place among such steps of its turn, counted from 1. A turn is evicted whole, so the number
    /// never changes.
    pub number: u32,
}

/// The numbered steps of every conversation, oldest first.
#[derive(Debug, Clone)]
pub struct Steps(Arc<[NumberedStep]>);

impl Journal {
    pub fn numbered_steps(&self) -> Result<Steps, Error> {
        self.recover_if_idle()?;
        let sql = "SELECT id, conversation, turn, label, author FROM steps s
                   WHERE open IS NULL AND NOT is_rewind AND conversation != ? AND EXISTS
                       (SELECT 1 FROM changes WHERE step = s.id AND NOT implied
                                                AND doubt NOT IN (?, ?, ?))
                   ORDER BY id";
        let values = (Origin::DROPS, Doubt::FollowsGit, Doubt::BetweenCalls, Doubt::Saved);
        let mut counts = HashMap::<i64, u32>::new();
        let steps = self.store.read(|db| {
            db.prepare_cached(sql)?
                .query_map(values, |row| {
                    let origin = log::origin(row)?;
                    let count = counts.entry(origin.turn).or_default();
                    *count += 1;
                    Ok(NumberedStep { id: row.get(0)?, origin, number: *count })
                })?
                .collect()
        })?;
        Ok(Steps(steps))
    }
}

impl Steps {
    pub fn all(&self) -> &[NumberedStep] {
        &self.0
    }

    pub fn get(&self, id: StepId) -> Option<&NumberedStep> {
        self.0.binary_search_by_key(&id, |step| step.id).ok().map(|index| &self.0[index])
    }

    /// The first step after `mark`.
    pub fn after(&self, mark: Mark) -> Option<&NumberedStep> {
        self.0.get(self.0.partition_point(|step| step.id.mark() <= mark))
    }

    pub fn of_turn(&self, turn: i64) -> impl DoubleEndedIterator<Item = &NumberedStep> {
        self.0.iter().filter(move |step| step.origin.turn == turn)
    }

    /// The revision that `id` names. `None` for a turn, and for a step that is not here.
    pub fn find(&self, id: ActionId) -> Option<Revision> {
        let (turn, number, by) = match id {
            ActionId::Turn(_) => return None,
            ActionId::Step(turn, number) => (turn, number, Author::Agent),
            ActionId::Edits(turn, number) => (turn, number, Author::User),
        };
        self.of_turn(turn).find(|it| it.number == number).map(|it| Revision { step: it.id, by })
    }

    /// The step of `revision`, which must come from these steps.
    pub fn step_of(&self, revision: Revision) -> &NumberedStep {
        self.get(revision.step).expect("a revision is made from a numbered step")
    }

    /// The inverse of [`Self::find`].
    pub fn name(&self, revision: Revision) -> ActionId {
        let NumberedStep { origin, number, .. } = self.step_of(revision);
        match revision.by {
            Author::Agent => ActionId::Step(origin.turn, *number),
            Author::User => ActionId::Edits(origin.turn, *number),
        }
    }

    /// The revision to which an edit at `mark` belongs. `None` before the first step.
    pub(super) fn edits_at(&self, mark: Mark) -> Option<Revision> {
        let last = self.0[..self.0.partition_point(|step| step.id.mark() < mark)].last()?;
        Some(Revision { step: last.id, by: Author::User })
    }

    /// The first and the last time at which `revision` can have changed something.
    pub(super) fn span_of(&self, Revision { step, by }: Revision) -> [i64; 2] {
        match by {
            Author::Agent => [step.0; 2],
            Author::User => [step.0, self.after(step.mark()).map_or(i64::MAX, |next| next.id.0)],
        }
    }
}
