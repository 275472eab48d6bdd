//! The window, and the routing of each message to the part that it is for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use termina::escape::osc::{ColorOrQuery, DynamicColorNumber, Osc};
use termina::event::{Event as Input, KeyEventKind};

use super::command::Command;
use super::composer::{Composer, MAX_PASTE};
use super::effect::{Cx, Effect, Intent};
use super::fuzzy::Seek;
use super::keymap::{Key, Scope};
use super::layout::Areas;
use super::menus;
use super::modals::{ChangesModal, Flow, Help, Modal, SearchBar, Timeline};
use super::mouse::{Gesture, Mouse, Selection};
use super::preferences::Preferences;
use super::saved::SavedState;
use super::tab::{Focus, Tab};
use super::tasks::Tasks;
use super::view::{Target, View};
use crate::frontend::Templates;
use crate::frontend::slash::{self, Slash, Typed};
use crate::project::Project;
use crate::protocol::{DoneReason, Event, Op, RewindTarget, State};
use crate::util::text;

/// How often the spinner moves.
const TICK: Duration = Duration::from_millis(100);
/// Two presses of a key within this time count as a double press.
const DOUBLE_PRESS: Duration = Duration::from_millis(1000);

/// Something that has happened, and that may change the workspace.
pub enum Msg {
    Agent(Event),
    Terminal(Input),
    /// Something in the background has finished, or time has passed.
    Wake,
    /// Something has changed in a folder that is watched.
    Disk,
    /// A frame of this size is about to be drawn.
    Frame(Rect),
}

/// How the workspace opens.
#[derive(Debug, Default)]
pub struct Opening {
    /// What the user is told once the conversation is open.
    pub notices: Vec<String>,
    pub draft: String,
    /// A message to send at once.
    pub prompt: Option<String>,
    pub templates: Templates,
    pub preferences: Preferences,
}

/// All that the full screen shows. It changes only through [`Self::update`].
pub struct Workspace {
    cx: Cx,
    preferences: Preferences,
    tab: Tab,
    /// The last one is on top, and has the keys.
    modals: Vec<Box<dyn Modal>>,
    /// Where the last frame put everything.
    areas: Areas,
    mouse: Mouse,
    tasks: Tasks,
    /// A command that does more if it is given again at once, and when it was given.
    armed: Option<(Command, Instant)>,
    /// Whether the terminal has said that the user is looking elsewhere.
    is_away: bool,
}

