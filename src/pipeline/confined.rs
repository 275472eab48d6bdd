//! Running a command in the sandbox, and what follows when the sandbox is in its way.
//!
//! The user may then let the command run outside. If they do not, its outcome is a failure even when
//! it exited with status 0, so that nobody takes it for done.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::command::proposal;
use super::hosts::Refusals;
use super::{CallContext, CommandRunner, NotRun, Ruling, Unanswered, gate, refusal, with_remarks};
use crate::process::sandbox::{self, Sandbox, Status};
use crate::protocol::{Answer, Approval, Event, Review, ToolStatus};
use crate::tools::{Outcome, ShellCommand};
use crate::util::text;

/// The kind of action that accepting all of these reviews covers.
const OUTSIDE: &str = "commands outside the sandbox";
const LIMITS: &str = "The sandbox reaches hosts only through its HTTP proxy, hides secrets, and \
    allows writes only to the project (not .git, nor files that rewind does not cover) and $TMPDIR.";
const BLOCKED: &str = "blocked by the sandbox";
/// The name under which files left in the sandbox's `/tmp` count as blocked.
const STRANDED: &str = "/tmp";

/// One authorized command that is to run in the sandbox.
pub struct ConfinedRun<'a> {
    pub runner: &'a CommandRunner,
    pub sandbox: &'a Sandbox,
    pub command: ShellCommand,
    pub cx: CallContext<'a>,
}

