//! What the user can ask at any time, also in mid-turn: for another model, or for a report.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::context::Breakdown;
use super::external::ExternalAgent;
use super::{Agent, Crew};
use crate::config::{Endpoint, ModelChoice, Recipient};
use crate::history::conversation::Entry;
use crate::history::rewind::History;
use crate::model::{self, Model, Providers};
use crate::pipeline::link::Link;
use crate::protocol::{Effort, Event, Op};
use crate::tools::Registry;
use crate::util::blocking;

pub struct Desk {
    pub providers: Providers,
    pub crew: Mutex<Crew>,
    /// The model for the next request.
    pub model: watch::Sender<Model>,
    /// Whether the user has chosen a model or an agent since the start.
    has_chosen: Mutex<bool>,
    pub context: Mutex<Breakdown>,
    pub history: History,
    pub registry: Registry,
    pub link: Link,
}

impl Desk {
    pub fn new(
        model: Model,
        providers: Providers,
        crew: Crew,
        history: History,
        registry: Registry,
        link: Link,
    ) -> Self {
        let (model, has_chosen, context) =
            (watch::Sender::new(model), false.into(), Mutex::default());
        Self { providers, crew: crew.into(), model, has_chosen, context, history, registry, link }
    }

    /// Sees to an op of its own kind, and gives any other back. None of these ends in `Done`.
    pub async fn attend(self: &Arc<Self>, op: Op) -> Option<Op> {
        let desk = self.clone();
        match op {
            Op::SetModel(_) | Op::SetEffort(_) | Op::ListModels if self.with().is_some() => {
                let notice = "Another agent is at work, with a model of its own. `/with belay` goes back to Belay's.";
                self.link.notice(notice).await;
                if op == Op::ListModels {
                    self.link.emit(Event::Models(Vec::new())).await;
                }
            }
            Op::SetModel(name) => {
                let model = self.providers.resolve(self.current().endpoint(), &name);
                model.iter().for_each(|_| self.note_own_choice());
                self.switch(model).await
            }
            Op::SetEffort(effort) => self.set_effort(effort).await,
            Op::ListModels => _ = tokio::spawn(async move { desk.list_models().await }),
            Op::Report(topic) => _ = tokio::spawn(async move { desk.report(topic).await }),
            Op::RestartServers => {
                let text = self.registry.env().services.mcp.restart();
                self.link.emit(Event::Report { title: "MCP servers".to_owned(), text }).await;
            }
            other => return Some(other),
        }
        None
    }

    pub fn current(&self) -> Model {
        self.model.borrow().clone()
    }

    /// The other agent that takes the next turn.
    pub fn with(&self) -> Option<ExternalAgent> {
        self.crew.lock().with.clone()
    }

    pub fn note_own_choice(&self) {
        *self.has_chosen.lock() = true;
    }

    pub fn has_chosen(&self) -> bool {
        *self.has_chosen.lock()
    }

    /// Where the next request goes.
    fn recipient(&self) -> Recipient {
        let Crew { with, has_model, .. } = self.crew.lock().clone();
        let own = has_model.then(|| self.providers.recipient(self.current().endpoint()));
        Recipient {
            agent_model: with.as_ref().and_then(|member| member.settings.model.clone()),
            agent: with.map(|member| member.name),
            is_own_choice: self.has_chosen() || self.providers.choice.is_by_flag(),
            ..own.unwrap_or_default()
        }
    }

    pub async fn announce_model(&self) {
        let label = self.with().map_or_else(|| self.current().endpoint().label(), |it| it.name);
        self.link.emit(Event::Model(label)).await;
    }

    async fn switch(&self, model: Result<Model>) {
        match model {
            Ok(model) => {
                self.model.send_replace(model);
                self.announce_model().await;
            }
            Err(error) => self.link.notice(format!("The model stays as it is: {error:#}")).await,
        }
    }

    async fn set_effort(&self, effort: Effort) {
        let endpoint = Endpoint { effort, ..self.current().endpoint().clone() };
        self.switch(self.current().at(endpoint).map_err(Into::into)).await;
    }

    pub fn show_context(&self, parts: Breakdown) {
        *self.context.lock() = parts;
    }

    async fn list_models(&self) {
        let (options, problems) = self.providers.options(&self.current()).await;
        for problem in problems {
            self.link.notice(problem).await;
        }
        self.link.emit(Event::Models(options)).await;
    }
}

impl Agent {
    /// Takes up the model that was last asked for, and notes a change in the conversation.
    pub(super) fn follow_model(&mut self) -> Result<()> {
        self.model = self.desk.current();
        self.pipeline.services.redactor.learn_keys(&self.model.endpoint().key);
        let now = self.desk.recipient();
        let is_noted = self.conversation.recipient().is_some_and(|noted| noted.is_same_as(&now));
        if !is_noted && self.conversation.turn().is_some() {
            self.conversation.append(Entry::Model(now))?;
        }
        Ok(())
    }

    /// Takes up the model or the agent to which the conversation `id` was last sent. If that cannot
    /// be used, nothing changes.
    pub(super) async fn recall_recipient(&mut self, id: &str) -> Result<()> {
        let Some(stored) = self.history.store.recipient(id)? else { return Ok(()) };
        let (desk, current) = (self.desk.clone(), self.desk.current());
        if stored.is_same_as(&desk.recipient()) {
            return Ok(());
        }
        let roster = desk.crew.lock().roster.clone();
        let (model, with) = blocking(move || {
            let with = roster.recall(&stored)?;
            let endpoint = desk.providers.recall(&stored, &ModelChoice::default());
            // Beside another agent, the model is only for later.
            let endpoint = if with.is_some() { endpoint.unwrap_or_default() } else { endpoint? };
            let effort = current.endpoint().effort;
            Ok((endpoint.map(|it| current.at(Endpoint { effort, ..it })).transpose()?, with))
        })
        .await?;
        {
            let mut crew = self.desk.crew.lock();
            (crew.with, crew.has_model) = (with, crew.has_model || model.is_some());
        }
        self.desk.switch(Ok(model.unwrap_or_else(|| self.desk.current()))).await;
        self.model = self.desk.current();
        Ok(())
    }

    /// Chooses a role for a conversation's first task, unless a model is pinned.
    pub(super) async fn route(&mut self, task: &str, has_images: bool) {
        let (current, role) = (self.desk.current(), model::route(task, has_images));
        let routed = model::in_role(current.endpoint(), role).filter(|routed| !routed.pinned);
        let Some(routed) = routed.filter(|_| self.desk.with().is_none()) else { return };
        let (model, role) = (&routed.model, role.name());
        self.link
            .notice(format!("Using {model}, in the role {role}. -m or /model picks another."))
            .await;
        self.desk.switch(current.at(routed).map_err(Into::into)).await;
    }
}
