//! Opening the workspace.

mod plain;

use anyhow::{Context, Result, bail, ensure};

use super::args::RunArgs;
use super::launch::{Environment, FrontendKind, Launched};
use super::terminal::{self, errln};
use super::{Usage, first_run, resume};
use crate::frontend::tui;

/// Opens the workspace, after first-run set-up if no model is chosen.
pub async fn run(
    mut environment: Environment,
    mut run: RunArgs,
    prompt: Option<String>,
) -> Result<u8> {
    ensure!(!run.json, Usage("--json needs a task: belay agent --json TASK".to_owned()));
    require_terminal()?;
    if run.resume == Some(None) && prompt.is_none() {
        let Some(name) = resume::choose(&environment, is_plain(run.plain)).await? else {
            return Ok(0);
        };
        run.resume = Some(Some(name));
    }
    let workers = match environment.workers_for(&run).await? {
        Some(workers) => workers,
        None if is_plain(run.plain) => {
            bail!(Usage(
                "no model is chosen. Pass --provider and --model, or set them in config.toml"
                    .to_owned()
            ))
        }
        None => match first_run::set_up(&environment).await? {
            first_run::Ending::Demo => return super::demo::run().await,
            first_run::Ending::Quit => return Ok(0),
            first_run::Ending::Saved => {
                environment.settings =
                    Environment::settings(&environment.folders, &environment.project)?;
                environment.workers_for(&run).await?.context("the set-up chose no provider")?
            }
        },
    };
    let opening = tui::Opening { model: workers.name(), prompt, ..Default::default() };
    let launched = environment.launch(
        workers,
        &run,
        if is_plain(run.plain) { FrontendKind::Lines } else { FrontendKind::Workspace },
    )?;
    let closing = open(&environment, launched, opening, run.plain).await?;
    if let Some(id) = closing.conversation {
        errln!("Go on with: belay --resume {id}");
    }
    Ok(closing.exit_code)
}

fn is_plain(asked: bool) -> bool {
    asked || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// Hands an agent to the full screen, or to its plain counterpart.
pub async fn open(
    Environment { settings, folders, .. }: &Environment,
    Launched { agent, history, notices }: Launched,
    mut opening: tui::Opening,
    plain: bool,
) -> Result<tui::Closing> {
    opening.notices.extend(notices);
    opening.preferences = tui::Preferences::detect().load(settings, folders, &mut opening.notices);
    match is_plain(plain) {
        true => plain::run(agent, history, opening).await,
        false => tui::run(agent, history, opening).await,
    }
}

pub fn require_terminal() -> Result<()> {
    let problem = "the workspace needs a terminal. In a script or a pipe, use: belay agent TASK";
    ensure!(terminal::is_interactive(), Usage(problem.to_owned()));
    Ok(())
}
