//! What people are shown of a call, beside its result. The model reads none of it.
//!
//! Details are stored with the call's result, so change them compatibly.

use serde::{Deserialize, Serialize};

use super::{ChangeKind, ToolKind, ToolResult};

/// All that a front end can show of a finished call and that is not in its result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The first few files that the call changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<FileDiff>,
    /// How many changed files are not in `diffs`.
    #[serde(skip_serializing_if = "is_default")]
    pub more_files: usize,
    /// How the user answered, if the call was reviewed.
    #[serde(skip_serializing_if = "is_default")]
    pub response: Option<Response>,
    /// A command's output with the escape sequences of its colours, if it had any.
    #[serde(skip_serializing_if = "is_default")]
    pub coloured: Option<String>,
    /// The calls of the subagent that this call started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// The tokens that the subagent used.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: u64,
    /// The id of the call whose subagent made this one, if an external agent's subagent did.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    /// The title and the kind of an external agent's call, which Belay's own tools cannot tell.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<(String, ToolKind)>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Details {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

/// What one call did to one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    /// The path as it is shown to the user.
    pub path: String,
    pub kind: ChangeKind,
    pub added: usize,
    pub removed: usize,
    /// The start of the unified diff, without the lines that name the file. It is empty if the
    /// content is binary, secret or too large.
    pub hunks: String,
    /// How many lines of the diff are left out after `hunks`.
    pub more_lines: usize,
}

/// How the user answered the review of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub taken: Taken,
    /// What the user typed with the answer: a comment on what they accepted, or why they rejected it.
    pub remark: Option<String>,
}

/// How much of a proposal the user took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taken {
    All,
    Hunks {
        kept: usize,
        of: usize,
    },
    /// The user wrote their own version.
    Edited,
    /// The user had this command run in place of the one proposed.
    Command(String),
    Nothing,
}

impl std::fmt::Display for Response {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.taken {
            Taken::All => f.write_str("You accepted it"),
            Taken::Hunks { kept, of } => write!(f, "You kept {kept} of {of} hunks"),
            Taken::Edited => f.write_str("You edited it first"),
            Taken::Command(line) => write!(f, "You changed it to `{line}`"),
            Taken::Nothing => f.write_str("You rejected it"),
        }?;
        self.remark.as_ref().map_or(Ok(()), |remark| write!(f, ": {remark}"))
    }
}

/// One call that a subagent has made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub title: String,
    pub kind: ToolKind,
    /// The result, whose output may be shortened. `None` while the call is under way.
    pub result: Option<ToolResult>,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Details::is_empty")]
    pub details: Details,
}
