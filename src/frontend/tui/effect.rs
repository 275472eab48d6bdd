//! What `update` asks the runtime to do, and how the results come back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::clipboard::{Copied, Pasted};
use super::command::Command;
use super::fuzzy::Seek;
use super::interactive::Interactive;
use super::saved::SavedState;
use super::syntax::Parsers;
use super::theme::Theme;
use crate::frontend::agent_view::AgentView;
use crate::frontend::{Parting, Target, WorktreeSpec};
use crate::history::reader::{Attribution, Reader};
use crate::project::Project;
use crate::protocol::{
    Closure, Event, Failure, Op, OpId, Problem, ProcessId, Slash, Status, Submission, Time,
};

/// What the user is told in a tab whose host has ended.
pub const ENDED: &str = "This conversation has ended. Enter resumes it";

/// Where the runtime sends the result of an effect.
pub type Reply<T> = oneshot::Sender<Result<T>>;

/// Work for the thread that highlights code.
pub type HighlightJob = Box<dyn FnOnce(&mut Parsers) + Send>;

/// I/O that the runtime is to perform.
pub enum Effect {
    Send(Submission),
    /// Blocking work for another thread. A `Msg::Wake` follows.
    Run(Box<dyn FnOnce(&Reader) + Send>),
    /// Like `Run`, for the thread that highlights.
    Highlight(HighlightJob),
    /// Hands the terminal to `$EDITOR`, on a file of this name. A `Msg::Wake` follows.
    Edit {
        name: String,
        content: Vec<u8>,
        line: Option<usize>,
        result: Reply<Vec<u8>>,
    },
    /// Like `Edit`, for a file of the project, which is changed in place. `line` counts from 1.
    Open {
        path: PathBuf,
        line: Option<usize>,
        result: Reply<Vec<u8>>,
    },
    /// Hands the terminal to a command of the user's, in this folder. A `Msg::Wake` follows.
    Interact(Interactive, PathBuf, Reply<()>),
    Copy(String, Reply<Copied>),
    Paste(Reply<Pasted>),
    /// A control sequence for the terminal itself.
    Tell(String),
    /// Takes the mouse, or releases it.
    Mouse(bool),
    /// From now on, a change in one of these folders gives a `Msg::Disk`.
    Watch(BTreeSet<PathBuf>),
    /// Sets the terminal's title.
    Title(String),
    /// Opens a conversation. A `Msg::Connected` follows, before any other key is read.
    Connect(Target, Placement),
    /// Ends the connection of a tab that is gone, and keeps what it has saved.
    Disconnect(Parting, Option<SavedState>),
    /// Reads the live conversations now. A `Msg::Live` follows.
    ListLive,
    Suspend,
    Redraw,
    Quit(Parting),
}

/// Where a conversation goes once it is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// In a new tab, which is shown.
    Front,
    /// Like `Front`, but the tab that is shown now is closed if nothing has happened in it.
    OverBlank,
    /// In a new tab, behind the one that is shown.
    Behind,
    /// Outside the tabs, only so that the list of live conversations can show its open review.
    Preview,
}

/// What a pane or a modal wants of the tab around it.
#[derive(Debug, Clone)]
pub enum Intent {
    Run(Command),
    /// Runs a slash command that is not just an op, with its argument.
    Slash(Slash, String),
    Op(Op),
    /// Shows a message in the status line.
    Say(String),
    /// Shows a message in the chat.
    Notice(String),
    /// Replaces the draft, which stays in the reader.
    Draft(String),
    /// Once the rewind that was just sent is done, makes a race of the prompt that it brings back.
    RaceAfterRewind,
    Mention(PathBuf, Option<RangeInclusive<usize>>),
    Attach(PathBuf),
    View(PathBuf),
    /// Like `View`, at this line, counted from 1.
    ViewLine(PathBuf, usize),
    /// Shows the place in a conversation at which a step was taken.
    GoToStep(Arc<Attribution>),
    /// Shows a process's terminal.
    ShowProcess {
        id: ProcessId,
        is_typing: bool,
    },
    Find(String, Seek),
    Copy(String),
    /// Shows a text in `$EDITOR`, as a file of this name. Changes to it are not kept.
    Edit {
        name: String,
        text: String,
    },
    Window(WindowIntent),
    Nothing,
}

/// What a tab wants of the window around it.
#[derive(Debug, Clone)]
pub enum WindowIntent {
    Run(Command),
    /// Opens the conversation that the user means by this name.
    Resume(String),
    /// Opens a conversation at the place of one of its steps.
    ResumeAt(String, Arc<Attribution>),
    /// Opens a conversation in a new worktree.
    Worktree(WorktreeSpec),
    /// Starts another host for the tab, whose own has ended.
    Reopen,
    /// Uses the theme of this name for now.
    TryTheme(String),
    /// Uses the theme of this name, and saves the choice.
    KeepTheme(String),
    CloseTab(Parting),
    Quit(Parting),
}

