//! Resolving what the user asked to rewind into a [`Destination`]: the entry that becomes the
//! conversation's head, and the goal that the journal plans for. Nothing here writes.
//!
//! Most targets name their destination. A plain `belay rewind` does not, and has to choose a turn.
//!
//! # Which turn a plain rewind takes back
//!
//! A plain rewind takes back the latest turn that has work left. Repeating it thus walks back
//! through the turns, and a change that cannot be taken back does not bar the way to the turns
//! before it. A turn has work left if any of these holds:
//!
//! 1. One of its changes is in effect, and no rewind has tried to take that change back.
//! 2. A rewind of the turn was killed before it finished.
//! 3. The turn lost something that the journal could not record (a gap), this rewind moves the
//!    chat, and the turn is still on the chat's branch.
//! 4. An earlier rewind had to leave one of its changes, and some of that can be taken back by now
//!    without confirmation.
//!
//! If no turn has work left, the latest turn with a change in effect is chosen anyway, so that the
//! user sees what was left and can confirm it.
//!
//! For example, turn 1 writes `c`, turn 2 writes `a` and `b`, and turn 3 only answers a question.
//! The user then edits the lines that the agent wrote in `a`, and rewinds three times:
//!
//! ```text
//!              at first        after rewind 1     after rewind 2     after rewind 3
//!
//! turn 3       ● no changes    ○                  ○                  ○
//!              │               │                  │                  │
//! turn 2       ● a, b          ○ a (left)         ○ a (left)         ○ a (left)
//!              │               │                  │                  │
//! turn 1       ● c             ● c                ○                  ○
//!
//! ● on the chat's branch    ○ rewound    a, b, c: the changes that are in effect
//! ```
//!
//! - Rewind 1 skips turn 3, which changed nothing, and chooses turn 2 by rule 1. It takes back `b`,
//!   and leaves `a` because the user's edit overlaps. The chat goes to before turn 2.
//! - Rewind 2 skips turn 2, as `a` has been tried and still cannot go. It takes back `c`. Choosing
//!   simply the latest change in effect would pick turn 2 for ever, and never reach `c`.
//! - Rewind 3 finds no turn with work left, and offers `a` again. Turn 2 is off the chat's branch,
//!   so the chat stays where it is.
//!
//! Had the user undone their edit of `a` after rewind 1, rewind 2 would have chosen turn 2 again by
//! rule 4, and taken back `a`.

use anyhow::{Context, Result, ensure};

use super::History;
use super::timeline::{Turn, turns};
use crate::history::conversation::EntryId;
use crate::history::journal::{Author, Goal, Origin, Revision, StepKind, StepSummary};
use crate::protocol::{ActionId, CheckpointId, Prompt, RewindScope, RewindTarget};
use crate::util::text;

/// Where a rewind leads, for both the chat and the files.
#[derive(Debug, Clone)]
pub struct Destination {
    pub conversation: String,
    /// Words that complete the sentence "Go back to …", or that name the part to take back.
    pub description: String,
    /// The prompt that followed the destination, which is offered to the user again.
    pub prompt: Option<Prompt>,
    /// The entry that becomes the head if the chat moves. `None` is the start of the conversation.
    pub(super) head: Option<EntryId>,
    /// What the journal should do to the files, or `None` if they have nowhere to go.
    pub(super) goal: Option<Goal>,
    /// For a redo, the id of the record of the rewind that it undoes.
    pub(super) redoes: Option<i64>,
}

impl History {
    /// Resolves `target`. If the chat has nowhere to go, `scope` is narrowed to the files.
    pub(super) fn locate(
        &self,
        conversation: Option<&str>,
        target: RewindTarget,
        scope: &mut RewindScope,
    ) -> Result<Destination> {
        match target {
            RewindTarget::LastTurn if *scope == RewindScope::Chat => {
                self.before_last_prompt(conversation)
            }
            RewindTarget::LastTurn => self.before_last_change(conversation, scope),
            RewindTarget::LastPrompt => self.before_last_prompt(conversation),
            RewindTarget::Checkpoint(id) => self.at_checkpoint(conversation, id),
            RewindTarget::TurnAlone(turn) => {
                let before =
                    self.at_checkpoint(conversation, CheckpointId::Before(ActionId::Turn(turn)))?;
                let goal = Goal::WithoutTurn { conversation: before.conversation.clone(), turn };
                Ok(Destination { goal: Some(goal), ..before })
            }
            RewindTarget::Only(action) | RewindTarget::Again(action) => {
                *scope = RewindScope::Files;
                self.of_part(conversation, action, target == RewindTarget::Again(action))
            }
            RewindTarget::Redo => self.before_last_rewind(conversation),
            RewindTarget::LastDrop => {
                *scope = RewindScope::Files;
                let steps = self.journal.steps(Some(Origin::DROPS))?;
                let last =
                    steps.iter().rfind(|step| step.kind == StepKind::Action && step.in_effect());
                let goal = Some(Goal::Undo(last.context("there is no drop to undo")?.id));
                Ok(Destination {
                    goal,
                    ..Destination::bare(
                        conversation.unwrap_or(Origin::DROPS),
                        "before the last drop".to_owned(),
                    )
                })
            }
        }
    }

