//! The panes around the chat. One with nothing to show takes no room.

mod blame;
mod changes;
mod files;
mod output;
mod plan;
mod processes;
mod viewer;
mod watch;

use std::path::PathBuf;
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use self::changes::ChangesPane;
use self::files::FilesPane;
use self::output::OutputPane;
use self::plan::PlanPane;
pub use self::plan::step_in_progress;
use self::processes::ProcessesPane;
use self::viewer::Viewer;
use self::watch::WatchState;
use super::body::Focus;
use super::command::Command;
use super::effect::Cx;
use super::keymap::{Keymap, Scope};
use super::layout::Arrangement;
use super::modals::Hint;
use crate::protocol::{Event, Op, ProcessId, Viewing};

/// One pane. The workspace draws its frame, and gives it the keys while it has the focus.
pub trait Pane {
    /// `None` while there is nothing to show.
    fn title(&self, cx: &Cx) -> Option<String>;

    /// The rows that the pane would like at this width, where it shares a column.
    fn height(&self, _width: u16, _: &Cx) -> usize {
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

    fn move_by(&mut self, by: isize, cx: &mut Cx);

    /// A click on a row of `area`.
    fn click(&mut self, _row: usize, _area: Rect, _: &mut Cx) {}

    /// Prepares to be drawn in `area`.
    fn lay_out(&mut self, _area: Rect, _: &mut Cx) {}

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, cx: &Cx);

    fn cursor(&self, _area: Rect, _: &Cx) -> Option<Position> {
        None
    }
}

/// All the panes of a tab, and how the user has arranged them.
#[derive(Debug, Default)]
pub struct Panes {
    pub files: FilesPane,
    pub viewer: Viewer,
    pub output: OutputPane,
    pub changes: ChangesPane,
    plan: PlanPane,
    processes: ProcessesPane,
    pub arrangement: Arrangement,
    /// Knows whether files may have changed since the panes read them.
    pub disk: WatchState,
    /// What the agent was last told of the viewer.
    viewing: Option<Viewing>,
}

impl Panes {
    pub fn new(arrangement: Arrangement) -> Self {
        Self { arrangement, ..Self::default() }
    }

    /// The pane that `focus` names, if it names one.
    pub fn get(&self, focus: Focus) -> Option<&dyn Pane> {
        Some(match focus {
            Focus::Files => &self.files,
            Focus::Viewer => &self.viewer,
            Focus::Output => &self.output,
            Focus::Plan => &self.plan,
            Focus::Changes => &self.changes,
            Focus::Processes => &self.processes,
            Focus::Composer | Focus::Request | Focus::Chat => return None,
        })
    }

    pub fn get_mut(&mut self, focus: Focus) -> Option<&mut dyn Pane> {
        Some(match focus {
            Focus::Files => &mut self.files,
            Focus::Viewer => &mut self.viewer,
            Focus::Output => &mut self.output,
            Focus::Plan => &mut self.plan,
            Focus::Changes => &mut self.changes,
            Focus::Processes => &mut self.processes,
            Focus::Composer | Focus::Request | Focus::Chat => return None,
        })
    }

    /// The panes that have something to show and are not hidden, with their titles.
    pub fn shown(&self, cx: &Cx) -> impl Iterator<Item = (Focus, &dyn Pane, String)> {
        let all = [Focus::Files].into_iter().chain(Focus::CENTRE).chain(Focus::RIGHT);
        all.filter(|focus| !self.arrangement.hidden.contains(focus)).filter_map(|focus| {
            let pane = self.get(focus)?;
            Some((focus, pane, pane.title(cx)?))
        })
    }

    /// Shows a file above the chat, at a `line` counted from 1, and returns the pane that should get the keys.
    pub fn open_file(&mut self, path: PathBuf, line: usize, cx: &mut Cx) -> Focus {
        (self.viewer, self.output) = (Viewer::open(path, line, cx), OutputPane::default());
        Focus::Viewer
    }

    /// Like [`Self::open_file`], for a process's terminal. If the user `is_typing`, keys go to the process.
    pub fn open_process(&mut self, id: ProcessId, is_typing: bool, cx: &mut Cx) -> Focus {
        (self.viewer, self.output) = (Viewer::default(), OutputPane::open(id, is_typing, cx));
        Focus::Output
    }

    /// Closes or hides `pane`, and returns the part that should get the keys.
    pub fn hide(&mut self, pane: Focus, keymap: &Keymap, cx: &mut Cx) -> Focus {
        let way_back = match pane {
            Focus::Chat | Focus::Composer | Focus::Request => return pane,
            Focus::Viewer | Focus::Output => {
                (self.viewer, self.output) = Default::default();
                let list = if pane == Focus::Viewer { Focus::Files } else { Focus::Processes };
                return if self.arrangement.hidden.contains(&list) {
                    Focus::Composer
                } else {
                    list
                };
            }
            Focus::Files => Command::ShowFiles,
            Focus::Plan => Command::ShowPlan,
            Focus::Changes => Command::ShowChanges,
            Focus::Processes => Command::ShowProcesses,
        };
        self.arrangement.hidden.insert(pane);
        let key = keymap.key(Scope::Global, way_back);
        cx.say(format!(
            "Hidden. {} brings it back",
            key.map_or("The palette".to_owned(), |it| it.to_string())
        ));
        Focus::Composer
    }

    /// Starts afresh, as when a conversation has been opened.
    pub fn reload(&mut self, cx: &Cx) {
        self.plan.show_next_step(cx.status());
        self.changes.invalidate();
        self.disk.invalidate();
    }

    /// Has the agent told again which file is open, as a new host does not know.
    pub fn forget_viewing(&mut self) {
        self.viewing = None;
    }

    pub fn on_event(&mut self, event: &Event, cx: &mut Cx) {
        match event {
            Event::Plan(_) => self.plan.show_next_step(cx.status()),
            Event::FileChange(change) => {
                self.changes.note_change(&change.path);
                self.disk.invalidate();
            }
            // Moving by nothing keeps the selection within the shorter list.
            Event::ProcessRemoved(_) => self.processes.move_by(0, cx),
            Event::Done(_) => self.disk.invalidate(),
            _ => {}
        }
    }

    /// Takes in the results of finished tasks, and starts those that are due. `focus` has the keys.
    pub fn poll(&mut self, focus: Focus, cx: &mut Cx) {
        if self.changes.poll(cx) {
            self.files.touched = self.changes.list().clone();
        }
        self.files.poll(matches!(focus, Focus::Files | Focus::Viewer), cx);
        self.viewer.poll(cx);
        if self.disk.shown.take_due(self.files.is_listing(), cx.now) {
            self.files.list(cx);
            self.viewer.reload(cx);
        }
        if self.disk.status.take_due(self.files.is_comparing(), cx.now) {
            self.files.compare(cx);
            self.changes.recheck(cx);
        }
        let shown = self.files.open.iter().chain(self.changes.list().folders()).cloned();
        self.disk.watch(shown.chain(self.viewer.folder()), cx);
        if self.viewer.viewing() != self.viewing {
            self.viewing = self.viewer.viewing();
            cx.send(Op::View(self.viewing.clone()));
        }
    }

    /// When a pane will change by itself.
    pub fn next_wake(&self, cx: &Cx) -> Option<Instant> {
        let reload = self.disk.due(cx.now).filter(|_| !self.files.is_listing());
        reload.into_iter().chain(processes::next_change(cx)).min()
    }
}
