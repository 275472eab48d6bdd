//! The adapter between the editor and ratatui-textarea's `TextArea`.
//!
//! The `TextArea` holds the text, the caret, the selection, the yank buffer and the history, and
//! wraps the lines. It counts in lines and code points, and undoes one edit at a time. [`Document`]
//! offers the same state as one string with byte offsets, and groups the edits into undo steps.

use std::collections::VecDeque;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use crate::frontend::tui::wrap::{self, Break};

/// The size of the `TextArea`'s history. Each typed letter is one edit.
const MAX_EDITS: usize = 5000;
/// The width of a row until the first layout.
const INITIAL_WIDTH: u16 = 80;
/// The widths of a row while the caret walks a long way. See [`Document::walk_to`].
const STRIDES: [u16; 2] = [32_768, 1024];

/// Wrapped text with a caret, a selection and a history. Every offset counts bytes of the text.
#[derive(Debug)]
pub struct Document {
    area: TextArea<'static>,
    width: u16,
    /// The lines of `area` joined by line feeds, copied after each edit.
    text: String,
    /// The rows of `area` as ranges of `text`, without the line feeds. There is at least one.
    rows: Vec<Range<usize>>,
    /// The steps that can be undone, oldest first.
    undo_steps: VecDeque<Step>,
    /// The steps that can be redone, with the next step last.
    redo_steps: Vec<Step>,
    /// How many of the last steps [`Self::join_recent_steps`] would join.
    recent_steps: usize,
}

/// What one undo takes back.
#[derive(Debug, Clone, Copy)]
struct Step {
    /// The number of the `TextArea`'s edits.
    edits: usize,
    /// Where the caret was before the step.
    origin: usize,
}

impl Default for Document {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_max_histories(MAX_EDITS);
        let (text, rows, undo_steps, redo_steps) = Default::default();
        let mut document =
            Self { area, width: 0, text, rows, undo_steps, redo_steps, recent_steps: 0 };
        document.set_width(INITIAL_WIDTH);
        document
    }
}

impl Document {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    pub fn rows(&self) -> &[Range<usize>] {
        &self.rows
    }

    pub fn caret(&self) -> usize {
        let DataCursor(line, column) = self.area.cursor();
        self.offset((line, column))
    }

    /// The selected range, which is never empty.
    pub fn selection(&self) -> Option<Range<usize>> {
        let (start, end) = self.area.selection_range().filter(|(start, end)| start != end)?;
        Some(self.offset(start)..self.offset(end))
    }

    /// The text that was last cut.
    pub fn yank_text(&self) -> String {
        self.area.yank_text()
    }

    pub fn deselect(&mut self) {
        self.area.cancel_selection();
    }

    /// Moves the caret and drops the selection.
    pub fn move_to(&mut self, offset: usize) {
        self.deselect();
        self.place_caret(offset);
    }

    /// Moves the caret and extends the selection, or starts one where the caret was.
    pub fn select_to(&mut self, offset: usize) {
        if !self.area.is_selecting() {
            self.area.start_selection();
        }
        self.place_caret(offset);
    }

