//! What the user asks of git: comparing, staging, committing, and having the changes reviewed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Bytes, encoding};

/// Two states of the project whose differences are shown or reviewed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// HEAD and the files on disk, untracked ones too.
    #[default]
    Uncommitted,
    /// HEAD and the index.
    Staged,
    /// The merge base of HEAD and this revision, and the files on disk.
    Base(String),
    /// This commit's first parent, and the commit.
    Commit(String),
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Uncommitted => f.write_str("the uncommitted changes"),
            Self::Staged => f.write_str("the staged changes"),
            Self::Base(base) => write!(f, "the changes against {base}"),
            Self::Commit(commit) => write!(f, "the commit {commit}"),
        }
    }
}

/// A change to one file in git's index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexChange {
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    pub to: StageTo,
}

/// What the index is to hold of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageTo {
    /// The file as it is on disk. This stages all its changes, as `git add` does.
    Disk,
    /// The file as it is in HEAD. This unstages all its changes, as `git reset FILE` does.
    Head,
    /// The content `after`, if the index still holds `before`. Both are as a checkout would write
    /// them, and `None` stands for no file.
    Content {
        #[serde(with = "encoding::optional_bytes")]
        before: Option<Bytes>,
        #[serde(with = "encoding::optional_bytes")]
        after: Option<Bytes>,
    },
}

/// What `/commit` asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommitSpec {
    pub scope: CommitScope,
    /// What the user wants the message to say.
    pub hint: Option<String>,
}

/// What goes into a commit beside what is staged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommitScope {
    /// The user is asked, if any change is not staged.
    #[default]
    Ask,
    Staged,
    All,
}

/// What `/review` and `belay review` ask for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ReviewSpec {
    pub comparison: Comparison,
    /// The agent or model that reviews, in place of the selected one.
    pub reviewer: Option<String>,
    /// What the user wants looked at most.
    pub focus: Option<String>,
}

/// The result of a code review.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub comparison: Comparison,
    /// In order of file and line.
    pub items: Vec<Finding>,
    /// How many findings were dropped because their line does not exist.
    pub dropped: usize,
    /// The changed files that the reviewer was not shown.
    #[serde(with = "encoding::paths")]
    pub left_out: Vec<PathBuf>,
}

/// A reviewer's comment on one line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Its place in the review, counted from 1.
    pub number: usize,
    #[serde(with = "encoding::path")]
    pub path: PathBuf,
    /// The line in the file's new version, counted from 1.
    pub line: usize,
    /// That line as a diff shows it, by which it is found again after the file has changed.
    pub quote: String,
    pub priority: Priority,
    pub text: String,
}

impl Finding {
    /// The number of the nearest of a file's `lines` that still reads as the quote does.
    pub fn line_among(&self, lines: &[String]) -> Option<usize> {
        let same = (1..).zip(lines).filter(|(_, text)| **text == self.quote);
        same.map(|(line, _)| line).min_by_key(|line| self.line.abs_diff(*line))
    }
}

/// How much a finding matters, in the reviewer's opinion.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    Medium,
    Low,
}

impl Priority {
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}
