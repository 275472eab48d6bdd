//! From what the user asked for to a place in the conversation and a goal for the journal.

use anyhow::{Context, Result, ensure};

use super::timeline::{Turn, turns};
use super::{DROPS, History};
use crate::history::conversation::EntryId;
use crate::history::journal::{Goal, Origin, StepKind, StepSummary};
use crate::protocol::{CheckpointId, Prompt, RewindScope, RewindTarget};
use crate::util::text;

#[derive(Debug, Clone)]
pub struct Destination {
    pub conversation: String,
    /// Completes "Go back to …".
    pub description: String,
    /// The prompt that followed, to offer it again.
    pub prompt: Option<Prompt>,
    pub(super) head: Option<EntryId>,
    pub(super) goal: Option<Goal>,
    /// The record of the rewind that this undoes.
    pub(super) redoes: Option<i64>,
}

impl History {
    /// May narrow `scope`, where the chat has no place to go.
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
            RewindTarget::Checkpoint(id) => self.at_checkpoint(conversation, id),
            RewindTarget::Certain(turn) => {
                let before = self.at_checkpoint(conversation, CheckpointId::Before(turn))?;
                let goal = Goal::WithoutTurn { conversation: before.conversation.clone(), turn };
                Ok(Destination { goal: Some(goal), ..before })
            }
            RewindTarget::Redo => self.before_last_rewind(conversation),
            RewindTarget::LastDrop => {
                *scope = RewindScope::Files;
                let steps = self.journal.steps(Some(DROPS))?;
                let last =
                    steps.iter().rfind(|step| step.kind == StepKind::Action && step.in_effect());
                let goal = Some(Goal::Undo(last.context("there is no drop to undo")?.id));
                Ok(Destination {
                    goal,
                    ..Destination::bare(
                        conversation.unwrap_or(DROPS),
                        "before the last drop".to_owned(),
                    )
                })
            }
        }
    }

    fn before_last_prompt(&self, conversation: Option<&str>) -> Result<Destination> {
        let latest =
            self.store.list(Some(self.project.root()))?.into_iter().next().map(|found| found.id);
        let conversation =
            conversation.or(latest.as_deref()).context("there is no conversation here")?;
        let last = self.branch(conversation)?.pop().context("the chat is at its start already")?;
        Ok(Destination::before(conversation, &last))
    }

    /// Before the latest turn that did something which a rewind has yet to see to.
    ///
    /// A rewind that had to leave part of a turn must not bar the way to the turns before it:
    ///
    /// | Turn | It | First `belay rewind` | Second |
    /// |---|---|---|---|
    /// | 2 | wrote `a`, which the user then edited, and `b` | takes back `b`, and leaves `a` | passes over it |
    /// | 1 | wrote `c` | | takes back `c` |
    ///
    /// Turn 2 is tried again if `a` can go by then, or if no other turn is left.
    fn before_last_change(
        &self,
        conversation: Option<&str>,
        scope: &mut RewindScope,
    ) -> Result<Destination> {
        let steps = self.journal.steps(conversation)?;
        let mut actions = Vec::from_iter(
            steps
                .iter()
                .filter(|step| step.kind == StepKind::Action && step.origin.conversation != DROPS),
        );
        let goal = |origin: &Origin| Goal::WithoutTurn {
            conversation: origin.conversation.clone(),
            turn: origin.turn,
        };
        let place = |origin: &Origin| -> Result<_> {
            let branch = self.branch(&origin.conversation)?;
            Ok(branch.iter().rev().position(|turn| turn.id == origin.turn))
        };
        let cut_short = self.store.last_rewind(self.project.root(), conversation)?;
        let cut_short =
            cut_short.filter(|rewind| rewind.is_unfinished).and_then(|rewind| rewind.turn);
        let is_due = |turn: &&[&StepSummary]| {
            let origin = &turn[0].origin;
            let changes = || turn.iter().flat_map(|step| &step.changes).filter(|it| it.in_effect);
            // A gap cannot be marked as taken back, so it counts until the chat has left its turn.
            let has_gap = turn.iter().flat_map(|step| &step.gaps).any(|gap| gap.reason.is_loss());
            changes().any(|change| !change.was_left)
                || cut_short == Some(origin.turn)
                || (has_gap && scope.has_chat() && matches!(place(origin), Ok(Some(_))))
                || (changes().next().is_some()
                    && self.journal.plan(&goal(origin)).is_ok_and(|plan| plan.does_anything()))
        };
        actions.retain(|step| !step.changes.is_empty() || !step.gaps.is_empty());
        let mut turns = actions.chunk_by(|a, b| a.origin.turn == b.origin.turn).rev();
        let last_in_effect = || actions.iter().rfind(|step| step.in_effect());
        let origin = &turns
            .find(is_due)
            .and_then(<[_]>::last)
            .or_else(last_in_effect)
            .context(
                "there is nothing to rewind: no turn here has changes that are still in effect",
            )?
            .origin;

        let mut destination = match self.turn(&origin.conversation, origin.turn)? {
            Some(turn) => Destination::before(&origin.conversation, &turn),
            // Files outlive a conversation that was deleted.
            None => Destination::bare(&origin.conversation, format!("before “{}”", origin.label)),
        };
        match place(origin)? {
            None => *scope = RewindScope::Files,
            Some(later @ 1..) if scope.has_chat() => {
                destination.description +=
                    &format!(" and the {} after it", text::count(later, "turn"));
            }
            Some(_) => {}
        }
        Ok(Destination { goal: Some(goal(origin)), ..destination })
    }

    fn at_checkpoint(&self, open: Option<&str>, id: CheckpointId) -> Result<Destination> {
        let missing =
            || format!("there is no checkpoint {id} here; `belay rewind --list` shows them");
        let conversation = self.store.conversation_of(id.turn())?.with_context(missing)?;
        let home = self.store.summary(&conversation)?.with_context(missing)?.project;
        ensure!(
            open == Some(&conversation) || home == self.project.root().to_string_lossy(),
            missing()
        );
        let turn = self.turn(&conversation, id.turn())?.with_context(missing)?;
        if let CheckpointId::Before(_) = id {
            return Ok(Destination::before(&conversation, &turn));
        }
        let steps = self.journal.steps(Some(&conversation))?;
        let last = steps.iter().rfind(|s| s.kind == StepKind::Action && s.origin.turn == turn.id);
        let mark = last.map_or(turn.mark, StepSummary::mark);
        Ok(Destination {
            head: Some(turn.last),
            goal: Some(Goal::At { conversation: conversation.clone(), mark }),
            ..Destination::bare(&conversation, format!("the end of {}", quoted(&turn)))
        })
    }

    fn before_last_rewind(&self, conversation: Option<&str>) -> Result<Destination> {
        let record = self.store.last_rewind(self.project.root(), conversation)?.context(
            "there is no rewind to redo; `belay rewind --list` shows every checkpoint you can go to",
        )?;
        let steps = self.journal.steps(Some(&record.conversation))?;
        let next = steps.iter().find(|step| step.mark() > record.mark);
        // A rewind of the chat alone leaves no step, and the next one then belongs to another.
        let own =
            next.filter(|step| step.kind == StepKind::Rewind && step.origin.turn == record.id);
        Ok(Destination {
            head: record.old_head,
            goal: record.step.or(own.map(|step| step.id)).map(Goal::Undo),
            redoes: Some(record.id),
            ..Destination::bare(&record.conversation, "before the last rewind".to_owned())
        })
    }

    /// The turns on the branch in use, oldest first.
    fn branch(&self, conversation: &str) -> Result<Vec<Turn>> {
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
    fn before(conversation: &str, turn: &Turn) -> Self {
        Self {
            prompt: Some(turn.prompt.clone()),
            head: turn.entry_before,
            goal: Some(Goal::At { conversation: conversation.to_owned(), mark: turn.mark }),
            ..Self::bare(conversation, format!("before {}", quoted(turn)))
        }
    }

    fn bare(conversation: &str, description: String) -> Self {
        let conversation = conversation.to_owned();
        Self { conversation, description, prompt: None, head: None, goal: None, redoes: None }
    }
}

fn quoted(turn: &Turn) -> String {
    format!("“{}”", text::one_line(&turn.prompt.text, 60))
}
