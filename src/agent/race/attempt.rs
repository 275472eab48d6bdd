//! One entrant's attempt: its turn, its check, and the progress that front ends see of both.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use super::changes::measure;
use crate::agent::Selection;
use crate::agent::child::Child;
use crate::agent::env::Env;
use crate::history::worktree::{NewWorktree, RaceEntry, Worktree};
use crate::pipeline::Interrupts;
use crate::protocol::{
    Attempt, Done, DoneReason, Event, FailureKind, Prompt, Stage, ToolKind, Verdict,
};
use crate::secrets::Redact;
use crate::util::{blocking, text};

/// How many calls an attempt shows.
const RECENT: usize = 4;

/// What all entrants are given.
pub struct Task {
    pub prompt: Prompt,
    /// What was said in the conversation before the race, if anything was.
    pub background: Option<String>,
    pub check: Option<String>,
    /// The turn that the race is.
    pub turn: i64,
}

/// An entrant with its worktree, ready to start.
pub struct Entrant<'a> {
    env: &'a Env,
    task: &'a Task,
    selection: Selection,
    new: NewWorktree,
    progress: Progress,
    stopper: Interrupts,
}

/// An attempt as it stands, kept up to date from its agent's events.
struct Progress {
    attempt: watch::Sender<Attempt>,
}

impl<'a> Entrant<'a> {
    pub fn new(
        env: &'a Env,
        task: &'a Task,
        number: usize,
        name: &str,
        selection: Selection,
        mut new: NewWorktree,
    ) -> Result<Self> {
        let (entrant, worktree) = (name.to_owned(), new.worktree.id.clone());
        let attempt = Attempt { number, entrant, worktree, cost: Some(0.0), ..Attempt::default() };
        // If Belay is killed, the record says that the attempt was cut short.
        store(&mut new.worktree, env, task, Attempt { stage: Stage::Stopped, ..attempt.clone() })?;
        new.keep()?;
        let (progress, stopper) =
            (Progress { attempt: watch::Sender::new(attempt) }, env.user.interrupts.child());
        Ok(Self { env, task, selection, new, progress, stopper })
    }

    /// What stops this attempt alone.
    pub fn stopper(&self) -> Interrupts {
        self.stopper.clone()
    }

    /// Runs the attempt to its end, whatever goes wrong in it.
    pub async fn run(self) -> (Attempt, Worktree) {
        let (env, mut worktree) = (self.env, self.new.worktree.clone());
        let work = async {
            let stage = self.try_task().await.unwrap_or_else(|error| {
                self.progress.change(|it| it.remark = format!("{error:#}"));
                Stage::Failed
            });
            self.progress.change(|it| it.stage = stage);
        };
        tokio::join!(work, self.progress.publish(env));
        let attempt = self.progress.attempt.borrow().clone();
        if let Err(error) = store(&mut worktree, env, self.task, attempt.clone()) {
            tracing::warn!("the attempt was not saved: {error:#}");
        }
        worktree.record.race.iter_mut().for_each(|race| race.attempt = attempt.clone());
        (attempt, worktree)
    }

    /// Returns the stage at which the attempt ends.
    async fn try_task(&self) -> Result<Stage> {
        let name = self.progress.attempt.borrow().name();
        let mut child =
            Child::start(self.env, &self.new.worktree, self.selection.clone(), name).await?;
        let stage = self.take_turn(&mut child).await;
        let judged = self.assess(&mut child, stage).await;
        child.close().await;
        judged.map(|()| stage)
    }

    async fn take_turn(&self, child: &mut Child) -> Stage {
        let env = child.env().clone();
        env.user.interrupts.reset_within(&self.stopper);
        self.task.background.iter().for_each(|background| env.user.inbox.note(background));
        let mut is_silent = false;
        let mut work = child.work(self.task.prompt.clone(), |event| {
            if let Event::Error(failure) | Event::Retry { failure, .. } = &event {
                is_silent = failure.kind == FailureKind::Timeout;
            }
            self.progress.observe(&event, Stage::Working, &env);
        });
        // The budget is looked at only between requests, and one entrant must not hold up the race.
        let in_time =
            tokio::time::timeout(env.budget.time_left().unwrap_or(Duration::MAX), &mut work).await;
        let is_late = in_time.is_err();
        let Done { reason, answer, .. } = match in_time {
            Ok(done) => done,
            Err(_) => {
                env.user.interrupts.cancel();
                (&mut work).await
            }
        };
        drop(work);
        let stage = match reason {
            DoneReason::Finished | DoneReason::CheckFailed => Stage::Finished,
            DoneReason::Interrupted if !is_late => Stage::Stopped,
            DoneReason::Interrupted | DoneReason::Budget => Stage::OverBudget,
            DoneReason::Error if is_silent => Stage::Stalled,
            DoneReason::Error => Stage::Failed,
        };
        self.progress.change(|attempt| match stage {
            Stage::Finished => attempt.remark = env.services.redactor.one_line(&answer, 300),
            Stage::OverBudget if is_late => {
                attempt.remark =
                    "It was still at work when the time was up (--max-time).".to_owned()
            }
            _ => {}
        });
        stage
    }

