//! The timeline modal, in which the user goes through the turns and their steps, and rewinds.
//!
//! `rows` is the list on the left, `detail` is what the right shows of the selected row, and
//! `bisection` is the box under the list. This file takes the keys, and decides what the detail is of.

mod bisection;
mod detail;
mod listing;
mod rows;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

use self::detail::{Detail, Subject};
use self::rows::{Row, Rows};
use super::field::Field;
use super::{Flow, Hint, Modal, hints};
use crate::frontend::slash;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cells, cover, draw_lines, frame, inside};
use crate::history::reader::{Checkpoint, Story};
use crate::protocol::{
    ActionId, BisectSpec, Bisection, CheckpointId, Event, Op, OpId, RewindScope, RewindTarget,
};
use crate::util::text;

/// The checkpoints beside the details of the selected one. `/rewind` opens it.
#[derive(Default)]
pub struct Timeline {
    rows: Rows,
    loading: Task<Vec<Checkpoint>>,
    /// The steps come second, as they take a scan of the project.
    loading_story: Task<Story>,
    /// Where the user has asked to start, while its name is looked up.
    resolving: Task<RewindTarget>,
    /// What to select once it has been loaded.
    wanted: Option<RewindTarget>,
    mode: Mode,
    scope: RewindScope,
    /// The point that the selected one is compared with.
    marked: Option<CheckpointId>,
    detail: Detail,
    input: Option<(Purpose, Field)>,
    /// The op that last named a checkpoint.
    naming: Option<OpId>,
    bisection: Option<Bisection>,
}

/// What the user has asked to see of the selected row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    /// For a step, its changes. For any other row, the preview of going there.
    #[default]
    Usual,
    Changes,
    Go,
    /// The preview of another rewind than that to the row.
    Other(RewindTarget),
}

/// What the text field is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Search,
    Name(CheckpointId),
}

/// Where the parts of the timeline are on screen.
struct Areas {
    rows: Rect,
    input: Rect,
    bisection: Rect,
    detail: Rect,
}

impl Timeline {
    /// Opens at the last turn.
    pub fn new(cx: &mut Cx) -> Self {
        let mut timeline = Self { bisection: cx.status().bisection.clone(), ..Self::default() };
        timeline.refresh(cx);
        timeline
    }

    /// Opens with the preview of what the `argument` of `/rewind` asks for.
    pub fn asked_for(argument: &str, cx: &mut Cx) -> Self {
        let (conversation, argument) = (cx.conversation(), argument.to_owned());
        let resolving = cx.run(move |reader| {
            slash::rewind_target(&argument, |typed| reader.checkpoint(&conversation, typed))
        });
        Self { resolving, ..Self::new(cx) }
    }

    /// What the detail is to show now. `None` until there are rows.
    fn subject(&self) -> Option<Subject> {
        let row = self.rows.selected();
        let go = |id| Subject::Rewind(RewindTarget::Checkpoint(id), self.scope);
        Some(match (self.mode, row, row.and_then(Row::checkpoint), self.marked) {
            (Mode::Other(target), ..) => Subject::Rewind(target, self.scope),
            (_, None, ..) if !self.rows.is_filtered() => return None,
            (_, None, ..) => Subject::Nothing("No prompt or path matches."),
            (_, _, None, _) => Subject::Nothing("You are here. Nothing lies before this yet."),
            (Mode::Go, _, Some(id), _) => go(id),
            (_, Some(row), Some(id), Some(marked)) if marked != id => {
                Subject::Between(marked, Some(id).filter(|_| !row.is_now()))
            }
            (mode, Some(row), Some(id), _) => match row.action() {
                Some(action) if mode == Mode::Changes || matches!(row, Row::Step(_)) => {
                    Subject::Changes(action)
                }
                _ => go(id),
            },
        })
    }

    /// Takes in what has been loaded, and loads the detail if its subject has changed.
    fn update(&mut self, cx: &mut Cx) {
        self.wanted = cx.receive(&mut self.resolving).or(self.wanted);
        if let Some(checkpoints) = cx.receive(&mut self.loading) {
            self.rows.set_checkpoints(checkpoints);
            self.detail.forget_subject();
        }
        if let Some(story) = cx.receive(&mut self.loading_story) {
            self.rows.set_story(Arc::new(story));
            self.detail.story_has_changed();
        }
        if let Some((Purpose::Search, field)) = &self.input {
            self.rows.filter(field.editor.text());
        }
        if self.loading.is_pending() || self.resolving.is_pending() {
            return;
        }
        self.select_wanted(cx);
        if let Some(subject) = self.subject().filter(|_| self.wanted.is_none()) {
            let moment = self.rows.selected().filter(|row| !row.is_now()).and_then(Row::checkpoint);
            self.detail.show(subject, moment, self.rows.story(), cx);
        }
    }

