//! Modals: the layers that open over the workspace. Each has its own state, keys and view.

mod changes;
mod field;
mod help;
mod landing;
mod pager;
mod picker;
mod question;
mod review;
mod search;
mod timeline;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use self::changes::ChangesModal;
pub use self::help::Help;
pub use self::landing::LandingModal;
pub use self::picker::{Entry, Picker};
pub use self::question::QuestionModal;
pub use self::review::ReviewModal;
pub use self::search::SearchBar;
pub use self::timeline::Timeline;
use super::command::Command;
use super::effect::Cx;
use super::keymap::Scope;
use super::theme::Theme;
use crate::protocol::Event;

/// A command and its short label in the hint bar. A list of hints has the most useful first.
pub type Hint = (Command, String);

pub fn hints<const N: usize>(hints: [(Command, &str); N]) -> Vec<Hint> {
    hints.into_iter().map(|(command, label)| (command, label.to_owned())).collect()
}

/// The outcome of passing a command or a click to a modal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Handled,
    /// The command is left to the workspace.
    Ignored,
    Close,
}

impl From<bool> for Flow {
    fn from(handled: bool) -> Self {
        if handled { Self::Handled } else { Self::Ignored }
    }
}

/// How much room a request needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Some rows under the chat.
    Little,
    /// The width of the side panes too, and about this many rows.
    Wide(usize),
    /// The room of the chat and the panes, while it has the keys.
    All,
}

/// A layer that takes the keys: a menu, the timeline, a review and the like.
pub trait Modal {
    /// Returns the scope whose key bindings apply now. In [`Scope::Text`], typing and pasting reach
    /// [`Self::insert`].
    fn scope(&self) -> Scope;

    fn hints(&self) -> Vec<Hint>;

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow;

    fn insert(&mut self, _text: &str) {}

    /// Handles the mouse wheel.
    fn scroll(&mut self, _by: isize) {}

    /// Handles a click at `at`. The modal covers `area`.
    fn click(&mut self, _at: Position, _area: Rect, _cx: &mut Cx) -> Flow {
        Flow::Ignored
    }

    /// Reads files and checkpoints again, as the agent has finished some work.
    fn refresh(&mut self, _cx: &mut Cx) {}

    /// Handles an event from the agent. By default, the modal is refreshed on [`Event::Done`].
    fn on_event(&mut self, event: &Event, cx: &mut Cx) {
        if matches!(event, Event::Done(_)) {
            self.refresh(cx);
        }
    }

    /// Whether the modal takes the composer's place, and leaves the panes in view.
    fn is_bar(&self) -> bool {
        false
    }

    /// How much room the modal needs, as a request.
    fn need(&self) -> Need {
        Need::Little
    }

    /// Is called before each frame, so that a modal can close when it has nothing to show.
    fn poll(&mut self, _cx: &mut Cx) -> Flow {
        Flow::Handled
    }

    /// Collects the results of finished tasks, and returns the part of `room` that the modal will
    /// cover.
    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect;

    /// Draws the modal, and returns where the terminal's cursor belongs, if it is to be shown.
    fn view(
        &self,
        area: Rect,
        buffer: &mut Buffer,
        focused: bool,
        theme: &Theme,
    ) -> Option<Position>;
}

/// Returns the bottom part of `room`, tall enough for `rows` inside a frame if there is space.
fn bottom_rows(room: Rect, rows: usize) -> Rect {
    let wanted = super::widgets::cells(rows + 2);
    // A pane needs three rows to show a frame and one row of content. If fewer would be left, the
    // modal takes all the room.
    let height = if room.height.saturating_sub(wanted) < 3 { room.height } else { wanted };
    Rect { y: room.bottom() - height, height, ..room }
}
