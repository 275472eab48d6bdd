//! The agent's main loop: it does one piece of work at a time, and takes ops all the while.

use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::env::{Env, TurnOptions};
use super::ops::OpQueue;
use super::selection::Selector;
use super::turn::{ActiveConversation, failure_of};
use super::{
    BudgetTracker, Setup, bisect, code_review, compaction, context, director, git, instructions,
    landing, monitors, race, recovery, replay, shell, undo, worktree,
};
use crate::history::conversation::{Conversation, Depth};
use crate::history::worktree::Lease;
use crate::pipeline::{EventSink, Pipeline, User};
use crate::protocol::{Done, DoneReason, Event, Op, RunTask, Submission, WorktreeInfo};
use crate::tools::{self, ToolEnv, Toolset};

/// A running agent.
pub struct Agent {
    pub env: Env,
    active: ActiveConversation,
    lease: Option<Lease>,
    /// The files from `--attach`, until the first prompt takes them.
    attachments: Vec<PathBuf>,
    /// What the user is told at the start.
    notices: Vec<String>,
}

impl Agent {
    /// Opens the conversation. This blocks, and starts nothing.
    pub fn new(setup: Setup, events: EventSink) -> Result<Self> {
        let user = User::new(events.clone(), setup.is_attended, setup.mode, setup.approval);
        let (caps, store) = (setup.providers.settings.usage.clone(), setup.history.store.clone());
        let budget = BudgetTracker::new(setup.budget, caps, store, events);
        let agent = Self::with(setup, user, budget)?;
        agent.env.budget.count_for(&agent.env.conversation)?;
        Ok(agent)
    }

    /// Like [`Self::new`], with a `user` and a `budget` in place of those that `setup` describes.
    pub fn with(setup: Setup, user: User, budget: BudgetTracker) -> Result<Self> {
        let Setup { history, services, attachments, notices, children, .. } = setup;
        let (worktree, lease) = setup.worktree.unzip();
        let registry =
            tools::builtin(ToolEnv { services: services.clone(), viewer: setup.has_viewer });
        let (store, redactor) = (history.store.clone(), services.redactor.clone());
        let conversation = match &setup.resume {
            Some(id) => Conversation::resume(store, redactor, id, Depth::LastTurn)?,
            None => Conversation::new(store, redactor, setup.new_id),
        };
        let title = history.store.summary(conversation.id())?.map(|summary| summary.title);
        let env = Env {
            conversation: conversation.id().into(),
            title: Arc::new(title.into()),
            pipeline: Pipeline::new(
                registry.clone(),
                history.journal.clone(),
                setup.permissions,
                user.clone(),
            ),
            budget,
            selector: Selector::new(
                setup.selection,
                setup.is_picked,
                setup.providers,
                setup.agents,
                services.clone(),
                user.events.clone(),
            ),
            options: TurnOptions {
                check: setup.check,
                output_schema: setup.output_schema,
                plans_complex_tasks: setup.plans_complex_tasks,
                ..TurnOptions::default()
            },
            context: Default::default(),
            instructions: Default::default(),
            allowances: Default::default(),
            attempts: Default::default(),
            replays_all: setup.replays_all,
            worktree,
            children,
            history,
            services,
            registry,
            user,
        };
        Ok(Self { env, active: ActiveConversation::new(conversation), lease, attachments, notices })
    }

    pub fn conversation(&self) -> &Conversation {
        &self.active.conversation
    }

