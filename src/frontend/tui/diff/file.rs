//! A changed file, compared and ready to show.

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{DiffView, Marks};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{self, short_path, spread};
use crate::history::rewind::Changed;
use crate::project::Project;
use crate::project::diff::{Diff, Stat};
use crate::protocol::ChangeKind;
use crate::util::text;

#[derive(Debug)]
pub struct FileView {
    pub changed: Changed,
    pub summary: FileSummary,
    pub view: DiffView,
}

/// A file in a list of changes.
#[derive(Debug, Clone)]
pub struct FileSummary {
    /// Safe to print.
    pub name: String,
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// `None` for a binary file.
    pub stat: Option<Stat>,
}

impl FileView {
    /// This compares, so it belongs in a job.
    pub fn new(changed: Changed, project: &Project) -> Self {
        let name = text::file_name(&project.display(&changed.path));
        let diff = Diff::new(changed.before.as_deref(), changed.after.as_deref());
        let stat = diff.as_ref().map(Diff::stat);
        let view = DiffView::new(&name, diff.unwrap_or_default());
        Self {
            summary: FileSummary { name, path: changed.path.clone(), kind: changed.kind, stat },
            changed,
            view,
        }
    }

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
