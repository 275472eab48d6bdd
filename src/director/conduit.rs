//! The director's place between a front end and the agent. It speaks to both in ops and events.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use crate::agent::Handle;
use crate::project::Project;
use crate::protocol::{
    Answer, Done, DoneReason, Event, Failure, FailureKind, Op, Proposal, RequestId, Review,
};
use crate::tools::Services;

/// The agent counts its own from the bottom.
const PLAN_REVIEW: RequestId = RequestId(u64::MAX);

pub struct Conduit {
    agent: Handle,
    project: Arc<Project>,
    ops: mpsc::Receiver<Op>,
    events: mpsc::Sender<Event>,
    /// Empty until the agent has told it.
    pub conversation: String,
    /// Of the run so far.
    pub cost: Option<f64>,
    pub is_stopped: bool,
    /// Whether another agent could start at once, so that no rate limit need be waited out.
    pub has_stand_in: bool,
}

/// What came of one op.
pub struct Ended {
    pub done: Done,
    pub failure: Option<Failure>,
    /// As observed on disk.
    pub changed: Vec<String>,
}

impl Conduit {
    pub fn new(
        agent: Handle,
        project: Arc<Project>,
        ops: mpsc::Receiver<Op>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let (conversation, cost) = (String::new(), Some(0.0));
        Self {
            agent,
            project,
            ops,
            events,
            conversation,
            cost,
            is_stopped: false,
            has_stand_in: false,
        }
    }

    pub fn services(&self) -> &Services {
        &self.agent.services
    }

    /// The front end's first prompt.
    pub async fn task(&mut self) -> Option<String> {
        let Op::Prompt(task) = self.ops.recv().await? else { return None };
        Some(task.text)
    }

    pub async fn send(&self, op: Op) -> Result<()> {
        Ok(self.agent.ops.send(op).await?)
    }

    /// Sends an op that ends in `Done`, and passes on what happens. Its text is `shown` or not.
    pub async fn perform(&mut self, op: Op, shown: bool) -> Result<Ended> {
        self.send(op).await?;
        let (mut failure, mut changed, mut is_heard) = (None, Vec::new(), true);
        loop {
            let event = tokio::select! {
                event = self.agent.events.recv() => event.context("the agent stopped unexpectedly")?,
                op = self.ops.recv(), if is_heard => {
                    is_heard = op.is_some();
                    let op = op.unwrap_or(Op::Cancel);
                    self.is_stopped |= op == Op::Cancel;
                    self.send(op).await?;
                    continue;
                }
            };
            match event {
                Event::Done(done) => {
                    self.cost = done.cost;
                    let has_failed =
                        matches!(done.reason, DoneReason::Error | DoneReason::Interrupted);
                    return Ok(Ended { done, failure: failure.filter(|_| has_failed), changed });
                }
                Event::Retry { failure: limit, .. }
                    if limit.kind == FailureKind::RateLimit && self.has_stand_in =>
                {
                    failure = Some(limit);
                    self.send(Op::Cancel).await?;
                }
                Event::Error(error) => failure = Some(error),
                Event::Session { id, .. } if id == self.conversation => {}
                Event::Session { ref id, .. } => {
                    self.conversation.clone_from(id);
                    self.emit(event).await;
                }
                Event::FileChange(ref change) => {
                    let path = self.project.display(&change.path);
                    changed.extend((!changed.contains(&path)).then_some(path));
                    self.emit(event).await;
                }
                Event::Plan(_) | Event::Returned(_) => {}
                Event::Text(_) | Event::Reasoning(_) if !shown => {}
                event => self.emit(event).await,
            }
        }
    }

    /// `None` if the user stops the run instead.
    pub async fn review_plan(&mut self, steps: Vec<String>) -> Option<Answer> {
        let review = Review::plain(PLAN_REVIEW, "Follow this plan?", Proposal::Plan(steps));
        self.emit(Event::Review(review)).await;
        if let Some(Op::Answer(PLAN_REVIEW, answer)) = self.ops.recv().await {
            return Some(answer);
        }
        self.is_stopped = true;
        None
    }

    pub async fn emit(&self, event: Event) {
        _ = self.events.send(event).await;
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice(text.into())).await;
    }

    pub async fn shut_down(self) {
        self.agent.shut_down().await;
    }
}
