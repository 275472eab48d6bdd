//! The command line. `args.rs` lists the commands, and [`dispatch`] sends each to the file of its name.

mod accounts;
mod acp;
mod args;
mod bisect;
mod blame;
mod checkpoints;
mod command_rules;
mod config;
mod conversations;
mod demo;
mod detached;
mod doctor;
mod drafting;
mod examples;
mod files;
mod first_run;
mod flags;
mod git;
mod headless;
mod hosts;
mod image;
mod import;
mod live;
mod login;
mod mcp;
mod memory;
mod place;
mod provider;
mod providers;
mod race;
mod reference;
mod resume;
mod review;
mod rewind;
mod run;
mod skills;
mod target;
mod task;
mod trust;
mod update;
mod usage;
mod workspace;
mod worktree;

use std::process::ExitCode;

use anyhow::Result;

use self::args::{Args, Command};
use crate::config::Folders;
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{self, errln};
use crate::host::{self, LaunchSpec, UsageError, log};
use crate::protocol::{Closure, Mode};

/// Runs the command that Belay was started with.
pub fn main() -> ExitCode {
    if let Some(code) = crate::project::pdf::serve() {
        return code;
    }
    if let Some(window) = host::take_first_window() {
        return block_on(host::serve(window)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let (result, as_events) = match Args::read() {
        Ok(args) => {
            let as_events = args.command.as_ref().is_some_and(Command::prints_events);
            (run(args), as_events)
        }
        Err(error) if error.use_stderr() && Args::asks_for_events() => {
            (Err(UsageError(error.to_string()).into()), true)
        }
        Err(error) => error.exit(),
    };
    let code =
        result.and_then(|code| terminal::check_output().map(|()| code)).unwrap_or_else(|error| {
            let (error, is_usage) = match error.downcast() {
                Ok(Closure::Refused { failure, is_usage }) => (failure.into(), is_usage),
                Ok(closure) => (closure.into(), false),
                Err(error) => (error, false),
            };
            let code = if is_usage || error.is::<UsageError>() { 2 } else { 1 };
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
    // The demo leaves nothing behind, and a command that needs the folders says itself if there are none.
    if let Ok(folders) = Folders::locate()
        && !matches!(args.command, Some(Command::Demo))
    {
        log::start(&folders)?;
    }
    block_on(dispatch(args))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // The front end has the main thread, and each agent its own. The worker serves the rest.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = runtime.block_on(work);
    // A snapshot or a read of the terminal may still be under way, and neither needs finishing.
    runtime.shutdown_background();
    result
}

/// Returns the exit status.
async fn dispatch(Args { command, prompt, run, project }: Args) -> Result<u8> {
    let environment = || project.environment();
    let Some(command) = command else { return workspace::run(environment()?, &run, prompt).await };
    match command {
        Command::Agent { task, run, detach, output_schema } => {
            let environment = environment()?;
            let schema = output_schema.map(|path| task::read_schema(&environment, &path));
            let spec = LaunchSpec { output_schema: schema.transpose()?, ..run.spec() };
            return match detach {
                true => detached::start(&environment, &run, spec, task).await,
                false => headless::agent(&environment, &run, spec, task).await,
            };
        }
        Command::Run { task, run } => return run::run(&environment()?, &run, task).await,
        Command::Chat { question, mut run } => {
            run.control.mode.get_or_insert(Mode::Ask);
            return match question.is_none() && !run.json && terminal::is_interactive() {
                true => workspace::run(environment()?, &run, None).await,
                false => headless::chat(&environment()?, &run, question).await,
            };
        }
        Command::Race(args) => return race::run(&environment()?, *args).await,
        Command::Review(args) => return review::run(&environment()?, args).await,
        Command::Worktree { command } => return worktree::run(&environment()?, command).await,
        Command::Attach { id, plain } => return workspace::attach(&project, id, plain).await,
        Command::Wait { id, json } => return detached::wait(&environment()?, &id, json).await,
        Command::Demo => return demo::run().await,
        Command::Rewind(args) => return rewind::run(&environment()?, &args).await,
        Command::Bisect(args) => return bisect::run(&environment()?, args).await,
        Command::Trust(args) => return trust::run(&environment()?, &args).await,

        Command::Blame(args) => blame::run(&environment()?, &args)?,
        Command::Ps { json } => live::list(json)?,
        Command::Stop { id, all: _ } => live::stop(&project, id.as_deref()).await?,
        Command::Conversations { command } => conversations::run(&environment()?, command).await?,
        Command::Provider(command) => provider::run(&environment()?, command).await?,
        Command::Login(args) => login::login(&environment()?, args).await?,
        Command::Logout(target) => login::logout(&environment()?, &target)?,
        Command::Whoami(query) => login::whoami(&environment()?, &query)?,
        Command::Ping(query) => login::ping(&environment()?, &query).await?,
        Command::Usage { json } => usage::run(&environment()?, json)?,
        Command::Files(command) => files::run(&environment()?, command)?,
        Command::Image(command) => image::run(&environment()?, command).await?,
        Command::SystemPrompt => reference::system_prompt(&environment()?)?,
        Command::Providers { json } => providers::run(&environment()?, json).await?,
        Command::Accounts { command, json } => accounts::run(&environment()?, command, json)?,
        Command::Rules(args) => command_rules::run(&environment()?, args).await?,
        Command::Git(command) => git::run(&environment()?, command).await?,
        Command::Mcp(command) => mcp::run(&environment()?, command).await?,
        Command::Skills(command) => skills::run(&environment()?, command).await?,
        Command::Memory { note, json } => memory::run(&environment()?, &note.join(" "), json)?,
        Command::Acp(run) => acp::serve(&run, project.add_dir.clone()).await?,
        Command::Import(args) => import::run(&environment()?, args).await?,
        Command::Config(command) => config::run(command)?,
        Command::Doctor(doctor) => doctor.run(&project).await?,
        Command::Completion { shell } => reference::completion(shell),
        Command::Man => reference::manual()?,
        Command::Schema { of } => reference::schema(of),
        Command::Update { yes } => update::run(yes).await?,
        Command::Version { json } => reference::version(json),
    }
    Ok(0)
}
