//! `belay run`: a run of the director without the full screen.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::flags::{RunArgs, validate_attempts};
use super::headless::attendance;
use super::task;
use crate::agent::external::OWN;
use crate::agent::{CheckCommand, Selection};
use crate::frontend::lines::{Json, Progress, Style, headless};
use crate::host::{self, Environment};
use crate::process::Lineage;
use crate::protocol::{Mode, Op, RunSpec};
use crate::tools;

pub async fn run(
    environment: &Environment,
    args: &RunArgs,
    argument: Option<String>,
) -> Result<u8> {
    Lineage::descend()?;
    let mut spec = args.spec();
    // A run always has a plan, so `--plan` and plan mode here ask only for a review of it.
    let mode = spec.mode.or(environment.settings.mode).unwrap_or_default();
    let reviews_plan = spec.plan.replace(false).unwrap_or(mode == Mode::Plan);
    spec.mode = Some(if mode == Mode::Ask { mode } else { Mode::Agent });

    // Without a check of the user's, the director uses the project's tests, if it has any.
    let check = spec.check(&environment.settings).command;
    if spec.verify_attempts.is_some() && check == CheckCommand::Unset {
        spec.verify = tools::test_command(&environment.project, &environment.variables()?);
    }
    validate_attempts(&spec, &environment.settings)?;

    let task = task::read(environment, &spec, argument)?;
    let (model, first_agent) = match spec.worker.recall(environment, spec.resume.as_deref()).await?
    {
        Some(Selection { model, agent }) => {
            (model, Some(agent.map_or(OWN.to_owned(), |it| it.name)))
        }
        None => {
            let named = spec.worker.agent_name(environment).map(String::from);
            (spec.worker.own_model(environment).await?, named)
        }
    };
    let (keyboard, frontend) = attendance();
    let setup = spec.setup(environment, Selection { model, agent: None }, frontend)?;
    let client = host::launch(setup).await?.client;
    let project = environment.project.clone();
    let style: Box<dyn Style> = match args.json {
        true => Box::new(Json::new(project)),
        false => Box::new(Progress::for_run(project, io::stdout().is_terminal())),
    };
    let run =
        RunSpec { task, first_agent, reviews_plan, is_from_shell: true, ..RunSpec::default() };
    headless::run(client, Op::Run(run), style, keyboard).await
}
