//! Following one turn of another agent: showing it, judging its requests, recording its changes.
//!
//! It works only inside a step of the journal. The step is closed while it waits for a review, so
//! that what changes then is the user's, and split when its calls are over, so that what changes
//! while it thinks is told apart.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;

use super::Agent;
use super::calls::CallLog;
use super::external::{AgentProcess, PermissionRequest, Update};
use crate::history::conversation::Entry;
use crate::pipeline::Passed;
use crate::protocol::{
    Activity, ContextUse, Event, Failure, FailureKind, FileChange, Reply, ToolCall, ToolResult,
};
use crate::tools::Outcome;
use crate::util::text;

/// How long a request waits for the calls that were let through before it.
const SETTLING: Duration = Duration::from_secs(2);
const MAX_OUTPUT: usize = 32 << 10;
const MAX_REPLY: usize = 4 << 20;
const MAX_OPEN: usize = 1000;

pub struct Relay {
    /// For the next turn, if it is still alive.
    pub session: Option<AgentProcess>,
    pub ending: Option<Ending>,
    pub answer: String,
    pub changes: Vec<FileChange>,
    /// Whether the user said something in a review that the agent has yet to hear.
    pub has_news: bool,
}

pub enum Ending {
    Finished,
    /// By the user, or by a budget.
    Stopped,
    Failed(Failure),
}

/// A turn under way.
struct Run {
    session: AgentProcess,
    /// Whether it is part of the conversation, and not one call of Belay's own agent.
    is_turn: bool,
    reply: Reply,
    calls: Vec<Call>,
    asks: VecDeque<PermissionRequest>,
    /// The gate's verdict on the first of `asks`, if it was reached inside the step.
    verdict: Option<Result<Passed, Box<Outcome>>>,
    /// Whether a call that can write has ended in the step under way.
    has_acted: bool,
    /// The calls that have ended, and whose `post-tool` hooks wait for the step to end.
    unhooked: Vec<(ToolCall, ToolResult)>,
    log: CallLog,
    relay: Relay,
}

/// A call that has no result yet.
struct Call {
    call: ToolCall,
    /// What the `post-tool` hooks are shown of it, once the gate has passed it.
    hooked: Vec<ToolCall>,
    acts: bool,
    /// `None` until it has asked.
    verdict: Option<Result<(), Box<Outcome>>>,
}

impl Agent {
    /// Follows a session that has been prompted to the end of its turn.
    pub(super) async fn relay(&mut self, session: AgentProcess, is_turn: bool) -> Result<Relay> {
        let relay = Relay {
            session: None,
            ending: None,
            answer: String::new(),
            changes: Vec::new(),
            has_news: false,
        };
        let mut run = Run {
            log: CallLog::new(session.meter(), session.member.is_known()),
            session,
            is_turn,
            reply: Reply::default(),
            calls: Vec::new(),
            asks: VecDeque::new(),
            verdict: None,
            has_acted: false,
            unhooked: Vec::new(),
            relay,
        };
        self.link.emit(Event::Activity(Activity::Waiting)).await;
        let followed = self.step_by_step(&mut run).await;
        if followed.is_err() || !matches!(run.relay.ending, Some(Ending::Finished)) {
            run.close().await;
        }
        followed?;
        while let Some(Call { call, .. }) = run.calls.first() {
            let output = "The turn ended before this had a result, so it was stopped.".to_owned();
            let result = ToolResult { id: call.id.clone(), ok: false, output, truncated: None };
            self.show_result(&mut run, result).await?;
        }
        if is_turn && run.reply != Reply::default() {
            self.conversation.append(Entry::Reply { reply: run.reply, usage: None })?;
        }
        Ok(Relay { session: Some(run.session), ..run.relay })
    }

