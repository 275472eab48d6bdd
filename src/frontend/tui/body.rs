//! The parts of a tab, and which of them has the keys.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use ratatui::layout::{Position, Rect};
use serde::{Deserialize, Serialize};

use super::chat::Chat;
use super::chrome::Chrome;
use super::command::Command;
use super::composer::Composer;
use super::effect::{Cx, Effect, Intent, Task, WindowIntent};
use super::fuzzy::Seek;
use super::interactive::Interactive;
use super::keymap::{Key, Keymap, Scope};
use super::layout::Areas;
use super::letters::{Letters, Reading};
use super::panes::Panes;
use super::request::{KeyUse, RequestBox};
use super::saved::{Drafts, SavedState};
use super::widgets::inside;
use crate::frontend::slash::{self, Typed};
use crate::history::reader::Attribution;
use crate::protocol::{self, DoneReason, Event, Op, RaceSpec, Request, RunSpec, Slash};

/// A part of a tab that can have the keys. It is stored, so change it compatibly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Focus {
    Composer,
    /// The open review or question.
    Request,
    Chat,
    Files,
    Viewer,
    /// A process's terminal.
    Output,
    Plan,
    Changes,
    Processes,
}

impl Focus {
    /// One of these at a time stands above the chat.
    pub const CENTRE: [Self; 2] = [Self::Viewer, Self::Output];
    /// These are stacked in the right column.
    pub const RIGHT: [Self; 3] = [Self::Plan, Self::Changes, Self::Processes];
}

/// The chat, the composer and the panes of one conversation.
pub struct Body {
    pub chrome: Chrome,
    pub chat: Chat,
    pub composer: Composer,
    pub request: RequestBox,
    pub panes: Panes,
    /// The part that has the keys, unless a modal is open.
    pub focus: Focus,
    /// What Enter sends from an empty composer, once the first turn is over.
    pub suggested: Option<String>,
    /// Whether the rewind under way is to be followed by a race.
    pub races_next: bool,
    /// The step to show as soon as the chat has it. The next key forgets it.
    pub wanted_step: Option<Arc<Attribution>>,
    drafts: Drafts,
    /// The letters of another alphabet that a pane has lately taken.
    letters: Letters,
    /// A `!` command that has the terminal.
    interacting: Task<()>,
    /// What the user is told as soon as a conversation is open.
    notices: Vec<String>,
}

impl Body {
    pub fn new(id: &str, mut saved: SavedState, notices: Vec<String>) -> Self {
        let (history, arrangement) =
            (std::mem::take(&mut saved.history), saved.arrangement.clone());
        let (drafts, draft) = Drafts::new(saved, id);
        Self {
            chrome: Chrome::default(),
            chat: Chat::default(),
            composer: Composer::new(&draft, history),
            request: RequestBox::default(),
            panes: Panes::new(arrangement),
            focus: Focus::Composer,
            suggested: None,
            races_next: false,
            wanted_step: None,
            drafts,
            letters: Letters::default(),
            interacting: Task::default(),
            notices,
        }
    }

    /// Shows what happened before this window joined: `transcript`, and the status in `cx`.
    fn join(&mut self, transcript: &[Event], is_covered: bool, cx: &mut Cx) {
        transcript.iter().for_each(|event| self.chat.apply(event));
        if cx.status().conversation.is_some() {
            self.on_opened(cx);
        }
        self.panes.forget_viewing();
        // A review that was open before the window fell behind keeps the user's ticks and edits.
        if self.request.id() != cx.status().request.as_ref().map(Request::id) {
            self.close_request();
            self.open_request(is_covered, cx);
        }
    }

    fn close_request(&mut self) {
        if let Some(id) = self.request.id() {
            self.request.close(id);
        }
        self.leave_closed_request();
    }

    /// Takes an event that `cx` has already applied. The tab `is_covered` while a modal is open.
    pub fn on_event(&mut self, event: Event, is_covered: bool, cx: &mut Cx) {
        self.chat.apply(&event);
        self.panes.on_event(&event, cx);
        match event {
            Event::Opened { .. } => self.on_opened(cx),
            Event::Joined(state) => self.join(&state.transcript, is_covered, cx),
            Event::Closed(_) => self.close_request(),
            Event::Review(_) | Event::Question(_) => self.open_request(is_covered, cx),
            Event::RequestClosed(id) => {
                self.request.close(id);
                self.leave_closed_request();
            }
            Event::Done(done) => {
                self.chrome.reload(cx);
                if std::mem::take(&mut self.races_next) && done.reason == DoneReason::Finished {
                    self.replace_draft(&format!("/race {} --try ", self.composer.text().trim()));
                    cx.say("Name each entrant after --try");
                }
            }
            _ => {}
        }
    }

