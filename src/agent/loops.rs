//! Noticing that a model is going in circles, in its calls or in its text.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::protocol::ToolCall;

/// How often a call may give the same result, with nothing new in between, before the model is warned.
const WARN_AT: u32 = 3;
/// How often before the turn is stopped.
const STOP_AT: u32 = 5;

/// Watches the calls of one turn. Progress is any call, or any result, that the turn has not seen.
///
/// So `test, edit, test, edit, test` with different edits is progress, even if the tests fail alike
/// each time. `read a, read b, read a, read b, read a` is not, and earns a warning.
#[derive(Debug, Default)]
pub struct LoopDetector {
    /// The hashes of all calls so far, each with its result.
    seen: HashSet<u64>,
    /// How often each has come since the last one that was new.
    repeats: HashMap<u64, u32>,
    was_warned: bool,
    /// How many replies were cut off for repeating themselves.
    repetitive_replies: u32,
    last_was_repetitive: bool,
}

/// Whether a turn is getting anywhere.
pub enum LoopState {
    Progressing,
    /// The model should be given this `advice`.
    Repeating {
        advice: &'static str,
    },
    /// A warning did not help, and the turn should end. The user is told `why`.
    Stuck {
        why: &'static str,
    },
}

impl LoopDetector {
    pub fn observe(&mut self, call: &ToolCall, output: &str) {
        self.count((&call.name, call.arguments.to_string(), output));
    }

    /// Counts a call that the output limit cut off. All such calls count as the same.
    pub fn observe_cut_call(&mut self) {
        self.count("cut off");
    }

    /// Counts a reply that a [`RepetitionDetector`] cut off.
    pub fn observe_repetitive_text(&mut self) {
        self.repetitive_replies += 1;
        self.last_was_repetitive = true;
    }

    fn count(&mut self, step: impl Hash) {
        let mut hasher = DefaultHasher::new();
        step.hash(&mut hasher);
        let hash = hasher.finish();
        if self.seen.insert(hash) {
            self.repeats.clear();
            self.was_warned = false;
        }
        *self.repeats.entry(hash).or_default() += 1;
    }

    /// Call this once after each step. Each warning is returned only once.
    pub fn state(&mut self) -> LoopState {
        if std::mem::take(&mut self.last_was_repetitive) {
            return match self.repetitive_replies {
                1 => LoopState::Repeating {
                    advice: "Your reply repeated itself and was cut off. Go on, briefly.",
                },
                _ => LoopState::Stuck {
                    why: "Paused: the model keeps repeating the same text. Rephrase the task, or try \
                          another model.",
                },
            };
        }
        match self.repeats.values().max().copied().unwrap_or_default() {
            STOP_AT.. if self.was_warned => LoopState::Stuck {
                why: "Paused: the model keeps making the same call and getting the same result. Tell \
                      it what to do instead.",
            },
            WARN_AT.. if !std::mem::replace(&mut self.was_warned, true) => LoopState::Repeating {
                advice: "You have made the same call several times, with the same result. Repeating \
                         it will not help. Do something different, or finish and say how things stand.",
            },
            _ => LoopState::Progressing,
        }
    }
}

/// Watches a growing text for one short passage that is repeated without end.
#[derive(Debug, Default)]
pub struct RepetitionDetector {
    /// The text's length when it was last examined.
    checked: usize,
}

impl RepetitionDetector {
    /// This many bytes at the end must be nothing but repeats. All three sizes are in bytes.
    const WINDOW: usize = 4096;
    const LONGEST_PASSAGE: usize = 400;
    const CHECK_EVERY: usize = 512;

    /// Takes the whole text so far, and returns whether it ends in such a repetition.
    pub fn detect(&mut self, text: &str) -> bool {
        if text.len() < Self::WINDOW.max(self.checked + Self::CHECK_EVERY) {
            return false;
        }
        self.checked = text.len();
        let end = &text.as_bytes()[text.len() - Self::WINDOW..];
        (1..=Self::LONGEST_PASSAGE).any(|period| end[period..] == end[..end.len() - period])
    }
}
