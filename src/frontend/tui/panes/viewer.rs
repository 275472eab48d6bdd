//! The viewer pane, which shows one file with syntax colours. The user can search the file, see which
//! step wrote each line, and select lines to copy or to mention to the agent.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pane;
use super::blame::BlameColumn;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::fuzzy::{Needle, Seek};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::read_text;
use crate::frontend::tui::syntax::{Highlights, style_at};
use crate::frontend::tui::widgets::{draw_lines, keep_in_view, short_path, step};
use crate::frontend::tui::wrap::{self, Break, Rich};
use crate::protocol::Viewing;
use crate::util::text;

/// How many bytes of a line are shown.
const MAX_LINE: usize = 4 << 10;
/// Lines after this many stay plain, as colouring a line takes parsing all the lines before it.
const MAX_COLOURED: usize = 20_000;

/// The file viewer. It is closed while it has no path.
#[derive(Debug, Default)]
pub struct Viewer {
    path: Option<PathBuf>,
    name: String,
    lines: Vec<String>,
    /// Why there are no lines.
    error: Option<String>,
    highlights: Highlights,
    loading: Task<Vec<String>>,
    cursor: usize,
    /// The line at which the selection began. The cursor is at the selection's other end.
    mark: Option<usize>,
    top: usize,
    needle: Option<Needle>,
    /// `None` unless the user has asked for it.
    blame: Option<BlameColumn>,
    /// The rows in view, each with the index of its line.
    rows: Vec<(usize, Line<'static>)>,
}

impl Viewer {
    /// Opens the file at a `line`, counted from 1.
    pub fn open(path: PathBuf, line: usize, cx: &mut Cx) -> Self {
        let name = cx.project.printable(&path);
        let cursor = line.saturating_sub(1);
        // The layout moves a top that is too low up only as far as it must.
        let mut viewer = Self { path: Some(path), name, cursor, top: cursor, ..Self::default() };
        viewer.reload(cx);
        viewer
    }

    pub fn reload(&mut self, cx: &mut Cx) {
        let Some(path) = self.path.clone() else { return };
        self.loading = cx.run(move |reader| -> Result<_> {
            let text = read_text(&reader.project().resolve(path)?)?;
            Ok(text.lines().map(String::from).collect())
        });
    }

    pub fn poll(&mut self, cx: &mut Cx) {
        self.blame.iter_mut().for_each(|blame| blame.poll(cx));
        match self.loading.take() {
            Some(Ok(lines)) if lines == self.lines => self.error = None,
            Some(Ok(lines)) => {
                self.relocate_selection(&lines);
                (self.lines, self.error) = (lines, None);
                self.highlights = Highlights::new(&self.name);
                self.blame =
                    self.blame.as_ref().and(self.path.as_ref()).map(|it| BlameColumn::of(it, cx));
            }
            Some(Err(error)) => {
                let cause = text::strip_controls(&error.root_cause().to_string());
                (self.lines, self.error) =
                    (Vec::new(), Some(format!("Cannot show this: {cause}.")));
            }
            None => return,
        }
        self.move_by(0, cx);
        self.mark.take_if(|mark| *mark >= self.lines.len());
    }

    /// Moves the selection to the nearest copy of its text in the `new` lines, or clears the
    /// selection if the text is gone.
    fn relocate_selection(&mut self, new: &[String]) {
        let Some(mark) = self.mark else { return };
        let (first, last) = (mark.min(self.cursor), mark.max(self.cursor));
        let selected = &self.lines[first..=last];
        let places =
            new.windows(selected.len()).enumerate().filter(|(_, lines)| *lines == selected);
        match places.map(|(start, _)| start).min_by_key(|start| start.abs_diff(first)) {
            Some(start) => {
                (self.mark, self.cursor) = (Some(start + mark - first), start + self.cursor - first)
            }
            None => self.mark = None,
        }
    }

