//! The changes that vim's commands make to the draft.

use std::ops::Range;

use super::grammar::Operator;
use super::registers::Clip;
use super::text::{Span, Text};
use crate::frontend::tui::composer::MAX_PASTE;
use crate::frontend::tui::composer::folds::Folds;
use crate::frontend::tui::editor::Editor;

/// What `>` adds to a line.
const INDENT: &str = "    ";

/// Why a command has changed nothing.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The command does not apply here. Vim would beep.
    Impossible,
    /// The command would change a part of the label of a folded paste.
    SplitsLabel,
    TooLarge,
}

/// The editor, with its text by graphemes.
pub struct Draft<'a> {
    pub editor: &'a mut Editor,
    pub text: Text,
    folds: &'a Folds,
}

impl<'a> Draft<'a> {
    pub fn new(editor: &'a mut Editor, folds: &'a Folds) -> Self {
        Self { text: Text::new(editor.text()), editor, folds }
    }

    pub fn caret(&self) -> usize {
        self.text.position(self.editor.before().len())
    }

    pub fn move_to(&mut self, at: usize) {
        self.editor.move_to(self.text.offset(at));
    }

    /// Moves onto the letter before the caret in its line, as leaving insert mode does.
    pub fn step_back(&mut self) {
        let caret = self.caret();
        self.move_to(caret - usize::from(!self.text.is_line_start(caret)));
    }

    /// Takes in a change that was made to the editor itself.
    pub fn refresh(&mut self) {
        self.text = Text::new(self.editor.text());
    }

    /// Replaces `range`, and leaves the caret after `new`.
    pub fn replace(&mut self, range: Range<usize>, new: &str) -> Result<(), Refusal> {
        let bytes = self.text.bytes(range);
        if self.folds.widen_to_labels(self.editor.text(), bytes.clone()) != bytes {
            return Err(Refusal::SplitsLabel);
        }
        self.editor.replace(bytes, new);
        self.refresh();
        Ok(())
    }

    /// The text of `span`, with the whole of each paste that it touches.
    pub fn clip(&self, span: &Span) -> Clip {
        let (draft, bytes) = (self.editor.text(), self.text.bytes(self.range_of(span)));
        let text = draft.get(self.folds.widen_to_labels(draft, bytes)).unwrap_or_default();
        Clip { text: self.folds.unfold(text), by_lines: span.by_lines }
    }

    fn range_of(&self, span: &Span) -> Range<usize> {
        if span.by_lines { self.text.whole_lines(&span.range) } else { span.range.clone() }
    }

    /// Changes `span` as `operator` does, and puts the caret where vim would. `levels` is how far
    /// to indent.
    pub fn operate(
        &mut self,
        operator: Operator,
        span: &Span,
        levels: usize,
    ) -> Result<(), Refusal> {
        let (range, lines) = (self.range_of(span), self.text.whole_lines(&span.range));
        match operator {
            Operator::Yank => Ok(()),
            Operator::Delete if span.by_lines => {
                let is_last = range.end == self.text.end();
                self.replace(range.start.saturating_sub(is_last.into())..range.end + 1, "")?;
                self.move_to(self.text.first_word(self.caret()));
                Ok(())
            }
            Operator::Delete | Operator::Change | Operator::PutOver { .. } => {
                self.replace(range, "")
            }
            Operator::Indent | Operator::Outdent => {
                let added =
                    repeated(INDENT, levels * self.text.slice(lines.clone()).lines().count())?;
                let shift = |line: &str| match operator {
                    _ if line.is_empty() => String::new(),
                    Operator::Indent => [added.split_at(levels * INDENT.len()).0, line].concat(),
                    _ => (0..levels).fold(line, |line, _| outdented(line)).to_owned(),
                };
                let shifted: Vec<_> =
                    self.text.slice(lines.clone()).split('\n').map(shift).collect();
                self.replace(lines.clone(), &shifted.join("\n"))?;
                self.move_to(self.text.first_word(lines.start));
                Ok(())
            }
            Operator::Join { with_space } => self.join(lines, with_space),
            Operator::Lower => self.rewrite(range, str::to_lowercase),
            Operator::Upper => self.rewrite(range, str::to_uppercase),
            Operator::SwitchCase => self.rewrite(range, |grapheme| match grapheme.to_lowercase() {
                lower if lower == grapheme => grapheme.to_uppercase(),
                lower => lower,
            }),
            Operator::Replace(letter) => {
                self.rewrite(range, |old| if old == "\n" { old.into() } else { letter.into() })
            }
        }
    }

