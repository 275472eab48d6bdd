//! The models that each external agent offers, for `/model`.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use super::{AgentProcess, ExternalAgent, Start};
use crate::protocol::ModelOption;
use crate::tools::Services;

/// How many models are named in the error for a wrong name.
const MAX_NAMED: usize = 12;

/// Asks agents for their models, and remembers the answers. The question goes to a process of its
/// own, so it can be asked in mid-turn.
#[derive(Debug)]
pub struct ModelCatalog {
    services: Services,
    /// The models by the agent's name, which includes its account.
    known: Mutex<HashMap<String, Vec<ModelOption>>>,
}

impl ModelCatalog {
    pub fn new(services: Services) -> Self {
        Self { services, known: Mutex::default() }
    }

    /// Keeps the `models` that `agent` has listed.
    pub fn remember(&self, agent: &ExternalAgent, models: Vec<ModelOption>) {
        self.known.lock().insert(agent.name.clone(), models);
    }

    /// The models of `agent`. Fails if it offers none.
    pub async fn list(&self, agent: &ExternalAgent) -> Result<Vec<ModelOption>> {
        let known = self.known.lock().get(&agent.name).cloned();
        match known.filter(|models| !models.is_empty()) {
            Some(models) => Ok(models),
            None => self.ask(agent, None).await,
        }
    }

    /// Fails unless `agent` has a model of this `name`.
    pub async fn check(&self, agent: &ExternalAgent, name: &str) -> Result<()> {
        let has = |models: &Vec<ModelOption>| models.iter().any(|model| model.name == name);
        if self.known.lock().get(&agent.name).is_some_and(has) {
            return Ok(());
        }
        let models = self.ask(agent, Some(name)).await?;
        if has(&models) {
            return Ok(());
        }
        let names = Vec::from_iter(models.iter().take(MAX_NAMED).map(|it| it.name.as_str()));
        let more = if models.len() > MAX_NAMED { ", and more that /model lists" } else { "" };
        bail!("{} offers no model `{name}`. It has {}{more}", agent.name, names.join(", "))
    }

    async fn ask(&self, agent: &ExternalAgent, wanted: Option<&str>) -> Result<Vec<ModelOption>> {
        let Services { project, jobs, redactor, .. } = &self.services;
        redactor.learn_keys(&agent.key);
        let start = Start { folder: project.cwd().to_owned(), ..Start::default() };
        let models = AgentProcess::start(agent.clone(), start, jobs)?.list_models(wanted).await?;
        ensure!(
            !models.is_empty(),
            "{} does not let Belay choose its model. Set that in its own settings",
            agent.name
        );
        self.remember(agent, models.clone());
        Ok(models)
    }
}
