//! Turning a diff into the rows that it takes on screen at one width.

use std::ops::Range;

use crate::frontend::tui::wrap::{self, Break};
use crate::project::diff::{Diff, Hunk, LineKind};

/// The rows of a diff for one width, either unified or side by side.
#[derive(Debug, Default)]
pub struct Layout {
    pub rows: Vec<Row>,
    width: u16,
    pub split: bool,
    /// The width of a line number. It is 0 only in the default layout, which fits no width.
    pub digits: usize,
}

/// One row on screen. A row with no cells is a hunk's heading.
#[derive(Debug)]
pub struct Row {
    pub hunk: usize,
    /// The left and the right side. A unified layout uses only the first.
    pub cells: [Option<Cell>; 2],
}

/// The part of one line of the diff that fits in one row.
#[derive(Debug, Clone)]
pub struct Cell {
    /// An index into the hunk's lines.
    pub line: usize,
    /// The range of the line's text that this cell shows.
    pub bytes: Range<usize>,
    /// The index of the line that this one replaces, or that replaces it.
    pub partner: Option<usize>,
}

impl Row {
    pub fn lines(&self) -> impl Iterator<Item = usize> {
        self.cells.iter().flatten().map(|cell| cell.line)
    }

    /// Returns the row's hunk and line, which identify it in any layout. A heading has no line.
    pub fn position(&self) -> (usize, Option<usize>) {
        (self.hunk, self.lines().last())
    }

    /// Whether this row shows a [`Self::position`] from another layout. Any row matches `None`.
    pub fn is_at(&self, position: Option<(usize, Option<usize>)>) -> bool {
        position.is_none_or(|(hunk, line)| {
            hunk == self.hunk && line.is_none_or(|line| self.lines().any(|own| own == line))
        })
    }
}

impl Layout {
    pub fn new(diff: &Diff, width: u16, split: bool) -> Self {
        let last_line = diff.hunks.last().map_or(1, |hunk| hunk.old.end.max(hunk.new.end));
        let digits = last_line.max(10).ilog10() as usize + 1;
        let mut layout = Self { rows: Vec::new(), width, split, digits };
        for (index, hunk) in diff.hunks.iter().enumerate() {
            layout.add(index, hunk);
        }
        layout
    }

    pub fn is_for(&self, width: u16, split: bool) -> bool {
        self.digits > 0 && (self.width, self.split) == (width, split)
    }

    /// Returns the width of one side, after one column is taken for the cursor.
    pub fn side_width(&self) -> usize {
        usize::from(self.width).saturating_sub(1) / (1 + usize::from(self.split))
    }

    fn add(&mut self, index: usize, hunk: &Hunk) {
        let room = self.side_width().saturating_sub(self.digits + 3).max(4);
        let partners = partners(hunk);
        let cells = |line: usize| -> Vec<Cell> {
            let rows = wrap::rows(&hunk.lines[line].text, room, Break::Anywhere).into_iter();
            rows.map(|bytes| Cell { line, bytes, partner: partners[line] }).collect()
        };
        self.rows.push(Row { hunk: index, cells: [None, None] });
        for (line, &partner) in partners.iter().enumerate() {
            let sides = match (hunk.lines[line].kind, partner) {
                _ if !self.split => [Some(line), None],
                (LineKind::Context, _) => [Some(line), Some(line)],
                (LineKind::Removed, _) => [Some(line), partner],
                (LineKind::Added, None) => [None, Some(line)],
                (LineKind::Added, Some(_)) => continue,
            };
            let [left, right] = sides.map(|line| line.map(cells).unwrap_or_default());
            let row = |n| Row { hunk: index, cells: [left.get(n).cloned(), right.get(n).cloned()] };
            self.rows.extend((0..left.len().max(right.len())).map(row));
        }
    }
}

/// Pairs the nth line of each run of removed lines with the nth of the added lines that follow it.
/// Returns the partner of each of the hunk's lines.
fn partners(hunk: &Hunk) -> Vec<Option<usize>> {
    let mut partners = vec![None; hunk.lines.len()];
    let (mut start, mut removed) = (0, 0..0);
    for run in hunk.lines.chunk_by(|a, b| a.kind == b.kind) {
        let lines = start..start + run.len();
        if run[0].kind == LineKind::Added && removed.end == start {
            for (old, new) in removed.clone().zip(lines.clone()) {
                (partners[old], partners[new]) = (Some(new), Some(old));
            }
        } else if run[0].kind == LineKind::Removed {
            removed = lines.clone();
        }
        start = lines.end;
    }
    partners
}
