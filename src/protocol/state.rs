//! The sum of all events so far, from which a client can start at any moment.
//!
//! The agent folds every event into a [`State`] as it sends it, and gives a copy to each client that
//! connects. The state has two parts:
//!
//! - The [`Status`] is what holds now: the mode, the plan, the open review, and so on. Front ends
//!   keep their copy up to date with [`Status::apply`], so none works these things out for itself.
//! - The transcript is what has happened, kept as the events themselves. A front end replays them
//!   through the code that handles live events, which is why it ends up showing the same thing.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Activity, Approval, Attempt, Bisection, ChangeKind, Check, Chosen, CommandInfo, ContextUse,
    Done, Event, FileChange, Findings, Mode, PlanItem, Problem, Process, ProcessId, Prompt,
    Request, Resource, ToolKind, WorktreeInfo,
};

/// A moment, given as the time since the agent started.
pub type Time = Duration;

/// All that a client needs in order to show a conversation without having seen its events.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    /// The events that make up the chat, starting with the latest `Event::Opened`. Pieces of text are
    /// joined, and output that later output has replaced is left out.
    pub transcript: Vec<Event>,
    /// When this copy was taken. A client's own clock goes on from here.
    pub now: Time,
}

/// What holds of the agent and its conversation now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The id of the open conversation. It is `None` only while the agent is starting.
    pub conversation: Option<String>,
    /// Whether anything has been said in the open conversation, even if it was then rewound.
    pub has_begun: bool,
    /// The last stored entry of the branch that the transcript lacks, if it lacks any.
    pub unshown: Option<i64>,
    /// Empty until the conversation has a prompt or a name.
    pub title: String,
    pub mode: Mode,
    pub approval: Approval,
    /// The label of the model or agent that takes the next turn.
    pub model: String,
    /// `None` only while the agent is starting.
    pub chosen: Option<Chosen>,
    /// Whether the sandbox works. `None` until it is first needed.
    pub sandbox: Option<bool>,
    /// The state of the latest turn's check, if it has one.
    pub check: Option<Check>,
    pub context: ContextUse,
    /// The cost in US dollars of the requests whose price is known.
    pub cost: f64,
    /// Whether there was a request whose price is not known.
    pub has_unpriced: bool,
    /// `None` while the agent is idle.
    pub work: Option<Work>,
    /// The calls that have no result yet, oldest first.
    pub calls: Vec<OpenCall>,
    /// The file that the agent has last read or changed, as an absolute path or one from the working
    /// folder.
    pub in_hand: Option<String>,
    /// The prompts that wait to steer the next request.
    pub queued: Vec<String>,
    /// The prompts that have come back, and that no composer has taken yet.
    pub returned: Vec<Prompt>,
    /// The review or question that the work waits for.
    pub request: Option<Request>,
    pub plan: Vec<PlanItem>,
    /// The attempts of the race under way, in order of number.
    pub race: Vec<Attempt>,
    /// The latest bisection, until the next prompt or rewind.
    pub bisection: Option<Bisection>,
    /// The latest code review, without the findings that were dismissed.
    pub findings: Findings,
    /// The worktree that the conversation works in, if Belay has made one for it.
    pub worktree: Option<WorktreeInfo>,
    /// The background processes, ended ones too, in order of id.
    pub processes: Vec<ListedProcess>,
    pub problems: Vec<Problem>,
    /// The commands that are not built in. `None` only while the agent is starting.
    pub commands: Option<Vec<CommandInfo>>,
    pub resources: Vec<Resource>,
}

/// The work that the agent is busy with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub started: Time,
    pub phase: Phase,
}

/// How far the work has got, going by its latest event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The agent is doing something that has no name of its own, such as judging a call.
    Working,
    Thinking,
    Writing,
    /// Subagents are at work.
    Delegating,
    Activity(Activity),
    /// A request failed for this `reason`, and is sent again at the time `at`.
    Retrying {
        reason: String,
        at: Time,
    },
}

/// A tool call that has no result yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    pub id: String,
    pub title: String,
    pub kind: ToolKind,
    /// When its command started, if it has.
    pub started: Option<Time>,
}

/// A background process with the time at which it started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedProcess {
    pub started: Time,
    pub process: Process,
}

