//! Running a shell command, and waiting for it.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::background;
use crate::pipeline::link::Link;
use crate::process::{Exit, Job, Jobs, Launch};
use crate::protocol::{Activity, Event};
use crate::tools::{Action, Context, Outcome, Tool};

const DEFAULT_TIMEOUT: u64 = 300;
const MAX_TIMEOUT: u64 = 3600;
/// Linux refuses a longer argument.
const MAX_COMMAND: usize = 120 << 10;
/// How often the user is shown the latest output.
const REFRESH: Duration = Duration::from_millis(80);

/// Run a shell command in the working folder. It has no terminal and no input.
#[derive(Deserialize, JsonSchema)]
pub struct RunCommand {
    command: String,
    /// Seconds, default 300
    timeout: Option<u64>,
}

impl Tool for RunCommand {
    const NAME: &str = "run_command";
    const CORE: bool = true;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Run {}", self.command)
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        ShellCommand::new(self.command, self.timeout).map(Action::Command)
    }
}

#[derive(Debug, Clone)]
pub struct ShellCommand {
    pub line: String,
    pub timeout: Duration,
    /// Whether it is started as a background process, and not waited for.
    pub background: bool,
    /// Turns the plain outcome of the command into the tool's own.
    pub digest: fn(Outcome) -> Outcome,
}

/// Why the wait for a command ended.
enum Ending {
    Exited(Exit),
    TimedOut,
    Stopped,
    Detached,
}

impl ShellCommand {
    pub fn new(line: String, seconds: Option<u64>) -> Result<Self> {
        ensure!(!line.trim().is_empty(), "the command is empty");
        ensure!(line.len() <= MAX_COMMAND, "the command is too long. Put it in a script");
        let seconds = seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT);
        let timeout = Duration::from_secs(seconds.min(MAX_TIMEOUT));
        Ok(Self { line, timeout, background: false, digest: std::convert::identity })
    }

    /// Runs until the shell exits, the time is up, or the user stops or detaches it.
    /// `id` is the call that its events belong to.
    pub async fn run(&self, id: &str, launch: Launch, jobs: &Jobs, link: &Link) -> Result<Outcome> {
        let (cancel, detached) = (link.cancellation(), link.detachment());
        link.emit(Event::Activity(Activity::Running(id.to_owned()))).await;
        if self.background {
            return background::start(launch, jobs, link).await;
        }
        let job = jobs.start(launch).context("cannot start the command")?;
        let ending = tokio::select! {
            exit = job.exited() => Ending::Exited(exit),
            () = tokio::time::sleep(self.timeout) => Ending::TimedOut,
            () = cancel.cancelled() => Ending::Stopped,
            () = detached => Ending::Detached,
            never = relay_output(id, &job, link) => match never {},
        };
        if matches!(ending, Ending::TimedOut | Ending::Stopped) {
            job.stop().await;
            job.exited().await;
        }

        let (status, summary) = match ending {
            Ending::Exited(exit @ Exit::Code(0)) => (exit.to_string(), String::new()),
            Ending::Exited(exit) => (exit.to_string(), exit.to_string()),
            Ending::TimedOut => {
                (format!("timed out after {} s", self.timeout.as_secs()), "timed out".into())
            }
            Ending::Stopped => ("stopped by the user".to_owned(), "stopped".into()),
            Ending::Detached => {
                ("the user moved it to the background".to_owned(), "in the background".into())
            }
        };
        let captured = job.capture();
        let mut output = format!("{}\n[{status}]", captured.text.trim_end());
        if matches!(ending, Ending::Exited(_) | Ending::Detached) && job.ended().is_none() {
            let process = jobs.detach(&job);
            background::report_end(process, job, link);
            let what =
                if matches!(ending, Ending::Detached) { "It" } else { "Something it started" };
            output += &format!("\n[{what} still runs, as process {}]", process.0);
        }
        let ok = matches!(ending, Ending::Exited(Exit::Code(0)) | Ending::Detached);
        let outcome = Outcome::ok(output.trim_start_matches('\n'), summary);
        Ok((self.digest)(Outcome { ok, truncated: captured.truncated, ..outcome }))
    }
}

async fn relay_output(id: &str, job: &Job, link: &Link) -> std::convert::Infallible {
    let mut relayed = 0;
    loop {
        tokio::time::sleep(REFRESH).await;
        if std::mem::replace(&mut relayed, job.printed()) != relayed {
            link.emit(Event::ToolOutput { id: id.to_owned(), tail: job.latest_output(2048) }).await;
        }
    }
}
