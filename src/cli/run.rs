//! `belay run`: a run of the director without the full screen.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::flags::{RunArgs, validate_attempts};
use super::headless::{attendance, perform};
use super::place::Place;
use super::task;
use crate::agent::external::OWN;
use crate::agent::{CheckCommand, Selection};
use crate::frontend::lines::Progress;
use crate::host::Environment;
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
    let place = Place::new(environment, &args.place, &mut spec)?;
    let setup = place.setup(&spec, Selection { model, agent: None }, frontend)?;
    let run =
        RunSpec { task, first_agent, reviews_plan, is_from_shell: true, ..RunSpec::default() };
    let progress = |project| Progress::for_run(project, io::stdout().is_terminal());
    perform(setup, Op::Run(run), args.json, progress, keyboard).await
}
