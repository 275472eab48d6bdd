//! Drawing the timeline: the graph of checkpoints, the files that a rewind would change, and one
//! file's diff.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Timeline;
use crate::frontend::tui::diff::Marks;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    cells, cover, draw_lines, draw_list, frame, inside, spread, tabs,
};
use crate::frontend::tui::wrap::Rich;
use crate::history::reader::{self, Checkpoint, Doubt, Place};
use crate::protocol::RewindScope;
use crate::util::text;

const MAX_GAPS: usize = 3;

/// Where the parts of the timeline are on screen.
pub struct Areas {
    pub graph: Rect,
    preview: Rect,
    pub files: Rect,
    notes: Rect,
    pub diff: Rect,
}

impl Timeline {
    pub(super) fn areas(&self, area: Rect) -> Areas {
        let [graph, preview] = match area.width {
            110.. => {
                Layout::horizontal([Constraint::Percentage(38), Constraint::Fill(1)]).areas(area)
            }
            _ => {
                let height = cells(self.checkpoints.len()).min(area.height / 4).max(1) + 2;
                Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
            }
        };
        let room = inside(preview);
        let files = cells(self.files().len()).min((room.height / 4).max(1));
        let notes = cells(self.notes(room.width, &Theme::default()).len());
        let rows = [Constraint::Length(files), Constraint::Length(notes), Constraint::Fill(1)];
        let [files, notes, diff] = Layout::vertical(rows).areas(room);
        Areas { graph, preview, files, notes, diff }
    }

    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer, theme: &Theme) {
        let areas = self.areas(area);
        cover(frame("Timeline", !self.in_files, theme), areas.graph, buffer);
        let room = inside(areas.graph);
        let now = self.checkpoints.last().map_or(0, |last| last.time);
        let row = |index, pointer| {
            checkpoint_row(&self.checkpoints[index], pointer, now, room.width, theme)
        };
        let selected =
            if self.redo { self.checkpoints.len().saturating_sub(1) } else { self.selected };
        draw_list(self.checkpoints.len(), Some(selected), row, room, buffer, theme);

        let title = match &self.preview {
            Some(Ok(preview)) => format!("Go to {}", preview.description),
            _ => String::new(),
        };
        let title = text::ellipsize(&title, usize::from(areas.preview.width.saturating_sub(6)));
        let scopes = [
            (RewindScope::Both, "files and chat"),
            (RewindScope::Files, "files"),
            (RewindScope::Chat, "chat"),
        ];
        let scopes =
            tabs(scopes.map(|(scope, name)| (name.to_owned(), scope == self.scope)), theme);
        cover(
            frame(&title, self.in_files, theme).title_bottom(scopes.right_aligned()),
            areas.preview,
            buffer,
        );

        let row = |index: usize, pointer| {
            let (file, summary) = &self.files()[index];
            let tick =
                Span::styled(if self.is_ticked(file) { "[x] " } else { "[ ] " }, theme.accent);
            let doubt = match file.doubt {
                doubt if doubt.is_exempt() => "",
                _ if file.needs_confirmation() => "! ",
                Doubt::None => "",
                _ => "? ",
            };
            let doubt = Span::styled(doubt, theme.warning);
            summary.row(vec![pointer, tick, doubt], areas.files.width, theme)
        };
        draw_list(
            self.files().len(),
            Some(self.file).filter(|_| self.in_files),
            row,
            areas.files,
            buffer,
            theme,
        );
        draw_lines(self.notes(areas.notes.width, theme), areas.notes, buffer);
        if let Some(file) = &self.diff {
            file.view(areas.diff, buffer, Marks::None, theme);
        }
    }

    /// Returns the rows between the file list and the diff. They say what the rewind cannot
    /// restore, and name the selected file with any remark on it.
    fn notes(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let note = |text: &str, style| Rich::new(text, style).hang(Span::raw(""), width.into());
        let preview = match &self.preview {
            Some(Ok(preview)) => preview,
            Some(Err(why)) => return note(why, theme.muted),
            None => return Vec::new(),
        };
        let mut notes = Vec::new();
        for gap in preview.gaps.iter().take(MAX_GAPS) {
            notes.extend(note(&format!("Not covered: {gap}"), theme.warning));
        }
        if let Some(more @ 1..) = preview.gaps.len().checked_sub(MAX_GAPS) {
            notes.extend(note(
                &format!("and {more} more, which `belay rewind --dry-run` lists"),
                theme.warning,
            ));
        }
        let Some((file, summary)) = preview.files.get(self.file) else {
            return [note("No file would change.", theme.muted), notes].concat();
        };
        notes.push(Line::styled("─".repeat(width.into()), theme.border));
        let mut heading = Rich::new(&summary.name, Style::new().bold());
        if let Some(remark) = reader::remark(file) {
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

fn checkpoint_row(
    checkpoint: &Checkpoint,
    pointer: Span<'static>,
    now: i64,
    width: u16,
    theme: &Theme,
) -> Line<'static> {
    let in_use = checkpoint.depth == 0;
    let graph =
        Span::styled(checkpoint.graph() + " ", if in_use { theme.accent } else { theme.muted });
    let (label, facts) = match &checkpoint.place {
        Place::Now => (Span::styled("now", theme.accent.bold()), String::new()),
        Place::End => (Span::styled("the end of this branch", theme.muted.italic()), String::new()),
        Place::Prompt(prompt) => {
            let files = match checkpoint.files.len() {
                0 => String::new(),
                count => text::count(count, "file") + " · ",
            };
            let style = if in_use { Style::new() } else { theme.muted };
            (
                Span::styled(text::one_line(prompt, width.into()), style),
                files + &text::age(now - checkpoint.time),
            )
        }
    };
    spread(vec![pointer, graph], label, vec![Span::styled(facts, theme.muted)], width.into())
}
