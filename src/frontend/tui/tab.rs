//! One conversation in the window, and the routing of each message to the part that it is for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::body::{Body, Focus};
use super::command::Command;
use super::composer::Composer;
use super::effect::{Cx, Effect, Intent, Placement, WindowIntent};
use super::fuzzy::Seek;
use super::keymap::{Key, Keymap, Scope};
use super::layout::Areas;
use super::menus;
use super::modals::{ChangesModal, Flow, Help, Modal, SearchBar, Timeline};
use super::mouse::{Gesture, Selection};
use super::preferences::Preferences;
use super::saved::SavedState;
use super::tasks::Tasks;
use super::theme::Theme;
use super::view::{Target, View};
use crate::frontend::slash::{self, Typed};
use crate::frontend::{self, Parent};
use crate::history::reader::Attribution;
use crate::project::Project;
use crate::protocol::{DoneReason, Event, Op, Slash, name_for};
use crate::util::text;

/// How often the spinner moves.
const TICK: Duration = Duration::from_millis(100);
/// Two presses of a key within this time count as a double press.
const DOUBLE_PRESS: Duration = Duration::from_millis(1000);

/// What a tab starts with. All else comes as events, beginning with `Event::Joined`.
pub struct NewTab {
    /// The id of the conversation.
    pub id: String,
    pub project: Arc<Project>,
    pub saved: SavedState,
    /// What the user is told once the conversation is open.
    pub notices: Vec<String>,
}

/// A conversation's body, with the modals over it. What concerns more than one tab is left to the
/// window, as a [`WindowIntent`].
pub struct Tab {
    pub cx: Cx,
    pub body: Body,
    pub tasks: Tasks,
    /// How the work ended, if it did while another tab was shown.
    pub unseen_end: Option<DoneReason>,
    /// The last one is on top, and has the keys.
    modals: Vec<Box<dyn Modal>>,
    /// Where the last frame put everything.
    areas: Areas,
    /// A command that does more if it is given again at once, and when it was given.
    armed: Option<(Command, Instant)>,
    /// Whether `/clear` has asked for a conversation in this one's place.
    is_cleared: bool,
}

impl Tab {
    pub fn new(NewTab { id, project, saved, notices }: NewTab, theme: Theme, now: Instant) -> Self {
        let (cx, body) = (Cx::new(&id, theme, project, now), Body::new(&id, saved, notices));
        let (modals, areas, tasks) = Default::default();
        Self { cx, body, tasks, unseen_end: None, modals, areas, armed: None, is_cleared: false }
    }

    /// The conversation's title, or words that stand for a missing one.
    pub fn name(&self) -> &str {
        name_for(&self.cx.status().title)
    }

    /// Whether closing the tab would lose nothing that the user wants in view.
    pub fn is_blank(&self) -> bool {
        let Self { cx, body: Body { composer, .. }, .. } = self;
        let has_chat = cx.status().has_begun && !self.is_cleared;
        !(has_chat || cx.agent.has_work() || composer.has_extras()) && composer.editor.is_empty()
    }

    pub fn as_parent(&self) -> Parent {
        Parent::of(&self.cx.id, self.cx.status())
    }

    pub fn areas(&self) -> &Areas {
        &self.areas
    }

    pub fn as_view<'a>(&'a self, keymap: &'a Keymap) -> View<'a> {
        let Self { cx, body, areas, .. } = self;
        View { cx, body, modal: self.modals.last().map(|modal| &**modal), areas, keymap }
    }

    /// When the tab will change by itself while it is shown.
    pub fn next_wake(&self) -> Option<Instant> {
        let (cx, body) = (&self.cx, &self.body);
        let tick = (cx.agent.is_busy() && !body.request.is_open()).then(|| cx.now + TICK);
        [tick, body.request.due(), body.panes.next_wake(cx)].into_iter().flatten().min()
    }

    /// Call this when the tab comes into view. A key that was meant for what was there before must not
    /// answer its review.
    pub fn on_shown(&mut self) {
        self.body.request.forget_letters();
        self.body.request.restart_grace(self.cx.now);
        self.body.panes.disk.reset();
        (self.unseen_end, self.cx.flash) = (None, None);
    }

    /// The first half of laying out a frame. Follow the intents before [`Self::fill`], as a modal may
    /// have changed the theme or searched the chat.
    pub fn outline(&mut self, area: Rect) {
        if self.tasks.poll(&mut self.cx) {
            self.body.panes.disk.invalidate();
        }
        self.body.poll(&mut self.cx);
        if self.modals.last_mut().is_some_and(|modal| modal.poll(&mut self.cx) == Flow::Close) {
            self.close_modal();
        }
        let modal = self.modals.last_mut().map(|modal| &mut **modal as _);
        self.areas = Areas::outline(area, &mut self.body, modal, &mut self.cx);
    }

