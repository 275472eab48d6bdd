//! The plan, and how far along it the agent is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{draw_lines, first_visible, step};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{PlanItem, PlanStatus};
use crate::util::text;

#[derive(Debug, Default)]
pub struct PlanPane {
    items: Vec<PlanItem>,
    /// The item that is kept in view.
    current: usize,
}

impl PlanPane {
    pub fn set(&mut self, mut items: Vec<PlanItem>) {
        items.iter_mut().for_each(|item| item.text = text::one_line(&item.text, 300));
        self.current = items.iter().position(|item| item.status != PlanStatus::Done).unwrap_or(0);
        self.items = items;
    }

    pub fn in_progress(&self) -> Option<&str> {
        self.items.iter().find(|item| item.status == PlanStatus::InProgress).map(|item| &*item.text)
    }

    fn rows(items: &[PlanItem], width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let rows = |item: &PlanItem| {
            let (mark, mark_style, style) = match item.status {
                PlanStatus::Pending => ("○ ", theme.muted, Style::new()),
                PlanStatus::InProgress => ("▸ ", theme.accent, theme.accent.bold()),
                PlanStatus::Done => ("✓ ", theme.success, theme.muted),
                PlanStatus::Blocked => ("✗ ", theme.error, theme.error),
            };
            Rich::new(&item.text, style).hang(Span::styled(mark, mark_style), width.into())
        };
        items.iter().flat_map(rows).collect()
    }
}

impl Pane for PlanPane {
    fn title(&self) -> Option<String> {
        let done = self.items.iter().filter(|item| item.status == PlanStatus::Done).count();
        (!self.items.is_empty()).then(|| format!("Plan {done}/{}", self.items.len()))
    }

    fn height(&self, width: u16) -> usize {
        Self::rows(&self.items, width, &Theme::default()).len()
    }

    fn hints(&self) -> Vec<Hint> {
        hints([(Command::Down, "scroll")])
    }

    fn move_by(&mut self, by: isize) {
        self.current = step(self.current, by, self.items.len());
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) {
        let rows = Self::rows(&self.items, area.width, theme);
        let current = Self::rows(&self.items[..self.current], area.width, theme).len();
        draw_lines(&rows[first_visible(current, rows.len(), area.height)..], area, buffer);
    }
}
