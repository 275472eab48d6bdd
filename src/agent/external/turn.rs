//! One turn of an external agent: showing it, judging its requests, and recording its changes.
//!
//! The agent acts by itself, so the rule is that it works only while a step of the journal is open.
//! The step is *closed* while the agent waits for a review, so that what changes then is known to be
//! the user's. It is *split* when the agent's calls are over, so that what changes while the agent
//! only thinks is not put down to those calls:
//!
//! ```text
//! agent   thinks ─ asks ┄┄┄┄┄┄┄┄ edits a.rs ─ thinks ─ ends
//! user                  saves b.rs, accepts
//! steps   [──── 1 ────]          [─── 2 ───][──── 3 ────]
//! ```
//!
//! Here a rewind takes back `a.rs` from step 2, and leaves `b.rs`, which changed between steps. If
//! the agent asks while another of its calls is still running, that call gets a moment to end. After
//! that the step must stay open through the review.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::call_log::CallLog;
use super::{AgentProcess, PermissionRequest, Update};
use crate::agent::env::Env;
use crate::agent::steps::StepLog;
use crate::agent::{context, diffs, planner};
use crate::history::conversation::{Conversation, Entry};
use crate::history::journal::Origin;
use crate::pipeline::{Approved, Claim, ExternalGate, NotRun, RequestedAction, UNRECORDED};
use crate::project::ProjectPath;
use crate::protocol::{
    Activity, Bytes, Details, Event, Failure, FailureKind, FileChange, Reply, ToolCall, ToolKind,
    ToolResult, ToolStatus,
};
use crate::tools::{CallLabel, Outcome};
use crate::util::text;

/// How long a request for permission waits for earlier calls to end.
const WAIT_FOR_CALLS: Duration = Duration::from_secs(2);
/// How many bytes of a call's output are kept.
const MAX_OUTPUT: usize = 32 << 10;
/// The agent is stopped once a reply has more bytes than this.
const MAX_REPLY: usize = 4 << 20;
/// The agent is stopped once more calls and requests than this are open.
const MAX_OPEN: usize = 1000;

/// The result of an external agent's turn.
pub struct TurnOutcome {
    pub ending: Ending,
    /// What the agent said after its last call.
    pub answer: String,
    pub changes: Vec<FileChange>,
    /// Whether the user said something in a review that the agent's protocol could not carry. Such
    /// notes wait in the inbox for another turn.
    pub has_unread_notes: bool,
    /// The calls of a delegated task.
    pub steps: StepLog,
}

/// How a turn ended.
pub enum Ending {
    Finished,
    /// The user or a budget stopped the turn.
    Stopped,
    Failed(Failure),
}

/// A turn under way, in a process that has been given its prompt.
pub struct ExternalTurn<'a> {
    env: &'a Env,
    gate: ExternalGate,
    process: &'a mut AgentProcess,
    /// Where the turn is stored. `None` for a task that Belay's own model delegated.
    conversation: Option<&'a mut Conversation>,
    /// The id of the call that delegated the task, if one did.
    parent: Option<String>,
    steps: StepLog,
    origin: Origin,
    log: CallLog,
    /// What the agent has said since its last result.
    reply: Reply,
    calls: Vec<OpenCall>,
    /// The requests that have no answer yet, oldest first.
    requests: VecDeque<PermissionRequest>,
    /// The approval of the first request, if it was given while the step was still open.
    approved: Option<Approved>,
    /// The titles of the calls that can write and have ended in the open step.
    acted: Vec<String>,
    /// Whether the agent was allowed to write, and may not have done so yet.
    may_write: bool,
    /// Whether the agent works outside any step, as another conversation holds the project's lock.
    is_unrecorded: bool,
    /// The calls that have ended, and whose `post-tool` hooks wait for the step to end.
    awaiting_hooks: Vec<(ToolCall, ToolResult)>,
    ending: Option<Ending>,
    answer: String,
    changes: Vec<FileChange>,
    has_unread_notes: bool,
}

