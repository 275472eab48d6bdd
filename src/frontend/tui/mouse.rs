//! The mouse: turning its events into gestures, and reading the text that was dragged over.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use termina::event::{MouseButton, MouseEvent, MouseEventKind};

use super::command::Command;
use super::effect::{Cx, Effect};
use super::keymap::{Keymap, Scope};
use super::layout::Areas;
use super::widgets::inside;
use super::wrap;

/// The rows that one notch of the wheel scrolls.
const WHEEL: isize = 3;

/// Cells that the button was dragged over, in reading order within `area`.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    area: Rect,
    from: Position,
    to: Position,
}

impl Selection {
    /// Where the button was pressed.
    pub fn start(self) -> Position {
        self.from
    }

    /// The rows of `area` on which the button was pressed and released, counted from 0.
    pub fn row_numbers(self) -> (usize, usize) {
        [self.from, self.to].map(|end| usize::from(end.y.saturating_sub(self.area.y))).into()
    }

    fn rows(self) -> impl Iterator<Item = Rect> {
        let mut ends = [self.from, self.to];
        ends.sort_by_key(|end| (end.y, end.x));
        let ([first, last], area) = (ends, self.area);
        (first.y..=last.y).filter(move |_| first != last).map(move |y| {
            let left = if y == first.y { first.x } else { area.x };
            let right = if y == last.y { last.x + 1 } else { area.right() };
            Rect::new(left, y, right.saturating_sub(left), 1).intersection(area)
        })
    }

    /// The selected text in `buffer`. Code loses the bar in its margin, and is whole again where it was
    /// wrapped.
    pub fn text(self, buffer: &Buffer) -> String {
        let mut text = String::new();
        for row in
            self.rows().map(|row| row.intersection(buffer.area)).filter(|row| !row.is_empty())
        {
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

/// What the user has done with the mouse.
pub enum Gesture {
    /// Scrolling by this many rows.
    Wheel(Position, isize),
    Click(Position),
    Drag(Selection),
}

/// The state of the mouse between events.
#[derive(Debug, Default)]
pub struct Mouse {
    /// The selection under way, while the button is down.
    selection: Option<Selection>,
    /// Whether the terminal has the mouse, for its own selection.
    is_released: bool,
}

impl Mouse {
    /// Returns the gesture that `event` completes, if any.
    pub fn on_event(&mut self, event: MouseEvent, areas: &Areas) -> Option<Gesture> {
        let at = Position::new(event.column, event.row);
        match event.kind {
            MouseEventKind::ScrollUp => return Some(Gesture::Wheel(at, -WHEEL)),
            MouseEventKind::ScrollDown => return Some(Gesture::Wheel(at, WHEEL)),
            MouseEventKind::Down(MouseButton::Left) => {
                let frame = areas.modal.or(areas.at(at).map(|(_, area)| area)).unwrap_or_default();
                self.selection = Some(Selection { area: inside(frame), from: at, to: at });
            }
            MouseEventKind::Drag(MouseButton::Left) => self.selection.as_mut()?.to = at,
            MouseEventKind::Up(_) => {
                let selection @ Selection { from, to, .. } = self.selection.take()?;
                return Some(if from == to {
                    Gesture::Click(from)
                } else {
                    Gesture::Drag(selection)
                });
            }
            _ => {}
        }
        None
    }

    /// Marks the selection under way on a frame that has been drawn.
    pub fn highlight(&self, buffer: &mut Buffer) {
        for row in self.selection.into_iter().flat_map(Selection::rows) {
            buffer.set_style(row, Style::new().reversed());
        }
    }

    /// Gives the mouse to the terminal, or takes it back.
    pub fn toggle_capture(&mut self, keymap: &Keymap, cx: &mut Cx) {
        self.is_released ^= true;
        cx.push(Effect::Mouse(!self.is_released));
        cx.say(match (self.is_released, keymap.key(Scope::Global, Command::Mouse)) {
            (true, Some(key)) => format!("The terminal has the mouse. {key} takes it back"),
            (true, None) => "The terminal has the mouse".to_owned(),
            (false, _) => "Belay has the mouse".to_owned(),
        });
    }
}
