//! `belay bisect`: finding the step that broke a command, and offering to deal with it.

use std::path::PathBuf;

use anyhow::Result;
use tokio::sync::oneshot;

use super::flags::RunArgs;
use super::headless::{self, attendance};
use super::rewind;
use crate::agent::Selection;
use crate::frontend::lines::terminal::errln;
use crate::frontend::lines::{self, BisectionReport};
use crate::host::{self, Environment, LaunchSpec};
use crate::process::Lineage;
use crate::protocol::{BisectSpec, Culprit, Mode, Op};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Start at this checkpoint, at which the command should pass
    #[arg(long, value_name = "CHECKPOINT")]
    from: Option<String>,
    /// Use this file or folder as it is now at every step, such as a new test (repeatable)
    #[arg(long, value_name = "PATH")]
    keep: Vec<PathBuf>,
    /// Say that the command hangs if one run takes longer [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=BisectSpec::MAX_TIMEOUT))]
    timeout: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A program with its arguments, or one line for the shell. Without it, the project's check
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
}

pub async fn run(environment: &Environment, args: Args) -> Result<u8> {
    Lineage::descend()?;
    let Args { from, keep, timeout, json, command } = args;
    let command = match &command[..] {
        [] => None,
        [line] if !environment.project.cwd().join(line).is_file() => Some(line.clone()),
        words => Some(shlex::try_join(words.iter().map(String::as_str))?),
    };
    let spec = BisectSpec { command, from, keep, timeout, is_from_shell: true };
    let (keyboard, frontend) = attendance();
    let launch = LaunchSpec { mode: Some(Mode::Agent), ..LaunchSpec::default() };
    let client =
        host::launch(launch.setup(environment, Selection::default(), frontend)?).await?.client;
    let (found, mut culprit) = oneshot::channel();
    let style = Box::new(BisectionReport::new(json, found));
    let code = lines::headless::run(client, Op::Bisect(spec), style, keyboard).await?;
    match culprit.try_recv() {
        Ok(culprit) if !json => offer(environment, culprit).await,
        _ => Ok(code),
    }
}

/// Asks what to do about `culprit`, and does that.
async fn offer(environment: &Environment, culprit: Culprit) -> Result<u8> {
    let question = "[t]ake it back, [h]and it to the agent with the failure, or [l]eave it? ";
    let answer = match attendance().0 {
        Some(keyboard) => keyboard.ask(question).await,
        None => None,
    };
    match answer.as_deref() {
        Some("t") => rewind::run(environment, &rewind::Args::only(culprit.action)).await,
        Some("h") => {
            let (args, task) = (RunArgs::default(), Op::Prompt(culprit.prompt_to_fix()));
            headless::work(environment, &args, args.spec(), task, true).await
        }
        _ => {
            errln!("Take it back with: belay rewind --only {}", culprit.action);
            Ok(0)
        }
    }
}