/// A call that has no result yet.
struct OpenCall {
    call: ToolCall,
    title: String,
    kind: ToolKind,
    /// Whether the call can change anything.
    acts: bool,
    /// The calls that stand for this one when the `post-tool` hooks run.
    hook_calls: Vec<ToolCall>,
    /// Belay's answer to the call's request for permission. `None` until there is an answer.
    permission: Option<Result<(), NotRun>>,
    /// The files that it was allowed to edit, each with what it held then.
    edited: Vec<(ProjectPath, Option<Bytes>)>,
    /// The command that it was allowed to run.
    command: Option<RequestedAction>,
    /// Whether the agent has said that the command runs on at the end of the turn.
    is_left_running: bool,
    details: Box<Details>,
}

impl<'a> ExternalTurn<'a> {
    /// A turn that is shown in full, and stored in `conversation`.
    pub fn in_conversation(
        env: &'a Env,
        process: &'a mut AgentProcess,
        conversation: &'a mut Conversation,
    ) -> Self {
        let turn = Self::new(env, process, conversation.origin(""));
        Self { conversation: Some(conversation), ..turn }
    }

    /// A turn for the task that the call `id` has delegated. Its calls are shown under that one, its
    /// text is not shown, and nothing is stored.
    pub fn as_one_call(
        env: &'a Env,
        process: &'a mut AgentProcess,
        id: String,
        origin: Origin,
    ) -> Self {
        Self { parent: Some(id), ..Self::new(env, process, origin) }
    }

    fn new(env: &'a Env, process: &'a mut AgentProcess, origin: Origin) -> Self {
        let name = &process.agent.name;
        let model = process.agent.settings.model.as_ref();
        let author = model.map_or(name.clone(), |model| format!("{name} ({model})"));
        Self {
            env,
            gate: env.pipeline.external(),
            origin: Origin { label: format!("Work of {name}"), author: Some(author), ..origin },
            log: CallLog::new(process.meter(), process.agent.is_known()),
            process,
            conversation: None,
            parent: None,
            steps: StepLog::default(),
            reply: Reply::default(),
            calls: Vec::new(),
            requests: VecDeque::new(),
            approved: None,
            acted: Vec::new(),
            may_write: false,
            is_unrecorded: false,
            awaiting_hooks: Vec::new(),
            ending: None,
            answer: String::new(),
            changes: Vec::new(),
            has_unread_notes: false,
        }
    }

    /// Runs the turn to its end. The process is left alive only after a stored turn that finished.
    pub async fn run(mut self) -> Result<TurnOutcome> {
        self.env.emit(Event::Activity(Activity::Waiting)).await;
        if let Some(conversation) = &self.conversation {
            self.env.events().turn_log().begin_reply(conversation.head());
        }
        let ran = self.run_steps().await;
        if ran.is_err() || !matches!(self.ending, Some(Ending::Finished)) {
            self.close().await;
        }
        ran?;
        self.restart_left_running().await?;
        while let Some(OpenCall { call, .. }) = self.calls.first() {
            let output = "The turn ended before this had a result, so it was stopped.";
            self.end_call(ToolResult::new(&call.id, ToolStatus::Interrupted, output)).await?;
        }
        let Self { conversation, reply, ending, answer, changes, has_unread_notes, steps, .. } =
            self;
        if let Some(conversation) = conversation.filter(|_| reply != Reply::default()) {
            conversation.append(Entry::Reply { reply, usage: None }).await?;
        }
        let ending = ending.unwrap_or(Ending::Stopped);
        Ok(TurnOutcome { ending, answer, changes, has_unread_notes, steps })
    }

    /// Has Belay start again each command that the agent left running when it finished, and that has
    /// ended with the agent's process. Without a user, Belay itself is about to end.
    async fn restart_left_running(&mut self) -> Result<()> {
        let (env, name) = (self.env, self.process.agent.name.clone());
        let is_wanted =
            matches!(self.ending, Some(Ending::Finished)) && env.user.approvals.is_attended();
        while is_wanted
            && !env.is_cancelled()
            && let Some(open) = self.calls.iter_mut().find(|open| open.is_left_running)
            && let Some(RequestedAction::Command { line, folder }) = open.command.take()
        {
            let id = open.call.id.clone();
            let restarted = match self.gate.authorize_restart(&name, &id, &line, folder).await {
                Ok(approved) => self.gate.commit_approval(&id, approved, &self.origin).await,
                Err(not_run) => Err(not_run),
            };
            let Err(mut outcome) = restarted else { continue };
            let line = text::one_line(&line, 200);
            env.user.inbox.note(format!(
                "`{line}` was still running when your turn ended, so its session was closed. Belay \
                 offered to start it again: {}",
                outcome.output
            ));
            self.changes.append(&mut outcome.changes);
            open.permission = Some(Err(outcome));
            self.end_call(ToolResult::new(id, ToolStatus::Ok, "")).await?;
        }
        Ok(())
    }

