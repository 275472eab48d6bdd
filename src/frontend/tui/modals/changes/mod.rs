//! The modal for changes that are already on disk. The user can drop a hunk, or comment on lines.

mod comments;
mod view;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use self::comments::Comments;
use super::field::Field;
use super::{Flow, Hint, Modal, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::FileView;
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{inside, row_at, step};
use crate::history::reader::Span;
use crate::protocol::{FileWrite, Op, Rewind, RewindTarget};
use crate::util::text;

/// How many bytes of a dropped hunk are quoted to the model.
const MAX_QUOTE: usize = 4 << 10;

/// Which changes are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Agent(Span),
    /// Everything that differs from HEAD, whoever changed it.
    Uncommitted,
}

impl Default for Extent {
    fn default() -> Self {
        Self::Agent(Span::Conversation)
    }
}

impl Extent {
    fn next(self) -> Self {
        match self {
            Self::Agent(Span::Turn) => Self::Agent(Span::Conversation),
            Self::Agent(Span::Conversation) => Self::Uncommitted,
            Self::Uncommitted => Self::Agent(Span::Turn),
        }
    }
}

/// The changed files beside the diff of the selected one. `/diff` opens it.
#[derive(Default)]
pub struct ChangesModal {
    extent: Extent,
    files: Vec<FileView>,
    loading: Task<Vec<FileView>>,
    /// Why there is nothing to show.
    problem: Option<String>,
    selected: usize,
    split: bool,
    comments: Comments,
    field: Option<Field>,
    /// The command that the user was just warned about. Repeating the command confirms it.
    warned: Option<Command>,
}

impl ChangesModal {
    pub fn new(selected: usize, cx: &mut Cx) -> Self {
        let mut modal = Self { selected, ..Self::default() };
        modal.refresh(cx);
        modal
    }

    /// Replaces the files with newly loaded ones, keeping the selected file and hunk where
    /// possible.
    fn set_files(&mut self, mut files: Vec<FileView>, width: u16) {
        if let Some(old) = self.files.get(self.selected)
            && let Some(index) = files.iter().position(|new| new.changed.path == old.changed.path)
        {
            let view = &mut files[index].view;
            view.measure(width);
            view.go_to_hunk(old.view.hunk().min(view.diff.hunks.len().saturating_sub(1)));
            self.selected = index;
        }
        self.selected = step(self.selected, 0, files.len());
        self.files = files;
    }

    fn drop_hunk(&mut self, confirmed: bool, cx: &mut Cx) {
        let Some(FileView { changed, view, .. }) = self.files.get(self.selected) else { return };
        if let Some(caveat) = &changed.caveat {
            return cx.say(format!("This cannot be dropped here ({caveat}). Rewind it instead"));
        }
        if let Some(doubt) = changed.doubt.as_ref().filter(|_| !confirmed) {
            self.warned = Some(Command::DropHunk);
            return cx.say(format!("Careful: {doubt}. Press it again to drop"));
        }
        let current = view.hunk();
        let (after, what) = match &view.diff.hunks[..] {
            [] => (changed.before.clone(), "the change".to_owned()),
            hunks => {
                let rest =
                    (hunks.len() > 1).then(|| view.diff.applying(|hunk| hunk != current).into());
                let quote = text::head(&hunks[current].unified(), MAX_QUOTE).to_owned();
                (rest.or(changed.before.clone()), format!("this hunk:\n{quote}"))
            }
        };
        let (path, before) = (changed.path.clone(), changed.after.clone());
        let description = format!("dropped, and so reverted, {what}");
        cx.send(Op::WriteFile(FileWrite { path, before, after, description }));
    }

    /// Moves by `by` hunks. Past the first or last hunk, selects the previous or next file.
    fn step_hunk(&mut self, by: isize) {
        let Some(FileView { view, .. }) = self.files.get_mut(self.selected) else { return };
        match view.hunk().checked_add_signed(by).filter(|&hunk| hunk < view.diff.hunks.len()) {
            Some(hunk) => view.go_to_hunk(hunk),
            None => self.selected = step(self.selected, by, self.files.len()),
        }
    }

    fn field_command(&mut self, command: Command) -> Flow {
        match (command, self.field.take()) {
            (Command::Submit, Some(field)) => {
                if let Some(file) = self.files.get(self.selected)
                    && let Some(line) = file.view.line()
                {
                    self.comments.set(&file.summary.name, line, field.text());
                }
            }
            (Command::Cancel | Command::Interrupt, _) | (_, None) => {}
            (_, Some(field)) => _ = self.field.insert(field).editor.command(command),
        }
        Flow::Handled
    }
}

