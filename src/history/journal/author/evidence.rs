//! What is known of one party's work, and how well a change fits that.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Write;
use crate::process::{Nanos, WriteLog};

/// What is known of a command or a file tool. The default knows nothing, and so fits any change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evidence {
    /// What it can change beside its `targets`.
    pub reach: Reach,
    /// The paths that its text says it changes, with all below them.
    pub targets: HashSet<PathBuf>,
    /// Those of them that did not exist, and that are no copies.
    pub creations: Vec<PathBuf>,
    /// What its text says it copies or moves.
    pub sources: Vec<Source>,
    /// Whether its text has a git command that writes.
    pub runs_git: bool,
    /// Whether its text hands work to a process whose writes are not counted.
    pub evades_meter: bool,
    pub writes: WriteLog,
    /// Whether all this rests on what another agent told of its calls.
    pub is_reported: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    /// Where the content goes. `None` for a program such as `tar` or `gzip`, which may put it in
    /// any file that the command names, or that is named after the source.
    pub destination: Option<PathBuf>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            reach: Reach::Anything,
            targets: HashSet::new(),
            creations: Vec::new(),
            sources: Vec::new(),
            runs_git: false,
            evades_meter: false,
            writes: WriteLog::unknown(0..Nanos::MAX),
            is_reported: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    Nothing,
    /// Anything but the source files that exist, and git's state.
    NoSources,
    Anything,
}

/// A test runner also writes progress and caches, so its count can exceed the size of a source file
/// that it wrote by up to this many bytes. For a file that it made, more is allowed.
const EDIT_SLACK: u64 = 64;
const NEW_FILE_SLACK: u64 = 512;

/// How well a change fits a party's evidence. A better fit compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Impossible,
    /// The party did not write the file last, though it may have written it before.
    Unlikely,
    /// The same, for a file that the party says it writes.
    Overwritten,
    /// The party seldom writes source files, but this one is new, or as large as what it wrote.
    Suggestive,
    /// The party was writing at that moment. The shorter it wrote in all, the more that means.
    Possible(Reverse<Duration>),
    Certain,
}

impl Evidence {
    /// The evidence of a party that changes `targets` and nothing else.
    pub fn of_paths(targets: impl IntoIterator<Item = PathBuf>, writes: WriteLog) -> Self {
        let targets = targets.into_iter().collect();
        Self { reach: Reach::Nothing, targets, writes, ..Self::default() }
    }

    /// With what the command was counted to write.
    pub fn with_writes(mut self, writes: WriteLog) -> Self {
        self.writes = if self.evades_meter { writes.into_unknown() } else { writes };
        self
    }

    /// Adds what the text of another command tells, which ran as part of the same work.
    pub fn include(&mut self, other: Self) {
        self.reach = self.reach.max(other.reach);
        self.targets.extend(other.targets);
        self.creations.extend(other.creations);
        self.sources.extend(other.sources);
        self.runs_git |= other.runs_git;
        self.evades_meter |= other.evades_meter;
    }

    pub fn names(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.targets.contains(it))
    }

    /// Whether, at the time of `write`, the party ran only programs that edit no source files, such
    /// as test runners and compilers.
    pub(super) fn is_testing(&self, write: &Write<'_>) -> bool {
        self.reach == Reach::NoSources || write.is_amid_runners(&self.writes)
    }

    pub(super) fn fit(&self, write: &Write<'_>) -> Fit {
        let is_named = if write.is_git() { self.runs_git } else { self.names(write.path()) };
        if self.reach == Reach::Nothing && !is_named {
            return Fit::Impossible;
        }
        match write.could_come_from(&self.writes) {
            true if is_named || write.is_all_of(&self.writes) => Fit::Certain,
            true if self.is_testing(write) && write.is_to_source() => {
                let matches = write.matches_size(&self.writes, EDIT_SLACK);
                if matches { Fit::Suggestive } else { Fit::Unlikely }
            }
            true if self.is_testing(write)
                && write.makes_source()
                && !write.matches_size(&self.writes, NEW_FILE_SLACK) =>
            {
                Fit::Suggestive
            }
            true => Fit::Possible(Reverse(self.writes.busy_time())),
            false if !write.follows_any_of(&self.writes) => Fit::Impossible,
            false if is_named => Fit::Overwritten,
            false => Fit::Unlikely,
        }
    }
}
