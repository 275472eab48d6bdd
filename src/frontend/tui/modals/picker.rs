//! A list that the user filters by typing a few letters. The palette and all other menus are
//! pickers.

use std::sync::Arc;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Padding, Widget};

use super::field::Field;
use super::{Flow, Hint, Modal, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::fuzzy::rank;
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::markdown::Document;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    cells, cover, draw_lines, draw_list, frame, inside, row_at, spread, step,
};
use crate::history::reader::Reader;
use crate::protocol::{Event, Op};
use crate::util::text;

const MAX_ROWS: usize = 16;
/// How many bytes of a preview are laid out. This is more than any screen shows.
const MAX_PREVIEW: usize = 16 << 10;

/// A function that makes an entry's preview, as Markdown. It runs on another thread.
pub type Preview = Arc<dyn Fn(&Reader) -> Result<String> + Send + Sync>;

/// One line of a [`Picker`].
pub struct Entry {
    label: String,
    detail: String,
    /// What happens when the entry is chosen.
    intent: Intent,
    /// What happens as soon as the entry is selected, such as trying out a theme.
    trial: Option<Intent>,
    preview: Option<Preview>,
}

impl Entry {
    pub fn new(label: &str, detail: &str, intent: Intent) -> Self {
        let (label, detail) = (text::one_line(label, 300), text::one_line(detail, 100));
        Self { label, detail, intent, trial: None, preview: None }
    }

    /// Puts `name` in a column before the label.
    pub fn with_name(self, name: &str) -> Self {
        Self { label: format!("{name:<12} {}", self.label), ..self }
    }

    pub fn with_trial(self, trial: Intent) -> Self {
        Self { trial: Some(trial), ..self }
    }

    pub fn with_preview(self, preview: Preview) -> Self {
        Self { preview: Some(preview), ..self }
    }
}

/// Where the entries come from.
enum Source {
    Ready,
    Task(Task<Vec<Entry>>),
    /// The entries come as [`Event::Models`].
    Models,
}

/// A menu with a query above it, and a preview beside it if its entries have one.
pub struct Picker {
    title: String,
    source: Source,
    entries: Vec<Entry>,
    query: Field,
    /// Indices of the entries that fit the query.
    matches: Vec<usize>,
    selected: usize,
    /// The index of the entry whose preview is shown and whose `trial` was last sent.
    shown: Option<usize>,
    previewing: Task<String>,
    preview: Document,
    /// The intent that undoes the entries' `trial`, if the picker is closed without a choice.
    revert: Option<Intent>,
}

impl Picker {
    pub fn new(title: &str, entries: Vec<Entry>) -> Self {
        Self {
            title: title.to_owned(),
            source: Source::Ready,
            matches: (0..entries.len()).collect(),
            entries,
            query: Field::new("› ", ""),
            selected: 0,
            shown: None,
            previewing: Task::default(),
            preview: Document::default(),
            revert: None,
        }
    }

    pub fn loading(title: &str, task: Task<Vec<Entry>>) -> Self {
        Self { source: Source::Task(task), ..Self::new(title, Vec::new()) }
    }

    pub fn of_models() -> Self {
        Self { source: Source::Models, ..Self::new("Model", Vec::new()) }
    }

    pub fn starting_at(self, label: &str) -> Self {
        let selected = self.entries.iter().position(|entry| entry.label == label).unwrap_or(0);
        Self { selected, ..self }
    }

    pub fn reverting_with(self, revert: Intent) -> Self {
        Self { revert: Some(revert), ..self }
    }

    fn fill(&mut self, entries: Vec<Entry>) {
        (self.entries, self.source) = (entries, Source::Ready);
        self.filter();
    }

    fn filter(&mut self) {
        let labels = self.entries.iter().map(|entry| entry.label.as_str());
        (self.matches, self.selected) = (rank(self.query.editor.text(), labels), 0);
    }

    fn current(&self) -> Option<&Entry> {
        self.matches.get(self.selected).map(|&index| &self.entries[index])
    }

    fn has_previews(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.preview.is_some())
    }

    /// Returns the areas of the query, the list and the preview. The preview's area includes its
    /// border.
    fn areas(&self, area: Rect) -> [Rect; 3] {
        let (room, share) = (inside(area), u16::from(self.has_previews()));
        let shares = [Constraint::Fill(2), Constraint::Fill(3)];
        let [menu, preview] = match (share, room.width) {
            (0, _) => [room, Rect::default()],
            (_, 100..) => Layout::horizontal(shares).spacing(1).areas(room),
            _ => Layout::vertical(shares).areas(room),
        };
        let [query, list] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(menu);
        [query, list, preview]
    }
}

impl Modal for Picker {
    fn scope(&self) -> Scope {
        Scope::Text
    }

