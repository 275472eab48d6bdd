//! A text field with readline keys, a selection, soft wrap, undo and redo.
//!
//! ratatui-textarea holds the state, behind [`Document`]. This file decides where each command
//! moves and what it deletes, and draws the rows. The crate's own commands and widget are not
//! used, as they count code points: they would split a family emoji, and put the caret six cells
//! after its start and not two.

mod document;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use self::document::Document;
use super::command::Command;
use super::widgets::{cells, draw_lines, first_visible};
use super::wrap;
use crate::util::text;

/// Reverse video shows in every theme, and under `NO_COLOR`.
const SELECTED: Style = Style::new().reversed();

/// An editable text that moves and deletes by whole graphemes. The text has no control characters
/// other than tabs and line feeds, and every offset counts its bytes.
#[derive(Debug, Default)]
pub struct Editor {
    document: Document,
    /// Where the last insertion ended, unless another change has followed it.
    insertion_end: Option<usize>,
    /// What vim's visual mode has selected. Any change to the text drops it.
    marked: Option<Range<usize>>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.document.text()
    }

    pub fn is_empty(&self) -> bool {
        self.text().is_empty()
    }

    /// The text before the caret.
    pub fn before(&self) -> &str {
        self.document.slice(0..self.document.caret())
    }

    /// The text between the last white space and the caret.
    pub fn word(&self) -> &str {
        self.before().rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    /// The selected range, which is never empty.
    pub fn selection(&self) -> Option<Range<usize>> {
        self.document.selection()
    }

    pub fn deselect(&mut self) {
        self.document.deselect();
    }

    /// Shows `range` as selected, wherever the caret is. No command acts on it.
    pub fn mark(&mut self, range: Range<usize>) {
        self.marked = Some(range);
    }

    pub fn marked(&self) -> Option<Range<usize>> {
        self.marked.clone()
    }

    pub fn unmark(&mut self) {
        self.marked = None;
    }

    /// Moves the caret and drops the selection.
    pub fn move_to(&mut self, offset: usize) {
        self.document.move_to(offset);
    }

    /// Whether any line takes more than one row.
    pub fn is_wrapped(&self) -> bool {
        self.document.rows().windows(2).any(|rows| rows[0].end == rows[1].start)
    }

    /// The range that [`Self::insert`] would replace: the selection, else nothing at the caret.
    pub fn insertion_range(&self) -> Range<usize> {
        let caret = self.document.caret();
        self.selection().unwrap_or(caret..caret)
    }

    /// The range that `command` would replace, or `None` unless it deletes or inserts.
    pub fn edited_range(&self, command: Command) -> Option<Range<usize>> {
        let to = |movement| self.destination(movement);
        let other_end = match command {
            Command::Newline | Command::Yank => return Some(self.insertion_range()),
            Command::DeleteLeft => to(Command::Left)?,
            Command::DeleteRight => to(Command::Right)?,
            Command::DeleteWordLeft => to(Command::WordLeft)?,
            Command::DeleteWordRight => to(Command::WordRight)?,
            // At the edge of a line, these two take the line feed.
            Command::DeleteToStart => to(Command::LineStart)?.min(to(Command::Left)?),
            Command::DeleteToEnd => to(Command::LineEnd)?.max(to(Command::Right)?),
            _ => return None,
        };
        let caret = self.document.caret();
        self.selection().or(Some(caret.min(other_end)..caret.max(other_end)))
    }

    /// Replaces the `length` bytes before the caret, as one undo step.
    pub fn replace_before(&mut self, length: usize, text: &str) {
        let caret = self.document.caret();
        self.replace(caret - length..caret, text);
    }

    /// Replaces `range`, as one undo step, and leaves the caret after `text`.
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        self.change().replace(range, &clean(text));
    }

    /// Makes one undo step of all changes since the last call, undo, redo or [`Self::set`].
    pub fn join_steps(&mut self) {
        self.insertion_end = None;
        self.document.join_recent_steps();
    }

    /// Returns where the caret was before the step, or `None` if there is no step to undo.
    pub fn undo(&mut self) -> Option<usize> {
        self.change().undo()
    }

    /// Returns what [`Self::undo`] did for the same step.
    pub fn redo(&mut self) -> Option<usize> {
        self.change().redo()
    }

    /// Replaces the whole text, as one undo step.
    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text().len(), text);
        self.document.close_steps();
    }

    /// Empties the field, as one undo step, and returns the text that it held.
    pub fn take(&mut self) -> String {
        let text = self.text().to_owned();
        self.set("");
        text
    }

    /// Inserts `text` at the caret, or in place of the selection.
    ///
    /// A single character other than a space joins the undo step of the insertion that it
    /// continues. So typing `one two` makes two steps, `one` and ` two`.
    pub fn insert(&mut self, text: &str) {
        let (range, text) = (self.insertion_range(), clean(text));
        if text.is_empty() {
            return;
        }
        let is_letter = text.chars().count() == 1 && text != " ";
        let continues_word = is_letter && range.is_empty() && self.insertion_end == Some(range.end);
        self.change().replace(range, &text);
        if continues_word {
            self.document.join_last_steps();
        }
        self.insertion_end = Some(self.document.caret());
    }

    /// Carries out `command`, and returns whether it applies here. Up on the first row, Down on
    /// the last and Cancel without a selection do not, so the caller may give them another use.
    pub fn command(&mut self, command: Command) -> bool {
        match (command, self.edited_range(command)) {
            (Command::Newline, _) => self.insert("\n"),
            (Command::Yank, _) => self.insert(&self.document.yank_text()),
            (Command::DeleteLeft | Command::DeleteRight, Some(range)) => {
                self.change().replace(range, "")
            }
            (_, Some(range)) => self.change().cut(range),
            (Command::Undo, _) => _ = self.undo(),
            (Command::Redo, _) => _ = self.redo(),
            (Command::Cancel, _) if self.selection().is_some() => self.deselect(),
            _ => return self.extend_selection(command) || self.move_caret(command),
        }
        true
    }

    /// The document, for a change that the next letter must not join in one undo step.
    fn change(&mut self) -> &mut Document {
        (self.insertion_end, self.marked) = (None, None);
        &mut self.document
    }

    /// Returns false if `command` is not one that selects.
    fn extend_selection(&mut self, command: Command) -> bool {
        let destination = match command {
            Command::SelectLeft => self.destination(Command::Left),
            Command::SelectRight => self.destination(Command::Right),
            Command::SelectUp => self.destination(Command::Up).or(Some(0)),
            Command::SelectDown => self.destination(Command::Down).or(Some(self.text().len())),
            Command::SelectWordLeft => self.destination(Command::WordLeft),
            Command::SelectWordRight => self.destination(Command::WordRight),
            Command::SelectToStart => self.destination(Command::LineStart),
            Command::SelectToEnd => self.destination(Command::LineEnd),
            _ => None,
        };
        destination.map(|offset| self.document.select_to(offset)).is_some()
    }

    /// Returns false if `command` is no movement, or has no row to go to.
    fn move_caret(&mut self, command: Command) -> bool {
        let destination = match (command, self.selection()) {
            (Command::Left, Some(selection)) => Some(selection.start),
            (Command::Right, Some(selection)) => Some(selection.end),
            _ => self.destination(command),
        };
        if matches!(command, Command::Up | Command::Down) {
            self.deselect();
        }
        destination.map(|offset| self.document.move_to(offset)).is_some()
    }

    /// The offset to which `movement` leads from the caret.
    fn destination(&self, movement: Command) -> Option<usize> {
        let caret = self.document.caret();
        let (before, after) = self.text().split_at(caret);
        Some(match movement {
            Command::Left => caret - before.graphemes(true).next_back().map_or(0, str::len),
            Command::Right => caret + after.graphemes(true).next().map_or(0, str::len),
            Command::WordLeft => before.unicode_word_indices().next_back().map_or(0, |(at, _)| at),
            Command::WordRight => {
                let next = after.unicode_word_indices().next();
                caret + next.map_or(after.len(), |(at, word)| at + word.len())
            }
            Command::LineStart => before.rfind('\n').map_or(0, |feed| feed + 1),
            Command::LineEnd => caret + after.find('\n').unwrap_or(after.len()),
            Command::Up => self.offset_in_row(-1)?,
            Command::Down => self.offset_in_row(1)?,
            _ => return None,
        })
    }

    /// The offset nearest to the caret's column, in the row that is `by` rows further down.
    fn offset_in_row(&self, by: isize) -> Option<usize> {
        let (rows, (row, column)) = (self.document.rows(), self.caret_cell());
        let row = row.checked_add_signed(by)?;
        let range = rows.get(row)?;
        // The end of a wrapped row is the start of the next row, so the caret stops short of it.
        let is_wrapped = rows.get(row + 1).is_some_and(|next| next.start == range.end);
        let (mut offset, mut used) = (range.start, 0);
        for grapheme in self.document.slice(range.clone()).graphemes(true) {
            used += wrap::grapheme_cells(grapheme);
            if used > column || (is_wrapped && offset + grapheme.len() == range.end) {
                break;
            }
            offset += grapheme.len();
        }
        Some(offset)
    }

    /// The caret's row, and the number of cells before the caret in that row.
    fn caret_cell(&self) -> (usize, usize) {
        let (rows, caret) = (self.document.rows(), self.document.caret());
        let row = rows.partition_point(|row| row.start <= caret) - 1;
        (row, wrap::cells(self.document.slice(rows[row].start..caret)))
    }

    /// Wraps the text for an area of `width` cells, and returns the number of rows.
    pub fn lay_out(&mut self, width: u16) -> u16 {
        // One cell is kept for the caret at the end of a full row.
        self.document.set_width(width.saturating_sub(1).max(1));
        cells(self.document.rows().len())
    }

    /// Draws the rows around the caret, and returns where the terminal's cursor belongs.
    pub fn view(&self, area: Rect, buffer: &mut Buffer) -> Position {
        let (rows, (row, column)) = (self.document.rows(), self.caret_cell());
        let first = first_visible(row, rows.len(), area.height);
        let selection = self.selection().or(self.marked()).unwrap_or_default();
        let style = |offset| if selection.contains(&offset) { SELECTED } else { Style::new() };
        let line = |row: &Range<usize>| {
            let mut spans = wrap::styled(self.text(), row.clone(), style);
            // A selected line feed takes a cell, or a selected empty line would not show.
            if selection.contains(&row.end) && self.text().as_bytes().get(row.end) == Some(&b'\n') {
                spans.push(Span::styled(" ", SELECTED));
            }
            Line::from(spans)
        };
        draw_lines(rows.iter().skip(first).map(line), area, buffer);
        Position::new(
            area.x.saturating_add(cells(column)),
            area.y.saturating_add(cells(row - first)),
        )
    }
}

/// Removes control sequences from `text`, and turns carriage returns into line feeds, since
/// terminals paste a line break as a carriage return.
pub fn clean(text: &str) -> String {
    text::strip_controls(&text.replace("\r\n", "\n").replace('\r', "\n"))
}
