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

/// A change that counts as the agent's. All changes to one repository are one, with the path of
/// its `.git`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// False once it was taken back, or the user chose to keep it.
    pub in_effect: bool,
    /// Whether a rewind has tried to take it back, and had to leave it.
    pub was_left: bool,
}

/// Why reversing a change may not be what the user wants. Graver doubts compare greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// A command could have made it, but ran for so long that the user could have too.
    DuringCommand,
    /// A process that the agent left running could have made it, and so could the user.
    Background,
    /// A source file that changed while tests ran, and that they could have written.
    DuringTests,
    /// A database that a program has open.
    InUse,
    /// The command names the file, but the last write to it was somebody else's.
    Shared,
    /// The file may have been moved here from a place that rewind cannot put it back to.
    MaybeMoved,
    /// The file is a copy of one that has gone and does not come back.
    LastCopy,
    /// Found after a crash, so anyone may have made it since.
    AfterCrash,
    /// Git wrote the file to follow a commit or a stash that stays as it is.
    FollowsGit,
    /// Seen while another agent had the turn, but none of its calls can have made it.
    BetweenCalls,
    /// Seen while a command ran, at a moment when the command was not writing.
    Saved,
    /// The user chose to keep it in an earlier rewind.
    Kept,
}

impl Doubt {
    /// Whether a rewind leaves the file alone until the user confirms it.
    pub fn needs_confirmation(self) -> bool {
        self > Self::DuringCommand
    }

    /// Whether the change is not the agent's to take back, so that a rewind which leaves it is
    /// complete all the same.
    pub fn is_exempt(self) -> bool {
        self >= Self::FollowsGit
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "",
            Self::DuringCommand => "changed while a command ran, so it may be yours",
            Self::Background => "changed by you or by a process that the agent left running",
            Self::DuringTests => "changed by you or by the tests that were running",
            Self::InUse => "open in a program that must be closed first",
            Self::Shared => "changed by a command, and then by somebody else",
            Self::MaybeMoved => "may be a moved file that cannot be put back",
            Self::LastCopy => "may be the last copy of a file that has gone",
            Self::AfterCrash => "changed during or after a crash",
            Self::FollowsGit => "written by git for a state that stays",
            Self::BetweenCalls => "not changed by one of the agent's calls",
            Self::Saved => "not written by the command, as far as can be told",
            Self::Kept => "kept in an earlier rewind",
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapReason {
    /// Only in steps of format 1, which covered no ignored file.
    Ignored,
    Sensitive,
    TooLarge,
    Unreadable,
    Special,
    /// Only in steps of format 1, which did not record git's state.
    HeadMoved,
    NotObserved,
    Evicted,
    Lost,
    StoreFull,
    Obstructed,
    /// A process was left running, and the Belay that followed its changes has died.
    LeftRunning,
    /// A process was left running, and its changes are being followed.
    StillRunning,
    Rebuilt,
    TooMany,
    Expired,
    /// A `.git` folder was deleted, replaced or damaged.
    Repository,
    GitSettings,
    GitMoved,
    Pushed,
    Pruned,
    Stashed,
}

impl GapReason {
    /// Whether a rewind with this gap is incomplete.
    pub fn is_loss(self) -> bool {
        !matches!(self, Self::Rebuilt | Self::StillRunning)
    }

    /// Whether what is not copied for this reason is content that the user may need.
    pub(super) fn is_precious(self) -> bool {
        self.is_loss() && !matches!(self, Self::Special | Self::Repository)
    }
}

impl fmt::Display for GapReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "ignored, so not copied",
            Self::Sensitive => "a secret of which there is no copy",
            Self::TooLarge => "too large to copy",
            Self::Unreadable => "unreadable",
            Self::Special => "a special file",
            Self::HeadMoved => "HEAD moved, and where it was is not recorded",
            Self::NotObserved => "what commands changed was not observed",
            Self::Evicted => "older checkpoints were evicted from the store",
            Self::Lost => "the stored copy was deleted or damaged",
            Self::StoreFull => "not copied, for lack of room in the store",
            Self::Obstructed => "other files are in the way",
            Self::LeftRunning => "what a process that was left running wrote",
            Self::StillRunning => "what a process that was left running writes from now on",
            Self::Rebuilt => "a folder that tools rebuild",
            Self::TooMany => "ignored, with too many files to copy",
            Self::Expired => "a secret, whose copy was kept for seven days",
            Self::Repository => "git's own files are not copied",
            Self::GitSettings => "git's settings, hooks or worktrees changed",
            Self::GitMoved => "git has moved on since, so it stays as it is",
            Self::Pushed => "the agent's commit was pushed, so it stays",
            Self::Pruned => "git has deleted the commits that it would need",
            Self::Stashed => "the change is in git's stash, so pop or drop that first",
        })
    }
}
