//! The review modal, which shows exactly what would be written or run. The user accepts, changes or
//! rejects the proposal. If that has several parts, they are listed above the one in view.

mod part;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};

use self::part::{Body, Part};
use super::field::Field;
use super::{Flow, Hint, Modal, Need, bottom_rows, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::Marks;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    self, cells, cover, draw_lines, draw_list, frame, inside, step,
};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Answer, Op, Proposal, Review};
use crate::util::text::{self, reveal};

/// The most rows of the list of parts.
const MAX_LISTED: usize = 6;

/// One open [`Review`], with the user's edits, ticks and comment. None of these reach the agent
/// until the user answers.
pub struct ReviewModal {
    review: Review,
    /// There is at least one.
    parts: Vec<Part>,
    /// The index of the part in view.
    current: usize,
    /// For each time that hunks were ticked or unticked, the index of the part and its ticks before.
    undo: Vec<(usize, Vec<bool>)>,
    /// The open field, and the command that opened it.
    field: Option<(Field, Command)>,
    comment: Option<String>,
    /// The rows above the body: the cautions, the rules to save and the user's comment.
    preface: Vec<Line<'static>>,
    /// The most rows of the list of parts, for the room that there is.
    max_listed: usize,
}

impl ReviewModal {
    pub fn new(review: Review, cx: &mut Cx) -> Self {
        let parts =
            review.proposal.parts().iter().map(|part| Part::new(part.clone(), cx)).collect();
        let (undo, field, comment, preface) = Default::default();
        Self { review, parts, current: 0, undo, field, comment, preface, max_listed: MAX_LISTED }
    }

    fn part(&self) -> &Part {
        &self.parts[self.current]
    }

    fn has_several(&self) -> bool {
        self.parts.len() > 1
    }

    fn acceptance(&self, all: bool) -> Answer {
        Answer::of_parts(self.parts.iter().map(Part::choice).collect(), all, self.comment.clone())
    }

    /// Ticks or unticks the current hunk, or with `whole` all of the current part.
    fn toggle(&mut self, whole: bool) {
        if !self.has_several() && matches!(self.part().body, Body::Text(_)) {
            return;
        }
        let (hunk, kept) = (self.part().hunk(), &mut self.parts[self.current].kept);
        let before = kept.clone();
        if whole {
            kept.fill(!before.contains(&true))
        } else {
            kept[hunk] ^= true
        }
        self.undo.push((self.current, before));
    }

    /// Moves within the current part. At its end, a move by hunks goes on in the next part.
    fn move_by(&mut self, command: Command) -> Flow {
        let position = |body: &Body| match body {
            Body::Diff(view) => (view.hunk(), view.hidden()),
            Body::Text(text) => (0, text.hidden()),
        };
        let body = &mut self.parts[self.current].body;
        let before = position(body);
        let is_handled = match (command, &mut *body) {
            (Command::Up | Command::Down, Body::Diff(view)) => {
                view.browse(if command == Command::Up { -1 } else { 1 });
                true
            }
            (_, Body::Diff(view)) => view.command(command),
            (_, Body::Text(text)) => text.command(command),
        };
        let is_same_hunk = position(body).0 == before.0;
        let by = match command {
            Command::NextFile => 1,
            Command::PreviousFile => -1,
            Command::NextHunk if is_same_hunk => 1,
            Command::PreviousHunk if is_same_hunk => -1,
            Command::Down if position(body) == before => 1,
            Command::Up if position(body) == before => -1,
            // At the end of the review, these go on to scroll the chat.
            Command::PageUp | Command::PageDown => return (position(body) != before).into(),
            _ => return is_handled.into(),
        };
        self.current = step(self.current, by, self.parts.len());
        Flow::Handled
    }

    /// Returns the allow rules that the user may save. There are none after an edit, as the rules
    /// describe the command as proposed, or after a comment, which [`Answer::AcceptAndSave`] cannot
    /// carry.
    fn rules(&self) -> &[String] {
        if self.part().is_edited || self.comment.is_some() { &[] } else { &self.review.rules }
    }

    fn answer(&self, answer: Answer, cx: &mut Cx) -> Flow {
        cx.send(Op::Answer(self.review.id, answer));
        Flow::Close
    }

