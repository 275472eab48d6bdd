//! The snapshots around an action.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::{Pipeline, Stopped, blocking};
use crate::journal::{Coverage, GapReason, Lock, OpenStep, Origin, Recorded, Scope};
use crate::project::ProjectPath;
use crate::protocol::{Activity, Bytes, Event, FileChange};
use crate::tools::Outcome;

impl Pipeline {
    /// Takes the first snapshot, or waits for it.
    pub async fn warm(&self) -> &Coverage {
        let snapshot = async || {
            let journal = self.journal.clone();
            let warmed = blocking(move || Ok(journal.warm()?)).await;
            warmed.unwrap_or_else(|error| Coverage::FileToolsOnly(format!("{error:#}")))
        };
        self.coverage.get_or_init(snapshot).await
    }

    pub(super) async fn coverage_caution(&self) -> Result<Option<String>, Stopped> {
        match self.link.cancellation().run_until_cancelled(self.warm()).await {
            None => Err(Outcome::interrupted().into()),
            Some(Coverage::Whole) => Ok(None),
            Some(Coverage::FileToolsOnly(why)) => {
                let caution = format!("Rewind cannot take back what commands change here: {why}");
                self.link.notice_once(&caution).await;
                Ok(Some(caution))
            }
        }
    }

    /// Runs `work` between two snapshots. If the first cannot be saved, nothing runs.
    ///
    /// `expected` is what it means to write, by which that is recognised after a crash.
    pub(super) async fn journaled(
        &self,
        origin: Origin,
        scope: Scope,
        expected: Option<(ProjectPath, Bytes)>,
        work: impl Future<Output = Result<Outcome>>,
    ) -> Outcome {
        let mut step = match self.begin_step(origin, scope, expected).await {
            Ok(Some(step)) => step,
            Ok(None) => return Outcome::interrupted(),
            Err(error) => return Outcome::error(&error),
        };
        let newest_process = || self.jobs.background().last().map(|&(id, _)| id);
        let before = newest_process();
        let mut outcome = match self.link.is_cancelled() {
            true => Outcome::interrupted(),
            false => work.await.unwrap_or_else(|error| Outcome::error(&error)),
        };
        if newest_process() > before {
            step.note(GapReason::LeftRunning);
        }
        outcome.changes = self.finish_step(step).await;
        outcome
    }

    /// Begins a step in which another agent may change anything. `None` if the user stopped it.
    pub async fn watch(&self, origin: Origin) -> Result<Option<OpenStep>> {
        match self.coverage_caution().await {
            Ok(_) => self.begin_step(origin, Scope::Tree, None).await,
            Err(_interrupted) => Ok(None),
        }
    }

    async fn begin_step(
        &self,
        origin: Origin,
        scope: Scope,
        expected: Option<(ProjectPath, Bytes)>,
    ) -> Result<Option<OpenStep>> {
        let begin = async {
            let Some(lock) = self.lock().await? else { return Ok(None) };
            blocking(move || {
                let step = lock.begin(origin, scope)?;
                expected.map(|(path, bytes)| step.expect(&path, &bytes)).transpose()?;
                Ok(Some(step))
            })
            .await
        };
        begin.await.context("nothing was done, as rewind could not save the old state")
    }

    /// Gives the changes so far, and the step that takes over.
    pub async fn split_step(&self, step: OpenStep) -> Result<(Vec<FileChange>, OpenStep)> {
        let split = blocking(move || Ok(step.split()?)).await;
        let (recorded, next) = split.context("rewind could not record the agent's work")?;
        Ok((self.name_gaps(recorded).await, next))
    }

    pub async fn finish_step(&self, step: OpenStep) -> Vec<FileChange> {
        match blocking(move || Ok(step.finish()?)).await {
            Ok(recorded) => self.name_gaps(recorded).await,
            Err(error) => {
                self.link.notice(format!("Rewind could not record this: {error:#}")).await;
                Vec::new()
            }
        }
    }

    async fn name_gaps(&self, Recorded { changes, gaps, .. }: Recorded) -> Vec<FileChange> {
        if let Some(gaps) = crate::rewind::describe_gaps(&gaps, &self.project) {
            self.link.notice(format!("Rewind will not cover {gaps}")).await;
        }
        changes
    }

    /// The project's lock. `None` if the user stopped waiting for it.
    pub async fn lock(&self) -> Result<Option<Lock>> {
        let mut announced = false;
        while !self.link.is_cancelled() {
            let journal = self.journal.clone();
            if let Some(lock) = blocking(move || Ok(journal.try_lock()?)).await? {
                return Ok(Some(lock));
            }
            if !std::mem::replace(&mut announced, true) {
                self.link.emit(Event::Activity(Activity::Locked)).await;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(None)
    }
}
