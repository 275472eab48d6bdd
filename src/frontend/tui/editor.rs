//! A field of text with readline keys, soft wrap and undo. It moves by grapheme.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_segmentation::UnicodeSegmentation;

use super::command::Command;
use super::widgets::{cells, draw_lines};
use super::wrap::{self, Break};
use crate::util::text;

const MAX_UNDO: usize = 500;

#[derive(Debug, Default)]
pub struct Editor {
    text: String,
    /// A byte offset at the edge of a grapheme.
    cursor: usize,
    /// What was last cut.
    clipboard: String,
    /// For each change, where its text now is and what was there before.
    undo: Vec<(Range<usize>, String)>,
    width: usize,
    rows: Vec<Range<usize>>,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn before(&self) -> &str {
        self.slice(0..self.cursor)
    }

    /// What stands between the last space and the caret.
    pub fn word(&self) -> &str {
        self.before().rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    /// Replaces the `length` bytes before the caret.
    pub fn replace_before(&mut self, length: usize, text: &str) {
        self.replace(self.cursor - length..self.cursor, &clean(text));
    }

    /// Replaces everything, as one change that can be undone.
    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), &clean(text));
    }

    pub fn take(&mut self) -> String {
        let text = self.text.clone();
        self.set("");
        text
    }

    pub fn insert(&mut self, text: &str) {
        let continues_word = |(typed, old): &mut (Range<usize>, String)| {
            old.is_empty() && typed.end == self.cursor && text.len() == 1 && text != " "
        };
        let earlier = self.undo.pop_if(continues_word);
        self.replace(self.cursor..self.cursor, &clean(text));
        if let Some((earlier, _)) = earlier {
            self.undo.pop_if(|(typed, _)| typed.start == earlier.end);
            self.undo.push((earlier.start..self.cursor, String::new()));
        }
    }

    /// Says whether the command did anything here. Up on the first row does not.
    pub fn command(&mut self, command: Command) -> bool {
        let (before, after) = self.text.split_at(self.cursor);
        let left = before.grapheme_indices(true).next_back().map_or(0, |(offset, _)| offset);
        let right = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let word_left = before.unicode_word_indices().next_back().map_or(0, |(offset, _)| offset);
        let next_word = after.unicode_word_indices().next();
        let word_right = self.cursor + next_word.map_or(after.len(), |(at, word)| at + word.len());
        let start = before.rfind('\n').map_or(0, |feed| feed + 1);
        let end = self.cursor + after.find('\n').unwrap_or(after.len());
        match command {
            Command::Left => self.cursor = left,
            Command::Right => self.cursor = right,
            Command::WordLeft => self.cursor = word_left,
            Command::WordRight => self.cursor = word_right,
            Command::LineStart => self.cursor = start,
            Command::LineEnd => self.cursor = end,
            Command::Up => return self.move_by_row(-1),
            Command::Down => return self.move_by_row(1),
            Command::Newline => self.insert("\n"),
            Command::DeleteLeft => self.replace(left..self.cursor, ""),
            Command::DeleteRight => self.replace(self.cursor..right, ""),
            Command::DeleteWordLeft => self.cut(word_left..self.cursor),
            Command::DeleteWordRight => self.cut(self.cursor..word_right),
            Command::DeleteToStart => self.cut(start.min(left)..self.cursor),
            Command::DeleteToEnd => self.cut(self.cursor..end.max(right)),
            Command::Yank => self.insert(&self.clipboard.clone()),
            Command::Undo => {
                if let Some((range, old)) = self.undo.pop() {
                    self.splice(range, &old);
                }
            }
            _ => return false,
        }
        true
    }

    fn cut(&mut self, range: Range<usize>) {
        self.clipboard = self.slice(range.clone()).to_owned();
        self.replace(range, "");
    }

    fn replace(&mut self, range: Range<usize>, new: &str) {
        if range.is_empty() && new.is_empty() {
            return;
        }
        self.undo
            .push((range.start..range.start + new.len(), self.slice(range.clone()).to_owned()));
        self.undo.drain(..self.undo.len().saturating_sub(MAX_UNDO));
        self.splice(range, new);
    }

    fn splice(&mut self, range: Range<usize>, new: &str) {
        self.cursor = range.start + new.len();
        self.text.replace_range(range, new);
        self.rows.clear();
    }

    fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn move_by_row(&mut self, by: isize) -> bool {
        self.lay_out(cells(self.width + 1));
        let (row, column) = self.caret();
        let Some(target) = row.checked_add_signed(by).and_then(|row| self.rows.get(row)) else {
            return false;
        };
        let mut used = 0;
        let past = self.slice(target.clone()).grapheme_indices(true).find(|(_, grapheme)| {
            used += wrap::grapheme_cells(grapheme);
            used > column
        });
        self.cursor = past.map_or(target.end, |(offset, _)| target.start + offset);
        true
    }

    /// Wraps the text, and gives the number of rows.
    pub fn lay_out(&mut self, width: u16) -> u16 {
        // One cell is kept for the caret at the end of a full row.
        let width = usize::from(width).saturating_sub(1).max(1);
        if self.rows.is_empty() || width != self.width {
            self.width = width;
            self.rows.clear();
            let mut start = 0;
            for line in self.text.split('\n') {
                let rows = wrap::rows(line, width, Break::Words).into_iter();
                self.rows.extend(rows.map(|row| start + row.start..start + row.end));
                start += line.len() + 1;
            }
        }
        cells(self.rows.len())
    }

    /// The cursor's row and cell.
    fn caret(&self) -> (usize, usize) {
        let row = self.rows.partition_point(|row| row.start <= self.cursor).saturating_sub(1);
        let start = self.rows.get(row).map_or(self.cursor, |row| row.start);
        (row, wrap::cells(self.slice(start..self.cursor)))
    }

    /// Draws the rows around the cursor, and says where that is.
    pub fn view(&self, area: Rect, buffer: &mut Buffer) -> Position {
        let (row, column) = self.caret();
        let first = super::widgets::first_visible(row, self.rows.len(), area.height);
        let line = |row: &Range<usize>| {
            Line::from(wrap::styled(&self.text, row.clone(), |_| Style::new()))
        };
        draw_lines(self.rows.iter().skip(first).map(line), area, buffer);
        Position::new(
            area.x.saturating_add(cells(column)),
            area.y.saturating_add(cells(row - first)),
        )
    }
}

/// Terminals paste a line break as a carriage return.
pub fn clean(text: &str) -> String {
    text::strip_controls(&text.replace("\r\n", "\n").replace('\r', "\n"))
}
