//! Drawing a landing: the attempts, the files, and each offer's version of the selected file.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::ticks::{Rivals, Version, tick_box};
use crate::frontend::tui::diff::Marks;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::race;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    cells, cover, draw_lines, draw_list, first_visible, frame, inside, short_path, spread, stat,
};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Attempt, Landing};
use crate::util::text;

/// The least width at which a version is shown beside another.
const COLUMN: u16 = 38;

/// The path and the offer that keys act on, by their indices.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cursor {
    pub path: usize,
    pub offer: usize,
}

/// Where the last frame put each part.
#[derive(Default)]
pub struct Screen {
    title: String,
    cautions: Vec<String>,
    /// The frame around `attempts`, `notes` and `files`.
    top: Rect,
    attempts: Rect,
    notes: (Rect, Vec<Line<'static>>),
    files: Rect,
    columns: Vec<Column>,
}

/// One offer's version of the selected path.
struct Column {
    offer: usize,
    frame: Rect,
    /// The rows above the diff, which say why the change cannot simply be merged.
    warning: Vec<Line<'static>>,
}

impl Column {
    fn diff(&self) -> Rect {
        Layout::vertical([Constraint::Length(cells(self.warning.len())), Constraint::Fill(1)])
            .split(inside(self.frame))[1]
    }
}

impl Screen {
    pub fn new(title: String, cautions: Vec<String>) -> Self {
        Self { title, cautions, ..Self::default() }
    }

    pub fn lay_out(
        &mut self,
        room: Rect,
        landing: &Landing,
        paths: &mut [Rivals],
        cursor: Cursor,
        cx: &mut Cx,
    ) {
        let mut notes = self.notes(landing, inside(room).width.into(), &cx.theme);
        notes.truncate(usize::from(room.height / 6).max(self.cautions.len()));
        let attempts = cells(attempts_of(landing).len()).min(room.height / 4);
        let heights =
            [attempts, cells(notes.len()), cells(paths.len()).clamp(1, (room.height / 6).max(1))];
        let gap = u16::from(attempts > 0 && room.height >= 20);
        let [top, versions] = Layout::vertical([
            Constraint::Length(heights.iter().sum::<u16>() + gap + 2),
            Constraint::Fill(1),
        ])
        .areas(room);
        let [attempts, note_area, _, files] =
            Layout::vertical([heights[0], heights[1], gap, heights[2]]).areas(inside(top));
        (self.top, self.attempts, self.notes, self.files) =
            (top, attempts, (note_area, notes), files);

        let count = (room.width / COLUMN).clamp(1, cells(landing.offers.len()));
        let frames = Layout::horizontal((0..count).map(|_| Constraint::Fill(1))).split(versions);
        self.columns.clear();
        for (offer, &frame) in
            (first_visible(cursor.offer, landing.offers.len(), count)..).zip(frames.iter())
        {
            let mut column = Column { offer, frame, warning: Vec::new() };
            if let Some(version) =
                paths.get_mut(cursor.path).and_then(|path| path.versions[offer].as_mut())
            {
                let marker = || Span::styled("! ", cx.theme.warning);
                let hang = |text: String| {
                    Rich::new(&text, cx.theme.warning).hang(marker(), inside(frame).width.into())
                };
                column.warning = warning(version).map(hang).unwrap_or_default();
                let own =
                    version.offered.own_lines.iter().take(usize::from(frame.height / 4).max(2));
                column.warning.extend(
                    own.map(|line| Line::styled(format!("  yours: {line}"), cx.theme.warning)),
                );
                version.file.view.lay_out(column.diff(), cx);
            }
            self.columns.push(column);
        }
    }

    fn notes(&self, landing: &Landing, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let note = |marker, text: &str, style| {
            Rich::new(&text::one_line(text, 2000), style).hang(Span::styled(marker, style), width)
        };
        let mut notes =
            Vec::from_iter(self.cautions.iter().flat_map(|it| note("! ", it, theme.warning)));
        notes.extend(landing.opinion.iter().flat_map(|it| note("The judge: ", it, theme.muted)));
        if let [offer] = &landing.offers[..]
            && !offer.ignored.is_empty()
        {
            notes.extend(note(
                "Ignored by git, and so left: ",
                &text::some_of(offer.ignored.clone(), 5),
                theme.muted,
            ));
        }
        notes
    }

