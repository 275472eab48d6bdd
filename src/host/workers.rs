//! Working out who does the work at the start, from flags, settings and a resumed conversation.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{Environment, UsageError};
use crate::agent::Selection;
use crate::agent::external::{ExternalAgent, OWN};
use crate::config::{Endpoint, ModelChoice};
use crate::model::Model;
use crate::protocol::{Chosen, Recipient};
use crate::util::text;

/// The error when nothing chooses a model or an agent.
pub const NO_MODEL: &str = "no model is chosen. Run `belay` once to set one up, or pass --provider \
    and --model, or --with AGENT";

/// What flags, and the variables that stand for them, say about who does the work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerChoice {
    pub model: ModelChoice,
    /// The name of an agent, from `--with`.
    pub with: Option<String>,
    /// Who takes over from an open conversation, as after `/new`. The flags were given for that one, so
    /// this goes before them.
    pub inherited: Option<Chosen>,
}

impl WorkerChoice {
    /// The agent that is named by this choice, or else by the settings. A flag for a provider goes
    /// before the setting `with`.
    pub fn agent_name<'a>(&'a self, environment: &'a Environment) -> Option<&'a str> {
        let usual = environment.settings.with.as_deref().filter(|_| !self.names_server());
        self.with.as_deref().or(usual)
    }

    /// Whether this choice or the settings name a provider or another agent.
    pub fn names_somebody(&self, environment: &Environment) -> bool {
        self.agent_name(environment).is_some_and(|name| name != OWN)
            || environment.settings.chosen_provider(&self.model).is_some()
    }

    fn names_server(&self) -> bool {
        self.model.provider.is_some() || self.model.base_url.is_some()
    }

    /// Belay's own model, if this choice or the settings name one. A server may be asked for its models.
    pub async fn own_model(&self, environment: &Environment) -> Result<Option<Model>> {
        let Some(endpoint) = environment.providers(self.model.clone()).first()? else {
            return Ok(None);
        };
        model_at(endpoint).await.map(Some)
    }

    /// Who does the work, if anything chooses somebody. A conversation that is `resumed` goes where it
    /// went before.
    pub async fn resolve(
        &self,
        environment: &Environment,
        resumed: Option<&str>,
    ) -> Result<Option<Selection>> {
        if let Some(recalled) = self.recall(environment, resumed).await? {
            return Ok(Some(recalled));
        }
        let Some(name) = self.agent_name(environment).filter(|&name| name != OWN) else {
            return Ok(self.own_model(environment).await?.map(Selection::from));
        };
        // Beside `--with`, `--model` names the agent's model, unless a provider is named too.
        let (mut agent, mut own) = (environment.agents().get(name)?, self.model.clone());
        if !self.names_server() {
            agent.settings.model = own.model.take().or(agent.settings.model);
        }
        let model = model_for_later(environment.providers(own).first());
        Ok(Some(Selection { model, agent: Some(agent) }))
    }

    /// The model or agent to which the `resumed` conversation was last sent, as far as flags name no
    /// other. `None` if nothing is resumed, or the conversation has no record of that.
    pub async fn recall(
        &self,
        environment: &Environment,
        resumed: Option<&str>,
    ) -> Result<Option<Selection>> {
        if let Some(Chosen { recipient: inherited, .. }) = &self.inherited {
            let agent = environment.agents().recall(inherited)?;
            return self
                .beside(agent, environment, inherited, &ModelChoice::default())
                .await
                .map(Some);
        }
        let Some(name) = resumed else { return Ok(None) };
        let store = environment.history(None, resumed)?.store;
        let id = store.find(name, environment.project.root())?.id;
        let Some(stored) = store.recipient(&id)? else { return Ok(None) };

        // A variable is only a default, so it does not override what the user once chose for this
        // conversation. A flag does.
        let is_by_flag = self.model.is_by_flag();
        let applies = is_by_flag || !stored.is_own_choice;
        let mut given = if applies { self.model.clone() } else { ModelChoice::default() };
        let mut agent = match self.with.as_deref() {
            Some(name) if Some(name) != stored.agent.as_deref() => {
                (name != OWN).then(|| environment.agents().get(name)).transpose()?
            }
            None if is_by_flag && self.names_server() => None,
            _ => environment.agents().recall(&stored)?,
        };
        if let Some(agent) = agent.as_mut().filter(|_| !self.names_server()) {
            agent.settings.model = given.model.take().or(agent.settings.model.take());
        }
        self.beside(agent, environment, &stored, &given).await.map(Some)
    }

    /// Selects `agent`, and the model of `stored` as far as `given` names no other.
    async fn beside(
        &self,
        agent: Option<ExternalAgent>,
        environment: &Environment,
        stored: &Recipient,
        given: &ModelChoice,
    ) -> Result<Selection> {
        let endpoint = environment.providers(self.model.clone()).recall(stored, given);
        let model = match &agent {
            Some(_) => model_for_later(endpoint),
            None => Some(model_at(endpoint?.context(NO_MODEL)?).await?),
        };
        Ok(Selection { model, agent })
    }
}

async fn model_at(mut endpoint: Endpoint) -> Result<Model> {
    if endpoint.model.is_empty() {
        endpoint.model = implied_model(&endpoint).await?;
    }
    Ok(Model::new(endpoint)?)
}

/// The model that is kept beside an external agent. No server is contacted about it, and an unusable
/// one is no error.
fn model_for_later(endpoint: Result<Option<Endpoint>>) -> Option<Model> {
    Model::new(endpoint.ok()?.filter(|endpoint| !endpoint.model.is_empty())?).ok()
}

/// The model to use when none is named: the only one that the server has.
pub async fn implied_model(endpoint: &Endpoint) -> Result<String> {
    let models = Model::new(endpoint.clone())?.list().await?;
    let ids = Vec::from_iter(models.into_iter().map(|model| model.id));
    let problem = match &ids[..] {
        [only] => return Ok(only.clone()),
        [] => "no model is named, and the server lists none: pass --model".to_owned(),
        _ => format!("pass --model with one of: {}", text::one_line(&ids.join(", "), 400)),
    };
    bail!(UsageError(problem))
}
