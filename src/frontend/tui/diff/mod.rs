//! One file's diff on screen: unified or side by side, with a cursor. Long lines wrap, so that
//! nothing is ever hidden past the edge.

mod draw;
mod file;
mod layout;

use std::collections::HashMap;

use ratatui::layout::Rect;

pub use self::file::{FileSummary, FileView};
use self::layout::{Layout, Row};
use super::command::Command;
use super::effect::Cx;
use super::syntax::Highlights;
use super::widgets::step;
use crate::project::diff::{Diff, Line, LineKind};

/// A hunk is highlighted in runs of this many lines, and only when one comes into view.
const RUN: usize = 200;
/// Below this, side by side has no room.
const SPLIT_WIDTH: u16 = 70;

#[derive(Debug, Default)]
pub struct DiffView {
    pub diff: Diff,
    name: String,
    pub split: bool,
    layout: Layout,
    top: usize,
    height: usize,
    /// An index into the layout's rows.
    cursor: usize,
    /// By hunk and run: the old side's colours, and the new side's.
    highlights: HashMap<(usize, usize), [Highlights; 2]>,
}

/// How a [`DiffView`] is being used.
#[derive(Clone, Copy)]
pub enum Marks<'a> {
    /// Only to read.
    None,
    /// To tick hunks: the current one stands out, and each says whether it is kept.
    Hunks(&'a [bool]),
    /// To point at lines. Those that the function accepts carry a comment.
    Lines(&'a dyn Fn(&Line) -> bool),
}

impl DiffView {
    /// `name` decides the syntax colours.
    pub fn new(name: &str, diff: Diff) -> Self {
        Self { diff, name: name.to_owned(), ..Self::default() }
    }

    /// The number of rows that it takes at this width.
    pub fn measure(&mut self, width: u16) -> usize {
        let split = self.split && width >= SPLIT_WIDTH;
        if !self.layout.is_for(width, split) {
            let place = self.layout.rows.get(self.cursor).map(Row::place);
            let offset = self.cursor.saturating_sub(self.top);
            self.layout = Layout::new(&self.diff, width, split);
            self.cursor = self.layout.rows.iter().position(|row| row.holds(place)).unwrap_or(0);
            self.top = self.cursor.saturating_sub(offset);
        }
        self.layout.rows.len()
    }

    pub fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let count = self.measure(area.width);
        self.height = area.height.into();
        self.cursor = self.cursor.min(count.saturating_sub(1));
        self.top =
            self.top.min(self.cursor).max((self.cursor + 1).saturating_sub(self.height.max(1)));
        self.top = self.top.min(count.saturating_sub(self.height));

        let visible = self.layout.rows.iter().skip(self.top).take(self.height);
        let mut runs: Vec<_> =
            visible.flat_map(|row| row.lines().map(|line| (row.hunk, line / RUN))).collect();
        runs.sort_unstable();
        runs.dedup();
        for (hunk, run) in runs {
            let new = || [Highlights::new(&self.name), Highlights::new(&self.name)];
            let sides = self.highlights.entry((hunk, run)).or_insert_with(new);
            let lines = || self.diff.hunks[hunk].lines.iter().skip(run * RUN).take(RUN);
            for (side, other) in sides.iter_mut().zip([LineKind::Added, LineKind::Removed]) {
                // A blank stands for each line of the other side, so that indices stay the same.
                side.advance(
                    lines().map(|line| if line.kind == other { "" } else { &line.text }),
                    cx,
                );
            }
        }
    }

    pub fn hunk(&self) -> usize {
        self.layout.rows.get(self.cursor).map_or(0, |row| row.hunk)
    }

    /// The line under the cursor: the new one where there are two, and on a heading the first change.
    pub fn line(&self) -> Option<&Line> {
        let row = self.layout.rows.get(self.cursor)?;
        let lines = &self.diff.hunks[row.hunk].lines;
        let first_change = || lines.iter().find(|line| line.kind != LineKind::Context);
        row.lines().last().map(|line| &lines[line]).or_else(first_change)
    }

    /// How many rows lie above and below the view.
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

    /// Moves the view, and takes the cursor along.
    pub fn scroll(&mut self, by: isize) {
        let count = self.layout.rows.len();
        self.top = step(self.top, by, count.saturating_sub(self.height) + 1);
        self.cursor = self.cursor.max(self.top).min((self.top + self.height).saturating_sub(1));
    }

    /// Scrolls while more of the current hunk lies that way, then goes on to the next.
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

    /// Moves the cursor. Says whether the command was one for that.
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
