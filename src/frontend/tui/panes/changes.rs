//! The Changes pane, which lists the files that this conversation has changed, until they are
//! committed.

use std::path::{Path, PathBuf};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::FileSummary;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::widgets::{draw_list, first_visible, step};
use crate::history::reader::{ChangeList, Outdated};
use crate::util::text;

/// The list of changed files, which is brought up to date in the background.
#[derive(Debug, Default)]
pub struct ChangesPane {
    list: ChangeList,
    selected: usize,
    outdated: Outdated,
    /// Whether a load has failed, so that the next one must read everything.
    has_failed: bool,
    loading: Task<ChangeList>,
}

impl ChangesPane {
    pub fn invalidate(&mut self) {
        self.outdated.everything = true;
    }

    /// Notes that the agent has changed `path`.
    pub fn note_change(&mut self, path: &Path) {
        self.outdated.paths.insert(path.to_owned());
    }

    /// Checks the list against the disk if it has ever had a file, as the user may have edited one, or a
    /// commit may have been made or undone.
    pub fn recheck(&mut self, cx: &mut Cx) {
        self.outdated.on_disk |= self.list.has_had_files();
        self.load_if_outdated(cx);
    }

    pub fn selected(&self) -> Option<PathBuf> {
        self.list.files().get(self.selected).map(|file| file.path.clone())
    }

    pub fn list(&self) -> &ChangeList {
        &self.list
    }

    /// Collects a finished load, starts another if the list is outdated, and returns whether a new
    /// list has arrived. Only one load runs at a time.
    pub fn poll(&mut self, cx: &mut Cx) -> bool {
        let was_loading = self.loading.is_pending();
        let is_new = cx.receive(&mut self.loading).map(|list| self.list = list).is_some();
        self.has_failed |= was_loading && !is_new && !self.loading.is_pending();
        self.move_by(0, cx);
        self.load_if_outdated(cx);
        is_new
    }

    fn len(&self) -> usize {
        self.list.files().len()
    }

    fn load_if_outdated(&mut self, cx: &mut Cx) {
        if !self.loading.is_pending() && self.outdated != Outdated::default() {
            let (conversation, list) = (cx.conversation(), self.list.clone());
            let mut outdated = std::mem::take(&mut self.outdated);
            outdated.everything |= std::mem::take(&mut self.has_failed);
            self.loading =
                cx.run(move |reader| reader.update_changes(&conversation, &list, outdated));
        }
    }
}

impl Pane for ChangesPane {
    fn title(&self, cx: &Cx) -> Option<String> {
        let findings = match cx.status().findings.items.len() {
            0 => String::new(),
            count => format!(" · {}", text::count(count, "finding")),
        };
        (self.len() > 0).then(|| format!("Changes {}{findings}", self.len()))
    }

    fn height(&self, _: u16, _: &Cx) -> usize {
        self.len()
    }

    fn hints(&self) -> Vec<Hint> {
        hints([(Command::Submit, "review"), (Command::Down, "move")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        (command == Command::Submit).then(|| cx.intend(Intent::Run(Command::Changes))).is_some()
    }

    fn click(&mut self, row: usize, area: Rect, cx: &mut Cx) {
        let index = first_visible(self.selected, self.len(), area.height) + row;
        if index < self.len() {
            self.selected = index;
            self.command(Command::Submit, cx);
        }
    }

    fn move_by(&mut self, by: isize, _: &mut Cx) {
        self.selected = step(self.selected, by, self.len());
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, cx: &Cx) {
        let theme = &cx.theme;
        let row = |index: usize, pointer| {
            let file = &self.list.files()[index];
            let (name, path) = (cx.project.printable(&file.path), file.path.clone());
            FileSummary { name, path, kind: file.kind, stat: file.stat }.row(
                Vec::from_iter(focused.then_some(pointer)),
                area.width,
                theme,
            )
        };
        draw_list(self.len(), focused.then_some(self.selected), row, area, buffer, theme);
    }
}
