//! The workspace over a real agent, with no terminal and a clock that the test moves.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use belay::frontend::Target;
use belay::frontend::tui::{
    Copied, Effect, Msg, NewTab, Opening, Parsers, Pasted, SavedState, Workspace,
};
use belay::protocol::{Event, Image, Op, OpId};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use termina::event::{
    Event as Input, KeyCode, KeyEvent, Modifiers, MouseButton, MouseEvent, MouseEventKind,
};
use unicode_width::UnicodeWidthStr;

use super::Driver;

pub struct Screen {
    pub driver: Driver,
    /// The ops that the workspace has sent.
    pub sent: Vec<Op>,
    /// The ops of other tabs than the first, which have no agent, each with its tab.
    pub sent_elsewhere: Vec<(String, Op)>,
    /// Plays the user's `$EDITOR`.
    pub editor: fn(String) -> String,
    /// What was copied, and the control sequences that went to the terminal itself.
    pub copied: Vec<String>,
    pub told: String,
    pub has_quit: bool,
    /// The other conversations that the workspace has asked for. None is really opened.
    pub opened: Vec<Target>,
    /// The files that were opened in the editor, each with its line.
    pub edited: Vec<(PathBuf, Option<usize>)>,
    /// The folders that are to be watched.
    pub watched: BTreeSet<PathBuf>,
    /// Whether ops are only recorded, and do not reach the agent.
    pub offline: bool,
    /// The ops that were sent offline. They are acknowledged before the next `Event::Done`.
    unacknowledged: Vec<OpId>,
    pub buffer: Buffer,
    pub cursor: Option<Position>,
    pub workspace: Workspace,
    parsers: Parsers,
    now: Instant,
}

impl Screen {
    pub fn new(driver: Driver, width: u16, height: u16) -> Self {
        Self::with(driver, Opening::default(), SavedState::default(), width, height)
    }

    pub fn with(
        driver: Driver,
        opening: Opening,
        saved: SavedState,
        width: u16,
        height: u16,
    ) -> Self {
        let (project, now) = (driver.reader.project().clone(), Instant::now());
        let tab = NewTab { id: driver.id.clone(), project, saved, notices: Vec::new() };
        let (workspace, state) = (Workspace::new(tab, opening, now), driver.first_state.clone());
        let mut screen = Self {
            driver,
            sent: Vec::new(),
            sent_elsewhere: Vec::new(),
            editor: |text| text,
            buffer: Buffer::empty(Rect::new(0, 0, width, height)),
            cursor: None,
            copied: Vec::new(),
            told: String::new(),
            has_quit: false,
            opened: Vec::new(),
            edited: Vec::new(),
            watched: BTreeSet::new(),
            offline: false,
            unacknowledged: Vec::new(),
            workspace,
            parsers: Parsers::default(),
            now,
        };
        screen
            .event(Event::Joined(state.into()))
            .until(|event| matches!(event, Event::Control { .. }));
        screen
    }

    /// Hands over an event, as if the agent had sent it.
    pub fn event(&mut self, event: Event) -> &mut Self {
        if let Event::Done(_) = event {
            for op in std::mem::take(&mut self.unacknowledged) {
                self.event(Event::Ack { op, result: Ok(()) });
            }
        }
        self.update(Msg::Agent(self.driver.id.as_str().into(), event))
    }

    /// Hands over a message, then draws until no job is left.
    pub fn update(&mut self, msg: Msg) -> &mut Self {
        let mut effects = self.workspace.update(msg, self.now);
        loop {
            effects.drain(..).for_each(|(tab, effect)| self.perform(&tab, effect));
            effects = self.workspace.update(Msg::Frame(self.buffer.area), self.now);
            if effects.is_empty() {
                break;
            }
        }
        self.buffer.reset();
        self.cursor = self.workspace.view(&mut self.buffer);
        self
    }

    fn perform(&mut self, tab: &str, effect: Effect) {
        match effect {
            Effect::Send(submission) if tab != self.driver.id => {
                self.sent_elsewhere.push((tab.to_owned(), submission.op))
            }
            // The composer sends this by itself, whenever a command is begun.
            Effect::Send(submission) if submission.op == Op::ListCommands => {
                self.driver.send(submission)
            }
            Effect::Send(submission) => {
                self.sent.push(submission.op.clone());
                match self.offline {
                    true => self.unacknowledged.push(submission.id),
                    false => self.driver.send(submission),
                }
            }
            Effect::Copy(text, result) => {
                self.copied.push(text);
                _ = result.send(Ok(Copied::Nowhere));
            }
            Effect::Paste(result) => {
                let image = Image { media_type: "image/png".into(), base64: "AAAA".into() };
                _ = result.send(Ok(Pasted::Image(image)));
            }
            Effect::Tell(sequence) => self.told += &sequence,
            Effect::Connect(target, _) => self.opened.push(target),
            Effect::Open { path, line, result } => {
                self.edited.push((path, line));
                _ = result.send(Ok(Default::default()));
            }
            Effect::Watch(folders) => self.watched = folders,
            Effect::Quit(_) => self.has_quit = true,
            Effect::Run(job) => job(&self.driver.reader),
            Effect::Highlight(job) => job(&mut self.parsers),
            Effect::Edit { content, result, .. } => {
                _ = result.send(Ok((self.editor)(String::from_utf8(content).unwrap()).into()));
            }
            _ => {}
        }
    }

