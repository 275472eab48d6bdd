use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Answer, Approval, Bytes, Effort, Image, Mode, RequestId};

/// What a front end asks of the agent. Dropping the sender shuts the agent down.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    /// Starts a turn, or steers the next step of the one that is running.
    Prompt(Prompt),
    /// Something for the model alone to read, with its next request.
    Note(String),
    /// Takes back the steering that has not been used yet. It comes back as `Event::PromptReturned`.
    Unqueue,
    Cancel,
    Answer(RequestId, Answer),
    SetMode(Mode),
    SetApproval(Approval),
    /// Switches to the conversation with this id, or to a new one.
    Open(Option<String>),
    Rewind(Rewind),
    WriteFile(FileWrite),
    /// Drafts a message for what is staged, and commits once it is accepted.
    Commit,
    /// Goes on with another model, from the next request on: a role, an id, a profile or
    /// `MODEL@PROFILE`. Answered by `Event::Model`, or by a notice that says why not.
    SetModel(String),
    SetEffort(Effort),
    /// Gives the turns from here on to this agent, or `AGENT:ACCOUNT`. Belay's own is `belay`.
    SetAgent(String),
    /// Answered by `Event::Models`.
    ListModels,
    /// Summarises the conversation now, with care for this focus.
    Compact(Option<String>),
    /// Puts the latest summary in a review, and takes the user's edit of it.
    EditSummary,
    /// Connects again to the MCP servers that are down. Answered by `Event::Report`.
    RestartServers,
    /// Answered by `Event::Report`.
    Report(Topic),
    /// The user's own command. It is not gated or journaled, and the model is told of it.
    Shell {
        command: String,
        background: bool,
    },
    /// Lets the running foreground command go on as a background process.
    BackgroundCommand,
    Process(ProcessId, ProcessOp),
    /// What the user has open in the viewer.
    View(Option<Viewing>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// Text files and images to send along, which the agent reads and checks.
    pub attachments: Vec<PathBuf>,
}

impl Op {
    /// Whether the agent is busy with it until its `Done`. The others take effect even in mid-turn.
    pub fn is_work(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Prompt(_)
                | Shell { .. }
                | SetAgent(_)
                | Open(_)
                | Compact(_)
                | EditSummary
                | Commit
                | Rewind(_)
                | WriteFile(_)
        )
    }
}

/// The word with which a prompt points at the file `name`. As a mention ends at the first space, a
/// file that has one joins the `attachments` instead.
pub fn mention(name: &str, attachments: &mut Vec<PathBuf>) -> String {
    if !name.contains(char::is_whitespace) {
        return format!("@{name}");
    }
    attachments.push(name.into());
    format!("`{name}`")
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// One end of a turn, which is known by its prompt's entry. Written `12`, and `12+` for the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CheckpointId {
    Before(i64),
    After(i64),
}

impl CheckpointId {
    pub fn turn(self) -> i64 {
        let (Self::Before(turn) | Self::After(turn)) = self;
        turn
    }
}

impl std::fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Before(turn) => write!(f, "{turn}"),
            Self::After(turn) => write!(f, "{turn}+"),
        }
    }
}

impl std::str::FromStr for CheckpointId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('+') {
            Some(turn) => turn.parse().map(Self::After),
            None => text.parse().map(Self::Before),
        };
        parsed.map_err(|_| "a checkpoint looks like 12 or 12+; `belay rewind --list` shows them")
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rewind {
    pub target: RewindTarget,
    pub scope: RewindScope,
    /// Files to leave as they are.
    pub skip: BTreeSet<PathBuf>,
    /// Files to restore although the user's own edits are in the way.
    pub confirm: BTreeSet<PathBuf>,
    /// The digest of the plan that the user was shown. If the plan is another by now, nothing is done.
    pub previewed: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RewindTarget {
    /// Before the last turn in this project whose changes are still in effect.
    #[default]
    LastTurn,
    Checkpoint(CheckpointId),
    /// Before this turn, but only for what is surely the agent's, as nobody has seen a preview.
    Certain(i64),
    /// Back to where things stood before the last rewind.
    Redo,
    /// Puts back the hunk that was last dropped. The chat stays where it is.
    LastDrop,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RewindScope {
    #[default]
    Both,
    Files,
    Chat,
}

impl RewindScope {
    pub fn has_files(self) -> bool {
        self != Self::Chat
    }

    pub fn has_chat(self) -> bool {
        self != Self::Files
    }
}

/// A change that the user makes from the workspace, such as dropping a hunk.
#[derive(Debug, Clone, PartialEq)]
pub struct FileWrite {
    pub path: PathBuf,
    /// What the user was looking at. `None` is no file.
    pub before: Option<Bytes>,
    pub after: Option<Bytes>,
    /// What the user did, as the model will read it: "dropped this hunk: …".
    pub description: String,
}

/// Something that the agent can report on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// What fills the window.
    Context,
    Usage,
    Tools,
    Providers,
    Servers,
    Skills,
    Memory,
    /// A fresh summary of the repository.
    Repository,
}

/// Counted from 1, in the order in which processes went to the background.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId(pub u32);

#[derive(Debug, Clone, PartialEq)]
pub enum ProcessOp {
    Input(Vec<u8>),
    Resize {
        columns: u16,
        rows: u16,
    },
    Stop,
    Restart,
    /// Stops it, and takes it off the list.
    Dismiss,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Viewing {
    pub path: PathBuf,
    /// The selected lines, counted from 1.
    pub selection: Option<std::ops::RangeInclusive<usize>>,
}