    fn on_opened(&mut self, cx: &mut Cx) {
        self.panes.reload(cx);
        self.chrome.reload(cx);
        self.notices.drain(..).for_each(|notice| self.chat.notice(&notice));
    }

    /// Tells the user something in the chat. Opening the conversation replaces the chat, so what is
    /// said before that is said again then.
    pub fn notice(&mut self, text: &str, cx: &Cx) {
        self.chat.notice(text);
        if cx.status().conversation.is_none() {
            self.notices.push(text.to_owned());
        }
    }

    /// Shows the agent's request, if it has one. It takes the keys only if they are not in use.
    fn open_request(&mut self, is_covered: bool, cx: &mut Cx) {
        let Some(request) = cx.status().request.clone() else { return };
        self.request.open(request, cx);
        if is_covered || !matches!(self.focus, Focus::Composer | Focus::Request) {
            cx.say("The agent is waiting for you");
        } else if self.composer.editor.is_empty() {
            self.request.mark_seen();
            (self.focus, cx.flash) = (Focus::Request, None);
        }
    }

    fn leave_closed_request(&mut self) {
        if self.focus == Focus::Request && !self.request.is_open() {
            self.focus = Focus::Composer;
            // The user may have scrolled back to judge the request, and now wants to see what comes of it.
            self.chat.follow();
        }
    }

    /// Takes in the results of finished tasks, before a frame.
    pub fn poll(&mut self, cx: &mut Cx) {
        if let Some(result) = self.interacting.take() {
            result.unwrap_or_else(|error| cx.say(format!("{error:#}")));
            self.panes.reload(cx);
            self.chrome.reload(cx);
        }
        if self.composer.attach_dropped(cx) {
            self.submit(cx);
        }
        self.chrome.poll(cx);
        self.chat.poll(cx);
        if let Some(step) = self.wanted_step.take() {
            self.wanted_step =
                (self.chat.fetch_past(true, cx) || !self.go_to_step(&step)).then_some(step);
        }
        self.panes.poll(self.focus, cx);
    }

    /// Puts the chat's cursor where `step` was taken. Returns false if the chat does not have that.
    pub fn go_to_step(&mut self, step: &Attribution) -> bool {
        let is_found = self.chat.point_at_call(&step.prompt, step.call.as_deref());
        if is_found {
            self.focus = Focus::Chat;
        }
        is_found
    }

    pub fn answer_if_due(&mut self, cx: &mut Cx) {
        self.request.answer_if_due(cx);
        self.leave_closed_request();
    }

    /// Puts the prompts that have come back into the composer, and tells the agent that they are there.
    pub fn take_returned(&mut self, cx: &mut Cx) {
        let returned = std::mem::take(&mut cx.agent.status.returned);
        if !returned.is_empty() {
            returned.into_iter().for_each(|prompt| self.composer.restore(prompt));
            cx.send(Op::TakeReturned);
        }
    }

    pub fn saved_state(&self, cx: &Cx) -> SavedState {
        let mut saved = self.drafts.with(self.composer.text(), cx.status().has_begun);
        (saved.history, saved.arrangement) =
            (self.composer.earlier(), self.panes.arrangement.clone());
        saved
    }

    /// Whose keys apply, if no modal is open.
    pub fn scope(&self) -> Scope {
        match (self.focus, self.request.modal()) {
            (Focus::Request, Some(request)) => request.scope(),
            (Focus::Composer, _) if self.composer.is_normal() => Scope::Normal,
            (Focus::Composer, _) => Scope::Composer,
            (focus, _) => self.panes.get(focus).map_or(Scope::Chat, |pane| pane.scope()),
        }
    }

    /// Takes a key that is bound to no command.
    pub fn type_key(&mut self, key: Key, cx: &mut Cx) {
        match (self.scope(), key.text()) {
            (Scope::Terminal, _) => self.panes.output.press(key, cx),
            (Scope::Normal, _) => _ = self.composer.normal_key(key, None, cx),
            // Backspace, for one, takes back the letter that a review holds.
            (_, None) => {
                self.request.forget_letters();
                self.letters = Letters::default();
            }
            (_, Some(letter)) => self.insert(&letter.to_string(), Composer::insert, cx),
        }
    }

