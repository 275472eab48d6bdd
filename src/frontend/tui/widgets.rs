//! Small pieces of drawing that panes and modals share.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::theme::Theme;
use crate::project::diff::Stat;
use crate::util::text;

/// Returns a rounded box. Focus shows in a bold title as well as in colour.
pub fn frame<'a>(title: &str, focused: bool, theme: &Theme) -> Block<'a> {
    let (border, heading) =
        if focused { (theme.accent, theme.accent.bold()) } else { (theme.border, theme.muted) };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
    if title.is_empty() {
        return block;
    }
    block.title(Line::from(vec![
        Span::styled("─", border),
        Span::styled(format!(" {title} "), heading),
    ]))
}

/// Returns the area inside a [`frame`], with one cell of padding on the left and the right.
pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(2, 1))
}

/// Clears `area`, and draws `block` there.
pub fn cover(block: Block, area: Rect, buffer: &mut Buffer) {
    Clear.render(area, buffer);
    block.render(area, buffer);
}

/// Draws one line on each row of `area`, and drops the lines that do not fit.
pub fn draw_lines<'a, L>(lines: impl IntoIterator<Item = L>, area: Rect, buffer: &mut Buffer)
where
    L: std::borrow::Borrow<Line<'a>>,
{
    for (row, line) in area.rows().zip(lines) {
        line.borrow().render(row, buffer);
    }
}

/// Returns a row of `marker` and `text`, with `right` aligned to its far end. `text` is shortened
/// if the row would be too wide.
pub fn spread(
    marker: Vec<Span<'static>>,
    text: Span<'_>,
    right: Vec<Span<'static>>,
    width: usize,
) -> Line<'static> {
    let taken = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    let room = width.saturating_sub(taken(&marker) + taken(&right));
    let cut = text::ellipsize(&text.content, room.saturating_sub(usize::from(!right.is_empty())));
    let text = Span::styled(cut.into_owned(), text.style);
    let gap = Span::raw(" ".repeat(room.saturating_sub(text.width())));
    marker.into_iter().chain([text, gap]).chain(right).collect()
}

/// Renders the numbers of added and removed lines, as in `+3 −1`. A zero is left out.
pub fn stat(stat: Stat, theme: &Theme) -> Vec<Span<'static>> {
    let part = |count, sign, style: Style| {
        (count > 0).then(|| Span::styled(format!(" {sign}{count}"), style))
    };
    part(stat.added, '+', theme.success)
        .into_iter()
        .chain(part(stat.removed, '−', theme.error))
        .collect()
}

/// Shortens a path to `width` by dropping its leading folders, as in `…/tui/mod.rs`. The file's
/// name is always kept, even if it is too wide.
pub fn short_path(path: &str, width: usize) -> String {
    let tails = path.match_indices('/').map(|(slash, _)| format!("…{}", path.split_at(slash).1));
    let mut forms = std::iter::once(path.to_owned()).chain(tails).peekable();
    std::iter::from_fn(|| forms.next().map(|form| (forms.peek().is_none(), form)))
        .find(|(last, form)| *last || super::wrap::cells(form) <= width)
        .map_or_else(String::new, |(_, form)| form)
}

/// Returns the first row to draw so that `selected` is near the middle of the view.
pub fn first_visible(selected: usize, count: usize, height: u16) -> usize {
    selected.saturating_sub(usize::from(height) / 2).min(count.saturating_sub(height.into()))
}

/// Returns the first row to draw: the nearest to `top` that shows `selected` with a few rows around
/// it.
pub fn keep_in_view(top: usize, selected: usize, count: usize, height: u16) -> usize {
    let height = usize::from(height).max(1);
    let margin = (height / 4).min(3);
    let top = top.min(selected.saturating_sub(margin));
    top.max((selected + margin + 1).saturating_sub(height)).min(count.saturating_sub(height))
}

/// Returns `index` moved by `by`, clamped to a list of `count` items.
pub fn step(index: usize, by: isize, count: usize) -> usize {
    index.saturating_add_signed(by).min(count.saturating_sub(1))
}

/// Converts a count to a size on screen, saturating at `u16::MAX`.
pub fn cells(rows: usize) -> u16 {
    rows.try_into().unwrap_or(u16::MAX)
}

/// Draws the rows of a list around the selected one. `row` gets an index and the span to start
/// with, which is a pointer on the selected row and a blank on the others.
pub fn draw_list(
    count: usize,
    selected: Option<usize>,
    row: impl Fn(usize, Span<'static>) -> Line<'static>,
    area: Rect,
    buffer: &mut Buffer,
    theme: &Theme,
) {
    let first = first_visible(selected.unwrap_or(0), count, area.height);
    let rows = (first..count).map(|index| match selected == Some(index) {
        true => row(index, Span::styled("▸ ", theme.accent)).style(theme.selection),
        false => row(index, Span::raw("  ")),
    });
    draw_lines(rows, area, buffer);
}

/// Returns the index of the item that [`draw_list`] drew at this position.
pub fn row_at(at: Position, count: usize, selected: usize, area: Rect) -> Option<usize> {
    let row = area.contains(at).then(|| usize::from(at.y - area.y))?;
    Some(first_visible(selected, count, area.height) + row).filter(|&index| index < count)
}

/// Renders names side by side for a frame's edge, with the chosen one in brackets.
pub fn tabs(names: impl IntoIterator<Item = (String, bool)>, theme: &Theme) -> Line<'static> {
    let tab = |(name, chosen)| match chosen {
        true => Span::styled(format!(" [{name}] "), theme.accent.bold()),
        false => Span::styled(format!(" {name} "), theme.muted),
    };
    names.into_iter().map(tab).collect()
}
