//! The Changes pane, which lists the files that this conversation has changed, until they are
//! committed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::{FileSummary, FileView};
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::widgets::{draw_list, first_visible, step};
use crate::history::reader::Span;
use crate::protocol::ChangeKind;
use crate::util::text;

/// The list of changed files. It is reloaded in the background after [`Self::invalidate`].
#[derive(Debug, Default)]
pub struct ChangesPane {
    files: Vec<FileSummary>,
    selected: usize,
    stale: bool,
    has_had_files: bool,
    loading: Task<Vec<FileSummary>>,
}

impl ChangesPane {
    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    /// Reads the list again if it has ever had a file, as a commit may have been made or undone.
    pub fn recheck(&mut self, cx: &mut Cx) {
        self.stale |= self.has_had_files;
        self.load_if_stale(cx);
    }

    pub fn selected(&self) -> Option<PathBuf> {
        self.files.get(self.selected).map(|file| file.path.clone())
    }

    pub fn paths(&self) -> BTreeMap<PathBuf, ChangeKind> {
        self.files.iter().map(|file| (file.path.clone(), file.kind)).collect()
    }

    /// Collects a finished load, starts another if the list is stale, and returns whether a new
    /// list has arrived. Only one load runs at a time, however often the list is invalidated.
    pub fn poll(&mut self, cx: &mut Cx) -> bool {
        let is_new = cx.receive(&mut self.loading).map(|files| self.files = files).is_some();
        self.has_had_files |= !self.files.is_empty();
        self.move_by(0, cx);
        self.load_if_stale(cx);
        is_new
    }

    fn load_if_stale(&mut self, cx: &mut Cx) {
        if !self.loading.is_pending() && std::mem::take(&mut self.stale) {
            let conversation = cx.conversation();
            self.loading = cx.run(move |reader| {
                let changes = reader.changes(&conversation, Span::Conversation)?.into_iter();
                Ok(changes
                    .map(|changed| FileView::new(changed, reader.project()).summary)
                    .collect())
            });
        }
    }
}

impl Pane for ChangesPane {
    fn title(&self, cx: &Cx) -> Option<String> {
        let findings = match cx.status().findings.items.len() {
            0 => String::new(),
            count => format!(" · {}", text::count(count, "finding")),
        };
        (!self.files.is_empty()).then(|| format!("Changes {}{findings}", self.files.len()))
    }

    fn height(&self, _: u16, _: &Cx) -> usize {
        self.files.len()
    }

    fn hints(&self) -> Vec<Hint> {
        hints([(Command::Submit, "review"), (Command::Down, "move")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        (command == Command::Submit).then(|| cx.intend(Intent::Run(Command::Changes))).is_some()
    }

    fn click(&mut self, row: usize, area: Rect, cx: &mut Cx) {
        let index = first_visible(self.selected, self.files.len(), area.height) + row;
        if index < self.files.len() {
            self.selected = index;
            self.command(Command::Submit, cx);
        }
    }

    fn move_by(&mut self, by: isize, _: &mut Cx) {
        self.selected = step(self.selected, by, self.files.len());
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, cx: &Cx) {
        let theme = &cx.theme;
        let row = |index: usize, pointer| {
            self.files[index].row(Vec::from_iter(focused.then_some(pointer)), area.width, theme)
        };
        draw_list(self.files.len(), focused.then_some(self.selected), row, area, buffer, theme);
    }
}