    /// Runs until the agent is shut down.
    pub async fn serve(mut self, ops: mpsc::Receiver<Submission>) {
        let env = self.env.clone();
        self.introduce().await;
        let monitors = monitors::spawn(&env);
        let mut queue = OpQueue::new(ops, env.clone());
        while let Some(Submission { id, op }) = queue.next_work().await {
            env.user.interrupts.reset();
            env.user.approvals.begin_turn();
            let is_turn = matches!(
                op,
                Op::Prompt(_) | Op::Run(_) | Op::Race(_) | Op::Resolve | Op::FixCulprit
            );
            if is_turn {
                env.events().turn_log().begin_turn();
            }
            env.emit(Event::Started).await;
            env.emit(Event::Ack { op: id, result: Ok(()) }).await;

            let finished = CancellationToken::new();
            let work = async {
                let _finished = finished.drop_guard_ref();
                self.work(op).await
            };
            let (done, ()) = tokio::join!(work, queue.serve_until(&finished, is_turn));

            tracing::info!(reason = ?done.reason, "work ended");
            env.user.inbox.return_steering().await;
            if is_turn {
                env.events().end_turn().await;
            }
            env.emit(Event::Done(done)).await;
        }
        drop(monitors);
        self.shut_down().await;
    }

    /// Sends the events with which every agent starts.
    async fn introduce(&mut self) {
        let env = &self.env;
        let recovered = recovery::recover(env, &mut self.active.conversation).await;
        if let Err(error) = replay::announce(env, &mut self.active.conversation).await {
            env.emit(Event::Error(failure_of(error))).await;
        }
        let title = env.title.lock().clone().map(Event::Title);
        let recovered = recovered.unwrap_or_else(|error| {
            vec![Event::Notice(format!("Belay cannot tell how the last turn ended: {error:#}"))]
        });
        for event in title.into_iter().chain(recovered) {
            env.emit(event).await;
        }
        if let Some(worktree) = &env.worktree {
            env.emit(Event::Worktree(WorktreeInfo {
                id: worktree.id.clone(),
                path: worktree.path(),
            }))
            .await;
        }
        for notice in self.notices.drain(..) {
            env.notice(notice).await;
        }
        // The user should know of a file that cannot be read before they send anything.
        _ = instructions::read(env, Vec::new()).await;
        env.selector.announce().await;
        env.user.approvals.announce().await;
        let (version, project) = (env!("CARGO_PKG_VERSION"), env.project().root());
        tracing::info!(version, ?project, worker = env.selector.selection().label(), "started");
        env.pipeline.hooks.warn_of_misspellings(|| env.registry.specs(Toolset::Full)).await;
    }

    /// Does one piece of work. An error is reported to the user, and becomes part of the result.
    pub async fn work(&mut self, op: Op) -> Done {
        let result = self.dispatch(op).await;
        self.env.pipeline.recorder.verify_commands().await;
        self.env.allowances.lock().clear();
        for notice in self.env.project().ignore_files.notices() {
            self.env.events().notice_once(&notice).await;
        }
        let stored = self.active.store_notes(&self.env).await;
        let done = match result.and_then(|done| stored.map(|()| done)) {
            Ok(done) => done,
            Err(error) => {
                self.env.emit(Event::Error(failure_of(error))).await;
                self.env.user.approvals.with_denials(Done::because(DoneReason::Error))
            }
        };
        Done { cost: self.env.budget.total_cost(), ..done }
    }