impl ConfinedRun<'_> {
    /// Runs the command in the sandbox, and outside if the sandbox is in its way and the user agrees.
    /// Also returns what the model should know about that.
    pub async fn run(mut self) -> Result<(Outcome, Option<String>), NotRun> {
        let (CommandRunner { project, user, authorizer, .. }, sandbox) =
            (self.runner, self.sandbox);
        if gate::writes_repository(&self.command.line, self.command.folder(project), project) {
            let reason = "It cannot work in the sandbox, as it writes to .git";
            return match self.run_outside("Run it outside the sandbox", reason).await {
                Ok(outcome) => Ok((outcome, None)),
                Err(mut not_run) => {
                    not_run.output = format!("None of it was run. {reason}. {}", not_run.output);
                    Err(not_run)
                }
            };
        }

        let before = sandbox.stranded_files();
        let is_alone = self.runner.jobs.background().iter().all(|(_, job)| job.ended().is_some());
        let (outcome, refusals) = authorizer.hosts.during(self.run_inside()).await;
        let mut outcome = outcome?;
        let stranded = self.report_stranded(&before, &sandbox.stranded_files()).await;
        let in_git =
            sandbox.take_failed_git_write().map(|it| format!("`{it}` could not write to .git"));
        let was_blocked = self.needed_any(&refusals, &outcome, is_alone);
        let news = refusals.into_values().chain(stranded).reduce(|all, next| all + "\n" + &next);
        if was_blocked && !user.interrupts.is_cancelled() {
            if !user.approvals.is_attended() {
                user.approvals.record(Ruling::Blocked(&self.command.line));
            }
            (outcome.status, outcome.summary) = (ToolStatus::Failed, BLOCKED.to_owned());
            return Ok((outcome, news));
        }
        let symptom = self.symptom(&outcome).or(in_git);
        let Some(symptom) = symptom.filter(|_| !user.interrupts.is_cancelled()) else {
            user.approvals.record(Ruling::Unblocked(&self.command.line));
            return Ok((outcome, news));
        };
        let reason = format!("It failed in the sandbox: {symptom}");
        match self.run_outside("Run it again outside the sandbox", &reason).await {
            Ok(mut again) => {
                // The second run's changes come later, and may be to the same files.
                again.changes.splice(..0, outcome.changes);
                let remark = "It failed in the sandbox, so this is a second run, outside.";
                Ok((again, Some(remark.to_owned())))
            }
            Err(not_run) => {
                (outcome.status, outcome.summary) = (ToolStatus::Failed, not_run.summary);
                Ok((outcome, Some(format!("The sandbox blocked it. {}", not_run.output))))
            }
        }
    }

    /// Runs the command in the sandbox. If it fails to reach a service of this machine, and the user
    /// opens that, it runs there again.
    async fn run_inside(&self) -> Result<Outcome, NotRun> {
        let (runner, mut earlier) = (self.runner, Vec::new());
        loop {
            let mut outcome = runner.run(&self.command, true, self.cx).await?;
            self.sandbox.note_own_files().await;
            // A later run's changes may be to the same files.
            outcome.changes.splice(..0, earlier);
            let may_be_blocked = self.status(&outcome) != Status::Passed && !self.only_reads();
            let ports =
                if may_be_blocked { sandbox::refused_ports(&outcome.output) } else { Vec::new() };
            match self.sandbox.closed_service(ports).await {
                Some(port) if runner.authorizer.hosts.open_for_second_run(port).await.is_ok() => {
                    runner.user.inbox.note(format!("The user opened localhost:{port} of this machine, so the command was run again."));
                    earlier = outcome.changes;
                }
                _ => return Ok(outcome),
            }
        }
    }

    /// Whether the command failed for want of one of the hosts that were refused while it ran. A test
    /// run may pass although it could not send its telemetry. Unless the command ran alone, a refusal
    /// may also be that of a background job.
    fn needed_any(&self, refusals: &Refusals, outcome: &Outcome, ran_alone: bool) -> bool {
        let (line, output) = (&self.command.line, &outcome.output);
        let is_shown = || {
            output.contains("Forbidden")
                || refusals.keys().any(|host| line.contains(host) || output.contains(host))
        };
        let downloads = || gate::downloads(line, self.command.folder(&self.runner.project));
        !refusals.is_empty()
            && match self.status(outcome) {
                status if status == Status::Failed || downloads() => ran_alone || is_shown(),
                Status::LastPartPassed => is_shown(),
                _ => false,
            }
    }

    fn status(&self, outcome: &Outcome) -> Status {
        match (outcome.is_ok(), gate::fails_if_any_part_does(&self.command.line)) {
            (false, _) => Status::Failed,
            (true, false) => Status::LastPartPassed,
            (true, true) => Status::Passed,
        }
    }

    /// A search prints the content of files, which may look like a symptom, and it is meant to pass
    /// over the hidden ones.
    fn only_reads(&self) -> bool {
        let (project, line) = (&self.runner.project, &self.command.line);
        // Bash opens a connection for a redirect to `/dev/tcp`.
        gate::changes_nothing(line, self.command.folder(project), project)
            && !line.contains("/dev/tcp/")
    }

    /// The line of the output that shows the sandbox blocking the command, if there is one.
    fn symptom(&self, outcome: &Outcome) -> Option<String> {
        let (project, folder) = (&self.runner.project, self.command.folder(&self.runner.project));
        let is_closed = |word: &str| project.names_sensitive(&folder.join(word));
        let symptom = sandbox::symptom(&outcome.output, self.status(outcome), is_closed);
        let symptom = symptom.filter(|_| !self.only_reads())?;
        Some(self.runner.jobs.redactor().one_line(symptom, 200))
    }

    /// Tells the user of the files that the command wrote to the sandbox's own `/tmp`, where they will
    /// not find them. Returns the same news for the model.
    async fn report_stranded(
        &self,
        before: &BTreeMap<PathBuf, SystemTime>,
        after: &BTreeMap<PathBuf, SystemTime>,
    ) -> Option<String> {
        let user = &self.runner.user;
        if after.is_empty() {
            user.approvals.record(Ruling::Unblocked(STRANDED));
        }
        let written = after.iter().filter(|(path, time)| before.get(*path) != Some(time));
        let names = text::some_of(written.map(|(path, _)| path.display().to_string()), 5);
        if names.is_empty() {
            return None;
        }
        if !user.approvals.is_attended() {
            user.approvals.record(Ruling::Blocked(STRANDED));
        }
        let notice = format!("Written only in the sandbox, and gone when Belay exits: {names}.");
        user.events.notice_once(&notice).await;
        Some(format!(
            "The sandbox has a /tmp of its own, so the user does not get {names}. Move what should \
             last into the project, and delete the rest. For scratch files, use $TMPDIR."
        ))
    }

    /// Runs the command outside the sandbox if the user, who is shown `reason`, agrees.
    async fn run_outside(&mut self, title: &str, reason: &str) -> Result<Outcome, NotRun> {
        let (runner, cx) = (self.runner, self.cx);
        let (approvals, line) = (&runner.user.approvals, &self.command.line);
        let review = |id| {
            Event::Review(Review {
                call: cx.id.map(String::from),
                cautions: vec![reason.to_owned()],
                kind: Some(OUTSIDE.to_owned()),
                ..Review::plain(id, title, proposal(line, self.command.folder(&runner.project)))
            })
        };
        let mut control = approvals.control_changes();
        let sandbox_all = runner.authorizer.permissions().sandbox_all;
        let needs_no_review = async {
            while sandbox_all || approvals.approval() != Approval::Yolo {
                _ = control.changed().await;
            }
        };
        let answer = match approvals.accepts_all(OUTSIDE) {
            true => Ok(None),
            false => approvals.ask_until(review, needs_no_review).await,
        };
        let blocked = |status, why: &str| {
            Err(Outcome::new(status, format!("{LIMITS} {why}"), BLOCKED).into())
        };
        let (amended, comment) = match answer {
            Ok(None | Some(Answer::AcceptAndSave)) => (None, None),
            Ok(Some(Answer::Accept { amended, all, comment })) => {
                if all {
                    approvals.accept_for_turn(OUTSIDE);
                }
                (amended, comment)
            }
            Ok(Some(Answer::Reject { reason: Some(reason) })) => {
                approvals.record(Ruling::SentBack(&[]));
                return blocked(
                    ToolStatus::SentBack,
                    &format!("The user keeps it there: {reason}"),
                );
            }
            Ok(Some(_)) => {
                approvals.record(Ruling::Denied);
                return blocked(ToolStatus::Rejected, "It was not approved to run outside.");
            }
            Err(Unanswered::Cancelled) => return Err(Outcome::interrupted().into()),
            Err(Unanswered::Unattended) => {
                approvals.record(Ruling::Blocked(line));
                let notice = format!("{reason}. Nobody can approve running it outside.");
                runner.user.events.notice(notice).await;
                let why = "Nobody is here to approve running it outside. Say what was not done.";
                return blocked(ToolStatus::Unattended, why);
            }
        };
        if let Some(reason) = gate::refusal_in(approvals.mode()) {
            return Err(refusal(&reason));
        }
        let remark = runner.amend(&mut self.command, amended.as_deref()).await?;
        if remark.is_some() {
            runner.hooks.before_tool(cx, Some(&self.command.line)).await?;
        }
        Ok(with_remarks(runner.run(&self.command, false, cx).await?, remark, comment))
    }
}