    /// Returns the moment before the last prompt, whether or not its turn changed a file. Without a
    /// `conversation`, the project's latest is used.
    fn before_last_prompt(&self, conversation: Option<&str>) -> Result<Destination> {
        let latest = self
            .store
            .list_in_checkout(self.project.root())?
            .into_iter()
            .next()
            .map(|found| found.id);
        let conversation =
            conversation.or(latest.as_deref()).context("there is no conversation here")?;
        let last = self.branch(conversation)?.pop().context("the chat is at its start already")?;
        Ok(Destination::before(conversation, &last))
    }

    /// Returns the moment before the turn that a plain rewind takes back. The module's comment
    /// states the rule.
    fn before_last_change(
        &self,
        conversation: Option<&str>,
        scope: &mut RewindScope,
    ) -> Result<Destination> {
        let steps = self.journal.steps(conversation)?;
        let mut actions = Vec::from_iter(
            steps.iter().filter(|step| step.kind == StepKind::Action && !step.origin.is_drop()),
        );
        let goal = |origin: &Origin| Goal::WithoutTurn {
            conversation: origin.conversation.clone(),
            turn: origin.turn,
        };
        // Counts the later turns on the chat's branch, or gives `None` if the turn is not on it.
        let turns_after = |origin: &Origin| -> Result<_> {
            let branch = self.branch(&origin.conversation)?;
            Ok(branch.iter().rev().position(|turn| turn.id == origin.turn))
        };
        let last_rewind = self.store.last_rewind(self.project.root(), conversation)?;
        let interrupted_turn =
            last_rewind.filter(|rewind| rewind.is_unfinished).and_then(|rewind| rewind.turn);
        let has_work_left = |turn: &&[&StepSummary]| {
            let origin = &turn[0].origin;
            let changes = || turn.iter().flat_map(|step| &step.changes).filter(|it| it.in_effect);
            // A gap cannot be marked as taken back, so it counts until the chat has left its turn.
            let has_gap = turn.iter().flat_map(|step| &step.gaps).any(|gap| gap.reason.is_loss());
            changes().any(|change| !change.was_left)
                || interrupted_turn == Some(origin.turn)
                || (has_gap && scope.has_chat() && matches!(turns_after(origin), Ok(Some(_))))
                || (changes().next().is_some()
                    && self.journal.plan(&goal(origin)).is_ok_and(|plan| plan.does_anything()))
        };
        actions.retain(|step| !step.changes.is_empty() || !step.gaps.is_empty());
        let mut turns = actions.chunk_by(|a, b| a.origin.turn == b.origin.turn).rev();
        let last_in_effect = || actions.iter().rfind(|step| step.in_effect());
        let origin = &turns
            .find(has_work_left)
            .and_then(<[_]>::last)
            .or_else(last_in_effect)
            .context(
                "there is nothing to rewind: no turn here has changes that are still in effect",
            )?
            .origin;

        let mut destination = match self.turn(&origin.conversation, origin.turn)? {
            Some(turn) => Destination::before(&origin.conversation, &turn),
            // The journal keeps the steps of a conversation that was deleted.
            None => Destination::bare(&origin.conversation, format!("before “{}”", origin.label)),
        };
        match turns_after(origin)? {
            None => *scope = RewindScope::Files,
            Some(later @ 1..) if scope.has_chat() => {
                destination.description +=
                    &format!(" and the {} after it", text::count(later, "turn"));
            }
            Some(_) => {}
        }
        Ok(Destination { goal: Some(goal(origin)), ..destination })
    }

    /// Returns the destination of a rewind to the checkpoint `id`.
    fn at_checkpoint(&self, open: Option<&str>, id: CheckpointId) -> Result<Destination> {
        let (conversation, turn) = self.turn_of(open, id.action())?;
        let steps = self.journal.numbered_steps()?;
        let (mark, description) = match id {
            CheckpointId::Before(ActionId::Turn(_)) => {
                return Ok(Destination::before(&conversation, &turn));
            }
            CheckpointId::After(ActionId::Turn(_)) => {
                let steps = self.journal.steps(Some(&conversation))?;
                let is_own =
                    |it: &&StepSummary| it.kind == StepKind::Action && it.origin.turn == turn.id;
                let mark = steps.iter().rfind(is_own).map_or(turn.mark, StepSummary::mark);
                return Ok(Destination {
                    head: Some(turn.last),
                    goal: Some(Goal::At { conversation: conversation.clone(), mark }),
                    ..Destination::bare(&conversation, format!("the end of {}", quoted(&turn)))
                });
            }
            // A rewind keeps the user's edits, so both of their sides are the end of the step.
            CheckpointId::Before(action) | CheckpointId::After(action) => {
                let revision = self.revision(&steps, action)?;
                let step = steps.name(Revision { by: Author::Agent, ..revision });
                let label = text::one_line(&steps.step_of(revision).origin.label, 60);
                match revision.by == Author::Agent && id == CheckpointId::Before(action) {
                    true => (revision.step.mark_before(), format!("before “{label}” ({step})")),
                    false => (revision.step.mark(), format!("just after “{label}” ({step})")),
                }
            }
        };
        let first_undone = turn.calls.iter().find(|call| call.mark > mark);
        Ok(Destination {
            head: first_undone.map_or(Some(turn.last), |call| call.entry_before),
            goal: Some(Goal::At { conversation: conversation.clone(), mark }),
            ..Destination::bare(&conversation, description)
        })
    }

