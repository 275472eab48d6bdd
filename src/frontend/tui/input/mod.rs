//! Keys, pastes and the mouse: who gets them.

mod actions;
mod letters;
mod menus;
mod mouse;

use std::time::{Duration, Instant};

use termina::escape::osc::{ColorOrQuery, DynamicColorNumber, Osc};
use termina::event::{Event, KeyEventKind};
use termina::style::RgbColor;

pub use self::letters::Letters;
use self::letters::Reading;
pub use self::mouse::Selection;
use super::command::Command;
use super::composer::{Composer, MAX_PASTE};
use super::fuzzy::Seek;
use super::keymap::{Key, Scope};
use super::modals::{Flow, Modal};
use super::state::{Focus, State};
use super::widgets::inside;
use crate::protocol::{Op, RequestId};
use crate::util::text;

/// A review ignores answers for this long: the key was meant for what was there before.
const GRACE: Duration = Duration::from_millis(300);
/// Two keys within this time belong together.
const TOGETHER: Duration = Duration::from_millis(1000);

/// An open review or question.
pub struct Request {
    pub id: RequestId,
    pub modal: Box<dyn Modal>,
    /// Whether it has had the keys.
    pub seen: bool,
    opened: Instant,
}

impl Request {
    pub fn new(id: RequestId, modal: Box<dyn Modal>, now: Instant) -> Self {
        Self { id, modal, seen: false, opened: now }
    }
}