    fn select_wanted(&mut self, cx: &mut Cx) {
        let needs_story = match self.wanted {
            None => return,
            Some(RewindTarget::Checkpoint(id)) => !self.rows.has_checkpoint(id),
            Some(target) => target != RewindTarget::Redo,
        };
        match self.wanted.take_if(|_| !needs_story || !self.loading_story.is_pending()) {
            Some(RewindTarget::Checkpoint(id)) if self.rows.select_checkpoint(id) => {
                self.mode = Mode::Go
            }
            Some(RewindTarget::Checkpoint(id)) if !self.rows.select_action(id.action()) => {
                cx.say(format!("This conversation has no checkpoint {id}"));
                self.rows.move_by(isize::MAX);
            }
            Some(target) => {
                match target {
                    RewindTarget::Only(action) | RewindTarget::Again(action) => {
                        _ = self.rows.select_action(action)
                    }
                    RewindTarget::Redo => self.rows.move_by(isize::MAX),
                    _ => {}
                }
                self.mode = Mode::Other(target);
            }
            None => {}
        }
    }

    fn move_by(&mut self, by: isize) {
        self.rows.move_by(by);
        self.leave_mode();
    }

    /// Goes back to what is usual for a row, as another has been selected.
    fn leave_mode(&mut self) {
        if self.mode != Mode::Changes {
            self.mode = Mode::Usual;
        }
    }

    fn toggle_mode(&mut self, mode: Mode) {
        self.mode = if self.mode == mode { Mode::Usual } else { mode };
    }

    /// Sends the rewind whose preview is on the screen, or else shows the preview of going to the row.
    fn submit(&mut self, cx: &mut Cx) -> Flow {
        let Some(subject @ Subject::Rewind(target, _)) = self.subject() else {
            self.mode = Mode::Go;
            return Flow::Handled;
        };
        let Some((rewind, has_files)) = self.detail.rewind(subject) else { return Flow::Handled };
        let is_here = matches!(target, RewindTarget::Checkpoint(_))
            && self.rows.selected().is_some_and(Row::is_now);
        if is_here && !has_files {
            return Flow::Close;
        }
        if !cx.require_idle() {
            return Flow::Handled;
        }
        cx.send(Op::Rewind(rewind));
        Flow::Close
    }

    /// Goes to before the selected prompt, so that a race can try that prompt again.
    fn race(&mut self, cx: &mut Cx) -> Flow {
        let is_at_prompt = matches!(
            self.subject(),
            Some(Subject::Rewind(
                RewindTarget::Checkpoint(CheckpointId::Before(ActionId::Turn(_))),
                RewindScope::Both
            ))
        );
        if !is_at_prompt {
            cx.say("To race a prompt again, select it, with files and chat");
            return Flow::Handled;
        }
        let flow = self.submit(cx);
        if flow == Flow::Close {
            cx.intend(Intent::RaceAfterRewind);
        }
        flow
    }

    /// The rewind that takes the selected row back alone, or that brings it back.
    fn only(&self) -> Option<RewindTarget> {
        let action = self.rows.selected()?.action()?;
        Some(match self.rows.is_taken_back(action) {
            true => RewindTarget::Again(action),
            false => RewindTarget::Only(action),
        })
    }

    fn bisect(&self, cx: &mut Cx) {
        if cx.require_idle() {
            let from = self.marked.map(|id| id.to_string());
            cx.send(Op::Bisect(BisectSpec { from, ..BisectSpec::default() }));
        }
    }

    /// Closes the latest thing that the user has opened. Returns false if there is none.
    fn step_back(&mut self) -> bool {
        if self.detail.close_file() {
            return true;
        }
        let is_step = matches!(self.rows.selected(), Some(Row::Step(_)));
        match self.mode {
            Mode::Go if is_step => self.mode = Mode::Usual,
            Mode::Other(RewindTarget::Only(_) | RewindTarget::Again(_)) => self.mode = Mode::Usual,
            _ if self.marked.take().is_some() => {}
            _ if self.rows.is_filtered() => self.rows.filter(""),
            _ => return false,
        }
        true
    }