    /// Replaces `range` as one undo step, and leaves the caret after `new` with nothing selected.
    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let origin = self.caret();
        self.select(range.clone());
        self.area.insert_str(new);
        let edits = usize::from(!range.is_empty()) + usize::from(!new.is_empty());
        self.record_step(Step { edits, origin });
    }

    /// Moves `range` to the yank buffer, as one undo step.
    pub fn cut(&mut self, range: Range<usize>) {
        let origin = self.caret();
        self.select(range);
        let edits = usize::from(self.area.cut());
        self.record_step(Step { edits, origin });
    }

    /// Makes one undo step of the last two.
    pub fn join_last_steps(&mut self) {
        if let [.., earlier, last] = self.undo_steps.make_contiguous() {
            earlier.edits += last.edits;
            self.undo_steps.pop_back();
            self.recent_steps = self.recent_steps.saturating_sub(1);
        }
    }

    /// Makes one undo step of those since the last undo, redo, [`Self::close_steps`] or call of this.
    pub fn join_recent_steps(&mut self) {
        (1..self.recent_steps).for_each(|_| self.join_last_steps());
        self.close_steps();
    }

    /// Keeps the steps so far from being joined with later ones.
    pub fn close_steps(&mut self) {
        self.recent_steps = 0;
    }

    /// Returns where the caret was before the step, or `None` if there is no step to undo.
    pub fn undo(&mut self) -> Option<usize> {
        let step = self.undo_steps.pop_back()?;
        self.replay(step.edits, TextArea::undo);
        self.redo_steps.push(step);
        Some(step.origin)
    }

    /// Returns what [`Self::undo`] did for the same step.
    pub fn redo(&mut self) -> Option<usize> {
        let step = self.redo_steps.pop()?;
        self.replay(step.edits, TextArea::redo);
        self.undo_steps.push_back(step);
        Some(step.origin)
    }

    /// Wraps the text into rows of `width` cells.
    pub fn set_width(&mut self, width: u16) {
        if width != self.width {
            self.width = width;
            self.wrap_area(width);
            self.copy_from_area();
        }
    }

    fn select(&mut self, range: Range<usize>) {
        if self.selection().as_ref() != Some(&range) {
            // Anchoring the end at which the caret stands saves a move.
            let Range { start, end } = range;
            let (anchor, other) = if self.caret() == start { (start, end) } else { (end, start) };
            self.move_to(anchor);
            self.select_to(other);
        }
    }

    /// Records that the last edits of the `TextArea` are one undo step.
    fn record_step(&mut self, step: Step) {
        if step.edits == 0 {
            return;
        }
        self.redo_steps.clear();
        self.undo_steps.push_back(step);
        self.recent_steps += 1;
        // A full `TextArea` forgets its oldest edit, and half a step must never be undone.
        while self.undo_steps.iter().map(|step| step.edits).sum::<usize>() >= MAX_EDITS {
            self.undo_steps.pop_front();
        }
        self.copy_from_area();
    }

    /// Undoes or redoes `edits` edits. Wrapping is off meanwhile, as the `TextArea` would wrap the
    /// whole text again for each letter of a word.
    fn replay(&mut self, edits: usize, apply: fn(&mut TextArea<'static>) -> bool) {
        self.close_steps();
        self.area.set_wrap_mode(WrapMode::None);
        for _ in 0..edits {
            apply(&mut self.area);
        }
        self.area.set_wrap_mode(WrapMode::WordOrGlyph);
        self.copy_from_area();
    }

    /// A `TextArea` learns its width only by being drawn, so this draws it with no height.
    fn wrap_area(&mut self, width: u16) {
        let area = Rect::new(0, 0, width, 0);
        self.area.render(area, &mut Buffer::empty(area));
    }

    /// Brings `text` and `rows` up to date.
    fn copy_from_area(&mut self) {
        self.text = self.area.lines().join("\n");
        self.rows.clear();
        let mut start = 0;
        for row in 0.. {
            // The `TextArea` takes any row past the end for its last row.
            let [this, next] = [row, row + 1].map(|row| self.area.screen_to_data(row, 0));
            let (is_last, ends_line) = (next == this, next.0 != this.0);
            let rest = self.slice(start..self.text.len());
            let length = if is_last || ends_line {
                rest.find('\n').unwrap_or(rest.len())
            } else {
                byte_offset(rest, next.1 - this.1)
            };
            // The `TextArea` takes a tab or an emoji such as ❤️ for narrower than it is drawn. A
            // row that overflows for that reason is broken again, so that no text is hidden.
            let parts = wrap::rows(rest.split_at(length).0, self.width.into(), Break::Words);
            self.rows.extend(parts.into_iter().map(|part| start + part.start..start + part.end));
            if is_last {
                break;
            }
            start += length + usize::from(ends_line);
        }
    }

    fn offset(&self, (line, column): (usize, usize)) -> usize {
        let lines = self.area.lines();
        let start: usize = lines[..line].iter().map(|earlier| earlier.len() + 1).sum();
        start + byte_offset(&lines[line], column)
    }

    fn position(&self, offset: usize) -> DataCursor {
        let before = self.slice(0..offset);
        let in_line = before.rsplit('\n').next().unwrap_or_default();
        DataCursor(before.matches('\n').count(), in_line.chars().count())
    }

    fn place_caret(&mut self, offset: usize) {
        let target = self.position(offset);
        match (u16::try_from(target.0), u16::try_from(target.1)) {
            (Ok(line), Ok(column)) => self.area.move_cursor(CursorMove::Jump(line, column)),
            _ => self.walk_to(target),
        }
    }

    /// Reaches a position past line or column 65,535, where the `TextArea` cannot jump.
    fn walk_to(&mut self, target: DataCursor) {
        self.step_while(&[CursorMove::End, CursorMove::Down], |at| at.0 < target.0);
        self.step_while(&[CursorMove::Head, CursorMove::Up], |at| at.0 > target.0);
        if target.1 == self.area.lines()[target.0].chars().count() {
            // `Forward` cannot pass a combining mark at the end of a line, but `End` can.
            return self.area.move_cursor(CursorMove::End);
        }
        // Each move reads the line from its start, so the caret covers a long distance over very
        // wide rows first. Crossing 1 MB then takes about 100 moves, and not 13,000.
        for width in STRIDES {
            if self.area.cursor().1.abs_diff(target.1) > width.into() {
                self.approach_by_rows(target, width);
            }
        }
        self.approach_by_rows(target, self.width);
        // `Back` can overshoot by a combining mark where it enters a row, so `Forward` is last.
        self.step_while(&[CursorMove::Back], |at| at > target);
        self.step_while(&[CursorMove::Forward], |at| at < target);
    }

    /// Wraps at `width`, and moves along the target's line to within about half a row of `target`.
    fn approach_by_rows(&mut self, target: DataCursor, width: u16) {
        let half_row = usize::from(width / 2);
        self.wrap_area(width);
        self.step_while(&[CursorMove::Down], |at| at.0 == target.0 && at.1 + half_row < target.1);
        self.step_while(&[CursorMove::Up], |at| at.0 == target.0 && at.1 > target.1 + half_row);
    }

    /// Repeats `moves` while `condition` holds of the caret, or until the caret cannot move.
    fn step_while(&mut self, moves: &[CursorMove], condition: impl Fn(DataCursor) -> bool) {
        while condition(self.area.cursor()) {
            let from = self.area.cursor();
            moves.iter().for_each(|&step| self.area.move_cursor(step));
            if self.area.cursor() == from {
                break;
            }
        }
    }
}

/// The length in bytes of the first `count` code points of `text`.
fn byte_offset(text: &str, count: usize) -> usize {
    text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset)
}
