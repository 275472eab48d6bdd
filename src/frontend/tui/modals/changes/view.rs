//! Drawing the changes modal. The list of files is beside the diff, or above it on a narrow screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Widget};

use super::comments::Comment;
use super::files::{Extent, File};
use super::{ChangesModal, Work};
use crate::frontend::tui::diff::Marks;
use crate::frontend::tui::markdown;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cells, cover, draw_lines, draw_list, frame, inside, tabs};
use crate::frontend::tui::wrap::Rich;
use crate::history::reader::{Changed, Staged};
use crate::protocol::{Findings, Priority};
use crate::util::text;

/// Where the parts of the changes modal are on screen.
pub struct Areas {
    pub list: Rect,
    file: Rect,
    pub diff: Rect,
    /// The area of the comment that is being written, or of the comments on the cursor's line.
    comment: Rect,
}

impl ChangesModal {
    pub(super) fn areas(&self, area: Rect) -> Areas {
        let [list, file] = match area.width {
            110.. if !self.split || area.width >= 180 => {
                Layout::horizontal([Constraint::Length(38), Constraint::Fill(1)]).areas(area)
            }
            _ => {
                let height = cells(self.files.len()).clamp(1, (area.height / 5).max(1)) + 2;
                Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
            }
        };
        let comment = match (&self.field, self.remarks.len()) {
            (Some(field), _) => field.height(),
            (None, 0) => 0,
            (None, rows) => cells(rows + 1).min(inside(file).height.saturating_sub(3)),
        };
        // On a tall screen, a comment comes straight after a short diff.
        let most = if comment == 0 { u16::MAX } else { cells(self.rows).saturating_add(comment) };
        let used = Rect { height: inside(file).height.min(most), ..inside(file) };
        let rows = [Constraint::Fill(1), Constraint::Length(comment)];
        let [diff, comment] = Layout::vertical(rows).areas(used);
        Areas { list, file, diff, comment }
    }

    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) -> Option<Position> {
        let areas = self.areas(area);
        self.draw_files(areas.list, buffer, theme);
        let file = self.file();
        let mut block = frame(file.map_or("", |file| &file.shown.summary.name), true, theme);
        if let Some(source) = file.and_then(|file| file.source.as_ref()) {
            block = block.title(Line::styled(format!(" renamed from {source} "), theme.muted));
        } else if let Some(doubt) = file.and_then(|file| file.shown.changed.doubt.as_ref()) {
            block = block.title(Line::styled(format!(" {doubt} "), theme.warning));
        }
        cover(block.title_bottom(self.scopes(areas.file, theme)), areas.file, buffer);
        let Some(file) = file else {
            let nothing = match self.extent {
                _ if self.loading.is_pending() => "Comparing…",
                Extent::Agent(_) => "No changes of the agent's are left to commit.",
                Extent::Git(_) => "No changes.",
            };
            let nothing = Rich::new(self.problem.as_deref().unwrap_or(nothing), theme.muted);
            draw_lines(nothing.hang("".into(), areas.diff.width.into()), areas.diff, buffer);
            return None;
        };
        let commented = |line: &_| !self.comments.on(file, line).is_empty();
        let label = |hunk| hunk_label(file, hunk, theme);
        file.shown.view(areas.diff, buffer, Marks::Lines(&commented, &label), theme);

        if let Some(field) = &self.field {
            return Some(field.view(areas.comment, buffer, theme));
        }
        let rule = Block::new().borders(Borders::TOP).border_style(theme.border);
        draw_lines(&self.remarks, rule.inner(areas.comment), buffer);
        rule.render(areas.comment, buffer);
        None
    }

    fn draw_files(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) {
        let state = |file: &File| file.staging.as_ref().and_then(|it| it.file());
        let staged = self.files.iter().filter_map(state).filter(|&it| it != Staged::No).count();
        let note = match (self.work, staged) {
            (Some(Work::Reviewing), _) => Line::styled(" reviewing… ", theme.accent),
            (_, 0) => Line::default(),
            _ => Line::styled(format!(" {staged} staged "), theme.success),
        };
        let title = format!("Changes {}", self.files.len());
        cover(frame(&title, false, theme).title(note.right_aligned()), area, buffer);

        let (area, can_stage) = (inside(area), self.files.iter().any(|it| it.staging.is_some()));
        let row = |index: usize, pointer| {
            let file = &self.files[index];
            let mut marker = vec![pointer];
            marker.extend(can_stage.then(|| match state(file) {
                Some(Staged::Wholly) => Span::styled("✓ ", theme.success),
                Some(Staged::Partly) => Span::styled("◐ ", theme.warning),
                Some(Staged::No) => Span::styled("○ ", theme.muted),
                None => Span::raw("  "),
            }));
            let count = self.comments.count_in(file);
            let count = (count > 0).then(|| Span::styled(format!(" ●{count}"), theme.warning));
            let width = area.width.saturating_sub(count.as_ref().map_or(0, |it| cells(it.width())));
            let (letter, Changed { before, after, caveat, .. }) =
                (marker.len(), &file.shown.changed);
            let mut row = file.shown.summary.row(marker, width, theme);
            if file.source.is_some() {
                row.spans[letter].content = "R ".into();
            } else if caveat.is_none() && before == after {
                row.spans[letter].content = "  ".into();
            }
            row.extend(count);
            row
        };
        draw_list(self.files.len(), Some(self.selected), row, area, buffer, theme);
    }

    /// The names of the extents, or only that of the one in view if they do not all fit.
    fn scopes(&self, area: Rect, theme: &Theme) -> Line<'static> {
        let all = tabs(self.extents().iter().map(|it| (it.name(), *it == self.extent)), theme);
        let fits = all.width() + 2 <= area.width.into();
        if fits { all } else { tabs([(self.extent.name(), true)], theme) }.right_aligned()
    }
}