    /// Gives text to the process or the field that has the keys. If none has, `enter` puts it in the
    /// composer, after the letters that a review took before they turned out to begin a message.
    pub fn insert(&mut self, text: &str, enter: fn(&mut Composer, &str), cx: &mut Cx) {
        let scope = self.scope();
        if scope == Scope::Terminal {
            return self.panes.output.paste(text, cx);
        }
        if self.focus == Focus::Request && scope == Scope::Text {
            return self.request.insert(text, cx);
        }
        let start = self.request.return_letters(cx) + &self.letters.reclaim(cx.now).0;
        self.focus = Focus::Composer;
        self.composer.start_typing();
        self.composer.insert(start.trim_start());
        enter(&mut self.composer, text);
    }

    /// Gives a key and its command to the part that has the keys. Returns whether that has used it.
    pub fn on_key(&mut self, key: Key, command: Command, areas: &Areas, cx: &mut Cx) -> bool {
        if self.focus != Focus::Request {
            self.request.forget_letters();
        }
        if self.is_held_for_pane(key, command, areas, cx) {
            return true;
        }
        match (self.focus, command) {
            (Focus::Request, Command::PageDown) if !self.chat.is_following() => return false,
            (Focus::Request, _) => match self.request.on_key(key, command, cx) {
                KeyUse::Used => self.leave_closed_request(),
                KeyUse::Typed(letter) => self.insert(&letter.to_string(), Composer::insert, cx),
                KeyUse::Ignored => return false,
            },
            (Focus::Composer, Command::Up)
                if self.composer.editor.is_empty() && !cx.status().queued.is_empty() =>
            {
                cx.send(Op::Unqueue)
            }
            (Focus::Composer, _) if self.composer.normal_key(key, Some(command), cx) => {}
            (Focus::Composer, Command::Submit) => self.submit(cx),
            (Focus::Composer, _) => return self.composer.command(command, cx),
            _ => return self.pane_command(command, areas, cx),
        }
        true
    }

    /// Takes a letter of another alphabet that may begin a message, or the key after it. Returns false
    /// for a key that is to take effect as usual.
    fn is_held_for_pane(&mut self, key: Key, command: Command, areas: &Areas, cx: &mut Cx) -> bool {
        let is_in_pane = !matches!(self.focus, Focus::Composer | Focus::Request);
        let is_doubtful = key.is_translated() || self.letters.pending().is_some();
        let Some(letter) = key.text().filter(|_| is_in_pane && is_doubtful) else {
            let held = std::mem::take(&mut self.letters).pending();
            let Some(held) = held.filter(|_| is_in_pane && key == Key::ENTER) else {
                return false;
            };
            if !self.pane_command(held, areas, cx) {
                cx.intend(Intent::Run(held));
            }
            return true;
        };
        match self.letters.take(key, command, false, cx.now) {
            Reading::Harmless => return false,
            Reading::Held => cx.flash = self.letters.announcement(),
            Reading::Typing => self.insert(&letter.to_string(), Composer::insert, cx),
        }
        true
    }

    /// The chat counts as a pane here.
    fn pane_command(&mut self, command: Command, areas: &Areas, cx: &mut Cx) -> bool {
        if self.panes.get_mut(self.focus).is_some_and(|pane| pane.command(command, cx)) {
            return true;
        }
        if self.focus == Focus::Chat && self.chat.command(command, cx) {
            return true;
        }
        let area = areas.of(self.focus).map_or(areas.transcript, inside);
        match (command, self.focus, command.distance(area.height.into())) {
            (Command::Cancel, ..) => self.focus = Focus::Composer,
            (Command::Top, Focus::Chat, _) => self.chat.scroll_to_top(),
            (Command::Bottom, Focus::Chat, _) => self.chat.follow(),
            (Command::NextMatch, Focus::Chat, _) => self.chat.find_again(Seek::Up),
            (Command::PreviousMatch, Focus::Chat, _) => self.chat.find_again(Seek::Down),
            (_, focus, Some(by)) => self.scroll(focus, by, cx),
            _ => return false,
        }
        true
    }

