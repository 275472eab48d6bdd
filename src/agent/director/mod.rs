//! `belay run`: plans a task, and has each step done by the best agent that can.

mod conduit;
mod plan;

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::conduit::{Conduit, Ended};
use self::plan::Plan;
use super::{Handle, failure_of};
use crate::git::Position;
use crate::history::conversation::EntryId;
use crate::history::rewind::History;
use crate::protocol::{
    CheckpointId, Done, DoneReason, Event, Failure, FailureKind, Mode, Op, PlanStatus, Prompt,
    Proposal, Rewind, RewindTarget,
};
use crate::util::blocking;

/// How a run is to go.
pub struct Orders {
    /// The agents that the user has named in settings or flags, best first.
    pub named: Vec<String>,
    /// Those that are merely installed. They get no work unless the user agrees.
    pub installed: Vec<String>,
    /// Whether somebody can be asked.
    pub is_attended: bool,
    pub source: Source,
    pub approval: PlanApproval,
    /// That of the steps.
    pub mode: Mode,
    /// They go with every step, as each may have an agent of its own.
    pub attachments: Vec<PathBuf>,
}

/// Where the plan comes from.
pub enum Source {
    /// It is that of the conversation with this id, whose run was cut short.
    Resumed(String),
    /// It is Belay's model's if `asks_model`, else a list in what the user `wrote`.
    New { asks_model: bool, wrote: String },
}

#[derive(Clone, Copy)]
pub enum PlanApproval {
    Unneeded,
    Ask,
    NobodyToAsk,
}

struct Director {
    conduit: Conduit,
    history: History,
    /// The agents that may work and have not failed, best first.
    ranking: VecDeque<String>,
    /// Those about which the user has yet to be asked.
    installed: Vec<String>,
    is_attended: bool,
    attachments: Vec<PathBuf>,
    plan: Plan,
    /// How the run stands.
    done: Done,
}

/// Puts a director before `agent`. It takes one prompt.
pub fn direct(agent: Handle, history: History, orders: Orders) -> Result<Handle> {
    Handle::serving(agent.services.clone(), move |ops, events| {
        Ok(async move {
            let mut director = Director {
                conduit: Conduit::new(agent, history.project.clone(), ops, events),
                history,
                ranking: orders.named.clone().into(),
                installed: orders.installed.clone(),
                is_attended: orders.is_attended,
                attachments: orders.attachments.clone(),
                plan: Plan::default(),
                done: Done::because(DoneReason::Finished),
            };
            if let Some(task) = director.conduit.task().await {
                let ran = director.run(task, orders).await;
                director.sum_up(ran).await;
            }
            director.conduit.shut_down().await;
        })
    })
}

impl Director {
    async fn run(&mut self, task: String, orders: Orders) -> Result<()> {
        if self.ranking.is_empty() && !self.enlist_installed().await {
            let message = "No model or agent is chosen to do the work. Name one with --with.";
            bail!(Failure::permanent(FailureKind::Config, message));
        }
        self.plan = match orders.source {
            Source::Resumed(id) => self.stored_plan(&id)?,
            Source::New { asks_model, wrote } => {
                let proposal = if asks_model { self.proposal(&task).await? } else { String::new() };
                // The plan is stored apart from the conversation, so it is redacted here.
                let redactor = self.conduit.services().redactor.clone();
                blocking(move || {
                    redactor.refresh();
                    Ok(Plan::new(redactor.redact(task), &proposal, &redactor.redact(wrote)))
                })
                .await?
            }
        };
        if self.done.reason != DoneReason::Finished {
            self.plan = Plan::default();
            return Ok(());
        }
        self.history.store.save_run_plan(&self.conduit.conversation, &self.plan)?;
        if !self.is_approved(orders.approval).await? {
            return Ok(());
        }
        self.conduit.send(Op::SetMode(orders.mode)).await?;
        let mut has_passed = false;
        while let Some(index) = self.plan.next_step() {
            let carried = self.carry_out(index).await;
            // A check that has yet to pass may be one for the whole task.
            let is_early = !has_passed && index + 1 < self.plan.steps.len();
            has_passed |= self.done.reason == DoneReason::Finished;
            if self.done.reason == DoneReason::CheckFailed && is_early {
                self.conduit
                    .notice("The check may need the later steps, so the run goes on.")
                    .await;
                self.done.reason = DoneReason::Finished;
            }
            if carried.is_ok()
                && self.done.exit_code() == 0
                && !self.done.denied
                && self.done.sent_back
            {
                let title = format!("Is step {} done?", index + 1);
                let why = "You rejected an action in it. Accept if what followed made up for that.";
                self.done.denied = !self.conduit.ask(&title, Proposal::Other(why.into())).await;
            }
            // Later steps would build on what was not done.
            let is_done = carried.is_ok()
                && !self.conduit.is_stopped
                && self.done.reason == DoneReason::Finished
                && !self.done.unattended_rejection
                && !self.done.denied;
            self.mark(index, if is_done { PlanStatus::Done } else { PlanStatus::Blocked }).await?;
            if !is_done {
                carried?;
                ensure!(
                    !self.done.denied || self.done.exit_code() != 0 || self.conduit.is_stopped,
                    "An action in step {} was rejected, so the run stops there.",
                    index + 1
                );
                return Ok(());
            }
        }
        Ok(())
    }

