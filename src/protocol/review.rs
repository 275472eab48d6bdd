//! What the user is asked, and what they can answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Landing, Pick, encoding};
use crate::util::text;

/// The content of a file, which is cheap to clone and need not be text.
pub type Bytes = Arc<[u8]>;

/// Ties an [`Answer`] to the review or question that it answers. An agent never reuses one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId(pub u64);

/// Something that the work waits for the user to answer. At most one is open at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Review(Review),
    Question(Question),
}

impl Request {
    pub fn id(&self) -> RequestId {
        match self {
            Self::Review(review) => review.id,
            Self::Question(question) => question.id,
        }
    }
}

/// A request to accept, edit or reject a proposal.
///
/// A review is not redacted: the user must see exactly the bytes that will be used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub id: RequestId,
    /// The id of the call that waits for the answer, if one does.
    pub call: Option<String>,
    /// Who asks, if that is an entrant of a race or a subagent in a worktree.
    pub asker: Option<String>,
    pub title: String,
    pub proposal: Proposal,
    /// Things that the user should weigh: "names the sensitive path .env".
    pub cautions: Vec<String>,
    /// What [`Answer::ACCEPT_ALL`] would cover, such as "writes". `None` if that is not offered.
    pub kind: Option<String>,
    /// The allow rules that [`Answer::AcceptAndSave`] would keep. Empty if that is not offered.
    pub rules: Vec<String>,
}

impl Review {
    /// `title`, after the name of whoever asks.
    pub fn signed(&self, title: &str) -> String {
        self.asker.as_ref().map_or_else(|| title.to_owned(), |asker| format!("{asker}: {title}"))
    }

    /// A review that belongs to no call, has no cautions, and grants nothing beyond itself.
    pub fn plain(id: RequestId, title: &str, proposal: Proposal) -> Self {
        let title = title.to_owned();
        Self {
            id,
            call: None,
            asker: None,
            title,
            proposal,
            cautions: Vec::new(),
            kind: None,
            rules: Vec::new(),
        }
    }
}

/// Exactly what will happen if a review is accepted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    Edit(FileEdit),
    Command {
        command: String,
        folder: String,
    },
    /// The steps of a plan.
    Plan(Vec<String>),
    /// A text that will be used as it stands, such as a commit message.
    Draft(String),
    /// Like `Draft`, for a text in Markdown that is meant to be read, such as a summary.
    Document(String),
    /// The work in worktrees, from which the user picks what lands.
    Landing(Box<Landing>),
    /// An action that a few lines describe in full, such as a move.
    Other(String),
    /// Several changes to files, each an `Edit` or an `Other`.
    Several(Vec<Proposal>),
}

impl Proposal {
    /// What a part of a [`Self::Several`] does, in one line.
    pub fn name(&self) -> String {
        match self {
            Self::Edit(edit) => edit.heading(),
            Self::Other(description) => text::one_line(description, 500),
            _ => String::new(),
        }
    }

    /// The proposals in a [`Self::Several`], or else this one alone.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Several(parts) => parts,
            one => std::slice::from_ref(one),
        }
    }
}

/// A file before and after a proposed change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    /// The path as it is shown to the user.
    pub path: String,
    /// `None` if the file does not exist yet.
    #[serde(with = "encoding::optional_bytes")]
    pub before: Option<Bytes>,
    /// `None` if the change deletes the file.
    #[serde(with = "encoding::optional_bytes")]
    pub after: Option<Bytes>,
}

impl FileEdit {
    /// What is done to which file: "Create src/cart.rs".
    pub fn heading(&self) -> String {
        let verb = match (&self.before, &self.after) {
            (None, _) => "Create",
            (_, None) => "Delete",
            _ => "Edit",
        };
        format!("{verb} {}", self.path)
    }
}

/// A question that the model asks with the `ask_user` tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: RequestId,
    /// The id of the call that asks. It is empty if Belay itself does.
    pub call: String,
    pub text: String,
    /// Suggested answers. The user may also write their own.
    pub options: Vec<String>,
}

/// The user's answer to a [`Request`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Accept {
        /// What to use in place of the proposal: a file's content, a command, or a plan with a step
        /// on each line.
        #[serde(with = "encoding::optional_bytes")]
        amended: Option<Bytes>,
        /// Whether to accept everything of this review's kind until the turn ends.
        all: bool,
        /// A remark for the model.
        comment: Option<String>,
    },
    /// Like `Accept`, with a choice for each part of a [`Proposal::Several`].
    AcceptParts { parts: Vec<PartChoice>, all: bool, comment: Option<String> },
    /// Accepts, and saves the review's rules for this user and project.
    AcceptAndSave,
    /// Accepts a landing with these picks. If it `checks_first`, they land only once the check has
    /// passed on the merged result.
    Land { picks: Vec<Pick>, checks_first: bool },
    /// Lands nothing, and has the agent resolve the overlaps in its worktree.
    Resolve,
    /// A `reason` tells the model to try again in another way.
    Reject { reason: Option<String> },
    /// Answers a [`Question`]. Given to a review, it counts as a rejection.
    Text(String),
}

/// What the user wants done with one part of a proposal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartChoice {
    Accept,
    Reject,
    /// Uses this in place of the proposed content.
    Amend(#[serde(with = "encoding::bytes")] Bytes),
}

impl Answer {
    pub const ACCEPT: Self = Self::Accept { amended: None, all: false, comment: None };
    pub const ACCEPT_ALL: Self = Self::Accept { amended: None, all: true, comment: None };
    pub const REJECT: Self = Self::Reject { reason: None };

    /// The answer that stands for a choice for each part of a proposal. Taking none is a rejection.
    pub fn of_parts(parts: Vec<PartChoice>, all: bool, comment: Option<String>) -> Self {
        match &parts[..] {
            _ if parts.iter().all(|it| *it == PartChoice::Reject) => {
                Self::Reject { reason: comment }
            }
            [PartChoice::Amend(content)] => {
                Self::Accept { amended: Some(content.clone()), all, comment }
            }
            [_] => Self::Accept { amended: None, all, comment },
            _ => Self::AcceptParts { parts, all, comment },
        }
    }
}
