//! Subagents: read-only copies of the agent, each with a context of its own.
//!
//! A subagent runs the same turn loop as the main agent, so it retries, notices loops and makes room
//! in its window in the same way. It spends the same budget. What differs is its surroundings: the
//! user sees only its steps and cannot be asked, it is in ask mode, and its conversation is never stored.

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::env::{Env, TurnOptions};
use super::external::ExternalAgent;
use super::steps;
use super::turn::Turn;
use super::worker::{ModelWorker, Role, Worker};
use crate::history::conversation::{Conversation, Entry};
use crate::model::Model;
use crate::pipeline::EventSink;
use crate::protocol::DoneReason;
use crate::tools::Outcome;
use crate::util::{blocking, text};

/// How many subagents run at once.
pub const AT_ONCE: usize = 4;
/// How many requests one subagent may make.
pub const MAX_REQUESTS: usize = 30;
const INSTRUCTIONS: &str = "<belay>Another agent asks you this. You can only read. Find out, then \
    answer briefly, with paths and line numbers.</belay>";

/// A task that a model has delegated.
pub struct Task {
    /// The id of the call.
    pub call: String,
    pub text: String,
    /// The most bytes that the answer may take.
    pub budget: usize,
}

/// Runs a subagent for each task, and returns their outcomes in order.
///
/// The future is boxed because the loop that a subagent runs is the one that calls this.
pub fn run_all(
    env: &Env,
    parent: &Conversation,
    model: &Model,
    tasks: Vec<Task>,
) -> BoxFuture<'static, Vec<Outcome>> {
    let start = |task| run_in_view(env.clone(), parent.child(), model.clone(), task).boxed();
    let subagents = Vec::from_iter(tasks.into_iter().map(start));
    futures::stream::iter(subagents).buffered(AT_ONCE).collect().boxed()
}

/// Runs one subagent, and shows its steps to the user of `parent`.
async fn run_in_view(parent: Env, conversation: Conversation, model: Model, task: Task) -> Outcome {
    let Task { call, text, budget } = task;
    let work = |sink| run(env_for_subagent(&parent, sink), conversation, model, text, budget);
    let (outcome, log) = steps::follow_own(&parent, &call, work).await;
    let mut outcome = outcome.unwrap_or_else(|error| Outcome::error(&error));
    log.add_to(&mut outcome.details);
    outcome
}

pub fn env_for_subagent(env: &Env, events: EventSink) -> Env {
    let budget = env.budget.clone().reporting_to(events.clone());
    let user = env.user.for_subagent(events);
    let pipeline = env.pipeline.for_user(user.clone());
    let options = TurnOptions::default();
    Env { user, pipeline, budget, options, context: Default::default(), ..env.clone() }
}

async fn run(
    env: Env,
    mut conversation: Conversation,
    model: Model,
    task: String,
    budget: usize,
) -> Result<Outcome> {
    let text = format!("{INSTRUCTIONS}\n{task}");
    conversation
        .append(Entry::Prompt { text, images: Vec::new(), mark: None, commit: None })
        .await?;
    let worker = Worker::Model(ModelWorker::new(model, Role::Subagent));
    let done = Turn::new(&env, &mut conversation).run(worker).await?;
    match done.reason {
        DoneReason::Interrupted => Ok(Outcome::stopped("The user stopped this.")),
        DoneReason::Budget => bail!("the budget was spent before it had an answer"),
        _ => Ok(report(
            &env,
            done.answer,
            text::count(requests_in(&conversation), "request"),
            budget,
        )),
    }
}

/// The external agent that a model has named for a task.
pub async fn find_agent(env: &Env, name: String) -> Result<ExternalAgent> {
    let agents = env.selector.agents().clone();
    blocking(move || {
        let usable = agents.ranking(false);
        let choice = match usable.is_empty() {
            true => String::new(),
            false => format!(", or use one of: {}", usable.join(", ")),
        };
        ensure!(usable.contains(&name), "`{name}` is not at hand. Leave `agent` out{choice}");
        agents.get(&name)
    })
    .await
}

/// How many requests have been answered in a subagent's conversation.
pub fn requests_in(conversation: &Conversation) -> usize {
    conversation.entries().filter(|entry| matches!(entry, Entry::Reply { .. })).count()
}

/// The outcome of a delegated task, with its `answer` redacted and then cut to `budget` bytes.
pub fn report(env: &Env, answer: String, summary: String, budget: usize) -> Outcome {
    let answer = env.services.redactor.redact(answer);
    let outcome = Outcome::ok(text::head(&answer, budget), summary);
    match answer.len() > budget {
        true => outcome.cut("The answer is too long. Ask for less".to_owned()),
        false => outcome,
    }
}