    async fn step_by_step(&mut self, run: &mut Run) -> Result<()> {
        let (pipeline, name) = (self.pipeline.clone(), run.session.member.name.clone());
        let origin = self.origin(format!("Work of {name}"));
        while run.relay.ending.is_none() && !self.link.is_cancelled() {
            // Also in ask and plan mode: that it changes nothing there is only its own word.
            let Some(mut step) = pipeline.watch(origin.clone()).await? else { break };
            let followed = loop {
                let followed = self.follow(run).await;
                let (own, mut background) = run.log.take_evidence();
                background.extend(pipeline.background.take_evidence());
                step.set_evidence(own, background);
                run.has_acted = false;
                let needs_lock = !run.asks.is_empty() || !run.unhooked.is_empty();
                if followed.is_err() || run.relay.ending.is_some() || needs_lock {
                    break followed;
                }
                let changes;
                (changes, step) = pipeline.split_step(step).await?;
                self.show_changes(run, changes).await;
            };
            if followed.is_err() {
                run.close().await;
            }
            self.show_changes(run, pipeline.finish_step(step).await).await;
            followed?;
            for (call, ToolResult { ok, output, .. }) in std::mem::take(&mut run.unhooked) {
                let outcome = Outcome { ok, ..Outcome::ok(output, "") };
                self.show_changes(run, pipeline.after_tool(&call, outcome, &origin).await.changes)
                    .await;
            }
            if let Some(ask) = run.asks.front().filter(|_| run.relay.ending.is_none()) {
                let verdict = match run.verdict.take() {
                    Some(verdict) => verdict,
                    None => pipeline.judge(&name, &ask.call, &ask.wants).await,
                };
                self.answer(run, verdict).await;
            }
        }
        Ok(())
    }

    /// Returns when the turn is over, its calls are, or the first request should be seen to
    /// outside the step.
    async fn follow(&mut self, run: &mut Run) -> Result<()> {
        let cancel = self.link.cancellation();
        let mut settled = tokio::time::Instant::now() + SETTLING;
        while run.relay.ending.is_none() {
            if run.asks.is_empty() {
                settled = tokio::time::Instant::now() + SETTLING;
            }
            if (run.has_acted || !run.asks.is_empty()) && !run.is_acting() {
                return Ok(());
            }
            let is_busy = run.calls.iter().any(|call| !matches!(call.verdict, Some(Err(_))));
            tokio::select! {
                biased;
                () = cancel.cancelled() => run.relay.ending = Some(Ending::Stopped),
                () = tokio::time::sleep_until(settled), if !run.asks.is_empty() => {
                    // It is still at work, so the step must stay open through this review.
                    let (name, ask) = (&run.session.member.name, &run.asks[0]);
                    let verdict = self.pipeline.judge(name, &ask.call, &ask.wants).await;
                    if verdict.as_ref().is_ok_and(|passed| self.pipeline.release_needs_lock(passed)) {
                        run.verdict = Some(verdict);
                        return Ok(());
                    }
                    self.answer(run, verdict).await;
                }
                update = run.session.next(is_busy) => self.show(run, update).await?,
            }
        }
        // Nothing of it may go on writing once the step is closed.
        let is_at_rest = matches!(run.relay.ending, Some(Ending::Finished)) && !run.is_acting();
        if !(run.is_turn && is_at_rest) {
            run.close().await;
        }
        Ok(())
    }

