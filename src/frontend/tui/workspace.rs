//! The window: its tabs, the list of live conversations, and all that concerns more than one of them.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;
use termina::escape::osc::{ColorOrQuery, DynamicColorNumber, Osc};
use termina::event::{Event as Input, KeyEvent, KeyEventKind, MouseEvent};

use super::command::Command;
use super::composer::MAX_PASTE;
use super::effect::{Effect, Intent, Placement, TabId, WindowIntent};
use super::keymap::{Key, Scope};
use super::layout::{SMALLEST, is_too_small};
use super::live_list::{ListAction, LiveList};
use super::menus;
use super::mouse::{Gesture, Mouse};
use super::preferences::Preferences;
use super::saved::SavedState;
use super::tab::{NewTab, Tab};
use super::tabs::{Strip, Tabs};
use crate::frontend::{Parting, Target};
use crate::history::reader::Attribution;
use crate::protocol::{Closure, DoneReason, Event, Listing, LiveState, Op, Prompt};
use crate::util::text;

/// Something that has happened, and that may change the workspace.
pub enum Msg {
    Agent(TabId, Event),
    Terminal(Input),
    /// A key, and what the terminal says that the same key gives in the US layout.
    KeyWithBase(KeyEvent, char),
    /// The result of an [`Effect::Connect`].
    Connected(Result<Box<NewTab>>, Placement),
    /// The live conversations of every project, as they are now.
    Live(Vec<Listing>),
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
    /// What the user is told in the first tab.
    pub notices: Vec<String>,
    pub draft: String,
    /// What Enter sends from an empty composer, once the first turn is over.
    pub suggestion: Option<String>,
    /// A message to send at once.
    pub prompt: Option<String>,
    pub preferences: Preferences,
}

/// All that the full screen shows. It changes only through [`Self::update`].
pub struct Workspace {
    preferences: Preferences,
    tabs: Tabs,
    /// The strip of tabs, if the last frame has one in its top row.
    strip: Option<Strip>,
    /// The latest listings of live conversations.
    live: Vec<Listing>,
    /// While this is open, it takes the place of the tabs.
    list: Option<LiveList>,
    /// The conversation for which a preview was last asked, so that one that fails is asked for once.
    previewed: Option<String>,
    /// The step to show in the conversation that is being opened.
    wanted_step: Option<Arc<Attribution>>,
    mouse: Mouse,
    /// The terminal's title.
    title: String,
    /// Whether the terminal has said that the user is looking elsewhere.
    is_away: bool,
    /// The effects of tabs that have just been closed.
    last_effects: Vec<(TabId, Effect)>,
    screen: Rect,
}

