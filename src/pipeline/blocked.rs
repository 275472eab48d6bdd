//! What follows when the sandbox is in a command's way: the user may let it run outside, and if
//! not, nobody takes it for done.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::link::{Unanswered, Verdict};
use super::{CallContext, Pipeline, Stopped, gate, refusal, with_remarks};
use crate::process::sandbox::{self, Sandbox, Status};
use crate::protocol::{Answer, Approval, Event, Review};
use crate::tools::{Outcome, ShellCommand};
use crate::util::text;

const OUTSIDE: &str = "commands outside the sandbox";
const LIMITS: &str = "The sandbox has no network, hides secrets, and allows writes only to the \
    project (not .git, nor files that rewind does not cover) and $TMPDIR.";
/// For a command that failed with no sign of the sandbox, as some leave none.
const REMINDER: &str = "[It ran in the sandbox: no network, no secrets, and .git is read-only]";
/// What the turn's blocks call the files that are left in the sandbox's `/tmp`.
const STRANDED: &str = "/tmp";

impl Pipeline {
    /// Runs a command in the sandbox, and outside if that is in its way and the user agrees. Also
    /// gives what the model should know of that.
    pub(super) async fn run_confined(
        &self,
        sandbox: &Sandbox,
        command: &mut ShellCommand,
        occasion: CallContext<'_>,
    ) -> Result<(Outcome, Option<String>), Stopped> {
        if let Some(why) = gate::obstacle(&command.line, &self.project, sandbox.has_network()) {
            let reason = format!("It cannot work in the sandbox, as {why}");
            return match self
                .run_outside(command, "Run it outside the sandbox", &reason, occasion)
                .await
            {
                Ok(outcome) => Ok((outcome, None)),
                Err(mut stopped) => {
                    stopped.output = format!("None of it was run. {reason}. {}", stopped.output);
                    Err(stopped)
                }
            };
        }

        let before = sandbox.stranded_files();
        let mut outcome = self.run(command, true, occasion).await?;
        let stranded = self.report_stranded(&before, &sandbox.stranded_files()).await;
        let in_git =
            sandbox.take_failed_git_write().map(|it| format!("`{it}` could not write to .git"));
        let symptom = self.symptom(&command.line, &outcome).or(in_git);
        let Some(symptom) = symptom.filter(|_| !self.link.is_cancelled()) else {
            self.link.record(Verdict::Unblocked(&command.line));
            let remark = stranded.or((!outcome.ok).then(|| REMINDER.to_owned()));
            return Ok((outcome, remark));
        };
        let reason = format!("It failed in the sandbox: {symptom}");
        match self.run_outside(command, "Run it again outside the sandbox", &reason, occasion).await
        {
            Ok(mut again) => {
                // The second run's changes come later, and may be to the same files.
                again.changes.splice(..0, outcome.changes);
                Ok((
                    again,
                    Some("It failed in the sandbox, so this is a second run, outside.".into()),
                ))
            }
            Err(stopped) => {
                (outcome.ok, outcome.summary) = (false, stopped.summary);
                Ok((outcome, Some(format!("The sandbox blocked it. {}", stopped.output))))
            }
        }
    }

    fn symptom(&self, line: &str, outcome: &Outcome) -> Option<String> {
        // What a search prints is the content of files, and it is meant to pass over the hidden ones.
        if gate::changes_nothing(line, &self.project) {
            return None;
        }
        let status = match (outcome.ok, gate::simple_call(line)) {
            (false, _) => Status::Failed,
            (true, None) => Status::LastPartPassed,
            (true, Some(_)) => Status::Passed,
        };
        let is_closed = |word: &str| self.project.names_sensitive(word.as_ref());
        let symptom = sandbox::symptom(&outcome.output, status, is_closed)?;
        Some(self.services.redactor.one_line(symptom, 200))
    }

    /// Tells the user of the files that a command has written to the sandbox's own `/tmp`, and gives
    /// the same for the model.
    async fn report_stranded(
        &self,
        before: &BTreeMap<PathBuf, SystemTime>,
        after: &BTreeMap<PathBuf, SystemTime>,
    ) -> Option<String> {
        if after.is_empty() {
            self.link.record(Verdict::Unblocked(STRANDED));
        }
        let written = after.iter().filter(|(path, time)| before.get(*path) != Some(time));
        let names = text::some_of(written.map(|(path, _)| path.display().to_string()), 5);
        if names.is_empty() {
            return None;
        }
        if !self.link.is_attended() {
            self.link.record(Verdict::Blocked(STRANDED));
        }
        self.link
            .notice_once(&format!(
                "Written only in the sandbox, and gone when Belay exits: {names}."
            ))
            .await;
        Some(format!(
            "The sandbox has a /tmp of its own, so the user does not get {names}. Move what should \
             last into the project, and delete the rest. For scratch files, use $TMPDIR."
        ))
    }

    /// Asks the user, who is shown `reason`. The error says why it did not run, for the model.
    async fn run_outside(
        &self,
        command: &mut ShellCommand,
        title: &str,
        reason: &str,
        occasion: CallContext<'_>,
    ) -> Result<Outcome, Stopped> {
        let review = |id| {
            Event::Review(Review {
                call: Some(occasion.id.to_owned()),
                cautions: vec![reason.to_owned()],
                kind: Some(OUTSIDE.to_owned()),
                ..Review::plain(id, title, self.proposal(command))
            })
        };
        let mut control = self.link.control_changes();
        let unconfined = async {
            while self.permissions.confines_all || self.link.approval() != Approval::Yolo {
                _ = control.changed().await;
            }
        };
        let answer = match self.link.accepts_all(OUTSIDE) {
            true => Ok(None),
            false => self.link.ask_until(review, unconfined).await,
        };
        let kept = |why: &str| Outcome::failed(format!("{LIMITS} {why}"), "blocked by the sandbox");
        let (amended, comment) = match answer {
            Ok(None | Some(Answer::AcceptAndSave)) => (None, None),
            Ok(Some(Answer::Accept { amended, all, comment })) => {
                if all {
                    self.link.accept_all(OUTSIDE);
                }
                (amended, comment)
            }
            Ok(Some(Answer::Reject { reason: Some(reason) })) => {
                self.link.record(Verdict::SentBack(&[]));
                return Err(kept(&format!("The user keeps it there: {reason}")).into());
            }
            Ok(Some(_)) => {
                self.link.record(Verdict::Denied);
                return Err(kept("It was not approved to run outside.").into());
            }
            Err(Unanswered::Cancelled) => return Err(Outcome::interrupted().into()),
            Err(Unanswered::Unattended) => {
                self.link.record(Verdict::Blocked(&command.line));
                self.link.notice(format!("{reason}. Nobody can approve running it outside.")).await;
                let why = "Nobody is here to approve running it outside. Say what was not done.";
                return Err(Outcome { unattended: true, ..kept(why) }.into());
            }
        };
        if let Some(reason) = gate::refusal_in(self.link.mode()) {
            return Err(refusal(&reason));
        }
        let remark = self.amend(command, amended.as_deref()).await?;
        if remark.is_some() {
            self.before_tool(occasion, Some(&command.line)).await?;
        }
        Ok(with_remarks(self.run(command, false, occasion).await?, remark, comment))
    }
}