    /// Selects and copies the lines between two rows of the screen.
    pub fn select_rows(&mut self, from: usize, to: usize, cx: &mut Cx) {
        let line = |row: usize| Some(self.rows.get(row).or(self.rows.last())?.0);
        if let Some((from, to)) = line(from).zip(line(to)) {
            (self.mark, self.cursor) = (Some(from), to);
            self.command(Command::Copy, cx);
        }
    }

    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.parent()?.to_owned())
    }

    /// Returns the open file's path and selection for the agent, or `None` if no lines are shown.
    pub fn viewing(&self) -> Option<Viewing> {
        let path = self.path.clone().filter(|_| !self.lines.is_empty())?;
        Some(Viewing { path, selection: self.selection() })
    }

    /// The selected lines, counted from 1.
    fn selection(&self) -> Option<RangeInclusive<usize>> {
        self.mark.map(|mark| mark.min(self.cursor) + 1..=mark.max(self.cursor) + 1)
    }

    pub fn find(&mut self, phrase: &str, seek: Seek, cx: &mut Cx) {
        self.needle = Needle::new(phrase);
        self.seek(seek, cx);
    }

    fn seek(&mut self, seek: Seek, cx: &mut Cx) {
        let (count, Some(needle)) = (self.lines.len(), &self.needle) else { return };
        let index = |distance| match seek {
            Seek::Nearest => (self.cursor + distance) % count,
            Seek::Down => (self.cursor + distance + 1) % count,
            Seek::Up => (self.cursor + count - distance - 1) % count,
        };
        match (0..count).map(index).find(|&index| needle.is_in(&self.lines[index])) {
            Some(index) => self.cursor = index,
            None => cx.say("Not found"),
        }
    }

    fn rows_of(&self, index: usize, width: u16, cx: &Cx) -> Vec<Line<'static>> {
        let theme = &cx.theme;
        let digits = self.lines.len().to_string().len();
        let whole = &self.lines[index];
        let line = printable(whole) + if whole.len() > MAX_LINE { "…" } else { "" };
        let is_selected = self.selection().is_some_and(|lines| lines.contains(&(index + 1)));
        let (sign, number_style) = match (index == self.cursor, is_selected) {
            (true, _) => ('▸', theme.accent.bold()),
            (_, true) => ('┃', theme.accent),
            _ => (' ', theme.muted),
        };
        let style = |offset| style_at(self.highlights.line(index), offset, theme);
        let blamed = if self.blame.is_some() { BlameColumn::width(width) } else { 0 };
        let room = usize::from(width).saturating_sub(blamed + digits + 2).max(1);
        let row = |bytes: std::ops::Range<usize>| {
            let number = if bytes.start == 0 { (index + 1).to_string() } else { String::new() };
            let step = self.blame.as_ref().map(|it| it.cell(index, bytes.start == 0, width, theme));
            let mut row = Line::from(wrap::styled(&line, bytes, style));
            self.needle.iter().for_each(|needle| needle.mark(&mut row, theme.found));
            row.spans.insert(0, Span::styled(format!("{number:>digits$}{sign} "), number_style));
            row.spans.splice(..0, step);
            row.style(if is_selected { theme.selection } else { Style::new() })
        };
        let problems = self.path.iter().filter_map(|path| cx.problems.get(path)).flatten();
        let remarks = problems.filter(|problem| problem.line == index + 1).flat_map(|problem| {
            let (sign, style) = theme.of_problem(problem.severity);
            let marker = Span::styled(format!("{:digits$}{sign} ", ""), style);
            Rich::new(&problem.message, style).hang(marker, width.into())
        });
        let blame = self.blame.iter().filter(|_| index == self.cursor);
        let remarks = remarks.chain(blame.flat_map(|blame| blame.remark(index, width, theme)));
        wrap::rows(&line, room, Break::Anywhere).into_iter().map(row).chain(remarks).collect()
    }
}

