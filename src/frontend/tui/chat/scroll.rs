//! Scrolling the transcript.
//!
//! The position is a [`Spot`] and not a row number, so nothing needs to know the transcript's total
//! height. Only the parts that are shown or scrolled over, and the last page, are laid out.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Chat;
use super::item::{Content, Look};
use crate::frontend::tui::effect::Cx;

/// A position in the transcript: a row of a part of an item. When scrolling, the blank row above a
/// part counts as its row 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub item: usize,
    pub part: usize,
    pub row: usize,
}

impl Chat {
    /// Scrolls down by `rows`, or up if it is negative, at the next layout.
    pub fn scroll_by(&mut self, rows: isize) {
        self.scroll = self.scroll.saturating_add(rows);
    }

    pub fn scroll_to_top(&mut self) {
        self.anchor = Some(Spot::default());
    }

    /// Scrolls to the end, and keeps the end in view as the transcript grows.
    pub fn follow(&mut self) {
        (self.anchor, self.scroll) = (None, 0);
    }

    pub fn is_following(&self) -> bool {
        self.anchor.is_none()
    }

    /// Returns the rows that the last [`Self::lay_out`] put in view.
    pub fn visible(&self) -> &[Line<'static>] {
        &self.visible
    }

    /// Applies any pending search and scrolling, and renders the rows that are then in view.
    pub fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let look = Look {
            width: usize::from(area.width).max(1),
            details: self.details,
            restyles: cx.restyles,
        };
        if let Some(hit) = self.seek(look, cx) {
            self.anchor = Some(self.move_up(hit, usize::from(area.height / 2), look, cx));
        }
        let (height, scroll) = (usize::from(area.height), std::mem::take(&mut self.scroll));
        let end = Spot { item: self.items.len(), ..Spot::default() };
        let last_page = self.move_up(end, height, look, cx);
        let from = self.anchor.map_or(last_page, |anchor| anchor.min(last_page));
        let top = match usize::try_from(scroll) {
            Ok(down) => self.move_down(from, down, look, cx, |_| ()),
            Err(_) => self.move_up(from, scroll.unsigned_abs(), look, cx),
        };
        self.anchor = Some(top).filter(|&top| top < last_page);

        let mut visible = Vec::with_capacity(height);
        self.move_down(top.min(last_page), height, look, cx, |row| {
            visible.push(row.cloned().unwrap_or_default())
        });
        if let Some(needle) = &self.search.needle {
            visible.iter_mut().for_each(|row| needle.mark(row, cx.theme.found));
        }
        self.visible = visible;
    }

    /// Returns the number of blank rows above a part, and its rows. Consecutive calls have no blank
    /// row between them.
    fn part(&mut self, at: Spot, look: Look, cx: &mut Cx) -> (usize, &[Line<'static>]) {
        let is_call = |item: usize| matches!(self.items[item].content, Content::Call(_));
        let joined = at.part == 0 && (at.item == 0 || (is_call(at.item) && is_call(at.item - 1)));
        let rows = self.items[at.item].rows(at.part, look, cx);
        (usize::from(!joined && !rows.is_empty()), rows)
    }

    /// Returns the spot `count` rows above `at`, or the start of the transcript.
    fn move_up(&mut self, mut at: Spot, mut count: usize, look: Look, cx: &mut Cx) -> Spot {
        while count > at.row {
            count -= at.row;
            match (at.item, at.part) {
                (0, 0) => return Spot::default(),
                (item, 0) => (at.item, at.part) = (item - 1, self.items[item - 1].parts() - 1),
                _ => at.part -= 1,
            }
            let (gap, rows) = self.part(at, look, cx);
            at.row = gap + rows.len();
        }
        Spot { row: at.row - count, ..at }
    }

    /// Returns the spot `count` rows below `at`, and passes each row on the way to `on_row`. A
    /// blank row between parts is passed as `None`.
    fn move_down(
        &mut self,
        mut at: Spot,
        mut count: usize,
        look: Look,
        cx: &mut Cx,
        mut on_row: impl FnMut(Option<&Line<'static>>),
    ) -> Spot {
        while count > 0 && at.item < self.items.len() {
            let parts = self.items[at.item].parts();
            let (gap, rows) = self.part(at, look, cx);
            while count > 0 && at.row < gap + rows.len() {
                on_row(at.row.checked_sub(gap).map(|row| &rows[row]));
                (at.row, count) = (at.row + 1, count - 1);
            }
            if at.row >= gap + rows.len() {
                at = match at.part + 1 {
                    part if part < parts => Spot { part, row: 0, ..at },
                    _ => Spot { item: at.item + 1, part: 0, row: 0 },
                };
            }
        }
        at
    }
}
