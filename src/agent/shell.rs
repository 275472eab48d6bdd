//! A command that the user typed.

use anyhow::Result;

use super::Agent;
use crate::pipeline::gate;
use crate::process::Launch;
use crate::protocol::{Event, ToolCall, ToolResult};
use crate::tools::{Outcome, ShellCommand};

impl Agent {
    /// What it changes is the user's own work, so it is neither gated nor journaled.
    pub(super) async fn shell(&mut self, line: String, background: bool) -> Result<()> {
        let (project, id) = (&self.history.project, format!("shell-{}", fastrand::u64(..)));
        let command =
            ShellCommand { background, ..ShellCommand::new(line.clone(), Some(u64::MAX))? };
        let call =
            ToolCall { id: id.clone(), name: "shell".to_owned(), arguments: line.clone().into() };
        self.link
            .emit(Event::ToolCall {
                call,
                title: format!("! {}", self.pipeline.services.redactor.one_line(&line, 200)),
            })
            .await;

        self.pipeline.refresh_secrets().await;
        let tracker = self.pipeline.track(&line, project.cwd());
        let launch =
            Launch { meter: Some(tracker.meter.clone()), ..Launch::shell(&line, project.cwd()) };
        let ran = command.run(&id, launch, &self.pipeline.jobs, &self.link).await;
        self.history.journal.announce(&tracker.take_evidence());
        self.pipeline.refresh_secrets().await;
        let Outcome { ok, output, summary, truncated, .. } =
            ran.unwrap_or_else(|error| Outcome::error(&error));
        match gate::sensitive_word(&line, project) {
            None => self.link.note(format!("The user ran `{line}`:\n{output}")),
            Some(word) => {
                self.link
                    .notice(format!("That names {word}, so the model is not told of it."))
                    .await
            }
        }
        self.link
            .emit(Event::ToolResult { result: ToolResult { id, ok, output, truncated }, summary })
            .await;
        Ok(())
    }
}
