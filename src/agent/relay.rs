//! Following one turn of another agent: showing it, judging its requests, recording its changes.
//!
//! It works only inside a step of the journal. The step is closed while it waits for a review, so
//! that what changes then is the user's.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Agent;
use crate::delegate::{Ask, Session, Update};
use crate::protocol::{
    Activity, ContextUse, Event, Failure, FailureKind, FileChange, Reply, ToolCall, ToolResult,
};
use crate::session::Entry;
use crate::text;
use crate::tools::{Outcome, Passed};

/// How long a request waits for the calls that were let through before it.
const SETTLING: Duration = Duration::from_secs(2);
const MAX_OUTPUT: usize = 32 << 10;
const MAX_REPLY: usize = 4 << 20;
const MAX_OPEN: usize = 1000;

pub struct Relay {
    /// For the next turn, if it is still alive.
    pub session: Option<Session>,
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
    session: Session,
    /// Whether it is part of the conversation, and not one call of Belay's own agent.
    is_turn: bool,
    reply: Reply,
    calls: Vec<Call>,
    asks: VecDeque<Ask>,
    /// The gate's verdict on the first of `asks`, if it was reached inside the step.
    verdict: Option<Result<Passed, Box<Outcome>>>,
    relay: Relay,
}

/// A call that has no result yet.
struct Call {
    call: ToolCall,
    acts: bool,
    /// `None` until it has asked.
    verdict: Option<Result<(), Box<Outcome>>>,
}

impl Agent {
    /// Follows a session that has been prompted to the end of its turn.
    pub(super) async fn relay(&mut self, session: Session, is_turn: bool) -> Result<Relay> {
        let relay = Relay {
            session: None,
            ending: None,
            answer: String::new(),
            changes: Vec::new(),
            has_news: false,
        };
        let (reply, calls, asks) = Default::default();
        let mut run = Run { session, is_turn, reply, calls, asks, verdict: None, relay };
        self.link.emit(Event::Activity(Activity::Waiting)).await;
        let followed = self.step_by_step(&mut run).await;
        if followed.is_err() || !matches!(run.relay.ending, Some(Ending::Finished)) {
            run.close().await;
        }
        followed?;
        while let Some(Call { call, .. }) = run.calls.first() {
            let output = "The turn ended before this had a result.".to_owned();
            let result = ToolResult { id: call.id.clone(), ok: false, output, truncated: None };
            self.show_result(&mut run, result).await?;
        }
        if is_turn && run.reply != Reply::default() {
            self.store_reply(run.reply)?;
        }
        Ok(Relay { session: Some(run.session), ..run.relay })
    }

    async fn step_by_step(&mut self, run: &mut Run) -> Result<()> {
        let (pipeline, name) = (self.pipeline.clone(), run.session.member.name.clone());
        let origin = self.origin(format!("Work of {name}"));
        while run.relay.ending.is_none() && !self.link.is_cancelled() {
            // Also in ask and plan mode: that it changes nothing there is only its own word.
            let step = pipeline.watch(origin.clone(), self.follow(run)).await;
            self.show_changes(run, step.changes).await;
            ensure!(
                step.ok || self.link.is_cancelled(),
                "{}",
                step.output.trim_start_matches("Error: ")
            );
            if let Some(ask) = run.asks.front().filter(|_| run.relay.ending.is_none()) {
                let verdict = match run.verdict.take() {
                    Some(verdict) => verdict,
                    None => pipeline.judge(&name, &ask.wants).await,
                };
                self.answer(run, verdict).await;
            }
        }
        Ok(())
    }

