//! What a conversation is made of. Entries are stored as JSON: change them compatibly.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FileRead;
use crate::history::journal::Mark;
use crate::project::Instruction;
use crate::project::attachment::{Attachment, Content};
use crate::protocol::{
    Details, Image, Message, Mode, PlanItem, Recipient, Reply, Source, ToolCall, ToolResult,
    ToolSpec, ToolStatus, Usage,
};
use crate::secrets::{Redact, Redactor};

/// The id of an entry. It is unique among all conversations, and larger for later entries.
pub type EntryId = i64;

/// An entry at its place in the tree.
#[derive(Debug, Clone)]
pub struct Node {
    pub id: EntryId,
    pub parent: Option<EntryId>,
    /// Seconds since 1970.
    pub time: i64,
    pub entry: Entry,
}

/// One thing that was said or done in a conversation. Not every entry is a message to the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    /// What the user said.
    Prompt {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// Where the journal stood when the turn began. `None` if this prompt steers a turn instead of starting one.
        mark: Option<Mark>,
        /// The id of git's HEAD when the turn began, which is empty if there was no commit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        commit: Option<String>,
    },
    /// What Belay told the model.
    Note { text: String },
    /// A file that the prompt before it points at, as it was read.
    Mention { path: String, content: String, seen: Vec<FileRead> },
    /// A file that was sent along with the prompt before it.
    Attachment(Attachment),
    /// An instruction file that has come to apply, or has changed. Without `text`, it no longer applies.
    Instructions { path: String, text: String },
    /// The last prompt or result before this holds the instructions of a skill, which the model keeps
    /// when room is made.
    Skill { name: String },
    /// The images that the calls before it gave.
    Pictures { images: Vec<Image> },
    /// The tools of servers that this conversation is offered by name.
    Offer { tools: Vec<ToolSpec> },
    /// What the model was told of a rewind that left files and chat out of step.
    Rewound { text: String },
    /// What the model answered. `usage` is as the server reported it.
    Reply { reply: Reply, usage: Option<Usage> },
    /// The result of one call of the reply before it.
    Result {
        result: ToolResult,
        summary: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        seen: Vec<FileRead>,
        /// The files that the call changed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changed: Vec<String>,
        /// Where the journal stood after the call, if the call may have made a step.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<Mark>,
        #[serde(default, skip_serializing_if = "Details::is_empty")]
        details: Box<Details>,
    },
    /// An answer that the model gave through a call, as the user was shown it.
    Answer { text: String },
    /// The whole plan, which replaces any earlier one.
    Plan { items: Vec<PlanItem> },
    /// The model was told that this mode is in force.
    Mode { mode: Mode },
    /// The conversation began or went on with this model or agent.
    Model(Recipient),
    /// Another agent has worked up to here, in a session of its own, and changed these files.
    Delegated { agent: String, session: Option<String>, changed: Vec<String> },
    /// Another agent has said how full its window is.
    Measured(AgentContext),
    /// Tool output is hidden from the model, but for that in the `kept` entries before this one.
    Masked { kept: usize },
    /// The model reads `briefing`, which holds `summary`, in place of all but the `kept` entries
    /// before this one.
    Compacted { summary: String, briefing: String, kept: usize },
    /// Stands for the stored entry `id`, which cannot be read. It is never stored itself.
    #[serde(skip)]
    Damaged { id: EntryId },
}

/// What fills the window of another agent, in tokens and by its own count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentContext {
    pub agent: String,
    pub used: u64,
    pub window: Option<u64>,
    /// The parts that the agent names, with their sizes.
    pub parts: Vec<(String, u64)>,
}

impl Entry {
    /// The note between a reply that the output limit cut and the reply that goes on with it.
    pub const CONTINUE: &str = "The output limit cut off your reply. Go on from exactly where it \
        stopped, in mid-word if need be. Repeat nothing, and think less.";

    /// The result of a call that Belay could not see to its end.
    pub fn interrupted(call: &str, output: &str, summary: &str) -> Self {
        let result = ToolResult::new(call, ToolStatus::Interrupted, output);
        let (seen, changed, step, details) = Default::default();
        Self::Result { result, summary: summary.to_owned(), seen, changed, step, details }
    }

