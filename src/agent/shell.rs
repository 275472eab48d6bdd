//! A command that the user typed after `!`.

use anyhow::Result;

use super::env::Env;
use crate::pipeline::{execute, gate};
use crate::process::Launch;
use crate::protocol::{Event, ToolCall, ToolKind, ToolResult};
use crate::tools::{Outcome, ShellCommand};

/// Runs `line`, shows it as a call, and leaves the model a note of its output.
///
/// What the command changes is the user's own work, so it is neither gated nor recorded as a step.
pub async fn run(env: &Env, line: String, background: bool) -> Result<()> {
    let command = ShellCommand { background, ..ShellCommand::new(line.clone(), Some(u64::MAX))? };
    let title = format!("! {}", env.services.redactor.one_line(&line, 200));
    let launch = Launch::user_shell(&line, env.project().cwd(), env.services.jobs.environment());
    let ToolResult { output, .. } = run_ungated(env, &command, title, launch).await;
    match gate::sensitive_word(&line, env.project()) {
        None => env.user.inbox.note(format!("The user ran `{line}`:\n{output}")),
        Some(word) => {
            env.notice(format!("That names {word}, so the model is not told of it.")).await
        }
    }
    Ok(())
}

/// Runs a command of the user's own as `launch` says, and shows it as a call with this `title`.
pub async fn run_ungated(
    env: &Env,
    command: &ShellCommand,
    title: String,
    launch: Launch,
) -> ToolResult {
    let (line, redactor) = (&command.line, &env.services.redactor);
    let id = format!("shell-{}", fastrand::u64(..));
    let call =
        ToolCall { id: id.clone(), name: "shell".to_owned(), arguments: line.clone().into() };
    env.emit(Event::ToolCall { call, title, kind: ToolKind::Execute }).await;

    redactor.refresh_async().await;
    let tracker = env.pipeline.recorder.track(line, &launch.folder);
    let launch = Launch { meter: Some(tracker.meter.clone()), ..launch };
    let ran = execute(command, Some(&id), launch, &env.services.jobs, &env.user).await;
    // A step that another Belay has open must not take these changes for its own.
    env.history.journal.announce(&tracker.take_evidence());
    redactor.refresh_async().await;

    let Outcome { status, output, summary, truncated, .. } =
        ran.unwrap_or_else(|error| Outcome::error(&error));
    let result = ToolResult { id, status, output, truncated };
    env.emit(Event::ToolResult { result: result.clone(), summary }).await;
    result
}
