//! The mouse: it scrolls, focuses, and selects within one pane.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use termina::event::{MouseButton, MouseEvent, MouseEventKind};

use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Intent;
use crate::frontend::tui::modals::Flow;
use crate::frontend::tui::state::{Focus, State};
use crate::frontend::tui::widgets::{cells, inside};
use crate::frontend::tui::wrap;

const WHEEL: isize = 3;

/// Cells that the button was dragged over, in reading order within `area`.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    area: Rect,
    from: Position,
    to: Position,
}

impl Selection {
    pub fn rows(self) -> impl Iterator<Item = Rect> {
        let mut ends = [self.from, self.to];
        ends.sort_by_key(|end| (end.y, end.x));
        let ([first, last], area) = (ends, self.area);
        (first.y..=last.y).filter(move |_| first != last).map(move |y| {
            let left = if y == first.y { first.x } else { area.x };
            let right = if y == last.y { last.x + 1 } else { area.right() };
            Rect::new(left, y, right.saturating_sub(left), 1).intersection(area)
        })
    }

    /// Code loses the bar in its margin, and is whole again where it was wrapped.
    fn text(self, buffer: &Buffer) -> String {
        let mut text = String::new();
        for row in self.rows().filter(|row| !row.is_empty()) {
            let mut line = String::new();
            for (column, at) in row.positions().enumerate() {
                // A wide character covers the cell after it.
                if wrap::cells(&line) <= column {
                    line += buffer[at].symbol();
                }
            }
            match line.trim_start().strip_prefix("┆ ") {
                Some(rest) => text += rest,
                None => {
                    text.truncate(text.trim_end_matches(' ').len());
                    text.extend(["\n", line.trim_start().strip_prefix("│ ").unwrap_or(&line)]);
                }
            }
        }
        text.trim_start_matches('\n').trim_end().to_owned()
    }
}

impl State {
    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        match (mouse.kind, &mut self.selection) {
            (MouseEventKind::ScrollUp, _) => self.wheel(at, -WHEEL),
            (MouseEventKind::ScrollDown, _) => self.wheel(at, WHEEL),
            (MouseEventKind::Down(MouseButton::Left), _) => {
                let under = self.areas.at(at).map(|(_, area)| area);
                let area = if self.modals.is_empty() { under } else { Some(self.areas.modal) };
                self.selection =
                    Some(Selection { area: inside(area.unwrap_or_default()), from: at, to: at });
            }
            (MouseEventKind::Drag(MouseButton::Left), Some(selection)) => selection.to = at,
            (MouseEventKind::Up(_), _) => self.release(),
            _ => {}
        }
    }

    fn wheel(&mut self, at: Position, by: isize) {
        let under = self.areas.at(at).map_or(Focus::Chat, |(focus, _)| focus);
        match (self.modals.last_mut().filter(|modal| !modal.is_bar()), &mut self.request) {
            (Some(modal), _) => modal.scroll(by),
            (None, Some(request)) if under == Focus::Request => request.modal.scroll(by),
            _ => self.scroll(under, by),
        }
    }

    fn release(&mut self) {
        let Some(selection) = self.selection.take() else { return };
        if selection.from == selection.to {
            return self.click(selection.from);
        }
        let Selection { area, from, to } = selection;
        let in_viewer = self.areas.at(from).is_some_and(|(focus, _)| focus == Focus::Viewer);
        if in_viewer && self.modals.is_empty() && from.y != to.y {
            let [from, to] = [from, to].map(|end| usize::from(end.y.saturating_sub(area.y)));
            self.focus = Focus::Viewer;
            return self.viewer.select_rows(from, to, &mut self.cx);
        }
        let mut buffer = Buffer::empty(self.areas.screen);
        self.view(&mut buffer);
        let area = selection.area.intersection(buffer.area);
        self.cx.intend(Intent::Copy(Selection { area, ..selection }.text(&buffer)));
    }

    fn click(&mut self, at: Position) {
        if let Some(modal) = self.modals.last_mut() {
            if modal.click(at, self.areas.modal, &mut self.cx) == Flow::Close {
                self.modals.pop();
                self.request.iter_mut().for_each(|request| request.opened = self.cx.now);
            }
        } else if self.areas.status.contains(at) {
            let [checkpoints, all] = self.gauge_widths();
            match at.x {
                x if x < checkpoints => self.run(Command::Timeline),
                x if x < all => self.run(Command::Context),
                _ => {}
            }
        } else if self.areas.tabbed && at.y == self.areas.chat.y && self.areas.chat.height >= 3 {
            let mut edge = self.areas.chat.x + 1;
            let (tabs, names) = self.tabs();
            let hit = names.spans.iter().position(|name| {
                edge = edge.saturating_add(cells(name.width()));
                at.x < edge
            });
            self.focus = hit.map_or(self.focus, |index| tabs[index]);
        } else if let Some((focus, area)) = self.areas.at(at) {
            // Letters are commands in the chat, and a click there is rarely a wish for that.
            self.focus = if focus == Focus::Chat { Focus::Composer } else { focus };
            let area = inside(area);
            if area.contains(at) {
                self.with_pane(focus, |pane, cx| pane.click((at.y - area.y).into(), area, cx));
            }
        }
    }
}
