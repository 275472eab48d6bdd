//! Live conversations: those that have a host, whether or not a window shows them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Failure, Status, encoding};

/// What to call a conversation with this `title`, which is empty until it has a prompt or a name.
pub fn name_for(title: &str) -> &str {
    if title.is_empty() { "New conversation" } else { title }
}

/// What a live conversation says of itself, for lists. Its texts are redacted.
///
/// Every version of Belay reads the listings of every other, so change this type compatibly.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub id: String,
    /// Empty until the conversation has a prompt or a name.
    pub title: String,
    /// The root of the conversation's project.
    #[serde(with = "encoding::path")]
    pub project: PathBuf,
    pub state: LiveState,
    /// What the conversation waits for, is doing, or said last.
    pub last_line: String,
    /// The cost in US dollars since the host started. `None` if any request's price is unknown.
    pub cost: Option<f64>,
    /// When the host started, in seconds since 1970.
    pub started: i64,
    /// How many windows are attached.
    pub windows: usize,
    /// How many background processes are running.
    pub processes: usize,
    /// The id of the host's process.
    pub pid: u32,
    /// The version of Belay that the host runs.
    pub version: String,
}

impl Listing {
    /// The title, or words that stand for a missing one.
    pub fn name(&self) -> &str {
        name_for(&self.title)
    }

    /// The key by which lists are sorted: those that wait come first, and then the newest.
    pub fn urgency(&self) -> impl Ord {
        (self.state, -self.started, &self.id)
    }
}

/// Whether a conversation needs the user. The states sort by how much it does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiveState {
    /// A review or a question is open.
    Waiting,
    Working,
    #[default]
    Idle,
}

impl LiveState {
    pub fn of(status: &Status) -> Self {
        match (&status.request, &status.work) {
            (Some(_), _) => Self::Waiting,
            (None, Some(_)) => Self::Working,
            (None, None) => Self::Idle,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Working => "working",
            Self::Idle => "idle",
        }
    }
}

/// Why a host's client gets no more events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Closure {
    /// The host has stopped its work and its processes, and has saved the conversation.
    #[error("the conversation was stopped")]
    Stopped,
    /// The host has gone without a word, as when it is killed.
    #[error("the conversation's process was killed or has crashed")]
    Lost,
    /// The client never joined, as the host could not start or would not let it in.
    #[error("{failure}")]
    Refused {
        failure: Failure,
        /// Whether the cause is in how Belay was called.
        is_usage: bool,
    },
}