    /// Answers the first request.
    async fn answer(&mut self, run: &mut Run, verdict: Result<Passed, Box<Outcome>>) {
        let Some(ask) = run.asks.pop_front() else { return };
        let (mut news, evidence) = (Vec::new(), verdict.as_ref().ok().map(Passed::evidence));
        let hooked = verdict.as_ref().map_or(Vec::new(), |it| self.pipeline.hooked_calls(it));
        let mut verdict = match verdict {
            Ok(mut passed) => {
                news.extend(passed.comments.drain(..).map(|it| format!("The user comments: {it}")));
                let origin =
                    self.origin(format!("Your change to a request of {}", run.session.member.name));
                let released = self.pipeline.release(passed, &origin).await;
                let unheard = released.as_ref().err().filter(|_| !run.session.hears_reasons());
                news.extend(unheard.map(|stopped| stopped.output.clone()));
                released
            }
            Err(stopped) => {
                if !run.session.hears_reasons()
                    && stopped.output.contains(crate::pipeline::THEIR_REASON)
                {
                    news.push(stopped.output.clone());
                }
                Err(stopped)
            }
        };
        if let Err(stopped) = &mut verdict {
            self.show_changes(run, std::mem::take(&mut stopped.changes)).await;
        }
        if self.link.is_cancelled() {
            verdict = Err(Outcome::interrupted().into());
        }
        run.relay.has_news |= !news.is_empty();
        news.into_iter().for_each(|note| self.link.note(note));
        run.session.answer(&ask, verdict.as_ref().err().map(|stopped| stopped.output.as_str()));
        let call = run.calls.iter_mut().find(|open| open.call.id == ask.call);
        if let Some(evidence) = evidence.filter(|_| verdict.is_ok()) {
            run.log.approve(&ask.call, evidence, call.is_some());
        }
        if let Some(call) = call {
            if verdict.is_ok() {
                call.hooked.extend(hooked);
                self.link.emit(Event::Activity(Activity::Running(ask.call))).await;
            }
            call.verdict = Some(verdict);
        }
    }

    async fn show(&mut self, run: &mut Run, update: Update) -> Result<()> {
        let name = run.session.member.name.clone();
        let redactor = self.pipeline.services.redactor.clone();
        match update {
            Update::Opened(_) => {}
            Update::Text(piece) => self.say(run, piece, String::new()).await,
            Update::Reasoning(piece) => self.say(run, String::new(), piece).await,
            Update::Plan(items) if run.is_turn => self.store_plan(items).await?,
            Update::Plan(_) => {}
            Update::Call { call, title, acts } => {
                run.log.announce(&call, acts, &self.history.project);
                let here = format!("{}/", self.history.project.cwd().display());
                let title =
                    if title.starts_with("Run ") { title } else { title.replace(&here, "") };
                let title = redactor.one_line(&title, 200);
                run.relay.answer.clear();
                run.calls.push(Call {
                    call: call.clone(),
                    hooked: Vec::new(),
                    acts,
                    verdict: None,
                });
                self.link.emit(Event::ToolCall { call, title }).await;
            }
            Update::Result(result) => {
                self.show_result(run, result).await?;
                self.link.emit(Event::Activity(Activity::Waiting)).await;
                if run.calls.is_empty() && self.is_spent()? {
                    run.relay.ending = Some(Ending::Stopped);
                }
            }
            Update::Ask(ask) if ask.wants.iter().all(|want| self.pipeline.is_harmless(want)) => {
                run.session.answer(&ask, None);
            }
            Update::Ask(ask) => {
                // A call that asks a second time may have done part of its work.
                if run.calls.iter().any(|open| open.call.id == ask.call && open.verdict.is_none()) {
                    run.log.hold(&ask.call);
                }
                run.asks.push_back(ask);
            }
            Update::Usage(usage) => {
                self.charge_for(&run.session.member, usage).await?;
                if run.is_turn {
                    let used = usage.input + usage.output;
                    self.link.emit(Event::Context(ContextUse { used, window: None })).await;
                }
            }
            // The limit is that of one call, and not of the agent whose turn it is.
            Update::Retrying(failure) if !run.is_turn && failure.kind == FailureKind::RateLimit => {
                run.relay.ending = Some(Ending::Failed(failure));
            }
            Update::Retrying(failure) => {
                self.link.emit(Event::Activity(Activity::Waiting)).await;
                self.link.emit(Event::Retry { failure, wait: Duration::ZERO }).await;
            }
            Update::Unknown(what)
                if self.link.is_first_time(&format!("{name} is not understood")) =>
            {
                let what = redactor.one_line(&what, 80);
                let notice = format!(
                    "{name} sent `{what}`, which Belay does not know and skips. If something is amiss, update both."
                );
                self.link.notice(notice).await;
            }
            Update::Unknown(_) => {}
            Update::Ended(ending) => {
                run.relay.ending = Some(ending.map_or_else(Ending::Failed, |()| Ending::Finished));
            }
        }
        let size = run.reply.text.len() + run.reply.reasoning.len();
        if size > MAX_REPLY || run.calls.len() + run.asks.len() > MAX_OPEN {
            let message =
                format!("{name} went on without end, and was stopped. Rephrase the task.");
            run.relay.ending =
                Some(Ending::Failed(Failure::permanent(FailureKind::NoProgress, message)));
        }
        Ok(())
    }

