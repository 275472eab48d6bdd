//! The attempts of a race as they are drawn: side by side while they run, and as a table afterwards.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::chrome::spinner;
use super::theme::Theme;
use super::widgets::{cells, draw_lines, frame, inside, spread, stat};
use super::wrap;
use crate::project::diff::Stat;
use crate::protocol::{Attempt, Stage, Verdict};
use crate::util::{dollars, text};

/// The least width of an attempt's column. With less, each attempt gets one row.
const COLUMN: u16 = 25;
/// The height of a column, with its frame.
const HEIGHT: u16 = 8;

/// The rows that the progress of `count` attempts takes of `room`.
pub fn height(count: usize, room: Rect) -> u16 {
    match cells(count) {
        0 => 0,
        count if room.width / count >= COLUMN && room.height >= HEIGHT + 4 => HEIGHT,
        count => Some(count + 2).filter(|&rows| room.height >= rows + 3).unwrap_or(0),
    }
}

/// Draws the progress of `attempts` in `area`, which has the [`height`] for them.
pub fn draw_progress(attempts: &[Attempt], area: Rect, buffer: &mut Buffer, theme: &Theme) {
    if area.is_empty() {
        return;
    }
    if area.height < HEIGHT || area.width / cells(attempts.len()) < COLUMN {
        frame("Race", false, theme).render(area, buffer);
        let rows = table(&Vec::from_iter(attempts), theme).into_iter().map(Line::from);
        return draw_lines(rows, inside(area), buffer);
    }
    let columns = Layout::horizontal(attempts.iter().map(|_| Constraint::Fill(1))).split(area);
    for (attempt, &column) in attempts.iter().zip(columns.iter()) {
        let width = usize::from(inside(column).width);
        frame(&text::one_line(&attempt.name(), width - 1), false, theme).render(column, buffer);
        let muted = |text: &str| Span::styled(text::one_line(text, width), theme.muted);
        let heading =
            spread(Vec::new(), standing(attempt, theme), vec![muted(&time(attempt))], width);
        let files = spread(size(attempt, theme), "".into(), vec![muted(&cost(attempt))], width);
        let why = Some(&attempt.remark).filter(|it| {
            attempt.stage.has_ended() && !it.is_empty() && attempt.check != Verdict::Failed
        });
        let detail = match why {
            Some(why) => wrap::Rich::new(why, theme.muted).hang(Span::raw(""), width),
            None => attempt.recent.iter().map(|line| muted(line).into()).collect(),
        };
        draw_lines([heading, files].into_iter().chain(detail), inside(column), buffer);
    }
}

/// A row for each attempt, with aligned columns: name, check, size, time and cost.
pub fn table(attempts: &[&Attempt], theme: &Theme) -> Vec<Vec<Span<'static>>> {
    let cells = |attempt: &&Attempt| {
        let mark = if attempt.changed_tests { ", changed tests" } else { "" };
        [
            vec![Span::raw(text::one_line(&attempt.name(), 24))],
            vec![standing(attempt, theme), Span::styled(mark, theme.warning)],
            size(attempt, theme),
            vec![Span::styled(time(attempt), theme.muted)],
            vec![Span::styled(cost(attempt), theme.muted)],
        ]
    };
    let rows = Vec::from_iter(attempts.iter().map(cells));
    let width = |cell: &[Span]| cell.iter().map(Span::width).sum::<usize>();
    let widths: [usize; 5] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let pad = |(mut cell, room): (Vec<Span<'static>>, usize)| {
        cell.push(Span::raw(" ".repeat(room - width(&cell) + 2)));
        cell
    };
    rows.into_iter().map(|row| row.into_iter().zip(widths).flat_map(pad).collect()).collect()
}

/// How the attempt stands, after a sign that does not depend on colour.
pub fn standing(attempt: &Attempt, theme: &Theme) -> Span<'static> {
    let (sign, style) = match (attempt.stage, attempt.check) {
        (Stage::Waiting, _) => ('!', theme.warning.bold()),
        (stage, _) if !stage.has_ended() => (spinner(attempt.time), theme.accent),
        (Stage::Finished, Verdict::Passed) => ('✓', theme.success),
        (Stage::Finished, Verdict::None) | (Stage::Stopped, _) => ('○', Style::new()),
        _ => ('✗', theme.error),
    };
    Span::styled(format!("{sign} {}", attempt.standing()), style)
}

fn size(attempt: &Attempt, theme: &Theme) -> Vec<Span<'static>> {
    let files = if attempt.files.is_empty() {
        "no change".to_owned()
    } else {
        text::count(attempt.files.len(), "file")
    };
    [vec![Span::raw(files)], stat(Stat { added: attempt.added, removed: attempt.removed }, theme)]
        .concat()
}

fn time(attempt: &Attempt) -> String {
    text::duration(attempt.time.as_secs().cast_signed())
}

fn cost(attempt: &Attempt) -> String {
    attempt.cost.map_or("$?".to_owned(), |cost| dollars(Some(cost)))
}
