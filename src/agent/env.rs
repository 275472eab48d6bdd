//! What all of an agent's work shares.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::command::Allowance;
use super::context::Breakdown;
use super::output_schema::OutputSchema;
use super::selection::Selector;
use super::{BudgetTracker, CheckOptions, Children};
use crate::config::Inventory;
use crate::history::conversation::Conversation;
use crate::history::journal::Origin;
use crate::history::rewind::History;
use crate::history::worktree::Worktree;
use crate::model::{ASSUMED_WINDOW, Capabilities, Model};
use crate::pipeline::{EventSink, Interrupts, Pipeline, User};
use crate::project::Project;
use crate::protocol::{Event, Failure, ToolSpec};
use crate::tools::{Context, Registry, Services, Toolset};

/// The surroundings in which a turn runs. Nothing needs a mutable `Env`, so ops can be handled while
/// work is using it.
///
/// A subagent and the director's steps each run in a clone with a few fields changed.
#[derive(Debug, Clone)]
pub struct Env {
    /// The id of the agent's conversation.
    pub conversation: Arc<str>,
    /// The conversation's title, once it has a prompt or a name.
    pub title: Arc<Mutex<Option<String>>>,
    pub history: History,
    pub services: Services,
    pub registry: Registry,
    pub pipeline: Pipeline,
    pub user: User,
    pub selector: Selector,
    pub budget: BudgetTracker,
    pub options: TurnOptions,
    /// See [`Setup::replays_all`](super::Setup::replays_all).
    pub replays_all: bool,
    /// The worktree that the project is, if Belay has made it.
    pub worktree: Option<Worktree>,
    pub children: Children,
    /// What stops each attempt of the race under way.
    pub attempts: Arc<Mutex<Vec<Interrupts>>>,
    /// The latest measurement of the window, kept so that `/context` can answer in mid-turn.
    pub context: Arc<Mutex<Breakdown>>,
    /// What came of the latest reading of the instruction files.
    pub instructions: Arc<Mutex<Inventory>>,
    /// What the commands of the work under way allow.
    pub allowances: Arc<Mutex<Vec<Allowance>>>,
}

/// How turns are run.
#[derive(Debug, Clone, Default)]
pub struct TurnOptions {
    pub check: CheckOptions,
    /// What the answer must fit.
    pub output_schema: Option<Arc<OutputSchema>>,
    /// Whether a complex task starts in plan mode.
    pub plans_complex_tasks: bool,
    /// Whether a rate limit fails the turn at once, because another agent can take over.
    pub fails_on_rate_limit: bool,
    /// The model that a command or a subagent has asked for, in place of the selected one.
    pub model: Option<Model>,
    /// How many requests a subagent may make, if not the usual number.
    pub max_requests: Option<usize>,
}

impl Env {
    pub fn project(&self) -> &Arc<Project> {
        &self.history.project
    }

    /// The model that takes this turn, unless an external agent does.
    pub fn model(&self) -> Result<Model, Failure> {
        self.options.model.clone().map_or_else(|| self.selector.model(), Ok)
    }

    /// The same surroundings for a subagent, which has this `user`, and a window of its own.
    pub fn for_subagent(&self, user: User) -> Self {
        Self {
            pipeline: self.pipeline.for_user(user.clone()),
            budget: self.budget.clone().reporting_to(user.events.clone()),
            instructions: Arc::new(self.instructions.lock().clone().into()),
            context: Default::default(),
            user,
            ..self.clone()
        }
    }

    pub fn events(&self) -> &EventSink {
        &self.user.events
    }

    pub async fn emit(&self, event: Event) {
        self.events().emit(event).await;
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.events().notice(text).await;
    }

    /// Makes a title of `words`, and tells front ends. A conversation that has not begun is stored
    /// under that title when it does.
    pub async fn rename(&self, words: &str) -> Result<()> {
        self.services.redactor.refresh_async().await;
        let title = Conversation::title_from(words, &self.services.redactor);
        let (id, stored) = (self.conversation.clone(), title.clone());
        self.history.store.call(move |store| store.rename(&id, &stored)).await?;
        *self.title.lock() = Some(title.clone());
        self.emit(Event::Title(title)).await;
        Ok(())
    }

    /// Tells front ends of the stored title, if a rewind has changed it.
    pub async fn reload_title(&self) -> Result<()> {
        let id = self.conversation.clone();
        let stored = self.history.store.call(move |store| store.summary(&id)).await?;
        if let Some(title) = stored.map(|summary| summary.title)
            && self.title.lock().replace(title.clone()).as_ref() != Some(&title)
        {
            self.emit(Event::Title(title)).await;
        }
        Ok(())
    }

    /// The origin of a step that is taken outside any turn of the conversation.
    pub fn origin_outside_turns(&self, label: &str) -> Origin {
        Origin::new(&*self.conversation, 0, label)
    }

    pub fn is_cancelled(&self) -> bool {
        self.user.interrupts.is_cancelled()
    }

    /// What `model` can do. `None` if the user stops the work while the server is being asked.
    pub async fn capabilities(&self, model: &Model) -> Option<Capabilities> {
        self.user.interrupts.unless_cancelled(model.capabilities()).await
    }

    /// The size of `model`'s window in tokens, from [`Self::capabilities`].
    pub async fn window(&self, model: &Model) -> Option<u64> {
        Some(self.capabilities(model).await?.window)
    }

    /// The built-in tools that a model with these `capabilities` is offered, if those are known.
    pub fn tools(&self, capabilities: Option<&Capabilities>) -> Arc<[ToolSpec]> {
        self.registry.specs(Toolset::choose(self.services.choice, capabilities))
    }

    /// What a tool is given for a call by `model`, or for a read on behalf of an external agent.
    pub async fn tool_context(
        &self,
        conversation: &Conversation,
        model: Option<&Model>,
    ) -> Context {
        let window = match model {
            Some(model) => self.window(model).await.unwrap_or_default(),
            None => ASSUMED_WINDOW,
        };
        Context {
            project: self.project().clone(),
            reads: conversation.reads(),
            pending: Arc::default(),
            jobs: self.services.jobs.clone(),
            services: self.services.clone(),
            tools: self.registry.specs(Toolset::Full),
            model: model.cloned(),
            viewing: self.user.inbox.viewing(),
            // A byte for each token of the window is about a quarter of it.
            budget: (window as usize).clamp(2 << 10, 100 << 10),
            cancel: self.user.interrupts.token(),
        }
    }
}