    /// What Belay's own model answers when it is asked for a plan.
    async fn proposal(&mut self, task: &str) -> Result<String> {
        self.conduit.send(Op::SetMode(Mode::Ask)).await?;
        let Ended { done, failure, .. } =
            self.prompt(task, Some(plan::REQUEST.into()), false).await?;
        match failure {
            Some(failure) if failure.kind == FailureKind::Refusal => return Err(failure.into()),
            Some(failure) => {
                self.conduit.notice(format!("The model made no plan. {failure}")).await
            }
            None => self.done.reason = done.reason,
        }
        Ok(done.answer)
    }

    /// A step that was rewound since is to be done again.
    fn stored_plan(&self, conversation: &str) -> Result<Plan> {
        let store = &self.history.store;
        let stored = store.run_plan(conversation)?.filter(|plan: &Plan| !plan.steps.is_empty());
        let mut plan =
            stored.context("that conversation has no plan to go on with. Give a task")?;
        let branch: HashSet<_> = store.branch(conversation)?.iter().map(|node| node.id).collect();
        for step in &mut plan.steps {
            if step.turn.take_if(|turn| !branch.contains(turn)).is_some() {
                (step.status, step.changed) = (PlanStatus::Pending, Vec::new());
            }
        }
        Ok(plan)
    }

    async fn is_approved(&mut self, approval: PlanApproval) -> Result<bool> {
        match approval {
            PlanApproval::Unneeded => Ok(true),
            PlanApproval::Ask => {
                let steps = self.plan.steps.iter().map(|step| step.text.clone()).collect();
                let is_accepted =
                    self.conduit.ask("Follow this plan?", Proposal::Plan(steps)).await;
                ensure!(
                    is_accepted || self.conduit.is_stopped,
                    "You rejected the plan, so nothing was done."
                );
                Ok(is_accepted)
            }
            PlanApproval::NobodyToAsk => {
                self.done.unattended_rejection = true;
                Ok(false)
            }
        }
    }

    /// Asks, once in a run, whether the agents that are merely installed may work. Says if they may.
    async fn enlist_installed(&mut self) -> bool {
        let installed = std::mem::take(&mut self.installed);
        let Some(first) = installed.first() else { return false };
        if !self.is_attended {
            let notice = format!(
                "{first} is installed, but gets no work unless you name it: pass --with {first}, or \
                 add `[agents.{first}]` to your config."
            );
            self.conduit.notice(notice).await;
            return false;
        }
        let proposal = format!(
            "Send the task and the project's code to {}, under your login there.",
            installed.join(", and if that fails to ")
        );
        let is_accepted = self
            .conduit
            .ask("Use an agent that you did not name?", Proposal::Other(proposal))
            .await;
        self.ranking.extend(installed.into_iter().filter(|_| is_accepted));
        is_accepted
    }

