//! The types in which the journal describes its log: positions, steps, doubts and gaps.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::process;
use crate::protocol::ChangeKind;

/// A position in the log, between two steps. The default mark lies before the start of every store.
#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Mark(pub i64);

impl Mark {
    /// The position after all that has happened, and all that will.
    pub const END: Self = Self(i64::MAX);

    /// The time of the position, in seconds since 1970.
    pub fn seconds(self) -> i64 {
        self.0 / 1_000_000
    }
}

/// The id of a step. Ids rise with each step. An id is at least the current time in microseconds,
/// so a new store never repeats the ids of a deleted store.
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

/// The conversation, turn and action that a step belongs to.
///
/// Some steps belong to no turn: a hunk that the user drops, a rewind, and a landing that is made from
/// outside the project's conversations. They are stored in the
/// same columns, so make and read those only with the functions here.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub conversation: String,
    /// The id of the conversation entry that holds the turn's prompt.
    pub turn: i64,
    /// The action as the user sees it, such as "Edit src/a.rs".
    pub label: String,
    /// The model or agent whose call it was, if that is known.
    pub author: Option<String>,
}

impl Origin {
    pub fn new(conversation: impl Into<String>, turn: i64, label: impl Into<String>) -> Self {
        Self { conversation: conversation.into(), turn, label: label.into(), author: None }
    }

    /// What stands for the user's own edits among the conversations that have had evictions.
    pub const EDITS: &str = "edits";

    /// What is stored as the conversation of dropped hunks. No real id is like it.
    pub const DROPS: &str = "drops";

    /// The origin of a change that the user makes by hand at `time`, in Unix seconds. The time stands
    /// for the turn, so that old drops are evicted one by one like old turns.
    pub fn of_drop(time: i64, label: String) -> Self {
        Self::new(Self::DROPS, time, label)
    }

    pub fn is_drop(&self) -> bool {
        self.conversation == Self::DROPS
    }

    /// What is stored as the conversation of such landings.
    pub const LANDINGS: &str = "landings";

    /// The origin of a landing that belongs to no turn. Each counts as a turn of its own.
    pub fn of_landing(label: String) -> Self {
        Self::new(Self::LANDINGS, process::now() / 1000, label)
    }

    /// The origin of a rewind. `record` is its id in the conversation store, if it can be redone.
    pub fn of_rewind(conversation: String, record: Option<i64>) -> Self {
        Self::new(conversation, record.unwrap_or_default(), "Rewind")
    }

    /// Whether this origin, of a step that is a rewind, was made for `record`.
    pub fn is_of_rewind(&self, record: i64) -> bool {
        self.turn == record
    }
}

/// Whether a step records an action or a rewind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    Action,
    Rewind,
}

/// A finished step, without the content of its files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepSummary {
    pub id: StepId,
    pub origin: Origin,
    pub kind: StepKind,
    /// The step that this step reversed, if this is a rewind with the goal [`super::Goal::Undo`].
    pub undoes: Option<StepId>,
    pub time: SystemTime,
    /// A folder that was created or deleted is listed only if the step changed nothing in it.
    pub changes: Vec<StepChange>,
    pub gaps: Vec<Gap>,
}

impl StepSummary {
    /// The position just after the step.
    pub fn mark(&self) -> Mark {
        self.id.mark()
    }

    /// Whether any change of the step is still in effect.
    pub fn in_effect(&self) -> bool {
        self.changes.iter().any(|change| change.in_effect)
    }
}

/// A change that counts as the agent's. All of a step's changes to one repository appear as one
/// change, whose path is the repository's `.git`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// False once a rewind has reversed the change, or the user has chosen to keep it.
    pub in_effect: bool,
    /// Whether a rewind was asked to reverse the change, and left it in effect.
    pub was_left: bool,
}

/// Why the user may not want a change reversed.
///
/// The order of the variants matters: a graver doubt compares greater, and
/// [`Self::needs_confirmation`] and [`Self::is_exempt`] are thresholds in that order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// A command could have made the change, but ran for so long that the user could have too.
    DuringCommand,
    /// A process that the agent left running could have made the change, and so could the user.
    Background,
    /// A source file changed while tests ran, and the tests could have written it.
    DuringTests,
    /// The file belongs to a database that a program has open.
    InUse,
    /// The command names the file, but somebody else wrote the file last.
    Shared,
    /// The file may have been moved here from a place to which a rewind cannot return it.
    MaybeMoved,
    /// The file is a copy of another, which is gone or replaced, and which the rewind does not
    /// restore.
    LastCopy,
    /// The change was found after a crash, so anyone may have made it.
    AfterCrash,
    /// Git wrote the file as part of a checkout, a merge or a stash pop that the rewind cannot
    /// reverse.
    FollowsGit,
    /// The change happened during another agent's turn, but none of that agent's calls can have
    /// made it.
    BetweenCalls,
    /// The change happened while a command ran but was not writing, so the user probably saved the
    /// file.
    Saved,
    /// The user chose to keep the file in an earlier rewind.
    Kept,
}

impl Doubt {
    /// Whether a rewind leaves the file alone until the user confirms it.
    pub fn needs_confirmation(self) -> bool {
        self > Self::DuringCommand
    }

    /// Whether the change is exempt from rewinds: it is not the agent's to take back, so a rewind
    /// that leaves it still counts as complete.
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
            Self::LastCopy => "may be the last copy of a file that is gone or was replaced",
            Self::AfterCrash => "changed during or after a crash",
            Self::FollowsGit => "written by git for a state that stays",
            Self::BetweenCalls => "not changed by one of the agent's calls",
            Self::Saved => "not written by the command, as far as can be told",
            Self::Kept => "kept in an earlier rewind",
        })
    }
}

/// Something that a rewind cannot bring back. A gap without a path concerns the step or the rewind
/// as a whole.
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

/// Why a rewind cannot bring something back. The `Display` text explains each reason to the user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapReason {
    /// The file is ignored by git. Only steps of store format 1 have this reason.
    Ignored,
    Sensitive,
    TooLarge,
    Unreadable,
    Special,
    /// HEAD moved. Only steps of store format 1 have this reason, as they did not record git's
    /// state.
    HeadMoved,
    NotObserved,
    Evicted,
    Lost,
    StoreFull,
    Obstructed,
    /// A process was left running, and the Belay that was recording its changes has died.
    LeftRunning,
    /// A process was left running, and a Belay is still recording its changes.
    StillRunning,
    /// The folder holds dependencies, build output or caches, which a tool can make again.
    Rebuilt,
    TooMany,
    Expired,
    /// A `.git` folder was deleted, replaced or damaged, or libgit2 does not know its format.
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

    /// Whether a path that has no copy for this reason may hold content that the user needs.
    pub(super) fn may_be_needed(self) -> bool {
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
            Self::HeadMoved => "a move of HEAD, whose old place is not recorded",
            Self::NotObserved => "what commands changed, which was not observed",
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
