//! `belay`: opening the workspace, on the full screen or in plain mode.

use anyhow::{Context, Result, bail, ensure};

use super::flags::{RunArgs, validate_check};
use super::{demo, first_run, resume, task};
use crate::frontend::Closing;
use crate::frontend::lines::plain;
use crate::frontend::lines::terminal::{self, errln};
use crate::frontend::tui::{self, Preferences};
use crate::host::{self, Environment, FrontendKind, Launched, UsageError};

/// Opens the workspace, after the first-run set-up if no model is chosen.
pub async fn run(
    mut environment: Environment,
    args: &RunArgs,
    prompt: Option<String>,
) -> Result<u8> {
    ensure!(!args.json, UsageError("--json needs a task: belay agent --json TASK".to_owned()));
    require_terminal()?;
    let is_plain = args.plain || is_dumb_terminal();
    let prompt = prompt.map(|typed| task::expand(&environment, typed)).transpose()?;
    let mut spec = args.spec();
    if args.resume == Some(None) && prompt.is_none() {
        let Some(name) = resume::choose(&environment, is_plain).await? else { return Ok(0) };
        spec.resume = Some(name);
    }
    let selection = match spec.worker.resolve(&environment, spec.resume.as_deref()).await? {
        Some(selection) => selection,
        None if is_plain => {
            let problem =
                "no model is chosen. Pass --provider and --model, or set them in config.toml";
            bail!(UsageError(problem.to_owned()))
        }
        None => match first_run::set_up(&environment).await? {
            first_run::Ending::Demo => return demo::run().await,
            first_run::Ending::Quit => return Ok(0),
            first_run::Ending::Saved => {
                environment.reload_settings()?;
                let selection = spec.worker.resolve(&environment, spec.resume.as_deref()).await?;
                selection.context("the set-up chose no provider")?
            }
        },
    };
    let frontend = frontend(is_plain);
    validate_check(&spec, &environment.settings, frontend)?;
    let launched = host::launch(spec.setup(&environment, selection, frontend)?).await?;
    let opening = tui::Opening { prompt, ..Default::default() };
    let closing = open(&environment, launched, opening, frontend).await?;
    if let Some(id) = closing.conversation {
        errln!("Go on with: belay --resume {id}");
    }
    Ok(closing.exit_code)
}

pub fn is_dumb_terminal() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

pub fn frontend(is_plain: bool) -> FrontendKind {
    if is_plain { FrontendKind::Lines } else { FrontendKind::Workspace }
}

/// Hands an agent to the full screen or to plain mode, with the user's templates and preferences.
pub async fn open(
    environment: &Environment,
    Launched { client, reader, .. }: Launched,
    opening: tui::Opening,
    frontend: FrontendKind,
) -> Result<Closing> {
    let Environment { settings, folders, .. } = environment;
    let (templates, mut notices) = task::templates(environment);
    let preferences = Preferences::detect().load(settings, folders, &mut notices);
    if frontend == FrontendKind::Workspace {
        return tui::run(
            client,
            reader,
            tui::Opening { templates, notices, preferences, ..opening },
        )
        .await;
    }
    let (prompt, rings_bell) = (opening.prompt, preferences.notify);
    plain::run(client, reader, plain::Opening { prompt, templates, notices, rings_bell }).await
}

pub fn require_terminal() -> Result<()> {
    let problem = "the workspace needs a terminal. In a script or a pipe, use: belay agent TASK";
    ensure!(terminal::is_interactive(), UsageError(problem.to_owned()));
    Ok(())
}