    /// The rows that the list of parts takes, with a blank one below it.
    fn list_height(&self) -> usize {
        if self.has_several() { self.parts.len().min(self.max_listed) + 1 } else { 0 }
    }

    /// The areas of the preface, the list of parts, the body and the field.
    fn areas(&self, area: Rect) -> [Rect; 4] {
        let field = self.field.as_ref().map_or(0, |(field, _)| field.height());
        let [preface, list] =
            [self.preface.len(), self.list_height()].map(|it| Constraint::Length(cells(it)));
        Layout::vertical([preface, list, Constraint::Fill(1), Constraint::Length(field)])
            .areas(inside(area))
    }

    fn title(&self) -> String {
        let mut title = self.part().heading().unwrap_or_else(|| self.review.title.clone());
        if self.has_several() {
            title = format!("{} of {}: {title}", self.current + 1, self.parts.len());
        }
        let edited = if self.part().is_edited { " (as you edited it)" } else { "" };
        format!("{}{edited}", reveal(&self.review.signed(&title)))
    }
}

impl Modal for ReviewModal {
    fn scope(&self) -> Scope {
        if self.field.is_some() { Scope::Text } else { Scope::Review }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        if let Some((_, opener)) = self.field {
            return hints([
                (Submit, if opener == Comment { "keep" } else { "reject" }),
                (Cancel, "back"),
            ]);
        }
        let ticks = || self.parts.iter().flat_map(|part| &part.kept);
        let accept = match (ticks().filter(|&&kept| kept).count(), ticks().count()) {
            (ticked, all) if ticked < all => format!("accept {ticked} of {all}"),
            _ if self.has_several() => format!("accept all {}", self.parts.len()),
            _ => "accept".to_owned(),
        };
        let mut all = hints([(Accept, &accept), (Reject, "reject")]);
        all.extend(self.has_several().then(|| (NextFile, "next edit".to_owned())));
        all.extend(self.review.kind.iter().map(|kind| (AcceptAll, format!("all {kind}"))));
        all.extend(self.rules().first().map(|_| (AcceptAndSave, "save rule".to_owned())));
        if ticks().count() > 1 {
            all.extend(hints([(Toggle, "hunk"), (NextHunk, "next")]));
        }
        all.extend(self.has_several().then(|| (ToggleFile, "whole edit".to_owned())));
        if self.part().can_be_edited() {
            all.extend(hints([(EditExternally, "edit")]));
        }
        all.extend(hints([
            (RejectWithReason, "reason"),
            (Comment, "comment"),
            (Approval, "approval"),
            (Cancel, "stop"),
        ]));
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        if let Some((field, opener)) = &mut self.field {
            match (command, field.text()) {
                (Command::Submit, comment) if *opener == Command::Comment => self.comment = comment,
                (Command::Submit, reason) => return self.answer(Answer::Reject { reason }, cx),
                (Command::Cancel | Command::Interrupt, _) => {}
                _ if field.editor.command(command) => return Flow::Handled,
                _ => return Flow::Ignored,
            }
            self.field = None;
            return Flow::Handled;
        }
        if command == Command::AcceptAndSave && !self.rules().is_empty() {
            return self.answer(Answer::AcceptAndSave, cx);
        }
        let remark = self.comment.as_deref().unwrap_or_default();
        match command {
            // An edit cannot be accepted until its diff is on the screen.
            Command::Accept | Command::AcceptAll if self.parts.iter().any(Part::is_pending) => {}
            Command::Accept => return self.answer(self.acceptance(false), cx),
            Command::AcceptAll => return self.answer(self.acceptance(true), cx),
            Command::Reject => {
                return self.answer(Answer::Reject { reason: self.comment.clone() }, cx);
            }
            Command::RejectWithReason => {
                self.field = Some((Field::new("Reason › ", remark), command))
            }
            Command::Comment => self.field = Some((Field::new("Comment › ", remark), command)),
            Command::EditExternally => {
                self.undo.retain(|(part, _)| *part != self.current);
                self.parts[self.current].edit(cx);
            }
            Command::Toggle | Command::ToggleFile => self.toggle(command == Command::ToggleFile),
            Command::Undo => {
                let fits =
                    |(part, kept): &(usize, Vec<bool>)| self.parts[*part].kept.len() == kept.len();
                if let Some((part, kept)) = self.undo.pop().filter(fits) {
                    (self.current, self.parts[part].kept) = (part, kept);
                }
            }
            _ => return self.move_by(command),
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.iter_mut().for_each(|(field, _)| field.editor.insert(text));
    }

    fn scroll(&mut self, by: isize) {
        match &mut self.parts[self.current].body {
            Body::Diff(view) => view.scroll(by),
            Body::Text(text) => text.scroll(by),
        }
    }

    fn need(&self) -> Need {
        match self.review.proposal {
            Proposal::Command { .. } | Proposal::Other(_) | Proposal::Draft(_) => Need::Little,
            _ => Need::Wide(
                self.list_height() + self.parts.iter().map(Part::lines).max().unwrap_or(0),
            ),
        }
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        self.review.cautions.extend(self.parts.iter_mut().filter_map(|part| part.receive(cx)));

        self.max_listed = usize::from(room.height / 5).clamp(1, MAX_LISTED);
        let (width, theme) = (inside(room).width, &cx.theme);
        let note = |marker, text: &str, style| {
            Rich::new(&reveal(text), style).hang(Span::styled(marker, style), width.into())
        };
        let cautions =
            self.review.cautions.iter().flat_map(|caution| note("! ", caution, theme.warning));
        let comment =
            self.comment.iter().flat_map(|comment| note("Your comment: ", comment, theme.muted));
        let rules = self.rules().iter().flat_map(|rule| note("Rule to save: ", rule, theme.muted));
        self.preface = cautions.chain(rules).chain(comment).collect();

        let field = self.field.as_mut().map_or(0, |(field, _)| field.lay_out(width));
        // The tallest part sets the height, so that the list stays in place from one part to the next.
        let heights = self.parts.iter_mut().map(|part| match &mut part.body {
            Body::Diff(view) => view.measure(width),
            Body::Text(text) => text.measure(width, cx),
        });
        let body = heights.max().unwrap_or(0);
        let area =
            bottom_rows(room, self.preface.len() + self.list_height() + body + usize::from(field));
        let [_, _, body, _] = self.areas(area);
        match &mut self.parts[self.current].body {
            Body::Diff(view) => view.lay_out(body, cx),
            Body::Text(text) => text.fit(body.height),
        }
        area
    }

    fn view(
        &self,
        area: Rect,
        buffer: &mut Buffer,
        focused: bool,
        theme: &Theme,
    ) -> Option<Position> {
        let (part, mut corner) = (self.part(), self.part().stat(theme));
        let (above, below) = match &part.body {
            Body::Diff(view) => view.hidden(),
            Body::Text(text) => text.hidden(),
        };
        if let Proposal::Command { folder, .. } = &self.review.proposal {
            // The borders, the spaces and the word "in" take ten cells.
            let room = usize::from(area.width).saturating_sub(Span::raw(self.title()).width() + 10);
            let folder =
                widgets::short_path(&reveal(folder), room.min(usize::from(area.width / 2)));
            corner.push(Span::styled(format!(" in {folder}"), theme.muted));
        }
        corner.extend((!corner.is_empty()).then(|| Span::raw(" ")));
        let more = |count, arrow| {
            if count > 0 {
                format!(" {arrow} {} ", text::count(count, "more row"))
            } else {
                String::new()
            }
        };
        let more =
            Line::styled(more(above, '↑') + &more(below, '↓'), theme.warning).right_aligned();
        let block = frame(&self.title(), focused, theme).title(Line::from(corner).right_aligned());
        cover(block.title_bottom(more), area, buffer);

        let [preface, list, body, field_area] = self.areas(area);
        draw_lines(&self.preface, preface, buffer);
        let list = Rect { height: list.height.saturating_sub(1), ..list };
        let row = |index: usize, pointer| self.parts[index].row(pointer, list.width, theme);
        draw_list(self.parts.len(), Some(self.current), row, list, buffer, theme);
        match &part.body {
            Body::Diff(view) => view.view(body, buffer, Marks::Hunks(&part.kept), theme),
            Body::Text(text) => text.view(body, buffer),
        }
        self.field.as_ref().map(|(field, _)| field.view(field_area, buffer, theme))
    }
}
