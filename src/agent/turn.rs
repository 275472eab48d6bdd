//! One turn: ask the model, run its calls, and go round until it is done.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::progress::{Progress, Verdict};
use super::request::Response;
use super::{Agent, instructions, retell};
use crate::attachment::{self, Attachment, Content};
use crate::journal::{Mark, Origin};
use crate::model::{ASSUMED_WINDOW, Completion, Stop};
use crate::protocol::{
    Done, DoneReason, Event, Failure, FailureKind, Image, Mode, Prompt, Reply, ToolCall, ToolResult,
};
use crate::session::Entry;
use crate::tools::{Context, Outcome, Signal, blocking, mentioned_files};

/// A prompt whose files were read, and whose images fit any provider.
struct Checked {
    text: String,
    images: Vec<Image>,
    attachments: Vec<Attachment>,
}

impl Agent {
    pub(super) async fn turn(&mut self, prompt: Prompt) -> Result<Done> {
        let opened = async {
            self.admit(&prompt).await?;
            self.open_turn(prompt.clone()).await
        };
        if let Err(error) = opened.await {
            self.link.emit(Event::Returned(prompt)).await;
            return Err(error);
        }
        self.turn_opened(&prompt).await?;
        let with = self.desk.with();
        if with.is_none() {
            self.offer_servers().await?;
        }
        self.read_mentions(prompt.text).await?;
        self.spending.start_clock();
        let done = match with {
            Some(member) => self.converse_with(member).await,
            None => self.converse().await,
        };
        self.spending.stop_clock();
        let saved = self.save_budget();
        done.and_then(|done| saved.map(|()| done))
    }

    async fn converse(&mut self) -> Result<Done> {
        let (mut progress, mut overflows) = (Progress::default(), 0);
        loop {
            if self.follow_outside_rewind().await? || self.link.is_cancelled() {
                return Ok(Done::because(DoneReason::Interrupted));
            }
            self.follow_model()?;
            if let Some(reason) = self.exhaustion().await? {
                self.link.notice(reason).await;
                return Ok(Done::because(DoneReason::Budget));
            }
            self.catch_up(&mut progress).await?;
            // What recovery has left is the server's to judge.
            if overflows == 0 {
                self.make_room().await?;
                if self.is_spent()? {
                    continue;
                }
            }
            let response = self.request().await?;
            overflows = if matches!(response, Response::Overflow(_)) { overflows + 1 } else { 0 };
            let answer = match response {
                Response::Overflow(failure) => {
                    self.recover(failure, overflows).await?;
                    None
                }
                Response::Complete(completion) => self.act(*completion, &mut progress).await?,
                Response::Interrupted => None,
                Response::Rambling => {
                    progress.observe_rambling();
                    None
                }
            };
            if let Some(answer) = answer.filter(|_| !self.link.is_steered())
                && let Some(answer) = self.believe(answer, &mut progress).await
                && let Some(done) = self.conclude(answer).await?
            {
                return Ok(done);
            }
            match progress.verdict() {
                Verdict::Fine => {}
                Verdict::Nudge(advice) => {
                    self.link.notice("The model is repeating itself, and was told so.").await;
                    self.link.note(advice.to_owned());
                }
                Verdict::Stuck(why) => {
                    return Err(Failure::permanent(FailureKind::NoProgress, why).into());
                }
            }
        }
    }

    /// A model without tool calling often tells of work that it has not done. So where it would end
    /// a turn that changed nothing, it is told so, once.
    async fn believe(&self, answer: String, progress: &mut Progress) -> Option<String> {
        let is_weak = !self.model.capabilities().await.tool_calling;
        if !is_weak || self.link.mode() != Mode::Agent || !progress.take_idleness() {
            // What it adds without working further is only its reply to Belay.
            return Some(progress.doubted.take().unwrap_or(answer));
        }
        progress.doubted = Some(answer);
        self.link.notice("No file has changed, so the model is asked whether it is done.").await;
        let advice = "No file has been changed. If the request needs a change, make it now with a \
                      tool. If it needs none, give your answer again.";
        self.link.note(advice.to_owned());
        None
    }

