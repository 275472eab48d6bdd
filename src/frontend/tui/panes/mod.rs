//! The panes around the chat. One with nothing to show takes no room.

mod changes;
mod files;
mod output;
mod plan;
mod processes;
mod viewer;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use self::changes::ChangesPane;
pub use self::files::FilesPane;
pub use self::output::OutputPane;
pub use self::plan::PlanPane;
pub use self::processes::ProcessesPane;
pub use self::viewer::Viewer;
use super::command::Command;
use super::effect::Cx;
use super::keymap::Scope;
use super::modals::Hint;
use super::theme::Theme;

pub trait Pane {
    /// `None` while there is nothing to show.
    fn title(&self) -> Option<String>;

    /// The rows that it would like at this width, where it shares a column.
    fn height(&self, _width: u16) -> usize {
        0
    }

    fn scope(&self) -> Scope {
        Scope::Pane
    }

    fn hints(&self) -> Vec<Hint>;

    /// Says whether the command meant something here. Movements go to [`Self::move_by`].
    fn command(&mut self, _: Command, _: &mut Cx) -> bool {
        false
    }

    fn move_by(&mut self, by: isize);

    /// A click on a row of `area`.
    fn click(&mut self, _row: usize, _area: Rect, _: &mut Cx) {}

    /// It is about to be drawn in `area`.
    fn lay_out(&mut self, _area: Rect, _: &mut Cx) {}

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, theme: &Theme);

    fn cursor(&self, _area: Rect) -> Option<Position> {
        None
    }
}
