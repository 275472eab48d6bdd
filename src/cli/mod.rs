//! The command line: arguments, the commands, and the front ends that print lines.

mod agents;
mod args;
mod control;
mod conversations;
mod demo;
mod drafting;
mod examples;
mod extensions;
mod first_run;
mod git;
mod headless;
mod json;
mod launch;
mod lines;
mod models;
mod resume;
mod rewind;
mod run;
mod terminal;
mod upkeep;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;

use self::args::{Args, Command};
use self::launch::Environment;
use self::terminal::errln;
use crate::protocol::Mode;

/// An error in how Belay was called, as opposed to one in what it did.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

pub fn main() -> ExitCode {
    let (result, as_events) = match Args::read() {
        Ok(args) => {
            let as_events =
                args.command.as_ref().and_then(Command::run_args).is_some_and(|run| run.json);
            (run(args), as_events)
        }
        Err(error) if error.use_stderr() && Args::asks_for_events() => {
            (Err(Usage(error.to_string()).into()), true)
        }
        Err(error) => error.exit(),
    };
    let code =
        result.and_then(|code| terminal::check_output().map(|()| code)).unwrap_or_else(|error| {
            let code = if error.is::<Usage>() { 2 } else { 1 };
            if as_events {
                json::print_fatal(&error, code);
            }
            if !as_events || terminal::has_lost_output() {
                errln!("belay: {error:#}");
            }
            code
        });
    ExitCode::from(code)
}

fn run(args: Args) -> Result<u8> {
    // The front end has the main thread, and each agent its own. The worker serves the rest.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let code = runtime.block_on(dispatch(args));
    // A snapshot or a read of the terminal may still be under way, and neither needs finishing.
    runtime.shutdown_background();
    code
}

async fn dispatch(args: Args) -> Result<u8> {
    let environment = || Environment::load(&args.place);
    match args.command {
        None => workspace::run(environment()?, args.run, args.prompt).await,
        Some(Command::Agent { task, run }) => headless::run(environment()?, run, task, false).await,
        Some(Command::Run { task, run }) => run::run(environment()?, run, task).await,
        Some(Command::Agents(command)) => agents::run(&environment()?, command).await.map(|()| 0),
        Some(Command::Chat { question, mut run }) => {
            run.control.mode.get_or_insert(Mode::Ask);
            if question.is_none() && !run.json && terminal::is_interactive() {
                workspace::run(environment()?, run, None).await
            } else {
                headless::run(environment()?, run, question, true).await
            }
        }
        Some(Command::Demo) => demo::run().await,
        Some(Command::Rewind(rewind)) => rewind::run(&environment()?, &rewind).await,
        Some(Command::Models(command)) => models::run(&environment()?, command).await.map(|()| 0),
        Some(Command::Control(command)) => control::run(&environment()?, command).await,
        Some(Command::Conversations { command }) => {
            conversations::run(&environment()?, command).await.map(|()| 0)
        }
        Some(Command::Git(command)) => git::run(&environment()?, command).await.map(|()| 0),
        Some(Command::Extensions(command)) => {
            extensions::run(&args.place, command).await.map(|()| 0)
        }
        Some(Command::Upkeep(command)) => upkeep::run(&args.place, command).await.map(|()| 0),
    }
}