    async fn open_turn(&mut self, prompt: Prompt) -> Result<()> {
        self.follow_outside_rewind().await?;
        let prompt = self.check(prompt).await?;
        if self.conversation.system().is_none() {
            let (project, folders) =
                (self.history.project.clone(), self.desk.providers.folders.clone());
            let skills = self.pipeline.services.skills.clone();
            let system =
                blocking(move || instructions::system_prompt(&project, &folders, &skills)).await?;
            self.conversation.begin(&prompt.text, self.pipeline.secrets.redact(system))?;
            let is_image = |attached: &Attachment| matches!(attached.content, Content::Image(_));
            let has_images = !prompt.images.is_empty() || prompt.attachments.iter().any(is_image);
            self.route(&prompt.text, has_images).await;
        }
        self.follow_model()?;
        self.enter(prompt, Some(self.history.journal.mark()?)).await
    }

    async fn check(&self, Prompt { text, images, attachments }: Prompt) -> Result<Checked> {
        let project = self.history.project.clone();
        let text = self.pipeline.secrets.redact(text);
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
        self.link.emit(Event::Prompt(text)).await;
        for mut attachment in attachments {
            if let Content::Text(text) = &mut attachment.content {
                *text = self.pipeline.secrets.redact(std::mem::take(text));
            }
            let notice = retell::attached(&attachment);
            self.conversation.append(Entry::Attachment(attachment))?;
            self.link.emit(notice).await;
        }
        Ok(())
    }

    /// Puts what happened since the last request before the model.
    pub(super) async fn catch_up(&mut self, progress: &mut Progress) -> Result<()> {
        for text in self.link.take_notes() {
            self.conversation.append(Entry::Note { text: self.pipeline.secrets.redact(text) })?;
        }
        for prompt in self.link.take_steering().await {
            let checked = async {
                self.admit(&prompt).await?;
                self.check(prompt.clone()).await
            };
            match checked.await {
                Ok(checked) => self.enter(checked, None).await?,
                Err(error) => {
                    self.link.notice(format!("{error:#}")).await;
                    self.link.emit(Event::Returned(prompt)).await;
                    continue;
                }
            }
            self.read_mentions(prompt.text).await?;
            *progress = Progress::default();
        }
        self.read_nested_instructions()?;
        let mode = self.link.mode();
        if mode != self.conversation.announced_mode() {
            self.conversation.append(Entry::Mode { mode })?;
        }
        if mode == Mode::Agent && !self.pipeline.coverage.initialized() {
            // The first snapshot is taken while the model thinks.
            let pipeline = self.pipeline.clone();
            tokio::spawn(async move { _ = pipeline.warm().await });
        }
        Ok(())
    }

