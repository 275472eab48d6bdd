//! From what the user asked for to a place in the conversation and a goal for the journal.

use anyhow::{Context, Result, ensure};

use super::timeline::{Turn, turns};
use super::{DROPS, History};
use crate::journal::{Goal, Origin, Plan, StepKind, StepSummary};
use crate::protocol::{CheckpointId, Prompt, RewindScope, RewindTarget};
use crate::session::EntryId;
use crate::text;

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
            RewindTarget::Calls(turn) => {
                let before = self.at_checkpoint(conversation, CheckpointId::Before(turn))?;
                let goal = Goal::WithoutCalls { conversation: before.conversation.clone(), turn };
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

    fn before_last_change(
        &self,
        conversation: Option<&str>,
        scope: &mut RewindScope,
    ) -> Result<Destination> {
        let steps = self.journal.steps(conversation)?;
        let is_agents = |step: &&StepSummary| {
            step.kind == StepKind::Action && step.origin.conversation != DROPS
        };
        let mut origins: Vec<_> =
            steps.iter().filter(is_agents).filter(|s| s.in_effect()).map(|s| &s.origin).collect();
        origins.dedup_by_key(|origin| origin.turn);
        let goal = |origin: &Origin| Goal::WithoutTurn {
            conversation: origin.conversation.clone(),
            turn: origin.turn,
        };
        let place = |origin: &Origin| -> Result<_> {
            let branch = self.branch(&origin.conversation)?;
            Ok(branch.iter().rev().position(|turn| turn.id == origin.turn))
        };
        // A turn that was rewound but for an overlap must not bar the way to those before it.
        let is_spent = |origin: &Origin| {
            let only_overlaps =
                |plan: Plan| !plan.files.is_empty() && plan.files.iter().all(|file| file.overlap);
            matches!(place(origin), Ok(None))
                && self.journal.plan(&goal(origin)).is_ok_and(only_overlaps)
        };
        let origin = origins.iter().rfind(|origin| !is_spent(origin)).or(origins.last());
        let origin = origin.context(
            "there is nothing to rewind: no turn here has changes that are still in effect",
        )?;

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
            goal: own.map(|step| Goal::Undo(step.id)),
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
