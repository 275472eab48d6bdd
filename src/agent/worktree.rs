//! Making the agent's own worktree ready, before the first work in it.

use anyhow::{Result, bail, ensure};

use super::env::Env;
use super::{check, shell};
use crate::process::Launch;
use crate::tools::{Outcome, ShellCommand};
use crate::util::{blocking, text};

const TITLE: &str = "Set up the worktree";

/// Whose code the set-up may run, as it does with an install script.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The user has asked for a worktree of the project as it is, so the set-up is as their own command.
    User,
    /// An agent may have just written that code, so the set-up passes the gate like its commands.
    Agent,
}

/// Runs the `worktree.setup` command, unless it has run. What it writes becomes part of the worktree's
/// start, and so does not land.
pub async fn make_ready(env: &Env, source: Source) -> Result<()> {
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

    let (status, output) = match source {
        Source::User => {
            let title = format!("{TITLE}: {}", env.services.redactor.one_line(&line, 200));
            let launch = Launch::shell(&line, env.project().root());
            let command = ShellCommand::new(line, Some(check::TIMEOUT))?;
            let result = shell::run_ungated(env, &command, title, launch).await;
            (result.status, env.services.redactor.redact(result.output))
        }
        Source::Agent => run_gated(env, line).await.map(|it| (it.status, it.output))?,
    };
    let (history, was_stopped) = (env.history.clone(), env.is_cancelled());
    blocking(move || {
        let paths = before.absorb_later_changes(&history)?;
        before.worktree.clone().update(|record| {
            record.set_up_paths.extend(paths.into_iter().filter(|_| source == Source::User));
            // A command that has failed is not run again, or the user could never work here.
            record.setup.take_if(|_| !was_stopped);
        })
    })
    .await?;
    ensure!(status.is_ok(), "`worktree.setup` failed:\n{}", text::tail(&output, 1500));
    Ok(())
}

async fn run_gated(env: &Env, line: String) -> Result<Outcome> {
    let project = env.project();
    let to_root = project.cwd().strip_prefix(project.root()).into_iter().flatten().map(|_| "../");
    let line = match String::from_iter(to_root) {
        path if path.is_empty() => line,
        path => format!("cd {path} && {line}"),
    };
    match check::run(env, &line, env.origin_outside_turns(TITLE)).await? {
        Ok(outcome) => Ok(outcome),
        Err(not_run) => bail!("`worktree.setup` did not run. {}", not_run.output),
    }
}