impl Workspace {
    pub fn new(mut first: NewTab, opening: Opening, now: Instant) -> Self {
        let Opening { notices, draft, suggestion, prompt, preferences } = opening;
        first.notices.splice(..0, notices);
        let mut tab = Tab::new(first, preferences.current_theme(), now);
        tab.body.composer.put_before_draft(&draft);
        tab.body.suggested = suggestion;
        if let Some(text) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
            tab.cx.send(Op::Prompt(Prompt::typed(text)));
        }
        Self {
            preferences,
            tabs: Tabs::new(tab),
            strip: None,
            live: Vec::new(),
            list: None,
            previewed: None,
            wanted_step: None,
            mouse: Mouse::default(),
            title: String::new(),
            is_away: false,
            last_effects: Vec::new(),
            screen: Rect::ZERO,
        }
    }

    /// Takes a message that has come at the time `now`. Returns the I/O to perform, each with the tab
    /// that asks for it.
    pub fn update(&mut self, msg: Msg, now: Instant) -> Vec<(TabId, Effect)> {
        self.tabs.all_mut().for_each(|tab| tab.cx.now = now);
        match msg {
            Msg::Agent(id, event) => self.on_event(&id, event),
            Msg::Terminal(input) => self.on_input(input, None),
            Msg::KeyWithBase(key, base) => self.on_input(Input::Key(key), Some(base)),
            Msg::Connected(Ok(new), placement) => self.add(*new, placement, now),
            Msg::Connected(Err(error), _) => self.on_open_error(&error),
            Msg::Live(live) => self.on_live(live),
            Msg::Disk => self.tabs.shown_mut().body.panes.disk.invalidate(),
            Msg::Frame(screen) => self.lay_out(screen),
            Msg::Wake => self.on_wake(),
        }
        self.follow_intents();
        self.update_list();
        self.tabs.open_mut().iter_mut().for_each(|tab| tab.body.take_returned(&mut tab.cx));
        let mut effects = std::mem::take(&mut self.last_effects);
        for tab in self.tabs.all_mut() {
            effects.extend(tab.cx.take_effects().into_iter().map(|it| (tab.cx.id.clone(), it)));
        }
        effects
    }

    /// Draws the frame that the last [`Msg::Frame`] laid out, and returns where the cursor belongs.
    pub fn view(&self, buffer: &mut Buffer) -> Option<Position> {
        let keymap = &self.preferences.keymap;
        if let Some(list) = self.list.as_ref().filter(|_| !is_too_small(self.screen)) {
            return list.view(buffer, &self.tabs, keymap);
        }
        if let Some(Strip { line, .. }) = &self.strip {
            line.render(Rect { height: 1, ..self.screen }, buffer);
        }
        let cursor = self.tabs.shown().as_view(keymap).draw(buffer);
        self.mouse.highlight(buffer);
        cursor
    }

    /// When the screen will change by itself. Never, while nothing runs and the disk is quiet.
    pub fn next_wake(&self) -> Option<Instant> {
        match &self.list {
            Some(list) => {
                list.asking(&self.tabs).filter(|_| list.is_answering())?.body.request.due()
            }
            None => self.tabs.shown().next_wake(),
        }
    }

    /// What each tab keeps for the next run.
    pub fn saved_states(&self) -> impl Iterator<Item = (&TabId, SavedState)> {
        self.tabs.open().iter().map(|tab| (&tab.cx.id, tab.body.saved_state(&tab.cx)))
    }

    /// Whether the conversation `id` has a tab, and work that stopping it would cut short.
    pub(super) fn has_work(&self, id: &str) -> bool {
        self.tabs.open().iter().any(|tab| *tab.cx.id == *id && tab.cx.agent.has_work())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.tabs.shown().cx.agent.is_busy()
    }

    /// Whether the tab on the screen still waits for its conversation.
    pub(super) fn is_starting(&self) -> bool {
        self.tabs.shown().cx.agent.status.conversation.is_none()
    }

    /// Whether the chat of the conversation `id` is on the screen.
    pub(super) fn shows(&self, id: &str) -> bool {
        self.list.is_none() && *self.tabs.shown().cx.id == *id
    }

    /// Why the window has no more use, if so: all its conversations were stopped, or none could start.
    pub(super) fn closure(&self) -> Option<&Closure> {
        let closures = self.tabs.open().iter().map(|tab| match &tab.cx.closure {
            Some(Closure::Refused { .. }) if tab.cx.status().conversation.is_some() => None,
            Some(Closure::Lost) => None,
            closure => closure.as_ref(),
        });
        closures.collect::<Option<Vec<_>>>()?.first().copied()
    }

    /// Whether a [`Msg::Disk`] would be news. It is not while files are already due to be read again.
    pub(super) fn heeds_disk(&self) -> bool {
        !self.tabs.shown().body.panes.disk.is_stale()
    }

    fn lay_out(&mut self, screen: Rect) {
        self.screen = screen;
        self.update_title();
        match &mut self.list {
            Some(list) if !is_too_small(screen) => return list.lay_out(screen, &mut self.tabs),
            // A review that cannot be seen must not be answered.
            Some(_) => self.close_list(),
            None => {}
        }
        let (waiting, keymap) = (self.waiting_elsewhere(), &self.preferences.keymap);
        let has_strip = (self.tabs.open().len() > 1 || waiting > 0)
            && screen.height > SMALLEST.1
            && !is_too_small(screen);
        let (key, top) = (keymap.key(Scope::Composer, Command::Live), u16::from(has_strip));
        self.tabs.shown_mut().outline(Rect {
            y: screen.y + top,
            height: screen.height - top,
            ..screen
        });
        self.follow_intents();
        self.tabs.shown_mut().fill();
        let theme = &self.tabs.shown().cx.theme;
        self.strip =
            has_strip.then(|| Strip::new(&self.tabs, waiting, key, screen.width.into(), theme));
    }

    /// How many conversations wait for the user, apart from the one that is shown.
    fn waiting_elsewhere(&self) -> usize {
        let others = self.tabs.open().iter().filter(|tab| tab.cx.id != self.tabs.shown().cx.id);
        let untabbed = self.live.iter().filter(|it| self.tabs.position(&it.id).is_none());
        let states =
            others.map(|tab| LiveState::of(tab.cx.status())).chain(untabbed.map(|it| it.state));
        states.filter(|&state| state == LiveState::Waiting).count()
    }

    fn update_title(&mut self) {
        let tab = self.tabs.shown();
        let others = match self.waiting_elsewhere() {
            0 => String::new(),
            count => format!("({count} waiting) "),
        };
        let (state, name) = (LiveState::of(tab.cx.status()).name(), text::one_line(tab.name(), 60));
        let title = format!("{others}{state} · {name} · Belay");
        if title != self.title {
            self.title.clone_from(&title);
            self.tabs.shown_mut().cx.push(Effect::Title(title));
        }
    }

    fn on_wake(&mut self) {
        let tab = match &self.list {
            Some(list) => list.asking_mut(&mut self.tabs).filter(|_| list.is_answering()),
            None => Some(self.tabs.shown_mut()),
        };
        if let Some(Tab { body, cx, .. }) = tab {
            body.answer_if_due(cx);
        }
    }

    fn on_event(&mut self, id: &str, event: Event) {
        let is_shown = *self.tabs.shown().cx.id == *id;
        let Some(tab) = self.tabs.get_mut(id) else { return };
        let news = match &event {
            Event::Review(_) | Event::Question(_) => Some("is waiting for you"),
            Event::Done(done) if done.reason != DoneReason::Interrupted => {
                tab.unseen_end = (!is_shown).then_some(done.reason);
                Some(if done.reason == DoneReason::Finished {
                    "has finished"
                } else {
                    "has stopped"
                })
            }
            Event::Closed(Closure::Lost) => Some("has stopped"),
            _ => None,
        };
        let news = news.map(|news| (news, tab.cx.status().title.clone()));
        tab.on_event(event);
        if let Some((news, title)) = news.filter(|_| self.tabs.position(id).is_some()) {
            self.notify(news, &title, !is_shown);
        }
    }

    /// Takes new listings, and tells of each conversation that now waits with no window on it.
    fn on_live(&mut self, live: Vec<Listing>) {
        let is_unheard = |it: &&Listing| it.state == LiveState::Waiting && it.windows == 0;
        let old = std::mem::take(&mut self.live);
        for listing in live.iter().filter(is_unheard) {
            let is_news = !old.iter().filter(is_unheard).any(|it| it.id == listing.id);
            if is_news && self.tabs.position(&listing.id).is_none() {
                self.notify("is waiting for you", &listing.title, true);
            }
        }
        self.live = live;
    }

    /// If the user is away, rings the bell, and notifies the desktop where the terminal can. News of a
    /// conversation that `is_out_of_sight` also goes to the status line.
    fn notify(&mut self, news: &str, title: &str, is_out_of_sight: bool) {
        let (cx, title) = (&mut self.tabs.shown_mut().cx, text::one_line(title, 40));
        if is_out_of_sight
            && self.list.is_none()
            && !title.is_empty()
            && cx.status().request.is_none()
        {
            cx.say(format!("“{title}” {news}"));
        }
        if self.is_away && self.preferences.notify {
            let gap = if title.is_empty() { "" } else { ": " };
            cx.push(Effect::Tell(format!("\x1b]9;Belay {news}{gap}{title}\x07\x07")));
        }
    }

    fn on_input(&mut self, input: Input, base: Option<char>) {
        match input {
            Input::Key(key) if key.kind != KeyEventKind::Release => self.on_key(key.into(), base),
            Input::Paste(text) if text.len() > MAX_PASTE => {
                let most = text::bytes(MAX_PASTE as u64);
                self.tabs
                    .shown_mut()
                    .cx
                    .say(format!("That paste is over {most}. Put it in a file"));
            }
            Input::Paste(text) => match &self.list {
                Some(list) => list.on_paste(&text, &mut self.tabs),
                None => self.tabs.shown_mut().on_paste(&text),
            },
            Input::Mouse(event) => self.on_mouse(event),
            Input::FocusIn => {
                self.is_away = false;
                self.tabs.shown_mut().body.panes.disk.invalidate();
            }
            Input::FocusOut => self.is_away = true,
            Input::Osc(Osc::ChangeDynamicColors(
                DynamicColorNumber::TextBackgroundColor,
                colours,
            )) => {
                if let [ColorOrQuery::Color(colour)] = colours[..] {
                    self.preferences.set_background(colour);
                    self.restyle();
                }
            }
            _ => {}
        }
        let Tab { body, cx, .. } = self.tabs.shown_mut();
        body.composer.follow_caret(cx);
    }

    fn on_key(&mut self, key: Key, base: Option<char>) {
        let keymap = &self.preferences.keymap;
        let scope = match &self.list {
            Some(list) => list.scope(&self.tabs),
            None => self.tabs.shown().as_view(keymap).scope(),
        };
        let key = keymap.interpret(scope, key, base);
        let is_unbound = keymap.command(scope, key).is_none();
        let has_modes = scope == Scope::Normal
            || keymap.command(scope, Key::ESCAPE) == Some(Command::NormalMode);
        // A quick Esc and a letter reach Belay as Alt with that letter.
        if let Some(letter) = key.without_alt().filter(|_| is_unbound && has_modes) {
            let Tab { body, cx, .. } = self.tabs.shown_mut();
            body.composer.stop_typing(cx);
            return self.route(letter);
        }
        self.route(key);
        let takes_text = matches!(scope, Scope::Text | Scope::Composer | Scope::Normal);
        let is_text = scope == Scope::Terminal || (takes_text && key.text().is_some());
        if is_unbound && key.is_foreign() && !is_text {
            self.tabs.shown_mut().cx.say("Shortcuts need a Latin keyboard layout here");
        }
    }

    /// Gives a key to the list if that is open, and else to the tab.
    fn route(&mut self, key: Key) {
        let keymap = &self.preferences.keymap;
        let Some(list) = &mut self.list else { return self.tabs.shown_mut().on_key(key, keymap) };
        self.tabs.shown_mut().cx.flash = None;
        match list.on_key(key, keymap, &mut self.tabs) {
            Some(ListAction::GoTo(id)) if self.tabs.get(&id).is_some() => self.show(&id),
            Some(ListAction::GoTo(id)) => self.connect(Target::Live(id), Placement::Front),
            Some(ListAction::Close) => self.close_list(),
            Some(ListAction::Run(command)) => self.tabs.shown_mut().cx.intend(Intent::Run(command)),
            None => {}
        }
    }

    fn on_mouse(&mut self, event: MouseEvent) {
        let Some(gesture) = self.mouse.on_event(event, self.tabs.shown().areas()) else { return };
        match (&mut self.list, &self.strip, gesture) {
            (Some(list), _, Gesture::Wheel(at, by)) => list.on_wheel(at, by, &mut self.tabs),
            (Some(list), _, Gesture::Click(at)) => list.on_click(at),
            (Some(_), ..) => {}
            (_, Some(strip), Gesture::Click(at)) if at.y == self.screen.y => {
                match strip.tab_at(at.x) {
                    Some(index) if index < self.tabs.open().len() => self.tabs.show_at(index),
                    _ => self.run(Command::Live),
                }
            }
            (.., gesture) => self.tabs.shown_mut().on_gesture(gesture, &self.preferences.keymap),
        }
    }

    fn follow_intents(&mut self) {
        while let Some(intent) = self.tabs.shown_mut().follow_intents(&self.preferences) {
            let parent = self.tabs.shown().as_parent();
            match intent {
                WindowIntent::Run(command) => self.run(command),
                WindowIntent::Resume(name) => {
                    self.connect(Target::Resume(name, parent), Placement::OverBlank)
                }
                WindowIntent::ResumeAt(id, step) => {
                    self.wanted_step = Some(step);
                    self.connect(Target::Resume(id, parent), Placement::Front)
                }
                WindowIntent::Worktree(spec) => {
                    self.connect(Target::Worktree(parent, spec), Placement::Front)
                }
                WindowIntent::Reopen => self.connect(Target::Again(parent), Placement::Front),
                WindowIntent::TryTheme(name) => _ = self.use_theme(&name),
                WindowIntent::KeepTheme(name) => {
                    if self.use_theme(&name) {
                        let Tab { tasks, cx, .. } = self.tabs.shown_mut();
                        tasks.save_theme(&self.preferences, cx);
                    }
                }
                WindowIntent::CloseTab(parting) => self.close_tab(&parent.id, parting),
                WindowIntent::Quit(parting) => self.tabs.shown_mut().cx.push(Effect::Quit(parting)),
            }
        }
    }

    /// Carries out one of the commands that a tab leaves to the window.
    fn run(&mut self, command: Command) {
        let (parent, is_alone) = (self.tabs.shown().as_parent(), self.tabs.open().len() == 1);
        match command {
            Command::New => self.connect(Target::New(parent), Placement::Front),
            Command::Fork => self.connect(Target::Fork(parent), Placement::Front),
            Command::Live => {
                self.tabs.shown_mut().on_shown();
                self.list = Some(LiveList::default());
                self.tabs.shown_mut().cx.push(Effect::ListLive);
            }
            Command::NextTab | Command::PreviousTab if is_alone => {
                self.tabs.shown_mut().cx.say("There is no other tab. /new opens one")
            }
            Command::NextTab => self.tabs.show_next(1),
            Command::PreviousTab => self.tabs.show_next(-1),
            Command::CloseTab if !is_alone => {
                self.part(|tab| *tab.cx.id == parent.id, "Close the tab", WindowIntent::CloseTab)
            }
            Command::CloseTab | Command::Quit => self.part(|_| true, "Quit", WindowIntent::Quit),
            Command::Mouse => {
                self.mouse.toggle_capture(&self.preferences.keymap, &mut self.tabs.shown_mut().cx)
            }
            _ => {}
        }
    }

    /// Does `then`, after asking what becomes of any work in the tabs that it `closes`.
    fn part(
        &mut self,
        closes: impl Fn(&Tab) -> bool,
        verb: &str,
        then: fn(Parting) -> WindowIntent,
    ) {
        let working = Vec::from_iter(
            self.tabs.open().iter().filter(|tab| closes(tab) && tab.cx.agent.has_work()),
        );
        if working.is_empty() {
            return self.tabs.shown_mut().cx.ask_window(then(Parting::LeaveRunning));
        }
        let question = menus::confirm_parting(&working, verb, then);
        self.tabs.shown_mut().open_modal(Box::new(question));
    }

    fn connect(&mut self, target: Target, placement: Placement) {
        self.tabs.shown_mut().cx.push(Effect::Connect(target, placement));
    }

    fn on_open_error(&mut self, error: &anyhow::Error) {
        let (message, tab) = (format!("No tab was opened: {error:#}"), self.tabs.shown_mut());
        match self.list {
            Some(_) => tab.cx.say(format!("{error:#}")),
            None => {
                tab.cx.flash = None;
                tab.body.notice(&message, &tab.cx)
            }
        }
    }

    /// Takes in a conversation that has been opened. One that is here already is only shown.
    fn add(&mut self, new: NewTab, placement: Placement, now: Instant) {
        let (id, last) = (new.id.clone(), self.tabs.shown().cx.id.clone());
        let replaces =
            placement == Placement::OverBlank && *last != id && self.tabs.shown().is_blank();
        let is_resumed = self.tabs.get(&id).is_some_and(|tab| tab.cx.closure.is_some());
        match self.tabs.get_mut(&id) {
            Some(tab) => tab.cx.closure = None,
            None => {
                let tab = Tab::new(new, self.preferences.current_theme(), now);
                match placement {
                    Placement::Preview => self.tabs.preview = Some(tab),
                    _ => self.tabs.push(tab),
                }
            }
        }
        if matches!(placement, Placement::Front | Placement::OverBlank) {
            self.show(&id);
            let step = self.wanted_step.take().filter(|it| it.conversation.as_ref() == Some(&id));
            self.tabs.shown_mut().body.wanted_step = step;
        }
        if is_resumed && !self.tabs.shown().body.composer.editor.is_empty() {
            self.tabs.shown_mut().cx.say("Resumed. Enter now sends the draft");
        }
        if replaces {
            self.close_tab(&last, Parting::LeaveRunning);
        }
    }

    fn show(&mut self, id: &str) {
        self.list = None;
        self.tabs.show(id);
    }

    fn close_tab(&mut self, id: &str, parting: Parting) {
        let Some(tab) = self.tabs.remove(id) else { return };
        let saved = tab.body.saved_state(&tab.cx);
        self.disconnect(tab, parting, Some(saved));
    }

    fn disconnect(&mut self, mut tab: Tab, parting: Parting, saved: Option<SavedState>) {
        tab.cx.push(Effect::Disconnect(parting, saved));
        let effects = tab.cx.take_effects().into_iter();
        self.last_effects.extend(effects.map(|effect| (tab.cx.id.clone(), effect)));
    }

    fn close_list(&mut self) {
        self.list = None;
        self.tabs.shown_mut().on_shown();
    }

    /// Brings the list up to date, and joins the selected conversation if it waits and has no tab.
    fn update_list(&mut self) {
        if let Some(list) = &mut self.list {
            list.update(&self.live, &self.tabs);
        }
        let selected = self.list.as_ref().and_then(LiveList::selected);
        let wanted = selected
            .filter(|it| it.state == LiveState::Waiting && self.tabs.position(&it.id).is_none());
        let (selected, wanted) = (selected.map(|it| it.id.clone()), wanted.map(|it| it.id.clone()));
        self.previewed.take_if(|id| Some(&*id) != selected.as_ref());
        if let Some(preview) =
            self.tabs.preview.take_if(|tab| Some(&*tab.cx.id) != selected.as_deref())
        {
            self.disconnect(preview, Parting::LeaveRunning, None);
        }
        if let Some(id) = wanted.filter(|_| self.previewed.is_none()) {
            self.previewed = Some(id.clone());
            self.connect(Target::Live(id), Placement::Preview);
        }
    }

    fn restyle(&mut self) {
        self.tabs.all_mut().for_each(|tab| tab.cx.restyle(self.preferences.current_theme()));
    }

    /// Returns whether there is such a theme. If not, the user is told.
    fn use_theme(&mut self, name: &str) -> bool {
        let chosen = self.preferences.choose(name);
        match &chosen {
            Ok(()) => self.restyle(),
            Err(problem) => self.tabs.shown_mut().cx.say(problem.to_string()),
        }
        chosen.is_ok()
    }
}