    /// The calls of a branch's last reply that have no result, unless a prompt has followed them.
    pub fn unanswered_calls<'a>(
        branch: impl DoubleEndedIterator<Item = &'a Self>,
    ) -> Vec<&'a ToolCall> {
        let mut answered = Vec::new();
        for entry in branch.rev() {
            match entry {
                Self::Result { result, .. } => answered.push(&result.id),
                Self::Reply { reply, .. } => {
                    return reply
                        .calls
                        .iter()
                        .filter(|call| !answered.contains(&&call.id))
                        .collect();
                }
                Self::Prompt { .. } => break,
                _ => {}
            }
        }
        Vec::new()
    }

    pub fn starts_turn(&self) -> bool {
        matches!(self, Self::Prompt { mark: Some(_), .. })
    }

    /// Frees what only the model and the chat read. What a briefing draws on stays, such as the user's
    /// words and the names of changed files.
    pub(super) fn drop_content(&mut self) {
        match self {
            Self::Prompt { images, .. } | Self::Pictures { images } => *images = Vec::new(),
            Self::Attachment(Attachment { content: content @ Content::Image(_), .. }) => {
                *content = Content::Removed
            }
            Self::Note { text }
            | Self::Instructions { text, .. }
            | Self::Rewound { text }
            | Self::Answer { text } => *text = String::new(),
            Self::Mention { content, seen, .. } => (*content, *seen) = Default::default(),
            Self::Reply { reply, .. } => *reply = Reply::default(),
            Self::Result { result, summary, seen, details, .. } => {
                *result = ToolResult::new("", result.status, "");
                (*summary, *seen, **details) = Default::default();
            }
            Self::Compacted { summary, briefing, .. } => (*summary, *briefing) = Default::default(),
            _ => {}
        }
    }

    /// What to tell the user, if this entry of `conversation` is damaged.
    pub fn damage(&self, conversation: &str) -> Option<String> {
        let Self::Damaged { id } = self else { return None };
        Some(format!("Entry {id} of the conversation {conversation} is damaged, and is left out."))
    }

    /// What the model reads of this entry.
    pub fn message(&self) -> Option<Arc<Message>> {
        let note = |text: &str| Message::context(format!("<belay>{text}</belay>"));
        Some(Arc::new(match self {
            Self::Prompt { text, images, .. } => {
                Message::User { source: Source::User, text: text.clone(), images: images.clone() }
            }
            Self::Note { text } | Self::Rewound { text } => note(text),
            Self::Mention { path, content, .. } => {
                Message::context(format!("The file {path}:\n{content}"))
            }
            Self::Attachment(Attachment { path, content }) => {
                let name = format!("The user attached {}", path.display());
                match content {
                    Content::Text(text) => Message::context(format!("{name}:\n{text}")),
                    Content::Image(image) => Message::User {
                        source: Source::Belay,
                        text: name + ".",
                        images: vec![image.clone()],
                    },
                    Content::Removed => Message::context(name + ", and has since removed it."),
                }
            }
            Self::Instructions { path, text } if text.is_empty() => {
                note(&format!("The instructions from {path} no longer apply."))
            }
            Self::Instructions { path, text } => {
                let file = Instruction { name: path.clone(), text: text.clone() }.tagged();
                note(&format!("Follow these, in place of any earlier text of that file:\n{file}"))
            }
            Self::Pictures { images } => Message::User {
                source: Source::Belay,
                text: "<belay>The images that those calls gave.</belay>".to_owned(),
                images: images.clone(),
            },
            Self::Mode { mode } => note(describe(*mode)),
            Self::Reply { reply, .. } => Message::Assistant(reply.clone()),
            Self::Result { result, .. } => Message::Tool(result.clone()),
            Self::Offer { .. }
            | Self::Skill { .. }
            | Self::Answer { .. }
            | Self::Plan { .. }
            | Self::Model { .. }
            | Self::Delegated { .. }
            | Self::Measured(_)
            | Self::Masked { .. }
            | Self::Damaged { .. }
            | Self::Compacted { .. } => return None,
        }))
    }
}

impl Redact for Entry {
    fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::Prompt { text, .. }
            | Self::Note { text }
            | Self::Mention { content: text, .. }
            | Self::Attachment(Attachment { content: Content::Text(text), .. })
            | Self::Instructions { text, .. }
            | Self::Rewound { text }
            | Self::Answer { text } => text.redact(redactor),
            Self::Reply { reply, .. } => reply.redact(redactor),
            Self::Result { result, summary, details, .. } => {
                result.redact(redactor);
                details.redact(redactor);
                summary.redact(redactor);
            }
            Self::Compacted { summary, briefing, .. } => {
                summary.redact(redactor);
                briefing.redact(redactor);
            }
            Self::Plan { items } => items.redact(redactor),
            Self::Attachment(_)
            | Self::Pictures { .. }
            | Self::Skill { .. }
            | Self::Offer { .. }
            | Self::Mode { .. }
            | Self::Model { .. }
            | Self::Delegated { .. }
            | Self::Measured(_)
            | Self::Masked { .. }
            | Self::Damaged { .. } => {}
        }
    }
}

fn describe(mode: Mode) -> &'static str {
    match mode {
        Mode::Ask => "Ask mode: read and answer. Writes and commands are refused.",
        Mode::Plan => {
            "Plan mode: investigate by reading, then propose numbered steps with update_todo. \
             Writes and commands are refused until the user accepts the plan."
        }
        Mode::Agent => "Agent mode: every tool is available.",
    }
}
