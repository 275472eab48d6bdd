//! The field in which a phrase is typed, to be found in the chat or the viewer.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::field::Field;
use super::{Flow, Hint, Modal, bottom_rows, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent};
use crate::frontend::tui::fuzzy::Seek;
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cover, frame, inside};
use crate::util::text;

/// The search field, which takes the composer's place and searches as the user types.
pub struct SearchBar {
    field: Field,
    /// The phrase that was last looked for.
    sought: String,
}

impl SearchBar {
    pub fn new(phrase: &str) -> Self {
        Self { field: Field::new("Find › ", phrase), sought: String::new() }
    }

    fn seek(&mut self, seek: Seek, cx: &mut Cx) {
        self.field.editor.text().clone_into(&mut self.sought);
        cx.intend(Intent::Find(self.sought.clone(), seek));
    }

    fn seek_if_changed(&mut self, cx: &mut Cx) {
        if self.sought != self.field.editor.text() {
            self.seek(Seek::Nearest, cx);
        }
    }
}

impl Modal for SearchBar {
    fn scope(&self) -> Scope {
        Scope::Text
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        hints([(Up, "above"), (Down, "below"), (Submit, "stay here"), (Cancel, "close")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        match command {
            Command::Up | Command::Search => self.seek(Seek::Up, cx),
            Command::Down => self.seek(Seek::Down, cx),
            Command::Submit => {
                self.seek_if_changed(cx);
                return Flow::Close;
            }
            Command::Cancel | Command::Interrupt => {
                cx.intend(Intent::Find(String::new(), Seek::Nearest));
                return Flow::Close;
            }
            Command::Newline => {}
            _ => return self.field.editor.command(command).into(),
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.editor.insert(text::head(text, 200).lines().next().unwrap_or_default());
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        self.seek_if_changed(cx);
        self.field.lay_out(inside(room).width);
        bottom_rows(room, 1)
    }

    fn is_bar(&self) -> bool {
        true
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        cover(frame("", true, theme), area, buffer);
        Some(self.field.view(inside(area), buffer, theme))
    }
}