    pub fn draw(
        &self,
        landing: &Landing,
        paths: &[Rivals],
        cursor: Cursor,
        focused: bool,
        buffer: &mut Buffer,
        theme: &Theme,
    ) {
        let check = landing.check.as_ref().map(|line| {
            format!(" check: {} ", text::one_line(line, usize::from(self.top.width / 3)))
        });
        let corner = Line::styled(check.unwrap_or_default(), theme.muted).right_aligned();
        cover(frame(&text::reveal(&self.title), focused, theme).title(corner), self.top, buffer);
        let table = race::table(&attempts_of(landing), theme);
        let attempt = |offer: usize, pointer| {
            let ticks =
                paths.iter().flat_map(|path| &path.versions[offer]).flat_map(|it| &it.ticks);
            Line::from(
                [vec![pointer, Span::styled(tick_box(ticks), theme.accent)], table[offer].clone()]
                    .concat(),
            )
        };
        draw_list(table.len(), Some(cursor.offer), attempt, self.attempts, buffer, theme);
        draw_lines(&self.notes.1, self.notes.0, buffer);
        let file = |index: usize, pointer| {
            file_row(&paths[index], landing, pointer, self.files.width, theme)
        };
        draw_list(paths.len(), Some(cursor.path), file, self.files, buffer, theme);
        for column in &self.columns {
            let path = paths.get(cursor.path);
            draw_version(
                column,
                landing,
                path,
                focused && column.offer == cursor.offer,
                buffer,
                theme,
            );
        }
    }
}

/// The attempt of each offer, or none at all if any offer was made in no race.
fn attempts_of(landing: &Landing) -> Vec<&Attempt> {
    landing
        .offers
        .iter()
        .map(|offer| offer.attempt.as_ref())
        .collect::<Option<_>>()
        .unwrap_or_default()
}

fn warning(Version { offered, .. }: &Version) -> Option<String> {
    let obstacle = offered.obstacle.as_ref()?;
    let hunks = text::some_of(offered.overlapping.iter().map(|hunk| (hunk + 1).to_string()), 6);
    Some(match offered.overlapping.len() {
        0 => format!("It stays out unless you tick it: {obstacle}."),
        1 => format!("Hunk {hunks} overlaps the project's own changes. Ticked, it replaces them."),
        _ => format!("Hunks {hunks} overlap the project's own changes. Ticked, they replace them."),
    })
}

/// A path's row: whether it lands, its name, and either its size or the attempts that change it.
fn file_row(
    path: &Rivals,
    landing: &Landing,
    pointer: Span<'static>,
    width: u16,
    theme: &Theme,
) -> Line<'static> {
    let Some(first) = path.first() else { return Line::default() };
    let versions = || path.versions.iter().flatten();
    let used = versions().filter(|it| it.ticks.contains(&true)).flat_map(|it| &it.ticks);
    let is_hindered = versions().any(|it| it.offered.obstacle.is_some());
    let marker = vec![
        pointer,
        Span::styled(tick_box(used), theme.accent),
        Span::styled(if is_hindered { "! " } else { "" }, theme.warning),
    ];
    if landing.offers.len() == 1 {
        return first.file.summary.row(marker, width, theme);
    }
    let changers = landing.offers.iter().zip(&path.versions).filter_map(|(offer, version)| {
        let name =
            offer.attempt.as_ref().map_or(offer.worktree.clone(), |it| it.number.to_string());
        Some(match version.as_ref()?.ticks.contains(&true) {
            true => Span::styled(format!(" [{name}]"), theme.accent),
            false => Span::styled(format!("  {name} "), theme.muted),
        })
    });
    spread(
        marker,
        short_path(&first.file.summary.name, usize::from(width / 2)).into(),
        changers.collect(),
        width.into(),
    )
}

fn draw_version(
    column: &Column,
    landing: &Landing,
    path: Option<&Rivals>,
    has_keys: bool,
    buffer: &mut Buffer,
    theme: &Theme,
) {
    let version = path.and_then(|path| path.versions[column.offer].as_ref());
    let room = usize::from(column.frame.width).saturating_sub(18);
    let title = match (landing.offers.len(), version) {
        (1, Some(version)) => short_path(&version.file.summary.name, room),
        _ => text::one_line(&landing.offers[column.offer].name(), room),
    };
    let mut block = frame(
        &format!("{}{title}", if has_keys && landing.offers.len() > 1 { "▸ " } else { "" }),
        has_keys,
        theme,
    );
    let Some(version) = version else {
        cover(block, column.frame, buffer);
        let why =
            if path.is_some() { "It has nothing to land in this file." } else { "Comparing…" };
        return Span::styled(why, theme.muted).render(column.diff(), buffer);
    };
    let mut corner = stat(version.file.view.diff.stat(), theme);
    corner.extend((!corner.is_empty()).then(|| Span::raw(" ")));
    if let (_, below @ 1..) = version.file.view.hidden() {
        block = block.title_bottom(
            Line::styled(format!(" ↓ {} ", text::count(below, "more row")), theme.warning)
                .right_aligned(),
        );
    }
    cover(block.title(Line::from(corner).right_aligned()), column.frame, buffer);
    draw_lines(&column.warning, inside(column.frame), buffer);
    let ticks = &version.ticks;
    let marks = if landing.offers.len() > 1 {
        Marks::Rival { ticks, has_keys }
    } else {
        Marks::Hunks(ticks)
    };
    version.file.view(column.diff(), buffer, marks, theme);
}
