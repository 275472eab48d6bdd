//! The review of a landing. With one worktree it is a hunk review of several files, and with the
//! attempts of a race it is the comparison screen.

mod screen;
mod ticks;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use self::screen::{Cursor, Screen};
use self::ticks::{Rivals, Version, rivals_of};
use super::{Flow, Hint, Modal, Need, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::step;
use crate::protocol::{Answer, Landing, Op, RequestId};

/// An open [`Landing`], with the user's ticks. None of them reach the agent until the user answers.
pub struct LandingModal {
    id: RequestId,
    landing: Arc<Landing>,
    paths: Vec<Rivals>,
    comparing: Task<Vec<Rivals>>,
    cursor: Cursor,
    screen: Screen,
    /// For each toggle, the index of its path, and the ticks of that path's versions before it.
    toggled: Vec<(usize, Vec<Vec<bool>>)>,
}

impl LandingModal {
    /// `cautions` are what the user should weigh.
    pub fn new(
        id: RequestId,
        title: String,
        cautions: Vec<String>,
        landing: Landing,
        cx: &mut Cx,
    ) -> Self {
        let landing = Arc::new(landing);
        let compared = landing.clone();
        let comparing = cx.run(move |reader| Ok(rivals_of(&compared, reader.project())));
        let (paths, cursor, toggled) = Default::default();
        Self {
            id,
            screen: Screen::new(title, cautions),
            landing,
            paths,
            comparing,
            cursor,
            toggled,
        }
    }

    fn version(&mut self) -> Option<&mut Version> {
        self.paths.get_mut(self.cursor.path)?.versions[self.cursor.offer].as_mut()
    }

    fn toggle(&mut self, is_whole: bool) {
        let hunk = self.version().map(|version| version.file.view.hunk()).filter(|_| !is_whole);
        let Some(path) = self.paths.get_mut(self.cursor.path) else { return };
        self.toggled.push((
            self.cursor.path,
            path.versions.iter().flatten().map(|it| it.ticks.clone()).collect(),
        ));
        path.toggle(self.cursor.offer, hunk);
    }

    fn undo(&mut self) {
        let Some((path, ticks)) = self.toggled.pop() else { return };
        self.paths[path]
            .versions
            .iter_mut()
            .flatten()
            .zip(ticks)
            .for_each(|(version, ticks)| version.ticks = ticks);
    }

    /// Moves by `by` hunks, or with `browses` through a hunk that is taller than the view. Past the
    /// first or last hunk, selects the previous or next file.
    fn step_hunk(&mut self, by: isize, browses: bool) {
        let has_moved = self.version().is_some_and(|Version { file, .. }| {
            let before = (file.view.hunk(), file.view.hidden());
            match browses {
                true => file.view.browse(by),
                false => file.view.go_to_hunk(before.0.saturating_add_signed(by)),
            }
            before.0 != file.view.hunk() || (browses && before.1 != file.view.hidden())
        });
        if !has_moved {
            self.cursor.path = step(self.cursor.path, by, self.paths.len());
        }
    }

    /// What accepting would land, in a few words.
    fn choice(&self) -> String {
        let ticks = |offer: usize| {
            self.paths.iter().flat_map(move |it| &it.versions[offer]).flat_map(|it| &it.ticks)
        };
        let used = Vec::from_iter(
            (0..self.landing.offers.len()).filter(|&offer| ticks(offer).any(|&tick| tick)),
        );
        match used[..] {
            [] => "nothing".to_owned(),
            [offer] => match (ticks(offer).filter(|&&tick| tick).count(), ticks(offer).count()) {
                (ticked, all) if ticked < all => format!("{ticked} of {all}"),
                _ if self.landing.offers.len() == 1 => "all".to_owned(),
                _ => self.landing.offers[offer].name(),
            },
            _ => "the mix".to_owned(),
        }
    }

    fn land(&self, checks_first: bool, cx: &mut Cx) -> Flow {
        let picks = Vec::from_iter(self.paths.iter().flat_map(Rivals::picks));
        if picks.is_empty() {
            // That is also so until the diffs are on the screen.
            cx.say("Nothing is ticked");
            return Flow::Handled;
        }
        self.answer(Answer::Land { picks, checks_first }, cx)
    }

    fn answer(&self, answer: Answer, cx: &mut Cx) -> Flow {
        cx.send(Op::Answer(self.id, answer));
        Flow::Close
    }
}

impl Modal for LandingModal {
    fn scope(&self) -> Scope {
        Scope::Landing
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        let mut all = hints([(Accept, &format!("land {}", self.choice()))]);
        if self.landing.offers.len() > 1 {
            all.extend(hints([(Right, "attempt"), (Submit, "choose")]));
        }
        all.extend(self.landing.can_resolve.then(|| (Resolve, "resolve".to_owned())));
        all.extend(hints([(Toggle, "hunk"), (Reject, "not now")]));
        all.extend(self.landing.check.as_ref().map(|_| (CheckAndAccept, "check first".to_owned())));
        all.extend(hints([(NextFile, "next file"), (ToggleFile, "tick file"), (Help, "help")]));
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        let (Cursor { path, offer }, offers) = (self.cursor, self.landing.offers.len());
        match command {
            Command::Accept => return self.land(false, cx),
            Command::CheckAndAccept if self.landing.check.is_none() => {
                cx.say("This project has no check")
            }
            Command::CheckAndAccept => return self.land(true, cx),
            Command::Resolve if !self.landing.can_resolve => {
                cx.say("There is nothing for the agent to resolve here")
            }
            Command::Resolve => return self.answer(Answer::Resolve, cx),
            Command::Reject => return self.answer(Answer::REJECT, cx),
            Command::Submit => self.paths.iter_mut().for_each(|path| path.take(offer)),
            Command::Toggle | Command::ToggleFile => self.toggle(command == Command::ToggleFile),
            Command::Undo => self.undo(),
            Command::Left if offers > 1 => self.cursor.offer = step(offer, -1, offers),
            Command::Right if offers > 1 => self.cursor.offer = step(offer, 1, offers),
            Command::PreviousFile | Command::Left => {
                self.cursor.path = step(path, -1, self.paths.len())
            }
            Command::NextFile | Command::Right => {
                self.cursor.path = step(path, 1, self.paths.len())
            }
            Command::Up | Command::PreviousHunk => self.step_hunk(-1, command == Command::Up),
            Command::Down | Command::NextHunk => self.step_hunk(1, command == Command::Down),
            _ => return self.version().is_some_and(|it| it.file.view.command(command)).into(),
        }
        Flow::Handled
    }

    fn scroll(&mut self, by: isize) {
        self.version().into_iter().for_each(|version| version.file.view.scroll(by));
    }

    fn need(&self) -> Need {
        Need::All
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        if let Some(paths) = cx.receive(&mut self.comparing) {
            self.cursor.path = paths.iter().position(|it| it.versions[0].is_some()).unwrap_or(0);
            self.paths = paths;
        }
        self.screen.lay_out(room, &self.landing, &mut self.paths, self.cursor, cx);
        room
    }

    fn view(&self, _: Rect, buffer: &mut Buffer, focused: bool, theme: &Theme) -> Option<Position> {
        self.screen.draw(&self.landing, &self.paths, self.cursor, focused, buffer, theme);
        None
    }
}
