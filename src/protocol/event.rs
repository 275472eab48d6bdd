//! What the agent tells front ends.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Approval, Attempt, Bisection, Chosen, Closure, CommandInfo, Details, Failure, FileChange,
    Findings, Mode, OpId, PlanItem, Problem, Process, ProcessId, Prompt, Question, RequestId,
    Review, State, Step, ToolCall, ToolKind, ToolResult, Usage, encoding,
};

/// Something that happened in the agent. Every client gets every event, in the same order, apart from
/// the last three, which a host sends to one client about its own connection.
///
/// Secrets in an event's text are redacted, but control sequences are not: strip them before printing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The answer to an op: it has taken effect, has started as work, or was refused. Only the client
    /// that sent the op knows its id, and so only that client shows a refusal.
    Ack { op: OpId, result: Result<(), Failure> },
    /// A piece of work has begun. The agent is busy until the next `Done`.
    Started,
    /// The work has ended, in whatever way.
    Done(Done),
    /// The agent has opened a conversation, or has moved to another branch of it. `history` replays
    /// that branch, or the end of a long one, and replaces all that a front end has shown so far.
    Opened { id: String, history: Vec<Event> },
    /// `history` goes before all that has been replayed, and `earlier` is the stored entry before that,
    /// if any. This follows the `Opened` of a long branch, and answers `Op::ShowPast`.
    Past { history: Vec<Event>, earlier: Option<i64> },

    /// A prompt has entered the conversation, to start a turn or to steer the running one.
    Prompt(String),
    /// The prompts that now wait to steer the next request.
    Queued(Vec<String>),
    /// A prompt that belongs in the composer again, because it was not used or was rewound. It is kept
    /// until a client sends `Op::TakeReturned`, even from one run to the next.
    PromptReturned(Prompt),
    /// The returned prompts have found a composer.
    ReturnedTaken,
    /// The agent has moved on to another part of its work.
    Activity(Activity),
    /// The next piece of the model's text.
    Text(String),
    /// The next piece of the model's reasoning.
    Reasoning(String),
    /// A request failed, and is sent again after `wait`. The text and reasoning since the last
    /// `Activity::Waiting` or `Activity::Continuing` are void.
    Retry { failure: Failure, wait: Duration },
    /// A call is about to be judged and run. `title` is for people: "Edit src/main.rs". If an external
    /// agent makes the call on behalf of another, `parent` is the id of that one.
    ToolCall { call: ToolCall, title: String, kind: ToolKind, parent: Option<String> },
    /// The latest lines of a call's running command, with their colours. They replace the lines that
    /// were sent before.
    ToolOutput { id: String, tail: String },
    /// A call has ended. `summary` is a few words for people: "+14 −2".
    ToolResult { result: ToolResult, summary: String, details: Box<Details> },
    /// The subagent of the call `id` has used this many `tokens` so far, and may have begun or ended a
    /// `step`.
    Subagent { id: String, tokens: u64, step: Option<Box<Step>> },
    /// The subagent of the call with this id has ended. The call's result may wait for other subagents.
    SubagentEnded(String),
    /// A command that the user runs beside the turn has begun or ended. It is no part of the work.
    Aside(Box<Step>),
    /// The start of the conversation was replaced by this summary, which is in Markdown.
    Summarised(String),
    /// A turn is over. `Done` follows.
    TurnEnded(TurnSummary),
    /// The agent's work, or a rewind, has changed a file.
    FileChange(FileChange),
    /// The work waits until the user answers this review.
    Review(Review),
    /// The work waits until the user answers this question.
    Question(Question),
    /// The review or question with this id was answered or withdrawn.
    RequestClosed(RequestId),
    /// The whole plan, as it now stands.
    Plan(Vec<PlanItem>),
    /// An attempt of the race under way has got further. This replaces what was said of it before.
    Attempt(Box<Attempt>),
    /// Every attempt of the race has ended. The best comes first.
    Ranking(Vec<Attempt>),
    /// The bisection under way has got further, or has ended. This replaces what was said of it before.
    Bisection(Box<Bisection>),
    /// The check (`--verify`) has started or ended.
    Check(Check),
    /// Something that the user should know, and that is not an error.
    Notice(String),
    /// The work has failed. `Done` follows.
    Error(Failure),

    /// The mode and the approval mode now in force.
    Control { mode: Mode, approval: Approval },
    /// The label of the model or agent that takes the next turn: "qwen3-coder · medium".
    Model(String),
    /// The same choice in full. It comes just before each `Model`.
    Chosen(Box<Chosen>),
    /// The conversation works in this worktree. It is sent once, at the start.
    Worktree(WorktreeInfo),
    /// The conversation's title.
    Title(String),
    /// The models to choose from, for `Op::ListModels`.
    Models(Vec<ModelOption>),
    /// The commands that are not built in, which replace those sent before.
    Commands(Vec<CommandInfo>),
    /// A report in Markdown, for `Op::Report`.
    Report { title: String, text: String },
    /// The result of `Op::Review`, which replaces that of the last.
    Findings(Findings),
    /// The findings with these numbers were dismissed, or sent for fixing.
    FindingsDismissed(Vec<usize>),
    /// Whether the sandbox works. This is sent when the sandbox is first needed.
    Sandbox(bool),
    /// What one request used. `cost` is in US dollars, if the price is known.
    Usage { usage: Usage, cost: Option<f64> },
    /// How full the model's window now is.
    Context(ContextUse),
    /// A background process has started, printed something or ended.
    Process(Box<Process>),
    /// A background process is no longer listed.
    ProcessRemoved(ProcessId),
    /// All the errors and warnings that are now known in the project.
    Problems(Vec<Problem>),
    /// All the resources that MCP servers now list.
    Resources(Vec<Resource>),

    /// The client has joined, and this state replaces all that it knew. It comes first, and again
    /// whenever the client has fallen too far behind to be sent what it missed.
    Joined(Box<State>),
    /// The start of a long transcript, which the `Joined` before it has left out to be quick.
    Earlier(Vec<Event>),
    /// The connection has ended.
    Closed(Closure),
}

