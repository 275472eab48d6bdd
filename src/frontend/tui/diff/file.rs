//! A changed file, as a row in a list and as a diff.

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{DiffView, Marks};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{self, short_path, spread};
use crate::history::reader::{Changed, Content};
use crate::project::Project;
use crate::project::diff::{Diff, Stat};
use crate::protocol::ChangeKind;

/// A changed file with its diff computed, ready to draw.
#[derive(Debug)]
pub struct FileView {
    pub changed: Changed,
    pub summary: FileSummary,
    pub view: DiffView,
}

/// A file in a list of changes.
#[derive(Debug, Clone)]
pub struct FileSummary {
    /// The path to show, which is safe to print.
    pub name: String,
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// The numbers of added and removed lines, or `None` for a binary file.
    pub stat: Option<Stat>,
}

impl FileView {
    /// Computes the diff, which can be slow, so call this off the UI thread.
    pub fn new(changed: Changed, project: &Project) -> Self {
        let name = project.printable(&changed.path);
        let diff = Diff::new(changed.before.as_deref(), changed.after.as_deref());
        let stat = diff.as_ref().map(Diff::stat);
        let view = DiffView::new(&name, diff.unwrap_or_default());
        Self {
            summary: FileSummary { name, path: changed.path.clone(), kind: changed.kind, stat },
            changed,
            view,
        }
    }

    /// Shows all of `content` as unchanged lines.
    pub fn whole(path: PathBuf, content: &Content, project: &Project) -> Self {
        let mut changed = Changed::new(path, content, content);
        match content {
            Content::Absent => changed.caveat = Some("the file was not there".to_owned()),
            Content::File { .. } => changed.caveat = None,
            _ => {}
        }
        let mut file = Self::new(changed, project);
        file.view.diff.include_all_lines();
        file
    }

    /// Draws the diff, or the reason why there are no lines to show.
    pub fn view(&self, area: Rect, buffer: &mut Buffer, marks: Marks, theme: &Theme) {
        if !self.view.diff.hunks.is_empty() {
            return self.view.view(area, buffer, marks, theme);
        }
        let plain = if self.summary.stat.is_none() { "a binary file" } else { "no line differs" };
        let why = self.changed.caveat.as_deref().unwrap_or(plain);
        Span::styled(format!("No lines to show: {why}."), theme.muted).render(area, buffer);
    }
}

impl FileSummary {
    /// Renders the file's row in a list: `marker`, the kind of change, the name and the counts.
    pub fn row(&self, mut marker: Vec<Span<'static>>, width: u16, theme: &Theme) -> Line<'static> {
        let style = theme.of_change(self.kind);
        marker.push(Span::styled(format!("{} ", self.kind.letter()), style));
        let stat = self
            .stat
            .map_or(vec![Span::styled("binary", theme.muted)], |stat| widgets::stat(stat, theme));
        let taken: usize = marker.iter().chain(&stat).map(Span::width).sum();
        let name = short_path(&self.name, usize::from(width).saturating_sub(taken + 1));
        spread(marker, name.into(), stat, width.into())
    }
}
