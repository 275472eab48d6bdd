//! The director's place between a front end and the agent. It speaks to both in ops and events.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use crate::agent::Handle;
use crate::pipeline::link::Outlet;
use crate::project::Project;
use crate::protocol::{
    Answer, Done, DoneReason, Event, Failure, FailureKind, Op, Proposal, RequestId, Review,
};
use crate::tools::Services;

/// The id of the director's reviews. Those of the agent count up from 1.
const OWN_REVIEW: RequestId = RequestId(u64::MAX);

pub struct Conduit {
    agent: Handle,
    project: Arc<Project>,
    ops: mpsc::Receiver<Op>,
    events: Outlet,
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
        let events = Outlet::new(events, agent.services.redactor.clone());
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
                Event::Opened { id, .. } if id == self.conversation => {}
                Event::Opened { ref id, .. } => {
                    self.conversation.clone_from(id);
                    self.emit(event).await;
                }
                Event::FileChange(ref change) => {
                    let path = self.project.display(&change.path);
                    changed.extend((!changed.contains(&path)).then_some(path));
                    self.emit(event).await;
                }
                Event::Plan(_) | Event::PromptReturned(_) => {}
                Event::Text(_) | Event::Reasoning(_) if !shown => {}
                event => self.emit(event).await,
            }
        }
    }

    /// Whether the user accepts. What they say meanwhile goes to the agent with its next step.
    pub async fn ask(&mut self, title: &str, proposal: Proposal) -> bool {
        self.emit(Event::Review(Review::plain(OWN_REVIEW, title, proposal))).await;
        loop {
            match self.ops.recv().await {
                Some(Op::Answer(OWN_REVIEW, answer)) => {
                    return matches!(answer, Answer::Accept { .. });
                }
                Some(Op::Prompt(said)) => {
                    _ = self.send(Op::Note(format!("The user adds: {}", said.text))).await
                }
                _ => {
                    self.is_stopped = true;
                    return false;
                }
            }
        }
    }

    pub async fn emit(&self, event: Event) {
        self.events.send(event).await;
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice(text.into())).await;
    }

    pub async fn shut_down(self) {
        self.agent.shut_down().await;
    }
}
