use std::time::Duration;

use serde::Serialize;

use super::{
    Approval, Failure, FileChange, Mode, PlanItem, Prompt, Question, RequestId, Review, ToolCall,
    ToolResult, Usage,
};

/// What the agent tells a front end. Text in it is as it came: strip it before printing.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The conversation is now this one. `history` retells it, in events.
    Opened {
        id: String,
        history: Vec<Event>,
    },
    Control {
        mode: Mode,
        approval: Approval,
    },
    /// The model in use, with its role or effort: "qwen3-coder · medium".
    Model(String),
    Models(Vec<ModelOption>),
    /// `text` is Markdown.
    Report {
        title: String,
        text: String,
    },
    /// Whether commands that run unasked are confined. It is known once that was first needed.
    Sandbox(bool),
    /// The state of `--verify`.
    Check(Check),
    /// A prompt entered the conversation: it starts a turn, or steers the running one.
    Prompt(String),
    /// The steering that waits for the next step.
    Queued(Vec<String>),
    /// A prompt that belongs in the composer again: it was not used, or was rewound.
    PromptReturned(Prompt),
    Activity(Activity),
    Text(String),
    Reasoning(String),
    /// The pieces since the last request was sent are void.
    Retry {
        failure: Failure,
        wait: Duration,
    },
    /// `cost` is in dollars, where the price is known.
    Usage {
        usage: Usage,
        cost: Option<f64>,
    },
    Context(ContextUse),
    /// `title` is for people: "Edit src/main.rs".
    ToolCall {
        call: ToolCall,
        title: String,
    },
    /// The latest lines of a running command. They replace the earlier ones.
    ToolOutput {
        id: String,
        tail: String,
    },
    /// `summary` is a few words for people: "+14 −2".
    ToolResult {
        result: ToolResult,
        summary: String,
    },
    FileChange(FileChange),
    Review(Review),
    Question(Question),
    /// That review or question was answered or withdrawn.
    RequestClosed(RequestId),
    Plan(Vec<PlanItem>),
    Notice(String),
    Error(Failure),
    /// Ends every turn, and every other op that keeps the agent busy.
    Done(Done),
}

/// What a busy agent is doing now.
#[derive(Debug, Clone, PartialEq)]
pub enum Activity {
    /// A request was sent, and nothing has come back yet.
    Waiting,
    /// The same, for a request that goes on with a text which the output limit cut.
    Continuing,
    /// The model is writing a call's arguments.
    Calling { name: String, bytes: usize },
    /// The call with this id was let through and has started.
    Running(String),
    /// Another Belay is changing this project.
    Locked,
    /// The conversation is being summarised.
    Compacting,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelOption {
    /// What `Op::SetModel` takes.
    pub name: String,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Running,
    Passed,
    Failed { attempt: u32, of: u32 },
}

/// Tokens in the model's window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ContextUse {
    pub used: u64,
    /// `None` until it is known.
    pub window: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Done {
    pub reason: DoneReason,
    pub answer: String,
    /// In dollars. `None` if any request's price is unknown.
    pub cost: Option<f64>,
    /// Whether an action was rejected, or blocked by the sandbox, and nobody could be asked.
    pub unattended_rejection: bool,
    /// Whether the user, a rule or a hook said no to an action.
    pub denied: bool,
    /// Whether the user asked for an action in another form, and Belay cannot tell if it came.
    pub sent_back: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DoneReason {
    Finished,
    Error,
    Budget,
    /// The check still fails.
    CheckFailed,
    Interrupted,
}

impl Done {
    pub fn because(reason: DoneReason) -> Self {
        Self {
            reason,
            answer: String::new(),
            cost: None,
            unattended_rejection: false,
            denied: false,
            sent_back: false,
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self.reason {
            DoneReason::Error => 1,
            DoneReason::Budget => 3,
            DoneReason::CheckFailed => 4,
            DoneReason::Finished if self.unattended_rejection => 5,
            DoneReason::Finished => 0,
            DoneReason::Interrupted => 130,
        }
    }
}