impl State {
    /// Folds in an event that happens at the time `now`.
    pub fn apply(&mut self, event: &Event, now: Time) {
        self.status.apply(event, now);
        self.now = now;
        match (event, self.transcript.last_mut()) {
            (Event::Opened { .. }, _) => self.transcript = vec![event.clone()],
            (Event::Past { history: past, .. }, _) => {
                if let Some(Event::Opened { history, .. }) = self.transcript.first_mut() {
                    history.splice(..0, past.iter().cloned());
                }
            }
            (Event::Text(piece), Some(Event::Text(text)))
            | (Event::Reasoning(piece), Some(Event::Reasoning(text))) => *text += piece,
            (Event::ToolOutput { id, tail }, Some(Event::ToolOutput { id: last, tail: old }))
                if id == last =>
            {
                old.clone_from(tail)
            }
            // The answer is in the transcript already, as text.
            (Event::Done(done), _) => {
                self.transcript.push(Event::Done(Done { answer: String::new(), ..*done }))
            }
            (
                Event::Prompt(_)
                | Event::Activity(Activity::Waiting | Activity::Continuing | Activity::Running(_))
                | Event::Text(_)
                | Event::Reasoning(_)
                | Event::Retry { .. }
                | Event::ToolCall { .. }
                | Event::ToolOutput { .. }
                | Event::ToolResult { .. }
                | Event::Subagent { .. }
                | Event::SubagentEnded(_)
                | Event::TurnEnded(_)
                | Event::Aside(_)
                | Event::Summarised(_)
                | Event::Report { .. }
                | Event::Notice(_)
                | Event::Error(_),
                _,
            ) => self.transcript.push(event.clone()),
            _ => {}
        }
    }

    /// Shortens the transcript to about its last `kept` events, and returns the rest as a transcript
    /// of its own. The cut is at a prompt or a call, never between a call and its result, and never
    /// within the latest reply.
    pub fn split_off_earlier(&mut self, kept: usize) -> Option<Vec<Event>> {
        let (Event::Opened { id, history }, since) = self.transcript.split_first_mut()? else {
            return None;
        };
        let mut open = HashSet::<_>::from_iter(self.status.calls.iter().map(|call| &call.id));
        let mut backwards = history.iter().chain(since.iter()).rev().enumerate();
        let mut is_in_latest_reply = true;
        let (from_end, _) = backwards.find(|&(from_end, event)| {
            match event {
                Event::Prompt(_) | Event::Activity(Activity::Waiting) => is_in_latest_reply = false,
                Event::ToolResult { result, .. } => _ = open.insert(&result.id),
                Event::ToolOutput { id, .. }
                | Event::Subagent { id, .. }
                | Event::SubagentEnded(id)
                | Event::Activity(Activity::Running(id)) => _ = open.insert(id),
                Event::Aside(step) if step.result.is_some() => _ = open.insert(&step.id),
                Event::Aside(step) => _ = open.remove(&step.id),
                Event::ToolCall { call, parent, .. } => {
                    open.remove(&call.id);
                    open.extend(parent);
                }
                _ => {}
            }
            let is_start = match event {
                Event::ToolCall { kind, .. } => *kind != ToolKind::Answer,
                _ => matches!(event, Event::Prompt(_)),
            };
            from_end >= kept && is_start && open.is_empty() && !is_in_latest_reply
        })?;
        let (cut, stored) = (history.len() + since.len() - 1 - from_end, history.len());
        let rest = history.split_off(cut.min(stored));
        let opened = Event::Opened { id: id.clone(), history: std::mem::replace(history, rest) };
        let since = self.transcript.drain(1..1 + cut.saturating_sub(stored));
        Some([opened].into_iter().chain(since).collect())
    }
}

impl Status {
    /// Whether the work waits for another conversation to finish writing in the same checkout.
    pub fn waits_for_checkout(&self) -> bool {
        self.work
            .as_ref()
            .is_some_and(|work| matches!(work.phase, Phase::Activity(Activity::Locked(_))))
    }

