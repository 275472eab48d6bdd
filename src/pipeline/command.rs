//! A command's way through the pipeline, from the gate to its outcome.

use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;

use super::authorizer::{Authorizer, ReviewText};
use super::confined::ConfinedRun;
use super::gate::{self, Decision, Intent};
use super::markers::MarkerGuard;
use super::recorder::Recording;
use super::{
    CallContext, HookRunner, NotRun, Recorder, User, execute, failure, redact_and_cut, refusal,
    with_remarks,
};
use crate::history::journal::{Extent, Origin};
use crate::process::{Job, Jobs, Launch};
use crate::project::Project;
use crate::protocol::{Approval, Check, Event, Proposal};
use crate::tools::{Outcome, ShellCommand};
use crate::util::blocking;

/// Added to a command such as `cd web`, whose effect a model may expect to last.
const NEW_SHELL: &str = "[That does not last, as each call starts a new shell. Use `workdir`, or join commands with &&]";

/// Runs the commands that a model asks for, and the user's check.
#[derive(Debug, Clone)]
pub struct CommandRunner {
    pub(super) project: Arc<Project>,
    pub(super) jobs: Jobs,
    pub(super) user: User,
    pub(super) authorizer: Authorizer,
    pub(super) hooks: HookRunner,
    pub(super) recorder: Recorder,
    pub(super) markers: MarkerGuard,
}

impl CommandRunner {
    /// Runs the check, or another command that no call asks for. It passes the gate like any command,
    /// under the label of `origin`, but no hooks run for it.
    pub async fn check(&self, command: ShellCommand, origin: Origin) -> Result<Outcome, NotRun> {
        let cx = CallContext { id: None, origin: &origin, hooked: &[] };
        Ok(redact_and_cut(self.authorize_and_run(command, cx).await?, self.jobs.redactor()))
    }

    /// Whether commands run in the sandbox, if there is one, unless the user lets one out.
    pub fn confines_by_default(&self) -> bool {
        self.user.approvals.approval() == Approval::Trusted
            || self.authorizer.permissions().sandbox_all
    }

    /// Starts a command that the user has asked for, but that runs an agent's code. It is not reviewed
    /// or recorded, and it runs in the sandbox if the agent's own commands would.
    pub async fn start_for_user(&self, line: &str) -> anyhow::Result<Job> {
        let mut launch = Launch::shell(line, self.project.cwd());
        if let Some(sandbox) = self.authorizer.permissions().sandbox.clone()
            && self.confines_by_default()
            && self.authorizer.probe_sandbox().await
        {
            launch.temp = self.project.scratch().map(Path::to_owned);
            sandbox.connect(self.authorizer.hosts.clone()).await?;
            launch = blocking(move || sandbox.confine(launch, &[])).await?;
        }
        self.jobs.start(launch).context("cannot start the command")
    }

    pub(super) async fn authorize_and_run(
        &self,
        mut command: ShellCommand,
        cx: CallContext<'_>,
    ) -> Result<Outcome, NotRun> {
        let (is_check, line, folder) =
            (cx.id.is_none(), &command.line, command.folder(&self.project));
        let title = match folder == self.project.cwd() {
            true => "Run a command".to_owned(),
            false => format!("Run a command in {}", self.project.display(folder)),
        };
        let review = ReviewText {
            call: cx.id,
            title: if is_check { &cx.origin.label } else { &title },
            caution: self.caution(line, folder, &self.authorizer).await?,
            proposal: proposal(line, folder),
        };
        let consent = self.authorizer.authorize(&Intent::Command { line, folder }, review).await?;
        let mut remark = self.amend(&mut command, consent.amended.as_deref()).await?;
        self.hooks.before_tool(cx, remark.is_some().then_some(&command.line)).await?;
        if is_check {
            self.user.events.emit(Event::Check(Check::Running)).await;
        }

        let lost = (!is_check && gate::ends_by_changing_shell(&command.line))
            .then(|| NEW_SHELL.to_owned());
        // The digest comes last, because signs of the sandbox are looked for in the raw output.
        let (digest, line) = (command.digest, command.line.clone());
        let confined = consent.confined || self.authorizer.must_confine().await;
        let mut outcome = match self.authorizer.permissions().sandbox.as_ref().filter(|_| confined)
        {
            Some(sandbox) => {
                let (outcome, note) =
                    ConfinedRun { runner: self, sandbox, command, cx }.run().await?;
                remark = remark.into_iter().chain(note).reduce(|all, next| all + "\n" + &next);
                outcome
            }
            None => self.run(&command, false, cx).await?,
        };
        let (changes, details) = (take(&mut outcome.changes), take(&mut outcome.details));
        let outcome =
            with_remarks(Outcome { changes, details, ..digest(&line, outcome) }, lost, None);
        Ok(with_remarks(outcome, remark, consent.comment))
    }

