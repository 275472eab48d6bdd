//! What the workspace's own commands do, and what its parts ask of it.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Effect, Intent};
use crate::frontend::tui::fuzzy::Seek;
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::modals::{ChangesModal, Help, Modal, SearchBar, Timeline};
use crate::frontend::tui::panes::{OutputPane, Viewer};
use crate::frontend::tui::slash::Typed;
use crate::frontend::tui::state::{Focus, State};
use crate::history::conversation::export;
use crate::project::attachment::Attachment;
use crate::protocol::{Op, Prompt};
use crate::util::text;

impl State {
    pub(super) fn submit(&mut self) {
        // Enter runs a command that it completes, but only fills in a file.
        let is_file = self.composer.editor.word().starts_with('@');
        if self.composer.complete() && is_file {
            return;
        }
        let draft = self.composer.text();
        if draft.trim().is_empty() && !self.composer.has_extras() {
            return;
        }
        match self.composer.templates.interpret(&draft) {
            Err(problem) => self.cx.say(problem.to_string()),
            Ok(Typed::Message(text)) => {
                self.composer.clear();
                let prompt = self.composer.prompt(text);
                self.dispatch(Op::Prompt(prompt));
            }
            Ok(Typed::Op(op @ Op::Shell { .. })) => {
                self.composer.clear();
                self.dispatch(op);
            }
            Ok(typed) => {
                // It would be the first thing that ↑ recalls after every start.
                if matches!(typed, Typed::Command(Command::Quit, _)) {
                    self.composer.editor.take();
                }
                self.composer.clear();
                if !self.carry_out(typed) {
                    self.composer.editor.set(&draft);
                }
            }
        }
        self.composer.normal = false;
    }

    /// Says whether it was done. If not, the user is told why.
    fn carry_out(&mut self, typed: Typed) -> bool {
        let (command, argument) = match typed {
            Typed::Message(text) => return self.dispatch(Op::Prompt(Prompt::from(text))),
            Typed::Op(op) => return self.dispatch(op),
            Typed::Command(command, argument) => (command, argument),
        };
        match (command, argument.as_str()) {
            (Command::Export, name) => self.export(name),
            (Command::Search, phrase) => self.search(phrase),
            (_, "") => self.act(command),
            (Command::Attach, path) => {
                let path = text::typed_path(path);
                self.errands.push(self.cx.run(move |history| {
                    Attachment::read(&history.project, &path).map(|_| Intent::Attach(path))
                }));
            }
            (Command::Theme, _) => self.cx.intend_all([Intent::Theme(argument), Intent::KeepTheme]),
            (Command::Resume, _) => {
                self.errands.push(self.cx.run(move |history| {
                    let found = history.store.find(&argument, history.project.root())?;
                    Ok(Intent::Op(Op::Open(Some(found.id))))
                }));
            }
            _ => {
                self.cx.say("That command takes nothing after it");
                return false;
            }
        }
        true
    }

    /// Says whether it was sent.
    fn dispatch(&mut self, op: Op) -> bool {
        match op {
            Op::SetMode(mode) => self.status.mode = mode,
            Op::Report(_) | Op::RestartServers | Op::Prompt(_) => self.chat.follow(),
            Op::Shell { .. } if self.cx.busy => self.cx.say("It will run when the agent is done"),
            _ if op.is_work() && !self.cx.require_idle() => return false,
            Op::Shell { .. } | Op::Compact(_) => self.chat.follow(),
            _ => {}
        }
        self.cx.busy |= op.is_work();
        self.cx.send(op);
        true
    }

    /// The commands that mean the same wherever they are given.
    pub(super) fn run(&mut self, command: Command) {
        if let Ok(typed) = command.given("") {
            self.carry_out(typed);
        }
    }

