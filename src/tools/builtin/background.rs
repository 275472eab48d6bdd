//! The tools that start, read and stop background processes.

use std::time::Duration;

use anyhow::{Context as _, Result};
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::command::{ShellCommand, title};
use crate::process::{Job, Jobs};
use crate::protocol::{ProcessId, ToolKind};
use crate::tools::{Action, Context, Outcome, Tool};

/// How many seconds `get_command_output` waits for a pattern if the model gives no timeout.
const DEFAULT_WAIT: u64 = 30;
/// The longest that `get_command_output` waits, in seconds.
const MAX_WAIT: u64 = 600;

/// Start a server or watcher on a terminal of its own, and get its id.
#[derive(Deserialize, JsonSchema)]
pub struct BackgroundCommand {
    command: String,
    workdir: Option<String>,
}

impl Tool for BackgroundCommand {
    const NAME: &str = "background_command";
    const KIND: ToolKind = ToolKind::Execute;
    const WRITES: bool = true;

    fn title(&self) -> String {
        title("Start", &self.command, self.workdir.as_deref())
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let command = ShellCommand { background: true, ..ShellCommand::new(self.command, None)? };
        command.within(self.workdir.as_deref(), context).map(Action::Command)
    }
}

/// Get what a background process has printed since you last looked.
#[derive(Deserialize, JsonSchema)]
pub struct GetCommandOutput {
    id: u32,
    /// Regular expression to wait for
    pattern: Option<String>,
    /// Seconds to wait for the pattern or the exit
    timeout: Option<u64>,
}

impl Tool for GetCommandOutput {
    const NAME: &str = "get_command_output";
    const KIND: ToolKind = ToolKind::Execute;

    fn title(&self) -> String {
        format!("Check process {}", self.id)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let job = find(self.id, &context.jobs)?;
        let compile = |pattern: &str| RegexMatcherBuilder::new().multi_line(true).build(pattern);
        let pattern = self.pattern.as_deref().map(compile).transpose()?;
        let seconds = self.timeout.unwrap_or(if pattern.is_some() { DEFAULT_WAIT } else { 0 });
        Ok(Action::later(async move {
            let found = |text: &str| {
                pattern.as_ref().is_some_and(|p| p.is_match(text.as_bytes()) == Ok(true))
            };
            // A watcher prints the same line after each build, so the model can insist on a new one.
            if let Some(source) = self.pattern
                && !found(&job.peek_unread().text)
                && found(&job.capture().text)
                && job.is_first_reminder(source)
            {
                let mut outcome = unread_output(ProcessId(self.id), &job);
                outcome.output += "\n[The pattern is in output that you have seen. To wait for a new match, call again]";
                return Ok(outcome);
            }
            _ = tokio::time::timeout(
                Duration::from_secs(seconds.min(MAX_WAIT)),
                job.wait_for_unread(found),
            )
            .await;
            Ok(unread_output(ProcessId(self.id), &job))
        }))
    }
}

/// Stop a background process.
#[derive(Deserialize, JsonSchema)]
pub struct KillCommand {
    id: u32,
}

impl Tool for KillCommand {
    const NAME: &str = "kill_command";
    const KIND: ToolKind = ToolKind::Execute;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Stop process {}", self.id)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let job = find(self.id, &context.jobs)?;
        Ok(Action::later(async move {
            job.stop().await;
            job.exited().await;
            let unread = job.take_unread().text;
            Ok(Outcome::ok(format!("{}\n[stopped]", unread.trim_end()).trim_start(), "stopped"))
        }))
    }
}

fn find(id: u32, jobs: &Jobs) -> Result<Job> {
    jobs.get(ProcessId(id)).with_context(|| {
        let ids: Vec<_> = jobs.background().iter().map(|(id, _)| id.0.to_string()).collect();
        format!("there is no process {id}. The ids are: [{}]", ids.join(", "))
    })
}

/// A process's unread output, followed by whether it is still running.
pub fn unread_output(ProcessId(id): ProcessId, job: &Job) -> Outcome {
    let (ended, unread) = (job.ended(), job.take_unread());
    let summary = ended.map_or("running".to_owned(), |exit| exit.to_string());
    // The running time makes each result differ, so that waiting is not taken for a loop.
    let status = ended
        .map_or(format!("running for {} s", job.started().elapsed().as_secs()), |exit| {
            exit.to_string()
        });
    let output = format!("{}\n[process {id}: {status}]", unread.text.trim_end());
    Outcome { truncated: unread.truncated, ..Outcome::ok(output.trim_start_matches('\n'), summary) }
}
