//! Pointing at a row of the transcript, by key or click, to unfold it or to open the place that it names.

use std::path::PathBuf;

use super::Chat;
use super::item::Content;
use super::place::Place;
use super::row::{Look, Target};
use super::scroll::Spot;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::util::text::strip_controls;

/// The row that keys act on while the chat has them.
#[derive(Debug, Default)]
pub struct Cursor {
    /// `None` stands for the last row in view, as does a spot below the view.
    pub at: Option<Spot>,
    /// The move to make at the next layout, when the rows are known.
    pending: Option<Move>,
    /// The search for the file of a place that was chosen.
    opening: Task<(PathBuf, usize)>,
}

#[derive(Debug, Clone, Copy)]
enum Move {
    Rows(isize),
    /// To the first row of this item.
    To(usize),
}

impl Chat {
    /// The index in [`Self::visible`] of the row that the cursor is on.
    pub fn cursor_row(&self) -> Option<usize> {
        let last = self.spots.len().checked_sub(1)?;
        Some(self.cursor.at.map_or(last, |at| self.spots.partition_point(|&it| it < at).min(last)))
    }

    /// Puts the cursor on the last call that is in view, if there is one.
    pub fn point_at_last_call(&mut self) {
        let last = self
            .spots
            .iter()
            .rfind(|spot| self.items.get(spot.item).is_some_and(|it| it.as_call().is_some()));
        (self.cursor.at, self.cursor.pending) = (None, last.map(|spot| Move::To(spot.item)));
    }

    /// Puts the cursor on the call with the id `call` in the turn of `prompt`, or else on that prompt.
    /// Returns false if the chat has no such turn.
    pub fn point_at_call(&mut self, prompt: &str, call: Option<&str>) -> bool {
        // Some servers use the same ids in every turn.
        let (prompt, mut is_in_turn, mut at_prompt, mut at_call) =
            (strip_controls(prompt), false, None, None);
        for (index, item) in self.items.iter().enumerate() {
            match &item.content {
                Content::Prompt(text) if *text == prompt => {
                    (is_in_turn, at_prompt) = (true, Some(index))
                }
                Content::Call(it) if is_in_turn && call.is_some_and(|id| it.holds(id)) => {
                    at_call = Some(index)
                }
                Content::TurnEnd(_) => is_in_turn = false,
                _ => {}
            }
        }
        let Some(item) = at_call.or(at_prompt) else { return false };
        (self.anchor, self.cursor.pending) = (Some(Spot::of(item)), Some(Move::To(item)));
        true
    }

    /// Carries out a command that moves the cursor or acts on its row. Returns false for any other.
    pub fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(row) = self.cursor_row() else { return false };
        let here = self.spots[row];
        let folds = |item: &usize| {
            matches!(self.items[*item].content, Content::Call(_) | Content::Reasoning(_))
        };
        let next = match command {
            Command::Up | Command::Down => {
                let earlier = if let Some(Move::Rows(by)) = self.cursor.pending { by } else { 0 };
                Some(Move::Rows(earlier + if command == Command::Up { -1 } else { 1 }))
            }
            Command::NextCall => (here.item + 1..self.items.len()).find(folds).map(Move::To),
            Command::PreviousCall => {
                (0..here.item.min(self.items.len())).rfind(folds).map(Move::To)
            }
            Command::Submit => return self.choose(row, None, cx),
            Command::Toggle => return self.toggle(row),
            _ => return false,
        };
        (self.cursor.at, self.cursor.pending) = (Some(here), next);
        true
    }

    /// Opens the place that a row in view names at `column`, or anywhere if that is `None`. Otherwise
    /// folds or unfolds the row. Returns false if there is no such row.
    pub fn choose(&mut self, row: usize, column: Option<usize>, cx: &mut Cx) -> bool {
        let Some((_, target)) = self.target(row) else { return false };
        let place = match (Place::in_row(&self.visible[row], column), target) {
            (Some(place), _) | (None, Target::Place(place)) => place,
            (None, Target::Fold(_)) => return self.toggle(row),
        };
        self.cursor.opening =
            cx.run(move |reader| Ok((place.resolve(reader.project())?, place.line)));
        true
    }

    /// Opens the viewer, if the file of a chosen place has been found.
    pub fn poll(&mut self, cx: &mut Cx) {
        if let Some((path, line)) = cx.receive(&mut self.cursor.opening) {
            cx.intend(Intent::ViewLine(path, line));
        }
    }

    /// The item of a row in view, and what choosing that row does. A blank row between items has none.
    fn target(&self, row: usize) -> Option<(usize, Target)> {
        let Spot { item, part, row: index } = *self.spots.get(row)?;
        let gap = usize::from(self.has_gap(Spot { item, part, row: 0 }));
        Some((item, self.items.get(item)?.target(index.checked_sub(gap)?)))
    }

    /// Folds or unfolds what a row in view belongs to. The rows above that stay where they are.
    fn toggle(&mut self, row: usize) -> bool {
        let Some((item, target)) = self.target(row) else { return false };
        if matches!(self.items[item].content, Content::Answer(_) | Content::Report(_)) {
            return true;
        }
        let indices = if let Target::Fold(indices) = target { indices } else { Vec::new() };
        self.items[item].toggle(&indices, self.details);
        self.anchor = self.spots.first().copied();
        self.cursor.at = Some(self.spots[row]);
        self.cursor.pending = indices.is_empty().then_some(Move::To(item));
        true
    }

    /// Makes the pending move. Returns `top`, moved as far as is needed to keep the cursor in view.
    pub(super) fn move_cursor(
        &mut self,
        top: Spot,
        height: usize,
        look: Look,
        cx: &mut Cx,
    ) -> Spot {
        let from = self.cursor.at.filter(|at| at.item < self.items.len());
        let to = match (self.cursor.pending.take(), from) {
            (Some(Move::To(item)), _) if item < self.items.len() => {
                Spot { row: self.part(Spot::of(item), look, cx).0, ..Spot::of(item) }
            }
            (Some(Move::Rows(by @ 0..)), Some(from)) => {
                self.move_down(from, by.unsigned_abs(), look, cx, |_, _| ())
            }
            (Some(Move::Rows(by)), Some(from)) => self.move_up(from, by.unsigned_abs(), look, cx),
            _ => return top,
        };
        self.cursor.at = Some(to);
        top.min(to).max(self.move_up(to, height.saturating_sub(1), look, cx))
    }
}