    /// What the review of a command should say about files that rewind cannot bring back.
    ///
    /// The list of those files is from the last snapshot. A new one can be slow, so it is taken only if
    /// `authorizer` would ask anyway, or the command destroys something.
    pub(super) async fn caution(
        &self,
        line: &str,
        folder: &Path,
        authorizer: &Authorizer,
    ) -> Result<Option<String>, NotRun> {
        let (recorder, approvals) = (&self.recorder, &self.user.approvals);
        let may_be_stale = recorder.has_first_snapshot();
        if let Some(caution) = recorder.coverage_caution().await? {
            return Ok(Some(caution));
        }
        if approvals.approval() != Approval::Yolo && may_be_stale {
            let is_reviewed = match authorizer.decide(&Intent::Command { line, folder }).await {
                Decision::Ask { kind, .. } => !approvals.accepts_all(&kind),
                decision => decision.insists(),
            };
            if is_reviewed || recorder.effects(line, folder).destroys_something() {
                recorder.refresh(Extent::Changed).await;
            }
        }
        Ok(recorder.describe_uncovered(&recorder.journal().uncovered()))
    }

    /// Puts the user's edit in place of `command`, unless the gate refuses it. Returns a remark for
    /// the model if the command has changed.
    pub(super) async fn amend(
        &self,
        command: &mut ShellCommand,
        amended: Option<&[u8]>,
    ) -> Result<Option<String>, NotRun> {
        let line = amended.map(|line| String::from_utf8_lossy(line).trim().to_owned());
        let Some(line) = line.filter(|line| *line != command.line) else { return Ok(None) };
        command.line = ShellCommand::new(line, None).map_err(failure)?.line;
        self.check_amended(command).await.map(Some)
    }

    /// Checks the user's own version of a command against the guard and the deny rules. Returns the
    /// remark that tells the model of it.
    pub(super) async fn check_amended(&self, command: &ShellCommand) -> Result<String, NotRun> {
        let (line, folder) = (&command.line, command.folder(&self.project));
        match self.authorizer.decide(&Intent::Command { line, folder }).await {
            Decision::Refuse(why) => {
                Err(refusal(&format!("the user changed it to `{line}`, but {why}")))
            }
            _ => Ok(format!("The user changed the command. What was really run: {line}")),
        }
    }

    /// Runs a command that has been authorized, as one step.
    pub(super) async fn run(
        &self,
        command: &ShellCommand,
        confined: bool,
        cx: CallContext<'_>,
    ) -> Result<Outcome, NotRun> {
        let words = gate::simple_call(&command.line).unwrap_or_default();
        let (line, folder) = (&command.line, command.folder(&self.project));
        let tracker = self.recorder.track(line, folder);
        let launch = Launch::call(line, &words, folder, self.jobs.environment());
        // A command that leaves the sandbox must find what others have put in `$TMPDIR`.
        let temp =
            self.project.scratch().filter(|_| self.confines_by_default()).map(Path::to_owned);
        let mut launch = Launch { meter: Some(tracker.meter.clone()), temp, ..launch };
        let sandbox = self.authorizer.permissions().sandbox.clone().filter(|_| confined);
        let mut could_not_confine = false;
        // This runs inside the step, whose snapshot has just found what rewind does not cover.
        let run = async {
            if let Some(sandbox) = sandbox {
                let uncovered = self.recorder.journal().uncovered();
                let paths = Vec::from_iter(uncovered.into_iter().map(|it| it.path));
                let confining = async {
                    sandbox.connect(self.authorizer.hosts.clone()).await?;
                    blocking(move || sandbox.confine(launch, &paths)).await
                };
                launch = confining.await.inspect_err(|_| could_not_confine = true)?;
            } else if self.user.approvals.approval() == Approval::Yolo {
                self.warn_of_losses(line, folder).await;
            }
            execute(command, cx.id, launch, &self.jobs, &self.user).await
        };
        let watched = self.markers.watch().await;
        let mut outcome =
            self.recorder.record(cx.origin.clone(), Recording::Command(tracker), run).await;
        if let Some(since) = watched {
            self.markers.restore_secrets(&mut outcome, since, cx.origin).await;
        }
        if could_not_confine { Err(outcome.into()) } else { Ok(outcome) }
    }

    /// Says what an unreviewed command may destroy for good.
    async fn warn_of_losses(&self, line: &str, folder: &Path) {
        let effects = self.recorder.effects(line, folder);
        if effects.destroys_history() {
            self.user.events.notice(format!("{}.", gate::DESTROYS_HISTORY)).await;
        }
        let mut uncovered = self.recorder.journal().uncovered();
        uncovered.retain(|file| effects.destroys(file));
        if let Some(caution) = self.recorder.describe_uncovered(&uncovered) {
            self.user.events.notice(format!("{caution}, which this command may destroy.")).await;
        }
    }
}

/// A command as a review shows it.
pub(super) fn proposal(line: &str, folder: &Path) -> Proposal {
    Proposal::Command { command: line.to_owned(), folder: folder.display().to_string() }
}