impl From<WindowIntent> for Intent {
    fn from(intent: WindowIntent) -> Self {
        Self::Window(intent)
    }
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

    /// Takes the result, if it has come.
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

/// The id of a tab, which is that of its conversation.
pub type TabId = Arc<str>;

/// What every part of a tab is handed while it updates.
pub struct Cx {
    pub id: TabId,
    pub theme: Theme,
    /// How often the theme has changed. Rows made under another count are out of date.
    pub restyles: u32,
    pub project: Arc<Project>,
    pub agent: AgentView,
    /// Why the connection to the host has ended, if it has.
    pub closure: Option<Closure>,
    /// The agent's problems, by file.
    pub problems: BTreeMap<PathBuf, Vec<Problem>>,
    /// The time of the message that is being handled. Nothing in the workspace reads a clock.
    pub now: Instant,
    /// One moment on both clocks, the window's and the agent's.
    joined: (Instant, Time),
    effects: Vec<Effect>,
    intents: VecDeque<Intent>,
    /// An editor whose result is of no interest unless it failed.
    pub editing: Task<Vec<u8>>,
    /// A short message for the status line, until the next key.
    pub flash: Option<String>,
}

impl Cx {
    /// The context of the conversation `id`, of which nothing else is known until it is joined.
    pub fn new(id: &str, theme: Theme, project: Arc<Project>, now: Instant) -> Self {
        Self {
            id: id.into(),
            theme,
            restyles: 0,
            project,
            problems: BTreeMap::new(),
            agent: AgentView::default(),
            closure: None,
            now,
            joined: (now, Time::ZERO),
            effects: Vec::new(),
            intents: VecDeque::new(),
            editing: Task::default(),
            flash: None,
        }
    }

    pub fn status(&self) -> &Status {
        &self.agent.status
    }

    /// The id of the open conversation, for a task to take along.
    pub fn conversation(&self) -> String {
        self.id.to_string()
    }

    /// [`Self::now`] on the agent's clock, which the times in [`Status`] go by.
    pub fn time(&self) -> Time {
        self.joined.1 + self.now.saturating_duration_since(self.joined.0)
    }

    /// Brings the status up to date. If `event` refuses one of this window's ops, returns why.
    pub fn apply<'a>(&mut self, event: &'a Event) -> Option<&'a Failure> {
        match event {
            Event::Problems(problems) => self.problems = by_file(problems),
            Event::Joined(state) => {
                (self.problems, self.joined) =
                    (by_file(&state.status.problems), (self.now, state.now))
            }
            Event::Closed(closure) => self.closure = Some(closure.clone()),
            _ => {}
        }
        self.agent.apply(event, self.time())
    }

    pub fn restyle(&mut self, theme: Theme) {
        self.restyles += u32::from(theme != self.theme);
        self.theme = theme;
    }

    pub fn intend(&mut self, intent: Intent) {
        self.intents.push_back(intent);
    }

    pub fn ask_window(&mut self, intent: WindowIntent) {
        self.intend(intent.into());
    }

    pub fn next_intent(&mut self) -> Option<Intent> {
        self.intents.pop_front()
    }

    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, op: Op) {
        self.submit(op);
    }

    /// Like [`Self::send`], and returns the id that the op's acknowledgement will have, if it was sent.
    pub fn submit(&mut self, op: Op) -> Option<OpId> {
        if self.closure.is_some() {
            self.say(ENDED);
            return None;
        }
        let submission = self.agent.submit(op);
        let id = submission.id;
        self.push(Effect::Send(submission));
        Some(id)
    }

    /// Whether the agent is free. If not, the user is told to wait.
    pub fn require_idle(&mut self) -> bool {
        let is_busy = self.agent.is_busy();
        if is_busy {
            self.say("The agent is working: wait for it, or stop it first");
        }
        !is_busy
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.flash = Some(message.into());
    }

    /// Has `work` done on another thread.
    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = oneshot::channel();
        self.push(Effect::Run(Box::new(move |reader| {
            if !sender.is_closed() {
                _ = sender.send(work(reader));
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

    pub fn edit(&mut self, name: &str, content: Vec<u8>, line: Option<usize>) -> Task<Vec<u8>> {
        self.ask(|result| Effect::Edit { name: name.to_owned(), content, line, result })
    }

    /// Opens a file in `$EDITOR`, at `line` if the editor is a known one. Lines count from 1.
    pub fn open_in_editor(&mut self, path: &Path, line: Option<usize>) {
        self.editing = self.ask(|result| Effect::Open { path: path.to_owned(), line, result });
    }

    /// A task's result if it has come. An error goes to the status line.
    pub fn receive<T>(&mut self, task: &mut Task<T>) -> Option<T> {
        task.take()?.map_err(|error| self.say(format!("{error:#}"))).ok()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}

fn by_file(problems: &[Problem]) -> BTreeMap<PathBuf, Vec<Problem>> {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for problem in problems {
        by_file.entry(problem.path.clone()).or_default().push(problem.clone());
    }
    by_file
}
