//! What a turn was kept from doing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::protocol::Done;

/// A turn's setbacks, which decide whether it counts as done when the model has finished.
#[derive(Debug, Default)]
pub struct Setbacks {
    /// Whether an action was rejected because nobody could be asked.
    unattended_rejection: bool,
    /// What the sandbox has blocked with nobody to ask, and has not worked since.
    blocked: HashSet<String>,
    /// Whether a rule, a hook or the user has said no to an action.
    denied: bool,
    /// Whether the user has rejected an action with a reason, and accepted none since.
    awaits_revision: bool,
    /// The paths of each action that was sent back, unless a change of the same was then accepted.
    sent_back: Vec<Vec<PathBuf>>,
}

/// What became of an action, or of a command in the sandbox.
#[derive(Debug, Clone, Copy)]
pub enum Verdict<'a> {
    /// With the paths that a file tool would change. Any other action has none.
    Accepted(&'a [&'a Path]),
    /// The user has asked for it in another form.
    SentBack(&'a [&'a Path]),
    Denied,
    NobodyToAsk,
    Blocked(&'a str),
    Unblocked(&'a str),
}

impl Setbacks {
    pub fn record(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Accepted(paths) => {
                self.awaits_revision = false;
                self.sent_back.retain(|earlier| paths.is_empty() || earlier != paths);
            }
            Verdict::SentBack(paths) => {
                self.awaits_revision = true;
                self.sent_back.push(paths.iter().map(PathBuf::from).collect());
            }
            Verdict::Denied => self.denied = true,
            Verdict::NobodyToAsk => self.unattended_rejection = true,
            Verdict::Blocked(what) => _ = self.blocked.insert(what.to_owned()),
            Verdict::Unblocked(what) => _ = self.blocked.remove(what),
        }
    }

    pub fn report(&self, done: &mut Done) {
        done.unattended_rejection = self.unattended_rejection || !self.blocked.is_empty();
        done.denied = self.denied || self.awaits_revision;
        done.sent_back = !self.sent_back.is_empty();
    }
}
