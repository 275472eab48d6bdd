//! The Files pane, which shows the project as a tree. Only open folders are read and watched.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::widgets::{draw_lines, keep_in_view, spread, step};
use crate::history::reader::ChangeList;
use crate::project::Project;
use crate::protocol::ChangeKind;
use crate::util::text;

#[derive(Debug)]
struct Row {
    path: PathBuf,
    depth: usize,
    is_folder: bool,
}

/// The file tree, with marks for problems, git's status and the agent's changes.
#[derive(Debug, Default)]
pub struct FilesPane {
    rows: Vec<Row>,
    has_listed: bool,
    selected: usize,
    top: usize,
    /// The folders that are unfolded.
    pub open: BTreeSet<PathBuf>,
    /// The file that the agent has in hand.
    in_hand: Option<PathBuf>,
    /// Whether that file is to be selected as soon as it has a row.
    is_following: bool,
    /// The folders that are open only to show that file. They close when the agent moves on.
    opened_to_follow: BTreeSet<PathBuf>,
    /// How files differ from HEAD.
    pub status: BTreeMap<PathBuf, ChangeKind>,
    /// The files that the agent has changed.
    pub touched: ChangeList,
    /// The rows in view.
    lines: Vec<Line<'static>>,
    listing: Task<Vec<Row>>,
    comparing: Task<BTreeMap<PathBuf, ChangeKind>>,
}

impl FilesPane {
    pub fn is_listing(&self) -> bool {
        self.listing.is_pending()
    }

    pub fn is_comparing(&self) -> bool {
        self.comparing.is_pending()
    }

    /// Reads git's status again.
    pub fn compare(&mut self, cx: &mut Cx) {
        self.comparing = cx.run(|reader| Ok(reader.git_status().unwrap_or_default()));
    }

    /// Reads the open folders again.
    pub fn list(&mut self, cx: &mut Cx) {
        let open = self.open.clone();
        self.listing = cx.run(move |reader| {
            let (project, mut rows) = (reader.project(), Vec::new());
            let added = project.roots()[1..].iter().map(|root| (root.clone(), true));
            let top = project.children(project.root()).into_iter().chain(added).collect();
            add_rows(project, top, 0, &open, &mut rows);
            Ok(rows)
        });
    }

    /// Opens the folders down to the file in hand, and closes those that were opened for the last.
    fn open_to_file_in_hand(&mut self, cx: &mut Cx) {
        let Some(path) = &self.in_hand else { return };
        let is_inside =
            |folder: &&Path| folder.starts_with(cx.project.root()) && *folder != cx.project.root();
        let before = self.open.clone();
        self.open.retain(|folder| !self.opened_to_follow.contains(folder));
        let folders = path.ancestors().skip(1).take_while(is_inside).map(Path::to_owned);
        self.opened_to_follow = folders.filter(|folder| self.open.insert(folder.clone())).collect();
        if self.open != before {
            self.list(cx);
        }
    }

    /// While the tree `is_in_use`, it stays as the user has it.
    pub fn poll(&mut self, is_in_use: bool, cx: &mut Cx) {
        let in_hand = cx.status().in_hand.as_ref().map(|path| cx.project.cwd().join(path));
        let has_moved = std::mem::replace(&mut self.in_hand, in_hand) != self.in_hand;
        if is_in_use {
            (self.is_following, self.opened_to_follow) = Default::default();
        } else if has_moved {
            self.is_following = true;
            self.open_to_file_in_hand(cx);
        }
        if let Some(rows) = cx.receive(&mut self.listing) {
            let current = self.rows.get(self.selected).map(|row| &row.path);
            let same = rows.iter().position(|row| Some(&row.path) == current);
            self.selected = same.unwrap_or(step(self.selected, 0, rows.len()));
            (self.rows, self.has_listed) = (rows, true);
        }
        if self.is_following
            && let Some(index) =
                self.rows.iter().position(|row| Some(&row.path) == self.in_hand.as_ref())
        {
            (self.selected, self.is_following) = (index, false);
        }
        if let Some(status) = cx.receive(&mut self.comparing) {
            self.status = status;
        }
    }

