//! Finding the checkpoint that the user means by an id or a name, and naming one.

use anyhow::{Context, Result, ensure};

use super::History;
use super::timeline::turns;
use crate::history::journal::{Author, Mark};
use crate::protocol::{ActionId, CheckpointId};
use crate::util::text;

/// The most columns that a checkpoint's name takes.
const MAX_NAME: usize = 40;

impl History {
    /// The checkpoint that the user means by an id or a name.
    pub fn checkpoint(&self, open: Option<&str>, typed: &str) -> Result<CheckpointId> {
        let typed = typed.trim();
        typed.parse().or_else(|advice| {
            let named = self.store.checkpoint_named(typed, self.project.root(), open)?;
            named.with_context(|| format!("no checkpoint is named “{typed}”, and {advice}"))
        })
    }

    /// Gives a checkpoint a name, or with an empty one takes its name away.
    pub fn name_checkpoint(&self, open: Option<&str>, id: CheckpointId, name: &str) -> Result<()> {
        let name = name.trim();
        ensure!(
            text::one_line(name, MAX_NAME) == name,
            "a checkpoint's name is one line of at most {MAX_NAME} characters"
        );
        ensure!(
            name.parse::<CheckpointId>().is_err() && name != "redo" && !name.starts_with('-'),
            "“{name}” means something else already, so it cannot be a checkpoint's name"
        );
        let (conversation, _) = self.turn_of(open, id.action())?;
        if !matches!(id.action(), ActionId::Turn(_)) {
            self.revision(&self.journal.numbered_steps()?, id.action())?;
        }
        self.store.set_checkpoint_name(&conversation, id, name)
    }

    /// Where the journal stood at the first prompt of a conversation, if it has one.
    pub fn start_of_conversation(&self, conversation: &str) -> Result<Option<Mark>> {
        Ok(turns(self.store.tree(conversation)?).0.first().map(|turn| turn.mark))
    }

    /// The position of a checkpoint among the steps and the user's edits.
    pub fn mark_of(&self, open: Option<&str>, id: CheckpointId) -> Result<Mark> {
        let (steps, action) = (self.journal.numbered_steps()?, id.action());
        let is_before = id == CheckpointId::Before(action);
        if let ActionId::Turn(turn) = action {
            self.ensure_not_evicted(&steps, action)?;
            let mark = match is_before {
                true => steps.of_turn(turn).next().map(|first| first.id.mark_before()),
                false => steps.of_turn(turn).next_back().map(|last| last.id.mark()),
            };
            return mark.map_or_else(|| Ok(self.turn_of(open, action)?.1.mark), Ok);
        }
        let revision = self.revision(&steps, action)?;
        Ok(match (revision.by, is_before) {
            (Author::Agent, true) => revision.step.mark_before(),
            (Author::Agent, false) | (Author::User, true) => revision.step.mark(),
            (Author::User, false) => {
                steps.after(revision.step.mark()).map_or(Mark::END, |next| next.id.mark_before())
            }
        })
    }
}