    pub fn fill(&mut self) {
        self.areas.fill(&mut self.body, &mut self.cx);
    }

    pub fn on_event(&mut self, event: Event) {
        if let Some(refusal) = self.cx.apply(&event) {
            self.body.notice(&refusal.message, &self.cx);
        }
        self.modals.iter_mut().for_each(|modal| modal.on_event(&event, &mut self.cx));
        match &event {
            // A modal covers the chat, where errors are shown.
            Event::Error(failure) if !self.modals.is_empty() => self.cx.say(&failure.message),
            Event::Report { .. } => self.cx.flash = None,
            _ => {}
        }
        self.body.on_event(event, !self.modals.is_empty(), &mut self.cx);
    }

    pub fn on_paste(&mut self, text: &str) {
        match self.modals.last_mut() {
            Some(modal) => modal.insert(text),
            None => self.body.insert(text, Composer::paste, &mut self.cx),
        }
    }

    pub fn on_gesture(&mut self, gesture: Gesture, keymap: &Keymap) {
        match gesture {
            Gesture::Wheel(at, by) => self.on_wheel(at, by),
            Gesture::Click(at) => self.on_click(at, keymap),
            Gesture::Drag(selection) => self.on_drag(selection, keymap),
        }
    }

    /// A key goes to the modal on top, or else to the body. What they ignore is a command of the tab.
    pub fn on_key(&mut self, key: Key, keymap: &Keymap) {
        (self.cx.flash, self.is_cleared, self.body.wanted_step) = (None, false, None);
        let command = keymap.command(self.as_view(keymap).scope(), key);
        let armed = self.armed.take().filter(|&(_, at)| self.cx.now - at < DOUBLE_PRESS);
        let is_double = armed.is_some_and(|(armed, _)| Some(armed) == command);

        match (self.modals.last_mut(), command) {
            (Some(modal), None) => {
                key.text().into_iter().for_each(|it| modal.insert(&it.to_string()))
            }
            (Some(modal), Some(command)) => match (modal.command(command, &mut self.cx), command) {
                (Flow::Close, _) | (Flow::Ignored, Command::Cancel | Command::Interrupt) => {
                    self.close_modal()
                }
                (
                    Flow::Ignored,
                    Command::Help
                    | Command::Suspend
                    | Command::Redraw
                    | Command::Mouse
                    | Command::Live
                    | Command::NextTab
                    | Command::PreviousTab,
                ) => self.cx.intend(Intent::Run(command)),
                _ => {}
            },
            (None, None) => self.body.type_key(key, &mut self.cx),
            (None, Some(command)) if self.body.on_key(key, command, &self.areas, &mut self.cx) => {}
            (None, Some(Command::Cancel)) => self.cancel(is_double, keymap),
            (None, Some(Command::Interrupt)) => self.interrupt(is_double, keymap),
            (None, Some(command)) => self.cx.intend(Intent::Run(command)),
        }
    }

    fn cancel(&mut self, is_double: bool, keymap: &Keymap) {
        if self.cx.agent.is_busy() {
            self.cx.send(Op::Cancel);
        } else if is_double {
            self.cx.intend(Intent::Run(Command::Timeline));
        } else {
            self.body.chat.find("", Seek::Nearest);
            self.body.chat.follow();
            self.arm(Command::Cancel, "open the timeline", keymap);
        }
    }

    /// Does the least destructive thing that there is to do.
    fn interrupt(&mut self, is_double: bool, keymap: &Keymap) {
        let composer = &mut self.body.composer;
        if !composer.editor.is_empty() {
            composer.clear();
            self.cx.say("Draft cleared. ↑ brings it back");
        } else if self.cx.agent.is_busy() {
            self.cx.send(Op::Cancel);
        } else if !std::mem::take(&mut composer.attachments).is_empty() {
            self.cx.say("Attachments removed");
        } else if is_double {
            self.cx.intend(Intent::Run(Command::Quit));
        } else {
            self.arm(Command::Interrupt, "quit", keymap);
        }
    }

    fn arm(&mut self, command: Command, purpose: &str, keymap: &Keymap) {
        self.armed = Some((command, self.cx.now));
        if let Some(key) = keymap.key(Scope::Global, command) {
            self.cx.say(format!("Press {key} again to {purpose}"));
        }
    }

    fn on_wheel(&mut self, at: Position, by: isize) {
        let under = self.areas.at(at).map_or(Focus::Chat, |(focus, _)| focus);
        match self.modals.last_mut().filter(|modal| !modal.is_bar()) {
            Some(modal) => modal.scroll(by),
            None => self.body.scroll(under, by, &mut self.cx),
        }
    }

