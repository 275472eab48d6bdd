//! The review in which the user chooses what to bring over from worktrees.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Attempt, Bytes, ChangeKind, encoding};

/// What `/land` and `belay worktree land` ask for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LandSpec {
    /// The worktrees to land, each named by its id, the start of its id, or `latest`. An empty list
    /// means the conversation's own worktree, or else those of its last race.
    pub worktrees: Vec<String>,
    /// The paths from the root that are left out, each with all below it.
    #[serde(with = "encoding::paths")]
    pub keep: Vec<PathBuf>,
    /// The paths that land although git ignores them, or although they overlap the project's edits.
    #[serde(with = "encoding::paths")]
    pub also: Vec<PathBuf>,
    /// Whether the check must pass on the merged result first.
    pub checks_first: bool,
    /// Whether the user has agreed beforehand, so that there is no review.
    pub is_agreed: bool,
    /// Whether it was asked for from a shell, so that advice names `belay` commands.
    pub is_from_shell: bool,
}

/// The work in one worktree, or in the rival ones of a race, that has yet to reach the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// The best attempt comes first.
    pub offers: Vec<Offer>,
    /// What is ticked at first, and what plain acceptance lands.
    pub picks: Vec<Pick>,
    /// The command that can be run on the merged result first.
    pub check: Option<String>,
    /// What the judge of a race thinks.
    pub opinion: Option<String>,
    /// Whether [`super::Answer::Resolve`] is offered.
    pub can_resolve: bool,
}

/// What one worktree would change in the project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The worktree's id.
    pub worktree: String,
    /// How the work fared, if it was done in a race.
    pub attempt: Option<Attempt>,
    /// Sorted by name.
    pub files: Vec<OfferedFile>,
    /// The ignored files and folders that commands made or changed. They stay in the worktree.
    pub ignored: Vec<String>,
}

/// One path, as it was at the worktree's start and as it is there now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfferedFile {
    /// The path from the root.
    #[serde(with = "encoding::path")]
    pub name: PathBuf,
    pub kind: ChangeKind,
    /// A side is `None` if it is absent, and both are if they cannot be shown.
    #[serde(with = "encoding::optional_bytes")]
    pub before: Option<Bytes>,
    #[serde(with = "encoding::optional_bytes")]
    pub after: Option<Bytes>,
    /// Why the bytes do not describe the whole change. Such a file lands whole or not at all.
    pub caveat: Option<String>,
    /// Why the change cannot simply be merged into the project.
    pub obstacle: Option<String>,
    /// The hunks of the diff that overlap the project's own edits.
    pub overlapping: Vec<usize>,
    /// Those edits of the project's, as lines that begin with `+` or `-`. A long list is cut.
    pub own_lines: Vec<String>,
}

/// The choice to land one offered file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    /// An index into [`Landing::offers`].
    pub offer: usize,
    #[serde(with = "encoding::path")]
    pub name: PathBuf,
    /// `None` takes the whole change.
    pub part: Option<Part>,
    /// Whether the worktree's lines replace the project's where the two overlap.
    pub overrides: bool,
}

/// The hunks that the user has picked, of a file that is not to land whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// For each hunk, whether it is taken.
    pub hunks: Vec<bool>,
    /// The file as it was at the start, with those hunks applied.
    #[serde(with = "encoding::bytes")]
    pub content: Bytes,
}

impl LandSpec {
    /// Whether the user has asked to keep the project's version of the file `name`.
    pub fn leaves_out(&self, name: &Path) -> bool {
        self.keep.iter().any(|kept| name.starts_with(kept))
    }
}

impl Landing {
    /// Whether the picks are from rival attempts, and are anything but the whole of one of them.
    pub fn is_mix(&self) -> bool {
        let is_all_of = |(index, offer): (usize, &Offer)| {
            self.picks.len() == offer.files.len()
                && self.picks.iter().all(|it| it.offer == index && it.part.is_none())
        };
        self.offers.len() > 1 && !self.offers.iter().enumerate().any(is_all_of)
    }
}

impl Offer {
    /// What the user knows it by: "2 codex", or "worktree 3fa9c1".
    pub fn name(&self) -> String {
        self.attempt.as_ref().map_or_else(|| format!("worktree {}", self.worktree), Attempt::name)
    }

    /// Picks every file that merges cleanly. `index` is the place of this offer among the others.
    pub fn picks(&self, index: usize) -> Vec<Pick> {
        let clean = self.files.iter().filter(|file| file.obstacle.is_none());
        clean.map(|file| Pick::whole(index, file.name.clone())).collect()
    }
}

impl Pick {
    pub fn whole(offer: usize, name: PathBuf) -> Self {
        Self { offer, name, part: None, overrides: false }
    }
}
