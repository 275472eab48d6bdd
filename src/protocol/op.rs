//! What a front end can ask of the agent.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Answer, Approval, BisectSpec, Bytes, CheckpointId, CommitSpec, Effort, Image, IndexChange,
    Invocation, LandSpec, Mode, ProcessId, ProcessOp, RaceSpec, RequestId, ReviewSpec, Rewind,
    encoding,
};

/// A request from a front end. Each is answered by exactly one [`Event::Ack`].
///
/// Some ops are *work* (see [`Op::is_work`]). The agent does one piece of work at a time, between an
/// [`Event::Started`] and an [`Event::Done`]. Work that arrives meanwhile waits its turn, and is
/// acknowledged when it starts. Every other op takes effect at once, even in the middle of a turn.
///
/// [`Event::Ack`]: super::Event::Ack
/// [`Event::Started`]: super::Event::Started
/// [`Event::Done`]: super::Event::Done
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// Starts a turn. If a turn or a run is under way, the prompt *steers* it instead: it is queued
    /// (`Event::Queued`), and enters the conversation before the next request.
    Prompt(Prompt),
    /// Has the director plan a task and give each step to an agent. `Event::Plan` shows the progress.
    Run(RunSpec),
    /// Has several models or agents try a task, each in a worktree. `Event::Attempt` shows the
    /// progress, and `Event::Ranking` the result.
    Race(RaceSpec),
    /// Brings the work in worktrees over to the checkout that they were made from.
    Land(LandSpec),
    /// Starts a turn in which the agent resolves the overlaps between its worktree and the project.
    Resolve,
    /// Runs a command that the user typed. It passes no gate and rewind does not cover it, but the
    /// model is told of it. Front ends see it as a tool call.
    Shell { command: String, background: bool },
    /// Moves the files, the conversation or both to another checkpoint. `Event::Opened` then replays
    /// the conversation.
    Rewind(Rewind),
    /// Finds the first step at which a command fails. `Event::Bisection` shows the progress and the
    /// result.
    Bisect(BisectSpec),
    /// Starts a turn that is given the step which the latest bisection has found, and the failure.
    FixCulprit,
    /// Shows the conversation anew if another process has rewound it.
    Reload,
    /// Makes a change of the user's own, such as dropping a hunk, as a step that can be undone.
    WriteFile(FileWrite),
    /// Stages or unstages files, or parts of them. If one is refused, none is changed.
    Stage(Vec<IndexChange>),
    /// Offers the changes that are not staged, drafts a message, puts it in a review, and commits if
    /// that is accepted.
    Commit(CommitSpec),
    /// Switches to a new branch, once the user has accepted its name. Without a `name`, one is
    /// drafted from the `purpose`, or else from the changes and the conversation.
    Branch { name: Option<String>, purpose: Option<String> },
    /// Drafts a pull request and puts it in a review. If that is accepted, pushes and opens it.
    PullRequest { base: Option<String>, is_draft: bool, hint: Option<String> },
    /// Has a fresh, read-only model or agent review some changes. `Event::Findings` is the result.
    Review(ReviewSpec),
    /// Summarises the conversation now, optionally with special care for one subject.
    Compact(Option<String>),
    /// Puts the latest summary in a review, and keeps the user's edit of it.
    EditSummary,
    /// Gives the next turns to another agent, named `AGENT` or `AGENT:ACCOUNT`. The name `belay`
    /// selects Belay's own model. `Event::Model` confirms the change.
    SetAgent(String),

    /// Stops the work under way, which then ends with `DoneReason::Interrupted`. Background
    /// processes keep running, and waiting work still starts. Does nothing if the agent is idle.
    Cancel,
    /// Stops the attempt with this number. The race goes on without it.
    StopAttempt(usize),
    /// Answers the open review or question. Refused if that request is no longer open.
    Answer(RequestId, Answer),
    /// Takes back the queued prompts. They return, joined, in `Event::PromptReturned`.
    Unqueue,
    /// Says that the returned prompts are in a composer now. `Event::ReturnedTaken` confirms that.
    TakeReturned,
    /// Changes the mode, which an open review obeys too. `Event::Control` confirms the change.
    SetMode(Mode),
    /// Changes the approval mode, in the same way as [`Op::SetMode`].
    SetApproval(Approval),
    /// Uses another model from the next request on. The name is a role, an id, a profile or
    /// `MODEL@PROFILE`. `Event::Model` confirms the change. Refused while another agent is selected.
    SetModel(String),
    /// Changes how hard the model thinks, in the same way as [`Op::SetModel`].
    SetEffort(Effort),
    /// Gives the conversation a title. `Event::Title` confirms the change.
    Rename(String),
    /// Gives a checkpoint of this conversation a name. An empty name removes the one that it has.
    NameCheckpoint(CheckpointId, String),
    /// Asks a question about the conversation, of which neither the question nor the answer becomes
    /// a part. The answer is an `Event::Report`, which comes before the acknowledgement.
    SideQuestion(String),
    /// Takes the findings with these numbers off the list. `Event::FindingsDismissed` confirms that.
    DismissFindings(Vec<usize>),
    /// Asks every provider for its models. `Event::Models` comes before the acknowledgement.
    ListModels,
    /// Reads the folders of commands again. `Event::Commands` follows if the list has changed.
    ListCommands,
    /// Asks for a report. `Event::Report` comes before the acknowledgement.
    Report(Topic),
    /// Reads the settings of MCP servers again, starts and stops servers to match, and reconnects to
    /// those that are down. An `Event::Report` says what was done.
    RestartServers,
    /// Stops waiting for the running foreground command, which goes on as a background process.
    BackgroundCommand,
    /// Controls a background process. Refused if there is none with this id.
    Process(ProcessId, ProcessOp),
    /// Asks for a page or `all` of the chat up to the entry `last`, which is [`Status::unshown`](super::Status::unshown).
    /// `Event::Past` answers, unless the chat has changed meanwhile.
    ShowPast { last: i64, all: bool },
    /// Says which file the user has open, for the tools that read the viewer.
    View(Option<Viewing>),
    /// Stops the work under way, refuses waiting work, ends all processes, and then closes every
    /// client's event channel.
    Shutdown,
}