    /// Alternates between letting the agent work in a step, and doing what needs the step closed:
    /// running `post-tool` hooks, and answering a request.
    async fn run_steps(&mut self) -> Result<()> {
        let env = self.env;
        while self.ending.is_none() && !env.is_cancelled() && self.work_in_step().await? {
            for (call, result) in std::mem::take(&mut self.awaiting_hooks) {
                let outcome = Outcome::new(result.status, result.output, "");
                let hooked = env.pipeline.hooks.after_tool(&[call], outcome, &self.origin).await;
                self.changes.extend(hooked.changes);
            }
            if self.ending.is_none() && !self.requests.is_empty() {
                let decision = match self.approved.take() {
                    Some(approved) => Ok(approved),
                    None => self.authorize_first().await,
                };
                self.answer_first(decision).await;
            }
        }
        Ok(())
    }

    /// Opens a step, and closes it when the turn ends or the journal's lock is needed for something
    /// else. Returns false if the user stopped the work before the step could open.
    ///
    /// There is a step in ask and plan mode too, since Belay cannot force an agent to be read-only. But
    /// while another conversation holds the lock, an agent that asks before it writes goes on without
    /// a step until it is allowed to write.
    async fn work_in_step(&mut self) -> Result<bool> {
        let recorder = &self.env.pipeline.recorder;
        let asks_first = self.process.agent.asks_before_writing() || self.process.read_only;
        let waits = self.may_write || !asks_first;
        let claim = recorder.begin_external_step(self.origin.clone(), waits).await?;
        self.is_unrecorded = matches!(claim, Claim::Busy);
        let mut step = match claim {
            Claim::Granted(step) => step,
            Claim::Stopped => return Ok(false),
            Claim::Busy => {
                self.read_updates().await?;
                self.env.history.journal.announce(&self.log.take_evidence().0);
                self.acted.clear();
                return Ok(true);
            }
        };
        let read = loop {
            let read = self.read_updates().await;
            let (own, mut background) = self.log.take_evidence();
            background.extend(recorder.take_background_evidence());
            step.set_evidence(own, background);
            let acted = std::mem::take(&mut self.acted);
            if !acted.is_empty() {
                self.may_write &= self.is_acting();
            }
            step.set_label(match acted.is_empty() {
                true => self.origin.label.clone(),
                false => text::some_of(acted, 3),
            });
            let needs_lock = !self.requests.is_empty() || !self.awaiting_hooks.is_empty();
            if read.is_err() || self.ending.is_some() || needs_lock {
                break read;
            }
            let changes;
            (changes, step) = recorder.split_step(step).await?;
            self.changes.extend(changes);
        };
        if read.is_err() {
            self.close().await;
        }
        self.changes.extend(recorder.finish_step(step).await);
        read.map(|()| true)
    }

    /// Handles the agent's updates until the step should end. That is when the turn is over, when
    /// the calls that can write have ended, or when the oldest request is to be answered outside
    /// the step.
    async fn read_updates(&mut self) -> Result<()> {
        let cancel = self.env.user.interrupts.token();
        let mut deadline = Instant::now() + WAIT_FOR_CALLS;
        while self.ending.is_none() {
            if self.requests.is_empty() {
                deadline = Instant::now() + WAIT_FOR_CALLS;
            }
            if (!self.acted.is_empty() || !self.requests.is_empty()) && !self.is_acting() {
                return Ok(());
            }
            let runs_a_call = self.calls.iter().any(|it| !matches!(it.permission, Some(Err(_))));
            tokio::select! {
                biased;
                () = cancel.cancelled() => self.ending = Some(Ending::Stopped),
                () = sleep_until(deadline), if !self.requests.is_empty() => {
                    // A call is still running, so the step stays open through this review.
                    match self.authorize_first().await {
                        Ok(approved) if self.needs_other_step(&approved) => {
                            self.approved = Some(approved);
                            return Ok(());
                        }
                        decision => self.answer_first(decision).await,
                    }
                }
                update = self.process.next(runs_a_call) => {
                    let may_act = matches!(update, Update::Call { acts: true, .. });
                    self.apply(update).await?;
                    // The lock may be free by now, and such a call should be recorded if it can be.
                    if self.is_unrecorded && may_act && self.ending.is_none() {
                        return Ok(());
                    }
                }
            }
        }
        // No process of the agent's may go on writing once the step is closed.
        let is_idle = matches!(self.ending, Some(Ending::Finished))
            && !self.is_acting()
            && self.process.can_idle()
            && self.calls.iter().all(|open| !open.is_left_running);
        if self.conversation.is_none() || !is_idle {
            self.close().await;
        }
        Ok(())
    }

