//! What the user is asked, and what they can answer.

use std::sync::Arc;

pub type Bytes = Arc<[u8]>;

/// Ties an [`Answer`] to the review or question that it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId(pub u64);

#[derive(Debug, Clone, PartialEq)]
pub struct Review {
    pub id: RequestId,
    /// The id of the call that waits for the answer, if one does.
    pub call: Option<String>,
    pub title: String,
    pub proposal: Proposal,
    /// Things the user should weigh: "names the sensitive path .env".
    pub cautions: Vec<String>,
    /// What [`Answer::ACCEPT_ALL`] would cover, such as "writes". `None` if it is not on offer.
    pub kind: Option<String>,
    /// The allow rules that [`Answer::AcceptAndSave`] would keep. Empty if that is not on offer.
    pub rules: Vec<String>,
}

impl Review {
    /// One that is only to be accepted, edited or rejected.
    pub fn plain(id: RequestId, title: &str, proposal: Proposal) -> Self {
        let title = title.to_owned();
        Self {
            id,
            call: None,
            title,
            proposal,
            cautions: Vec::new(),
            kind: None,
            rules: Vec::new(),
        }
    }
}

/// Exactly what will happen on acceptance.
#[derive(Debug, Clone, PartialEq)]
pub enum Proposal {
    Edit(FileEdit),
    Command {
        command: String,
        folder: String,
    },
    Plan(Vec<String>),
    /// A text that will be used as it stands, such as a commit message.
    Draft(String),
    /// An action that a few lines describe in full, such as a move.
    Other(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct FileEdit {
    /// As shown to the user.
    pub path: String,
    /// `None` if the file does not exist.
    pub before: Option<Bytes>,
    /// `None` if it is deleted.
    pub after: Option<Bytes>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub id: RequestId,
    /// The id of the call that asks.
    pub call: String,
    pub text: String,
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Accept {
        /// What to use in place of the proposal: a file's content, a command, or a step a line.
        amended: Option<Bytes>,
        /// Also accept everything of this kind until the turn ends.
        all: bool,
        comment: Option<String>,
    },
    /// Accepts, and saves the review's rules for this user and project.
    AcceptAndSave,
    Reject {
        reason: Option<String>,
    },
    /// Answers a [`Question`]. It never approves anything.
    Text(String),
}

impl Answer {
    pub const ACCEPT: Self = Self::Accept { amended: None, all: false, comment: None };
    pub const ACCEPT_ALL: Self = Self::Accept { amended: None, all: true, comment: None };
    pub const REJECT: Self = Self::Reject { reason: None };
}
