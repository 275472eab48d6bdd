//! All that the workspace knows, and the one door through which it changes.

use std::time::{Duration, Instant};

use ratatui::layout::Rect;
use serde::{Deserialize, Serialize};

use super::background::Outside;
use super::chat::Chat;
use super::chrome::Status;
use super::clipboard::Copied;
use super::command::Command;
use super::composer::{Composer, as_message};
use super::effect::{Cx, Effect, Intent, Task};
use super::input::{Letters, Request, Selection};
use super::layout::{Areas, Arrangement};
use super::modals::Modal;
use super::panes::{ChangesPane, FilesPane, OutputPane, Pane, PlanPane, ProcessesPane, Viewer};
use super::preferences::Preferences;
use super::remembered::SavedState;
use super::slash::Templates;
use crate::protocol::{Event, Op};
use crate::tools::{Problem, Services};

/// How often the spinner moves.
const TICK: Duration = Duration::from_millis(100);

pub enum Msg {
    Agent(Event),
    Terminal(termina::Event),
    /// Something in the background has finished, or time has passed.
    Wake,
    /// Something has changed in a folder that is watched.
    Disk,
    /// All the errors and warnings that are known now.
    Problems(Vec<Problem>),
    /// A frame of this size is about to be drawn.
    Frame(Rect),
}

/// How the workspace opens.
#[derive(Debug, Default)]
pub struct Opening {
    pub model: String,
    pub notices: Vec<String>,
    pub draft: String,
    /// Sent at once.
    pub prompt: Option<String>,
    pub preferences: Preferences,
}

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
    pub const RIGHT: [Self; 3] = [Self::Plan, Self::Changes, Self::Processes];
}

pub struct State {
    pub(super) cx: Cx,
    pub(super) preferences: Preferences,
    pub(super) status: Status,
    pub(super) chat: Chat,
    pub(super) composer: Composer,
    pub(super) files: FilesPane,
    pub(super) viewer: Viewer,
    pub(super) processes: ProcessesPane,
    pub(super) output: OutputPane,
    pub(super) plan: PlanPane,
    pub(super) changes: ChangesPane,
    /// Steering that waits for the next step.
    pub(super) queued: Vec<String>,
    /// Holds the drafts of the conversations that are not open.
    pub(super) remembered: SavedState,
    /// Whether anything has been said in the open conversation.
    pub(super) has_begun: bool,
    pub(super) request: Option<Request>,
    pub(super) letters: Letters,
    /// The last one is on top, and has the keys.
    pub(super) modals: Vec<Box<dyn Modal>>,
    pub(super) focus: Focus,
    /// A command that does more if it is given again at once, and when it was given.
    pub(super) armed: Option<(Command, Instant)>,
    pub(super) arrangement: Arrangement,
    pub(super) areas: Areas,
    pub(super) selection: Option<Selection>,
    pub(super) mouse_released: bool,
    /// Whether the terminal has said that the user is looking elsewhere.
    pub(super) away: bool,
    pub(super) outside: Outside,
    /// Jobs that end in something for the workspace to do.
    pub(super) errands: Vec<Task<Intent>>,
    pub(super) loading_templates: Task<(Templates, Vec<String>)>,
    pub(super) copying: (Task<Copied>, String),
    /// To show once the conversation is there.
    pub(super) notices: Vec<String>,
}

