//! The points in a conversation at which the user's controls have their say.

use anyhow::Result;
use serde_json::json;

use super::Agent;
use crate::config::HookEvent;
use crate::pipeline::Permissions;
use crate::protocol::{
    Approval, Check, Done, DoneReason, Event, Failure, FailureKind, Mode, Prompt, ToolSpec,
};
use crate::tools::ShellCommand;
use crate::util::text;

/// Seconds. A whole test suite may be slow.
const CHECK_TIMEOUT: u64 = 1800;

/// What the agent may do, and how its work is checked.
#[derive(Debug, Clone, Default)]
pub struct Control {
    pub mode: Mode,
    pub approval: Approval,
    pub permissions: Permissions,
    /// Whether a complex task starts in plan mode.
    pub plans_complex_tasks: bool,
    /// The command that must pass before a turn is done, and how often it is tried.
    pub verify: Option<(String, u32)>,
    pub state: State,
}

/// How far the controls have got.
#[derive(Debug, Clone, Default)]
pub struct State {
    session_started: bool,
    failed_checks: u32,
    /// Whether this turn's plan was turned down for good.
    pub(super) plan_declined: bool,
}

impl Agent {
    /// A hook for a misspelt tool would guard nothing, and in silence.
    pub(super) async fn check_hook_patterns(&self) {
        let patterns = self.control.permissions.hooks.iter().filter_map(|hook| hook.tools.as_ref());
        for name in patterns.flat_map(|it| it.names()).filter(|name| !name.contains('*')) {
            let tools = self.pipeline.registry.specs(u64::MAX);
            let distance = |tool: &&ToolSpec| strsim::damerau_levenshtein(name, &tool.name);
            if let Some(meant) =
                tools.iter().min_by_key(distance).filter(|it| matches!(distance(it), 1 | 2))
            {
                let notice = format!(
                    "A hook matches `{name}`, which is no tool. Did you mean `{}`?",
                    meant.name
                );
                self.link.notice(notice).await;
            }
        }
    }

    /// Before a prompt enters the conversation. An error hands it back to the user.
    pub(super) async fn admit(&mut self, prompt: &Prompt) -> Result<()> {
        let origin = self.origin(String::new());
        if !std::mem::replace(&mut self.control.state.session_started, true) {
            let details = json!({ "resumed": self.conversation.turn().is_some() });
            _ = self.pipeline.hooks(HookEvent::SessionStart, details, &origin).await;
        }
        let details = json!({ "prompt": prompt.text });
        self.pipeline.hooks(HookEvent::PromptSubmit, details, &origin).await.map_err(|reason| {
            let message = format!("A hook vetoed the prompt: {reason}");
            Failure::permanent(FailureKind::InvalidRequest, message).into()
        })
    }

    /// After the prompt that starts a turn has been stored.
    pub(super) async fn turn_opened(&mut self, prompt: &Prompt) -> Result<()> {
        self.control.state = State { session_started: true, ..State::default() };
        if self.control.plans_complex_tasks {
            self.plan_if_complex(&prompt.text).await;
        }
        Ok(())
    }

    /// When the model thinks that it is done. `None` sends it back to work.
    pub(super) async fn conclude(&mut self, answer: String) -> Result<Option<Done>> {
        let reason = match self.control.verify.clone() {
            Some((line, of)) if self.link.mode() == Mode::Agent => self.verify(line, of).await?,
            _ => Some(DoneReason::Finished),
        };
        Ok(reason.map(|reason| Done { answer, ..Done::because(reason) }))
    }

    async fn verify(&mut self, line: String, of: u32) -> Result<Option<DoneReason>> {
        let name = format!("The check `{}`", text::one_line(&line, 80));
        let command = ShellCommand::new(line.clone(), Some(CHECK_TIMEOUT))?;
        let mut checked = self.pipeline.check(command, self.origin("Run the check".into())).await;
        for change in checked.iter_mut().flat_map(|ran| std::mem::take(&mut ran.changes)) {
            self.link.emit(Event::FileChange(change)).await;
        }
        let outcome = match checked {
            Ok(outcome) => outcome,
            Err(_) if self.link.is_cancelled() => return Ok(Some(DoneReason::Interrupted)),
            // That has an exit status of its own.
            Err(stopped) if stopped.unattended => {
                self.link.notice(format!("{name} needs approval, so it did not run.")).await;
                return Ok(Some(DoneReason::Finished));
            }
            Err(stopped) => {
                self.link.notice(format!("{name} did not run. {}", stopped.output)).await;
                return Ok(Some(DoneReason::CheckFailed));
            }
        };
        if outcome.ok {
            self.link.emit(Event::Check(Check::Passed)).await;
            self.link.notice(format!("{name} passed.")).await;
            return Ok(Some(DoneReason::Finished));
        }

        self.control.state.failed_checks += 1;
        let attempt = self.control.state.failed_checks;
        self.link.emit(Event::Check(Check::Failed { attempt, of })).await;
        if self.link.is_cancelled() {
            return Ok(Some(DoneReason::Interrupted));
        }
        let output = outcome.output;
        self.link
            .note(format!("The check `{line}` failed. Fix the cause, not the check:\n{output}"));
        let is_last = attempt >= of;
        let end = if is_last { text::tail(&output, 1500) } else { "" };
        let notice = format!("{name} failed (attempt {attempt} of {of}).\n{end}");
        self.link.notice(notice.trim_end()).await;
        Ok(is_last.then_some(DoneReason::CheckFailed))
    }

    /// Before the conversation is left, for another or for good.
    pub(super) async fn leave(&mut self) {
        if std::mem::take(&mut self.control.state).session_started {
            let origin = self.origin(String::new());
            _ = self.pipeline.hooks(HookEvent::SessionEnd, json!({}), &origin).await;
        }
    }
}
