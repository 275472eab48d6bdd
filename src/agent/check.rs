//! The check: a command, such as the project's tests, that must pass before a turn is done.

use anyhow::Result;

use super::bisect;
use super::env::Env;
use crate::history::conversation::Conversation;
use crate::history::journal::{Mark, Origin};
use crate::pipeline::NotRun;
use crate::protocol::{Check, DoneReason, Event, Mode, ToolStatus};
use crate::tools::{Outcome, ShellCommand, test_command};
use crate::util::{blocking, text};

/// In seconds. A whole test suite may be slow, and so may the set-up of a worktree.
pub const TIMEOUT: u64 = 1800;

/// What `--verify` and `--verify-attempts` ask for.
#[derive(Debug, Clone)]
pub struct CheckOptions {
    pub command: CheckCommand,
    /// How often the check may fail before the turn gives up.
    pub attempts: u32,
}

/// Which command is the check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CheckCommand {
    /// The user has named none. A turn has no check, and the director uses the project's tests.
    Unset,
    /// The user has asked for no check at all.
    Off,
    Line(String),
}

impl Default for CheckOptions {
    fn default() -> Self {
        Self { command: CheckCommand::Unset, attempts: 3 }
    }
}

/// The check that judges a run, a race or a landing: the user's, or else the project's tests.
pub async fn of_project(env: &Env) -> Result<Option<String>> {
    let (project, jobs) = (env.project().clone(), env.services.jobs.clone());
    match &env.options.check.command {
        CheckCommand::Line(line) => Ok(Some(line.clone())),
        CheckCommand::Off => Ok(None),
        CheckCommand::Unset => {
            blocking(move || Ok(test_command(&project, jobs.environment()))).await
        }
    }
}

/// Takes the check `line` through the gate, and runs it once.
pub async fn run(env: &Env, line: &str, origin: Origin) -> Result<Result<Outcome, NotRun>> {
    let command = ShellCommand::new(line.to_owned(), Some(TIMEOUT))?;
    let ran = env.pipeline.commands.check(command, origin.clone()).await;
    if let Some(passed) = ran.as_ref().ok().filter(|_| !env.is_cancelled()).map(Outcome::is_ok) {
        let (journal, line) = (env.history.journal.clone(), as_recorded(env, line));
        // If the journal cannot be written, the step of the check has said so.
        _ = blocking(move || Ok(journal.record_check(&origin, &line, passed)?)).await;
    }
    Ok(ran)
}

/// When the command `line` last passed as the check in this checkout. `None` if it never has.
pub async fn last_pass(env: &Env, line: &str) -> Result<Option<Mark>> {
    let (journal, line) = (env.history.journal.clone(), as_recorded(env, line));
    blocking(move || Ok(journal.last_pass(&line)?)).await
}

fn as_recorded(env: &Env, line: &str) -> String {
    env.services.redactor.redact(line.trim().to_owned())
}

/// Runs the check each time that the worker of one turn thinks it is done.
#[derive(Default)]
pub struct Checker {
    failures: u32,
}

impl Checker {
    /// Returns how the turn ends, or `None` if the worker is to fix a failure. A note with the check's
    /// output is then in the inbox.
    pub async fn check(
        &mut self,
        env: &Env,
        conversation: &Conversation,
    ) -> Result<Option<DoneReason>> {
        let (CheckOptions { command: CheckCommand::Line(line), attempts }, Mode::Agent) =
            (&env.options.check, env.user.approvals.mode())
        else {
            return Ok(Some(DoneReason::Finished));
        };
        let name = format!("The check `{}`", text::one_line(line, 80));
        let outcome = match run(env, line, conversation.origin("Run the check")).await? {
            Ok(outcome) => outcome,
            Err(_) if env.is_cancelled() => return Ok(Some(DoneReason::Interrupted)),
            // `Finished` is right here: an unattended rejection already gives exit status 5.
            Err(not_run) if not_run.status == ToolStatus::Unattended => {
                env.notice(format!("{name} needs approval, so it did not run.")).await;
                return Ok(Some(DoneReason::Finished));
            }
            Err(not_run) => {
                env.notice(format!("{name} did not run. {}", not_run.output)).await;
                return Ok(Some(DoneReason::CheckFailed));
            }
        };
        if outcome.is_ok() {
            env.emit(Event::Check(Check::Passed)).await;
            env.notice(format!("{name} passed.")).await;
            return Ok(Some(DoneReason::Finished));
        }

        self.failures += 1;
        let (attempt, of, output) = (self.failures, *attempts, outcome.output);
        env.emit(Event::Check(Check::Failed { attempt, of })).await;
        if env.is_cancelled() {
            return Ok(Some(DoneReason::Interrupted));
        }
        env.user
            .inbox
            .note(format!("The check `{line}` failed. Fix the cause, not the check:\n{output}"));
        let is_last = attempt >= of;
        let end = if is_last { text::tail(&output, 1500) } else { "" };
        env.notice(format!("{name} failed (attempt {attempt} of {of}).\n{end}").trim_end()).await;
        if is_last && last_pass(env, line).await?.is_some() {
            env.notice(bisect::offer(env, line)).await;
        }
        Ok(is_last.then_some(DoneReason::CheckFailed))
    }
}
