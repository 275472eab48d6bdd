//! Running, in another agent's place, a command that leaves a process behind.

use std::time::Instant;

use anyhow::Result;

use super::output_file;
use crate::pipeline::{CallContext, CommandRunner, NotRun, gate, redact_and_cut};
use crate::process::Job;
use crate::protocol::ProcessId;
use crate::tools::{Outcome, ShellCommand};

/// How many seconds the shell of such a command may take.
const TIMEOUT: u64 = 600;

/// Whether an agent waits for a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// It waits until the command's shell exits.
    ForShell,
    No,
    /// It has ended its turn while the command ran.
    NoLonger,
}

impl Wait {
    /// What the review says that the agent wants.
    pub fn title(self) -> &'static str {
        match self {
            Self::ForShell => "run a command",
            Self::No => "run a command in the background",
            Self::NoLonger => "start again the command that it left running",
        }
    }

    /// Whether a process of `line` may still run when the agent goes on.
    pub fn leaves_process(self, line: &str) -> bool {
        self != Self::ForShell || gate::leaves_process(line)
    }

    /// `line` as Belay runs it. A line that ends in `&` gets no terminal, as its shell would hang that up
    /// on exiting.
    pub fn command(self, line: String) -> Result<ShellCommand> {
        let background = self != Self::ForShell && !line.trim_end().ends_with('&');
        Ok(ShellCommand { background, ..ShellCommand::new(line, Some(TIMEOUT))? })
    }
}

/// Runs `command`, which has been authorized. The outcome tells the agent what has become of it.
pub async fn run(
    runner: &CommandRunner,
    command: &ShellCommand,
    is_edited: bool,
    cx: CallContext<'_>,
) -> Result<Outcome, NotRun> {
    let remark = if is_edited { Some(runner.check_amended(command).await?) } else { None };
    let (began, confined) = (Instant::now(), runner.authorizer.must_confine().await);
    let outcome = runner.run(command, confined, cx).await?;
    let mut outcome = redact_and_cut(outcome, runner.jobs.redactor());
    let is_new = |(_, job): &(_, Job)| job.started() >= began && job.launch().line == command.line;
    let process = runner.jobs.background().into_iter().find(is_new);
    let mut words = vec![
        "Belay has run this command in your place, so do not repeat it, although your call counts \
         as rejected."
            .to_owned(),
    ];
    words.extend(remark);
    if let Some((id, job)) = process.filter(|(_, job)| job.ended().is_none()) {
        outcome.summary = format!("running as process {}", id.0);
        words.push(how_to_follow(runner, id, &job));
    }
    outcome.output = format!("{}\n[{}]", outcome.output, words.join(" "));
    Ok(outcome)
}

fn how_to_follow(runner: &CommandRunner, id: ProcessId, job: &Job) -> String {
    let mut words = "It keeps running after your turn, where the user can see it.".to_owned();
    match runner.project.scratch().map(|it| output_file::start(id, job, &runner.jobs, it)) {
        Some(Ok(path)) => words += &format!(" Read {} for its output.", path.display()),
        Some(Err(error)) => words += &format!(" Its output cannot be saved for you: {error}."),
        None => {}
    }
    if let Some(process) = job.snapshot(id) {
        words += &format!(" `kill -- -{}` stops it.", process.pid);
    }
    words
}