impl State {
    pub fn new(
        opening: Opening,
        mut remembered: SavedState,
        services: Services,
        now: Instant,
    ) -> Self {
        let Opening { model, notices, draft, prompt, preferences } = opening;
        let mut cx = Cx::new(preferences.current_theme(), services, now);
        if let Some(text) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
            cx.start(Op::Prompt(text.into()));
        }
        let (folders, trusted) = (preferences.folders.clone(), preferences.trusted);
        let loading_templates = cx.run(move |history| {
            let config = folders.as_ref().map(|folders| folders.config.as_path());
            Ok(Templates::load(config, &history.project, trusted))
        });
        Self {
            status: Status::new(&model),
            cx,
            preferences,
            chat: Chat::default(),
            composer: Composer::new(&draft, std::mem::take(&mut remembered.history)),
            files: FilesPane::default(),
            viewer: Viewer::default(),
            processes: ProcessesPane::default(),
            output: OutputPane::default(),
            plan: PlanPane::default(),
            changes: ChangesPane::default(),
            queued: Vec::new(),
            has_begun: false,
            request: None,
            letters: Letters::default(),
            modals: Vec::new(),
            focus: Focus::Composer,
            armed: None,
            arrangement: remembered.arrangement.clone(),
            remembered,
            areas: Areas::default(),
            selection: None,
            mouse_released: false,
            away: false,
            outside: Outside::default(),
            errands: Vec::new(),
            loading_templates,
            copying: Default::default(),
            notices,
        }
    }

    pub fn update(&mut self, msg: Msg, now: Instant) -> Vec<Effect> {
        self.cx.now = now;
        match msg {
            Msg::Agent(event) => self.on_event(event),
            Msg::Terminal(event) => self.on_input(event),
            Msg::Disk => self.outside.stale = true,
            Msg::Problems(problems) => self.cx.set_problems(problems),
            Msg::Frame(area) => {
                self.catch_up();
                self.lay_out(area);
            }
            Msg::Wake => self.answer_if_due(),
        }
        self.follow_intents();
        self.cx.take_effects()
    }

    /// When the screen will change by itself. Never, while nothing runs and the disk is quiet.
    pub fn next_wake(&self) -> Option<Instant> {
        let tick = (self.cx.busy && self.request.is_none()).then(|| self.cx.now + TICK);
        [tick, self.letters.due(), self.next_reload(), self.processes.next_change()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Steering that was never used is part of the draft again.
    pub fn remembered(&self) -> SavedState {
        let mut parts = Vec::from_iter(self.queued.iter().map(|text| as_message(text)));
        parts.extend(Some(self.composer.text()).filter(|draft| !draft.is_empty()));
        let mut remembered = self.remembered.clone();
        if !(self.cx.conversation.is_empty() && parts.is_empty()) {
            remembered.set_draft(self.draft_owner(), parts.join("\n\n"));
        }
        (remembered.history, remembered.arrangement) =
            (self.composer.earlier(), self.arrangement.clone());
        remembered
    }

    /// The conversation to which the composer's draft belongs. `None` is the next new one.
    pub(super) fn draft_owner(&self) -> Option<&str> {
        self.has_begun.then_some(&self.cx.conversation)
    }

    pub(super) fn pane(&self, focus: Focus) -> Option<&dyn Pane> {
        Some(match focus {
            Focus::Files => &self.files,
            Focus::Viewer => &self.viewer,
            Focus::Output => &self.output,
            Focus::Plan => &self.plan,
            Focus::Changes => &self.changes,
            Focus::Processes => &self.processes,
            Focus::Composer | Focus::Request | Focus::Chat => return None,
        })
    }

    pub(super) fn with_pane<T>(
        &mut self,
        focus: Focus,
        work: impl FnOnce(&mut dyn Pane, &mut Cx) -> T,
    ) -> Option<T> {
        let pane: &mut dyn Pane = match focus {
            Focus::Files => &mut self.files,
            Focus::Viewer => &mut self.viewer,
            Focus::Output => &mut self.output,
            Focus::Plan => &mut self.plan,
            Focus::Changes => &mut self.changes,
            Focus::Processes => &mut self.processes,
            Focus::Composer | Focus::Request | Focus::Chat => return None,
        };
        Some(work(pane, &mut self.cx))
    }

    /// The panes that have something to show and are not hidden, with their titles.
    pub(super) fn panes(&self) -> impl Iterator<Item = (Focus, &dyn Pane, String)> {
        let all = [Focus::Files].into_iter().chain(Focus::CENTRE).chain(Focus::RIGHT);
        all.filter(|focus| !self.arrangement.hidden.contains(focus)).filter_map(|focus| {
            let pane = self.pane(focus)?;
            Some((focus, pane, pane.title()?))
        })
    }
}
