//! `belay run`: plans a task, and has each step done by the best agent that can.
//!
//! It stands between a front end and the agent, and speaks to both in ops and events.

mod plan;

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use crate::agent::Handle;
use crate::git::Position;
use crate::protocol::{
    Done, DoneReason, Event, Failure, FailureKind, Mode, Op, PlanItem, PlanStatus, Rewind,
    RewindTarget,
};
use crate::rewind::History;
use crate::session::EntryId;
use crate::tools::blocking;

struct Director {
    agent: Handle,
    history: History,
    ops: mpsc::Receiver<Op>,
    events: mpsc::Sender<Event>,
    /// The agents that have not failed, best first.
    ranking: VecDeque<String>,
    conversation: String,
    steps: Vec<Step>,
    is_stopped: bool,
    /// How the run stands.
    done: Done,
}

struct Step {
    text: String,
    status: PlanStatus,
    agent: Option<String>,
    /// As observed on disk.
    changed: Vec<String>,
}

/// What came of one op.
struct Ended {
    done: Done,
    failure: Option<Failure>,
    changed: Vec<String>,
}

/// Puts a director before `agent`. It takes one prompt, which Belay's own agent plans if `plans`.
pub fn direct(agent: Handle, history: History, ranking: Vec<String>, plans: bool) -> Handle {
    let services = agent.services.clone();
    Handle::serving(services, move |ops, events| async move {
        let mut director = Director {
            agent,
            history,
            ops,
            events,
            ranking: ranking.into(),
            conversation: String::new(),
            steps: Vec::new(),
            is_stopped: false,
            done: Done::because(DoneReason::Finished),
        };
        director.serve(plans).await;
        director.agent.shut_down().await;
    })
}

impl Director {
    async fn serve(&mut self, plans: bool) {
        let Some(Op::Prompt(task)) = self.ops.recv().await else { return };
        if let Err(error) = self.run(&task.text, plans).await {
            let other = |error| Failure::permanent(FailureKind::Storage, format!("{error:#}"));
            self.emit(Event::Error(error.downcast().unwrap_or_else(other))).await;
            self.done.reason = DoneReason::Error;
        }
        let answer = plan::summary(&self.steps, &self.done.answer);
        self.emit(Event::Text(answer.clone())).await;
        self.emit(Event::Done(Done { answer, ..self.done.clone() })).await;
    }

    async fn run(&mut self, task: &str, plans: bool) -> Result<()> {
        let mut proposal = String::new();
        if plans {
            self.agent.ops.send(Op::SetMode(Mode::Ask)).await?;
            let Ended { done, failure, .. } =
                self.perform(Op::Prompt(plan::request(task).into()), false).await?;
            self.agent.ops.send(Op::SetMode(Mode::Agent)).await?;
            match failure {
                Some(failure) => self.notice(format!("The model made no plan. {failure}")).await,
                None if done.reason == DoneReason::Finished => proposal = done.answer,
                None => {
                    self.done.reason = done.reason;
                    return Ok(());
                }
            }
        }
        let step =
            |text| Step { text, status: PlanStatus::Pending, agent: None, changed: Vec::new() };
        self.steps = plan::steps(&proposal, task).into_iter().map(step).collect();
        for index in 0..self.steps.len() {
            let carried = self.carry_out(task, index).await;
            // Later steps would build on what was not done.
            let is_done = carried.is_ok()
                && self.done.reason == DoneReason::Finished
                && !self.done.unattended_rejection;
            self.mark(index, if is_done { PlanStatus::Done } else { PlanStatus::Blocked }).await;
            if !is_done {
                return carried;
            }
        }
        Ok(())
    }

    /// Tries the agents in turn, until one brings the step to an end.
    async fn carry_out(&mut self, task: &str, index: usize) -> Result<()> {
        self.done.answer.clear();
        while let Some(agent) = self.ranking.front().cloned().filter(|_| !self.is_stopped) {
            self.steps[index].agent = Some(agent.clone());
            self.mark(index, PlanStatus::InProgress).await;
            let mut ended = self.perform(Op::With(agent.clone()), true).await?;
            let (before, position) = (self.last_turn()?, self.git_position().await?);
            if ended.failure.is_none() && !self.is_stopped {
                ended = self
                    .perform(Op::Prompt(plan::brief(task, &self.steps, index).into()), true)
                    .await?;
            }
            self.steps[index].changed = ended.changed;
            let Some(failure) = ended.failure.filter(|_| !self.is_stopped) else {
                self.done = ended.done;
                break;
            };
            self.ranking.pop_front();
            if let Some(turn) = self.last_turn()?.filter(|&turn| Some(turn) != before) {
                self.rewind(turn, index).await?;
            }
            ensure!(
                self.git_position().await? == position,
                "{failure}\nThe step committed or staged something, which a rewind does not take \
                 back. See `git status` and `git reflog`, then run the task again"
            );
            match self.ranking.front() {
                Some(next) => {
                    self.notice(format!("{failure}\n{next} takes over from {agent}.")).await
                }
                None => return Err(failure.into()),
            }
        }
        if self.is_stopped {
            self.done.reason = DoneReason::Interrupted;
        }
        Ok(())
    }

