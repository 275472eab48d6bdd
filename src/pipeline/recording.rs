//! The snapshots around an action.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::gate::Effects;
use super::{Pipeline, Stopped, Tracker};
use crate::history::conversation::HeadWatch;
use crate::history::journal::{
    Coverage, Evidence, Gap, Lock, OpenStep, Origin, Recorded, Scope, Uncovered,
};
use crate::history::rewind::describe_gaps;
use crate::process::{self, Meter, WriteLog};
use crate::project::ProjectPath;
use crate::protocol::{Activity, Bytes, Event, FileChange};
use crate::tools::Outcome;
use crate::util::blocking;

/// The turn that the agent is in, or was in last.
#[derive(Debug, Clone)]
pub struct Turn {
    pub origin: Origin,
    pub head: HeadWatch,
}

/// The kind of action that a step is around.
pub(super) enum Recording {
    /// A file tool. `expected` is what it means to write, by which that is recognised after a crash.
    Files {
        paths: Vec<PathBuf>,
        expected: Option<(ProjectPath, Bytes)>,
    },
    Command(Tracker),
    /// A call to a server, of which nothing is known but how long it takes.
    Request,
}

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

    /// What a command's text tells, if it is run in `folder`.
    pub(super) fn effects(&self, line: &str, folder: &Path) -> Effects {
        Effects::of(line, folder, process::variable(self.jobs.environment(), "HOME"))
    }

    /// Prepares to track a command that is about to start. Its launch must be given the meter.
    pub fn track(&self, line: &str, folder: &Path) -> Tracker {
        Tracker { text: self.effects(line, folder).into_evidence(), meter: Meter::default() }
    }

    /// Takes the snapshot anew, so that [`crate::history::journal::Journal::uncovered`] tells of the present.
    pub(super) async fn refresh_uncovered(&self) {
        // The new snapshot would hide what the agent's processes have changed since the last.
        if self.background.is_empty() || self.catch_up_if_idle().await {
            let journal = self.journal.clone();
            let warmed = blocking(move || Ok(journal.warm()?));
            // If this fails, so does the step, which says why.
            _ = self.link.cancellation().run_until_cancelled(warmed).await;
        }
    }

    /// A caution that names `uncovered`.
    pub(super) fn describe_uncovered(&self, uncovered: &[Uncovered]) -> Option<String> {
        let gaps = Vec::from_iter(uncovered.iter().map(Gap::from));
        describe_gaps(&gaps, &self.project).map(|gaps| format!("Rewind cannot bring back {gaps}"))
    }

    /// Runs `work` between two snapshots. If the first cannot be saved, nothing runs.
    pub(super) async fn journaled(
        &self,
        origin: Origin,
        recording: Recording,
        work: impl Future<Output = Result<Outcome>>,
    ) -> Outcome {
        let (scope, expected) = match &recording {
            Recording::Files { paths, expected } => (Scope::Paths(paths.clone()), expected.clone()),
            Recording::Command(_) | Recording::Request => (Scope::Tree, None),
        };
        let mut step = match self.begin_step(origin, scope, expected).await {
            Ok(Some(step)) => step,
            Ok(None) => return Outcome::interrupted(),
            Err(error) => return Outcome::error(&error),
        };
        let began = process::now();
        let mut outcome = match self.link.is_cancelled() {
            true => Outcome::interrupted(),
            false => work.await.unwrap_or_else(|error| Outcome::error(&error)),
        };
        if !matches!(recording, Recording::Files { .. }) {
            self.refresh_secrets().await;
        }
        match recording {
            Recording::Files { .. } => {}
            Recording::Request => {
                let own = Evidence::default().with_writes(WriteLog::unknown(began..process::now()));
                step.set_evidence(own, self.background.take_evidence());
            }
            Recording::Command(tracker) => {
                step.set_evidence(tracker.take_evidence(), self.background.take_evidence());
                if tracker.meter.is_running() {
                    step.note_running();
                    self.follow(tracker);
                }
            }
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
            // Another terminal may have rewound the turn while this waited for a review or the lock.
            let head = self.turn.lock().as_ref().map(|turn| turn.head.clone());
            if head.map(|head| head.has_moved()).transpose()? == Some(true) {
                self.link.cancellation().cancel();
                return Ok(None);
            }
            let lock = self.catch_up(lock).await?;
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

    pub(super) async fn name_gaps(
        &self,
        Recorded { changes, mut gaps, .. }: Recorded,
    ) -> Vec<FileChange> {
        gaps.retain(|gap| gap.reason.is_loss());
        if let Some(gaps) = describe_gaps(&gaps, &self.project) {
            self.link.notice(format!("Rewind will not cover {gaps}")).await;
        }
        changes
    }

    /// The project's lock, once all that the agent's processes have done is on record.
    pub async fn lock_for_rewind(&self) -> Result<Option<Lock>> {
        let Some(lock) = self.lock().await? else { return Ok(None) };
        self.catch_up(lock).await.map(Some)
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
