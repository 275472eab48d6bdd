//! One file's diff on screen: unified or side by side, with a cursor. Long lines wrap, so that
//! nothing is ever hidden past the edge.
//!
//! This file holds the state and the movement. `layout.rs` turns the diff into rows for one width,
//! `draw.rs` draws the rows in view, and `file.rs` adds the file's name and summary.

mod draw;
mod file;
mod layout;

use std::collections::HashMap;

use ratatui::layout::Rect;
use ratatui::text::Span;

pub use self::file::{FileSummary, FileView};
use self::layout::{Layout, Row};
use super::command::Command;
use super::effect::Cx;
use super::syntax::Highlights;
use super::widgets::step;
use crate::project::diff::{Diff, Line, LineKind};

/// A hunk is highlighted in chunks of this many lines, each only when it comes into view.
const CHUNK_LINES: usize = 200;
/// The least width for a side-by-side view. A narrower view is unified.
const SPLIT_WIDTH: u16 = 70;

/// A diff with its scroll position, cursor and syntax colours. Call [`Self::lay_out`] before
/// drawing it.
#[derive(Debug, Default)]
pub struct DiffView {
    pub diff: Diff,
    name: String,
    /// Whether the user wants the sides next to each other, where there is room.
    pub split: bool,
    layout: Layout,
    /// The index of the first row in view.
    top: usize,
    height: usize,
    /// The index of the row that the cursor is on.
    cursor: usize,
    /// The colours of the old side and of the new side, by the indices of the hunk and the chunk.
    highlights: HashMap<(usize, usize), [Highlights; 2]>,
}