    /// Whether an approval must wait until the open step has ended, or until there is one.
    fn needs_other_step(&self, approved: &Approved) -> bool {
        self.gate.commit_needs_lock(approved)
            || (self.is_unrecorded && approved.evidence().may_write())
    }

    /// Whether a call that can write is under way. While any request is open, a call that has had no
    /// answer is taken to be waiting for one.
    fn is_acting(&self) -> bool {
        self.calls.iter().any(|call| match &call.permission {
            Some(permission) => permission.is_ok() && call.acts,
            None => call.acts && self.requests.is_empty(),
        })
    }

    async fn authorize_first(&self) -> Result<Approved, NotRun> {
        let request = &self.requests[0];
        self.gate.authorize(&self.process.agent.name, &request.call, &request.actions).await
    }

    /// Sends `decision` to the agent as the answer to its oldest request. What the user said in the
    /// review goes to the inbox if the answer cannot carry it.
    async fn answer_first(&mut self, decision: Result<Approved, NotRun>) {
        let Some(request) = self.requests.pop_front() else { return };
        let (env, passes_reasons) = (self.env, self.process.passes_reasons());
        let (mut notes, mut evidence, mut hooked, mut edited) =
            (Vec::new(), None, Vec::new(), Vec::new());
        let is_run_by_belay = decision.as_ref().is_ok_and(Approved::runs_in_background);
        let mut permission = match decision {
            Ok(mut approved) => {
                (evidence, hooked) = (Some(approved.evidence()), self.gate.hooked_calls(&approved));
                edited.clone_from(&approved.reviewed);
                notes.extend(
                    approved.comments.drain(..).map(|it| format!("The user comments: {it}")),
                );
                let label = format!("Your change to a request of {}", self.process.agent.name);
                let origin = Origin { label, ..self.origin.clone() };
                let committed = self.gate.commit_approval(&request.call, approved, &origin).await;
                let unread =
                    committed.as_ref().err().filter(|_| !passes_reasons && !is_run_by_belay);
                notes.extend(unread.map(|not_run| not_run.output.clone()));
                committed
            }
            Err(not_run) => {
                if not_run.status == ToolStatus::SentBack && !passes_reasons {
                    notes.push(not_run.output.clone());
                }
                Err(not_run)
            }
        };
        if let Err(not_run) = &mut permission {
            self.changes.append(&mut not_run.changes);
        }
        if env.is_cancelled() {
            permission = Err(Outcome::interrupted().into());
        }
        self.has_unread_notes |= !notes.is_empty();
        notes.into_iter().for_each(|note| env.user.inbox.note(note));

        match permission.as_ref().err().map(|it| it.output.as_str()) {
            Some(report) if is_run_by_belay => self.process.answer_done(&request, report),
            refusal => self.process.answer(&request, refusal),
        }
        let call = self.calls.iter_mut().find(|open| open.call.id == request.call);
        if let Some(evidence) = evidence.filter(|_| permission.is_ok()) {
            self.may_write |= evidence.may_write();
            self.log.approve(&request.call, evidence, call.is_some());
        }
        if let Some(call) = call {
            // What the user changed in the review is written although the agent gets a no.
            if permission.as_ref().err().is_none_or(|not_run| not_run.status.is_ok()) {
                call.edited.extend(edited);
            }
            let has_run = |it: &NotRun| matches!(it.status, ToolStatus::Ok | ToolStatus::Failed);
            if permission.as_ref().err().is_none_or(|it| is_run_by_belay && has_run(it)) {
                call.hook_calls.extend(hooked);
            }
            let is_command = |it: &RequestedAction| matches!(it, RequestedAction::Command { .. });
            call.command =
                request.actions.into_iter().find(is_command).filter(|_| permission.is_ok());
            if permission.is_ok() {
                env.emit(Event::Activity(Activity::Running(request.call))).await;
            }
            call.permission = Some(permission);
        }
    }

