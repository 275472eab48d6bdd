//! Tool calls and their results. Calls and results are stored, so change them compatibly.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema with an object at its root.
    pub parameters: Value,
    /// A Lark grammar for the tool's one argument, the string `input`. A model that is trained to
    /// write such a text bare is offered the tool in that form, where its API allows.
    pub grammar: Option<String>,
}

impl ToolSpec {
    /// How the names of MCP servers' tools begin.
    pub const MCP_PREFIX: &str = "mcp__";
}

/// A model's request to use a tool. The tool need not exist, nor the arguments fit it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the model's raw text as a string if that was not a JSON object.
    pub arguments: Value,
}

/// What sort of thing a call does. Front ends choose how to show a call by this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Move,
    Delete,
    /// Runs or controls a command.
    Execute,
    /// Gets something from the web.
    Fetch,
    /// Carries the model's final answer. Front ends hide such a call, as the answer follows as text.
    Answer,
    Other,
}

impl ToolKind {
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Search | Self::Fetch)
    }

    /// Whether such a call says exactly how it changes files, as a command does not.
    pub fn changes_files(self) -> bool {
        matches!(self, Self::Edit | Self::Move | Self::Delete)
    }
}

/// What came of one [`ToolCall`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredResult", into = "StoredResult")]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    pub status: ToolStatus,
    /// What the model reads.
    pub output: String,
    /// Why `output` is not all there was, if it was cut.
    pub truncated: Option<String>,
}

/// How a call ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    #[default]
    Ok,
    /// The call ran and did not succeed, as when a command exits with status 1.
    Failed,
    /// The call could not be carried out, as when its file does not exist.
    Error,
    /// The mode, a rule, a hook or the guard forbids the call.
    Refused,
    /// The user rejected the call.
    Rejected,
    /// The user rejected the call and gave a reason, so they expect it in another form.
    SentBack,
    /// The call needed the user, and nobody was there to ask.
    Unattended,
    /// The work was stopped before the call had a result.
    Interrupted,
}

impl ToolStatus {
    pub fn ok_if(succeeded: bool) -> Self {
        if succeeded { Self::Ok } else { Self::Failed }
    }

    pub fn is_ok(self) -> bool {
        self == Self::Ok
    }

    /// The label that stands before the cause in an output, for the statuses that have a cause.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::Error => Some("Error: "),
            Self::Refused => Some("Refused: "),
            _ => None,
        }
    }

    /// The reason in `output` why a call could not be made, if this status has one.
    pub fn cause(self, output: &str) -> Option<&str> {
        self.label().map(|label| output.strip_prefix(label).unwrap_or(output))
    }
}

impl ToolResult {
    /// A result whose output is whole.
    pub fn new(id: impl Into<String>, status: ToolStatus, output: impl Into<String>) -> Self {
        Self { id: id.into(), status, output: output.into(), truncated: None }
    }

    pub fn is_ok(&self) -> bool {
        self.status.is_ok()
    }

    /// Why the call could not be made, if the user would not otherwise know.
    pub fn cause(&self) -> Option<&str> {
        self.status.cause(&self.output)
    }
}

/// A [`ToolResult`] as JSON. Conversations of format version 1 have only `ok`.
#[derive(Serialize, Deserialize)]
struct StoredResult {
    id: String,
    ok: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<ToolStatus>,
    output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    truncated: Option<String>,
}

impl From<ToolResult> for StoredResult {
    fn from(ToolResult { id, status, output, truncated }: ToolResult) -> Self {
        let ok = status.is_ok();
        Self { id, ok, status: (!ok).then_some(status), output, truncated }
    }
}

impl From<StoredResult> for ToolResult {
    fn from(StoredResult { id, ok, status, output, truncated }: StoredResult) -> Self {
        let has_label =
            |it: &ToolStatus| !ok && it.label().is_some_and(|it| output.starts_with(it));
        let labelled = [ToolStatus::Error, ToolStatus::Refused].into_iter().find(has_label);
        Self { id, status: status.or(labelled).unwrap_or(ToolStatus::ok_if(ok)), output, truncated }
    }
}
