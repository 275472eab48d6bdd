//! Drawing the rows of a diff that are in view.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::layout::Cell;
use super::{CHUNK_LINES, DiffView, Marks};
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::syntax::style_at;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::cells;
use crate::frontend::tui::wrap;
use crate::project::diff::{LineKind, changed_words};

impl DiffView {
    /// Draws the rows that the last [`Self::lay_out`] put in view.
    pub fn view(&self, area: Rect, buffer: &mut Buffer, marks: Marks, theme: &Theme) {
        let side = cells(self.layout.side_width());
        for ((index, row), place) in
            self.layout.rows.iter().enumerate().skip(self.top).zip(area.rows())
        {
            let lines = &self.diff.hunks[row.hunk].lines;
            let marker = match marks {
                Marks::Hunks(_) | Marks::Rival { has_keys: true, .. }
                    if row.hunk == self.hunk() =>
                {
                    Span::styled("▎", theme.accent)
                }
                Marks::Lines(..) if index == self.cursor => Span::styled("▶", theme.accent),
                Marks::Lines(commented, _) if row.lines().any(|line| commented(&lines[line])) => {
                    Span::styled("●", theme.warning)
                }
                _ => Span::raw(" "),
            };
            marker.render(place, buffer);

            let rest = Rect { x: place.x + 1, ..place }.intersection(place);
            let dropped = matches!(marks, Marks::Hunks(kept) if !kept[row.hunk]);
            if row.lines().next().is_none() {
                self.heading(row.hunk, marks, theme).render(rest, buffer);
            }
            for (column, cell) in (0..).zip(&row.cells) {
                let place = Rect { x: rest.x.saturating_add(column * side), width: side, ..rest };
                if let Some(cell) = cell {
                    let old_side = self.layout.split && column == 0;
                    let line = self.cell(row.hunk, cell, old_side, dropped, theme);
                    line.render(place.intersection(rest), buffer);
                }
            }
        }
    }

    /// The rows of the diff's first `count` lines, for showing among other text. Each comes with the
    /// number of its line in the new version, or of the line that is now in its place.
    pub fn first_lines(
        &mut self,
        count: usize,
        width: u16,
        cx: &mut Cx,
    ) -> Vec<(Line<'static>, usize)> {
        // No column is taken for the cursor.
        self.measure(width.saturating_add(1));
        let (mut rows, mut lines, mut number) = (Vec::new(), 0, 0);
        self.height = 0;
        for row in &self.layout.rows {
            let (hunk, cell) = (&self.diff.hunks[row.hunk], row.cells[0].as_ref());
            if cell.is_none_or(|cell| cell.bytes.start == 0) && lines == count {
                break;
            }
            self.height += 1;
            let Some(cell) = cell else {
                number = hunk.new.start;
                let gap = format!("{:>1$}", "⋮", self.layout.digits);
                rows.extend((row.hunk > 0).then(|| (Line::styled(gap, cx.theme.muted), number)));
                continue;
            };
            let (own, is_start) = (hunk.lines[cell.line].new_number, cell.bytes.start == 0);
            // Only changed lines are worth a second row.
            let line = &hunk.lines[cell.line];
            let is_cut = line.kind == LineKind::Context && cell.bytes != (0..line.text.len());
            if is_cut && !is_start {
                continue;
            }
            lines += usize::from(is_start);
            number = own.unwrap_or(number);
            let end = if is_cut {
                line.text.floor_char_boundary(cell.bytes.end - 1)
            } else {
                cell.bytes.end
            };
            let cell = Cell { bytes: cell.bytes.start..end, ..*cell };
            let mut shown = self.cell(row.hunk, &cell, false, false, &cx.theme);
            shown.extend(is_cut.then(|| Span::styled("…", cx.theme.muted)));
            rows.push((shown, own.unwrap_or(number + 1)));
        }
        self.highlight(cx);
        rows
    }

    fn heading(&self, hunk: usize, marks: Marks, theme: &Theme) -> Line<'static> {
        let title = format!("hunk {}/{}", hunk + 1, self.diff.hunks.len());
        let title = match marks {
            Marks::Hunks(ticks) | Marks::Rival { ticks, .. } if ticks[hunk] => {
                Span::styled(format!("[x] {title}"), theme.accent)
            }
            Marks::Rival { .. } => Span::raw(format!("[ ] {title}")),
            Marks::Hunks(_) => Span::styled(format!("[ ] {title}, dropped"), theme.warning),
            _ => Span::styled(title, theme.accent),
        };
        let range = Span::styled(format!("  {}", self.diff.hunks[hunk].header()), theme.muted);
        let label = if let Marks::Lines(_, label) = marks { label(hunk) } else { Span::default() };
        Line::from(vec![title, range, label])
    }

    /// Renders one cell: the line number, the sign, and the text with its changed words emphasised.
    fn cell(
        &self,
        hunk: usize,
        cell: &Cell,
        old_side: bool,
        dropped: bool,
        theme: &Theme,
    ) -> Line<'static> {
        let lines = &self.diff.hunks[hunk].lines;
        let line = &lines[cell.line];
        let partner = cell.partner.map_or("", |partner| &lines[partner].text);
        let (base, word, sign, words) = match line.kind {
            LineKind::Context => Default::default(),
            LineKind::Removed => {
                let [words, _] = changed_words(&line.text, partner);
                (theme.diff.removed, theme.diff.removed_word, theme.error, words)
            }
            LineKind::Added => {
                let [_, words] = changed_words(partner, &line.text);
                (theme.diff.added, theme.diff.added_word, theme.success, words)
            }
        };
        let side = usize::from(line.kind != LineKind::Removed);
        let colours = self.highlights.get(&(hunk, cell.line / CHUNK_LINES));
        let tokens = colours.map_or(&[][..], |sides| sides[side].line(cell.line % CHUNK_LINES));
        let style = |offset| match style_at(tokens, offset, theme) {
            _ if dropped => theme.muted,
            syntax if words.iter().any(|range| range.contains(&offset)) => syntax.patch(word),
            syntax => syntax,
        };

        let number = if old_side { line.old_number } else { line.new_number.or(line.old_number) };
        let number =
            number.filter(|_| cell.bytes.start == 0).map_or("┆".to_owned(), |n| n.to_string());
        let mut spans = vec![
            Span::styled(format!("{number:>0$} ", self.layout.digits), theme.muted),
            Span::styled(
                format!("{} ", line.kind.sign()),
                if dropped { theme.muted } else { sign },
            ),
        ];
        spans.extend(wrap::styled(&line.text, cell.bytes.clone(), style));
        if let Some(ending) = line.ending.filter(|_| cell.bytes.end == line.text.len()) {
            spans.push(Span::styled(format!(" [{ending}]"), theme.muted));
        }
        Line::from(spans).style(if dropped { Style::new() } else { base })
    }
}
