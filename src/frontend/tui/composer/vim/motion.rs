//! Where each motion leads, and what text it covers for an operator.

use super::grammar::{Find, Motion, Operator};
use super::text::{Class, Span, Text};

/// A motion's surroundings.
pub struct Mover<'a> {
    pub text: &'a Text,
    pub caret: usize,
    pub count: Option<usize>,
    /// The column to which `j` and `k` return.
    pub column: usize,
    pub last_find: Option<Find>,
}

impl Mover<'_> {
    /// Where `motion` leads, or `None` if it cannot be made.
    pub fn destination(&self, motion: Motion) -> Option<usize> {
        let (text, at, count) = (self.text, self.caret, self.count.unwrap_or(1));
        let above = || (text.line_start(at) > 0).then(|| text.line_above(at, count));
        let below = |count| self.line_below(count);
        Some(match motion {
            Motion::Left => at.saturating_sub(count).max(text.line_start(at)),
            Motion::Right => (at + count).min(text.line_end(at)),
            Motion::Up => text.at_column(above()?, self.column),
            Motion::Down => text.at_column(below(count)?, self.column),
            Motion::LineAbove => self.first_word(above()?),
            Motion::LineBelow => self.first_word(below(count)?),
            Motion::LineStart => text.line_start(at),
            Motion::FirstWord => self.first_word(at),
            Motion::LineEnd => text.line_end(below(count - 1)?),
            Motion::Column => text.on_letter(text.at_column(text.line_start(at), count - 1)),
            Motion::Word { is_big } => self.repeat(count, |at| next_word(text, at, is_big)),
            Motion::WordEnd { is_big } => self.repeat(count, |at| word_end(text, at, is_big)),
            Motion::WordBack { .. } | Motion::WordEndBack { .. } if at == 0 => return None,
            Motion::WordBack { is_big } => self.repeat(count, |at| word_before(text, at, is_big)),
            Motion::WordEndBack { is_big } => self.repeat(count, |at| end_before(text, at, is_big)),
            Motion::Find(find) => self.find(find, false)?,
            Motion::FindAgain { is_reversed } => self.find(self.again(is_reversed)?, true)?,
            Motion::LastLine if self.count.is_none() => self.first_word(text.end()),
            Motion::FirstLine | Motion::LastLine => self.first_word(text.line_below(0, count - 1)),
            Motion::Paragraph { is_back } => self.repeat(count, |at| paragraph(text, at, is_back)),
            Motion::Match => (at..text.line_end(at))
                .find(|&at| "()[]{}".contains(text.letter(at)))
                .and_then(|at| partner(text, at))?,
        })
    }

    /// The text that `operator` acts on over `motion`.
    pub fn span(&self, motion: Motion, operator: Operator) -> Option<Span> {
        let (text, at, count) = (self.text, self.caret, self.count.unwrap_or(1));
        let to = match motion {
            // `cw` leaves the space after the word.
            Motion::Word { is_big }
                if operator == Operator::Change && text.class(at, true) != Class::Blank =>
            {
                let is_at_end = text.class(at, is_big) != text.class(at + 1, is_big);
                let end =
                    self.repeat(count - usize::from(is_at_end), |at| word_end(text, at, is_big));
                return Some(Span::of(at..(end + 1).min(text.end())));
            }
            // The last word of a line does not take the line feed.
            Motion::Word { is_big } => {
                let last = self.repeat(count - 1, |at| next_word(text, at, is_big));
                next_word(text, last, is_big).min(text.line_end(last).max(last + 1))
            }
            _ => self.destination(motion)?,
        };
        let (start, end) = (at.min(to), at.max(to));
        let is_inclusive = match motion {
            Motion::Up
            | Motion::Down
            | Motion::LineAbove
            | Motion::LineBelow
            | Motion::FirstLine
            | Motion::LastLine => {
                return Some(Span::lines(start..end));
            }
            Motion::Find(find) => !find.is_back,
            Motion::FindAgain { is_reversed } => !self.again(is_reversed)?.is_back,
            Motion::WordEnd { .. }
            | Motion::WordEndBack { .. }
            | Motion::Match
            | Motion::LineEnd => true,
            _ => false,
        };
        Some(match is_inclusive {
            true => Span::of(start..end + usize::from(!text.is_line_end(end))),
            false => exclusive(text, start, end),
        })
    }

    /// The start of the line `count` lines down. Only from the last line does that fail.
    pub fn line_below(&self, count: usize) -> Option<usize> {
        let is_possible = count == 0 || self.text.line_end(self.caret) < self.text.end();
        is_possible.then(|| self.text.line_below(self.caret, count))
    }

    fn first_word(&self, at: usize) -> usize {
        self.text.on_letter(self.text.first_word(at))
    }

    fn repeat(&self, count: usize, step: impl Fn(usize) -> usize) -> usize {
        let further = |&at: &usize| Some(step(at)).filter(|&next| next != at);
        std::iter::successors(Some(self.caret), further)
            .take(count + 1)
            .last()
            .unwrap_or(self.caret)
    }

    fn again(&self, is_reversed: bool) -> Option<Find> {
        self.last_find.map(|find| Find { is_back: find.is_back != is_reversed, ..find })
    }

    /// A `t` that `is_repeated` passes the letter at which it has stopped.
    fn find(
        &self,
        Find { letter, is_back, stops_short }: Find,
        is_repeated: bool,
    ) -> Option<usize> {
        let (text, at, skipped) = (self.text, self.caret, self.count.unwrap_or(1) - 1);
        let (short, is_it) = (usize::from(stops_short), |&at: &usize| text.letter(at) == letter);
        let passed = if is_repeated && skipped == 0 { short } else { 0 };
        Some(match is_back {
            true => {
                (text.line_start(at)..at).rev().skip(passed).filter(is_it).nth(skipped)? + short
            }
            false => (at + 1..text.line_end(at)).skip(passed).filter(is_it).nth(skipped)? - short,
        })
    }
}

