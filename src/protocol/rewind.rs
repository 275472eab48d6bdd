//! How a front end names a checkpoint and asks for a rewind.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::encoding;

/// The moment before or after a turn. A turn is known by the entry id of its prompt.
///
/// Users write `12` for the moment before turn 12, and `12+` for the moment after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