impl Op {
    /// Whether this op keeps the agent busy until an `Event::Done`.
    pub fn is_work(&self) -> bool {
        matches!(
            self,
            Self::Prompt(_)
                | Self::Run(_)
                | Self::Race(_)
                | Self::Land(_)
                | Self::Resolve
                | Self::Shell { .. }
                | Self::Rewind(_)
                | Self::Bisect(_)
                | Self::FixCulprit
                | Self::Reload
                | Self::WriteFile(_)
                | Self::Stage(_)
                | Self::Commit(_)
                | Self::Branch { .. }
                | Self::PullRequest { .. }
                | Self::Review(_)
                | Self::Compact(_)
                | Self::EditSummary
                | Self::SetAgent(_)
        )
    }
}

/// A message from the user, with whatever goes along with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// Text files and images, which the agent reads and checks.
    #[serde(with = "encoding::paths")]
    pub attachments: Vec<PathBuf>,
    /// The command whose text is sent in place of `text`, which is then the line that was typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Box<Invocation>>,
    /// The part of `text` that a person wrote, if that is not all. Only there does `@path` name a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<String>,
}

impl Prompt {
    /// The prompt for a line that the user has typed, which may start with a command.
    pub fn typed(text: String) -> Self {
        Self { command: Invocation::parse(&text).map(Box::new), text, ..Self::default() }
    }

    /// Adds `more` to the end of the message. It is no argument of the command, if there is one.
    pub fn append(&mut self, more: &str) {
        self.text += more;
        if let Some(command) = &mut self.command {
            command.appended += more;
        }
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Returns the word with which a prompt points at the file `name`: `@name`, in quotes if need be.
pub fn mention(name: &str) -> String {
    if name.contains(char::is_whitespace) { format!("@\"{name}\"") } else { format!("@{name}") }
}

/// What the director is to do, for `belay run` and `/run`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    /// `None` goes on with the steps that are left of this conversation's last run.
    pub task: Option<RunTask>,
    /// Files that each agent in the run is given with its first step.
    #[serde(with = "encoding::paths")]
    pub attachments: Vec<PathBuf>,
    /// The agent to try first. Without one, the selected external agent is first, if there is any.
    pub first_agent: Option<String>,
    /// Whether the user accepts the plan before it is followed. In plan mode they always do.
    pub reviews_plan: bool,
    /// Whether the run was started from a shell, so that its advice names `belay` commands and not
    /// slash commands.
    pub is_from_shell: bool,
}

/// The task of a new run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunTask {
    /// The whole task, piped input included.
    pub prompt: Prompt,
    /// The part of the task that the user wrote. Only a list in here can become the plan, as a list
    /// in piped input is data.
    pub written: String,
}

impl RunTask {
    /// The task for a line that the user has typed, to which more may be appended.
    pub fn typed(text: String) -> Self {
        Self { written: text.clone(), prompt: Prompt::typed(text) }
    }
}

/// A change to one file that the user makes from a front end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileWrite {
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    /// The content that the user was looking at, or `None` for no file. The write fails if the file
    /// holds anything else by now.
    #[serde(with = "encoding::optional_bytes")]
    pub before: Option<Bytes>,
    /// `None` deletes the file.
    #[serde(with = "encoding::optional_bytes")]
    pub after: Option<Bytes>,
    /// What the user did, as the model will read it: "dropped this hunk: …".
    pub description: String,
}

/// Something that the agent can report on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// What fills the model's window.
    Context,
    Usage,
    Tools,
    Providers,
    /// The MCP servers.
    Servers,
    Skills,
    Memory,
    /// A fresh summary of the repository.
    Repository,
    /// The list of background processes.
    Processes,
    /// The latest output of one background process.
    Process(ProcessId),
}

/// The file that the user has open in the viewer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Viewing {
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    /// The selected lines, counted from 1.
    pub selection: Option<RangeInclusive<usize>>,
}
