//! Scrolling the transcript.
//!
//! The position is a [`Spot`] and not a row number, so nothing needs to know the transcript's total
//! height. Only the parts that are shown or scrolled over, and the last page, are laid out.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::row::Look;
use super::{Chat, place};
use crate::frontend::tui::effect::Cx;

/// More of the past is fetched when the view is within this many items of the first.
const LOOK_AHEAD: usize = 30;

/// A position in the transcript: a row of a part of an item. When scrolling, the blank row above a
/// part counts as its row 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub item: usize,
    pub part: usize,
    pub row: usize,
}

impl Spot {
    /// The start of an item.
    pub fn of(item: usize) -> Self {
        Self { item, part: 0, row: 0 }
    }
}

impl Chat {
    /// Scrolls down by `rows`, or up if it is negative, at the next layout.
    pub fn scroll_by(&mut self, rows: isize) {
        (self.scroll, self.is_at_start) = (self.scroll.saturating_add(rows), false);
    }

    pub fn scroll_to_top(&mut self) {
        (self.anchor, self.cursor.at) = (Some(Spot::default()), Some(Spot::default()));
        self.is_at_start = true;
    }

    /// Scrolls to the end, and keeps the end in view as the transcript grows.
    pub fn follow(&mut self) {
        (self.anchor, self.scroll, self.is_past_reason) = (None, 0, false);
        (self.cursor.at, self.is_at_start) = (None, false);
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
        let (width, height) = (usize::from(area.width).max(1), usize::from(area.height));
        let look = Look { width, details: self.details, restyles: cx.restyles };
        if let Some(hit) = self.seek(look, cx) {
            self.anchor = Some(self.move_up(hit, height / 2, look, cx));
            self.cursor.at = Some(Spot { row: hit.row + self.part(hit, look, cx).0, ..hit });
        }
        let last_page = self.move_up(Spot::of(self.items.len()), height, look, cx);
        self.is_past_reason &= cx.status().request.is_some();
        let home =
            self.top_with_reason(height, look, cx).map_or(last_page, |top| top.min(last_page));
        let from = self.anchor.map_or(home, |anchor| anchor.min(last_page));
        let top = match std::mem::take(&mut self.scroll) {
            down @ 0.. => self.move_down(from, down.unsigned_abs(), look, cx, |_, _| ()),
            up => self.move_up(from, up.unsigned_abs(), look, cx),
        };
        let top = self.move_cursor(top, height, look, cx).min(last_page);
        self.is_past_reason |= top > home;
        self.anchor =
            Some(top).filter(|&top| top < if self.is_past_reason { last_page } else { home });

        self.is_at_start &= top == Spot::default() && cx.status().unshown.is_some();
        if top.item < LOOK_AHEAD {
            self.fetch_past(self.is_at_start, cx);
        }

        let (mut visible, mut spots) = (Vec::with_capacity(height), Vec::with_capacity(height));
        self.move_down(top, height, look, cx, |spot, row| {
            visible.push(row.cloned().unwrap_or_default());
            spots.push(spot);
        });
        visible.iter_mut().for_each(place::underline);
        if let Some(needle) = &self.search.needle {
            visible.iter_mut().for_each(|row| needle.mark(row, cx.theme.found));
        }
        (self.visible, self.spots) = (visible, spots);
    }

    /// While the agent waits for an answer, the view stops short of the end if that keeps the model's
    /// reason in sight. This returns the last top that shows all of the reason, or else its end.
    fn top_with_reason(&mut self, height: usize, look: Look, cx: &mut Cx) -> Option<Spot> {
        let is_wanted = cx.status().request.is_some() && !self.is_past_reason;
        let reason = self.reason.filter(|&item| is_wanted && item < self.items.len())?;
        let start = Spot::of(reason);
        let start = Spot { row: self.part(start, look, cx).0, ..start };
        Some(start.max(self.move_up(Spot::of(reason + 1), height, look, cx)))
    }

    /// Returns the number of blank rows above a part, and its rows.
    pub(super) fn part(&mut self, at: Spot, look: Look, cx: &mut Cx) -> (usize, &[Line<'static>]) {
        let has_gap = self.has_gap(at);
        let rows = self.items[at.item].rows(at.part, look, cx);
        (usize::from(has_gap && !rows.is_empty()), rows)
    }

    /// Whether a blank row stands above a part. There is none between calls, unless the first has a diff.
    pub(super) fn has_gap(&self, at: Spot) -> bool {
        let call = |item: usize| self.items.get(item).and_then(|item| item.as_call());
        let is_joined =
            |above| call(at.item).is_some() && call(above).is_some_and(|it| !it.has_diff());
        at.part > 0 || at.item.checked_sub(1).is_some_and(|above| !is_joined(above))
    }

    /// Returns the spot `count` rows above `at`, or the start of the transcript.
    pub(super) fn move_up(
        &mut self,
        mut at: Spot,
        mut count: usize,
        look: Look,
        cx: &mut Cx,
    ) -> Spot {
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

    /// Returns the spot `count` rows below `at`, and passes each row on the way to `on_row`, with
    /// its spot. A blank row between parts is passed as `None`.
    pub(super) fn move_down(
        &mut self,
        mut at: Spot,
        mut count: usize,
        look: Look,
        cx: &mut Cx,
        mut on_row: impl FnMut(Spot, Option<&Line<'static>>),
    ) -> Spot {
        while count > 0 && at.item < self.items.len() {
            let parts = self.items[at.item].parts();
            let (gap, rows) = self.part(at, look, cx);
            while count > 0 && at.row < gap + rows.len() {
                on_row(at, at.row.checked_sub(gap).map(|row| &rows[row]));
                (at.row, count) = (at.row + 1, count - 1);
            }
            if at.row >= gap + rows.len() {
                at = match at.part + 1 {
                    part if part < parts => Spot { part, row: 0, ..at },
                    _ => Spot::of(at.item + 1),
                };
            }
        }
        at
    }
}