    /// Runs a reply's calls in order. Gives the final answer, if this reply holds it.
    async fn act(
        &mut self,
        completion: Completion,
        progress: &mut Progress,
    ) -> Result<Option<String>> {
        let Completion { reply: Reply { text, calls, .. }, stop, cut_call, .. } = completion;
        let titles: Vec<_> = calls.iter().map(|call| self.pipeline.registry.title(call)).collect();
        for (call, title) in calls.iter().cloned().zip(titles.clone()) {
            self.link.emit(Event::ToolCall { call, title }).await;
        }
        let (mut answer, mut all_ok, mut images) = (None, true, Vec::new());
        let mut scouts = Vec::new();
        for (call, title) in calls.iter().zip(titles) {
            if self.conversation.was_rewound()? {
                self.link.cancellation().cancel();
            }
            let context = self.tool_context().await;
            let budget = context.budget;
            let mut outcome = self.pipeline.call(call, context, self.origin(title)).await;
            if !matches!(outcome.signal, Some(Signal::Finish { .. })) {
                progress.doubted = None;
            }
            match outcome.signal.take() {
                Some(Signal::Plan(items)) => outcome = self.set_plan(items, outcome).await?,
                Some(Signal::Scout(task)) => {
                    scouts.push((call, task));
                    continue;
                }
                Some(Signal::Delegate { agent, task }) => {
                    let done = self.delegate(agent, task, budget).await;
                    outcome = done.unwrap_or_else(|error| Outcome::error(&error));
                    outcome = outcome.redacted(&self.pipeline.secrets);
                }
                Some(Signal::Finish { answer: summary }) if all_ok => answer = Some(summary),
                Some(Signal::Finish { .. }) => {
                    outcome = Outcome::failed("Not finished: an earlier call failed.", "too early");
                }
                None => {}
            }
            all_ok &= outcome.ok;
            progress.has_worked |= !outcome.changes.is_empty();
            images.append(&mut outcome.images);
            progress.observe(call, &outcome.output);
            self.record(call, outcome).await?;
        }

        if !scouts.is_empty() {
            let (calls, tasks): (Vec<_>, _) = scouts.into_iter().unzip();
            for (call, outcome) in calls.into_iter().zip(self.scout(tasks).await) {
                progress.observe(call, &outcome.output);
                self.record(call, outcome).await?;
            }
            // It has not heard what they found.
            answer = None;
        }
        self.show_pictures(images).await?;
        if let Some(name) = cut_call {
            self.link
                .notice(format!("The output limit cut off a call of {name}, so it was not run."))
                .await;
            self.link.note(format!(
                "Your call of {name} was cut off by the output limit, and was not run. Do the work \
                 in smaller calls."
            ));
            progress.observe_cut_call();
            return Ok(None);
        }
        if stop == Stop::Length && calls.is_empty() {
            self.link.notice("The answer was cut off by the model's output limit.").await;
        }
        if let Some(summary) = answer.as_ref().filter(|&summary| summary.trim() != text.trim()) {
            let separator = if text.trim().is_empty() { "" } else { "\n\n" };
            self.conversation.append(Entry::Answer { text: format!("{separator}{summary}") })?;
            self.link.emit(Event::Text(format!("{separator}{summary}"))).await;
        }
        let answer = match answer {
            Some(summary) if summary.trim().is_empty() => text,
            Some(summary) => summary,
            None if calls.is_empty() => text,
            None => return Ok(None),
        };
        Ok((!self.offer_plan_in(&answer).await?).then_some(answer))
    }

    pub(super) async fn tool_context(&self) -> Context {
        let cancel = self.link.cancellation();
        let window = match self.desk.with() {
            Some(_) => ASSUMED_WINDOW,
            None => self.window().await.unwrap_or_default(),
        };
        Context {
            project: self.history.project.clone(),
            knowledge: self.knowledge.clone(),
            jobs: self.pipeline.jobs.clone(),
            services: self.pipeline.services.clone(),
            viewing: self.link.viewing(),
            // About a quarter of the window, at four bytes a token.
            budget: (window as usize).clamp(2 << 10, 100 << 10),
            cancel,
        }
    }

    async fn read_mentions(&mut self, prompt: String) -> Result<()> {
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
            let Outcome { output: content, seen, .. } = read.redacted(&self.pipeline.secrets);
            seen.iter().for_each(|seen| Arc::make_mut(&mut self.knowledge).learn(seen));
            self.conversation.append(Entry::Mention { path, content, seen })?;
        }
        Ok(())
    }

    pub(super) fn origin(&self, label: String) -> Origin {
        let turn = self.conversation.turn().unwrap_or_default();
        Origin { conversation: self.conversation.id().to_owned(), turn, label }
    }

    async fn record(&mut self, call: &ToolCall, outcome: Outcome) -> Result<()> {
        let Outcome { ok, output, summary, truncated, seen, changes, .. } = outcome;
        seen.iter().for_each(|seen| Arc::make_mut(&mut self.knowledge).learn(seen));
        let result = ToolResult { id: call.id.clone(), ok, output, truncated };
        let changed = changes.iter().map(|change| self.history.project.display(&change.path));
        let (stored, changed) = (result.clone(), changed.take(100).collect());
        let saved = self.conversation.append(Entry::Result {
            result: stored,
            summary: summary.clone(),
            seen,
            changed,
        });
        for change in changes {
            self.link.emit(Event::FileChange(change)).await;
        }
        self.link.emit(Event::ToolResult { result, summary }).await;
        saved.map(drop)
    }
}