    fn on_click(&mut self, at: Position, keymap: &Keymap) {
        self.cx.flash = None;
        if let Some(modal) = self.modals.last_mut() {
            if modal.click(at, self.areas.modal.unwrap_or_default(), &mut self.cx) == Flow::Close {
                self.close_modal();
            }
            return;
        }
        match self.as_view(keymap).target(at) {
            Some(Target::Checkpoints) => self.cx.intend(Intent::Run(Command::Timeline)),
            Some(Target::Meter) => self.cx.intend(Intent::Run(Command::Context)),
            Some(Target::Name(focus)) => self.body.focus = focus,
            Some(Target::Part(focus, area)) => self.body.click(focus, at, area, &mut self.cx),
            None => {}
        }
    }

    /// Copies what was dragged over. In the viewer, a drag over several rows selects whole lines.
    fn on_drag(&mut self, selection: Selection, keymap: &Keymap) {
        let start = self.areas.at(selection.start()).map(|(focus, _)| focus);
        let (from, to) = selection.row_numbers();
        if start == Some(Focus::Viewer) && self.modals.is_empty() && from != to {
            self.body.focus = Focus::Viewer;
            return self.body.panes.viewer.select_rows(from, to, &mut self.cx);
        }
        let mut buffer = Buffer::empty(self.areas.screen);
        self.as_view(keymap).draw(&mut buffer);
        self.tasks.copy(selection.text(&buffer), &mut self.cx);
    }

    /// Carries out a command that means the same wherever it is given.
    fn run(&mut self, command: Command, preferences: &Preferences) {
        if let Some(Ok(Typed::Op(op))) = command.slash().map(|command| slash::meaning(command, ""))
        {
            self.body.send(op, &mut self.cx);
            return;
        }
        let scope = self.as_view(&preferences.keymap).scope();
        let (cx, body, keymap) = (&mut self.cx, &mut self.body, &preferences.keymap);
        let modal: Box<dyn Modal> = match command {
            Command::Help => {
                let request = body.request.modal().filter(|_| body.focus == Focus::Request);
                let layer = self.modals.last().map(|modal| &**modal).or(request);
                let pane = || body.panes.get(body.focus).map(|pane| pane.hints());
                let hints = layer.map(Modal::hints).or_else(pane).unwrap_or_default();
                Box::new(Help::new(keymap, scope, hints))
            }
            Command::Timeline => Box::new(Timeline::new(cx)),
            Command::Changes => {
                let file = body.panes.changes.selected().filter(|_| body.focus == Focus::Changes);
                Box::new(ChangesModal::new(None, file, cx))
            }
            Command::Review => return self.run_slash(Slash::Review, ""),
            Command::Bisect => return self.run_slash(Slash::Bisect, ""),
            Command::Search => return self.run_slash(Slash::Search, ""),
            Command::Worktree => return self.run_slash(Slash::Worktree, ""),
            Command::Export => return self.tasks.export("", cx),
            Command::Transcript => return self.tasks.edit_transcript(cx),

            Command::Suspend => return cx.push(Effect::Suspend),
            Command::Redraw => return cx.push(Effect::Redraw),
            Command::New
            | Command::Fork
            | Command::Live
            | Command::NextTab
            | Command::PreviousTab
            | Command::CloseTab
            | Command::Mouse
            | Command::Quit => return cx.ask_window(WindowIntent::Run(command)),
            _ => match menus::for_command(command, body, preferences, cx) {
                Some(menu) => Box::new(menu),
                None => return body.run(command, &self.areas, keymap, cx),
            },
        };
        self.open_modal(modal);
    }

