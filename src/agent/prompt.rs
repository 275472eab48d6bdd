//! Taking a prompt into the conversation, with its files.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Agent, instructions, replay};
use crate::history::conversation::Entry;
use crate::history::journal::Mark;
use crate::project::attachment::{self, Attachment, Content};
use crate::protocol::{Event, Failure, FailureKind, Image, Prompt};
use crate::tools::{Outcome, mentioned_files};
use crate::util::blocking;

/// A prompt whose files were read, and whose images fit any provider.
struct Checked {
    text: String,
    images: Vec<Image>,
    attachments: Vec<Attachment>,
}

impl Agent {
    pub(super) async fn open_turn(&mut self, prompt: Prompt) -> Result<()> {
        self.history.journal.check_place()?;
        self.history.reclaim(self.conversation.id())?;
        self.follow_unfinished_rewind().await?;
        self.follow_outside_rewind().await?;
        let prompt = self.check(prompt).await?;
        if self.conversation.system().is_none() {
            let (project, folders) =
                (self.history.project.clone(), self.desk.providers.folders.clone());
            let (skills, jobs) =
                (self.pipeline.services.skills.clone(), self.pipeline.jobs.clone());
            let system =
                blocking(move || instructions::system_prompt(&project, &jobs, &folders, &skills))
                    .await?;
            self.conversation.begin(&self.history.project, &prompt.text, system)?;
            let is_image = |attached: &Attachment| matches!(attached.content, Content::Image(_));
            let has_images = !prompt.images.is_empty() || prompt.attachments.iter().any(is_image);
            self.route(&prompt.text, has_images).await;
        }
        self.follow_model()?;
        self.enter(prompt, Some(self.history.journal.mark()?)).await?;
        // Only now does a new conversation have a turn with which to note its model.
        self.follow_model()
    }

    async fn check(&self, Prompt { text, images, attachments }: Prompt) -> Result<Checked> {
        let project = self.history.project.clone();
        self.pipeline.refresh_secrets().await;
        let checked = blocking(move || {
            let most = attachment::MAX_COUNT;
            ensure!(
                images.len() + attachments.len() <= most,
                "attach at most {most} files at once"
            );
            let images = images.iter().map(attachment::fit_pasted).collect::<Result<_>>()?;
            let attachments = attachments.iter().map(|path| Attachment::read(&project, path));
            Ok(Checked { text, images, attachments: attachments.collect::<Result<_>>()? })
        });
        let refuse = |error| Failure::permanent(FailureKind::InvalidRequest, format!("{error:#}"));
        Ok(checked.await.map_err(refuse)?)
    }

    /// Stores a prompt. With a `mark`, it starts a turn.
    async fn enter(&mut self, prompt: Checked, mark: Option<Mark>) -> Result<()> {
        let Checked { text, images, attachments } = prompt;
        self.conversation.append(Entry::Prompt { text: text.clone(), images, mark })?;
        self.note_turn();
        let has_secret = self.pipeline.services.redactor.has_secret(text.as_bytes());
        self.link.emit(Event::Prompt(text)).await;
        if has_secret {
            self.link.notice("Your message held a secret, which is hidden from the model.").await;
        }
        for attachment in attachments {
            let notice = replay::attached(&attachment);
            self.conversation.append(Entry::Attachment(attachment))?;
            self.link.emit(notice).await;
        }
        Ok(())
    }

    /// Enters what the user sent in mid-turn, and says whether there was anything.
    pub(super) async fn take_steering(&mut self) -> Result<bool> {
        let mut is_steered = false;
        for prompt in self.link.take_steering().await {
            let checked = async {
                self.admit(&prompt).await?;
                self.check(prompt.clone()).await
            };
            match checked.await {
                Ok(checked) => self.enter(checked, None).await?,
                Err(error) => {
                    self.link.notice(format!("{error:#}")).await;
                    self.link.emit(Event::PromptReturned(prompt)).await;
                    continue;
                }
            }
            self.read_mentions(prompt.text).await?;
            is_steered = true;
        }
        Ok(is_steered)
    }

    pub(super) async fn read_mentions(&mut self, prompt: String) -> Result<()> {
        let context = self.tool_context().await;
        if context.cancel.is_cancelled() {
            return Ok(());
        }
        let bare = self.desk.with().is_none() && !self.model.capabilities().await.tool_calling;
        for (path, read) in blocking(move || Ok(mentioned_files(&prompt, bare, &context))).await? {
            if !read.ok {
                self.link.notice(format!("{path} was not sent. {}", read.output)).await;
                continue;
            }
            let Outcome { output: content, seen, .. } = read;
            seen.iter().for_each(|seen| Arc::make_mut(&mut self.reads).learn(seen));
            self.conversation.append(Entry::Mention { path, content, seen })?;
        }
        Ok(())
    }
}
