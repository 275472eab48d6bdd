//! Making the agent's own worktree ready, before the first work in it.

use anyhow::{Result, ensure};

use super::env::Env;
use super::shell;
use crate::tools::ShellCommand;
use crate::util::{blocking, text};

/// In seconds. Installing dependencies may be slow.
const TIMEOUT: u64 = 1800;

/// Runs the `worktree.setup` command, unless it has run. What it writes becomes part of the worktree's
/// start, and so does not land.
///
/// The command comes from trusted settings, as a hook does, so it passes no gate.
pub async fn make_ready(env: &Env) -> Result<()> {
    let Some(id) =
        env.worktree.as_ref().filter(|it| it.record.setup.is_some()).map(|it| it.id.clone())
    else {
        return Ok(());
    };
    let history = env.history.clone();
    let pending = blocking(move || {
        let worktree = history.worktrees.get(&id)?;
        let line = worktree.record.setup.clone();
        line.map(|line| Ok((line, worktree.work(&history, &[])?))).transpose()
    });
    let Some((line, before)) = pending.await? else { return Ok(()) };

    let title = format!("Set up the worktree: {}", env.services.redactor.one_line(&line, 200));
    let command = ShellCommand::new(line, Some(TIMEOUT))?;
    let result = shell::run_ungated(env, &command, title, env.project().root()).await;
    let (history, was_stopped) = (env.history.clone(), env.is_cancelled());
    blocking(move || {
        before.absorb_later_changes(&history)?;
        // A command that has failed is not run again, or the user could never work here.
        before.worktree.clone().update(|record| _ = record.setup.take_if(|_| !was_stopped))
    })
    .await?;
    let output = env.services.redactor.redact(result.output);
    ensure!(result.status.is_ok(), "`worktree.setup` failed:\n{}", text::tail(&output, 1500));
    Ok(())
}
