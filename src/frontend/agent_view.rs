//! What one front end knows of the agent.

use std::collections::HashMap;

use crate::protocol::{Event, Failure, Op, OpId, Status, Submission, Time};

/// The agent's [`Status`], together with this front end's ops that are still on their way to it.
#[derive(Debug, Default)]
pub struct AgentView {
    pub status: Status,
    /// For each op that has not been acknowledged, whether it is work.
    pending: HashMap<OpId, bool>,
}

impl AgentView {
    pub fn new(status: Status) -> Self {
        Self { status, pending: HashMap::new() }
    }

    /// Gives `op` an id. The caller must then send it.
    pub fn submit(&mut self, op: Op) -> Submission {
        let submission = Submission::from(op);
        self.pending.insert(submission.id, submission.op.is_work());
        submission
    }

    /// Takes the next event. If that refuses one of this front end's own ops, returns why.
    pub fn apply<'a>(&mut self, event: &'a Event, now: Time) -> Option<&'a Failure> {
        // Acknowledgements may be among the events that a client has missed before it joins again.
        if matches!(event, Event::Joined(_) | Event::Closed(_))
            && self.status.conversation.is_some()
        {
            self.pending.clear();
        }
        self.status.apply(event, now);
        let Event::Ack { op, result } = event else { return None };
        self.pending.remove(op).and(result.as_ref().err())
    }

    /// Whether the agent is working, or will be as soon as it gets an op that has been sent.
    pub fn is_busy(&self) -> bool {
        self.status.is_busy() || self.pending.values().any(|&is_work| is_work)
    }

    /// Whether stopping the agent would cut anything short.
    pub fn has_work(&self) -> bool {
        self.is_busy() || self.status.running_processes().next().is_some()
    }
}