    /// Returns the turn of `action`, with its conversation. That must be the `open` conversation, or
    /// another of this project.
    pub(super) fn turn_of(&self, open: Option<&str>, action: ActionId) -> Result<(String, Turn)> {
        let missing = || no_such(action);
        let conversation = self.store.conversation_of(action.turn())?.with_context(missing)?;
        let home = self.store.summary(&conversation)?.with_context(missing)?.project;
        ensure!(
            open == Some(&conversation) || home == self.project.root().to_string_lossy(),
            missing()
        );
        let turn = self.turn(&conversation, action.turn())?.with_context(missing)?;
        Ok((conversation, turn))
    }

    /// Returns where things stood before the last rewind, which is the destination of a redo.
    fn before_last_rewind(&self, conversation: Option<&str>) -> Result<Destination> {
        let record = self.store.last_rewind(self.project.root(), conversation)?;
        // The rewind of a landing outside any conversation has no record, but only its step.
        let landings = self.journal.steps(Some(Origin::LANDINGS))?;
        let is_redoable = |step: &&StepSummary| {
            let is_latest = record.as_ref().is_none_or(|record| record.mark < step.mark());
            step.kind == StepKind::Rewind && step.undoes.is_none() && step.in_effect() && is_latest
        };
        if let Some(step) = landings.iter().rfind(is_redoable).filter(|_| conversation.is_none()) {
            let bare = Destination::bare(Origin::LANDINGS, "before the last rewind".to_owned());
            return Ok(Destination { goal: Some(Goal::Undo(step.id)), ..bare });
        }
        let record = record.context(
            "there is no rewind to redo; `belay rewind --list` shows every checkpoint you can go to",
        )?;
        let steps = self.journal.steps(Some(&record.conversation))?;
        let next = steps.iter().find(|step| step.mark() > record.mark);
        // A rewind that was killed has not recorded its step, so the step is looked for after the
        // rewind's mark. A rewind of the chat alone has no step, so the next may be another's.
        let own = next
            .filter(|step| step.kind == StepKind::Rewind && step.origin.is_of_rewind(record.id));
        Ok(Destination {
            head: record.old_head,
            goal: record.step.or(own.map(|step| step.id)).map(Goal::Undo),
            redoes: Some(record.id),
            ..Destination::bare(&record.conversation, "before the last rewind".to_owned())
        })
    }

    /// Returns the turns on the branch in use, oldest first.
    pub(super) fn branch(&self, conversation: &str) -> Result<Vec<Turn>> {
        let (turns, owners) = turns(self.store.tree(conversation)?);
        let head = self.store.summary(conversation)?.and_then(|summary| summary.head);
        let mut wanted = head.and_then(|head| owners.get(&head)).map(|&index| turns[index].id);
        let on_branch = |turn: &Turn| {
            wanted.take_if(|id| *id == turn.id).map(|_| wanted = turn.turn_before).is_some()
        };
        let mut branch: Vec<_> = turns.into_iter().rev().filter(on_branch).collect();
        branch.reverse();
        Ok(branch)
    }

    fn turn(&self, conversation: &str, id: EntryId) -> Result<Option<Turn>> {
        Ok(turns(self.store.tree(conversation)?).0.into_iter().find(|turn| turn.id == id))
    }
}

impl Destination {
    /// Whether the rewind makes one part again (`true`) or takes one back (`false`). `None` if it goes
    /// to a moment.
    pub fn wants_part(&self) -> Option<bool> {
        if let Some(Goal::Only { is_wanted, .. }) = self.goal { Some(is_wanted) } else { None }
    }

    /// Returns the moment just before the prompt of `turn`.
    fn before(conversation: &str, turn: &Turn) -> Self {
        Self {
            prompt: Some(turn.prompt.clone()),
            head: turn.entry_before,
            goal: Some(Goal::At { conversation: conversation.to_owned(), mark: turn.mark }),
            ..Self::bare(conversation, format!("before {}", quoted(turn)))
        }
    }

    /// Returns a destination with no prompt, head or goal, for the caller to fill in.
    pub(super) fn bare(conversation: &str, description: String) -> Self {
        let conversation = conversation.to_owned();
        Self { conversation, description, prompt: None, head: None, goal: None, redoes: None }
    }
}

pub(super) fn no_such(action: ActionId) -> String {
    format!("there is no checkpoint {action} here; `belay rewind --list --steps` shows them")
}

pub(super) fn quoted(turn: &Turn) -> String {
    format!("“{}”", text::one_line(&turn.prompt.text, 60))
}
