//! Starting a command and waiting for it, while the user watches and can cut in.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::User;
use crate::process::{Job, Jobs, Launch};
use crate::protocol::{Activity, Details, Event, Exit, ProcessId, ProcessOp, ToolStatus};
use crate::tools::{Outcome, ShellCommand, unread_output};
use crate::util::text;

/// How often the user is shown a running command's latest output.
const REFRESH: Duration = Duration::from_millis(80);
/// How long a new background process is watched, to catch one that fails at once.
const FIRST_LOOK: Duration = Duration::from_millis(300);

/// Why the wait for a command ended.
enum Ending {
    Exited(Exit),
    TimedOut,
    Stopped,
    MovedToBackground,
}

/// Runs `command` until its shell exits, its time is up, or the user stops it or moves it to the
/// background. `call` is the id of the call that it belongs to, or `None` for the check.
///
/// Nothing is gated or recorded here. That is the caller's part.
pub async fn execute(
    command: &ShellCommand,
    call: Option<&str>,
    launch: Launch,
    jobs: &Jobs,
    user: &User,
) -> Result<Outcome> {
    let (cancel, moved) = (user.interrupts.token(), user.interrupts.moved_to_background());
    let activity = call.map_or(Activity::Checking, |id| Activity::Running(id.to_owned()));
    user.events.emit(Event::Activity(activity)).await;
    if command.background {
        return start_in_background(launch, jobs, user).await;
    }
    let job = jobs.start(launch).context("cannot start the command")?;
    let ending = tokio::select! {
        exit = job.exited() => Ending::Exited(exit),
        () = time_limit(command.timeout, user) => Ending::TimedOut,
        () = cancel.cancelled() => Ending::Stopped,
        () = moved => Ending::MovedToBackground,
        never = show_output(call, &job, user) => match never {},
    };
    if matches!(ending, Ending::TimedOut | Ending::Stopped) {
        job.stop().await;
        job.exited().await;
    }

    let (status, last_line, summary) = match ending {
        Ending::Exited(exit @ Exit::Code(0)) => (ToolStatus::Ok, exit.to_string(), String::new()),
        Ending::Exited(exit) => (ToolStatus::Failed, exit.to_string(), exit.to_string()),
        Ending::TimedOut => {
            let seconds = command.timeout.as_secs();
            (ToolStatus::Failed, format!("timed out after {seconds} s"), "timed out".into())
        }
        Ending::Stopped => {
            (ToolStatus::Interrupted, "stopped by the user".to_owned(), "stopped".into())
        }
        Ending::MovedToBackground => {
            let line = "the user moved it to the background".to_owned();
            (ToolStatus::Ok, line, "in the background".into())
        }
    };
    let captured = job.capture();
    let details = Details { coloured: job.capture_in_colour(), ..Details::default() }.into();
    let mut output = format!("{}\n[{last_line}]", captured.text.trim_end());
    let left_running = match ending {
        Ending::Exited(_) => Some("Something it started"),
        Ending::MovedToBackground => Some("It"),
        Ending::TimedOut | Ending::Stopped => None,
    };
    if let Some(what) = left_running.filter(|_| job.ended().is_none()) {
        let process = jobs.move_to_background(&job);
        report_end(process, job, user);
        output += &format!("\n[{what} still runs, as process {}]", process.0);
    }
    let outcome = Outcome::new(status, output.trim_start_matches('\n'), summary);
    Ok(Outcome { truncated: captured.truncated, details, ..outcome })
}

/// Completes once `limit` has passed. The time in which the user is being asked, as for a host that
/// the command wants to reach, does not count.
async fn time_limit(mut limit: Duration, user: &User) {
    while !limit.is_zero() {
        let began = tokio::time::Instant::now();
        tokio::time::sleep(limit.min(REFRESH)).await;
        if !user.approvals.is_asking() {
            limit = limit.saturating_sub(began.elapsed());
        }
    }
}

async fn show_output(call: Option<&str>, job: &Job, user: &User) -> Infallible {
    let Some(id) = call else { return std::future::pending().await };
    let mut shown = 0;
    loop {
        tokio::time::sleep(REFRESH).await;
        if std::mem::replace(&mut shown, job.printed()) != shown {
            let tail = job.latest_in_colour(2048);
            user.events.emit(Event::ToolOutput { id: id.to_owned(), tail }).await;
        }
    }
}

async fn start_in_background(launch: Launch, jobs: &Jobs, user: &User) -> Result<Outcome> {
    let (id, job) = jobs.start_in_background(launch, None).context("cannot start the command")?;
    let early_exit = tokio::time::timeout(FIRST_LOOK, job.over()).await.ok();
    let status = ToolStatus::ok_if(early_exit.is_none_or(|exit| exit == Exit::Code(0)));
    let outcome = Outcome { status, ..unread_output(id, &job) };
    if early_exit.is_none() {
        report_end(id, job, user);
    }
    Ok(outcome)
}

/// Arranges for the model to be told when a background process ends.
fn report_end(id: ProcessId, job: Job, user: &User) {
    let inbox = user.inbox.clone();
    tokio::spawn(async move {
        let (exit, command) = (job.over().await, text::one_line(&job.launch().line, 80));
        inbox.note(format!("Process {} (`{command}`) has ended: {exit}.", id.0));
    });
}

/// Does what the user asked of a background process. It does not wait for a stop or a restart.
pub fn control_process(id: ProcessId, op: ProcessOp, jobs: &Jobs, user: &User) -> Result<()> {
    let job = jobs.get(id).context("There is no such process. /process lists them")?;
    match op {
        ProcessOp::Input(bytes) => job.type_in(&bytes),
        ProcessOp::Resize { columns, rows } => job.resize(columns, rows),
        ProcessOp::Scroll(by) => job.scroll(by),
        ProcessOp::Stop => _ = tokio::spawn(async move { job.stop().await }),
        ProcessOp::Dismiss => {
            jobs.forget(id);
            tokio::spawn(async move { job.stop().await });
        }
        ProcessOp::Restart => _ = tokio::spawn(restart(id, job, jobs.clone(), user.clone())),
    }
    Ok(())
}

async fn restart(id: ProcessId, job: Job, jobs: Jobs, user: User) {
    job.stop().await;
    // Of two quick restarts, only the first finds the job that it stopped still listed.
    if jobs.get(id).is_none_or(|listed| listed.started() != job.started()) {
        return;
    }
    match jobs.start_in_background(job.launch().clone(), Some(id)) {
        Ok((_, job)) => {
            user.inbox.note(format!("The user restarted process {}.", id.0));
            report_end(id, job, &user);
        }
        Err(error) => user.events.notice(format!("Cannot start it again: {error}")).await,
    }
}
