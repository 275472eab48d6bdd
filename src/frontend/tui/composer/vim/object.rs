//! The text that each text object covers.

use std::ops::Range;

use super::grammar::{Kind, Object};
use super::motion::{exclusive, unmatched};
use super::text::{Class, Span, Text};

/// The `count` objects at `at`, or for brackets the pair that is `count` levels out.
pub fn span(
    text: &Text,
    at: usize,
    Object { kind, is_around }: Object,
    count: usize,
) -> Option<Span> {
    match kind {
        Kind::Word { is_big } => words(text, at, is_big, is_around, count).map(Span::of),
        Kind::Sentence => Some(Span::of(sentences(text, at, is_around, count))),
        Kind::Paragraph => paragraphs(text, at, is_around, count).map(Span::lines),
        Kind::Quotes(quote) => quoted(text, at, quote, is_around).map(Span::of),
        Kind::Brackets(open, close) => {
            let (start, end) = brackets(text, at, (open, close), count)?;
            let first = start + 1 + usize::from(text.is_line_end(start + 1));
            Some(match text.first_word(end) == end {
                _ if is_around => Span::of(start..end + 1),
                // A bracket that begins its line keeps that line.
                true => exclusive(text, first, text.line_start(end)),
                false => Span::of(first..end),
            })
        }
    }
}

/// Widens `range` by the spaces after it, or if it has none, by those before it.
fn with_spaces(text: &Text, range: Range<usize>, keeps_indent: bool) -> Range<usize> {
    let (start, end) = (
        text.skip_back(range.start, |at| text.is_space(at)),
        text.skip(range.end, |at| text.is_space(at)),
    );
    match end > range.end || (keeps_indent && text.is_line_start(start)) {
        true => range.start..end,
        false => start..end,
    }
}

fn words(
    text: &Text,
    at: usize,
    is_big: bool,
    is_around: bool,
    count: usize,
) -> Option<Range<usize>> {
    let is_like = |at: usize| {
        let class = text.class(at, is_big);
        move |other| text.class(other, is_big) == class && !text.is_line_end(other)
    };
    let (start, mut end) = (text.skip_back(at, is_like(at)), at);
    for index in 0..count {
        if is_around {
            end = text.skip(end, |at| text.class(at, true) == Class::Blank);
        } else if index > 0 && text.is_line_end(end) {
            end += 1;
        }
        if end >= text.end() && (is_around || index > 0) {
            return None;
        }
        end = text.skip(end, is_like(end));
    }
    let takes_spaces = is_around && text.class(at, true) != Class::Blank;
    Some(if takes_spaces { with_spaces(text, start..end, true) } else { start..end })
}

/// A sentence ends at `.`, `!` or `?` before white space, and with its paragraph.
fn sentences(text: &Text, at: usize, is_around: bool, count: usize) -> Range<usize> {
    let is_blank = |at| text.class(at, true) == Class::Blank;
    let is_end = |at: usize| {
        let mark = text.skip_back(at, |at| ")]\"'".contains(text.letter(at))).saturating_sub(1);
        (is_blank(at) && ".!?".contains(text.letter(mark)))
            || (text.is_line_end(at) && text.is_line_end(at + 1))
    };
    let start = text.skip(text.skip_back(at, |at| !is_end(at)), is_blank);
    let next_end = |end| text.skip(text.skip(end, is_blank), |at| !is_end(at));
    let range = start..(0..count).fold(start, |end, _| next_end(end));
    if is_around { with_spaces(text, range, false) } else { range }
}

/// Returns the starts of the first line and of the last.
fn paragraphs(text: &Text, at: usize, is_around: bool, count: usize) -> Option<Range<usize>> {
    let starts: Vec<_> = (0..=text.end()).filter(|&at| text.is_line_start(at)).collect();
    let is_blank = |start: usize| text.is_line_end(text.first_word(start));
    let runs: Vec<_> = starts.chunk_by(|&a, &b| is_blank(a) == is_blank(b)).collect();
    let mut first = runs.partition_point(|run| run[0] <= at) - 1;
    let mut last = first + count * (1 + usize::from(is_around)) - 1;
    // The last paragraph takes the blank lines before it, as it has none after it.
    if is_around && last == runs.len() && !is_blank(runs[first][0]) {
        (first, last) = (first.saturating_sub(1), last - 1);
    }
    Some(runs[first][0]..*runs.get(last)?.last()?)
}

fn quoted(text: &Text, at: usize, quote: char, is_around: bool) -> Option<Range<usize>> {
    let is_escaped = |at| (at - text.skip_back(at, |at| text.letter(at) == '\\')) % 2 == 1;
    let line = text.whole_lines(&(at..at));
    let quotes: Vec<_> = line.filter(|&at| text.letter(at) == quote && !is_escaped(at)).collect();
    // On a quote, only counting from the start of the line tells whether it opens or closes.
    let index = match quotes.binary_search(&at) {
        Ok(index) => index - index % 2,
        Err(next) => next.saturating_sub(1),
    };
    let (start, end) = (*quotes.get(index)?, *quotes.get(index + 1)?);
    Some(if is_around { with_spaces(text, start..end + 1, false) } else { start + 1..end })
}

/// The pair of brackets around `at`, or else the next pair.
fn brackets(
    text: &Text,
    at: usize,
    (open, close): (char, char),
    count: usize,
) -> Option<(usize, usize)> {
    let outer = |at: usize| unmatched(text, (0..at).rev(), open, close);
    let inner = |at: usize| unmatched(text, at..text.end(), open, close);
    let start = match outer(at + usize::from(text.letter(at) == open)) {
        Some(start) => (1..count).try_fold(start, |start, _| outer(start))?,
        None => (0..count).try_fold(at, |start, _| inner(start + 1))?,
    };
    Some((start, unmatched(text, start + 1..text.end(), close, open)?))
}
