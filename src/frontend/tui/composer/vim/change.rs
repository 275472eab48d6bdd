//! What `.` needs to know of the last change.

use super::draft::{Draft, Refusal, repeated};
use super::grammar::{Action, Verb};
use super::text::{Span, Text};

/// A command that has changed the draft.
#[derive(Debug, Clone)]
pub struct Change {
    pub action: Action,
    /// The size of the selection, if the command was given in visual mode.
    pub extent: Option<Extent>,
    /// What was typed after it.
    pub typed: String,
}

/// How far a selection reaches: some lines down, and then some graphemes on.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    lines: usize,
    graphemes: usize,
    pub by_lines: bool,
}

/// The draft on either side of the caret when a command began insert mode.
#[derive(Debug)]
pub struct Surroundings {
    before: String,
    after: String,
}

impl Change {
    /// Adds the further copies of the typed text that a count asks for, as in `3ix`.
    pub fn type_again(&self, draft: &mut Draft) -> Result<(), Refusal> {
        let (Verb::Insert(letter), Some(count)) = (self.action.verb, self.action.count) else {
            return Ok(());
        };
        let feed = if matches!(letter, 'o' | 'O') { "\n" } else { "" };
        let copies = repeated(&[feed, &self.typed].concat(), count - 1)?;
        draft.replace(draft.caret()..draft.caret(), &copies)
    }
}

impl Extent {
    pub fn of(&Span { ref range, by_lines }: &Span, text: &Text) -> Self {
        let last = range.end.saturating_sub(usize::from(!by_lines)).max(range.start);
        let lines = text.slice(range.start..last).matches('\n').count();
        Self { lines, graphemes: last - range.start.max(text.line_start(last)), by_lines }
    }

    /// The other end of a selection of this size that begins at `anchor`.
    pub fn end(self, text: &Text, anchor: usize) -> usize {
        let from = if self.lines == 0 { anchor } else { text.line_below(anchor, self.lines) };
        (from + self.graphemes).min(text.line_end(from))
    }
}

impl Surroundings {
    pub fn of(draft: &Draft) -> Self {
        let (before, after) = draft.editor.text().split_at(draft.editor.before().len());
        Self { before: before.to_owned(), after: after.to_owned() }
    }

    /// What has been typed, if the draft is now `whole`. Backspace and Delete may have taken some of
    /// the surroundings.
    pub fn typed<'a>(&self, whole: &'a str) -> &'a str {
        let rest = whole.split_at(common_length(whole.chars(), self.before.chars())).1;
        rest.split_at(rest.len() - common_length(rest.chars().rev(), self.after.chars().rev())).0
    }
}

/// The number of bytes in the letters with which both begin.
fn common_length(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(letter, _)| letter.len_utf8()).sum()
}