/// The text from `start` up to `end`. If that is the start of a later line, the span stops at the end
/// of the line before, and is of whole lines if it begins with one.
pub fn exclusive(text: &Text, start: usize, end: usize) -> Span {
    match start < end && text.is_line_start(end) {
        true => Span { range: start..end - 1, by_lines: start <= text.first_word(start) },
        false => Span::of(start..end),
    }
}

/// Whether the motions by words pass over `at`. An empty line counts as a word.
fn is_gap(text: &Text, at: usize) -> bool {
    text.class(at, true) == Class::Blank && !text.is_empty_line(at)
}

fn next_word(text: &Text, at: usize, is_big: bool) -> usize {
    let class = text.class(at, is_big);
    let end = text.skip(at + 1, |at| class != Class::Blank && text.class(at, is_big) == class);
    text.skip(end, |at| is_gap(text, at))
}

fn word_end(text: &Text, at: usize, is_big: bool) -> usize {
    let start = text.skip(at + 1, |at| text.class(at, is_big) == Class::Blank);
    let class = text.class(start, is_big);
    text.skip(start, |at| text.class(at + 1, is_big) == class)
}

fn word_before(text: &Text, at: usize, is_big: bool) -> usize {
    let last = text.skip_back(at, |at| is_gap(text, at)).saturating_sub(1);
    let class = text.class(last, is_big);
    text.skip_back(last, |at| class != Class::Blank && text.class(at, is_big) == class)
}

fn end_before(text: &Text, at: usize, is_big: bool) -> usize {
    let class = text.class(at, is_big);
    let start = text.skip_back(at, |at| class != Class::Blank && text.class(at, is_big) == class);
    text.skip_back(start, |at| is_gap(text, at)).saturating_sub(1)
}

/// The nearest empty line beyond some text, or else the edge of the draft.
fn paragraph(text: &Text, at: usize, is_back: bool) -> usize {
    let is_empty = |at| text.is_empty_line(at);
    match is_back {
        true => {
            let in_text = text.skip_back(at + 1, is_empty).saturating_sub(1);
            text.skip_back(in_text, |at| !is_empty(at)).saturating_sub(1)
        }
        false => text.skip(text.skip(at, is_empty), |at| !is_empty(at)),
    }
}

/// The bracket that matches the one at `at`.
fn partner(text: &Text, at: usize) -> Option<usize> {
    [('(', ')'), ('[', ']'), ('{', '}')].into_iter().find_map(|(open, close)| {
        match text.letter(at) {
            letter if letter == open => unmatched(text, at + 1..text.end(), close, open),
            letter if letter == close => unmatched(text, (0..at).rev(), open, close),
            _ => None,
        }
    })
}

/// The first `bracket` along `path` that no `opposite` on the way has matched.
pub fn unmatched(
    text: &Text,
    mut path: impl Iterator<Item = usize>,
    bracket: char,
    opposite: char,
) -> Option<usize> {
    let mut depth = 0;
    path.find(|&at| {
        depth += i32::from(text.letter(at) == opposite) - i32::from(text.letter(at) == bracket);
        depth < 0
    })
}
