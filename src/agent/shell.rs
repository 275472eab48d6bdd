//! A command that the user typed after `!`.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::env::Env;
use crate::pipeline::{execute, gate};
use crate::process::Launch;
use crate::protocol::{Details, Event, Step, ToolCall, ToolKind, ToolResult};
use crate::tools::{Outcome, ShellCommand};

/// Runs `line`, shows it as a call, and leaves the model a note of its output.
///
/// What the command changes is the user's own work, so it is neither gated nor recorded as a step.
pub async fn run(env: &Env, line: String, background: bool) -> Result<()> {
    let (command, title, launch) = prepare(env, line, background)?;
    let result = run_ungated(env, &command, title, launch).await;
    tell_model(env, &command.line, &result.output).await;
    Ok(())
}

/// Like [`run`], but starts the command beside the turn under way, and does not wait for it. Stopping
/// the turn stops it too. If the turn is `over` first, the command goes on in the background.
pub fn start_aside(
    env: &Env,
    line: String,
    background: bool,
    over: CancellationToken,
) -> Result<()> {
    let (command, title, launch) = prepare(env, line, background)?;
    let mut env = env.clone();
    env.user.events = env.events().aside().hiding(|event| matches!(event, Event::Activity(_)));
    env.user.interrupts = env.user.interrupts.child();
    tokio::spawn(async move {
        let (id, kind, (result, summary, details)) =
            (new_id(), ToolKind::Execute, Default::default());
        let step = Step { id: id.clone(), title, kind, result, summary, details };
        env.emit(Event::Aside(step.clone().into())).await;
        // A move to the background is missed by a command that has yet to start, so it is repeated.
        let move_to_background = async {
            over.cancelled().await;
            loop {
                env.user.interrupts.move_to_background();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let (result, summary, details) = tokio::select! {
            ran = run_as(&env, &command, id, launch) => ran,
            never = move_to_background => never,
        };
        tell_model(&env, &command.line, &result.output).await;
        let step = Step { result: Some(result), summary, details: *details, ..step };
        env.emit(Event::Aside(step.into())).await;
    });
    Ok(())
}

/// The command that the user typed, its title, and how it starts.
fn prepare(env: &Env, line: String, background: bool) -> Result<(ShellCommand, String, Launch)> {
    let title = format!("! {}", env.services.redactor.one_line(&line, 200));
    let launch = Launch::user_shell(&line, env.project().cwd(), env.services.jobs.environment());
    Ok((ShellCommand { background, ..ShellCommand::new(line, Some(u64::MAX))? }, title, launch))
}

async fn tell_model(env: &Env, line: &str, output: &str) {
    match gate::sensitive_word(line, env.project()) {
        None => env.user.inbox.note(format!("The user ran `{line}`:\n{output}")),
        Some(word) => {
            env.notice(format!("That names {word}, so the model is not told of it.")).await
        }
    }
}

fn new_id() -> String {
    format!("shell-{}", fastrand::u64(..))
}

/// Runs a command of the user's own as `launch` says, and shows it as a call with this `title`.
pub async fn run_ungated(
    env: &Env,
    command: &ShellCommand,
    title: String,
    launch: Launch,
) -> ToolResult {
    let (id, arguments) = (new_id(), command.line.clone().into());
    let call = ToolCall { id: id.clone(), name: "shell".to_owned(), arguments };
    env.emit(Event::ToolCall { call, title, kind: ToolKind::Execute, parent: None }).await;
    let (result, summary, details) = run_as(env, command, id, launch).await;
    env.emit(Event::ToolResult { result: result.clone(), summary, details }).await;
    result
}

/// Runs the command of the call `id`. Returns its result, with the summary and the details.
async fn run_as(
    env: &Env,
    command: &ShellCommand,
    id: String,
    launch: Launch,
) -> (ToolResult, String, Box<Details>) {
    let (line, redactor) = (&command.line, &env.services.redactor);
    redactor.refresh_async().await;
    let tracker = env.pipeline.recorder.track(line, &launch.folder);
    let launch = Launch { meter: Some(tracker.meter.clone()), ..launch };
    let ran = execute(command, Some(&id), launch, &env.services.jobs, &env.user).await;
    // A step that another Belay has open must not take these changes for its own.
    env.history.journal.announce(&tracker.take_evidence());
    redactor.refresh_async().await;

    let Outcome { status, output, summary, truncated, details, .. } =
        ran.unwrap_or_else(|error| Outcome::error(&error));
    (ToolResult { id, status, output, truncated }, summary, details)
}