    fn type_command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        let Some((purpose, field)) = &mut self.input else { return Flow::Ignored };
        match (command, *purpose) {
            (Command::Submit, Purpose::Name(id)) => {
                self.naming = cx.submit(Op::NameCheckpoint(id, field.text().unwrap_or_default()));
                self.input = None;
            }
            (Command::Submit, Purpose::Search) => {
                self.rows.filter(field.editor.text());
                self.input = None;
            }
            (Command::Cancel | Command::Interrupt, purpose) => {
                if purpose == Purpose::Search {
                    self.rows.filter("");
                }
                self.input = None;
            }
            (Command::Up, Purpose::Search) => self.move_by(-1),
            (Command::Down, Purpose::Search) => self.move_by(1),
            (Command::Newline, _) => {}
            _ => return field.editor.command(command).into(),
        }
        Flow::Handled
    }

    fn follow_bisection(&mut self, bisection: &Bisection) {
        self.bisection = Some(bisection.clone());
        self.rows.show_trials(&bisection.trials);
        if let Some(culprit) = bisection.culprit() {
            self.marked = None;
            // A step of another conversation has no row, so its preview stands in for it.
            self.mode = match self.rows.select_action(culprit.action) {
                true => Mode::Usual,
                false => Mode::Other(RewindTarget::Only(culprit.action)),
            };
        }
    }

    fn areas(&self, area: Rect) -> Areas {
        let is_wide = area.width >= 110;
        let [left, _] =
            Layout::horizontal([Constraint::Percentage(38), Constraint::Fill(1)]).areas(area);
        let width = inside(if is_wide { left } else { area }).width;
        let bisection =
            self.bisection.as_ref().map(|it| bisection::lines(it, width, &Theme::default()).len());
        let bisection = bisection.map_or(0, |lines| cells(lines + 2).min(area.height / 2));
        let input = if self.input.is_some() { 3 } else { 0 };
        let [left, detail] = match is_wide {
            true => Layout::horizontal([Constraint::Length(left.width), Constraint::Fill(1)])
                .areas(area),
            false => {
                let rows = cells(self.rows.len()).min(area.height / 4).max(1) + 2;
                Layout::vertical([
                    Constraint::Length(rows + input + bisection),
                    Constraint::Fill(1),
                ])
                .areas(area)
            }
        };
        let column =
            [Constraint::Fill(1), Constraint::Length(input), Constraint::Length(bisection)];
        let [rows, input, bisection] = Layout::vertical(column).areas(left);
        Areas { rows, input, bisection, detail }
    }
}

impl Modal for Timeline {
    fn scope(&self) -> Scope {
        if self.input.is_some() { Scope::Text } else { Scope::Timeline }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        match &self.input {
            Some((Purpose::Search, _)) => return hints([(Submit, "keep"), (Cancel, "show all")]),
            Some((Purpose::Name(_), _)) => return hints([(Submit, "save"), (Cancel, "cancel")]),
            None => {}
        }
        let only = match self.only() {
            Some(RewindTarget::Again(_)) => "bring back",
            _ => "take back",
        };
        let mut all = match self.subject() {
            Some(Subject::Rewind(RewindTarget::Redo, _)) => {
                hints([(Submit, "redo"), (Redo, "back")])
            }
            Some(Subject::Rewind(RewindTarget::Only(_) | RewindTarget::Again(_), _)) => {
                hints([(Submit, only), (Cancel, "back")])
            }
            Some(Subject::Rewind(..)) => hints([(Submit, "go"), (Redo, "redo")]),
            _ => hints([(Submit, "go there…")]),
        };
        if self.bisection.as_ref().is_some_and(|it| it.culprit().is_some()) {
            all.extend(hints([(FixCulprit, "hand to the agent")]));
        }
        if self.rows.can_open() {
            all.extend(hints([(Right, "steps")]));
        }
        if self.only().is_some() && !matches!(self.mode, Mode::Other(_)) {
            all.extend(hints([(TakeBack, only)]));
        }
        all.extend(self.detail.hints());
        if !matches!(
            self.subject(),
            Some(Subject::Rewind(RewindTarget::Only(_) | RewindTarget::Again(_), _))
        ) {
            all.extend(hints([(Cancel, "close")]));
        }
        all.extend(hints([
            (Mark, if self.marked.is_some() { "unmark" } else { "compare" }),
            (Search, "search"),
            (NameCheckpoint, "name"),
            (Bisect, "bisect"),
            (OwnChanges, "its changes"),
            (Race, "race"),
            (PageDown, "diff"),
            (Split, "split"),
        ]));
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        if self.input.is_some() {
            return self.type_command(command, cx);
        }
        let selected = self.rows.selected().and_then(Row::checkpoint);
        match command {
            _ if self.detail.command(command, cx) => {}
            Command::Submit => return self.submit(cx),
            Command::Race => return self.race(cx),
            Command::Cancel => return self.step_back().into(),
            Command::Right | Command::Left => {
                self.rows.set_open(command == Command::Right);
                self.leave_mode();
            }
            Command::NextScope => {
                self.scope = match self.scope {
                    RewindScope::Both => RewindScope::Files,
                    RewindScope::Files => RewindScope::Chat,
                    RewindScope::Chat => RewindScope::Both,
                }
            }
            Command::Redo => self.toggle_mode(Mode::Other(RewindTarget::Redo)),
            Command::OwnChanges => self.toggle_mode(Mode::Changes),
            Command::TakeBack => match self.only() {
                Some(target) => self.toggle_mode(Mode::Other(target)),
                None => cx.say("Select a turn or a step to take back"),
            },
            Command::Mark => {
                self.marked = selected.filter(|_| self.marked.is_none());
                self.mode = Mode::Usual;
                if self.marked.is_some() {
                    cx.say("Marked. Select another row to see the difference");
                }
            }
            Command::Search => {
                self.input = Some((Purpose::Search, Field::new("Find › ", self.rows.phrase())))
            }
            Command::NameCheckpoint => {
                let name = self.rows.selected().and_then(Row::name).unwrap_or_default();
                self.input = selected.map(|id| (Purpose::Name(id), Field::new("Name › ", name)));
            }
            Command::Bisect => self.bisect(cx),
            Command::FixCulprit
                if self.bisection.as_ref().is_some_and(|it| it.culprit().is_some()) =>
            {
                cx.intend(Intent::Op(Op::FixCulprit));
                return Flow::Close;
            }
            _ => match command.distance(0) {
                Some(by) => self.move_by(by),
                None => return Flow::Ignored,
            },
        }
        self.update(cx);
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        if let Some((_, field)) = &mut self.input {
            field.editor.insert(text::head(text, 200).lines().next().unwrap_or_default());
        }
    }

