//! What the user can ask at any time, also in mid-turn: for another model, or for a report.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::context::Breakdown;
use super::{Agent, Crew};
use crate::config::Endpoint;
use crate::delegate::Member;
use crate::link::Link;
use crate::model::{self, Model, Providers};
use crate::protocol::{Effort, Event, Op};
use crate::rewind::History;
use crate::session::Entry;
use crate::tools::Registry;

pub struct Desk {
    pub providers: Providers,
    pub crew: Mutex<Crew>,
    /// The model for the next request.
    pub model: watch::Sender<Model>,
    /// Whether that is no longer the one that flags and settings chose.
    switched: Mutex<bool>,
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
        let (model, switched, context) =
            (watch::Sender::new(model), false.into(), Mutex::default());
        Self { providers, crew: crew.into(), model, switched, context, history, registry, link }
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
                self.switch(self.providers.resolve(self.current().endpoint(), &name)).await
            }
            Op::SetEffort(effort) => self.set_effort(effort).await,
            Op::ListModels => _ = tokio::spawn(async move { desk.list_models().await }),
            Op::Report(topic) => _ = tokio::spawn(async move { desk.report(topic).await }),
            Op::RestartServers => {
                let text = self.registry.offer().services.mcp.restart();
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
    pub fn with(&self) -> Option<Member> {
        self.crew.lock().with.clone()
    }

    pub async fn announce_model(&self) {
        let label = self.with().map_or_else(|| self.current().endpoint().label(), |it| it.name);
        self.link.emit(Event::Model(label)).await;
    }

    async fn switch(&self, model: Result<Model>) {
        match model {
            Ok(model) => {
                *self.switched.lock() = true;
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
        let Endpoint { profile, model, key, .. } = self.model.endpoint();
        self.pipeline.secrets.include(key.as_ref());
        let is_news = match self.conversation.model() {
            Some(noted) => noted != (profile.as_str(), model.as_str()),
            None => *self.desk.switched.lock(),
        };
        if is_news && self.desk.with().is_none() && self.conversation.turn().is_some() {
            self.conversation
                .append(Entry::Model { profile: profile.clone(), model: model.clone() })?;
        }
        Ok(())
    }

    /// Goes on with a resumed conversation's own model, unless flags say otherwise.
    pub(super) async fn restore_model(&mut self) {
        let Some((profile, model)) = self.conversation.model() else { return };
        let (current, choice) = (self.desk.current(), &self.desk.providers.choice);
        let is_elsewhere = profile != current.endpoint().profile;
        let names_server = choice.provider.is_some() || choice.base_url.is_some();
        if choice.model.is_some() || (is_elsewhere && names_server) {
            return;
        }
        let providers = &self.desk.providers;
        let name = providers.settings.profile(profile).map(|_| format!("{model}@{profile}"));
        let restored = name.and_then(|name| providers.resolve(current.endpoint(), &name));
        // A new conversation is routed afresh.
        let pinned = current.endpoint().pinned || is_elsewhere;
        let restored =
            restored.and_then(|m| Ok(m.at(Endpoint { pinned, ..m.endpoint().clone() })?));
        self.desk.crew.lock().has_model |= restored.is_ok();
        self.desk.switch(restored).await;
        self.model = self.desk.current();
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