    fn act(&mut self, command: Command) {
        match command {
            Command::Help => self.open(Help::new(&self.preferences.keymap)),
            Command::Timeline => {
                let timeline = Timeline::new(&mut self.cx);
                self.open(timeline)
            }
            Command::Changes => {
                let changes = ChangesModal::new(self.changes.selected, &mut self.cx);
                self.open(changes)
            }
            Command::NextMode => _ = self.dispatch(Op::SetMode(self.status.mode.next())),
            Command::NextPane => self.next_pane(),
            Command::ShowFiles => self.show(Focus::Files),
            Command::ShowPlan => self.show(Focus::Plan),
            Command::ShowChanges => self.show(Focus::Changes),
            Command::ShowProcesses => self.show(Focus::Processes),
            Command::Hide => self.hide(),
            Command::Zoom => self.arrangement.zoomed ^= true,
            Command::Grow => self.arrangement.grow(self.focus, 1),
            Command::Shrink => self.arrangement.grow(self.focus, -1),
            Command::ResetLayout => self.arrangement = Default::default(),
            Command::Details => self.chat.toggle_details(),
            Command::Detach => self.cx.send(Op::BackgroundCommand),
            Command::Transcript => self.read_transcript(),
            Command::Mouse => self.toggle_mouse(),
            Command::Suspend => self.cx.push(Effect::Suspend),
            Command::Redraw => self.cx.push(Effect::Redraw),
            Command::PageUp | Command::PageDown => {
                let by = command.distance(self.areas.transcript.height.into());
                self.chat.scroll_by(by.unwrap_or(0));
            }
            Command::Paste | Command::EditExternally if self.focus != Focus::Request => {
                self.focus = Focus::Composer;
                self.composer.command(command, &mut self.cx);
            }
            _ => self.open_menu(command),
        }
    }

    pub(super) fn open(&mut self, modal: impl Modal + 'static) {
        self.modals.push(Box::new(modal));
    }

    pub(in crate::frontend::tui) fn follow_intents(&mut self) {
        while let Some(intent) = self.cx.next_intent() {
            match intent {
                Intent::Run(command) => self.run(command),
                Intent::Op(op) => _ = self.dispatch(op),
                Intent::Say(message) => self.cx.say(message),
                Intent::Notice(notice) => self.chat.notice(&notice),
                Intent::Draft(text) => {
                    self.composer.clear();
                    self.composer.editor.set(&text);
                    self.focus = Focus::Composer;
                }
                Intent::Mention(path, lines) => self.mention(&path, lines),
                Intent::Attach(path) => self.composer.attachments.push(path),
                Intent::View(path) => {
                    self.viewer = Viewer::open(path, &mut self.cx);
                    (self.output, self.focus) = (OutputPane::default(), Focus::Viewer);
                }
                Intent::Watch(id, typing) => {
                    self.output = OutputPane::open(id, typing, &self.cx);
                    (self.viewer, self.focus) = (Viewer::default(), Focus::Output);
                }
                Intent::Find(phrase, seek) if self.focus == Focus::Viewer => {
                    self.viewer.find(&phrase, seek, &mut self.cx)
                }
                Intent::Find(phrase, seek) => self.chat.find(&phrase, seek),
                Intent::Copy(text) if text.is_empty() => {}
                Intent::Copy(text) => {
                    self.copying = (self.cx.ask(|done| Effect::Copy(text.clone(), done)), text)
                }
                Intent::Edit(name, text) => {
                    self.cx.editing = self.cx.edit(&name, text.into());
                }
                Intent::Theme(name) => match self.preferences.choose(&name) {
                    Ok(()) => self.cx.restyle(self.preferences.current_theme()),
                    Err(problem) => {
                        self.cx.say(problem.to_string());
                        // There is nothing to keep.
                        self.cx.next_intent();
                    }
                },
                Intent::KeepTheme => {
                    let (save, name) =
                        (self.preferences.save_theme(), self.preferences.theme.clone());
                    let said = Intent::Say(format!("The theme is now {name}"));
                    self.errands.push(self.cx.run(move |_| save().map(|()| said)));
                }
                Intent::Quit => self.cx.push(Effect::Quit),
                Intent::Nothing => {}
            }
        }
    }

