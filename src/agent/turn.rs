//! One turn: ask the model, run its calls, and go round until it is done.

use std::sync::Arc;

use anyhow::Result;

use super::Agent;
use super::progress::{Progress, Verdict};
use super::request::Response;
use crate::history::conversation::Entry;
use crate::history::journal::Origin;
use crate::model::{ASSUMED_WINDOW, Completion, Stop};
use crate::pipeline::Turn;
use crate::protocol::{
    Done, DoneReason, Event, Failure, FailureKind, Mode, Prompt, Reply, ToolCall, ToolResult,
};
use crate::tools::{Context, Outcome, Signal};

impl Agent {
    pub(super) async fn turn(&mut self, prompt: Prompt) -> Result<Done> {
        let opened = async {
            self.admit(&prompt).await?;
            self.open_turn(prompt.clone()).await
        };
        if let Err(error) = opened.await {
            self.link.emit(Event::PromptReturned(prompt)).await;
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
            let response = self.request(progress.continuation.is_under_way()).await?;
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
        let is_settled = progress.changed_a_file || progress.was_questioned;
        if !is_weak || self.link.mode() != Mode::Agent || is_settled {
            // What it adds without working further is only its reply to Belay.
            return Some(progress.doubted.take().unwrap_or(answer));
        }
        (progress.was_questioned, progress.doubted) = (true, Some(answer));
        self.link.notice("No file has changed, so the model is asked whether it is done.").await;
        let advice = "No file has been changed. If the request needs a change, make it now with a \
                      tool. If it needs none, give your answer again.";
        self.link.note(advice.to_owned());
        None
    }

    /// Puts what happened since the last request before the model.
    pub(super) async fn catch_up(&mut self, progress: &mut Progress) -> Result<()> {
        self.store_notes()?;
        if self.take_steering().await? {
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

    /// Acts on a reply. Gives the final answer, if this reply holds it.
    async fn act(
        &mut self,
        completion: Completion,
        progress: &mut Progress,
    ) -> Result<Option<String>> {
        let Completion { reply: Reply { text, calls, .. }, stop, cut_call, .. } = completion;
        if stop == Stop::Length && calls.is_empty() && cut_call.is_none() {
            progress.continuation.add(text)?;
            self.link.note(Entry::CONTINUE.to_owned());
            return Ok(None);
        }
        if let Some(refusal) = stop.failure().filter(|it| it.kind == FailureKind::Refusal) {
            return Err(refusal.into());
        }
        let (text, notice) = progress.continuation.finish(&text);
        if let Some(notice) = notice {
            self.link.notice(notice).await;
        }
        let answer = self.run_calls(&calls, progress).await?;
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

    /// Runs calls in order. Gives the summary with which the model finished, if it did.
    async fn run_calls(
        &mut self,
        calls: &[ToolCall],
        progress: &mut Progress,
    ) -> Result<Option<String>> {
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
                }
                Some(Signal::Finish { answer: summary }) if all_ok => answer = Some(summary),
                Some(Signal::Finish { .. }) => {
                    outcome = Outcome::failed("Not finished: an earlier call failed.", "too early");
                }
                None => {}
            }
            all_ok &= outcome.ok;
            progress.changed_a_file |= !outcome.changes.is_empty() || !outcome.relayed.is_empty();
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
        Ok(answer)
    }

    pub(super) async fn tool_context(&self) -> Context {
        let cancel = self.link.cancellation();
        let window = match self.desk.with() {
            Some(_) => ASSUMED_WINDOW,
            None => self.window().await.unwrap_or_default(),
        };
        Context {
            project: self.history.project.clone(),
            reads: self.reads.clone(),
            jobs: self.pipeline.jobs.clone(),
            services: self.pipeline.services.clone(),
            model: self.model.clone(),
            viewing: self.link.viewing(),
            // About a quarter of the window, at four bytes a token.
            budget: (window as usize).clamp(2 << 10, 100 << 10),
            cancel,
        }
    }

    pub(super) fn origin(&self, label: String) -> Origin {
        let turn = self.conversation.turn().unwrap_or_default();
        Origin { conversation: self.conversation.id().to_owned(), turn, label }
    }

    /// Tells the pipeline of the turn and the branch, whenever either has changed. What a process
    /// from an earlier conversation writes stays with that one until this has a turn.
    pub(super) fn note_turn(&self) {
        let (mut slot, head) = (self.pipeline.turn.lock(), self.conversation.watch_head());
        let earlier =
            slot.take().map(|turn| turn.origin).filter(|_| self.conversation.turn().is_none());
        *slot = Some(Turn { origin: earlier.unwrap_or_else(|| self.origin(String::new())), head });
    }

    async fn record(&mut self, call: &ToolCall, outcome: Outcome) -> Result<()> {
        let Outcome { ok, output, summary, truncated, seen, changes, relayed, charge, .. } =
            outcome;
        seen.iter().for_each(|seen| Arc::make_mut(&mut self.reads).learn(seen));
        let result = ToolResult { id: call.id.clone(), ok, output, truncated };
        let changed =
            changes.iter().chain(&relayed).map(|change| self.history.project.display(&change.path));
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
        saved?;
        self.charge_for_call(charge).await
    }
}