    /// Passes on the agent's events, up to and with the first that `is_it` accepts.
    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&Event) -> bool) -> &mut Self {
        loop {
            let event = self.driver.next();
            let found = is_it(&event);
            self.event(event);
            if found {
                return self;
            }
        }
    }

    /// Goes on until the agent asks or is done, and lets a moment pass.
    #[track_caller]
    pub fn settle(&mut self) -> &mut Self {
        // An answer to a review waits for a pause.
        self.wait(600)
            .until(|event| matches!(event, Event::Review(_) | Event::Question(_) | Event::Done(_)))
            .wait(2000)
    }

    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.now += Duration::from_millis(milliseconds);
        self.update(Msg::Wake)
    }

    pub fn press(&mut self, code: KeyCode) -> &mut Self {
        self.press_with(Modifiers::NONE, code)
    }

    pub fn press_with(&mut self, modifiers: Modifiers, code: KeyCode) -> &mut Self {
        self.wait(40).update(Msg::Terminal(Input::Key(KeyEvent::new(code, modifiers))))
    }

    pub fn control(&mut self, letter: char) -> &mut Self {
        self.press_with(Modifiers::CONTROL, KeyCode::Char(letter))
    }

    pub fn alt(&mut self, letter: char) -> &mut Self {
        self.press_with(Modifiers::ALT, KeyCode::Char(letter))
    }

    pub fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) -> &mut Self {
        let event = MouseEvent { kind, column, row, modifiers: Modifiers::NONE };
        self.update(Msg::Terminal(Input::Mouse(event)))
    }

    pub fn drag(&mut self, from: (u16, u16), to: (u16, u16)) -> &mut Self {
        self.mouse(MouseEventKind::Down(MouseButton::Left), from)
            .mouse(MouseEventKind::Drag(MouseButton::Left), to)
            .mouse(MouseEventKind::Up(MouseButton::Left), to)
    }

    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let at = self.place_of(text);
        self.drag(at, at)
    }

    /// The column and row at which `text` first stands.
    #[track_caller]
    pub fn place_of(&self, text: &str) -> (u16, u16) {
        let screen = self.text();
        let found = (0..)
            .zip(screen.lines())
            .find_map(|(row, line)| Some((line.split_once(text)?.0.width() as u16, row)));
        found.unwrap_or_else(|| panic!("no {text:?} on:\n{screen}"))
    }

    /// Passes on the agent's events until `text` shows.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        while !self.text().contains(text) {
            self.until(|_| true);
        }
        self
    }

    /// Presses each key: `\n` is Enter, `\t` Tab and `\x1b` Esc.
    pub fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press(match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Escape,
                other => KeyCode::Char(other),
            });
        }
        self
    }

    /// Presses a key of a review, and pauses until it has taken effect.
    pub fn answer(&mut self, key: char) -> &mut Self {
        self.press(KeyCode::Char(key)).wait(600)
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.update(Msg::Terminal(Input::Paste(text.to_owned())))
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.update(Msg::Wake)
    }

    pub fn has_answered(&self) -> bool {
        self.sent.iter().any(|op| matches!(op, Op::Answer(..)))
    }

    pub fn text(&self) -> String {
        let row = |cells: &[ratatui::buffer::Cell]| {
            let mut row = String::new();
            for (column, cell) in cells.iter().enumerate() {
                // A wide character covers the cell after it.
                if row.width() <= column {
                    row += cell.symbol();
                }
            }
            row.trim_end().to_owned() + "\n"
        };
        self.buffer.content.chunks(usize::from(self.buffer.area.width).max(1)).map(row).collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        super::assert_has(&self.text(), text);
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        super::assert_lacks(&self.text(), text);
        self
    }

    /// Compares the screen with `snapshots/`, at a small size and a large one.
    #[track_caller]
    pub fn snapshot(&mut self, name: &str) -> &mut Self {
        let original = self.buffer.area;
        // A turn's line has a real time, and tokens that move like the meter.
        let turn = regex::Regex::new(r"── \d+ s( · \d+ files? changed)?[^─]*─+").unwrap();
        for (width, height) in [(80, 24), (130, 36)] {
            // The meter's last digit moves with every change to the prompt or the tools.
            let mask = |text: String, digit| text.replace(&format!("{digit}%"), "#%");
            let text = (0..10).fold(self.resize(width, height).text(), mask);
            let text = turn.replace_all(&text, |found: &regex::Captures| {
                let kept = format!("── # s{} ", found.get(1).map_or("", |it| it.as_str()));
                format!("{kept:─<0$}", found[0].width())
            });
            insta::with_settings!({ snapshot_path => "../../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{name}_{width}x{height}"), text);
            });
        }
        self.resize(original.width, original.height)
    }
}
