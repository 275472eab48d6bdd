//! What is known about one party's work, and how well a change fits that evidence.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Write;
use crate::process::{Nanos, WriteLog};

/// What is known about a command or a file tool, from its text and from counting its writes. The
/// default evidence rules nothing out, and so fits any change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evidence {
    /// What the party can change besides its `targets`.
    pub reach: Reach,
    /// The paths that the command's text says it changes. A target includes everything below it.
    pub targets: HashSet<PathBuf>,
    /// The targets that did not exist before the command, and that are not copies.
    pub creations: Vec<PathBuf>,
    /// The paths that the command's text says it copies or moves.
    pub sources: Vec<Source>,
    /// The archives that the command's text says it writes.
    #[serde(default)]
    pub archives: Vec<Archive>,
    /// Whether the command's text has a git command that writes.
    pub runs_git: bool,
    /// Whether the command's text hands work to a process whose writes are not counted.
    pub evades_meter: bool,
    /// When the party wrote, and how many bytes.
    pub writes: WriteLog,
    /// Whether the evidence comes from another agent's report of its calls.
    pub is_reported: bool,
}

/// A path whose content a command copies, moves or packs, according to the command's text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    /// Where the content goes. `None` for a program such as `tar` or `gzip`, which may put it in
    /// any file that the command names, or that is named after the source.
    pub destination: Option<PathBuf>,
    /// The size before the command, if the source is a file that is not empty.
    pub size: Option<u64>,
}

impl Source {
    /// Describes `path` as it is now, which is before the command runs.
    pub fn new(path: PathBuf, destination: Option<PathBuf>) -> Self {
        let file = path.metadata().ok().filter(|it| it.is_file() && it.len() > 0);
        Self { path, destination, size: file.map(|it| it.len()) }
    }
}

/// A file into which a command packs other files, according to the command's text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Archive {
    pub path: PathBuf,
    /// The files and folders that go into it.
    pub inputs: Vec<PathBuf>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            reach: Reach::Anything,
            targets: HashSet::new(),
            creations: Vec::new(),
            sources: Vec::new(),
            archives: Vec::new(),
            runs_git: false,
            evades_meter: false,
            writes: WriteLog::unknown(0..Nanos::MAX),
            is_reported: false,
        }
    }
}

/// What a party can change besides the paths that it names. A wider reach compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    Nothing,
    /// Anything except existing source files and git's state.
    NoSources,
    Anything,
}

/// A test runner also writes progress and caches, so its byte count can exceed the size of a source
/// file that it edited by up to this much.
const EDIT_SLACK: u64 = 64;
/// The same allowance for a source file that the test runner created.
const NEW_FILE_SLACK: u64 = 512;

/// How well a change fits a party's evidence. A better fit compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// The party cannot have made the change.
    Impossible,
    /// The party did not write the file last, though it may have written it before.
    Unlikely,
    /// Like `Unlikely`, but the party's text names the file.
    Overwritten,
    /// The party seldom writes source files, but this file is new, or its size matches what the
    /// party wrote.
    Suggestive,
    /// The party was writing at that moment. The less time the party spent writing in all, the
    /// better the fit.
    Possible(Reverse<Duration>),
    /// The party was writing at that moment, and it names the file or wrote just the file's size.
    Certain,
}

impl Evidence {
    /// The evidence of a party that changes `targets` and nothing else.
    pub fn of_paths(targets: impl IntoIterator<Item = PathBuf>, writes: WriteLog) -> Self {
        let targets = targets.into_iter().collect();
        Self { reach: Reach::Nothing, targets, writes, ..Self::default() }
    }

    /// Whether the party can change anything at all.
    pub fn may_write(&self) -> bool {
        self.reach != Reach::Nothing || !self.targets.is_empty() || self.runs_git
    }

    /// Sets the writes that were counted for the command. If the command hands work to a process
    /// that is not counted, the counts are treated as unknown.
    pub fn with_writes(mut self, writes: WriteLog) -> Self {
        self.writes = if self.evades_meter { writes.into_unknown() } else { writes };
        self
    }

    /// Adds the evidence from the text of `other`, a command that ran as part of the same work.
    pub fn include(&mut self, other: Self) {
        self.reach = self.reach.max(other.reach);
        self.targets.extend(other.targets);
        self.creations.extend(other.creations);
        self.sources.extend(other.sources);
        self.archives.extend(other.archives);
        self.runs_git |= other.runs_git;
        self.evades_meter |= other.evades_meter;
    }

    /// Whether `path` is a target, or is below one.
    pub fn names(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.targets.contains(it))
    }

    /// Whether, at the time of `write`, the party ran only programs that edit no source files, such
    /// as test runners and compilers.
    pub(super) fn is_testing(&self, write: &Write<'_>) -> bool {
        self.reach == Reach::NoSources || write.is_while_only_runners_wrote(&self.writes)
    }

    pub(super) fn fit(&self, write: &Write<'_>) -> Fit {
        let is_named = if write.is_git() { self.runs_git } else { self.names(write.path()) };
        if self.reach == Reach::Nothing && !is_named {
            return Fit::Impossible;
        }
        match write.could_come_from(&self.writes) {
            true if is_named || write.accounts_for_bytes_in(&self.writes) => Fit::Certain,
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
            false if !write.is_after_activity_in(&self.writes) => Fit::Impossible,
            false if is_named => Fit::Overwritten,
            false => Fit::Unlikely,
        }
    }
}