/// What a [`DiffView`] draws in its margin, which depends on what the user is doing with it.
#[derive(Clone, Copy)]
pub enum Marks<'a> {
    /// The diff is only being read.
    None,
    /// The user is ticking hunks. The current one stands out, and the slice says which are kept.
    Hunks(&'a [bool]),
    /// Like `Hunks`, for one of several rival versions, whose unticked hunks must stay easy to read.
    /// The current hunk stands out only in the version that `has_keys`.
    Rival { ticks: &'a [bool], has_keys: bool },
    /// The user is pointing at lines. The functions say which lines carry a comment, and what
    /// follows each hunk's heading.
    Lines(&'a dyn Fn(&Line) -> bool, &'a dyn Fn(usize) -> Span<'static>),
}

impl DiffView {
    /// Creates a view of `diff`. The file's `name` selects the syntax to highlight.
    pub fn new(name: &str, diff: Diff) -> Self {
        Self { diff, name: name.to_owned(), ..Self::default() }
    }

    /// Lays the diff out for `width`, keeping the cursor on its line, and returns the number of
    /// rows.
    pub fn measure(&mut self, width: u16) -> usize {
        let split = self.split && width >= SPLIT_WIDTH;
        if !self.layout.is_for(width, split) {
            let position = self.layout.rows.get(self.cursor).map(Row::position);
            let offset = self.cursor.saturating_sub(self.top);
            self.layout = Layout::new(&self.diff, width, split);
            self.cursor = self.layout.rows.iter().position(|row| row.is_at(position)).unwrap_or(0);
            self.top = self.cursor.saturating_sub(offset);
        }
        self.layout.rows.len()
    }

    /// Fits the view to `area`, scrolls to the cursor, and starts highlighting the rows in view.
    pub fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let count = self.measure(area.width);
        self.height = area.height.into();
        self.cursor = self.cursor.min(count.saturating_sub(1));
        self.top =
            self.top.min(self.cursor).max((self.cursor + 1).saturating_sub(self.height.max(1)));
        self.top = self.top.min(count.saturating_sub(self.height));
        self.highlight(cx);
    }

    /// Goes on with highlighting the rows in view. Returns whether new colours have arrived.
    pub fn highlight(&mut self, cx: &mut Cx) -> bool {
        let mut has_news = false;
        let visible = self.layout.rows.iter().skip(self.top).take(self.height);
        let mut chunks: Vec<_> = visible
            .flat_map(|row| row.lines().map(|line| (row.hunk, line / CHUNK_LINES)))
            .collect();
        chunks.sort_unstable();
        chunks.dedup();
        for (hunk, chunk) in chunks {
            let new = || [Highlights::new(&self.name), Highlights::new(&self.name)];
            let sides = self.highlights.entry((hunk, chunk)).or_insert_with(new);
            let lines =
                || self.diff.hunks[hunk].lines.iter().skip(chunk * CHUNK_LINES).take(CHUNK_LINES);
            for (side, other) in sides.iter_mut().zip([LineKind::Added, LineKind::Removed]) {
                // Each line of the other side is passed as a blank, so that indices stay the same.
                let known = side.len();
                side.advance(
                    lines().map(|line| if line.kind == other { "" } else { &line.text }),
                    cx,
                );
                has_news |= side.len() > known;
            }
        }
        has_news
    }

    /// Returns the index of the hunk that the cursor is in.
    pub fn hunk(&self) -> usize {
        self.layout.rows.get(self.cursor).map_or(0, |row| row.hunk)
    }

    /// Returns the line under the cursor. On a row with two lines this is the new one, and on a
    /// hunk's heading it is the hunk's first change.
    pub fn line(&self) -> Option<&Line> {
        let row = self.layout.rows.get(self.cursor)?;
        let lines = &self.diff.hunks[row.hunk].lines;
        let first_change = || lines.iter().find(|line| line.kind != LineKind::Context);
        row.lines().last().map(|line| &lines[line]).or_else(first_change)
    }

    /// The number in the new version of the line under the cursor, or of the line that is now in its
    /// place.
    pub fn new_number(&self) -> Option<usize> {
        let (hunk, line) = (self.diff.hunks.get(self.hunk())?, self.line()?);
        let mut onwards = hunk.lines.iter().skip_while(|other| !std::ptr::eq(*other, line));
        Some(onwards.find_map(|line| line.new_number).unwrap_or(hunk.new.end.max(1)))
    }

    /// The indices of the cursor's hunk and of its line in that. A heading has no line.
    pub fn position(&self) -> (usize, Option<usize>) {
        self.layout.rows.get(self.cursor).map(Row::position).unwrap_or_default()
    }

    /// Puts the cursor on a [`Self::position`], with some lines above it in view.
    pub fn go_to(&mut self, position: (usize, Option<usize>)) {
        if self.layout.rows.is_empty() {
            self.measure(u16::MAX);
        }
        self.cursor =
            self.layout.rows.iter().position(|row| row.is_at(Some(position))).unwrap_or(0);
        self.top = self.cursor.saturating_sub(4);
    }

    /// Takes over the cursor of `old`, an earlier view of the same file, and its colours if the diff
    /// is the same.
    pub fn take_place_of(&mut self, old: Self, width: u16) {
        if self.diff.unified() == old.diff.unified() {
            return *self = Self { diff: std::mem::take(&mut self.diff), ..old };
        }
        self.measure(width);
        self.go_to_hunk(old.hunk().min(self.diff.hunks.len().saturating_sub(1)));
    }

    /// Returns the numbers of rows above and below the view.
    pub fn hidden(&self) -> (usize, usize) {
        (self.top, self.layout.rows.len().saturating_sub(self.top + self.height))
    }

    pub fn go_to_hunk(&mut self, hunk: usize) {
        let rows = &self.layout.rows;
        let (start, end) =
            (rows.partition_point(|r| r.hunk < hunk), rows.partition_point(|r| r.hunk <= hunk));
        if start < end {
            self.cursor = start;
            self.top = self.top.max(end.saturating_sub(self.height)).min(start);
        }
    }

    /// Scrolls by `by` rows, and moves the cursor as far as is needed to keep it in view.
    pub fn scroll(&mut self, by: isize) {
        let count = self.layout.rows.len();
        self.top = step(self.top, by, count.saturating_sub(self.height) + 1);
        self.cursor = self.cursor.max(self.top).min((self.top + self.height).saturating_sub(1));
    }

    /// Scrolls if the current hunk continues out of view in that direction, and otherwise moves
    /// `by` hunks.
    pub fn browse(&mut self, by: isize) {
        let beyond = if by < 0 { self.top.checked_sub(1) } else { Some(self.top + self.height) };
        let hunk = self.hunk();
        match beyond.and_then(|row| self.layout.rows.get(row)) {
            Some(row) if row.hunk == hunk => self.scroll(by),
            _ => {
                if let Some(next) = hunk.checked_add_signed(by) {
                    self.go_to_hunk(next);
                }
            }
        }
    }

    /// Carries out a command that moves the cursor or the view. Returns false for any other.
    pub fn command(&mut self, command: Command) -> bool {
        match (command, command.distance(self.height)) {
            (Command::PageUp | Command::PageDown, Some(by)) => self.scroll(by),
            (_, Some(by)) => self.cursor = step(self.cursor, by, self.layout.rows.len()),
            (Command::NextHunk, _) => self.go_to_hunk(self.hunk() + 1),
            (Command::PreviousHunk, _) => self.go_to_hunk(self.hunk().saturating_sub(1)),
            _ => return false,
        }
        true
    }
}