    /// Sizes up the changes, and runs the check if there is anything to judge.
    async fn assess(&self, child: &mut Child, stage: Stage) -> Result<()> {
        let (env, check) = (child.env().clone(), self.task.check.clone());
        let (history, worktree) = (env.history.clone(), self.new.worktree.clone());
        let mut measured = self.progress.attempt.borrow().clone();
        let measure = move || {
            measure(&mut measured, &history, &worktree, check.as_deref()).map(|()| measured)
        };
        let Attempt { files, added, removed, uncounted, changed_tests, .. } =
            blocking(measure).await?;
        let is_due = stage != Stage::Stopped && (stage == Stage::Finished || !files.is_empty());
        self.progress.change(|it| {
            (it.files, it.added, it.removed, it.uncounted, it.changed_tests) =
                (files, added, removed, uncounted, changed_tests)
        });
        let Some(line) = self.task.check.as_ref().filter(|_| is_due) else { return Ok(()) };

        env.user.interrupts.reset_within(&self.stopper);
        self.progress.change(|attempt| attempt.stage = Stage::Checking);
        let checked = child
            .check_work(line, |event| self.progress.observe(&event, Stage::Checking, &env))
            .await?;
        self.progress.change(|attempt| match checked {
            _ if env.is_cancelled() => {}
            Ok(outcome) if outcome.is_ok() => attempt.check = Verdict::Passed,
            Ok(outcome) => {
                attempt.check = Verdict::Failed;
                let lines = Vec::from_iter(
                    outcome
                        .output
                        .lines()
                        .filter(|line| !line.trim().is_empty() && !line.starts_with("[exit code")),
                );
                let last = lines.iter().skip(lines.len().saturating_sub(RECENT));
                attempt.recent = last.map(|line| text::one_line(line, 200)).collect();
            }
            Err(not_run) => {
                attempt.recent = vec![format!("The check did not run: {}", not_run.summary)]
            }
        });
        Ok(())
    }
}

impl Progress {
    fn change(&self, change: impl FnOnce(&mut Attempt)) {
        self.attempt.send_modify(change);
    }

    /// Takes an event of the entrant's agent, whose surroundings are `env`, during the `stage`.
    fn observe(&self, event: &Event, stage: Stage, env: &Env) {
        self.attempt.send_if_modified(|attempt| {
            let before = attempt.clone();
            attempt.cost = env.budget.total_cost();
            let mut did = |what: &str| {
                attempt.recent.push(text::one_line(what, 200));
                attempt.recent.drain(..attempt.recent.len().saturating_sub(RECENT));
            };
            match event {
                Event::ToolCall { title, kind, .. } if *kind != ToolKind::Answer => did(title),
                Event::Retry { failure, .. } => did(&format!("Retrying: {failure}")),
                Event::Review(_) | Event::Question(_) => attempt.stage = Stage::Waiting,
                Event::Prompt(_) | Event::RequestClosed(_) => attempt.stage = stage,
                Event::Error(failure) => attempt.remark = failure.to_string(),
                Event::Notice(notice) if stage == Stage::Working => {
                    attempt.remark.clone_from(notice)
                }
                Event::FileChange(change) if stage == Stage::Working => {
                    let name = env.project().display(&change.path);
                    attempt.files.extend(
                        (!attempt.files.contains(&name) && attempt.files.len() < 1000)
                            .then_some(name),
                    );
                }
                _ => {}
            }
            *attempt != before
        });
    }

    /// Keeps the attempt's clock, and sends each new state to the front ends, until the attempt ends.
    async fn publish(&self, env: &Env) {
        let (mut changes, mut since, mut was_working) =
            (self.attempt.subscribe(), Instant::now(), false);
        loop {
            let spent = std::mem::replace(&mut since, Instant::now()).elapsed();
            self.change(|attempt| attempt.time += if was_working { spent } else { Duration::ZERO });
            let attempt = changes.borrow_and_update().clone();
            let has_ended = attempt.stage.has_ended();
            was_working = attempt.stage == Stage::Working;
            env.emit(Event::Attempt(attempt.into())).await;
            if has_ended {
                return;
            }
            _ = tokio::time::timeout(Duration::from_secs(1), changes.changed()).await;
        }
    }
}

fn store(worktree: &mut Worktree, env: &Env, task: &Task, mut attempt: Attempt) -> Result<()> {
    attempt.redact(&env.services.redactor);
    let (conversation, check) = (env.conversation.to_string(), task.check.clone());
    worktree.update(|record| {
        record.race = Some(RaceEntry { conversation, turn: task.turn, check, attempt })
    })
}
