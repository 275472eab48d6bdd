//! Small pieces of drawing that panes and modals share.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::theme::Theme;
use crate::project::diff::Stat;
use crate::util::text;

/// A rounded box. Focus shows in the weight of its title as well as in colour.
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

/// The room inside a [`frame`], a cell away from its sides.
pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(2, 1))
}

/// Draws a box over whatever is there.
pub fn cover(block: Block, area: Rect, buffer: &mut Buffer) {
    Clear.render(area, buffer);
    block.render(area, buffer);
}

pub fn draw_lines<'a, L>(lines: impl IntoIterator<Item = L>, area: Rect, buffer: &mut Buffer)
where
    L: std::borrow::Borrow<Line<'a>>,
{
    for (row, line) in area.rows().zip(lines) {
        line.borrow().render(row, buffer);
    }
}

/// One row with `right` at its far end. `text` is cut if all will not fit.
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

pub fn stat(stat: Stat, theme: &Theme) -> Vec<Span<'static>> {
    let part = |count, sign, style: Style| {
        (count > 0).then(|| Span::styled(format!(" {sign}{count}"), style))
    };
    part(stat.added, '+', theme.success)
        .into_iter()
        .chain(part(stat.removed, '−', theme.error))
        .collect()
}

/// A path that loses its folders, not its name, when it must be cut.
pub fn short_path(path: &str, width: usize) -> String {
    let tails = path.match_indices('/').map(|(slash, _)| format!("…{}", path.split_at(slash).1));
    let mut forms = std::iter::once(path.to_owned()).chain(tails).peekable();
    std::iter::from_fn(|| forms.next().map(|form| (forms.peek().is_none(), form)))
        .find(|(last, form)| *last || super::wrap::cells(form) <= width)
        .map_or_else(String::new, |(_, form)| form)
}

/// The first row to draw so that `selected` is in view, near the middle.
pub fn first_visible(selected: usize, count: usize, height: u16) -> usize {
    selected.saturating_sub(usize::from(height) / 2).min(count.saturating_sub(height.into()))
}

/// The first row to draw: `top` if `selected` is in view from there, else the nearest that shows it.
pub fn keep_in_view(top: usize, selected: usize, count: usize, height: u16) -> usize {
    let height = usize::from(height).max(1);
    let margin = (height / 4).min(3);
    let top = top.min(selected.saturating_sub(margin));
    top.max((selected + margin + 1).saturating_sub(height)).min(count.saturating_sub(height))
}

/// `index` moved by `by`, within `count` items.
pub fn step(index: usize, by: isize, count: usize) -> usize {
    index.saturating_add_signed(by).min(count.saturating_sub(1))
}

pub fn cells(rows: usize) -> u16 {
    rows.try_into().unwrap_or(u16::MAX)
}

/// Draws the rows around the selected one. `row` is handed the pointer, or a blank, to begin with.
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

/// The row that [`draw_list`] put at this position.
pub fn row_at(at: Position, count: usize, selected: usize, area: Rect) -> Option<usize> {
    let row = area.contains(at).then(|| usize::from(at.y - area.y))?;
    Some(first_visible(selected, count, area.height) + row).filter(|&index| index < count)
}

/// Names side by side for a frame's edge, the one in force in brackets.
pub fn tabs(names: impl IntoIterator<Item = (String, bool)>, theme: &Theme) -> Line<'static> {
    let tab = |(name, chosen)| match chosen {
        true => Span::styled(format!(" [{name}] "), theme.accent.bold()),
        false => Span::styled(format!(" {name} "), theme.muted),
    };
    names.into_iter().map(tab).collect()
}
