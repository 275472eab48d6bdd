//! Rendering a Markdown table, with its cells wrapped so that it fits the width.

use pulldown_cmark::Alignment;
use ratatui::text::Span;

use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::wrap::{self, Rich};

const SEPARATOR: &str = " │ ";
/// No column is wrapped into fewer cells than this.
const MIN_COLUMN_WIDTH: usize = 6;

/// The cells of a table, collected until the widths of its columns can be chosen.
pub struct Table {
    alignments: Vec<Alignment>,
    /// The cells row by row, starting with the heading.
    cells: Vec<Rich>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Rich) {
        self.cells.push(cell);
    }

    pub fn render(&self, width: usize, theme: &Theme) -> Vec<Vec<Span<'static>>> {
        let Some(widths) = self.column_widths(width) else { return self.records(width, theme) };
        let mut rows = Vec::new();
        for (index, cells) in self.cells.chunks(widths.len().max(1)).enumerate() {
            let wrapped: Vec<_> =
                cells.iter().zip(&widths).map(|(cell, &w)| cell.wrap(w)).collect();
            for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
                let mut row = Vec::new();
                for (column, cell) in wrapped.iter().enumerate() {
                    row.extend((column > 0).then(|| Span::styled(SEPARATOR, theme.border)));
                    let spans = cell.get(line).cloned().unwrap_or_default();
                    row.extend(align(spans, widths[column], self.alignments[column]));
                }
                rows.push(row);
            }
            if index == 0 {
                let rule: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(vec![Span::styled(rule.join("─┼─"), theme.border)]);
            }
        }
        rows
    }

    /// Renders a table with too many columns for `width`: each cell on a line, behind its heading.
    fn records(&self, width: usize, theme: &Theme) -> Vec<Vec<Span<'static>>> {
        let (headings, body) = self.cells.split_at(self.alignments.len());
        if body.is_empty() {
            return headings.iter().flat_map(|heading| heading.wrap(width)).collect();
        }
        let field = |(heading, cell): (&Rich, &Rich)| {
            let mut field = Rich::new(&format!("{}: ", heading.text()), theme.muted);
            field.append(cell);
            field.wrap(width)
        };
        let record = |cells: &[Rich]| headings.iter().zip(cells).flat_map(field).collect();
        body.chunks(headings.len()).map(record).collect::<Vec<Vec<_>>>().join(&Vec::new())
    }

    /// Gives each column the width of its widest cell, up to the largest limit at which all fit.
    ///
    /// For example, with room for 40 cells, columns that want 5, 30 and 60 get 5, 17 and 17.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let columns = self.alignments.len();
        let wanted = |column| {
            let cells = self.cells.iter().skip(column).step_by(columns);
            cells.flat_map(|cell| cell.text().lines()).map(wrap::cells).max().unwrap_or(0).max(1)
        };
        let wanted: Vec<_> = (0..columns).map(wanted).collect();
        let room = width.saturating_sub(wrap::cells(SEPARATOR) * columns.saturating_sub(1));
        let fits = |&limit: &usize| wanted.iter().map(|&w| w.min(limit)).sum::<usize>() <= room;
        let limit = (MIN_COLUMN_WIDTH..=width).rev().find(fits)?;
        Some(wanted.into_iter().map(|width| width.min(limit)).collect())
    }
}

fn align(spans: Vec<Span<'static>>, width: usize, alignment: Alignment) -> Vec<Span<'static>> {
    let spare = width.saturating_sub(spans.iter().map(Span::width).sum());
    let before = match alignment {
        Alignment::Right => spare,
        Alignment::Center => spare / 2,
        Alignment::Left | Alignment::None => 0,
    };
    [vec![" ".repeat(before).into()], spans, vec![" ".repeat(spare - before).into()]].concat()
}