impl Modal for ChangesModal {
    fn scope(&self) -> Scope {
        if self.field.is_some() { Scope::Text } else { Scope::Changes }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        if self.field.is_some() {
            return hints([(Submit, "keep the comment"), (Cancel, "back")]);
        }
        let mut all = hints([(Cancel, "close"), (DropHunk, "drop hunk"), (Undo, "undo")]);
        let count = self.comments.len();
        all.extend(
            (count > 0).then(|| (SendComments, format!("send {}", text::count(count, "comment")))),
        );
        all.extend(hints([
            (Comment, "comment"),
            (NextHunk, "next"),
            (NextScope, "scope"),
            (Split, "split"),
            (NextFile, "file"),
        ]));
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        if self.field.is_some() {
            return self.field_command(command);
        }
        let (warned, file) = (std::mem::take(&mut self.warned), self.files.get_mut(self.selected));
        match command {
            Command::Cancel | Command::Interrupt
                if self.comments.len() > 0 && warned != Some(command) =>
            {
                self.warned = Some(command);
                cx.say("Your comments are not sent yet. Close again to discard them");
            }
            // The diff on screen is out of date until the files have been reloaded after the last
            // drop.
            Command::DropHunk | Command::Undo
                if !cx.require_idle() || self.loading.is_pending() => {}
            Command::DropHunk => self.drop_hunk(warned == Some(command), cx),
            Command::Undo => {
                cx.send(Op::Rewind(Rewind { target: RewindTarget::LastDrop, ..Rewind::default() }))
            }
            Command::Comment | Command::Submit => {
                if let Some((name, line)) =
                    file.and_then(|f| Some((&f.summary.name, f.view.line()?)))
                {
                    self.field = Some(Field::new(
                        "Comment › ",
                        self.comments.get(name, line).unwrap_or_default(),
                    ));
                }
            }
            Command::SendComments if self.comments.len() == 0 => {
                cx.say("There are no comments to send")
            }
            Command::SendComments => {
                cx.send(Op::Prompt(self.comments.message().into()));
                return Flow::Close;
            }
            Command::NextScope => {
                self.extent = self.extent.next();
                self.refresh(cx);
            }
            Command::Split => self.split ^= true,
            Command::NextHunk => self.step_hunk(1),
            Command::PreviousHunk => self.step_hunk(-1),
            Command::NextFile => self.selected = step(self.selected, 1, self.files.len()),
            Command::NextPane => self.selected = (self.selected + 1) % self.files.len().max(1),
            Command::PreviousFile => self.selected = step(self.selected, -1, self.files.len()),
            _ => return file.is_some_and(|file| file.view.command(command)).into(),
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.iter_mut().for_each(|field| field.editor.insert(text));
    }

    fn scroll(&mut self, by: isize) {
        if let Some(file) = self.files.get_mut(self.selected).filter(|_| self.field.is_none()) {
            file.view.scroll(by);
        }
    }

    fn click(&mut self, at: Position, area: Rect, _: &mut Cx) -> Flow {
        let clicked = row_at(at, self.files.len(), self.selected, inside(self.areas(area).list));
        self.selected = clicked.filter(|_| self.field.is_none()).unwrap_or(self.selected);
        Flow::Handled
    }

    fn refresh(&mut self, cx: &mut Cx) {
        let (conversation, extent) = (cx.conversation(), self.extent);
        self.loading = cx.run(move |reader| {
            let changes = match extent {
                Extent::Agent(span) => reader.changes(&conversation, span)?,
                Extent::Uncommitted => reader.uncommitted()?,
            };
            Ok(changes
                .into_iter()
                .map(|changed| FileView::new(changed, reader.project()))
                .collect())
        });
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        // The line that is being commented on must not move under the field.
        if self.field.is_none()
            && let Some(loaded) = self.loading.take()
        {
            self.problem =
                loaded.as_ref().err().map(|error| text::one_line(&format!("{error:#}"), 200));
            self.set_files(loaded.unwrap_or_default(), room.width);
        }
        let width = self.areas(room).diff.width;
        self.field.iter_mut().for_each(|field| _ = field.lay_out(width));
        let area = self.areas(room).diff;
        if let Some(file) = self.files.get_mut(self.selected) {
            file.view.split = self.split;
            file.view.lay_out(area, cx);
        }
        room
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        self.draw(area, buffer, theme)
    }
}
