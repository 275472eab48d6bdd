//! What a turn was kept from doing.

use std::collections::HashSet;

/// It decides whether a turn that the model has finished counts as done.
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
}

/// What became of an action, or of a command in the sandbox.
#[derive(Debug, Clone, Copy)]
pub enum Verdict<'a> {
    Accepted,
    /// The user has asked for it in another form.
    SentBack,
    Denied,
    NobodyToAsk,
    Blocked(&'a str),
    Unblocked(&'a str),
}

impl Setbacks {
    pub fn record(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Accepted => self.awaits_revision = false,
            Verdict::SentBack => self.awaits_revision = true,
            Verdict::Denied => self.denied = true,
            Verdict::NobodyToAsk => self.unattended_rejection = true,
            Verdict::Blocked(what) => _ = self.blocked.insert(what.to_owned()),
            Verdict::Unblocked(what) => _ = self.blocked.remove(what),
        }
    }

    pub fn lacked_approval(&self) -> bool {
        self.unattended_rejection || !self.blocked.is_empty()
    }

    pub fn was_denied(&self) -> bool {
        self.denied || self.awaits_revision
    }
}
