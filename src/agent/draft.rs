//! Having a model or an external agent write one text, such as a commit message.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::external::{AgentProcess, ExternalAgent, Start};
use super::{BudgetTracker, Selection, request};
use crate::git::DraftRequest;
use crate::history::conversation::Spender;
use crate::model::{Capabilities, Model, Request};
use crate::process::Jobs;
use crate::protocol::Message;

/// A reply of this many bytes is stopped, and is no draft.
const MAX_DRAFT: usize = 32 << 10;

/// Writes drafts, for `/commit` as for `belay commit`, `belay pr` and `belay branch`. A draft is no
/// part of any conversation, but caps apply to it and its usage is recorded.
pub struct Drafter<'a> {
    pub selection: &'a Selection,
    pub budget: &'a BudgetTracker,
    /// Starts an external agent, in `folder`.
    pub jobs: &'a Jobs,
    pub folder: &'a Path,
}

impl Drafter<'_> {
    /// Returns a draft that is redacted, in the form that was asked for, and not empty.
    pub async fn write(&self, request: &DraftRequest) -> Result<String> {
        let reply = match &self.selection.agent {
            Some(agent) => self.ask_agent(agent, request).await?,
            None => {
                let model = self.selection.model.as_ref().context("no model is chosen")?;
                self.ask_model(model, request).await?
            }
        };
        let draft = request.tidy(&reply);
        ensure!(!draft.is_empty(), "the model wrote nothing");
        Ok(draft)
    }

    async fn ask_model(&self, model: &Model, request: &DraftRequest) -> Result<String> {
        let Capabilities { window, price, .. } = model.capabilities().await;
        self.budget.check_caps(Spender::Model(&model.endpoint().model, price)).await?;
        self.jobs.redactor().learn_keys(&model.endpoint().key);
        let messages = vec![Arc::new(Message::user(request.material_within(window)))];
        let request =
            Request { system: request.instructions.into(), messages, ..Request::default() };
        Ok(request::ask_aside(self.budget, model, request, MAX_DRAFT).await?.whole_text()?)
    }

    async fn ask_agent(&self, agent: &ExternalAgent, request: &DraftRequest) -> Result<String> {
        self.budget.check_caps(Spender::Agent(&agent.name)).await?;
        let start = Start { folder: self.folder.to_owned(), read_only: true, ..Start::default() };
        let (mut process, mut used) =
            (AgentProcess::start(agent.clone(), start, self.jobs)?, Vec::new());
        let reply = process.draft(request, MAX_DRAFT, &mut used).await;
        for usage in used {
            self.budget.charge_for_agent(agent, usage).await?;
        }
        Ok(reply?)
    }
}