impl Workspace {
    /// A workspace that shows `state`, and goes on from there with the agent's next event.
    pub fn new(
        state: State,
        project: Arc<Project>,
        saved: SavedState,
        opening: Opening,
        now: Instant,
    ) -> Self {
        let Opening { notices, draft, prompt, templates, preferences } = opening;
        let mut cx = Cx::new(preferences.current_theme(), project, state.status, now, state.now);
        let mut tab = Tab::new(&draft, templates, saved, notices);
        tab.join(&state.transcript, &mut cx);
        if let Some(text) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
            cx.send(Op::Prompt(text.into()));
        }
        let (modals, areas, mouse, tasks) = Default::default();
        Self { cx, preferences, tab, modals, areas, mouse, tasks, armed: None, is_away: false }
    }

    /// Takes a message that has come at the time `now`, and returns the I/O to perform.
    pub fn update(&mut self, msg: Msg, now: Instant) -> Vec<Effect> {
        self.cx.now = now;
        match msg {
            Msg::Agent(event) => self.on_event(event),
            Msg::Terminal(input) => self.on_input(input),
            Msg::Disk => self.tab.panes.disk.invalidate(),
            Msg::Frame(screen) => self.lay_out(screen),
            Msg::Wake => self.tab.answer_if_due(&mut self.cx),
        }
        self.follow_intents();
        self.cx.take_effects()
    }

    /// Draws the frame that the last [`Msg::Frame`] laid out, and returns where the cursor belongs.
    pub fn view(&self, buffer: &mut Buffer) -> Option<Position> {
        let cursor = self.as_view().draw(buffer);
        self.mouse.highlight(buffer);
        cursor
    }

    /// When the screen will change by itself. Never, while nothing runs and the disk is quiet.
    pub fn next_wake(&self) -> Option<Instant> {
        let (cx, tab) = (&self.cx, &self.tab);
        let tick = (cx.agent.is_busy() && !tab.request.is_open()).then(|| cx.now + TICK);
        [tick, tab.request.due(), tab.panes.next_wake(cx)].into_iter().flatten().min()
    }

    /// What is to be kept for the next run.
    pub fn saved_state(&self) -> SavedState {
        self.tab.saved_state(&self.cx)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.cx.agent.is_busy()
    }

    pub(super) fn conversation(&self) -> &str {
        self.cx.agent.conversation()
    }

    /// Whether a [`Msg::Disk`] would be news. It is not while files are already due to be read again.
    pub(super) fn heeds_disk(&self) -> bool {
        !self.tab.panes.disk.is_stale()
    }

    fn as_view(&self) -> View<'_> {
        let Self { cx, tab, areas, preferences, .. } = self;
        let modal = self.modals.last().map(|modal| &**modal);
        View { cx, tab, modal, areas, keymap: &preferences.keymap }
    }

    fn lay_out(&mut self, screen: Rect) {
        if self.tasks.poll(&mut self.cx) {
            self.tab.panes.disk.invalidate();
        }
        self.tab.poll(&mut self.cx);
        let modal = self.modals.last_mut().map(|modal| &mut **modal as _);
        self.areas = Areas::outline(screen, &mut self.tab, modal, &mut self.cx);
        // A modal may have changed the theme or searched the chat, which this frame must show.
        self.follow_intents();
        self.areas.fill(&mut self.tab, &mut self.cx);
    }

    fn on_event(&mut self, event: Event) {
        if let Some(refusal) = self.cx.apply(&event) {
            self.tab.chat.notice(&refusal.message);
        }
        self.modals.iter_mut().for_each(|modal| modal.on_event(&event, &mut self.cx));
        match &event {
            // A modal covers the chat, where errors are shown.
            Event::Error(failure) if !self.modals.is_empty() => self.cx.say(&failure.message),
            Event::Review(_) | Event::Question(_) => self.notify("Belay is waiting for you"),
            Event::Done(done) => match done.reason {
                DoneReason::Interrupted => {}
                DoneReason::Finished => self.notify("Belay has finished"),
                _ => self.notify("Belay has stopped"),
            },
            _ => {}
        }
        self.tab.on_event(event, !self.modals.is_empty(), &mut self.cx);
    }

    /// If the user is away, rings the bell, and notifies the desktop where the terminal can.
    fn notify(&mut self, message: &'static str) {
        if self.is_away && self.preferences.notify {
            self.cx.push(Effect::Tell(format!("\x1b]9;{message}\x07\x07")));
        }
    }

    fn on_input(&mut self, input: Input) {
        match input {
            Input::Key(key) if key.kind != KeyEventKind::Release => self.on_key(key.into()),
            Input::Paste(text) if text.len() > MAX_PASTE => {
                let most = text::bytes(MAX_PASTE as u64);
                self.cx.say(format!("That paste is over {most}. Put it in a file"));
            }
            Input::Paste(text) => match self.modals.last_mut() {
                Some(modal) => modal.insert(&text),
                None => self.tab.insert(&text, Composer::paste, &mut self.cx),
            },
            Input::Mouse(event) => match self.mouse.on_event(event, &self.areas) {
                Some(Gesture::Wheel(at, by)) => self.on_wheel(at, by),
                Some(Gesture::Click(at)) => self.on_click(at),
                Some(Gesture::Drag(selection)) => self.on_drag(selection),
                None => {}
            },
            Input::FocusIn => {
                self.is_away = false;
                self.tab.panes.disk.invalidate();
            }
            Input::FocusOut => self.is_away = true,
            Input::Osc(Osc::ChangeDynamicColors(
                DynamicColorNumber::TextBackgroundColor,
                colours,
            )) => {
                if let [ColorOrQuery::Color(colour)] = colours[..] {
                    self.preferences.set_background(colour);
                    self.cx.restyle(self.preferences.current_theme());
                }
            }
            _ => {}
        }
        self.tab.composer.follow_caret(&mut self.cx);
    }

    /// A key goes to the modal on top, or else to the tab. What they ignore is a command of the window.
    fn on_key(&mut self, key: Key) {
        self.cx.flash = None;
        let command = self.preferences.keymap.command(self.as_view().scope(), key);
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
                    Command::Help | Command::Suspend | Command::Redraw | Command::Mouse,
                ) => self.run(command),
                _ => {}
            },
            (None, None) => self.tab.type_key(key, &mut self.cx),
            (None, Some(command)) if self.tab.on_key(key, command, &self.areas, &mut self.cx) => {}
            (None, Some(Command::Cancel)) => self.cancel(is_double),
            (None, Some(Command::Interrupt)) => self.interrupt(is_double),
            (None, Some(command)) => self.run(command),
        }
    }

    fn cancel(&mut self, is_double: bool) {
        if self.is_busy() {
            self.cx.send(Op::Cancel);
        } else if is_double {
            self.run(Command::Timeline);
        } else {
            self.tab.chat.find("", Seek::Nearest);
            self.tab.chat.follow();
            self.arm(Command::Cancel, "open the timeline");
        }
    }

    /// Does the least destructive thing that there is to do.
    fn interrupt(&mut self, is_double: bool) {
        let composer = &mut self.tab.composer;
        if !composer.editor.is_empty() {
            composer.clear();
            self.cx.say("Draft cleared. ↑ brings it back");
        } else if self.cx.agent.is_busy() {
            self.cx.send(Op::Cancel);
        } else if !std::mem::take(&mut composer.attachments).is_empty() {
            self.cx.say("Attachments removed");
        } else if is_double {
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

    fn on_wheel(&mut self, at: Position, by: isize) {
        let under = self.areas.at(at).map_or(Focus::Chat, |(focus, _)| focus);
        match self.modals.last_mut().filter(|modal| !modal.is_bar()) {
            Some(modal) => modal.scroll(by),
            None => self.tab.scroll(under, by, &mut self.cx),
        }
    }

    fn on_click(&mut self, at: Position) {
        if let Some(modal) = self.modals.last_mut() {
            if modal.click(at, self.areas.modal.unwrap_or_default(), &mut self.cx) == Flow::Close {
                self.close_modal();
            }
            return;
        }
        match self.as_view().target(at) {
            Some(Target::Checkpoints) => self.run(Command::Timeline),
            Some(Target::Meter) => self.run(Command::Context),
            Some(Target::Name(focus)) => self.tab.focus = focus,
            Some(Target::Part(focus, area)) => self.tab.click(focus, at, area, &mut self.cx),
            None => {}
        }
    }

    /// Copies what was dragged over. In the viewer, a drag over several rows selects whole lines.
    fn on_drag(&mut self, selection: Selection) {
        let start = self.areas.at(selection.start()).map(|(focus, _)| focus);
        let (from, to) = selection.row_numbers();
        if start == Some(Focus::Viewer) && self.modals.is_empty() && from != to {
            self.tab.focus = Focus::Viewer;
            return self.tab.panes.viewer.select_rows(from, to, &mut self.cx);
        }
        let mut buffer = Buffer::empty(self.areas.screen);
        self.view(&mut buffer);
        self.tasks.copy(selection.text(&buffer), &mut self.cx);
    }

    /// Carries out a command that means the same wherever it is given.
    fn run(&mut self, command: Command) {
        if let Some(Ok(Typed::Op(op))) = command.slash().map(|slash| slash.with("")) {
            self.tab.send(op, &mut self.cx);
            return;
        }
        let (cx, tab, keymap) = (&mut self.cx, &mut self.tab, &self.preferences.keymap);
        let modal: Box<dyn Modal> = match command {
            Command::Help => Box::new(Help::new(keymap)),
            Command::Timeline => Box::new(Timeline::new(None, cx)),
            Command::Changes => Box::new(ChangesModal::new(tab.panes.changes.selected, cx)),
            Command::Search => return self.run_slash(Slash::Search, ""),
            Command::Export => return self.tasks.export("", cx),
            Command::Transcript => return self.tasks.edit_transcript(cx),
            Command::Mouse => return self.mouse.toggle_capture(keymap, cx),
            Command::Suspend => return cx.push(Effect::Suspend),
            Command::Redraw => return cx.push(Effect::Redraw),
            Command::Quit if cx.status().running_processes().next().is_none() => {
                return cx.push(Effect::Quit);
            }
            _ => match menus::for_command(command, tab, &self.preferences, cx) {
                Some(menu) => Box::new(menu),
                None => return tab.run(command, &self.areas, keymap, cx),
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
                self.tab.begin_search(cx);
                self.open_modal(Box::new(SearchBar::new(phrase)));
            }
            (Slash::Redo, _) => self.open_timeline(RewindTarget::Redo),
            (_, "") => Command::of(command).into_iter().for_each(|command| self.run(command)),
            (Slash::Rewind, target) => match slash::rewind_target(target) {
                Ok(target) => self.open_timeline(target),
                Err(problem) => cx.say(problem.to_string()),
            },
            (Slash::Attach, path) => self.tasks.attach(text::typed_path(path), cx),
            (Slash::Resume, name) => self.tasks.resume(name, cx),
            (Slash::Theme, name) => cx.intend(Intent::KeepTheme(name.to_owned())),
            _ => cx.say(format!("{} takes nothing after it", command.name())),
        }
    }

    fn open_timeline(&mut self, target: RewindTarget) {
        let timeline = Timeline::new(Some(target), &mut self.cx);
        self.open_modal(Box::new(timeline));
    }

    fn open_modal(&mut self, modal: Box<dyn Modal>) {
        self.tab.request.forget_letters();
        self.modals.push(modal);
    }

    fn close_modal(&mut self) {
        self.modals.pop();
        // The review that comes back into view must not get a key that was meant for the modal.
        self.tab.request.restart_grace(self.cx.now);
    }

    fn follow_intents(&mut self) {
        while let Some(intent) = self.cx.next_intent() {
            let (cx, tab) = (&mut self.cx, &mut self.tab);
            match intent {
                Intent::Run(command) => self.run(command),
                Intent::Slash(command, argument) => self.run_slash(command, &argument),
                Intent::Op(op) => _ = tab.send(op, cx),
                Intent::Say(message) => cx.say(message),
                Intent::Notice(notice) => tab.chat.notice(&notice),
                Intent::Draft(text) => tab.replace_draft(&text),
                Intent::Mention(path, lines) => tab.mention(&path, lines, cx),
                Intent::Attach(path) => tab.composer.attachments.push(path),
                Intent::View(path) => tab.focus = tab.panes.open_file(path, cx),
                Intent::ShowProcess { id, is_typing } => {
                    tab.focus = tab.panes.open_process(id, is_typing, cx)
                }
                Intent::Find(phrase, seek) => tab.find(&phrase, seek, cx),
                Intent::Copy(text) => self.tasks.copy(text, cx),
                Intent::Edit { name, text } => cx.editing = cx.edit(&name, text.into()),
                Intent::TryTheme(name) => _ = self.use_theme(&name),
                Intent::KeepTheme(name) => {
                    if self.use_theme(&name) {
                        self.tasks.save_theme(&self.preferences, &mut self.cx);
                    }
                }
                Intent::Quit => cx.push(Effect::Quit),
                Intent::Nothing => {}
            }
        }
    }

    /// Returns whether there is such a theme. If not, the user is told.
    fn use_theme(&mut self, name: &str) -> bool {
        let chosen = self.preferences.choose(name);
        match &chosen {
            Ok(()) => self.cx.restyle(self.preferences.current_theme()),
            Err(problem) => self.cx.say(problem.to_string()),
        }
        chosen.is_ok()
    }
}