impl State {
    pub(super) fn on_input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.on_key(key.into()),
            Event::Paste(text) if text.len() > MAX_PASTE => {
                self.cx.say(format!(
                    "That paste is over {}. Put it in a file",
                    text::bytes(MAX_PASTE as u64)
                ));
            }
            Event::Paste(text) if self.scope() == Scope::Terminal => {
                self.output.paste(&text, &mut self.cx)
            }
            Event::Paste(text) => self.insert(&text, Composer::paste),
            Event::Mouse(mouse) => self.on_mouse(mouse),
            Event::FocusIn => (self.away, self.outside.stale) = (false, true),
            Event::FocusOut => self.away = true,
            Event::Osc(Osc::ChangeDynamicColors(
                DynamicColorNumber::TextBackgroundColor,
                colours,
            )) => {
                if let [ColorOrQuery::Color(colour)] = colours[..] {
                    self.on_background(colour);
                }
            }
            _ => {}
        }
        self.composer.follow_caret(&mut self.cx);
    }

    fn on_background(&mut self, RgbColor { red, green, blue }: RgbColor) {
        let brightness =
            0.299 * f32::from(red) + 0.587 * f32::from(green) + 0.114 * f32::from(blue);
        if self.preferences.detected != "terminal" {
            self.preferences.detected = if brightness > 128.0 { "light" } else { "dark" };
            self.cx.restyle(self.preferences.current_theme());
        }
    }

    /// The layer that has the keys, if one has.
    pub(super) fn layer(&self) -> Option<&dyn Modal> {
        let request = self.request.as_ref().filter(|_| self.focus == Focus::Request);
        self.modals.last().or(request.map(|request| &request.modal)).map(|modal| &**modal)
    }

    pub(super) fn scope(&self) -> Scope {
        match (self.layer(), self.focus) {
            (Some(layer), _) => layer.scope(),
            (None, Focus::Composer) if self.composer.normal => Scope::Normal,
            (None, Focus::Composer) => Scope::Composer,
            (None, focus) => self.pane(focus).map_or(Scope::Chat, |pane| pane.scope()),
        }
    }

    fn on_key(&mut self, key: Key) {
        self.cx.flash = None;
        let (scope, now) = (self.scope(), self.cx.now);
        let armed =
            self.armed.take().filter(|&(_, at)| now - at < TOGETHER).map(|(command, _)| command);
        let Some(command) = self.preferences.keymap.command(scope, key) else {
            return match (scope, key.text()) {
                (Scope::Terminal, _) => self.output.press(key, &mut self.cx),
                // Backspace, for one, takes back the letter that a review holds.
                (_, None) => self.letters = Letters::default(),
                (Scope::Normal, _) => {}
                (_, Some(letter)) => self.insert(&letter.to_string(), Composer::insert),
            };
        };
        let is_for_review = self.focus == Focus::Request && self.modals.is_empty();
        if is_for_review && command == Command::Newline && self.letters.pending().is_some() {
            return self.insert("\n", Composer::insert);
        }
        if !is_for_review || !(key.text().is_some() || command == Command::Submit) {
            // An answer is given only if nothing at all follows it.
            self.letters = Letters::default();
        }
        if let Some(modal) = self.modals.last_mut() {
            match (modal.command(command, &mut self.cx), command) {
                (Flow::Close, _) | (Flow::Ignored, Command::Cancel | Command::Interrupt) => {
                    self.modals.pop();
                    // The review that comes back into view must not get a key meant for the layer.
                    self.request.iter_mut().for_each(|request| request.opened = now);
                }
                (
                    Flow::Ignored,
                    Command::Help | Command::Suspend | Command::Redraw | Command::Mouse,
                ) => self.run(command),
                _ => {}
            }
            return;
        }
        let handled = match self.focus {
            Focus::Request => self.request_key(key, command),
            Focus::Composer => self.composer_command(command),
            _ => self.pane_command(command),
        };
        match (handled, command) {
            (true, _) => {}
            (_, Command::Cancel) => self.cancel(armed == Some(command)),
            (_, Command::Interrupt) => self.interrupt(armed == Some(command)),
            _ => self.run(command),
        }
    }

    fn request_key(&mut self, key: Key, command: Command) -> bool {
        let (now, Some(request)) = (self.cx.now, &self.request) else { return false };
        let is_early = now - request.opened < GRACE;
        let Some(letter) = key.text() else {
            return match command {
                Command::Submit if is_early => true,
                Command::Submit if self.letters.pending().is_some() => self.answer_now(),
                _ => self.request_command(command),
            };
        };
        match self.letters.take(letter, command, is_early, now) {
            Reading::Harmless => return self.request_command(command),
            Reading::Typing => self.insert(&letter.to_string(), Composer::insert),
            Reading::Held => match self.letters.pending() {
                Some(command) => self.cx.say(format!("{}…", command.description())),
                None if is_early => {}
                None => self.cx.say("Press it again to accept, and save the rule shown"),
            },
        }
        true
    }

    fn request_command(&mut self, command: Command) -> bool {
        let Some(request) = &mut self.request else { return false };
        let flow = request.modal.command(command, &mut self.cx);
        if flow == Flow::Close {
            self.close_request();
        }
        flow != Flow::Ignored
    }

    /// Carries out the letter that a review holds, if no more typing has followed it.
    pub(super) fn answer_if_due(&mut self) {
        if self.letters.due().is_some_and(|due| due <= self.cx.now) {
            self.answer_now();
        }
    }

    fn answer_now(&mut self) -> bool {
        self.cx.flash = None;
        if let Some(command) = self.letters.confirm().filter(|&it| !self.request_command(it)) {
            self.run(command);
        }
        true
    }

    /// Text goes to a field that has the keys. Else `enter` puts it in the composer, after the letters
    /// that a review took before they turned out to begin a message.
    fn insert(&mut self, text: &str, enter: fn(&mut Composer, &str)) {
        self.cx.flash.take_if(|_| self.letters.pending().is_some());
        let (start, toggles) = self.letters.reclaim(self.cx.now);
        if let Some(modal) = self.modals.last_mut() {
            return modal.insert(text);
        }
        if let Some(request) = &mut self.request {
            if self.focus == Focus::Request && request.modal.scope() == Scope::Text {
                return request.modal.insert(&(start + text));
            }
            (0..toggles).for_each(|_| _ = request.modal.command(Command::Undo, &mut self.cx));
        }
        (self.focus, self.composer.normal) = (Focus::Composer, false);
        self.composer.insert(start.trim_start());
        enter(&mut self.composer, text);
    }

    fn composer_command(&mut self, command: Command) -> bool {
        match command {
            Command::Submit => self.submit(),
            Command::Up if self.composer.editor.is_empty() && !self.queued.is_empty() => {
                self.cx.send(Op::Unqueue)
            }
            _ => return self.composer.command(command, &mut self.cx),
        }
        true
    }

    fn pane_command(&mut self, command: Command) -> bool {
        if self.with_pane(self.focus, |pane, cx| pane.command(command, cx)) == Some(true) {
            return true;
        }
        let area = self.areas.of(self.focus).map_or(self.areas.transcript, inside);
        match (command, self.focus, command.distance(area.height.into())) {
            (Command::Cancel, ..) => self.focus = Focus::Composer,
            (Command::Top, Focus::Chat, _) => self.chat.scroll_to_top(),
            (Command::Bottom, Focus::Chat, _) => self.chat.follow(),
            (Command::NextMatch, Focus::Chat, _) => self.chat.find_again(Seek::Up),
            (Command::PreviousMatch, Focus::Chat, _) => self.chat.find_again(Seek::Down),
            (_, focus, Some(by)) => self.scroll(focus, by),
            _ => return false,
        }
        true
    }

    fn scroll(&mut self, focus: Focus, by: isize) {
        if self.with_pane(focus, |pane, _| pane.move_by(by)).is_none() {
            self.chat.scroll_by(by);
        }
    }

    fn cancel(&mut self, again: bool) {
        if self.cx.busy {
            self.cx.send(Op::Cancel);
        } else if again {
            self.run(Command::Timeline);
        } else {
            self.chat.find("", Seek::Nearest);
            self.chat.follow();
            self.arm(Command::Cancel, "open the timeline");
        }
    }

    /// The least destructive thing that there is to do.
    fn interrupt(&mut self, again: bool) {
        if !self.composer.editor.is_empty() {
            self.composer.clear();
            self.cx.say("Draft cleared. ↑ brings it back");
        } else if self.cx.busy {
            self.cx.send(Op::Cancel);
        } else if !std::mem::take(&mut self.composer.attachments).is_empty() {
            self.cx.say("Attachments removed");
        } else if again {
            self.run(Command::Quit);
        } else {
            self.arm(Command::Interrupt, "quit");
        }
    }

    fn arm(&mut self, command: Command, purpose: &str) {
        self.armed = Some((command, self.cx.now));
        if let Some(key) = self.preferences.keymap.key(Scope::Global, command) {
            self.cx.say(format!("Press {key} again to {purpose}"));
        }
    }
}
