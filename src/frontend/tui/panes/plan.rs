//! The plan, and how far along it the agent is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::markdown;
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{draw_lines, first_visible, step};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{PlanItem, PlanStatus, Status};
use crate::util::text;

/// The most columns of a step that are shown.
const MAX_STEP: usize = 300;

/// The Plan pane. In a run of the director, each step is followed by the agent that it was given to.
#[derive(Debug, Default)]
pub struct PlanPane {
    /// The step that is kept in view.
    current: usize,
}

impl PlanPane {
    pub fn show_next_step(&mut self, status: &Status) {
        self.current =
            status.plan.iter().position(|item| item.status != PlanStatus::Done).unwrap_or(0);
    }
}

/// The step that the agent is on, as one line.
pub fn step_in_progress(cx: &Cx) -> Option<String> {
    let item = cx.status().plan.iter().find(|item| item.status == PlanStatus::InProgress)?;
    Some(rendered(&item.label(), Style::new(), &cx.theme).text().to_owned())
}

/// The text of a step, which models write in Markdown.
fn rendered(step: &str, style: Style, theme: &Theme) -> Rich {
    let mut rich = Rich::new("", style);
    markdown::append(&mut rich, &text::one_line(step, MAX_STEP), style, theme);
    rich
}

fn rows(items: &[PlanItem], width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let rows = |item: &PlanItem| {
        let (mark, mark_style, style) = match item.status {
            PlanStatus::Pending => ("○ ", theme.muted, Style::new()),
            PlanStatus::InProgress => ("▸ ", theme.accent, theme.accent.bold()),
            PlanStatus::Done => ("✓ ", theme.success, theme.muted),
            PlanStatus::Blocked => ("✗ ", theme.error, theme.error),
        };
        let mut rich = rendered(&item.text, style, theme);
        if let Some(agent) = &item.agent {
            rich.push(&format!(" ({})", text::one_line(agent, 40)), theme.muted);
        }
        rich.hang(Span::styled(mark, mark_style), width.into())
    };
    items.iter().flat_map(rows).collect()
}

impl Pane for PlanPane {
    fn title(&self, cx: &Cx) -> Option<String> {
        let plan = &cx.status().plan;
        let done = plan.iter().filter(|item| item.status == PlanStatus::Done).count();
        (!plan.is_empty()).then(|| format!("Plan {done}/{}", plan.len()))
    }

    fn height(&self, width: u16, cx: &Cx) -> usize {
        rows(&cx.status().plan, width, &cx.theme).len()
    }

    fn hints(&self) -> Vec<Hint> {
        hints([(Command::Down, "scroll")])
    }

    fn move_by(&mut self, by: isize, cx: &mut Cx) {
        self.current = step(self.current, by, cx.status().plan.len());
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, cx: &Cx) {
        let plan = &cx.status().plan;
        let [above, all] =
            [&plan[..self.current], plan].map(|items| rows(items, area.width, &cx.theme));
        draw_lines(&all[first_visible(above.len(), all.len(), area.height)..], area, buffer);
    }
}
