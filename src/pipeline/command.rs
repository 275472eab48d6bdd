//! A command's way through the pipeline, from the gate to its outcome.

use super::gate::{self, Decision, Intent};
use super::{CallContext, Pipeline, Recording, Stopped, failure, refusal, with_remarks};
use crate::history::journal::Origin;
use crate::process::Launch;
use crate::protocol::{Approval, Check, Event, Proposal};
use crate::tools::{Outcome, ShellCommand};
use crate::util::blocking;

impl Pipeline {
    /// Runs the user's check. The error is the outcome of one that did not get to run.
    pub async fn check(&self, command: ShellCommand, origin: Origin) -> Result<Outcome, Stopped> {
        let occasion = CallContext { id: "check", origin: &origin, call: None };
        Ok(self.fit_to_show(self.command(command, occasion).await?))
    }

    pub(super) async fn command(
        &self,
        mut command: ShellCommand,
        occasion: CallContext<'_>,
    ) -> Result<Outcome, Stopped> {
        let is_check = occasion.call.is_none();
        let title = if is_check { "Run the check" } else { "Run a command" };
        let caution = self.command_caution(&command.line).await?;
        let proposal = self.proposal(&command);
        let consent = self
            .gate(&Intent::Command(&command.line), occasion.id, title, proposal, caution)
            .await?;
        let mut remark = self.amend(&mut command, consent.amended.as_deref()).await?;
        self.before_tool(occasion, remark.is_some().then_some(&command.line)).await?;
        if is_check {
            self.link.emit(Event::Check(Check::Running)).await;
        }

        // The signs of the sandbox are looked for in the output as it came.
        let digest = std::mem::replace(&mut command.digest, std::convert::identity);
        let confined = consent.confined || self.must_confine().await;
        let mut outcome = match self.permissions.sandbox.as_ref().filter(|_| confined) {
            Some(sandbox) => {
                let (outcome, note) = self.run_confined(sandbox, &mut command, occasion).await?;
                remark = remark.into_iter().chain(note).reduce(|all, next| all + "\n" + &next);
                outcome
            }
            None => self.run(&command, false, occasion).await?,
        };
        let changes = std::mem::take(&mut outcome.changes);
        Ok(with_remarks(Outcome { changes, ..digest(outcome) }, remark, consent.comment))
    }

    /// What the review of a command says of rewind. The gate needs that to be up to date, if the
    /// command destroys something or will be reviewed anyway.
    pub(super) async fn command_caution(&self, line: &str) -> Result<Option<String>, Stopped> {
        let is_first = !self.coverage.initialized();
        if let Some(caution) = self.coverage_caution().await? {
            return Ok(Some(caution));
        }
        if self.link.approval() != Approval::Yolo && !is_first {
            let is_reviewed = match self.decide(&Intent::Command(line)).await {
                Decision::Ask { kind, .. } => !self.link.accepts_all(&kind),
                decision => matches!(decision, Decision::AlwaysAsk(_)),
            };
            if is_reviewed || self.effects(line, self.project.cwd()).destroys_something() {
                self.refresh_uncovered().await;
            }
        }
        Ok(self.describe_uncovered(&self.journal.uncovered()))
    }

    pub(super) fn proposal(&self, command: &ShellCommand) -> Proposal {
        let folder = self.project.cwd().display().to_string();
        Proposal::Command { command: command.line.clone(), folder }
    }

    /// Takes the user's edit if the guard and the deny rules pass it, and says so for the model.
    pub(super) async fn amend(
        &self,
        command: &mut ShellCommand,
        amended: Option<&[u8]>,
    ) -> Result<Option<String>, Stopped> {
        let line = amended.map(|line| String::from_utf8_lossy(line).trim().to_owned());
        let Some(line) = line.filter(|line| *line != command.line) else { return Ok(None) };
        command.line = ShellCommand::new(line, None).map_err(failure)?.line;
        let line = &command.line;
        match self.decide(&Intent::Command(line)).await {
            Decision::Refuse(why) => {
                Err(refusal(&format!("the user changed it to `{line}`, but {why}")))
            }
            _ => Ok(Some(format!("The user changed the command. What was really run: {line}"))),
        }
    }

    pub(super) async fn must_confine(&self) -> bool {
        match &self.permissions.sandbox {
            Some(sandbox) if self.permissions.confines_all => sandbox.probe().await.is_ok(),
            _ => false,
        }
    }

    pub(super) async fn run(
        &self,
        command: &ShellCommand,
        confined: bool,
        occasion: CallContext<'_>,
    ) -> Result<Outcome, Stopped> {
        let words = gate::simple_call(&command.line).unwrap_or_default();
        let (line, folder) = (&command.line, self.project.cwd());
        let tracker = self.track(line, folder);
        let launch = Launch::call(line, &words, folder, self.jobs.environment());
        let mut launch = Launch { meter: Some(tracker.meter.clone()), ..launch };
        let mut unconfinable = None;
        // This runs within the step, whose snapshot knows what rewind does not cover.
        let run = async {
            let mut uncovered = self.journal.uncovered();
            if let Some(sandbox) = self.permissions.sandbox.clone().filter(|_| confined) {
                let paths = Vec::from_iter(uncovered.into_iter().map(|it| it.path));
                match blocking(move || sandbox.confine(launch, &paths)).await {
                    Ok(confined) => launch = confined,
                    Err(error) => return Ok(Outcome::error(unconfinable.insert(error))),
                }
            } else if self.link.approval() == Approval::Yolo {
                let effects = self.effects(line, folder);
                if effects.destroys_history() {
                    self.link.notice(format!("{}.", gate::DESTROYS_HISTORY)).await;
                }
                uncovered.retain(|file| effects.destroys(file));
                if let Some(caution) = self.describe_uncovered(&uncovered) {
                    self.link.notice(format!("{caution}, which this command may destroy.")).await;
                }
            }
            command.run(occasion.id, launch, &self.jobs, &self.link).await
        };
        let since = self.services.redactor.has_redacted().then(|| self.journal.mark().ok());
        let mut outcome =
            self.journaled(occasion.origin.clone(), Recording::Command(tracker), run).await;
        if let Some(since) = since.flatten() {
            self.restore_secrets(&mut outcome, since, occasion.origin).await;
        }
        if unconfinable.is_some() { Err(outcome.into()) } else { Ok(outcome) }
    }
}
