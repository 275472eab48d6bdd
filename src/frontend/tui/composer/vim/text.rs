//! The draft as vim sees it: lines of characters, each of which is a whole grapheme here.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::frontend::tui::wrap;

/// A copy of the draft. A position is the index of a grapheme. That of a line feed, and the one after
/// the last grapheme, are the ends of lines.
pub struct Text {
    source: String,
    /// The byte offset of each position.
    offsets: Vec<usize>,
}

/// What a grapheme is to the motions by words. A word is a run of one class.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Blank,
    Word,
    /// Chinese, Japanese or Korean script.
    Wide,
    Emoji,
    Punctuation,
}

/// A stretch of text for an operator.
#[derive(Debug, Clone)]
pub struct Span {
    pub range: Range<usize>,
    /// Whether the span is all of each line from that of `range.start` to that of `range.end`.
    pub by_lines: bool,
}

impl Span {
    pub fn of(range: Range<usize>) -> Self {
        Self { range, by_lines: false }
    }

    pub fn lines(range: Range<usize>) -> Self {
        Self { range, by_lines: true }
    }
}

impl Text {
    pub fn new(source: &str) -> Self {
        let starts = source.grapheme_indices(true).map(|(offset, _)| offset);
        Self { source: source.to_owned(), offsets: starts.chain([source.len()]).collect() }
    }

    /// The last position.
    pub fn end(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn offset(&self, at: usize) -> usize {
        self.offsets[at.min(self.end())]
    }

    pub fn position(&self, offset: usize) -> usize {
        self.offsets.partition_point(|&start| start <= offset) - 1
    }

    pub fn bytes(&self, range: Range<usize>) -> Range<usize> {
        self.offset(range.start)..self.offset(range.end)
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.source.get(self.bytes(range)).unwrap_or_default()
    }

    /// The first character of the grapheme at `at`, which is a line feed at the end of any line.
    pub fn letter(&self, at: usize) -> char {
        self.slice(at..at + 1).chars().next().unwrap_or('\n')
    }

    pub fn is_line_end(&self, at: usize) -> bool {
        self.letter(at) == '\n'
    }

    pub fn is_line_start(&self, at: usize) -> bool {
        at == 0 || self.is_line_end(at - 1)
    }

    pub fn is_empty_line(&self, at: usize) -> bool {
        self.is_line_start(at) && self.is_line_end(at)
    }

    /// Whether there is a space or a tab at `at`.
    pub fn is_space(&self, at: usize) -> bool {
        matches!(self.letter(at), ' ' | '\t')
    }

    /// In a big word, as for `W`, all that is not blank is of one class.
    pub fn class(&self, at: usize, is_big: bool) -> Class {
        let (letter, is_wide) = (self.letter(at), wrap::cells(self.slice(at..at + 1)) > 1);
        match (letter.is_alphanumeric() || letter == '_', is_wide) {
            _ if letter.is_whitespace() => Class::Blank,
            _ if is_big => Class::Word,
            (true, false) => Class::Word,
            (true, true) => Class::Wide,
            (false, true) => Class::Emoji,
            (false, false) => Class::Punctuation,
        }
    }

    /// The first position from `at` on of which `holds` is false, or else the last.
    pub fn skip(&self, at: usize, holds: impl Fn(usize) -> bool) -> usize {
        (at..self.end()).find(|&at| !holds(at)).unwrap_or(self.end())
    }

    /// The start of the run of positions before `at` of which `holds` is true.
    pub fn skip_back(&self, at: usize, holds: impl Fn(usize) -> bool) -> usize {
        (0..at).rfind(|&at| !holds(at)).map_or(0, |other| other + 1)
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.skip_back(at, |at| !self.is_line_end(at))
    }

    pub fn line_end(&self, at: usize) -> usize {
        self.skip(at, |at| !self.is_line_end(at))
    }

    /// The whole lines that `range` touches, without the last line feed.
    pub fn whole_lines(&self, range: &Range<usize>) -> Range<usize> {
        self.line_start(range.start)..self.line_end(range.end)
    }

    /// The end of the indentation of the line of `at`.
    pub fn first_word(&self, at: usize) -> usize {
        self.skip(self.line_start(at), |at| self.is_space(at))
    }

    /// The nearest position at which the caret can rest in normal mode.
    pub fn on_letter(&self, at: usize) -> usize {
        at - usize::from(self.is_line_end(at) && !self.is_line_start(at))
    }

    /// The start of the line that is `count` lines further down, or else of the last.
    pub fn line_below(&self, at: usize, count: usize) -> usize {
        let starts = (at..self.end()).filter(|&at| self.is_line_end(at)).map(|at| at + 1);
        starts.take(count).last().unwrap_or_else(|| self.line_start(at))
    }

    /// The start of the line that is `count` lines further up, or else of the first.
    pub fn line_above(&self, at: usize, count: usize) -> usize {
        (0..=at).rev().filter(|&at| self.is_line_start(at)).nth(count).unwrap_or(0)
    }

    /// The number of cells before `at` in its line.
    pub fn column(&self, at: usize) -> usize {
        wrap::cells(self.slice(self.line_start(at)..at))
    }

    /// The position that covers `column` in the line that starts at `start`, or else the line's end.
    pub fn at_column(&self, start: usize, column: usize) -> usize {
        let (mut used, end) = (0, self.line_end(start));
        let covers = |&at: &usize| {
            used += wrap::cells(self.slice(at..at + 1));
            used > column
        };
        (start..end).find(covers).unwrap_or(end)
    }
}
