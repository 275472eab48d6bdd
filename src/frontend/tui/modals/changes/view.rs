//! Drawing the changes modal. The list of files is beside the diff, or above it on a narrow screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span as Text};
use ratatui::widgets::Widget;

use super::{ChangesModal, Extent};
use crate::frontend::tui::diff::Marks;
use crate::frontend::tui::modals::field::Field;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cells, cover, draw_list, frame, inside, tabs};
use crate::history::reader::Span;
use crate::util::text;

/// Where the parts of the changes modal are on screen.
pub struct Areas {
    pub list: Rect,
    file: Rect,
    pub diff: Rect,
    /// The area of the comment that is being written, or of the comment on the cursor's line.
    comment: Rect,
}

impl ChangesModal {
    pub(super) fn areas(&self, area: Rect) -> Areas {
        let [list, file] = match area.width {
            110.. if !self.split || area.width >= 180 => {
                Layout::horizontal([Constraint::Length(38), Constraint::Fill(1)]).areas(area)
            }
            _ => {
                let height = cells(self.files.len()).clamp(1, (area.height / 5).max(1)) + 2;
                Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
            }
        };
        let comment = self.field.as_ref().map_or(u16::from(self.comments.len() > 0), Field::height);
        let rows = [Constraint::Fill(1), Constraint::Length(comment)];
        let [diff, comment] = Layout::vertical(rows).areas(inside(file));
        Areas { list, file, diff, comment }
    }

    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) -> Option<Position> {
        let areas = self.areas(area);
        cover(frame(&format!("Changes {}", self.files.len()), false, theme), areas.list, buffer);
        let width = inside(areas.list).width;
        let row =
            |index: usize, pointer| self.files[index].summary.row(vec![pointer], width, theme);
        draw_list(self.files.len(), Some(self.selected), row, inside(areas.list), buffer, theme);

        let extents = [
            (Extent::Agent(Span::Turn), "this turn"),
            (Extent::Agent(Span::Conversation), "conversation"),
            (Extent::Uncommitted, "against HEAD"),
        ];
        let scopes = tabs(extents.map(|(it, name)| (name.to_owned(), it == self.extent)), theme);
        let file = self.files.get(self.selected);
        let name = file.map_or("", |file| &file.summary.name);
        let doubt =
            file.and_then(|file| file.changed.doubt.as_ref()).map(|doubt| format!(" {doubt} "));
        let block =
            frame(name, true, theme).title(Line::styled(doubt.unwrap_or_default(), theme.warning));
        cover(block.title_bottom(scopes.right_aligned()), areas.file, buffer);
        let Some(file) = file else {
            let nothing = if self.loading.is_pending() { "Comparing…" } else { "No changes." };
            Text::styled(self.problem.as_deref().unwrap_or(nothing), theme.muted)
                .render(areas.diff, buffer);
            return None;
        };
        let commented = |line: &_| self.comments.get(name, line).is_some();
        file.view(areas.diff, buffer, Marks::Lines(&commented), theme);

        if let Some(field) = &self.field {
            return Some(field.view(areas.comment, buffer, theme));
        }
        let comment = self.comments.get(name, file.view.line()?)?;
        let comment = text::one_line(comment, areas.comment.width.into());
        Line::from(vec![Text::styled("● ", theme.warning), comment.into()])
            .render(areas.comment, buffer);
        None
    }
}