    fn hints(&self) -> Vec<Hint> {
        hints([(Command::Submit, "choose"), (Command::Down, "move"), (Command::Cancel, "close")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        match (command, command.distance(MAX_ROWS)) {
            (Command::Submit, _) => {
                let Some(entry) = self.current() else { return Flow::Handled };
                cx.intend(entry.intent.clone());
                return Flow::Close;
            }
            (Command::Cancel | Command::Interrupt, _) => {
                self.revert.take().into_iter().for_each(|revert| cx.intend(revert));
                return Flow::Close;
            }
            (_, Some(by)) => self.scroll(by),
            (Command::NextPane | Command::History, _) => self.scroll(1),
            (Command::Newline, _) => {}
            _ if self.query.editor.command(command) => self.filter(),
            _ => return Flow::Ignored,
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.query.editor.insert(&text::head(text, 200).replace(['\r', '\n'], " "));
        self.filter();
    }

    fn scroll(&mut self, by: isize) {
        self.selected = step(self.selected, by, self.matches.len());
    }

    fn click(&mut self, at: Position, area: Rect, cx: &mut Cx) -> Flow {
        let [_, list, _] = self.areas(area);
        let Some(index) = row_at(at, self.matches.len(), self.selected, list) else {
            return Flow::Ignored;
        };
        self.selected = index;
        self.command(Command::Submit, cx)
    }

    fn on_event(&mut self, event: &Event, _: &mut Cx) {
        if let (Source::Models, Event::Models(models)) = (&self.source, event) {
            let entries = models.iter().map(|model| {
                let intent = Intent::Op(Op::SetModel(model.name.clone()));
                Entry::new(&model.name, &model.detail, intent)
            });
            self.fill(entries.collect());
        }
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        if let Source::Task(task) = &mut self.source {
            let entries = cx.receive(task);
            if !task.is_pending() {
                self.fill(entries.unwrap_or_default());
            }
        }
        let index = self.matches.get(self.selected).copied();
        if std::mem::replace(&mut self.shown, index) != index {
            let preview = self.current().and_then(|entry| entry.preview.clone());
            self.preview = Document::default();
            self.previewing =
                preview.map(|it| cx.run(move |reader| it(reader))).unwrap_or_default();
            if let Some(trial) = self.current().and_then(|entry| entry.trial.clone()) {
                cx.intend(trial);
            }
        }
        if let Some(markdown) = cx.receive(&mut self.previewing) {
            self.preview = Document::of(text::head(&markdown, MAX_PREVIEW));
        }

        let height = cells(self.entries.len().clamp(1, MAX_ROWS) + 3).min(room.height);
        let area = match self.has_previews() {
            true => room.centered(Constraint::Max(150), Constraint::Max(36)),
            false => Rect { y: room.y + (room.height - height) / 4, height, ..room }
                .centered_horizontally(Constraint::Max(84)),
        };
        let [query, _, preview] = self.areas(area);
        self.query.lay_out(query.width);
        let width = usize::from(preview.width).saturating_sub(2).max(1);
        self.preview.blocks.iter_mut().for_each(|block| block.lay_out(width, cx));
        area
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        // The workspace behind the picker is dimmed, unless the user is trying out its themes.
        if self.revert.is_none() {
            buffer.set_style(buffer.area.inner(Margin::new(0, 1)), theme.border);
        }
        let count = format!(" {}/{} ", self.matches.len(), self.entries.len());
        let count = Line::styled(count, theme.muted).right_aligned();
        cover(frame(&self.title, true, theme).title_bottom(count), area, buffer);
        let [query, list, preview] = self.areas(area);
        let row = |index: usize, pointer| {
            let Entry { label, detail, .. } = &self.entries[self.matches[index]];
            let room = usize::from(list.width).saturating_sub(4 + label.len().min(24));
            let detail = Span::styled(text::ellipsize(detail, room).into_owned(), theme.muted);
            spread(vec![pointer], label.into(), vec![detail], list.width.into())
        };
        draw_list(self.matches.len(), Some(self.selected), row, list, buffer, theme);
        if self.matches.is_empty() {
            let why = match self.source {
                Source::Ready if self.entries.is_empty() => "  There is nothing here yet.",
                Source::Ready => "  Nothing matches.",
                _ => "  Loading…",
            };
            draw_lines([Line::styled(why, theme.muted)], list, buffer);
        }

        let beside = preview.y == query.y;
        let rule = Block::new().borders(if beside { Borders::LEFT } else { Borders::TOP });
        let rule = rule.border_style(theme.border).padding(Padding::left(1));
        let blank = Line::default();
        let rows = self.preview.blocks.iter().flat_map(|block| block.rows().iter().chain([&blank]));
        draw_lines(rows, rule.inner(preview), buffer);
        rule.render(preview, buffer);
        Some(self.query.view(query, buffer, theme))
    }
}
