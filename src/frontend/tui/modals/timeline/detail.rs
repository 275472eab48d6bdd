//! The right side of the timeline: a list of files, and one file's diff or its whole earlier text.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::listing::{File, Listing, mark_of, name_of};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::{FileSummary, FileView, Marks};
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    cells, cover, draw_lines, draw_list, frame, inside, row_at, step, tabs,
};
use crate::frontend::tui::wrap::Rich;
use crate::history::reader::{self, Doubt, PlannedFile, Story};
use crate::protocol::{ActionId, CheckpointId, Rewind, RewindScope, RewindTarget};
use crate::util::text;

const MAX_GAPS: usize = 3;

/// What the detail is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// What a rewind would do.
    Rewind(RewindTarget, RewindScope),
    /// What a turn or a step did.
    Changes(ActionId),
    /// The difference between two moments. `None` is the present.
    Between(CheckpointId, Option<CheckpointId>),
    /// There are no files to show, and this sentence says why.
    Nothing(&'static str),
}

/// The files of a subject, and the selected one's diff.
#[derive(Default)]
pub struct Detail {
    /// What is shown, or is being loaded.
    subject: Option<Subject>,
    /// The moment of the selected row, at which a whole file is shown. `None` is the present.
    moment: Option<CheckpointId>,
    story: Option<Arc<Story>>,
    /// The files, or a message that says why there are none.
    listing: Option<Result<Listing, String>>,
    loading: Task<Listing>,
    /// Whether keys go to the files, and not to the rows.
    has_keys: bool,
    file: usize,
    /// The files whose tick the user changed.
    toggled: BTreeSet<PathBuf>,
    /// Whether the selected file is shown whole, and not as a diff.
    is_whole: bool,
    diff: Option<FileView>,
    comparing: Task<FileView>,
    split: bool,
}

impl Detail {
    pub fn has_keys(&self) -> bool {
        self.has_keys
    }

    pub fn leave_files(&mut self) {
        self.has_keys = false;
    }

    /// Has the next [`Self::show`] load its subject anew.
    pub fn forget_subject(&mut self) {
        self.subject = None;
    }

    /// Like [`Self::forget_subject`], if the subject depends on the story.
    pub fn story_has_changed(&mut self) {
        self.subject.take_if(|subject| !matches!(subject, Subject::Rewind(..)));
    }

    /// Starts to load `subject`, unless it is the one that is shown.
    pub fn show(
        &mut self,
        subject: Subject,
        moment: Option<CheckpointId>,
        story: Option<&Arc<Story>>,
        cx: &mut Cx,
    ) {
        (self.moment, self.story) = (moment, story.cloned());
        if self.subject.replace(subject) == Some(subject) {
            return;
        }
        self.has_keys = false;
        self.toggled.clear();
        let conversation = cx.conversation();
        self.loading = match (subject, story.cloned()) {
            (Subject::Rewind(target, scope), _) => {
                cx.run(move |reader| Listing::of_rewind(reader, &conversation, target, scope))
            }
            (Subject::Changes(_) | Subject::Between(..), Some(story)) => {
                cx.run(move |reader| Listing::of_past(reader, &story, subject))
            }
            _ => {
                let why =
                    if let Subject::Nothing(why) = subject { why } else { "Reading the steps…" };
                self.set_listing(Err(why.to_owned()), cx);
                Task::default()
            }
        };
    }

    fn set_listing(&mut self, listing: Result<Listing, String>, cx: &mut Cx) {
        // A file that is shown whole stays selected, so that the user can watch it change from row to row.
        let path =
            self.files().get(self.file).filter(|_| self.is_whole).map(|(_, it)| it.path.clone());
        self.listing = Some(listing);
        self.file =
            self.files().iter().position(|(_, it)| Some(&it.path) == path.as_ref()).unwrap_or(0);
        self.load_diff(cx);
    }

    fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()?.as_ref().ok()
    }

    fn files(&self) -> &[(File, FileSummary)] {
        self.listing().map_or(&[], |listing| &listing.files)
    }

    fn planned(&self) -> impl Iterator<Item = &PlannedFile> {
        self.files().iter().filter_map(|(file, _)| file.planned())
    }

    fn is_ticked(&self, file: &PlannedFile) -> bool {
        file.needs_confirmation() == self.toggled.contains(&file.path)
    }

    fn load_diff(&mut self, cx: &mut Cx) {
        let (story, moment) = (self.story.clone(), self.moment);
        self.comparing = match self.files().get(self.file).cloned() {
            Some((_, FileSummary { path, .. })) if self.is_whole => cx.run(move |reader| {
                let story = story.context("The steps have not been read yet")?;
                let content = story.content_at(&path, mark_of(&story, moment)?)?;
                Ok(FileView::whole(
                    path,
                    &content.context("There is no earlier version of that")?,
                    reader.project(),
                ))
            }),
            Some((file, _)) => {
                cx.run(move |reader| Ok(FileView::new(file.load(reader)?, reader.project())))
            }
            None => {
                self.diff = None;
                Task::default()
            }
        };
    }

    /// The rewind of `subject` with the user's ticks, and whether it lists any file. `None` until its
    /// preview is on the screen.
    pub fn rewind(&self, subject: Subject) -> Option<(Rewind, bool)> {
        let is_shown = self.subject == Some(subject) && !self.loading.is_pending();
        let (Subject::Rewind(target, scope), true) = (subject, is_shown) else { return None };
        let mut rewind =
            Rewind { target, scope, previewed: self.listing()?.digest, ..Rewind::default() };
        for file in self.planned().filter(|file| self.toggled.contains(&file.path)) {
            if file.needs_confirmation() { &mut rewind.confirm } else { &mut rewind.skip }
                .insert(file.path.clone());
        }
        Some((rewind, !self.files().is_empty()))
    }

    /// Goes back from the whole file to its diff. Returns false if the diff is what is shown.
    pub fn close_file(&mut self) -> bool {
        self.subject.take_if(|_| self.is_whole);
        std::mem::take(&mut self.is_whole)
    }

    pub fn hints(&self) -> Vec<Hint> {
        use Command::*;
        let mut all = Vec::new();
        if !self.files().is_empty() {
            all.extend(hints([(NextPane, if self.has_keys { "checkpoints" } else { "files" })]));
            all.extend(self.planned().take(1).flat_map(|_| hints([(Toggle, "tick")])));
        }
        if self.has_scope() {
            all.extend(hints([(NextScope, "files/chat")]));
        }
        if !self.files().is_empty() {
            all.extend(hints([(WholeFile, if self.is_whole { "diff" } else { "as it was" })]));
        }
        all
    }

    /// Whether the subject is a rewind that can move the chat too.
    fn has_scope(&self) -> bool {
        matches!(
            self.subject,
            Some(Subject::Rewind(RewindTarget::Checkpoint(_) | RewindTarget::Redo, _))
        )
    }

    /// Carries out a command that concerns the files. Returns false for any other.
    pub fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        match (command, command.distance(0)) {
            (Command::NextPane, _) => self.has_keys = !self.has_keys && !self.files().is_empty(),
            (Command::Toggle, _) => self.toggle(),
            (Command::Split, _) => self.split ^= true,
            (Command::WholeFile, _) => {
                self.is_whole = !self.is_whole && !self.files().is_empty();
                self.load_diff(cx);
            }
            (Command::PageUp | Command::PageDown, _) => {
                self.diff.iter_mut().for_each(|file| _ = file.view.command(command));
            }
            (_, Some(by)) if self.has_keys => {
                self.file = step(self.file, by, self.files().len());
                self.load_diff(cx);
            }
            _ => return false,
        }
        true
    }

    fn toggle(&mut self) {
        let selected = self.files().get(self.file).and_then(|(file, _)| file.planned());
        let Some(file) = selected.filter(|_| !self.loading.is_pending()) else { return };
        // Both ends of a rename are ticked together.
        let is_alike = |other: &&PlannedFile| {
            other.group == file.group && other.needs_confirmation() == file.needs_confirmation()
        };
        let paths = BTreeSet::from_iter(self.planned().filter(is_alike).map(|it| it.path.clone()));
        (self.toggled, self.has_keys) = (&self.toggled ^ &paths, true);
    }

    pub fn scroll(&mut self, by: isize) {
        self.diff.iter_mut().for_each(|file| file.view.scroll(by));
    }

    pub fn click(&mut self, at: Position, area: Rect, cx: &mut Cx) {
        let selected = if self.has_keys { self.file } else { 0 };
        if let Some(index) = row_at(at, self.files().len(), selected, self.areas(area)[0]) {
            (self.file, self.has_keys) = (index, true);
            self.load_diff(cx);
        }
    }

    pub fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        if let Some(listing) = self.loading.take() {
            self.set_listing(
                listing.map_err(|error| text::strip_controls(&format!("{error:#}"))),
                cx,
            );
        }
        if let Some(diff) = self.comparing.take() {
            self.diff = diff.map_err(|error| cx.say(format!("{error:#}"))).ok();
        }
        let [.., area] = self.areas(area);
        if let Some(file) = &mut self.diff {
            file.view.split = self.split && !self.is_whole;
            file.view.lay_out(area, cx);
        }
    }

    /// The areas of the files, the notes and the diff.
    fn areas(&self, area: Rect) -> [Rect; 3] {
        let room = inside(area);
        let files = cells(self.files().len()).min((room.height / 4).max(1));
        let notes = cells(self.notes(room.width, &Theme::default()).len());
        Layout::vertical([
            Constraint::Length(files),
            Constraint::Length(notes),
            Constraint::Fill(1),
        ])
        .areas(room)
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) {
        let title = self.listing().map_or("", |listing| &listing.title);
        let title = text::ellipsize(title, usize::from(area.width.saturating_sub(6)));
        let mut block = frame(&title, self.has_keys, theme);
        if let Some(Subject::Rewind(_, chosen)) = self.subject.filter(|_| self.has_scope()) {
            let scopes = [
                (RewindScope::Both, "files and chat"),
                (RewindScope::Files, "files"),
                (RewindScope::Chat, "chat"),
            ];
            let scopes =
                tabs(scopes.map(|(scope, name)| (name.to_owned(), scope == chosen)), theme);
            block = block.title_bottom(scopes.right_aligned());
        }
        cover(block, area, buffer);

        let [files, notes, diff] = self.areas(area);
        let row = |index: usize, pointer| {
            let (file, summary) = &self.files()[index];
            let ticks = file.planned().into_iter().flat_map(|file| self.ticks(file, theme));
            summary.row([pointer].into_iter().chain(ticks).collect(), files.width, theme)
        };
        draw_list(
            self.files().len(),
            Some(self.file).filter(|_| self.has_keys),
            row,
            files,
            buffer,
            theme,
        );
        draw_lines(self.notes(notes.width, theme), notes, buffer);
        if let Some(file) = &self.diff {
            file.view(diff, buffer, Marks::None, theme);
        }
    }

    /// The box before a file that a rewind would change, and the sign of any doubt.
    fn ticks(&self, file: &PlannedFile, theme: &Theme) -> [Span<'static>; 2] {
        let doubt = match file.doubt {
            doubt if doubt.is_exempt() => "",
            _ if file.needs_confirmation() => "! ",
            Doubt::None => "",
            _ => "? ",
        };
        let tick = if self.is_ticked(file) { "[x] " } else { "[ ] " };
        [Span::styled(tick, theme.accent), Span::styled(doubt, theme.warning)]
    }

    /// The rows between the file list and the diff. They say what a rewind cannot restore, and name the
    /// selected file with any remark on it.
    fn notes(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let note = |text: &str, style| Rich::new(text, style).hang(Span::raw(""), width.into());
        let listing = match &self.listing {
            Some(Ok(listing)) => listing,
            Some(Err(why)) => return note(why, theme.muted),
            None => return Vec::new(),
        };
        let mut notes = Vec::new();
        for gap in listing.gaps.iter().take(MAX_GAPS) {
            notes.extend(note(&format!("Not covered: {gap}"), theme.warning));
        }
        if let Some(more @ 1..) = listing.gaps.len().checked_sub(MAX_GAPS) {
            notes.extend(note(
                &format!("and {more} more, which `belay rewind --dry-run` lists"),
                theme.warning,
            ));
        }
        let Some((file, summary)) = listing.files.get(self.file) else {
            let is_rewind = matches!(self.subject, Some(Subject::Rewind(..)));
            let none = if is_rewind { "No file would change." } else { "No file differs." };
            return [note(none, theme.muted), notes].concat();
        };
        notes.push(Line::styled("─".repeat(width.into()), theme.border));
        let mut heading = Rich::new(&summary.name, Style::new().bold());
        if self.is_whole {
            let tense = if self.moment.is_some() { "was" } else { "is" };
            heading.push(&format!("  as it {tense} {}", name_of(self.moment)), theme.muted);
        } else if let Some((file, remark)) =
            file.planned().and_then(|it| Some((it, reader::remark(it)?)))
        {
            let choice = match (file.needs_confirmation(), self.is_ticked(file)) {
                (false, _) => "",
                (true, false) if file.goes_partly => {
                    ". It goes back only that far, unless you tick it"
                }
                (true, false) => ". It stays as it is, unless you tick it",
                (true, true) => ". It will change as shown; redo brings yours back",
            };
            heading.push(
                &format!("  {remark}{choice}"),
                if choice.is_empty() { theme.muted } else { theme.warning },
            );
        }
        notes.extend(heading.hang(Span::raw(""), width.into()));
        notes
    }
}
