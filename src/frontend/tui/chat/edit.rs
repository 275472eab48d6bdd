//! The diff of one file, under the call that changed it.

use ratatui::text::{Line, Span};

use super::place::Place;
use super::row::{Row, Target};
use crate::frontend::tui::diff::{DiffView, FileSummary};
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::fuzzy::Needle;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::cells;
use crate::project::diff::{Diff, Stat};
use crate::protocol::{ChangeKind, FileDiff};
use crate::util::text;

/// A diff of at most this many lines is shown whole.
const SHORT: usize = 20;
/// How many lines of a longer diff show in brief.
const PREVIEW: usize = 10;

#[derive(Debug)]
pub struct Edit {
    diff: FileDiff,
    /// This is made when the diff first comes into view, as most of a long chat never does.
    view: Option<Box<DiffView>>,
}

impl Edit {
    pub fn new(diff: FileDiff) -> Self {
        Self { diff, view: None }
    }

    pub fn path(&self) -> &str {
        &self.diff.path
    }

    pub fn stat(&self) -> Stat {
        Stat { added: self.diff.added, removed: self.diff.removed }
    }

    pub fn unified(&self) -> String {
        text::strip_controls(&format!("--- a/{0}\n+++ b/{0}\n{1}", self.diff.path, self.diff.hunks))
    }

    pub fn has(&self, needle: &Needle) -> bool {
        needle.is_in(&self.diff.path) || needle.is_in(&self.diff.hunks)
    }

    pub fn is_long(&self) -> bool {
        self.brief_lines() < self.lines()
    }

    /// The number of lines that there are to show.
    fn lines(&self) -> usize {
        self.diff.hunks.lines().filter(|line| !line.starts_with('@')).count()
    }

    /// What a deleted file held is of little interest, so none of it shows in brief.
    fn brief_lines(&self) -> usize {
        match self.lines() {
            _ if self.diff.kind == ChangeKind::Deleted => 0,
            all @ ..=SHORT => all,
            _ => PREVIEW,
        }
    }

    pub fn receive_colours(&mut self, cx: &mut Cx) -> bool {
        self.view.as_mut().is_some_and(|view| view.highlight(cx))
    }

    /// The row that names the file.
    pub fn heading(&self, width: usize, theme: &Theme) -> Row {
        let FileDiff { path, kind, .. } = &self.diff;
        let remark = if self.diff.hunks.is_empty() { " (no lines to show)" } else { "" };
        let (name, stat) = (text::file_name(path) + remark, Some(self.stat()));
        let summary = FileSummary { name, path: path.into(), kind: *kind, stat };
        summary.row(vec![Span::raw("  ")], cells(width), theme).into()
    }

    pub fn rows(&mut self, is_full: bool, width: usize, cx: &mut Cx) -> Vec<Row> {
        let (all, path) = (self.lines(), &self.diff.path);
        let shown = if is_full { all } else { self.brief_lines() };
        let new = || DiffView::new(path, Diff::from_unified(&self.diff.hunks)).into();
        let lines = self.view.get_or_insert_with(new).first_lines(
            shown,
            cells(width.saturating_sub(2)),
            cx,
        );
        let row = |(line, number): (Line<'static>, usize)| {
            let target = Target::Place(Place { path: path.clone(), line: number });
            Row { line, target }.behind("  ".into())
        };
        let mut rows = Vec::from_iter(lines.into_iter().map(row));
        let more = all - shown + self.diff.more_lines;
        if more > 0 && shown > 0 {
            let elsewhere = if is_full { ", in /diff" } else { "" };
            let note = format!("  … {}{elsewhere}", text::count(more, "more line"));
            rows.push(Line::styled(note, cx.theme.muted).into());
        }
        rows
    }
}
