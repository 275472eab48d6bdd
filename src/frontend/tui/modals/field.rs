//! The text field of a modal, for a query, an answer or a comment.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use crate::frontend::tui::editor::Editor;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::cells;

const MAX_ROWS: u16 = 4;

/// An [`Editor`] with a label to its left. The field grows to `MAX_ROWS` rows, and then scrolls.
#[derive(Debug)]
pub struct Field {
    label: &'static str,
    pub editor: Editor,
    height: u16,
}

impl Field {
    pub fn new(label: &'static str, text: &str) -> Self {
        let mut editor = Editor::default();
        editor.set(text);
        Self { label, editor, height: 1 }
    }

    /// The trimmed text, or `None` if the field is blank.
    pub fn text(&self) -> Option<String> {
        Some(self.editor.text().trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn label_width(&self) -> u16 {
        cells(Span::raw(self.label).width())
    }

    /// Wraps the text, and returns the height of the field.
    pub fn lay_out(&mut self, width: u16) -> u16 {
        self.height = self.editor.lay_out(width.saturating_sub(self.label_width())).min(MAX_ROWS);
        self.height
    }

    pub fn height(&self) -> u16 {
        self.height
    }

    /// Draws the field, and returns where the terminal's cursor belongs.
    pub fn view(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) -> Position {
        let columns = [Constraint::Length(self.label_width()), Constraint::Fill(1)];
        let [label, text] = Layout::horizontal(columns).areas(area);
        Span::styled(self.label, theme.accent.bold()).render(label, buffer);
        self.editor.view(text, buffer)
    }
}