    /// Tries the agents in turn, until one brings the step to an end.
    async fn carry_out(&mut self, index: usize) -> Result<()> {
        self.done.answer.clear();
        while let Some(agent) = self.ranking.front().cloned().filter(|_| !self.conduit.is_stopped) {
            self.conduit.has_stand_in = self.ranking.len() > 1;
            self.plan.steps[index].agent = Some(agent.clone());
            let mut ended = self.conduit.perform(Op::SetAgent(agent.clone()), true).await?;
            self.mark(index, PlanStatus::InProgress).await?;
            let (before, position) = (self.last_turn()?, self.git_position().await?);
            if ended.failure.is_none() && !self.conduit.is_stopped {
                let (text, note) = self.plan.brief(index);
                ended = self.prompt(&text, note, true).await?;
            }
            let turn = self.last_turn()?.filter(|&turn| Some(turn) != before);
            let Some(failure) = ended.failure.filter(|_| !self.conduit.is_stopped) else {
                self.plan.steps[index].add(turn, ended.changed);
                self.done = ended.done;
                break;
            };
            self.ranking.pop_front();
            // The agent has worked, and the fault is in the step. Another may not get round that.
            let is_final = matches!(failure.kind, FailureKind::Refusal | FailureKind::OutputLimit);
            let is_asking = !is_final && self.ranking.is_empty() && !self.installed.is_empty();
            if is_asking && self.is_attended {
                self.conduit.notice(failure.to_string()).await;
            }
            if is_asking {
                self.enlist_installed().await;
            }
            // With nobody to take over, the half-done step is the user's to keep or rewind.
            let Some(next) = self.ranking.front().cloned().filter(|_| !is_final) else {
                self.plan.steps[index].add(turn, ended.changed);
                return Err(failure.into());
            };
            if !is_asking {
                self.conduit.notice(failure.to_string()).await;
            }
            if let Some(turn) = turn {
                self.rewind(turn, index, ended.changed).await?;
            }
            ensure!(
                self.git_position().await? == position,
                "{agent} failed, and what was committed or staged during the step could not be \
                 taken back. See `git status` and `git reflog`"
            );
            self.conduit.notice(format!("{next} takes over from {agent}.")).await;
        }
        Ok(())
    }

    /// `note` is for the model alone. The reply's text is `shown` or not.
    async fn prompt(&mut self, text: &str, note: Option<String>, shown: bool) -> Result<Ended> {
        if let Some(note) = note {
            self.conduit.send(Op::Note(note)).await?;
        }
        let prompt = Prompt { attachments: self.attachments.clone(), ..text.into() };
        self.conduit.perform(Op::Prompt(prompt), shown).await
    }

    /// Takes back the half-done step that began with `turn`, in which files `changed`.
    async fn rewind(
        &mut self,
        turn: EntryId,
        index: usize,
        mut changed: Vec<String>,
    ) -> Result<()> {
        let rewind = Rewind { target: RewindTarget::Certain(turn), ..Rewind::default() };
        let rewound = self.conduit.perform(Op::Rewind(rewind), false).await?;
        if let Some(failure) = rewound.failure {
            return Err(failure.into());
        }
        if !rewound.changed.is_empty() {
            let (number, files) = (index + 1, plan::files(&rewound.changed));
            let kept = "Its work is kept on a branch: see `belay rewind --list`.";
            self.conduit.notice(format!("Step {number} was taken back: {files}. {kept}")).await;
        }
        changed.retain(|path| !rewound.changed.contains(path));
        if !changed.is_empty() {
            let files = plan::files(&changed);
            self.conduit.notice(format!("Not taken back, as it may be yours: {files}.")).await;
        }
        Ok(())
    }

    async fn sum_up(&mut self, ran: Result<()>) {
        let conduit = &self.conduit;
        if let Err(error) = ran {
            conduit.emit(Event::Error(failure_of(error))).await;
            self.done.reason = DoneReason::Error;
        } else if conduit.is_stopped {
            self.done.reason = DoneReason::Interrupted;
        }
        let changing = self.plan.steps.iter().filter(|step| !step.changed.is_empty());
        if let Some(first) = changing.filter_map(|step| step.turn).next().map(CheckpointId::Before)
        {
            conduit.notice(format!("Take it all back with: belay rewind --to {first}")).await;
        }
        if self.plan.next_step().is_some() && self.last_turn().is_ok_and(|turn| turn.is_some()) {
            conduit
                .notice(format!("Go on with: belay run --resume {}", conduit.conversation))
                .await;
        }
        // The last agent's words have been shown as they came.
        let (said, summary) = (self.done.answer.trim(), self.plan.summary());
        let rest = if said.is_empty() { summary } else { format!("\n\n{summary}") };
        let answer = format!("{said}{rest}");
        conduit.emit(Event::Text(rest)).await;
        conduit.emit(Event::Done(Done { answer, cost: conduit.cost, ..self.done.clone() })).await;
    }

    async fn git_position(&self) -> Result<Position> {
        let git = self.conduit.services().git.clone();
        blocking(move || Ok(git.position())).await
    }

    fn last_turn(&self) -> Result<Option<EntryId>> {
        self.history.store.last_turn(&self.conduit.conversation)
    }

    async fn mark(&mut self, index: usize, status: PlanStatus) -> Result<()> {
        self.plan.steps[index].status = status;
        self.conduit.emit(Event::Plan(self.plan.items())).await;
        self.history.store.save_run_plan(&self.conduit.conversation, &self.plan)
    }
}
