//! Processes that run on while the conversation does.

use std::time::Duration;

use anyhow::{Context as _, Result};
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::command::ShellCommand;
use crate::pipeline::link::Link;
use crate::process::{Exit, Job, Jobs, Launch};
use crate::protocol::{ProcessId, ProcessOp};
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

/// Long enough to see a command fail at once.
const FIRST_LOOK: Duration = Duration::from_millis(300);
const DEFAULT_WAIT: u64 = 30;
const MAX_WAIT: u64 = 600;

/// Start a server or watcher on a terminal of its own, and get its id.
#[derive(Deserialize, JsonSchema)]
pub struct BackgroundCommand {
    command: String,
}

impl Tool for BackgroundCommand {
    const NAME: &str = "background_command";
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Start {}", self.command)
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        Ok(Action::Command(ShellCommand {
            background: true,
            ..ShellCommand::new(self.command, None)?
        }))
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
            _ = tokio::time::timeout(
                Duration::from_secs(seconds.min(MAX_WAIT)),
                job.wait_for_unread(found),
            )
            .await;
            Ok(news(self.id, &job))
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

/// The unread output, and how the process stands.
fn news(id: u32, job: &Job) -> Outcome {
    let (ended, unread) = (job.ended(), job.take_unread());
    let summary = ended.map_or("running".to_owned(), |exit| exit.to_string());
    // The running time tells a wait for a slow process from going in circles.
    let status = ended
        .map_or(format!("running for {} s", job.started().elapsed().as_secs()), |exit| {
            exit.to_string()
        });
    let output = format!("{}\n[process {id}: {status}]", unread.text.trim_end());
    Outcome { truncated: unread.truncated, ..Outcome::ok(output.trim_start_matches('\n'), summary) }
}

pub(super) async fn start(launch: Launch, jobs: &Jobs, link: &Link) -> Result<Outcome> {
    let (id, job) = jobs.start_in_background(launch, None).context("cannot start the command")?;
    let early = tokio::time::timeout(FIRST_LOOK, job.over()).await.ok();
    let outcome =
        Outcome { ok: early.is_none_or(|exit| exit == Exit::Code(0)), ..news(id.0, &job) };
    if early.is_none() {
        report_end(id, job, link);
    }
    Ok(outcome)
}

/// Tells the model when the process has ended.
pub(super) fn report_end(id: ProcessId, job: Job, link: &Link) {
    let link = link.clone();
    tokio::spawn(async move {
        let (exit, command) = (job.over().await, text::one_line(&job.launch().line, 80));
        link.note(format!("Process {} (`{command}`) has ended: {exit}.", id.0));
    });
}

/// Does what the user asked of a background process, without waiting for it.
pub fn control_process(id: ProcessId, op: ProcessOp, jobs: &Jobs, link: &Link) {
    let Some(job) = jobs.get(id) else { return };
    let (jobs, link) = (jobs.clone(), link.clone());
    match op {
        ProcessOp::Input(bytes) => job.type_in(&bytes),
        ProcessOp::Resize { columns, rows } => job.resize(columns, rows),
        ProcessOp::Stop => _ = tokio::spawn(async move { job.stop().await }),
        ProcessOp::Dismiss => {
            jobs.forget(id);
            tokio::spawn(async move { job.stop().await });
        }
        ProcessOp::Restart => {
            _ = tokio::spawn(async move {
                job.stop().await;
                // Of two quick restarts, only the first finds the job that it stopped still listed.
                if jobs.get(id).is_none_or(|listed| listed.started() != job.started()) {
                    return;
                }
                match jobs.start_in_background(job.launch().clone(), Some(id)) {
                    Ok((_, job)) => {
                        link.note(format!("The user restarted process {}.", id.0));
                        report_end(id, job, &link);
                    }
                    Err(error) => link.notice(format!("Cannot start it again: {error}")).await,
                }
            })
        }
    }
}