    async fn dispatch(&mut self, op: Op) -> Result<Done> {
        let (env, conversation) = (&self.env, &mut self.active.conversation);
        conversation.deepen(Depth::Working).await?;
        let op =
            if op == Op::FixCulprit { Op::Prompt(bisect::prompt_to_fix(env).await?) } else { op };
        let can_be_stopped = matches!(
            op,
            Op::Shell { .. }
                | Op::Commit(_)
                | Op::Branch { .. }
                | Op::PullRequest { .. }
                | Op::Review(_)
                | Op::Compact(_)
                | Op::EditSummary
        );
        match op {
            Op::Prompt(mut prompt) => {
                prompt.attachments.append(&mut self.attachments);
                let opened = async {
                    let expanded = self.active.expand(env, prompt.clone()).await?;
                    self.active.open_turn(env, &expanded.prompt).await?;
                    anyhow::Ok(expanded)
                };
                return match opened.await {
                    Ok(expanded) => self.active.run_expanded(env, expanded).await,
                    Err(error) => {
                        // The turn log keeps the prompt, which may quote a secret that is not known yet.
                        env.services.redactor.refresh_async().await;
                        env.emit(Event::PromptReturned(prompt)).await;
                        match env.is_cancelled() {
                            true => Ok(Done::because(DoneReason::Interrupted)),
                            false => Err(error),
                        }
                    }
                };
            }
            Op::Run(mut spec) => {
                spec.attachments.append(&mut self.attachments);
                worktree::make_ready(env, worktree::Source::User).await?;
                if let Some(task) = spec.task.as_mut().filter(|task| task.prompt.command.is_some())
                {
                    let expanded = self.active.expand(env, take(&mut task.prompt)).await?;
                    let written = expanded.written.clone();
                    *task = RunTask { prompt: expanded.into_task(env, "A run").await, written };
                }
                return Ok(director::run(env, &mut self.active, spec).await);
            }
            Op::Race(mut spec) => {
                spec.attachments.append(&mut self.attachments);
                spec.task =
                    self.active.expand(env, spec.task).await?.into_task(env, "A race").await;
                return Box::pin(race::run(env, &mut self.active, spec)).await;
            }
            Op::Land(spec) => return Box::pin(landing::run(env, &mut self.active, spec)).await,
            Op::Resolve => return Box::pin(landing::resolve(env, &mut self.active)).await,
            Op::Shell { command, background } => shell::run(env, command, background).await?,
            Op::Rewind(rewind) => {
                return undo::rewind(env, conversation, rewind).await.map(Done::because);
            }
            Op::Bisect(spec) => return Box::pin(bisect::run(env, spec)).await,
            Op::Reload => _ = replay::reload_if_rewound(env, conversation).await?,
            Op::WriteFile(write) => undo::write_file(env, conversation, write).await?,
            Op::Stage(changes) => git::stage(env, changes).await?,
            Op::Commit(spec) => git::commit(env, conversation, spec).await?,
            Op::Branch { name, purpose } => git::branch(env, conversation, name, purpose).await?,
            Op::PullRequest { base, is_draft, hint } => {
                git::pull_request(env, conversation, base, is_draft, hint).await?
            }
            Op::Review(spec) => Box::pin(code_review::run(env, conversation, spec)).await?,
            Op::Compact(focus) => self.active.compact(env, focus).await?,
            Op::EditSummary => compaction::edit_summary(env, conversation).await?,
            Op::SetAgent(name) => {
                env.selector.choose_agent(&name).await?;
                context::report(env, conversation).await;
            }
            other => unreachable!("{other:?} is not work"),
        }
        let was_stopped = can_be_stopped && self.env.is_cancelled();
        Ok(Done::because(if was_stopped { DoneReason::Interrupted } else { DoneReason::Finished }))
    }

    pub async fn shut_down(mut self) {
        let env = &self.env;
        // The `session-end` hooks must run although the last work was cancelled.
        env.user.interrupts.reset();
        // A model that the user chose after the last turn should be the one that a resume finds.
        if env.selector.has_chosen()
            && let Err(error) = env.selector.record_in(&mut self.active.conversation).await
        {
            tracing::warn!("the choice of model was not saved: {error:#}");
        }
        // A process may have ended since the last turn, which the model has yet to be told.
        if let Err(error) = self.active.store_notes(env).await {
            tracing::warn!("the notes for the model were not saved: {error:#}");
        }
        self.active.close(env).await;
        env.history.journal.stop();
        env.services.shut_down().await;
        env.pipeline.recorder.finish().await;
        env.history.store.remove_unused_scratch(&env.conversation);
        drop(self.lease);
        if let Some(worktree) = env.worktree.clone() {
            let history = env.history.clone();
            _ = tokio::task::spawn_blocking(move || worktree.remove_if_unused(&history)).await;
        }
    }
}
