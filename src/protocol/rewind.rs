//! How a front end names a checkpoint and asks for a rewind.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::encoding;

/// A turn, a step, or some edits of the user's. A turn is known by the entry id of its prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionId {
    /// Written `12`.
    Turn(i64),
    /// A turn, and the number of one of its steps that changed something. Written `12.3`.
    Step(i64, u32),
    /// All that the user changed between that step and the next. Written `12.3e`.
    Edits(i64, u32),
}

impl ActionId {
    pub fn turn(self) -> i64 {
        let (Self::Turn(turn) | Self::Step(turn, _) | Self::Edits(turn, _)) = self;
        turn
    }

    fn parse(text: &str) -> Option<Self> {
        let Some((turn, step)) = text.split_once('.') else {
            return text.parse().ok().map(Self::Turn);
        };
        Some(match step.strip_suffix('e') {
            Some(step) => Self::Edits(turn.parse().ok()?, step.parse().ok()?),
            None => Self::Step(turn.parse().ok()?, step.parse().ok()?),
        })
    }
}

impl fmt::Display for ActionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Turn(turn) => turn.to_string(),
            Self::Step(turn, step) => format!("{turn}.{step}"),
            Self::Edits(turn, step) => format!("{turn}.{step}e"),
        })
    }
}

/// The moment before or after an action.
///
/// Users write the action's id for the moment before it, and add a `+` for the moment after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointId {
    Before(ActionId),
    After(ActionId),
}

impl CheckpointId {
    pub fn action(self) -> ActionId {
        let (Self::Before(action) | Self::After(action)) = self;
        action
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Before(action) => write!(f, "{action}"),
            Self::After(action) => write!(f, "{action}+"),
        }
    }
}

impl std::str::FromStr for CheckpointId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('+') {
            Some(action) => ActionId::parse(action).map(Self::After),
            None => ActionId::parse(text).map(Self::Before),
        };
        parsed.ok_or("a checkpoint looks like 12, 12+ or 12.3; `belay rewind --list` shows them")
    }
}

/// A rewind, with the choices that the user made in its preview.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub target: RewindTarget,
    pub scope: RewindScope,
    /// Files to leave as they are.
    #[serde(with = "encoding::paths")]
    pub skip: BTreeSet<PathBuf>,
    /// Files to restore although the user's own edits are in the way.
    #[serde(with = "encoding::paths")]
    pub confirm: BTreeSet<PathBuf>,
    /// The digest of the plan that the user was shown. If the plan has changed since, the rewind
    /// fails and does nothing.
    pub previewed: Option<u64>,
}

/// Where a rewind goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RewindTarget {
    /// To before the last turn whose changes are still in effect.
    #[default]
    LastTurn,
    /// To before the last prompt, whether or not its turn changed a file.
    LastPrompt,
    Checkpoint(CheckpointId),
    /// To before this turn, taking back only the changes that the turn itself made.
    TurnAlone(i64),
    /// Takes back one action and keeps all that came later. If the action is on an abandoned branch, it
    /// is brought over instead. The chat stays where it is.
    Only(ActionId),
    /// Makes again one action that was taken back. The chat stays where it is.
    Again(ActionId),
    /// To where things stood before the last rewind.
    Redo,
    /// Puts back the hunk that was last dropped. The chat stays where it is.
    LastDrop,
}

/// What a rewind moves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