impl Event {
    /// What the user is told before the summary of an [`Event::Summarised`].
    pub const SUMMARISED: &str = "The conversation was summarised. The model keeps your requests, the plan, the list of changed files, and this:";
}

/// What a busy agent is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// A request was sent, and nothing has come back yet.
    Waiting,
    /// Like `Waiting`, but the request continues a text that the output limit cut off.
    Continuing,
    /// The model is writing a call's arguments. The name is empty until it is known.
    Calling { name: String, bytes: usize },
    /// The call with this id has passed the gate, and its command has started.
    Running(String),
    /// The check's command has started.
    Checking,
    /// The agent wants to write, and waits for another Belay that is changing this project.
    Locked(Holder),
    /// That wait is over.
    Unlocked,
    /// The conversation is being summarised.
    Compacting,
}

/// Who holds a project's lock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Conversation {
        id: String,
        title: String,
    },
    /// A Belay that is in no conversation, such as `belay rewind`, or has not yet said which it is in.
    Other,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Conversation { id, title } => write!(f, "“{title}” ({id})")?,
            Self::Other => f.write_str("another Belay")?,
        }
        f.write_str(", which is changing this project")
    }
}

/// A worktree that Belay has made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorktreeInfo {
    pub id: String,
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
}

/// A resource of an MCP server, which a prompt can mention with `@`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// What follows the `@`: `server:uri`.
    pub name: String,
    pub description: String,
}

/// A model that the user can switch to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelOption {
    /// The name that `Op::SetModel` takes.
    pub name: String,
    /// A few words for people, such as the size of its window.
    pub detail: String,
}

/// The state of the command that must pass before a turn is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Running,
    Passed,
    Failed { attempt: u32, of: u32 },
}

/// How much of the model's window is in use, in tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextUse {
    pub used: u64,
    /// `None` until the size is known.
    pub window: Option<u64>,
}

/// What one turn came to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnSummary {
    pub time: Duration,
    /// How many files it changed.
    pub files: usize,
    /// The tokens that its requests took in and gave out.
    pub tokens: u64,
    /// The cost in US dollars. `None` if a price is unknown, and for a turn that is read from the store.
    pub cost: Option<f64>,
    /// How the check ended, if it ran.
    pub check: Option<Check>,
}

/// How a piece of work ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub reason: DoneReason,
    /// The model's final answer. It is empty for work that is not a turn or a run.
    pub answer: String,
    /// The cost in US dollars since the agent started. `None` if any request's price is unknown.
    pub cost: Option<f64>,
    /// Whether an action needed approval, or was blocked by the sandbox, and nobody could be asked.
    pub unattended_rejection: bool,
    /// Whether the user, a rule or a hook said no to an action.
    pub denied: bool,
}

/// Why a piece of work ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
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
    /// An ending with no answer, in which nothing was denied.
    pub fn because(reason: DoneReason) -> Self {
        Self {
            reason,
            answer: String::new(),
            cost: None,
            unattended_rejection: false,
            denied: false,
        }
    }

    /// The exit status of a headless run that ends like this. `docs/automation.md` lists them.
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