    fn row(&self, row: &Row, width: u16, cx: &Cx) -> Line<'static> {
        let theme = &cx.theme;
        let name = text::file_name(&row.path.file_name().unwrap_or_default().to_string_lossy());
        let is_open = self.open.contains(&row.path);
        let (arrow, style) = match (row.is_folder, is_open) {
            (true, true) => ("▾ ", theme.accent),
            (true, false) => ("▸ ", theme.accent),
            (false, _) if self.in_hand.as_ref() == Some(&row.path) => ("  ", theme.accent.bold()),
            (false, _) => ("  ", Style::new()),
        };
        // A closed folder gets the marks of the files in it.
        let path = Some(row.path.as_path()).filter(|_| !is_open);
        let worst = within(&cx.problems, path).flatten().map(|problem| problem.severity).min();
        let touched =
            path.filter(|path| self.touched.has_within(path)).map(|_| ('●', theme.accent));
        let status = within(&self.status, path).next().and_then(|&kind| match row.is_folder {
            true => touched.is_none().then_some(('•', theme.warning)),
            false => Some((kind.letter(), theme.of_change(kind))),
        });
        let marks = [worst.map(|severity| theme.of_problem(severity)), touched, status];
        let marks = marks.into_iter().flatten();
        let marks = marks.map(|(sign, style)| Span::styled(format!(" {sign}"), style)).collect();
        let indent = "  ".repeat(row.depth.min(usize::from(width / 4)));
        let marker = vec![Span::styled(indent + arrow, theme.muted)];
        spread(marker, Span::styled(name, style), marks, width.into())
    }
}

/// Returns the values that `map` holds for `path` and for the files below it.
fn within<'a, T>(
    map: &'a BTreeMap<PathBuf, T>,
    path: Option<&'a Path>,
) -> impl Iterator<Item = &'a T> {
    let below = |path: &'a Path| {
        map.range(path.to_owned()..).take_while(move |(file, _)| file.starts_with(path))
    };
    path.into_iter().flat_map(below).map(|(_, value)| value)
}

/// Adds a row for each of `entries`, folders first. The rows of an open folder's content follow the
/// folder's own row.
fn add_rows(
    project: &Project,
    mut entries: Vec<(PathBuf, bool)>,
    depth: usize,
    open: &BTreeSet<PathBuf>,
    rows: &mut Vec<Row>,
) {
    entries.sort_by_key(|&(_, is_folder)| !is_folder);
    for (path, is_folder) in entries {
        let below = (is_folder && open.contains(&path)).then(|| project.children(&path));
        rows.push(Row { path, depth, is_folder });
        add_rows(project, below.unwrap_or_default(), depth + 1, open, rows);
    }
}

impl Pane for FilesPane {
    fn title(&self, _: &Cx) -> Option<String> {
        // The pane is shown even before the tree is read, so that the layout does not jump at
        // start-up.
        (!self.rows.is_empty() || !self.has_listed).then(|| "Files".to_owned())
    }

    fn scope(&self) -> Scope {
        Scope::Files
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        hints([
            (Submit, "open"),
            (Mention, "mention"),
            (EditExternally, "edit"),
            (FindFile, "find"),
        ])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(Row { path, depth, is_folder }) = self.rows.get(self.selected) else {
            return false;
        };
        match (command, is_folder, self.open.contains(path)) {
            (Command::Submit | Command::Left, true, true) => {
                self.open.retain(|open| !open.starts_with(path));
                self.list(cx);
            }
            (Command::Submit | Command::Right, true, false) => {
                self.open.insert(path.clone());
                self.list(cx);
            }
            (Command::Right, true, true) => self.move_by(1, cx),
            (Command::Left, ..) => {
                let parent = self.rows[..self.selected].iter().rposition(|row| row.depth < *depth);
                self.selected = parent.unwrap_or(self.selected);
            }
            (Command::Submit | Command::Right, false, _) => cx.intend(Intent::View(path.clone())),
            (Command::EditExternally, false, _) => cx.open_in_editor(path, None),
            (Command::Mention, ..) => cx.intend(Intent::Mention(path.clone(), None)),
            (Command::Copy, ..) => cx.intend(Intent::Copy(cx.project.display(path))),
            _ => return false,
        }
        true
    }

    fn move_by(&mut self, by: isize, _: &mut Cx) {
        self.selected = step(self.selected, by, self.rows.len());
    }

    fn click(&mut self, row: usize, _: Rect, cx: &mut Cx) {
        if self.top + row < self.rows.len() {
            self.selected = self.top + row;
            self.command(Command::Submit, cx);
        }
    }

    fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        self.top = keep_in_view(self.top, self.selected, self.rows.len(), area.height);
        let rows = self.rows.iter().skip(self.top).take(area.height.into());
        self.lines = rows.map(|row| self.row(row, area.width, cx)).collect();
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, cx: &Cx) {
        let theme = &cx.theme;
        if let Some(row) =
            area.rows().nth(self.selected.saturating_sub(self.top)).filter(|_| focused)
        {
            buffer.set_style(row, theme.selection);
        }
        draw_lines(&self.lines, area, buffer);
    }
}