fn hunk_label(file: &File, hunk: usize, theme: &Theme) -> Span<'static> {
    match file.staging.as_ref().and_then(|it| it.hunk(hunk)) {
        _ if file.shown.view.diff.hunks[hunk].edits().is_empty() => {
            Span::styled("  unchanged", theme.muted)
        }
        Some(Staged::Wholly) => Span::styled("  ✓ staged", theme.success.bold()),
        Some(Staged::Partly) => Span::styled("  ◐ partly staged", theme.warning.bold()),
        Some(Staged::No) | None => Span::default(),
    }
}

/// The rows of `comments`, wrapped to `width`.
pub fn remarks(comments: &[Comment], width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let rows = |comment: &Comment| {
        let mut rich = Rich::default();
        match *comment {
            Comment::Own(text) => rich.push(text, Style::new()),
            Comment::Found(finding, anchor) => {
                let style = match finding.priority {
                    Priority::High => theme.error,
                    Priority::Medium => theme.warning,
                    Priority::Low => theme.muted,
                };
                rich.push(&format!("{}: ", finding.priority.name()), style.bold());
                markdown::append(
                    &mut rich,
                    &text::strip_controls(&finding.text),
                    Style::new(),
                    theme,
                );
                if anchor.is_outdated {
                    rich.push(" (The line has changed since.)", theme.muted);
                }
            }
        }
        rich.hang(Span::styled("● ", theme.warning), width.into())
    };
    comments.iter().flat_map(rows).collect()
}

/// How a review has ended, for the status line, since the modal covers the chat.
pub fn outcome(Findings { items, dropped, left_out, .. }: &Findings) -> String {
    let mut parts = vec![text::count(items.len(), "finding")];
    parts.extend((*dropped > 0).then(|| format!("{dropped} dropped, as the line does not exist")));
    parts.extend(
        (!left_out.is_empty()).then(|| text::count(left_out.len(), "file") + " not reviewed"),
    );
    parts.join(" · ")
}
