//! The review modal, which shows exactly what would be written or run. The user accepts, changes or
//! rejects the proposal.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};

use super::field::Field;
use super::pager::Pager;
use super::{Flow, Hint, Modal, bottom_rows, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::{DiffView, Marks};
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{self, cells, cover, draw_lines, frame, inside};
use crate::frontend::tui::wrap::Rich;
use crate::project::diff::Diff;
use crate::protocol::{Answer, Bytes, FileEdit, Op, Proposal, Review};
use crate::util::text::{self, reveal};

/// One open [`Review`], with the user's edits, ticks and comment. None of these reach the agent
/// until the user answers.
pub struct ReviewModal {
    /// The review. Its proposal is updated when the user edits the content.
    review: Review,
    edited: bool,
    body: Body,
    /// For each hunk, whether it is ticked.
    kept: Vec<bool>,
    /// The hunks that were ticked or unticked, in order.
    toggled: Vec<usize>,
    comparing: Task<Option<Diff>>,
    editing: Task<Vec<u8>>,
    /// The open field, and the command that opened it.
    field: Option<(Field, Command)>,
    comment: Option<String>,
    /// The rows above the body: the cautions, the rules to save and the user's comment.
    preface: Vec<Line<'static>>,
}

enum Body {
    Diff(Box<DiffView>),
    Text(Box<Pager>),
}

impl ReviewModal {
    pub fn new(review: Review, cx: &mut Cx) -> Self {
        let mut modal = Self {
            review,
            edited: false,
            body: Body::text(""),
            kept: Vec::new(),
            toggled: Vec::new(),
            comparing: Task::default(),
            editing: Task::default(),
            field: None,
            comment: None,
            preface: Vec::new(),
        };
        modal.rebuild_body(cx);
        modal
    }

    fn rebuild_body(&mut self, cx: &mut Cx) {
        self.kept.clear();
        self.toggled.clear();
        self.body = match self.review.proposal.clone() {
            Proposal::Edit(FileEdit { before, after, .. }) => {
                self.comparing =
                    cx.run(move |_| Ok(Diff::new(before.as_deref(), after.as_deref())));
                Body::text("Comparing…")
            }
            Proposal::Command { command, .. } => Body::Text(Pager::shell(&command).into()),
            Proposal::Plan(steps) => Body::text(&numbered(&steps)),
            Proposal::Draft(text) | Proposal::Other(text) => Body::text(&text),
            // `LandingModal` shows those.
            Proposal::Landing(_) => Body::text(""),
        };
    }

    /// Returns a file name to edit the proposal under, and the content that accepting would write
    /// or run. A deletion and a [`Proposal::Other`] have no such content.
    fn content(&self) -> Option<(&str, Bytes)> {
        match (&self.review.proposal, &self.body) {
            (
                Proposal::Edit(FileEdit { after: None, .. })
                | Proposal::Other(_)
                | Proposal::Landing(_),
                _,
            ) => None,
            (Proposal::Edit(edit), Body::Diff(view)) if self.kept.contains(&false) => {
                Some((&edit.path, view.diff.applying(|hunk| self.kept[hunk]).into()))
            }
            (Proposal::Edit(edit), _) => Some((&edit.path, edit.after.clone()?)),
            (Proposal::Command { command, .. }, _) => {
                Some(("command.sh", command.as_bytes().into()))
            }
            (Proposal::Draft(text), _) => Some(("draft.md", text.as_bytes().into())),
            (Proposal::Plan(steps), _) => Some(("plan.md", numbered(steps).as_bytes().into())),
        }
    }

    fn apply_user_edit(&mut self, content: Vec<u8>, cx: &mut Cx) {
        let text = String::from_utf8_lossy(&content).trim().to_owned();
        match &mut self.review.proposal {
            Proposal::Edit(edit) => edit.after = Some(content.into()),
            Proposal::Command { command: old, .. } | Proposal::Draft(old) => *old = text,
            Proposal::Plan(steps) => {
                let lines = text.lines().filter(|line| !line.trim().is_empty());
                *steps =
                    lines.map(|line| text::list_item(line).unwrap_or(line).to_owned()).collect();
            }
            Proposal::Other(_) | Proposal::Landing(_) => {}
        }
        self.edited = true;
        self.rebuild_body(cx);
    }

    fn acceptance(&self, all: bool) -> Answer {
        if !self.kept.is_empty() && !self.kept.contains(&true) {
            return Answer::Reject { reason: self.comment.clone() };
        }
        let changed = self.edited || self.kept.contains(&false);
        let amended = self.content().filter(|_| changed).map(|(_, content)| content);
        Answer::Accept { amended, all, comment: self.comment.clone() }
    }

    /// Returns the allow rules that the user may save. There are none after an edit, as the rules
    /// describe the command as proposed, or after a comment, which [`Answer::AcceptAndSave`] cannot
    /// carry.
    fn rules(&self) -> &[String] {
        if self.edited || self.comment.is_some() { &[] } else { &self.review.rules }
    }

    fn answer(&self, answer: Answer, cx: &mut Cx) -> Flow {
        cx.send(Op::Answer(self.review.id, answer));
        Flow::Close
    }

    fn areas(&self, area: Rect) -> [Rect; 3] {
        let field = self.field.as_ref().map_or(0, |(field, _)| field.height());
        let preface = Constraint::Length(cells(self.preface.len()));
        Layout::vertical([preface, Constraint::Fill(1), Constraint::Length(field)])
            .areas(inside(area))
    }

    fn title(&self) -> String {
        let title = match &self.review.proposal {
            Proposal::Edit(FileEdit { path, before: None, .. }) => format!("Create {path}"),
            Proposal::Edit(FileEdit { path, after: None, .. }) => format!("Delete {path}"),
            Proposal::Edit(FileEdit { path, .. }) => format!("Edit {path}"),
            _ => self.review.title.clone(),
        };
        format!(
            "{}{}",
            reveal(&self.review.signed(&title)),
            if self.edited { " (as you edited it)" } else { "" }
        )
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
        let ticked = self.kept.iter().filter(|&&kept| kept).count();
        let accept = match self.kept.len() {
            all if all == ticked => "accept".to_owned(),
            all => format!("accept {ticked} of {all}"),
        };
        let mut all = hints([(Accept, &accept), (Reject, "reject")]);
        all.extend(self.review.kind.iter().map(|kind| (AcceptAll, format!("all {kind}"))));
        all.extend(self.rules().first().map(|_| (AcceptAndSave, "save rule".to_owned())));
        if self.kept.len() > 1 {
            all.extend(hints([(Toggle, "hunk"), (NextHunk, "next")]));
        }
        if !matches!(
            self.review.proposal,
            Proposal::Other(_) | Proposal::Edit(FileEdit { after: None, .. })
        ) {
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
        match (command, &mut self.body) {
            // An edit cannot be accepted until its diff is on the screen.
            (Command::Accept | Command::AcceptAll, _) if self.comparing.is_pending() => {}
            (Command::Accept, _) => return self.answer(self.acceptance(false), cx),
            (Command::AcceptAll, _) => return self.answer(self.acceptance(true), cx),
            (Command::Reject, _) => {
                return self.answer(Answer::Reject { reason: self.comment.clone() }, cx);
            }
            (Command::RejectWithReason, _) => {
                self.field = Some((Field::new("Reason › ", remark), command))
            }
            (Command::Comment, _) => self.field = Some((Field::new("Comment › ", remark), command)),
            (Command::EditExternally, _) => match self.content() {
                Some((name, content)) => self.editing = cx.edit(name, content.to_vec()),
                None => cx.say("There is nothing to edit here"),
            },
            (Command::Toggle, Body::Diff(view)) => {
                self.kept[view.hunk()] ^= true;
                self.toggled.push(view.hunk());
            }
            (Command::Undo, _) => {
                self.toggled.pop().into_iter().for_each(|hunk| self.kept[hunk] ^= true)
            }
            (Command::Up, Body::Diff(view)) => view.browse(-1),
            (Command::Down, Body::Diff(view)) => view.browse(1),
            (_, Body::Diff(view)) => return view.command(command).into(),
            (_, Body::Text(text)) => return text.command(command).into(),
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.iter_mut().for_each(|(field, _)| field.editor.insert(text));
    }

    fn scroll(&mut self, by: isize) {
        match &mut self.body {
            Body::Diff(view) => view.scroll(by),
            Body::Text(text) => text.scroll(by),
        }
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        if let Some(content) = cx.receive(&mut self.editing) {
            self.apply_user_edit(content, cx);
        }
        if let (Some(diff), Proposal::Edit(edit)) =
            (cx.receive(&mut self.comparing), &self.review.proposal)
        {
            self.review.cautions.extend(diff.as_ref().and_then(Diff::encoding_change));
            self.kept = vec![true; diff.as_ref().map_or(0, |diff| diff.hunks.len())];
            let size = edit.after.as_ref().or(edit.before.as_ref()).map_or(0, |bytes| bytes.len());
            self.body = match diff {
                None => Body::text(&format!("A binary file of {}.", text::bytes(size as u64))),
                Some(diff) if diff.hunks.is_empty() => Body::text("No line changes."),
                Some(diff) => Body::Diff(DiffView::new(&edit.path, diff).into()),
            };
        }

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
        let body = match &mut self.body {
            Body::Diff(view) => view.measure(width),
            Body::Text(text) => text.measure(width, cx),
        };
        let area = bottom_rows(room, self.preface.len() + body + usize::from(field));
        let [_, body, _] = self.areas(area);
        match &mut self.body {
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
        let (mut corner, (above, below)) = match &self.body {
            Body::Diff(view) => (widgets::stat(view.diff.stat(), theme), view.hidden()),
            Body::Text(text) => (vec![], text.hidden()),
        };
        if let Proposal::Command { folder, .. } = &self.review.proposal {
            let folder = widgets::short_path(&reveal(folder), usize::from(area.width / 2));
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

        let [preface, body, field_area] = self.areas(area);
        draw_lines(&self.preface, preface, buffer);
        match &self.body {
            Body::Diff(view) => view.view(body, buffer, Marks::Hunks(&self.kept), theme),
            Body::Text(text) => text.view(body, buffer),
        }
        self.field.as_ref().map(|(field, _)| field.view(field_area, buffer, theme))
    }
}

impl Body {
    fn text(text: &str) -> Self {
        Self::Text(Pager::new(text).into())
    }
}

fn numbered(steps: &[String]) -> String {
    (1..)
        .zip(steps)
        .map(|(number, step)| format!("{number}. {step}"))
        .collect::<Vec<_>>()
        .join("\n")
}
