//! How much the agent may do, how hard it thinks, and what it plans.

use serde::{Deserialize, Serialize};

/// What the agent may do.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Reads and answers
    Ask,
    /// Reads, then proposes numbered steps
    Plan,
    /// Has every tool
    #[default]
    Agent,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Plan => "plan",
            Self::Agent => "agent",
        }
    }

    /// The mode after this one, when the user cycles through them.
    pub fn next(self) -> Self {
        match self {
            Self::Ask => Self::Plan,
            Self::Plan => Self::Agent,
            Self::Agent => Self::Ask,
        }
    }
}

/// When the agent asks before it acts.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Ask before every write and command
    #[default]
    Always,
    /// Write without asking, and run commands in the sandbox; ask before deleting
    Trusted,
    /// Ask only about sensitive paths and files that grant permissions
    Yolo,
}

/// How hard a model should think.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    #[default]
    Auto,
    Low,
    Medium,
    High,
    Max,
}

/// One step of a plan. It is stored, so change it compatibly.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanItem {
    pub text: String,
    #[serde(default)]
    pub status: PlanStatus,
    /// The agent to which the director gave this step, once it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

impl PlanItem {
    /// A step that no particular agent was given.
    pub fn new(text: impl Into<String>, status: PlanStatus) -> Self {
        Self { text: text.into(), status, agent: None }
    }

    /// The step with its agent, for front ends that show one line: "Add tests (codex)".
    pub fn label(&self) -> String {
        match &self.agent {
            Some(agent) => format!("{} ({agent})", self.text),
            None => self.text.clone(),
        }
    }
}

/// How far one step of a plan has got.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
// The `update_todo` tool has this type in its schema, where a description would cost tokens.
#[schemars(description = "")]
pub enum PlanStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "completed")]
    Done,
    #[serde(alias = "cancelled")]
    Blocked,
}
