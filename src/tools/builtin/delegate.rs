//! The tool that hands a task to a subagent or an external agent. The tool only returns a
//! [`Signal`]. The turn loop runs the task, since the loop has the model and the budgets.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Request, Signal, Tool};

/// Hand a task to a read-only copy of you with a fresh context. Several calls in one reply run at once.
#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    /// All it needs to know
    task: String,
    /// Another agent instead, which can edit: claude-code, codex, …
    agent: Option<String>,
    /// Let it edit a copy of the project. Its changes are then merged in
    #[serde(default)]
    worktree: bool,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const KIND: ToolKind = ToolKind::Other;

    fn title(&self) -> String {
        match &self.agent {
            Some(agent) => format!("Hand to {agent}: {}", self.task),
            None if self.worktree => format!("In a worktree: {}", self.task),
            None => format!("Look into: {}", self.task),
        }
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        let Self { task, agent, worktree } = self;
        ensure!(!task.trim().is_empty(), "the task is empty");
        let with_signal = |signal| Outcome { signal: Some(signal), ..Outcome::ok("", "") };
        let Some(agent) = agent.filter(|agent| !agent.is_empty()) else {
            let signal = if worktree {
                Signal::Writer { agent: None, task }
            } else {
                Signal::Subagent(task)
            };
            return Ok(Action::Done(with_signal(signal)));
        };
        let (description, kind) =
            (format!("Start {agent} with this task:\n{task}"), format!("tasks for {agent}"));
        let signal = match worktree {
            true => Signal::Writer { agent: Some(agent), task },
            false => Signal::Delegate { agent, task },
        };
        Ok(Action::Request(Request {
            description,
            kind,
            // Starting the agent writes nothing. Each of its actions comes before the gate
            // separately.
            writes: false,
            lasting: false,
            server: None,
            work: Box::pin(async move { Ok(with_signal(signal)) }),
        }))
    }
}
