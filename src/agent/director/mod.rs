//! The director, behind `belay run` and `/run`: it plans a task, and has each step done by the best
//! agent that can.
//!
//! A run is one piece of work, made of ordinary turns of the open conversation: one for the plan, and
//! one for each step. If an agent fails, its half-done turn is rewound, and the next agent takes over
//! for the rest of the run:
//!
//! ```text
//! plan ─ step 1 (codex) ─┬─ step 2 (codex)      rate limited, and rewound
//!                        └─ step 2 (belay) ─ step 3 (belay)
//! ```

mod plan;
mod ranking;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::plan::Plan;
use self::ranking::Ranking;
use super::env::{Env, TurnOptions};
use super::planner::{self, PlanReview};
use super::selection::SavedAgent;
use super::turn::{ActiveConversation, failure_of};
use super::{CheckCommand, check, undo};
use crate::git::Position;
use crate::history::conversation::{Entry, EntryId};
use crate::pipeline::Unanswered;
use crate::protocol::{
    Answer, Done, DoneReason, Event, Failure, FailureKind, Mode, PlanStatus, Prompt, Proposal,
    Rewind, RewindTarget, RunSpec, RunTask, ToolStatus,
};
use crate::util::blocking;

/// A run under way.
struct Director<'a> {
    /// The surroundings of the run itself, whose events are all shown.
    env: &'a Env,
    active: &'a mut ActiveConversation,
    attachments: Vec<PathBuf>,
    /// The label of the worker that was last given `attachments`, and need not get them again.
    attached_for: Option<String>,
    /// How the run's turns differ from the user's own.
    options: TurnOptions,
    /// The agent that the user had selected before the run.
    selected: SavedAgent,
    plan: Plan,
    /// How the run would end if it ended now.
    done: Done,
}

/// What came of one turn.
struct Attempt {
    result: Result<Done, Failure>,
    /// The turn's id, if it got as far as beginning.
    turn: Option<EntryId>,
    /// The files that were seen to change on disk.
    changed: Vec<String>,
}

/// Carries out a run, and sums it up. Afterwards the agent that the user had selected is back.
pub async fn run(env: &Env, active: &mut ActiveConversation, spec: RunSpec) -> Done {
    let RunSpec { task, attachments, first_agent, reviews_plan, is_from_shell } = spec;
    let first_agent = first_agent.or(env.selector.selection().agent.map(|agent| agent.name));
    let selected = env.selector.suspend_agent().await;
    let options = TurnOptions { plans_complex_tasks: false, ..env.options.clone() };
    let (plan, done) = (Plan::default(), Done::because(DoneReason::Finished));
    let mut director =
        Director { env, active, attachments, attached_for: None, options, selected, plan, done };
    let mut ran = director.run(task, first_agent, reviews_plan).await;
    env.selector.restore_agent(&director.selected).await;
    // The user is shown their own choice again, so a resume must not go to the last step's agent.
    if !is_from_shell {
        ran = ran.and(env.selector.record_in(&mut director.active.conversation).await);
    }
    director.sum_up(ran, is_from_shell).await
}

