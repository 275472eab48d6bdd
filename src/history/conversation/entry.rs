//! What a conversation is made of. Entries are stored as JSON: change them compatibly.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Recipient;
use crate::history::journal::Mark;
use crate::project::attachment::{Attachment, Content};
use crate::protocol::{Image, Message, Mode, PlanItem, Reply, ToolResult, ToolSpec, Usage};
use crate::secrets::{Redact, Redactor};

/// Unique among all conversations, and larger for later entries.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    /// What the user said.
    Prompt {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// Where the journal stood. `None` if this steers a turn instead of starting one.
        mark: Option<Mark>,
    },
    /// What Belay told the model.
    Note {
        text: String,
    },
    /// A file that the prompt before it points at, as it was read.
    Mention {
        path: String,
        content: String,
        seen: Vec<FileRead>,
    },
    /// A file that was sent along with the prompt before it.
    Attachment(Attachment),
    /// The instruction file of a folder that the agent has touched.
    Instructions {
        path: String,
        text: String,
    },
    /// The images that the calls before it gave.
    Pictures {
        images: Vec<Image>,
    },
    /// The tools of servers that this conversation is offered by name.
    Offer {
        tools: Vec<ToolSpec>,
    },
    /// What the model was told of a rewind that left files and chat out of step.
    Rewound {
        text: String,
    },
    Reply {
        reply: Reply,
        usage: Option<Usage>,
    },
    Result {
        result: ToolResult,
        summary: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        seen: Vec<FileRead>,
        /// The files that the call changed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changed: Vec<String>,
    },
    /// An answer that the model gave through a call, as the user was shown it.
    Answer {
        text: String,
    },
    Plan {
        items: Vec<PlanItem>,
    },
    /// The model was told that this mode is in force.
    Mode {
        mode: Mode,
    },
    /// The conversation began or went on with this model or agent.
    Model(Recipient),
    /// Another agent has worked up to here, in a session of its own, and changed these files.
    Delegated {
        agent: String,
        session: Option<String>,
        changed: Vec<String>,
    },
    /// Tool output is hidden from the model, but for that in the `kept` entries before this one.
    Masked {
        kept: usize,
    },
    /// The model reads `briefing`, which holds `summary`, in place of all but the `kept` entries
    /// before this one.
    Compacted {
        summary: String,
        briefing: String,
        kept: usize,
    },
    /// Stands for the stored entry `id`, which cannot be read. It is never stored itself.
    #[serde(skip)]
    Damaged {
        id: EntryId,
    },
}

/// Part of a file that the model has been shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRead {
    pub path: String,
    /// Of the whole file at the time.
    pub hash: String,
    /// Counted from 0.
    pub lines: Range<usize>,
}

impl Entry {
    /// The note between a reply that the output limit cut and the reply that goes on with it.
    pub const CONTINUE: &str = "The output limit cut off your reply. Go on from exactly where it \
        stopped, in mid-word if need be. Repeat nothing, and think less.";

    pub fn starts_turn(&self) -> bool {
        matches!(self, Self::Prompt { mark: Some(_), .. })
    }

    /// What to tell the user, if this entry of `conversation` is damaged.
    pub fn damage(&self, conversation: &str) -> Option<String> {
        let Self::Damaged { id } = self else { return None };
        Some(format!("Entry {id} of the conversation {conversation} is damaged, and is left out."))
    }

    /// What the model reads of this entry.
    pub fn message(&self) -> Option<Arc<Message>> {
        let note = |text: &str| Message::user(format!("{}{text}</belay>", Message::NOTE));
        Some(Arc::new(match self {
            Self::Prompt { text, images, .. } => {
                Message::User { text: text.clone(), images: images.clone() }
            }
            Self::Note { text } | Self::Rewound { text } => note(text),
            Self::Mention { path, content, .. } => {
                Message::user(format!("{}{path}:\n{content}", Message::MENTIONED))
            }
            Self::Attachment(Attachment { path, content }) => {
                let name = format!("{}{}", Message::ATTACHED, path.display());
                match content {
                    Content::Text(text) => Message::user(format!("{name}:\n{text}")),
                    Content::Image(image) => {
                        Message::User { text: name + ".", images: vec![image.clone()] }
                    }
                    Content::Removed => Message::user(name + ", and has since removed it."),
                }
            }
            Self::Instructions { path, text } => {
                note(&format!("The project's instructions for that folder, from {path}:\n{text}"))
            }
            Self::Pictures { images } => Message::User {
                text: "<belay>The images that those calls gave.</belay>".to_owned(),
                images: images.clone(),
            },
            Self::Mode { mode } => note(describe(*mode)),
            Self::Reply { reply, .. } => Message::Assistant(reply.clone()),
            Self::Result { result, .. } => Message::Tool(result.clone()),
            Self::Offer { .. }
            | Self::Answer { .. }
            | Self::Plan { .. }
            | Self::Model { .. }
            | Self::Delegated { .. }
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
            Self::Result { result, summary, .. } => {
                result.redact(redactor);
                summary.redact(redactor);
            }
            Self::Compacted { summary, briefing, .. } => {
                summary.redact(redactor);
                briefing.redact(redactor);
            }
            Self::Plan { items } => items.redact(redactor),
            Self::Attachment(_)
            | Self::Pictures { .. }
            | Self::Offer { .. }
            | Self::Mode { .. }
            | Self::Model { .. }
            | Self::Delegated { .. }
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