fn printable(line: &str) -> String {
    text::reveal(text::head(line, MAX_LINE)).into_owned()
}

impl Pane for Viewer {
    fn title(&self, _: &Cx) -> Option<String> {
        let lines = self.selection().map(|lines| format!(":{}-{}", lines.start(), lines.end()));
        self.path.as_ref().map(|_| short_path(&self.name, 32) + &lines.unwrap_or_default())
    }

    fn scope(&self) -> Scope {
        Scope::Viewer
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        let select = if self.mark.is_some() { "unselect" } else { "select" };
        let mut all = match self.blame {
            Some(_) => hints([(GoToStep, "go to that step"), (Blame, "hide blame")]),
            None => Vec::new(),
        };
        all.extend(hints([
            (Select, select),
            (Mention, "mention"),
            (Search, "find"),
            (Hide, "close"),
            (EditExternally, "edit"),
            (Copy, "copy"),
        ]));
        if self.blame.is_none() {
            all.insert(4, (Blame, "blame".to_owned()));
        }
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(path) = &self.path else { return false };
        match command {
            Command::Select if !self.lines.is_empty() => {
                self.mark = self.mark.xor(Some(self.cursor))
            }
            Command::Mention => cx.intend(Intent::Mention(path.clone(), self.selection())),
            Command::EditExternally => cx.open_in_editor(path, Some(self.cursor + 1)),
            Command::Blame => self.blame = self.blame.is_none().then(|| BlameColumn::of(path, cx)),
            Command::GoToStep => match self.blame.as_ref().map(|blame| blame.step(self.cursor)) {
                Some(Some(step)) => cx.intend(Intent::GoToStep(step.clone())),
                Some(None) => cx.say("No agent wrote this line"),
                None => self.blame = Some(BlameColumn::of(path, cx)),
            },
            Command::NextMatch => self.seek(Seek::Down, cx),
            Command::PreviousMatch => self.seek(Seek::Up, cx),
            Command::Copy => {
                let other = self.mark.unwrap_or(self.cursor);
                let lines = self.lines.get(other.min(self.cursor)..=other.max(self.cursor));
                cx.intend(Intent::Copy(lines.unwrap_or_default().join("\n")));
            }
            _ => return false,
        }
        true
    }

    fn move_by(&mut self, by: isize, _: &mut Cx) {
        self.cursor = step(self.cursor, by, self.lines.len());
    }

    fn click(&mut self, row: usize, _: Rect, _: &mut Cx) {
        self.cursor = self.rows.get(row).map_or(self.cursor, |&(index, _)| index);
    }

    fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let (height, count) = (usize::from(area.height), self.lines.len());
        let wanted = self.lines.iter().take(MAX_COLOURED.min(self.cursor + 2 * height));
        self.highlights.advance(wanted.map(|line| text::head(line, MAX_LINE)), cx);

        let rows_of = |index| self.rows_of(index, area.width, cx);
        // Wrapped lines above the cursor must not push it out of view.
        let (top, mut used) = (keep_in_view(self.top, self.cursor, usize::MAX, area.height), 0);
        let top = top.min(count.saturating_sub(1));
        let fitting = (top..count.min(self.cursor + 1)).rev().take_while(|&index| {
            used += rows_of(index).len();
            used <= height
        });
        let top = fitting.last().unwrap_or(self.cursor);
        let rows =
            (top..count).flat_map(|index| rows_of(index).into_iter().map(move |row| (index, row)));
        (self.rows, self.top) = (rows.take(height).collect(), top);
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, cx: &Cx) {
        let theme = &cx.theme;
        match &self.error {
            Some(error) => {
                let rows = Rich::new(error, theme.warning).hang("".into(), area.width.into());
                draw_lines(rows, area, buffer)
            }
            None => draw_lines(self.rows.iter().map(|(_, row)| row), area, buffer),
        }
    }
}