    /// Scrolls `part`, or the chat if that is the composer.
    pub fn scroll(&mut self, part: Focus, by: isize, cx: &mut Cx) {
        match (part, self.request.modal_mut(), self.panes.get_mut(part)) {
            (Focus::Request, Some(request), _) => request.scroll(by),
            (_, _, Some(pane)) => pane.move_by(by, cx),
            _ => self.chat.scroll_by(by),
        }
    }

    /// Takes a click on `part`, whose frame is `area`.
    pub fn click(&mut self, part: Focus, at: Position, area: Rect, cx: &mut Cx) {
        self.letters = Letters::default();
        // Letters are commands in the chat, and a click there is rarely a wish for that.
        self.focus = match (part, self.focus) {
            (Focus::Chat, Focus::Request | Focus::Chat) => self.focus,
            (Focus::Chat, _) => Focus::Composer,
            _ => part,
        };
        let area = inside(area);
        let Some((column, row)) = area.contains(at).then(|| (at.x - area.x, at.y - area.y)) else {
            return;
        };
        match self.panes.get_mut(part) {
            Some(pane) => pane.click(row.into(), area, cx),
            None if part == Focus::Chat => {
                _ = self.chat.choose(row.into(), Some(column.into()), cx)
            }
            None => {}
        }
    }

    /// What Enter would send from an empty composer now.
    pub fn suggestion(&self, cx: &Cx) -> Option<&str> {
        self.suggested.as_deref().filter(|_| cx.status().has_begun && !cx.agent.is_busy())
    }

    fn submit(&mut self, cx: &mut Cx) {
        if self.composer.defer_submit() {
            return;
        }
        // Enter runs a command that it completes, but only fills in a file.
        let is_file = self.composer.editor.word().starts_with('@');
        let is_meant = self.composer.completion.is_meant(cx.status().commands.as_deref());
        let is_changed = (is_file || is_meant) && self.composer.complete();
        if is_file && is_changed {
            return;
        }
        let mut draft = self.composer.text();
        if draft.is_empty() && self.suggestion(cx).is_some() {
            draft = self.suggested.take().unwrap_or_default();
        }
        if draft.trim().is_empty() && !self.composer.has_extras() && cx.closure.is_none() {
            return;
        }
        match slash::interpret(&draft, cx.status().commands.as_deref()) {
            Ok(Typed::Op(Op::Shell { command, background: false }))
                if let Some(command) = Interactive::of(&command) =>
            {
                self.composer.clear();
                let folder = cx.project.cwd().to_owned();
                self.interacting = cx.ask(|result| Effect::Interact(command, folder, result));
            }
            // The draft stays, as the user should first see what was cut short.
            Ok(Typed::Message(_) | Typed::Op(_)) if cx.closure.is_some() => {
                cx.ask_window(WindowIntent::Reopen)
            }
            Err(problem) => cx.say(problem.to_string()),
            Ok(Typed::Message(prompt)) => {
                self.composer.clear();
                let prompt = self.composer.with_extras(prompt);
                self.send(Op::Prompt(prompt), cx);
            }
            Ok(Typed::Op(op)) => {
                self.composer.clear();
                if !self.send(op, cx) {
                    self.composer.editor.set(&draft);
                }
            }
            Ok(Typed::Command(command, argument)) => {
                // `/quit` is kept out of the history, where it would be the first thing after every start.
                if command == Slash::Quit {
                    self.composer.editor.take();
                }
                self.composer.clear();
                cx.intend(Intent::Slash(command, argument));
            }
        }
        self.composer.start_typing();
    }

    /// Sends an op that the user has asked for, and returns whether it has. Most work is not sent while
    /// the agent is busy, and the user is told so.
    pub fn send(&mut self, mut op: Op, cx: &mut Cx) -> bool {
        if matches!(op, Op::SideQuestion(_)) {
            cx.say("Asking on the side…");
        }
        match op {
            // The next press of the key must go on from this mode, even before the agent confirms it.
            Op::SetMode(mode) => cx.agent.status.mode = mode,
            Op::Report(_) | Op::SideQuestion(_) | Op::RestartServers | Op::Prompt(_) => {
                self.chat.follow()
            }
            Op::Shell { .. } if cx.agent.is_busy() => self.chat.follow(),
            _ if op.is_work() && !cx.require_idle() => return false,
            Op::Shell { .. } | Op::Compact(_) | Op::Land(_) | Op::Resolve | Op::FixCulprit => {
                self.chat.follow()
            }
            Op::Run(RunSpec { ref mut attachments, .. })
            | Op::Race(RaceSpec { ref mut attachments, .. }) => {
                attachments.append(&mut self.composer.attachments);
                self.chat.follow();
            }
            _ => {}
        }
        cx.send(op);
        true
    }