    fn mention(&mut self, path: &Path, lines: Option<RangeInclusive<usize>>) {
        let name = self.cx.services.project.display(path);
        let name = crate::protocol::mention(&name, &mut self.composer.attachments);
        self.composer.add(&match lines.map(RangeInclusive::into_inner) {
            Some((first, last)) if first == last => format!("{name} (line {first})"),
            Some((first, last)) => format!("{name} (lines {first}-{last})"),
            None => name,
        });
        self.focus = Focus::Composer;
    }

    fn search(&mut self, phrase: &str) {
        if self.focus != Focus::Viewer {
            self.focus = if self.focus == Focus::Composer { Focus::Composer } else { Focus::Chat };
        }
        self.cx.intend(Intent::Find(String::new(), Seek::Nearest));
        self.open(SearchBar::new(phrase));
    }

    fn export(&mut self, name: &str) {
        let (id, name) = (self.cx.conversation.clone(), name.to_owned());
        self.errands.push(self.cx.run(move |history| {
            let path = export::save(&history.store, &id, history.project.cwd(), &name)?;
            Ok(Intent::Notice(format!("Exported to {}.", history.project.display(&path))))
        }));
    }

    fn read_transcript(&mut self) {
        let id = self.cx.conversation.clone();
        self.errands.push(self.cx.run(move |history| {
            Ok(Intent::Edit("conversation.md".to_owned(), export::markdown(&history.store, &id)?))
        }));
    }

    fn toggle_mouse(&mut self) {
        self.mouse_released ^= true;
        self.cx.push(Effect::Mouse(!self.mouse_released));
        let key = self.preferences.keymap.key(Scope::Global, Command::Mouse);
        self.cx.say(match key.filter(|_| self.mouse_released) {
            Some(key) => format!("The terminal has the mouse. {key} takes it back"),
            None if self.mouse_released => "The terminal has the mouse".to_owned(),
            None => "Belay has the mouse".to_owned(),
        });
    }

    fn next_pane(&mut self) {
        let request = self.request.as_ref().map(|_| Focus::Request);
        let mut order = Vec::from_iter([Focus::Composer].into_iter().chain(request));
        order.extend(self.panes().map(|(focus, ..)| focus));
        order.push(Focus::Chat);
        let next = order.iter().position(|&focus| focus == self.focus).map_or(0, |index| index + 1);
        // From any pane, a review that has not been looked at is one key away.
        let is_new =
            self.request.as_mut().is_some_and(|open| !std::mem::replace(&mut open.seen, true));
        self.focus = if is_new { Focus::Request } else { order[next % order.len()] };
    }

    /// Goes to a pane, or hides it if it already has the keys.
    fn show(&mut self, pane: Focus) {
        if self.focus == pane {
            return self.hide();
        }
        self.arrangement.hidden.remove(&pane);
        match self.pane(pane).and_then(|pane| pane.title()) {
            Some(_) => self.focus = pane,
            None => self.cx.say("That pane has nothing to show yet"),
        }
    }

    fn hide(&mut self) {
        let (back, command) = match self.focus {
            Focus::Viewer => (Focus::Files, None),
            Focus::Output => (Focus::Processes, None),
            Focus::Files => (Focus::Composer, Some(Command::ShowFiles)),
            Focus::Plan => (Focus::Composer, Some(Command::ShowPlan)),
            Focus::Changes => (Focus::Composer, Some(Command::ShowChanges)),
            Focus::Processes => (Focus::Composer, Some(Command::ShowProcesses)),
            Focus::Chat | Focus::Composer | Focus::Request => return,
        };
        match command {
            None => (self.viewer, self.output) = Default::default(),
            Some(command) => {
                self.arrangement.hidden.insert(self.focus);
                let key = self.preferences.keymap.key(Scope::Global, command);
                let way = key.map_or("The palette".to_owned(), |key| key.to_string());
                self.cx.say(format!("Hidden. {way} brings it back"));
            }
        }
        self.focus = if self.arrangement.hidden.contains(&back) { Focus::Composer } else { back };
    }
}
