//! What `update` asks the runtime to do, and how the results come back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::clipboard::{Copied, Pasted};
use super::command::Command;
use super::fuzzy::Seek;
use super::syntax::Parsers;
use super::theme::Theme;
use crate::history::rewind::History;
use crate::protocol::{Op, ProcessId};
use crate::tools::{Problem, Services};

pub type Reply<T> = oneshot::Sender<Result<T>>;

pub type HighlightJob = Box<dyn FnOnce(&mut Parsers) + Send>;

pub enum Effect {
    Send(Op),
    /// Work for another thread, which reads through the handle. A `Msg::Wake` follows.
    Run(Box<dyn FnOnce(&History) + Send>),
    /// The same, for the thread that highlights.
    Highlight(HighlightJob),
    /// Hands the terminal to `$EDITOR`, on a file of this name. A `Msg::Wake` follows.
    Edit {
        name: String,
        content: Vec<u8>,
        result: Reply<Vec<u8>>,
    },
    /// The same for a file of the project, which is changed in place.
    Open(PathBuf, Reply<Vec<u8>>),
    Copy(String, Reply<Copied>),
    Paste(Reply<Pasted>),
    /// A control sequence for the terminal itself.
    Tell(String),
    /// Takes the mouse, or releases it.
    Mouse(bool),
    /// From now on, a change in one of these folders gives a `Msg::Disk`.
    Watch(BTreeSet<PathBuf>),
    Suspend,
    Redraw,
    Quit,
}

/// What a pane or a modal wants of the workspace around it.
#[derive(Debug, Clone)]
pub enum Intent {
    Run(Command),
    Op(Op),
    Say(String),
    Notice(String),
    /// Replaces the draft, which stays in the history.
    Draft(String),
    Mention(PathBuf, Option<RangeInclusive<usize>>),
    Attach(PathBuf),
    View(PathBuf),
    /// Shows a process's terminal, and perhaps starts typing at it.
    Watch(ProcessId, bool),
    Find(String, Seek),
    Copy(String),
    /// Shows text in `$EDITOR`, under this name.
    Edit(String, String),
    Theme(String),
    /// Saves the theme that is in force.
    KeepTheme,
    Quit,
    Nothing,
}

/// A result on its way. Dropping it abandons the work, so the newest request wins.
#[derive(Debug)]
pub struct Task<T>(Option<oneshot::Receiver<Result<T>>>);

impl<T> Default for Task<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Task<T> {
    pub fn is_pending(&self) -> bool {
        self.0.is_some()
    }

    /// The result, once.
    pub fn take(&mut self) -> Option<Result<T>> {
        let result = match self.0.as_mut()?.try_recv() {
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Closed) => Err(anyhow!("a background task failed")),
            Ok(result) => result,
        };
        self.0 = None;
        Some(result)
    }
}

/// What every part of the workspace is handed while it updates.
pub struct Cx {
    pub theme: Theme,
    /// How often the theme has changed. Rows made under another count are out of date.
    pub restyles: u32,
    /// Only to read from.
    pub services: Services,
    pub problems: BTreeMap<PathBuf, Vec<Problem>>,
    pub now: Instant,
    /// Whether the agent is working.
    pub busy: bool,
    pub conversation: String,
    effects: Vec<Effect>,
    intents: VecDeque<Intent>,
    /// An editor whose result is of no interest unless it failed.
    pub editing: Task<Vec<u8>>,
    /// A short message for the status line, until the next key.
    pub flash: Option<String>,
}

impl Cx {
    pub fn new(theme: Theme, services: Services, now: Instant) -> Self {
        let (conversation, effects, intents, editing, flash) = Default::default();
        Self {
            theme,
            restyles: 0,
            services,
            problems: BTreeMap::new(),
            now,
            busy: false,
            conversation,
            effects,
            intents,
            editing,
            flash,
        }
    }

    pub fn set_problems(&mut self, problems: Vec<Problem>) {
        self.problems.clear();
        for problem in problems {
            self.problems.entry(problem.path.clone()).or_default().push(problem);
        }
    }

    pub fn restyle(&mut self, theme: Theme) {
        self.restyles += u32::from(theme != self.theme);
        self.theme = theme;
    }

    pub fn intend(&mut self, intent: Intent) {
        self.intents.push_back(intent);
    }

    pub fn intend_all(&mut self, intents: impl IntoIterator<Item = Intent>) {
        self.intents.extend(intents);
    }

    pub fn next_intent(&mut self) -> Option<Intent> {
        self.intents.pop_front()
    }

    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, op: Op) {
        self.push(Effect::Send(op));
    }

    /// Sends an op that keeps the agent busy until its `Done`.
    pub fn start(&mut self, op: Op) {
        self.busy = true;
        self.send(op);
    }

    /// Whether the agent is free. If not, the user is told to wait.
    pub fn require_idle(&mut self) -> bool {
        if self.busy {
            self.say("The agent is working: wait for it, or stop it first");
        }
        !self.busy
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.flash = Some(message.into());
    }

    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&History) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = oneshot::channel();
        self.push(Effect::Run(Box::new(move |history| {
            if !sender.is_closed() {
                _ = sender.send(work(history));
            }
        })));
        Task(Some(receiver))
    }

    pub fn highlight<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Parsers) -> T + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = oneshot::channel();
        self.push(Effect::Highlight(Box::new(move |parsers| {
            if !sender.is_closed() {
                _ = sender.send(Ok(work(parsers)));
            }
        })));
        Task(Some(receiver))
    }

    /// Asks for an effect that has a result.
    pub fn ask<T>(&mut self, effect: impl FnOnce(Reply<T>) -> Effect) -> Task<T> {
        let (result, receiver) = oneshot::channel();
        self.push(effect(result));
        Task(Some(receiver))
    }

    pub fn edit(&mut self, name: &str, content: Vec<u8>) -> Task<Vec<u8>> {
        self.ask(|result| Effect::Edit { name: name.to_owned(), content, result })
    }

    pub fn open_in_editor(&mut self, path: &Path) {
        self.editing = self.ask(|result| Effect::Open(path.to_owned(), result));
    }

    /// A job's result if it has come. An error goes to the status line.
    pub fn receive<T>(&mut self, job: &mut Task<T>) -> Option<T> {
        job.take()?.map_err(|error| self.say(format!("{error:#}"))).ok()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}
