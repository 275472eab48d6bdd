//! `belay run`: from flags and settings to the director's orders.

use anyhow::{Result, ensure};

use super::args::RunArgs;
use super::headless::{perform, read_task};
use super::launch::{Environment, FrontendKind, Launched, Workers};
use super::lines::Style;
use crate::agent::director::{self, Orders, PlanApproval, Source};
use crate::agent::external::OWN;
use crate::protocol::{Approval, Mode};
use crate::tools;

pub async fn run(environment: Environment, mut run: RunArgs, task: Option<String>) -> Result<u8> {
    let (control, settings) = (&mut run.control, &environment.settings);
    let mode = control.mode.replace(Mode::Agent).or(settings.mode).unwrap_or_default();
    let reviews_plan =
        std::mem::take(&mut control.plan) || (mode == Mode::Plan && !control.no_plan);
    let never_asks = control.yes || control.approval.or(settings.approval) == Some(Approval::Yolo);
    control.no_plan = true;
    let check = control.verify.take().or(settings.verify.clone());
    let roster = environment.roster();
    control.verify =
        check.or_else(|| tools::test_command(&environment.project, &roster.environment));
    let wrote = task.clone();
    let task = read_task(task, &run)?;
    let (model, first) = match environment.recalled(&run).await? {
        Some(Workers { model, with }) => (model, Some(with.map_or(OWN.to_owned(), |it| it.name))),
        None => {
            let first = run.worker.with.as_deref().or(environment.chosen_agent(&run.worker));
            (environment.model(&run.worker.model).await?, first.map(String::from))
        }
    };
    let mut ranking = roster.ranking(model.is_some());
    let asks_model = ranking.iter().any(|name| name == OWN);
    if let Some(first) = first.as_deref() {
        (first != OWN).then(|| roster.member(first)).transpose()?;
        ranking.retain(|name| name != first);
        ranking.insert(0, first.to_owned());
    }
    ensure!(
        !ranking.is_empty(),
        "there is no model and no agent to do the work. `belay providers` says why"
    );
    let usual = settings.with.as_ref();
    let is_named =
        |name: &String| roster.is_configured(name) || [first.as_ref(), usual].contains(&Some(name));
    let (named, installed) = ranking.into_iter().partition(is_named);

    // What is piped in beside a task is data, and no list in it is a plan.
    let wrote = task.clone().map(|whole| wrote.unwrap_or(whole));
    let as_json = run.json;
    let launch = |front| {
        let attachments = std::mem::take(&mut run.attach);
        let Launched { agent, history, mut notices } =
            environment.launch(Workers { model, with: None }, &run, front)?;
        if run.control.verify.is_none() {
            notices.push(
                "No test command was found, so nothing checks the steps. --verify names one."
                    .into(),
            );
        }
        let source = match (wrote, run.resumed()) {
            (None, Some(name)) => {
                Source::Resumed(history.store.find(name, history.project.root())?.id)
            }
            (wrote, _) => Source::New { asks_model, wrote: wrote.unwrap_or_default() },
        };
        let approval = match front {
            FrontendKind::Lines if reviews_plan => PlanApproval::Ask,
            _ if reviews_plan && !never_asks => PlanApproval::NobodyToAsk,
            _ => PlanApproval::Unneeded,
        };
        let mode = if mode == Mode::Ask { mode } else { Mode::Agent };
        let orders = Orders {
            named,
            installed,
            is_attended: front == FrontendKind::Lines,
            source,
            approval,
            mode,
            attachments,
        };
        Ok(Launched { agent: director::direct(agent, history.clone(), orders)?, history, notices })
    };
    perform(launch, task, as_json, Style { streams: false, sums_up: false }).await
}
