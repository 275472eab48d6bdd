//! Noticing that the model is going in circles.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::continuation::Continuation;
use crate::protocol::ToolCall;

/// How often a call may give the same result, with nothing new in between, before the model is told.
const NUDGE_AT: u32 = 3;
const PAUSE_AT: u32 = 5;

/// The progress of one turn. Progress is any call, or any result, that the turn has not seen.
#[derive(Debug, Default)]
pub struct Progress {
    seen: HashSet<u64>,
    /// How often each has come since the last one that was new.
    repeats: HashMap<u64, u32>,
    nudged: bool,
    ramblings: u32,
    just_rambled: bool,
    pub changed_a_file: bool,
    /// Whether the model has been told that no file was changed.
    pub was_questioned: bool,
    /// The answer that was questioned, until the model does more.
    pub doubted: Option<String>,
    pub continuation: Continuation,
}

pub enum Verdict {
    Fine,
    Nudge(&'static str),
    Stuck(&'static str),
}

impl Progress {
    pub fn observe(&mut self, call: &ToolCall, output: &str) {
        self.count((&call.name, call.arguments.to_string(), output));
    }

    pub fn observe_cut_call(&mut self) {
        self.count("cut off");
    }

    pub fn observe_rambling(&mut self) {
        self.ramblings += 1;
        self.just_rambled = true;
    }

    fn count(&mut self, step: impl Hash) {
        let mut hasher = DefaultHasher::new();
        step.hash(&mut hasher);
        let fingerprint = hasher.finish();
        if self.seen.insert(fingerprint) {
            self.repeats.clear();
            self.nudged = false;
        }
        *self.repeats.entry(fingerprint).or_default() += 1;
    }

    /// Asked once after each reply.
    pub fn verdict(&mut self) -> Verdict {
        if std::mem::take(&mut self.just_rambled) {
            return match self.ramblings {
                1 => Verdict::Nudge("Your reply repeated itself and was cut off. Go on, briefly."),
                _ => Verdict::Stuck(
                    "Paused: the model keeps repeating the same text. Rephrase the task, or try \
                     another model.",
                ),
            };
        }
        match self.repeats.values().max().copied().unwrap_or_default() {
            PAUSE_AT.. if self.nudged => Verdict::Stuck(
                "Paused: the model keeps making the same call and getting the same result. Tell \
                 it what to do instead.",
            ),
            NUDGE_AT.. if !std::mem::replace(&mut self.nudged, true) => Verdict::Nudge(
                "You have made the same call several times, with the same result. Repeating it \
                 will not help. Do something different, or finish and say how things stand.",
            ),
            _ => Verdict::Fine,
        }
    }
}

/// Watches a growing text for one short passage repeated without end.
#[derive(Debug, Default)]
pub struct Rambling {
    checked: usize,
}

impl Rambling {
    const WINDOW: usize = 4096;
    const LONGEST_PASSAGE: usize = 400;
    const CHECK_EVERY: usize = 512;

    pub fn detect(&mut self, text: &str) -> bool {
        if text.len() < Self::WINDOW.max(self.checked + Self::CHECK_EVERY) {
            return false;
        }
        self.checked = text.len();
        let end = &text.as_bytes()[text.len() - Self::WINDOW..];
        (1..=Self::LONGEST_PASSAGE).any(|period| end[period..] == end[..end.len() - period])
    }
}
