//! One front end's connection to an agent.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Event, Op, State};

/// A connection to a running agent. An agent can have any number of them at once.
#[derive(Debug)]
pub struct Client {
    /// The sum of all events that the agent sent before the first one in `events`.
    pub state: State,
    pub ops: OpSender,
    /// An agent in this process waits when the channel is full, whereas a host never waits. The
    /// channel closes when the agent has shut down, or its host has let the client go.
    pub events: mpsc::Receiver<Event>,
}

/// Sends ops to the agent, which takes them in order.
#[derive(Debug, Clone)]
pub struct OpSender(mpsc::Sender<Submission>);

/// An op with the id that its [`Event::Ack`] will carry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub id: OpId,
    pub op: Op,
}

/// Identifies one submitted op. Ids are random, so that clients need not agree on a counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OpId(u64);

/// The error of talking to an agent that is no longer running.
#[derive(Debug, thiserror::Error)]
#[error("the agent stopped unexpectedly. The conversation is saved")]
pub struct AgentGone;

impl Client {
    pub async fn next_event(&mut self) -> Result<Event, AgentGone> {
        self.events.recv().await.ok_or(AgentGone)
    }

    /// Stops the agent, and waits until the conversation is saved and no command is left running.
    pub async fn shut_down(mut self) {
        let drain = async { while self.events.recv().await.is_some() {} };
        _ = tokio::join!(self.ops.send(Op::Shutdown), drain);
    }

    /// Leaves the agent to its work. If it is in a host that has nothing left to do, and that nobody
    /// else is attached to, this waits until the host has exited.
    pub async fn leave(self) {
        let Self { ops, mut events, .. } = self;
        drop(ops);
        while events.recv().await.is_some() {}
    }
}

impl OpSender {
    pub fn new(sender: mpsc::Sender<Submission>) -> Self {
        Self(sender)
    }

    /// Sends an op, or a [`Submission`] if the caller needs to know the id beforehand.
    pub async fn send(&self, op: impl Into<Submission>) -> Result<(), AgentGone> {
        self.0.send(op.into()).await.map_err(|_| AgentGone)
    }

    /// Like [`Self::send`], but fails where that would wait, as when hundreds of ops are queued.
    pub fn try_send(&self, op: impl Into<Submission>) -> anyhow::Result<()> {
        Ok(self.0.try_send(op.into())?)
    }
}

impl From<Op> for Submission {
    fn from(op: Op) -> Self {
        // 53 bits is the most that every JSON parser reads exactly.
        Self { id: OpId(fastrand::u64(..1 << 53)), op }
    }
}