    /// Takes back the half-done step that began with `turn`.
    async fn rewind(&mut self, turn: EntryId, index: usize) -> Result<()> {
        let target = RewindTarget::Calls(turn);
        let rewound =
            self.perform(Op::Rewind(Rewind { target, ..Rewind::default() }), false).await?;
        if let Some(failure) = rewound.failure {
            return Err(failure.into());
        }
        let mut kept = std::mem::take(&mut self.steps[index].changed);
        kept.retain(|path| !rewound.changed.contains(path));
        if !rewound.changed.is_empty() {
            let (number, files) = (index + 1, plan::files(&rewound.changed));
            self.notice(format!(
                "Step {number} was taken back: {files}. Its work is kept on a branch: see `belay \
                 rewind --list`."
            ))
            .await;
        }
        if !kept.is_empty() {
            self.notice(format!("Not taken back, as it may be yours: {}.", plan::files(&kept)))
                .await;
        }
        Ok(())
    }

    /// Sends an op that ends in `Done`, and passes on what happens. Its text is `shown` or not.
    async fn perform(&mut self, op: Op, shown: bool) -> Result<Ended> {
        self.agent.ops.send(op).await?;
        let (mut failure, mut changed, mut is_heard) = (None, Vec::new(), true);
        loop {
            let event = tokio::select! {
                event = self.agent.events.recv() => event.context("the agent stopped unexpectedly")?,
                op = self.ops.recv(), if is_heard => {
                    is_heard = op.is_some();
                    let op = op.unwrap_or(Op::Cancel);
                    self.is_stopped |= op == Op::Cancel;
                    self.agent.ops.send(op).await?;
                    continue;
                }
            };
            match &event {
                Event::Done(done) => {
                    self.done.cost = done.cost;
                    let has_failed =
                        matches!(done.reason, DoneReason::Error | DoneReason::Interrupted);
                    return Ok(Ended {
                        done: done.clone(),
                        failure: failure.filter(|_| has_failed),
                        changed,
                    });
                }
                // Another agent can start at once, so this one's retries are not waited for.
                Event::Retry { failure: limit, .. }
                    if limit.kind == FailureKind::RateLimit && self.ranking.len() > 1 =>
                {
                    failure = Some(limit.clone());
                    self.agent.ops.send(Op::Cancel).await?;
                }
                Event::Error(error) => failure = Some(error.clone()),
                Event::Session { id, .. } if *id == self.conversation => {}
                Event::Session { id, .. } => {
                    self.conversation.clone_from(id);
                    self.emit(event).await;
                }
                Event::FileChange(change) => {
                    let path = self.history.project.display(&change.path);
                    changed.extend((!changed.contains(&path)).then_some(path));
                    self.emit(event).await;
                }
                Event::Plan(_) | Event::Returned(_) => {}
                Event::Text(_) | Event::Reasoning(_) if !shown => {}
                _ => self.emit(event).await,
            }
        }
    }

    async fn git_position(&self) -> Result<Position> {
        let git = self.agent.services.git.clone();
        blocking(move || Ok(git.position())).await
    }

    fn last_turn(&self) -> Result<Option<EntryId>> {
        self.history.store.last_turn(&self.conversation)
    }

    async fn mark(&mut self, index: usize, status: PlanStatus) {
        self.steps[index].status = status;
        let item = |step: &Step| PlanItem { text: step.label(), status: step.status };
        self.emit(Event::Plan(self.steps.iter().map(item).collect())).await;
    }

    async fn emit(&self, event: Event) {
        _ = self.events.send(event).await;
    }

    async fn notice(&self, text: String) {
        self.emit(Event::Notice(text)).await;
    }
}
