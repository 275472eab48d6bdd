//! Finding the one turn or step that a partial rewind takes back or makes again.

use anyhow::{Context, Result, bail, ensure};

use super::destination::{no_such, quoted};
use super::{Destination, History};
use crate::history::journal::{Author, Goal, Origin, Part, Revision, StepKind, Steps};
use crate::protocol::ActionId;
use crate::util::text;

impl History {
    /// The revision that `action` names, which must not be a turn.
    pub(super) fn revision(&self, steps: &Steps, action: ActionId) -> Result<Revision> {
        self.ensure_not_evicted(steps, action)?;
        steps.find(action).with_context(|| no_such(action))
    }

    /// Fails if the turn of `action` changed files, and the journal no longer has its steps.
    pub(super) fn ensure_not_evicted(&self, steps: &Steps, action: ActionId) -> Result<()> {
        if steps.of_turn(action.turn()).next().is_none()
            && let Ok((_, turn)) = self.turn_of(None, action)
            && turn.has_changes
        {
            bail!(
                "the steps of turn {}, {}, were evicted from the store of checkpoints, or deleted with it",
                turn.id,
                quoted(&turn)
            );
        }
        Ok(())
    }

    /// The destination that takes `action` back, or that makes it again. The latter is so if the
    /// user has asked for it `again`, or if it is on an abandoned branch.
    pub(super) fn of_part(
        &self,
        open: Option<&str>,
        action: ActionId,
        again: bool,
    ) -> Result<Destination> {
        // The user may have renamed a file, or edited others, since the last scan.
        self.journal.note_edits()?;
        let steps = self.journal.numbered_steps()?;
        self.ensure_not_evicted(&steps, action)?;
        let (home, part, description) = match steps.find(action) {
            Some(revision) => {
                let Origin { conversation, label, .. } = &steps.step_of(revision).origin;
                let description = match revision.by {
                    Author::Agent => format!("step {action}, “{}”", text::one_line(label, 60)),
                    Author::User => format!("the edits that no agent made ({action})"),
                };
                (conversation.clone(), Part::Revision(revision), description)
            }
            None if matches!(action, ActionId::Turn(_)) => {
                let (conversation, turn) = self.turn_of(open, action)?;
                let description = format!("the turn {}", quoted(&turn));
                (conversation.clone(), Part::Turn { conversation, turn: turn.id }, description)
            }
            None => bail!(no_such(action)),
        };
        let is_stored = self.store.summary(&home)?.is_some();
        let is_wanted = match self.effects_of(&home, &part)? {
            None => again,
            Some(effects) if effects.is_empty() => bail!("{description} changed no file"),
            Some(effects) if again => {
                ensure!(effects.contains(&false), "{description} is in effect already");
                true
            }
            Some(effects) => {
                let is_abandoned =
                    is_stored && self.branch(&home)?.iter().all(|turn| turn.id != action.turn());
                ensure!(
                    is_abandoned || effects.contains(&true),
                    "{description} is taken back already. To bring it back, add --again"
                );
                is_abandoned && effects.contains(&false)
            }
        };
        // The rewind is filed where a redo will look for it.
        let filed = open.or(is_stored.then_some(&home)).unwrap_or(Origin::LANDINGS);
        let goal = Some(Goal::Only { part, is_wanted });
        Ok(Destination { goal, ..Destination::bare(filed, description) })
    }

    /// For each change of `part`, whether it is in effect. `None` for the user's edits, of which only
    /// the files can tell.
    fn effects_of(&self, conversation: &str, part: &Part) -> Result<Option<Vec<bool>>> {
        let mut steps = self.journal.steps(Some(conversation))?;
        match *part {
            Part::Turn { turn, .. } => {
                steps.retain(|it| it.kind == StepKind::Action && it.origin.turn == turn)
            }
            Part::Revision(Revision { step, by: Author::Agent }) => {
                steps.retain(|it| it.id == step)
            }
            Part::Revision(_) => return Ok(None),
        }
        let changes = steps.iter().flat_map(|step| &step.changes);
        Ok(Some(changes.map(|change| change.in_effect || change.was_left).collect()))
    }
}