impl Director<'_> {
    async fn run(
        &mut self,
        task: Option<RunTask>,
        first_agent: Option<String>,
        reviews_plan: bool,
    ) -> Result<()> {
        let env = self.env;
        if task.is_none() {
            self.plan = self.stored_plan().await?;
            if self.plan.next_step().is_none() {
                env.notice("Every step of the last run is done.").await;
                return Ok(());
            }
        }
        let mut ranking = Ranking::new(env, first_agent).await?;
        self.choose_check().await?;
        if ranking.best().is_none() && !ranking.ask_for_installed(env).await {
            let message = "No model or agent is chosen to do the work. Name one with --with.";
            bail!(Failure::permanent(FailureKind::Config, message));
        }
        if let Some(task) = task {
            self.make_plan(task, ranking.has_own_model()).await?;
        }
        let needs_review = reviews_plan || env.user.approvals.mode() == Mode::Plan;
        if self.done.reason != DoneReason::Finished
            || (needs_review && !self.review_plan(ranking.has_own_model()).await?)
        {
            return Ok(());
        }
        if env.user.approvals.mode() == Mode::Plan {
            env.user.approvals.set_mode(Mode::Agent).await;
        }
        self.follow_plan(&mut ranking).await
    }

    /// Without a check of the user's, the project's tests check each step.
    async fn choose_check(&mut self) -> Result<()> {
        if self.options.check.command != CheckCommand::Unset {
            return Ok(());
        }
        match check::of_project(self.env).await? {
            Some(line) => self.options.check.command = CheckCommand::Line(line),
            None => {
                let notice =
                    "No test command was found, so nothing checks the steps. --verify names one.";
                self.env.notice(notice).await;
            }
        }
        Ok(())
    }

    /// Sets the plan for a new task, unless the turn in which the model writes it is stopped.
    async fn make_plan(
        &mut self,
        RunTask { prompt: Prompt { text, .. }, written }: RunTask,
        asks_model: bool,
    ) -> Result<()> {
        let proposal = if asks_model { self.ask_for_plan(&text).await? } else { String::new() };
        if self.done.reason == DoneReason::Finished {
            // The plan is stored apart from the conversation, so it is redacted here.
            let redactor = &self.env.services.redactor;
            redactor.refresh_async().await;
            let [text, proposal, written] = [text, proposal, written].map(|it| redactor.redact(it));
            self.plan.begin(text, &proposal, &written);
        }
        Ok(())
    }

    /// What Belay's own model answers, in ask mode, when it is asked for a plan. The answer is not shown.
    async fn ask_for_plan(&mut self, prompt: &str) -> Result<String> {
        let approvals = &self.env.user.approvals;
        approvals.displace_mode(Mode::Ask).await;
        let is_hidden =
            |it: &Event| matches!(it, Event::Text(_) | Event::Reasoning(_) | Event::Plan(_));
        let mut attempt = self.attempt(prompt, Some(plan::REQUEST.into()), is_hidden).await;
        // If the user has steered, the last reply may answer them and not hold the plan.
        let lacks_plan =
            |done: &Done| done.reason == DoneReason::Finished && !plan::is_in(&done.answer);
        while self.keep_steering(attempt.turn) && attempt.result.as_ref().is_ok_and(lacks_plan) {
            attempt =
                self.attempt("Now give the plan.", Some(plan::REQUEST.into()), is_hidden).await;
        }
        approvals.restore_mode().await;
        match attempt.result {
            Ok(done) => {
                self.done.reason = done.reason;
                Ok(done.answer)
            }
            Err(failure) if failure.kind == FailureKind::Refusal => Err(failure.into()),
            Err(failure) => {
                self.env.notice(format!("The model made no plan. {failure}")).await;
                Ok(String::new())
            }
        }
    }

    /// The plan of the conversation's last run. A step that has been rewound since is to be done again.
    async fn stored_plan(&self) -> Result<Plan> {
        let conversation = &self.active.conversation;
        let id = conversation.id().to_owned();
        let stored = self.env.history.store.call(move |store| store.run_plan::<Plan>(&id)).await?;
        let stored = stored.filter(|plan| !plan.steps.is_empty());
        let mut plan =
            stored.context("This conversation has no plan to go on with. Give a task.")?;
        let branch = HashSet::<_>::from_iter(conversation.view().branch.iter().map(|node| node.id));
        for step in &mut plan.steps {
            if step.turn.take_if(|turn| !branch.contains(turn)).is_some() {
                (step.status, step.changed) = (PlanStatus::Pending, Vec::new());
            }
        }
        Ok(plan)
    }

    /// Has the user accept or edit the plan. If they reject it with a reason, the model revises it, where
    /// there is one. Returns whether the run goes on.
    async fn review_plan(&mut self, has_model: bool) -> Result<bool> {
        let (env, redactor) = (self.env, &self.env.services.redactor);
        while self.done.reason == DoneReason::Finished {
            let steps = self.plan.steps.iter().map(|step| step.text.clone()).collect();
            match planner::review(env, steps).await {
                PlanReview::Accepted { steps, comment } => {
                    self.plan
                        .replace_steps(steps.into_iter().map(|it| redactor.redact(it)).collect());
                    self.plan.comments.extend(comment.map(|it| redactor.redact(it)));
                    return Ok(true);
                }
                PlanReview::SentBack(reason) if has_model => {
                    let proposal = self.ask_for_plan(&reason).await?;
                    self.plan.revise(&redactor.redact(proposal));
                    self.plan.comments.push(redactor.redact(reason));
                }
                PlanReview::SentBack(_) | PlanReview::Rejected => {
                    self.plan = Plan::default();
                    bail!("You rejected the plan, so nothing was done.")
                }
                PlanReview::Unanswered(why) => {
                    self.done.unattended_rejection |= why == Unanswered::Unattended;
                    break;
                }
            }
        }
        self.save_plan().await.map(|()| false)
    }

    /// Carries out the steps that are left, and stops at the first that is not done, since later steps
    /// would build on it.
    async fn follow_plan(&mut self, ranking: &mut Ranking) -> Result<()> {
        let env = self.env;
        let mut has_passed = false;
        while let Some(index) = self.plan.next_step() {
            let carried = self.carry_out(index, ranking).await;
            // The check may test the whole task. So until it has passed once, its failure stops only
            // the last step.
            let is_early = !has_passed && index + 1 < self.plan.steps.len();
            has_passed |= self.done.reason == DoneReason::Finished;
            if self.done.reason == DoneReason::CheckFailed && is_early {
                env.notice("The check may need the later steps, so the run goes on.").await;
                self.done.reason = DoneReason::Finished;
            }
            let has_finished = carried.is_ok() && self.done.exit_code() == 0;
            if has_finished && !self.done.denied && env.user.approvals.has_unrevised_action() {
                let title = format!("Is step {} done?", index + 1);
                let why = "You rejected an action in it. Accept if what followed made up for that.";
                let answer = env.user.approvals.review(&title, Proposal::Other(why.into())).await;
                self.done.denied = !matches!(answer, Ok(Answer::Accept { .. }));
            }
            let is_done = has_finished && !self.done.denied && !env.is_cancelled();
            self.mark(index, if is_done { PlanStatus::Done } else { PlanStatus::Blocked }).await?;
            if !is_done {
                carried?;
                ensure!(
                    !has_finished || env.is_cancelled(),
                    "An action in step {} was rejected, so the run stops there.",
                    index + 1
                );
                break;
            }
        }
        Ok(())
    }

    /// Tries the agents in turn, until one brings the step to an end.
    async fn carry_out(&mut self, index: usize, ranking: &mut Ranking) -> Result<()> {
        let env = self.env;
        self.done.answer.clear();
        while let Some(agent) = ranking.best().filter(|_| !env.is_cancelled()) {
            self.options.fails_on_rate_limit = ranking.has_stand_in();
            self.plan.steps[index].agent = Some(agent.clone());
            self.mark(index, PlanStatus::InProgress).await?;
            let position = self.git_position().await?;
            let Attempt { result, turn, changed } =
                match env.selector.choose_agent_for_step(&agent, &self.selected).await {
                    Ok(()) => {
                        let (text, note) = self.plan.prompt_for(index);
                        // The Plan pane shows the run's plan, and not one that an agent makes for its step.
                        self.attempt(&text, note, |event| matches!(event, Event::Plan(_))).await
                    }
                    Err(error) => {
                        Attempt { result: Err(failure_of(error)), turn: None, changed: Vec::new() }
                    }
                };
            let failure = match result {
                Err(failure) if !env.is_cancelled() => failure,
                ended => {
                    self.plan.steps[index].add(turn, changed);
                    self.done = ended.unwrap_or(Done::because(DoneReason::Interrupted));
                    return self.check_not_read_only(turn);
                }
            };

            // After a refusal or a cut answer the fault is in the step, so no other agent is tried.
            let is_final = matches!(failure.kind, FailureKind::Refusal | FailureKind::OutputLimit);
            ranking.drop_best();
            let asks = !is_final && ranking.best().is_none() && ranking.has_installed();
            if asks {
                if env.user.approvals.is_attended() {
                    env.notice(failure.to_string()).await;
                }
                ranking.ask_for_installed(env).await;
            }
            // With nobody to take over, the half-done step is the user's to keep or rewind.
            let Some(next) = ranking.best().filter(|_| !is_final) else {
                self.plan.steps[index].add(turn, changed);
                return Err(failure.into());
            };
            let notices = match turn {
                Some(turn) => self.take_back(turn, index, changed).await?,
                None => Vec::new(),
            };
            // A rewind replaces the chat, so these notices come after it.
            for notice in (!asks).then(|| failure.to_string()).into_iter().chain(notices) {
                env.notice(notice).await;
            }
            ensure!(
                self.git_position().await? == position,
                "{agent} failed, and what was committed or staged during the step could not be taken \
                 back. See `git status` and `git reflog`"
            );
            env.notice(format!("{next} takes over from {agent}.")).await;
        }
        Ok(())
    }

    /// Runs one turn with the prompt `text`, and a `note` that only the worker reads. The turn's events
    /// are shown, but for those that `is_hidden` picks.
    async fn attempt(
        &mut self,
        text: &str,
        note: Option<String>,
        is_hidden: fn(&Event) -> bool,
    ) -> Attempt {
        let mut env = Env { options: self.options.clone(), ..self.env.clone() };
        env.user.events = env.user.events.hiding(is_hidden);
        env.user.approvals.begin_turn();
        env.pipeline.recorder.start_listing_changes();
        let worker = env.selector.selection().label();
        let is_new = self.attached_for.replace(worker.clone()) != Some(worker);
        let attachments = if is_new { self.attachments.clone() } else { Vec::new() };
        let prompt = Prompt { attachments, ..text.into() };
        let before = self.active.conversation.turn();
        let ran = async {
            self.active.open_turn(&env, &prompt).await?;
            note.inspect(|note| env.user.inbox.note(note));
            let done = self.active.run_turn(&env, prompt.text).await;
            let stored = self.active.store_notes(&env).await;
            done.and_then(|done| stored.map(|()| done))
        };
        let result = ran.await.map_err(failure_of);
        let (mut changed, mut seen) =
            (env.pipeline.recorder.finish_listing_changes(), HashSet::new());
        changed.retain(|path| seen.insert(path.clone()));
        Attempt {
            result,
            turn: self.active.conversation.turn().filter(|&turn| Some(turn) > before),
            changed: changed.iter().map(|path| env.project().display(path)).collect(),
        }
    }

    /// The entries that the open conversation has gained since `turn` began.
    fn entries_since(&self, turn: Option<EntryId>) -> impl Iterator<Item = &Entry> {
        let branch = self.active.conversation.view().branch.iter();
        branch.filter(move |node| turn.is_some_and(|turn| node.id > turn)).map(|node| &node.entry)
    }

    /// Adds the prompts with which the user steered `turn` to the plan's comments. Returns whether there
    /// were any.
    fn keep_steering(&mut self, turn: Option<EntryId>) -> bool {
        let steering = Vec::from_iter(self.entries_since(turn).filter_map(|entry| match entry {
            Entry::Prompt { text, .. } => Some(text.clone()),
            _ => None,
        }));
        self.plan.comments.extend_from_slice(&steering);
        !steering.is_empty()
    }

    /// Fails if the turn was refused an action because the mode allows no changes.
    fn check_not_read_only(&self, turn: Option<EntryId>) -> Result<()> {
        let is_refused = |entry: &Entry| matches!(entry, Entry::Result { result, .. } if result.status == ToolStatus::Refused);
        let mode = self.env.user.approvals.mode();
        ensure!(
            mode == Mode::Agent || !self.entries_since(turn).any(is_refused),
            "The step needs an action that {} mode does not allow, so the run stops there.",
            mode.name()
        );
        Ok(())
    }

    /// Rewinds the half-done step that began with `turn` and `changed` these files. Returns what the
    /// user should be told of that.
    async fn take_back(
        &mut self,
        turn: EntryId,
        index: usize,
        mut changed: Vec<String>,
    ) -> Result<Vec<String>> {
        let (env, mut notices) = (self.env, Vec::new());
        // What the user said during the step goes with the rewind, but holds for the next agent too.
        self.keep_steering(Some(turn));
        let rewind = Rewind { target: RewindTarget::TurnAlone(turn), ..Rewind::default() };
        let rewound = undo::perform(env, &mut self.active.conversation, rewind).await?;
        let report = rewound.map(|(_, report)| report).unwrap_or_default();
        undo::announce(env, &report).await;
        let restored =
            Vec::from_iter(report.restored.iter().map(|it| env.project().display(&it.path)));
        if !restored.is_empty() {
            let (number, files) = (index + 1, plan::files(&restored));
            let kept = "Its work is kept on a branch: see `belay rewind --list`.";
            notices.push(format!("Step {number} was taken back: {files}. {kept}"));
        }
        changed.retain(|path| !restored.contains(path));
        if !changed.is_empty() {
            notices.push(format!("Not taken back, as it may be yours: {}.", plan::files(&changed)));
        }
        Ok(notices)
    }

    /// Tells the user how the run went, and the ways back and onwards.
    async fn sum_up(mut self, ran: Result<()>, is_from_shell: bool) -> Done {
        let (env, conversation) = (self.env, &mut self.active.conversation);
        let has_turn = conversation.turn().is_some();
        // With this entry, the Plan pane shows the run again when the conversation is resumed.
        let stored = match has_turn && self.plan.has_begun() {
            true => conversation.append(Entry::Plan { items: self.plan.items() }).await,
            false => Ok(()),
        };
        if let Err(error) = ran.and(stored) {
            env.emit(Event::Error(failure_of(error))).await;
            self.done.reason = DoneReason::Error;
        } else if env.is_cancelled() {
            self.done.reason = DoneReason::Interrupted;
        }

        let changing = self.plan.steps.iter().filter(|step| !step.changed.is_empty());
        if let Some(first) = changing.filter_map(|step| step.turn).next() {
            let command = if is_from_shell { "belay rewind --to" } else { "/rewind" };
            env.notice(format!("Take it all back with: {command} {first}")).await;
        }
        if self.plan.next_step().is_some() && has_turn {
            let from_shell = || format!("belay run --resume {}", conversation.id());
            let command = if is_from_shell { from_shell() } else { "/run".to_owned() };
            env.notice(format!("Go on with: {command}")).await;
        }
        // The last agent's own words were shown as they came, so only the summary is new.
        let (said, summary) = (self.done.answer.trim(), self.plan.summary());
        let rest = if said.is_empty() { summary } else { format!("\n\n{summary}") };
        let answer = format!("{said}{rest}");
        env.emit(Event::Text(rest)).await;
        Done { answer, ..self.done }
    }

    async fn git_position(&self) -> Result<Position> {
        let git = self.env.services.git.clone();
        blocking(move || Ok(git.position())).await
    }

    /// Sets a step's status, and shows and stores the plan.
    async fn mark(&mut self, index: usize, status: PlanStatus) -> Result<()> {
        self.plan.steps[index].status = status;
        self.env.emit(Event::Plan(self.plan.items())).await;
        self.save_plan().await
    }

    async fn save_plan(&self) -> Result<()> {
        let (id, plan) = (self.active.conversation.id().to_owned(), self.plan.clone());
        self.env.history.store.call(move |store| store.save_run_plan(&id, &plan)).await
    }
}