    /// Returns when the turn is over, or the first request should be seen to outside the step.
    async fn follow(&mut self, run: &mut Run) -> Result<()> {
        let cancel = self.link.cancellation();
        let mut settled = tokio::time::Instant::now() + SETTLING;
        while run.relay.ending.is_none() {
            let is_acting =
                run.calls.iter().any(|call| call.acts && matches!(call.verdict, Some(Ok(()))));
            if run.asks.is_empty() {
                settled = tokio::time::Instant::now() + SETTLING;
            } else if !is_acting {
                return Ok(());
            }
            let is_busy = run.calls.iter().any(|call| !matches!(call.verdict, Some(Err(_))));
            tokio::select! {
                biased;
                () = cancel.cancelled() => run.relay.ending = Some(Ending::Stopped),
                () = tokio::time::sleep_until(settled), if !run.asks.is_empty() => {
                    // It is still at work, so the step must stay open through this review.
                    let verdict = self.pipeline.judge(&run.session.member.name, &run.asks[0].wants).await;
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
        if !(run.is_turn && matches!(run.relay.ending, Some(Ending::Finished))) {
            run.close().await;
        }
        Ok(())
    }

    /// Answers the first request.
    async fn answer(&mut self, run: &mut Run, verdict: Result<Passed, Box<Outcome>>) {
        let Some(ask) = run.asks.pop_front() else { return };
        let mut news = Vec::new();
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
                if !run.session.hears_reasons() && stopped.output.contains("Their reason:") {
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
        if let Some(call) = run.calls.iter_mut().find(|open| open.call.id == ask.call) {
            if verdict.is_ok() {
                self.link.emit(Event::Activity(Activity::Running(ask.call))).await;
            }
            call.verdict = Some(verdict);
        }
    }

    async fn show(&mut self, run: &mut Run, update: Update) -> Result<()> {
        let name = run.session.member.name.clone();
        let redacted = |failure: Failure| Failure {
            message: self.pipeline.secrets.redact(failure.message),
            ..failure
        };
        match update {
            Update::Opened(_) => {}
            Update::Text(piece) => {
                let piece = self.pipeline.secrets.redact(piece);
                run.reply.text += &piece;
                run.relay.answer += &piece;
                if run.is_turn {
                    self.link.emit(Event::Text(piece)).await;
                }
            }
            Update::Reasoning(piece) if run.is_turn => {
                let piece = self.pipeline.secrets.redact(piece);
                run.reply.reasoning += &piece;
                self.link.emit(Event::Reasoning(piece)).await;
            }
            Update::Plan(items) if run.is_turn => self.store_plan(items).await?,
            Update::Reasoning(_) | Update::Plan(_) => {}
            Update::Call { mut call, title, acts } => {
                let arguments = self.pipeline.secrets.redact(call.arguments.to_string());
                call.arguments = serde_json::from_str(&arguments).unwrap_or_default();
                let here = format!("{}/", self.history.project.cwd().display());
                let title =
                    if title.starts_with("Run ") { title } else { title.replace(&here, "") };
                let title = text::one_line(&self.pipeline.secrets.redact(title), 200);
                run.relay.answer.clear();
                run.calls.push(Call { call: call.clone(), acts, verdict: None });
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
            Update::Ask(ask) => run.asks.push_back(ask),
            Update::Usage(usage) => {
                self.charge_for(&run.session.member, usage).await?;
                if run.is_turn {
                    let used = usage.input + usage.output;
                    self.link.emit(Event::Context(ContextUse { used, window: None })).await;
                }
            }
            // The limit is that of one call, and not of the agent whose turn it is.
            Update::Retrying(failure) if !run.is_turn && failure.kind == FailureKind::RateLimit => {
                run.relay.ending = Some(Ending::Failed(redacted(failure)));
            }
            Update::Retrying(failure) => {
                self.link.emit(Event::Activity(Activity::Waiting)).await;
                self.link
                    .emit(Event::Retry { failure: redacted(failure), wait: Duration::ZERO })
                    .await;
            }
            Update::Unknown(what)
                if self.link.is_first_time(&format!("{name} is not understood")) =>
            {
                let what = text::one_line(&self.pipeline.secrets.redact(what), 80);
                let notice = format!(
                    "{name} sent `{what}`, which Belay does not know and skips. If something is amiss, update both."
                );
                self.link.notice(notice).await;
            }
            Update::Unknown(_) => {}
            Update::Ended(ending) => {
                run.relay.ending = Some(
                    ending.map_or_else(|it| Ending::Failed(redacted(it)), |()| Ending::Finished),
                );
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

    async fn show_result(&mut self, run: &mut Run, mut result: ToolResult) -> Result<()> {
        let Some(index) = run.calls.iter().position(|open| open.call.id == result.id) else {
            return Ok(());
        };
        let Call { call, acts, verdict } = run.calls.remove(index);
        let summary = match verdict {
            Some(Err(stopped)) => {
                (result.ok, result.output) = (stopped.ok, stopped.output);
                stopped.summary
            }
            None if acts && result.ok => "without asking".to_owned(),
            _ => String::new(),
        };
        result.output = self.pipeline.secrets.redact(result.output);
        if result.output.len() > MAX_OUTPUT {
            result.output = text::head(&result.output, MAX_OUTPUT).to_owned();
            result.truncated = Some("Belay keeps only the start".to_owned());
        }
        // A call is stored with its result, so that any model can go on from here.
        let reply = Reply { calls: vec![call], ..std::mem::take(&mut run.reply) };
        if run.is_turn {
            self.store_reply(reply)?;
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

    /// Redacts again, as a key may have arrived in pieces.
    fn store_reply(&mut self, mut reply: Reply) -> Result<()> {
        let redact = |text| self.pipeline.secrets.redact(text);
        (reply.text, reply.reasoning) = (redact(reply.text), redact(reply.reasoning));
        self.conversation.append(Entry::Reply { reply, usage: None }).map(drop)
    }

    async fn show_changes(&self, run: &mut Run, changes: Vec<FileChange>) {
        for change in changes {
            run.relay.changes.push(change.clone());
            self.link.emit(Event::FileChange(change)).await;
        }
    }
}

impl Run {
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