    /// Folds in an event that happens at the time `now`.
    pub fn apply(&mut self, event: &Event, now: Time) {
        if let Some(work) = &mut self.work
            && let Some(phase) = Phase::after(event, now)
        {
            work.phase = phase;
        }
        match event {
            Event::Started => self.work = Some(Work { started: now, phase: Phase::Working }),
            Event::Done(_) => {
                self.work = None;
                self.calls.clear();
                self.race.clear();
                self.bisection.take_if(|bisection| bisection.conclusion.is_none());
                self.check.take_if(|check| *check == Check::Running);
            }
            Event::Opened { id, history } => {
                let is_same = self.conversation.replace(id.clone()).as_ref() == Some(id);
                self.has_begun = !history.is_empty() || (is_same && self.has_begun);
                (self.check, self.bisection, self.unshown) = (None, None, None);
                let plan = history.iter().rev().find_map(|event| match event {
                    Event::Plan(items) => Some(items.clone()),
                    _ => None,
                });
                self.plan = plan.unwrap_or_default();
            }
            Event::Past { earlier, .. } => self.unshown = *earlier,
            Event::Prompt(_) => (self.has_begun, self.check, self.bisection) = (true, None, None),
            Event::PromptReturned(prompt) => self.returned.push(prompt.clone()),
            Event::ReturnedTaken => self.returned.clear(),
            Event::Queued(queued) => self.queued.clone_from(queued),
            Event::ToolCall { call, title, kind, .. } => {
                let (id, title) = (call.id.clone(), title.clone());
                self.calls.push(OpenCall { id, title, kind: *kind, started: None });
                let path =
                    ["path", "file_path"].iter().find_map(|name| call.arguments[name].as_str());
                if let (Some(path), ToolKind::Read | ToolKind::Edit) = (path, kind) {
                    self.in_hand = Some(path.to_owned());
                }
            }
            Event::FileChange(FileChange {
                path,
                kind: ChangeKind::Created | ChangeKind::Modified,
            }) => self.in_hand = Some(path.to_string_lossy().into_owned()),
            Event::Activity(Activity::Running(id)) => {
                if let Some(call) = self.calls.iter_mut().find(|call| call.id == *id) {
                    call.started = Some(now);
                }
            }
            Event::ToolResult { result, .. } => self.calls.retain(|call| call.id != result.id),
            Event::Review(review) => self.request = Some(Request::Review(review.clone())),
            Event::Question(question) => self.request = Some(Request::Question(question.clone())),
            Event::RequestClosed(id) => _ = self.request.take_if(|open| open.id() == *id),
            Event::Plan(items) => self.plan.clone_from(items),
            Event::Attempt(attempt) => {
                match self.race.binary_search_by_key(&attempt.number, |it| it.number) {
                    Ok(at) => self.race[at].clone_from(attempt),
                    Err(at) => self.race.insert(at, (**attempt).clone()),
                }
            }
            Event::Ranking(_) => self.race.clear(),
            Event::Bisection(bisection) => self.bisection = Some((**bisection).clone()),
            Event::Worktree(worktree) => self.worktree = Some(worktree.clone()),
            Event::Check(check) => self.check = Some(*check),
            Event::Control { mode, approval } => (self.mode, self.approval) = (*mode, *approval),
            Event::Model(label) => self.model.clone_from(label),
            Event::Chosen(chosen) => self.chosen = Some((**chosen).clone()),
            Event::Title(title) => self.title.clone_from(title),
            Event::Closed(_) => {
                (self.work, self.request, self.race, self.unshown) = Default::default();
                // The next host has the prompts that were not sent, from the turn log.
                (self.calls, self.queued, self.returned, self.processes) = Default::default();
            }
            Event::Joined(state) => self.clone_from(&state.status),
            Event::Findings(findings) => self.findings.clone_from(findings),
            Event::FindingsDismissed(numbers) => {
                self.findings.items.retain(|finding| !numbers.contains(&finding.number))
            }
            Event::Sandbox(works) => self.sandbox = Some(*works),
            Event::Usage { cost: Some(cost), .. } => self.cost += cost,
            Event::Usage { cost: None, .. } => self.has_unpriced = true,
            Event::Context(context) => self.context = *context,
            Event::Process(process) => {
                let (started, process) = (now.saturating_sub(process.age), (**process).clone());
                match self.processes.binary_search_by_key(&process.id, |it| it.process.id) {
                    Ok(at) => self.processes[at] = ListedProcess { started, process },
                    Err(at) => self.processes.insert(at, ListedProcess { started, process }),
                }
            }
            Event::ProcessRemoved(id) => self.processes.retain(|it| it.process.id != *id),
            Event::Commands(commands) => self.commands = Some(commands.clone()),
            Event::Problems(problems) => self.problems.clone_from(problems),
            Event::Resources(resources) => self.resources.clone_from(resources),
            Event::Ack { .. }
            | Event::Earlier(_)
            | Event::Activity(_)
            | Event::Text(_)
            | Event::Reasoning(_)
            | Event::Retry { .. }
            | Event::ToolOutput { .. }
            | Event::Subagent { .. }
            | Event::SubagentEnded(_)
            | Event::TurnEnded(_)
            | Event::Aside(_)
            | Event::Summarised(_)
            | Event::FileChange(_)
            | Event::Notice(_)
            | Event::Error(_)
            | Event::Models(_)
            | Event::Report { .. } => {}
        }
    }

    pub fn is_busy(&self) -> bool {
        self.work.is_some()
    }

    /// The call with this id, if it has no result yet.
    pub fn call(&self, id: &str) -> Option<&OpenCall> {
        self.calls.iter().find(|call| call.id == id)
    }

    /// Whether a foreground command is running, which the user could move to the background.
    pub fn runs_command(&self) -> bool {
        self.check == Some(Check::Running) || self.calls.iter().any(|call| call.started.is_some())
    }

    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.iter().map(|listed| &listed.process).find(|process| process.id == id)
    }

    /// The background processes that have not ended.
    pub fn running_processes(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().map(|listed| &listed.process).filter(|it| it.exit.is_none())
    }
}

impl Phase {
    /// The phase that `event` begins, if it begins one.
    fn after(event: &Event, now: Time) -> Option<Self> {
        Some(match event {
            Event::Prompt(_) | Event::ToolCall { .. } | Event::ToolResult { .. } => Self::Working,
            Event::Reasoning(_) => Self::Thinking,
            Event::Text(_) => Self::Writing,
            Event::Subagent { .. } => Self::Delegating,
            Event::Activity(activity) => Self::Activity(activity.clone()),
            Event::Retry { failure, wait } => {
                Self::Retrying { reason: failure.message.clone(), at: now + *wait }
            }
            _ => return None,
        })
    }
}
