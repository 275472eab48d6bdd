//! The words of the log.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::protocol::ChangeKind;

/// A position in the log, between two steps. The default lies before every store's beginning.
#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Mark(pub i64);

/// Rises with each step, and is at least the time in microseconds, so that a new store never
/// repeats the ids of one that was deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId(pub i64);

impl StepId {
    /// The position just after the step.
    pub fn mark(self) -> Mark {
        Mark(self.0)
    }

    /// The position just before the step.
    pub fn mark_before(self) -> Mark {
        Mark(self.0.saturating_sub(1))
    }
}

/// On whose behalf a step was taken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub conversation: String,
    /// The id of the prompt's entry.
    pub turn: i64,
    /// "Edit src/a.rs".
    pub label: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    Action,
    Rewind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepSummary {
    pub id: StepId,
    pub origin: Origin,
    pub kind: StepKind,
    /// The step that this one reversed, if its goal was [`super::Goal::Undo`].
    pub undoes: Option<StepId>,
    pub time: SystemTime,
    /// A folder is listed only where no path below it tells of it.
    pub changes: Vec<StepChange>,
    pub gaps: Vec<Gap>,
}

impl StepSummary {
    /// The position just after the step.
    pub fn mark(&self) -> Mark {
        self.id.mark()
    }

    /// Whether any of its changes has not been taken back.
    pub fn in_effect(&self) -> bool {
        self.changes.iter().any(|change| change.in_effect)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub in_effect: bool,
}

/// Why reversing a change may not be what the user wants. Graver doubts compare greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// Seen while a command ran, so the user may have made it.
    DuringCommand,
    /// Seen while another agent had the turn but no call under way, so most likely the user's.
    BetweenCalls,
    /// The file may have been moved here from a place that rewind cannot put it back to.
    MaybeMoved,
    /// Found after a crash, so anyone may have made it since.
    AfterCrash,
}

impl Doubt {
    /// Whether a rewind leaves the file alone until the user confirms it.
    pub fn needs_confirmation(self) -> bool {
        self > Self::BetweenCalls
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "",
            Self::DuringCommand => "changed while a command ran",
            Self::BetweenCalls => "changed between the agent's calls",
            Self::MaybeMoved => "may be a moved file that cannot be put back",
            Self::AfterCrash => "changed during or after a crash",
        })
    }
}

/// Something that changed and cannot be brought back.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub path: Option<PathBuf>,
    pub reason: GapReason,
}

impl Gap {
    pub(super) fn at(path: impl Into<PathBuf>, reason: GapReason) -> Self {
        Self { path: Some(path.into()), reason }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapReason {
    Ignored,
    Sensitive,
    TooLarge,
    Unreadable,
    Special,
    /// The gap's path is the repository's folder.
    HeadMoved,
    NotObserved,
    Evicted,
    Lost,
    StoreFull,
    Obstructed,
    LeftRunning,
}

impl fmt::Display for GapReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "ignored, so not copied",
            Self::Sensitive => "sensitive, so never copied",
            Self::TooLarge => "too large to copy",
            Self::Unreadable => "unreadable",
            Self::Special => "a special file",
            Self::HeadMoved => "HEAD moved, and rewind does not move it back",
            Self::NotObserved => "what commands changed was not observed",
            Self::Evicted => "older checkpoints were evicted from the store",
            Self::Lost => "recorded in a store that was deleted or damaged",
            Self::StoreFull => "not copied, as the store is at its cap",
            Self::LeftRunning => "what a process that was left running writes from then on",
            Self::Obstructed => "other files are in the way",
        })
    }
}
