//! Finding the first step at which a command fails.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ActionId, CheckpointId, Prompt, encoding};
use crate::util::text;

/// What `/bisect` and `belay bisect` ask for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BisectSpec {
    /// A line for the shell. Without one, the project's check is run.
    pub command: Option<String>,
    /// A checkpoint at which the command should pass, by its id or its name. Without one, the search
    /// starts where the command last passed as the check, or else at the first checkpoint.
    pub from: Option<String>,
    /// Files and folders that stay as they are now at every step.
    #[serde(with = "encoding::paths")]
    pub keep: Vec<PathBuf>,
    /// After how many seconds one run counts as hanging.
    pub timeout: Option<u64>,
    /// Whether it was started from a shell. Its first checkpoint is then the project's, and not the
    /// conversation's.
    pub is_from_shell: bool,
}

impl BisectSpec {
    /// The longest `timeout`, which is a day.
    pub const MAX_TIMEOUT: u64 = 86_400;
}

/// A bisection, as far as it has got.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    pub command: String,
    /// The runs of the command, oldest first.
    pub trials: Vec<Trial>,
    /// How many steps can still be the answer.
    pub suspects: usize,
    /// `None` while the search goes on.
    pub conclusion: Option<Conclusion>,
}

impl Bisection {
    pub fn culprit(&self) -> Option<&Culprit> {
        if let Some(Conclusion::Found(culprit)) = &self.conclusion { Some(culprit) } else { None }
    }
}

/// One run of the command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The moment whose files it ran on.
    pub at: CheckpointId,
    /// The title of the step before or after which that is.
    pub title: String,
    /// Whether the command has run on these files before, and runs again to rule out chance.
    pub is_repeat: bool,
    /// `None` while it runs.
    pub result: Option<TrialResult>,
}

/// How a run of the command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialResult {
    Passed,
    Failed,
    /// The command exited with 125, to say that it cannot judge these files.
    Skipped,
    TimedOut,
}

impl TrialResult {
    /// What the command does, as in "it passes".
    pub fn verb(self) -> &'static str {
        match self {
            Self::Passed => "passes",
            Self::Failed => "fails",
            Self::Skipped => "cannot tell",
            Self::TimedOut => "hangs",
        }
    }
}

/// What a bisection has found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Found(Box<Culprit>),
    NotFound { obstacle: Obstacle, message: String },
}

/// Why no step can be named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    AlreadyFails,
    NeverFails,
    Hangs,
    /// The command has given two answers for the same files.
    Flaky,
    /// The steps that could be the answer were skipped.
    Skipped,
    /// The steps that could be the answer were evicted.
    Evicted,
}

/// The step at which the command began to fail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub action: ActionId,
    pub title: String,
    /// The prompt of its turn. `None` for the user's own edits.
    pub prompt: Option<String>,
    /// The conversation that it belongs to, if that is stored.
    pub conversation: Option<String>,
    /// The files that it changed, as they are shown to the user.
    pub files: Vec<String>,
    /// The end of what the command printed when it failed there.
    pub output: String,
    /// A prompt that hands the step's diff and the failure to an agent.
    pub task: String,
}

impl Culprit {
    /// The `task` as a prompt. An `@` in the diff or the output names no file.
    pub fn prompt_to_fix(&self) -> Prompt {
        Prompt { text: self.task.clone(), written: Some(String::new()), ..Prompt::default() }
    }

    /// A sentence that names the step, its prompt and its files.
    pub fn describe(&self) -> String {
        let Self { action, title, prompt, files, .. } = self;
        let files = text::some_of(files.iter().map(|name| text::file_name(name)), 5);
        match prompt.as_deref().map(|prompt| text::one_line(prompt, 80)) {
            Some(prompt) => {
                format!(
                    "It first fails after step {action}, “{title}”, for the prompt “{prompt}”. That changed {files}."
                )
            }
            None => format!("It first fails after your own edits ({action}) to {files}."),
        }
    }
}