    async fn apply(&mut self, update: Update) -> Result<()> {
        let env = self.env;
        let is_stored = self.conversation.is_some();
        match update {
            Update::Opened(_) => {}
            Update::Text(piece) => {
                self.reply.text += &piece;
                self.answer += &piece;
                if is_stored {
                    env.emit(Event::Text(piece)).await;
                }
            }
            Update::Reasoning(piece) if is_stored => {
                self.reply.reasoning += &piece;
                env.emit(Event::Reasoning(piece)).await;
            }
            Update::Reasoning(_) => {}
            Update::Plan(items) => {
                if let Some(conversation) = &mut self.conversation {
                    planner::store(env, conversation, items).await?;
                }
            }
            Update::Call { call, title, kind, acts, parent } => {
                self.begin_call(call, CallLabel { title, kind }, acts, parent).await
            }
            Update::Result(result) => {
                self.end_call(result).await?;
                env.emit(Event::Activity(Activity::Waiting)).await;
                // A call that only waits for its subagent must not put off the check.
                if self.calls.iter().all(|open| open.details.tokens > 0)
                    && env.budget.is_spent().await?
                {
                    self.ending = Some(Ending::Stopped);
                }
            }
            Update::Ask(request) if request.actions.iter().all(|it| self.gate.is_harmless(it)) => {
                self.process.answer(&request, None);
            }
            Update::Ask(request) => {
                // A call that asks for the first time has not begun. One that asks again may have.
                let asks_first =
                    |it: &OpenCall| it.call.id == request.call && it.permission.is_none();
                if self.calls.iter().any(asks_first) {
                    self.log.hold(&request.call);
                }
                self.requests.push_back(request);
            }
            Update::LeftRunning(id) => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == id) {
                    open.is_left_running = open.command.is_some();
                }
            }
            Update::Usage { usage, subagent } => {
                env.budget.charge_for_agent(&self.process.agent, usage).await?;
                self.steps.tokens += usage.total();
                if let Some(id) = self.parent.clone() {
                    env.emit(Event::Subagent { id, tokens: self.steps.tokens, step: None }).await;
                }
                let mut calls = self.calls.iter_mut();
                if let Some(open) = calls.find(|it| Some(&it.call.id) == subagent.as_ref()) {
                    open.details.tokens += usage.total();
                    let (id, tokens) = (open.call.id.clone(), open.details.tokens);
                    env.emit(Event::Subagent { id, tokens, step: None }).await;
                }
            }
            Update::Context { used, window, parts } if is_stored => {
                context::report_agent(env, &self.process.agent.name, used, window, parts).await;
            }
            Update::Context { .. } => {}
            Update::Models(models) => env.selector.catalog().remember(&self.process.agent, models),
            Update::Notice(words) => {
                env.notice(format!("{} {words}", self.process.agent.name)).await
            }
            Update::Undelivered(note) => {
                self.has_unread_notes = true;
                env.user.inbox.note(note);
            }
            // A rate limit is not waited out if another worker can take over: the model that delegated
            // this task, or the director's next agent.
            Update::Retrying(failure)
                if failure.kind == FailureKind::RateLimit
                    && (!is_stored || env.options.fails_on_rate_limit) =>
            {
                self.ending = Some(Ending::Failed(failure));
            }
            Update::Retrying(failure) => {
                // The text so far is kept, whereas a retry of Belay's own model discards it.
                env.emit(Event::Activity(Activity::Waiting)).await;
                env.emit(Event::Retry { failure, wait: Duration::ZERO }).await;
            }
            Update::Unknown(what) => {
                let name = &self.process.agent.name;
                if env.events().is_first_mention(&format!("{name} is not understood")) {
                    let what = env.services.redactor.one_line(&what, 80);
                    env.notice(format!(
                        "{name} sent `{what}`, which Belay does not know and skips. If something is \
                         amiss, update both."
                    ))
                    .await;
                }
            }
            Update::Ended(ending) => {
                self.ending = Some(ending.map_or_else(Ending::Failed, |()| Ending::Finished));
            }
        }
        let size = self.reply.text.len() + self.reply.reasoning.len();
        if size > MAX_REPLY || self.calls.len() + self.requests.len() > MAX_OPEN {
            let name = &self.process.agent.name;
            let message =
                format!("{name} went on without end, and was stopped. Rephrase the task.");
            self.ending =
                Some(Ending::Failed(Failure::permanent(FailureKind::NoProgress, message)));
        }
        Ok(())
    }

    async fn begin_call(
        &mut self,
        call: ToolCall,
        CallLabel { title, kind }: CallLabel,
        acts: bool,
        parent: Option<String>,
    ) {
        let env = self.env;
        self.log.announce(&call, acts, env.project());
        // Paths are shortened, but a command is shown exactly as it runs.
        let here = format!("{}/", env.project().cwd().display());
        let title = if kind == ToolKind::Execute { title } else { title.replace(&here, "") };
        let title = env.services.redactor.one_line(&title, 200);
        self.answer.clear();
        let label = self.conversation.is_some().then(|| (title.clone(), kind));
        let details = Details { parent: parent.clone(), label, ..Details::default() }.into();
        let (hook_calls, permission, edited, command, is_left_running) = Default::default();
        self.calls.push(OpenCall {
            call: call.clone(),
            title: title.clone(),
            kind,
            acts,
            hook_calls,
            permission,
            edited,
            command,
            is_left_running,
            details,
        });
        self.show(Event::ToolCall { call, title, kind, parent: parent.or(self.parent.clone()) })
            .await;
    }

    /// Sends an event about a call, which counts as a step if the task is a delegated one.
    async fn show(&mut self, event: Event) {
        if self.parent.is_some() {
            self.steps.observe(event.clone());
        }
        self.env.emit(event).await;
    }

    async fn end_call(&mut self, mut result: ToolResult) -> Result<()> {
        let env = self.env;
        let Some(index) = self.calls.iter().position(|open| open.call.id == result.id) else {
            return Ok(());
        };
        let OpenCall {
            call, title, kind, acts, hook_calls, permission, edited, mut details, ..
        } = self.calls.remove(index);
        self.log.end(&call.id);
        self.acted.extend(permission.as_ref().map_or(acts, Result::is_ok).then_some(title));
        // Agents report only that a call failed. Unless it ran a command, its output is the cause.
        if result.status == ToolStatus::Failed && kind != ToolKind::Execute {
            result.status = ToolStatus::Error;
        }
        let summary = match permission {
            Some(Err(not_run)) => {
                (result.status, result.output) = (not_run.status, not_run.output);
                not_run.summary
            }
            None if acts && result.is_ok() => {
                if self.is_unrecorded {
                    let name = &self.process.agent.name;
                    let notice = format!("{name} acted without asking. {UNRECORDED}");
                    env.notice(notice).await;
                }
                "without asking".to_owned()
            }
            _ => String::new(),
        };
        env.services.redactor.refresh_async().await;
        details.response = env.user.approvals.take_response(&call.id);
        diffs::add_reviewed(env, edited, &mut details).await;
        result.output = env.services.redactor.redact(result.output);
        if result.output.len() > MAX_OUTPUT {
            result.output = text::head(&result.output, MAX_OUTPUT).to_owned();
            result.truncated = Some("Belay keeps only the start".to_owned());
        }
        self.awaiting_hooks.extend(hook_calls.into_iter().map(|call| (call, result.clone())));

        // Each call is stored right before its result, so that the conversation is valid for any
        // model that continues it.
        let reply = Reply { calls: vec![call], ..std::mem::take(&mut self.reply) };
        if let Some(conversation) = &mut self.conversation {
            conversation.append(Entry::Reply { reply, usage: None }).await?;
            let (result, summary, details) = (result.clone(), summary.clone(), details.clone());
            let (seen, changed) = Default::default();
            let step = if acts { diffs::mark(env).await } else { None };
            conversation
                .append(Entry::Result { result, summary, seen, changed, step, details })
                .await?;
            env.events().turn_log().begin_reply(conversation.head());
        }
        self.show(Event::ToolResult { result, summary, details }).await;
        Ok(())
    }

    /// Refuses the open requests, and ends the process.
    async fn close(&mut self) {
        for request in self.requests.drain(..) {
            self.process.answer(&request, Some("The turn was stopped."));
        }
        self.process.close().await;
    }
}
