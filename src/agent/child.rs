//! A child: a whole further agent, in a worktree of its own, that this agent drives.
//!
//! A child has its own conversation, journal, tools and processes. It shares its parent's user, who
//! answers its reviews, and its parent's budget. Its events go only to the caller.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;

use super::actor::Agent;
use super::env::Env;
use super::{Selection, Setup, check, specialist, worktree};
use crate::extensions::Subagent;
use crate::history::rewind::History;
use crate::history::worktree::{NewWorktree, Recipe, Worktree};
use crate::pipeline::{EventSink, NotRun};
use crate::project::Project;
use crate::protocol::{Done, Event, Exit, Op, Prompt, State};
use crate::tools::Outcome;
use crate::util::blocking;

/// How an agent's children are made. The host provides this, as it knows the settings and the flags.
#[derive(Clone)]
pub struct Children {
    /// Says what a worktree of the project is made with. This blocks.
    pub recipe: Arc<dyn Fn() -> Recipe + Send + Sync>,
    /// Gathers what a child starts with. This blocks.
    pub setup: Arc<SetupInWorktree>,
}

type SetupInWorktree = dyn Fn(&Worktree, Selection) -> Result<Setup> + Send + Sync;

impl std::fmt::Debug for Children {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Children")
    }
}

/// Makes a worktree of the agent's project, which starts at the commit `from` if that is given.
pub async fn new_worktree(env: &Env, from: Option<String>) -> Result<NewWorktree> {
    new_worktree_of(env, &env.history, from).await
}

/// Like [`new_worktree`], for any `checkout` of the agent's repository.
pub async fn new_worktree_of(
    env: &Env,
    checkout: &History,
    from: Option<String>,
) -> Result<NewWorktree> {
    create(env, checkout, |recipe| Recipe { from, ..recipe }).await
}

/// Makes a worktree of the agent's project that is only for running a command of the user's.
pub async fn new_scratch_worktree(env: &Env) -> Result<NewWorktree> {
    create(env, &env.history, |recipe| Recipe { is_scratch: true, ..recipe }).await
}

async fn create(
    env: &Env,
    checkout: &History,
    adapt: impl FnOnce(Recipe) -> Recipe + Send + 'static,
) -> Result<NewWorktree> {
    let (history, git) = (checkout.clone(), env.services.git.of(Project::clone(&checkout.project)));
    let recipe = env.children.recipe.clone();
    blocking(move || history.worktrees.create(&history.project, &git, &adapt(recipe()))).await
}

/// A running child. End it with [`Self::close`].
pub struct Child {
    agent: Agent,
    events: mpsc::Receiver<Event>,
}

impl Child {
    /// Starts an agent in `worktree`, which the user knows by `name`.
    pub async fn start(
        parent: &Env,
        worktree: &Worktree,
        selection: Selection,
        name: String,
    ) -> Result<Self> {
        let (children, worktree) = (parent.children.clone(), worktree.clone());
        let mut setup = blocking(move || (children.setup)(&worktree, selection)).await?;
        // A rule or a host that the user allows for one of them holds for all.
        setup.permissions.hosts = parent.pipeline.permissions().hosts.clone();
        setup.permissions.rules = parent.pipeline.permissions().rules.clone();
        let sink = EventSink::new(setup.services.redactor.clone(), State::default());
        let (_, events) = sink.subscribe().await;
        let budget = parent.budget.share().reporting_to(sink.clone());
        let user = parent.user.for_child(name, sink);
        Ok(Self { agent: blocking(move || Agent::with(setup, user, budget)).await?, events })
    }

    pub fn env(&self) -> &Env {
        &self.agent.env
    }

    /// Gives the child the prompt, the tools and the model of a defined subagent. Call this before
    /// the first turn.
    pub async fn specialise(&mut self, subagent: &Subagent) -> Result<()> {
        self.agent.env = specialist::restrict(&self.agent.env, subagent).await;
        let (env, conversation) = (&self.agent.env, self.agent.conversation());
        let briefing = specialist::briefing(env, conversation, subagent);
        env.user.inbox.note(observed(briefing, &mut self.events, drop).await?);
        Ok(())
    }

    /// Runs one turn, and shows each of its events to `observe`.
    ///
    /// The future is boxed because the child may run the code that calls this.
    pub fn work<'a>(
        &'a mut self,
        prompt: Prompt,
        observe: impl FnMut(Event) + Send + 'a,
    ) -> BoxFuture<'a, Done> {
        observed(self.agent.work(Op::Prompt(prompt)), &mut self.events, observe).boxed()
    }

    /// Makes ready a worktree that may hold an agent's code. Call this before the first turn.
    pub async fn make_ready_through_gate(&mut self) -> Result<()> {
        observed(
            worktree::make_ready(&self.agent.env, worktree::Source::Agent),
            &mut self.events,
            drop,
        )
        .await
    }

    /// Makes the worktree ready for [`Self::run_for_user`].
    pub async fn make_ready_for_user(&mut self) -> Result<()> {
        let env = &self.agent.env;
        let source = match env.pipeline.commands.confines_by_default() {
            true => worktree::Source::Agent,
            false => worktree::Source::User,
        };
        observed(worktree::make_ready(env, source), &mut self.events, drop).await
    }

    /// Runs a command that the user has asked for, and then ends all that it started. Returns how it
    /// exited, and its output. There is no exit if it ran past `limit`, or the user stopped it.
    pub async fn run_for_user(
        &mut self,
        line: &str,
        limit: Duration,
    ) -> Result<(Option<Exit>, String)> {
        let env = &self.agent.env;
        let run = async {
            let job = env.pipeline.commands.start_for_user(line).await?;
            let exited = env.user.interrupts.unless_cancelled(job.exited());
            let exit = tokio::time::timeout(limit, exited).await.ok().flatten();
            job.stop().await;
            Ok((exit, job.capture().text))
        };
        observed(run, &mut self.events, drop).await
    }

    /// Runs the check `line`, and shows each of its events to `observe`.
    pub async fn check(
        &mut self,
        line: &str,
        observe: impl FnMut(Event),
    ) -> Result<Result<Outcome, NotRun>> {
        let env = &self.agent.env;
        let origin = env.origin_outside_turns("Run the check");
        observed(check::run(env, line, origin), &mut self.events, observe).await
    }

    /// Like [`Self::check`], in a worktree that may yet land. A file that only the check has written
    /// is kept out of its work.
    pub async fn check_work(
        &mut self,
        line: &str,
        observe: impl FnMut(Event),
    ) -> Result<Result<Outcome, NotRun>> {
        let (history, worktree) = (self.env().history.clone(), self.env().worktree.clone());
        let before =
            blocking(move || worktree.map(|it| it.work(&history, &[])).transpose()).await?;
        let outcome = self.check(line, observe).await?;
        let history = self.env().history.clone();
        blocking(move || before.map(|before| before.absorb_later_changes(&history)).transpose())
            .await?;
        Ok(outcome)
    }

    /// Ends the child, with all its processes.
    pub async fn close(mut self) {
        observed(self.agent.shut_down(), &mut self.events, drop).await
    }
}

/// Awaits `work`, and meanwhile takes the `events` that it sends, as it would otherwise wait for room.
pub async fn observed<T>(
    work: impl Future<Output = T>,
    events: &mut mpsc::Receiver<Event>,
    mut observe: impl FnMut(Event),
) -> T {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            result = &mut work => {
                std::iter::from_fn(|| events.try_recv().ok()).for_each(observe);
                return result;
            }
            Some(event) = events.recv() => observe(event),
        }
    }
}