    fn scroll(&mut self, by: isize) {
        self.detail.scroll(by);
    }

    fn click(&mut self, at: Position, area: Rect, cx: &mut Cx) -> Flow {
        let areas = self.areas(area);
        if self.rows.click(at, inside(areas.rows)) {
            self.leave_mode();
            self.detail.leave_files();
        } else {
            self.detail.click(at, areas.detail, cx);
        }
        self.update(cx);
        Flow::Handled
    }

    fn refresh(&mut self, cx: &mut Cx) {
        let (conversation, same) = (cx.conversation(), cx.conversation());
        self.loading = cx.run(move |reader| reader.timeline(&conversation));
        self.loading_story = cx.run(move |reader| reader.story(&same));
    }

    fn on_event(&mut self, event: &Event, cx: &mut Cx) {
        match event {
            Event::Bisection(bisection) => self.follow_bisection(bisection),
            Event::Done(_) => {
                self.bisection.clone_from(&cx.status().bisection);
                self.rows.show_trials(self.bisection.as_ref().map_or(&[], |it| &it.trials));
                self.refresh(cx);
            }
            Event::Ack { op, result } if self.naming == Some(*op) => match result {
                Ok(()) => self.refresh(cx),
                Err(failure) => cx.say(&failure.message),
            },
            _ => {}
        }
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        self.update(cx);
        let areas = self.areas(room);
        if let Some((_, field)) = &mut self.input {
            field.lay_out(inside(areas.input).width);
        }
        self.detail.lay_out(areas.detail, cx);
        room
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        let areas = self.areas(area);
        let title = match self.rows.phrase() {
            "" => "Timeline".to_owned(),
            phrase => format!("Timeline · “{}”", text::one_line(phrase, 20)),
        };
        let has_keys = !self.detail.has_keys() && self.input.is_none();
        cover(frame(&title, has_keys, theme), areas.rows, buffer);
        self.rows.draw(self.marked, inside(areas.rows), buffer, theme);
        if let Some(bisection) = &self.bisection {
            cover(frame("Bisect", false, theme), areas.bisection, buffer);
            let room = inside(areas.bisection);
            draw_lines(bisection::lines(bisection, room.width, theme), room, buffer);
        }
        self.detail.draw(areas.detail, buffer, theme);
        let (_, field) = self.input.as_ref()?;
        cover(frame("", true, theme), areas.input, buffer);
        Some(field.view(inside(areas.input), buffer, theme))
    }
}
