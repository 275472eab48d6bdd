//! What a turn was kept from doing. This decides whether it counts as done when the model says so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::protocol::Done;

/// The actions of one turn that did not go ahead.
///
/// An action that the user sends back, with a reason, is not a final no. For example:
///
/// | What the user does | Denied | Unrevised |
/// |---|---|---|
/// | Sends back an edit of `a.rs` | yes | yes |
/// | … then accepts a command | no | yes |
/// | … then accepts another edit of `a.rs` | no | no |
#[derive(Debug, Default)]
pub struct Denials {
    /// Whether an action was rejected because nobody could be asked.
    unattended_rejection: bool,
    /// What the sandbox has blocked with nobody to ask, and has not worked since.
    blocked: HashSet<String>,
    /// Whether a rule, a hook or the user has said no to an action.
    denied: bool,
    /// Whether the user has sent an action back, and accepted none since.
    awaits_revision: bool,
    /// The paths of each action that was sent back, unless a change to the same paths was then
    /// accepted.
    sent_back: Vec<Vec<PathBuf>>,
}

/// What became of one action. Its paths are those that a file tool would change; any other action
/// has none.
#[derive(Debug, Clone, Copy)]
pub enum Ruling<'a> {
    Accepted(&'a [&'a Path]),
    /// The user has asked for the action in another form.
    SentBack(&'a [&'a Path]),
    Denied,
    NobodyToAsk,
    /// The sandbox blocked this command, and nobody could allow it to run outside.
    Blocked(&'a str),
    /// This command has run in the sandbox without being blocked.
    Unblocked(&'a str),
}

impl Denials {
    pub fn record(&mut self, ruling: Ruling) {
        match ruling {
            Ruling::Accepted(paths) => {
                self.awaits_revision = false;
                self.sent_back.retain(|earlier| paths.is_empty() || earlier != paths);
            }
            Ruling::SentBack(paths) => {
                self.awaits_revision = true;
                self.sent_back.push(paths.iter().map(PathBuf::from).collect());
            }
            Ruling::Denied => self.denied = true,
            Ruling::NobodyToAsk => self.unattended_rejection = true,
            Ruling::Blocked(what) => _ = self.blocked.insert(what.to_owned()),
            Ruling::Unblocked(what) => _ = self.blocked.remove(what),
        }
    }

    pub fn add_to(&self, done: Done) -> Done {
        Done {
            unattended_rejection: self.unattended_rejection || !self.blocked.is_empty(),
            denied: self.denied || self.awaits_revision,
            ..done
        }
    }

    pub fn has_unrevised_action(&self) -> bool {
        !self.sent_back.is_empty()
    }
}