    /// Replaces each grapheme of `range`, and leaves the caret where it is.
    fn rewrite(
        &mut self,
        range: Range<usize>,
        new: impl Fn(&str) -> String,
    ) -> Result<(), Refusal> {
        if self.folds.are_in(self.text.slice(range.clone())) {
            return Err(Refusal::SplitsLabel);
        }
        let caret = self.caret();
        let rewritten: String = range.clone().map(|at| new(self.text.slice(at..at + 1))).collect();
        self.replace(range, &rewritten)?;
        self.move_to(caret);
        Ok(())
    }

    /// Joins `lines`, or one line and the next, and leaves the caret at the last seam.
    fn join(&mut self, mut lines: Range<usize>, with_space: bool) -> Result<(), Refusal> {
        if self.text.line_end(lines.start) == lines.end {
            lines.end = self.text.line_end(lines.end + 1);
        }
        let (first, rest) =
            self.text.slice(lines.clone()).split_once('\n').ok_or(Refusal::Impossible)?;
        let (mut joined, mut seam) = (first.to_owned(), 0);
        for line in rest.split('\n') {
            let line = if with_space { line.trim_start_matches([' ', '\t']) } else { line };
            seam = joined.len();
            let has_gap = joined.is_empty() || joined.ends_with([' ', '\t']);
            if with_space && !has_gap && !line.is_empty() && !line.starts_with(')') {
                joined.push(' ');
            }
            joined += line;
        }
        let start = self.text.offset(lines.start);
        self.replace(lines, &joined)?;
        self.editor.move_to(start + seam);
        Ok(())
    }

    /// Puts `count` copies of `clip` after the caret or its line, or before.
    pub fn put(&mut self, clip: &Clip, count: usize, is_before: bool) -> Result<(), Refusal> {
        let (text, caret) = (&self.text, self.caret());
        let (at, piece) = match (clip.by_lines, is_before) {
            (true, true) => (text.line_start(caret), format!("{}\n", clip.text)),
            (true, false) => (text.line_end(caret), format!("\n{}", clip.text)),
            (false, true) => (caret, clip.text.clone()),
            (false, false) => ((caret + 1).min(text.line_end(caret)), clip.text.clone()),
        };
        self.replace(at..at, &repeated(&piece, count)?)?;
        self.move_to(match clip.by_lines {
            true => self.text.first_word(at + usize::from(!is_before)),
            false if piece.contains('\n') => at,
            false => self.caret().saturating_sub(1).max(at),
        });
        Ok(())
    }

    /// Replaces `span` with `count` copies of `clip`. Whole lines get lines of their own.
    pub fn put_over(&mut self, span: &Span, clip: &Clip, count: usize) -> Result<(), Refusal> {
        let range = self.range_of(span);
        if !span.by_lines && !clip.by_lines {
            self.replace(range, "")?;
            return self.put(clip, count, true);
        }
        let lines = repeated(&format!("\n{}", clip.text), count)?;
        let new = if span.by_lines { lines.split_at(1).1.to_owned() } else { lines + "\n" };
        self.replace(range.clone(), &new)?;
        self.move_to(self.text.first_word(range.start + usize::from(!span.by_lines)));
        Ok(())
    }
}

/// `count` copies of `piece`, unless that is more than a paste may be.
pub fn repeated(piece: &str, count: usize) -> Result<String, Refusal> {
    let fits = piece.len().saturating_mul(count) <= MAX_PASTE;
    fits.then(|| piece.repeat(count)).ok_or(Refusal::TooLarge)
}

/// `line` without one level of indentation.
fn outdented(line: &str) -> &str {
    let spaces = line.bytes().take(INDENT.len()).take_while(|&byte| byte == b' ').count();
    line.strip_prefix('\t').unwrap_or(line.split_at(spaces).1)
}
