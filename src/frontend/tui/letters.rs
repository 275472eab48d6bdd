//! Telling an answer to a review from the first letter of a sentence.
//!
//! `a` accepts, and also begins "also run the linter". So a letter that decides something waits for
//! a pause. If another letter comes first, all of them were typing, and belong in the composer.
//!
//! A letter of another alphabet stands for the one on the same key, but that is a guess: `ф` is on
//! `a` in most Cyrillic layouts, and on `f` in some. So unless it only moves, it waits for Enter.

use std::time::{Duration, Instant};

use super::command::Command;
use super::keymap::Key;

/// Longer than a typist takes between two letters of a word.
const PAUSE: Duration = Duration::from_millis(600);
/// After this long, a letter is no longer taken for the start of what is typed next.
const MEMORY: Duration = Duration::from_millis(1200);

/// The letters that a review or a pane has lately taken.
#[derive(Debug, Default)]
pub struct Letters {
    text: String,
    last: Option<Instant>,
    /// How many of the letters ticked or unticked a hunk.
    toggles: usize,
    /// The last letter, if it has had no effect yet.
    held: Option<char>,
    /// What the held letter will do after the pause.
    pending: Option<Command>,
    /// Whether the pending command waits for Enter and not for a pause, because its letter is not Latin.
    needs_enter: bool,
}

/// What a letter is taken to mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// The letter only moves between hunks or ticks one, so it takes effect at once.
    Harmless,
    /// The letter has no effect until a pause shows that it began no message.
    Held,
    /// The user is writing a message.
    Typing,
}

impl Letters {
    /// Takes a letter that is bound to `command`. One that `is_early` came before the review could
    /// be read, and does nothing.
    pub fn take(&mut self, key: Key, command: Command, is_early: bool, now: Instant) -> Reading {
        let Some(letter) = key.text() else { return Reading::Harmless };
        self.forget_stale(now);
        // Many short words begin with letters that only move: `ок` is on `j` and `r`.
        let is_in_word = self.text.ends_with(|last: char| last.is_alphabetic() && last != letter)
            && self.last.is_some_and(|last| now - last < PAUSE);
        if self.held.is_some_and(|held| held != letter)
            || (key.is_translated() && is_in_word && !moves(command))
        {
            return Reading::Typing;
        }
        self.text.push(letter);
        self.last = Some(now);
        self.needs_enter = key.is_translated();
        if !is_early && !waits(command) && (!self.needs_enter || moves(command)) {
            self.held = None;
            self.toggles += usize::from(matches!(command, Command::Toggle | Command::ToggleFile));
            return Reading::Harmless;
        }
        // A rule outlasts the turn, so saving one takes two presses.
        let is_repeated = self.held.replace(letter).is_some();
        let is_meant = !is_early && (is_repeated || command != Command::AcceptAndSave);
        self.pending = is_meant.then_some(command);
        Reading::Held
    }

    pub fn pending(&self) -> Option<Command> {
        self.pending
    }

    /// What the user is told of the pending command.
    pub fn announcement(&self) -> Option<String> {
        let description = self.pending?.description();
        Some(match self.needs_enter {
            true => format!("{description}? Enter confirms it, as this layout is not Latin"),
            false => format!("{description}…"),
        })
    }

    /// When the pending command takes effect, unless a key comes first.
    pub fn due(&self) -> Option<Instant> {
        self.pending.and(self.last).filter(|_| !self.needs_enter).map(|last| last + PAUSE)
    }

    /// Gives the pending command to carry out.
    pub fn confirm(&mut self) -> Option<Command> {
        self.pending?;
        std::mem::take(self).pending
    }

    /// The letters no longer answer anything, but may still begin a message.
    pub fn withdraw(&mut self) {
        (self.pending, self.toggles) = (None, 0);
    }

    /// Gives the letters back as the start of a message, and how many toggles they caused.
    pub fn reclaim(&mut self, now: Instant) -> (String, usize) {
        self.forget_stale(now);
        let Self { text, toggles, .. } = std::mem::take(self);
        (text, toggles)
    }

    fn forget_stale(&mut self, now: Instant) {
        if self.pending.is_none() && self.last.is_some_and(|last| now - last > MEMORY) {
            *self = Self::default();
        }
    }
}

/// Whether a command only moves or ticks, and leaves the keys where they are.
fn moves(command: Command) -> bool {
    use Command::*;
    command.distance(1).is_some()
        || matches!(
            command,
            Left | NextHunk
                | PreviousHunk
                | NextFile
                | PreviousFile
                | NextMatch
                | PreviousMatch
                | Toggle
                | ToggleFile
        )
}

/// Whether a command answers the review, or opens something that would take the next letters.
fn waits(command: Command) -> bool {
    use Command::*;
    matches!(
        command,
        Accept
            | AcceptAll
            | AcceptAndSave
            | CheckAndAccept
            | Resolve
            | Reject
            | RejectWithReason
            | Comment
            | EditExternally
            | Help
    )
}