    /// Carries out a command that concerns only this body, wherever it was given.
    pub fn run(&mut self, command: Command, areas: &Areas, keymap: &Keymap, cx: &mut Cx) {
        let arrangement = &mut self.panes.arrangement;
        match command {
            Command::NextMode => _ = self.send(Op::SetMode(cx.status().mode.next()), cx),
            Command::NextPane => self.focus_next(cx),
            Command::ShowChat if self.focus == Focus::Chat => self.focus = Focus::Composer,
            Command::ShowChat => {
                self.focus = Focus::Chat;
                self.chat.point_at_last_call();
            }
            Command::ShowFiles => self.show(Focus::Files, keymap, cx),
            Command::ShowPlan => self.show(Focus::Plan, keymap, cx),
            Command::ShowChanges => self.show(Focus::Changes, keymap, cx),
            Command::ShowProcesses => self.show(Focus::Processes, keymap, cx),
            Command::Hide => self.focus = self.panes.hide(self.focus, keymap, cx),
            Command::Zoom => arrangement.zoomed ^= true,
            Command::Grow => arrangement.grow(self.focus, 1),
            Command::Shrink => arrangement.grow(self.focus, -1),
            Command::ResetLayout => *arrangement = Default::default(),
            Command::Details => self.chat.toggle_details(),
            Command::Detach => cx.send(Op::BackgroundCommand),
            Command::PageUp | Command::PageDown => {
                self.chat.scroll_by(command.distance(areas.transcript.height.into()).unwrap_or(0));
            }
            Command::Paste | Command::EditExternally if self.focus != Focus::Request => {
                self.focus = Focus::Composer;
                self.composer.command(command, cx);
            }
            _ => {}
        }
    }

    fn focus_next(&mut self, cx: &Cx) {
        let mut order = vec![Focus::Composer];
        order.extend(self.request.is_open().then_some(Focus::Request));
        order.extend(self.panes.shown(cx).map(|(focus, ..)| focus));
        order.push(Focus::Chat);
        let next = order.iter().position(|&focus| focus == self.focus).map_or(0, |index| index + 1);
        // From any pane, a review that has not been looked at is one key away.
        self.focus =
            if self.request.is_unseen() { Focus::Request } else { order[next % order.len()] };
        self.request.mark_seen();
        if self.focus == Focus::Chat {
            self.chat.point_at_last_call();
        }
    }

    /// Goes to a pane, or hides it if it already has the keys.
    fn show(&mut self, pane: Focus, keymap: &Keymap, cx: &mut Cx) {
        if self.focus == pane {
            return self.focus = self.panes.hide(pane, keymap, cx);
        }
        self.panes.arrangement.hidden.remove(&pane);
        match self.panes.get(pane).and_then(|pane| pane.title(cx)) {
            Some(_) => self.focus = pane,
            None => cx.say("That pane has nothing to show yet"),
        }
    }

    /// Replaces the draft, which stays in the history.
    pub fn replace_draft(&mut self, text: &str) {
        self.composer.clear();
        self.composer.editor.set(text);
        self.focus = Focus::Composer;
    }

    /// Points at a file, or at some of its lines, in the draft.
    pub fn mention(&mut self, path: &Path, lines: Option<RangeInclusive<usize>>, cx: &Cx) {
        let name = protocol::mention(&cx.project.display(path));
        self.composer.add(&match lines.map(RangeInclusive::into_inner) {
            Some((first, last)) if first == last => format!("{name} (line {first})"),
            Some((first, last)) => format!("{name} (lines {first}-{last})"),
            None => name,
        });
        self.focus = Focus::Composer;
    }

    /// Forgets the last search. The next is in the viewer if that has the keys, and else in the chat.
    pub fn begin_search(&mut self, cx: &mut Cx) {
        if !matches!(self.focus, Focus::Viewer | Focus::Composer) {
            self.focus = Focus::Chat;
        }
        self.find("", Seek::Nearest, cx);
    }

    pub fn find(&mut self, phrase: &str, seek: Seek, cx: &mut Cx) {
        match self.focus {
            Focus::Viewer => self.panes.viewer.find(phrase, seek, cx),
            _ => self.chat.find(phrase, seek),
        }
    }
}