    async fn say(&self, run: &mut Run, text: String, reasoning: String) {
        run.reply.text += &text;
        run.relay.answer += &text;
        if run.is_turn && !reasoning.is_empty() {
            run.reply.reasoning += &reasoning;
            self.link.emit(Event::Reasoning(reasoning)).await;
        }
        if run.is_turn && !text.is_empty() {
            self.link.emit(Event::Text(text)).await;
        }
    }

    async fn show_result(&mut self, run: &mut Run, mut result: ToolResult) -> Result<()> {
        let Some(index) = run.calls.iter().position(|open| open.call.id == result.id) else {
            return Ok(());
        };
        let Call { call, hooked, acts, verdict } = run.calls.remove(index);
        run.log.end(&call.id);
        run.has_acted |= verdict.as_ref().map_or(acts, Result::is_ok);
        let summary = match verdict {
            Some(Err(stopped)) => {
                (result.ok, result.output) = (stopped.ok, stopped.output);
                stopped.summary
            }
            None if acts && result.ok => "without asking".to_owned(),
            _ => String::new(),
        };
        self.pipeline.refresh_secrets().await;
        result.output = self.pipeline.services.redactor.redact(result.output);
        if result.output.len() > MAX_OUTPUT {
            result.output = text::head(&result.output, MAX_OUTPUT).to_owned();
            result.truncated = Some("Belay keeps only the start".to_owned());
        }
        run.unhooked.extend(hooked.into_iter().map(|call| (call, result.clone())));
        // A call is stored with its result, so that any model can go on from here.
        let reply = Reply { calls: vec![call], ..std::mem::take(&mut run.reply) };
        if run.is_turn {
            self.conversation.append(Entry::Reply { reply, usage: None })?;
            let (result, summary) = (result.clone(), summary.clone());
            self.conversation.append(Entry::Result {
                result,
                summary,
                seen: Vec::new(),
                changed: Vec::new(),
            })?;
        }
        self.link.emit(Event::ToolResult { result, summary }).await;
        Ok(())
    }

    async fn show_changes(&self, run: &mut Run, changes: Vec<FileChange>) {
        for change in changes {
            run.relay.changes.push(change.clone());
            self.link.emit(Event::FileChange(change)).await;
        }
    }
}

impl Run {
    /// Whether a call that can write is under way. One that has no verdict yet is taken to be
    /// waiting for one while a request is.
    fn is_acting(&self) -> bool {
        self.calls.iter().any(|call| match &call.verdict {
            Some(verdict) => verdict.is_ok() && call.acts,
            None => call.acts && self.asks.is_empty(),
        })
    }

    async fn close(&mut self) {
        for ask in self.asks.drain(..) {
            self.session.answer(&ask, Some("The turn was stopped."));
        }
        self.session.close().await;
    }
}

/// The answer to a delegated task, in at most `budget` bytes.
pub fn report(answer: String, summary: String, budget: usize) -> Outcome {
    let outcome = Outcome::ok(text::head(&answer, budget), summary);
    if answer.len() > budget {
        outcome.cut("The answer is too long. Ask for less".to_owned())
    } else {
        outcome
    }
}