    /// Carries out a slash command that is not just an op.
    fn run_slash(&mut self, command: Slash, argument: &str) {
        let cx = &mut self.cx;
        match (command, argument) {
            (Slash::Export, name) => self.tasks.export(name, cx),
            (Slash::Search, phrase) => {
                self.body.begin_search(cx);
                self.open_modal(Box::new(SearchBar::new(phrase)));
            }
            (Slash::Worktree, argument) => {
                let mut worktree = slash::worktree_spec(argument);
                if worktree.take_over_waiting_turn(cx.status()) {
                    cx.send(Op::Cancel);
                }
                cx.say("Making a worktree…");
                cx.ask_window(WindowIntent::Worktree(worktree));
            }
            (Slash::Review, argument) => match slash::review_spec(argument) {
                Ok(_) if !cx.require_idle() => {}
                Ok(spec) => {
                    let changes = ChangesModal::reviewing(spec, cx);
                    self.body.chat.follow();
                    self.open_modal(Box::new(changes));
                }
                Err(problem) => cx.say(problem.to_string()),
            },
            (Slash::Diff, argument) => match slash::diff_comparison(argument) {
                Ok(comparison) => {
                    let changes = ChangesModal::new(comparison, None, cx);
                    self.open_modal(Box::new(changes));
                }
                Err(problem) => cx.say(problem.to_string()),
            },
            (Slash::Clear, _) => {
                self.is_cleared = true;
                let new = frontend::Target::New(self.as_parent());
                self.cx.push(Effect::Connect(new, Placement::OverBlank));
            }
            (Slash::Bisect, argument) => match slash::bisect_spec(argument) {
                Ok(_) if !cx.require_idle() => {}
                Ok(spec) => {
                    cx.send(Op::Bisect(spec));
                    self.body.chat.follow();
                    cx.intend(Intent::Run(Command::Timeline));
                }
                Err(problem) => cx.say(problem.to_string()),
            },
            (Slash::Redo, _) => self.open_timeline("redo"),
            (_, "") => Command::of(command).into_iter().for_each(|it| cx.intend(Intent::Run(it))),
            (Slash::Rewind, target) => self.open_timeline(target),
            (Slash::Attach, path) => self.tasks.attach(text::typed_path(path), cx),
            (Slash::Resume, name) => cx.ask_window(WindowIntent::Resume(name.to_owned())),
            (Slash::Theme, name) => cx.ask_window(WindowIntent::KeepTheme(name.to_owned())),
            _ => cx.say(format!("{} takes nothing after it", command.name())),
        }
    }

    /// Opens the timeline as `/rewind` with this argument does.
    fn open_timeline(&mut self, argument: &str) {
        let timeline = Timeline::asked_for(argument, &mut self.cx);
        self.open_modal(Box::new(timeline));
    }

    fn go_to_step(&mut self, step: Arc<Attribution>) {
        match step.conversation.clone() {
            None => self.cx.say("That step belongs to no stored conversation"),
            Some(id) if *id != *self.cx.id => self.cx.ask_window(WindowIntent::ResumeAt(id, step)),
            Some(_) if self.cx.status().unshown.is_some() => self.body.wanted_step = Some(step),
            // The chat lacks a step of an abandoned branch, but the timeline has it.
            Some(_) if !self.body.go_to_step(&step) => {
                self.open_timeline(&format!("{}+", step.action))
            }
            Some(_) => {}
        }
    }

    pub fn open_modal(&mut self, modal: Box<dyn Modal>) {
        self.body.request.forget_letters();
        self.modals.push(modal);
    }

    fn close_modal(&mut self) {
        self.modals.pop();
        // What the user has started from the changes, such as a commit, goes on in the chat.
        if self.body.focus == Focus::Changes && self.modals.is_empty() && self.cx.agent.is_busy() {
            self.body.focus = Focus::Composer;
        }
        // The review that comes back into view must not get a key that was meant for the modal.
        self.body.request.restart_grace(self.cx.now);
    }

    /// Carries out what the parts have asked for, up to the next intent that is the window's.
    pub fn follow_intents(&mut self, preferences: &Preferences) -> Option<WindowIntent> {
        while let Some(intent) = self.cx.next_intent() {
            let (cx, body) = (&mut self.cx, &mut self.body);
            match intent {
                Intent::Run(command) => self.run(command, preferences),
                Intent::Slash(command, argument) => self.run_slash(command, &argument),
                Intent::Op(op) => _ = body.send(op, cx),
                Intent::Say(message) => cx.say(message),
                Intent::Notice(notice) => body.notice(&notice, cx),
                Intent::Draft(text) => body.replace_draft(&text),
                Intent::RaceAfterRewind => body.races_next = true,
                Intent::Mention(path, lines) => body.mention(&path, lines, cx),
                Intent::Attach(path) => body.composer.attachments.push(path),
                Intent::View(path) => body.focus = body.panes.open_file(path, 1, cx),
                Intent::ViewLine(path, line) => body.focus = body.panes.open_file(path, line, cx),
                Intent::GoToStep(step) => self.go_to_step(step),
                Intent::ShowProcess { id, is_typing } => {
                    body.focus = body.panes.open_process(id, is_typing, cx)
                }
                Intent::Find(phrase, seek) => body.find(&phrase, seek, cx),
                Intent::Copy(text) => self.tasks.copy(text, cx),
                Intent::Edit { name, text } => cx.editing = cx.edit(&name, text.into(), None),
                Intent::Window(intent) => return Some(intent),
                Intent::Nothing => {}
            }
        }
        None
    }
}
