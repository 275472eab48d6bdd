//! Subagents: read-only copies of the agent, each with a context of its own.
//!
//! A subagent runs the same turn loop as the main agent, so it retries, notices loops and makes room
//! in its window in the same way. It spends the same budget. What differs is its surroundings: nobody
//! sees its events or can be asked, it is in ask mode, and its conversation is never stored.

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::env::{Env, TurnOptions};
use super::external::ExternalAgent;
use super::turn::Turn;
use super::worker::{ModelWorker, Role, Worker};
use crate::history::conversation::{Conversation, Entry};
use crate::model::Model;
use crate::protocol::DoneReason;
use crate::tools::Outcome;
use crate::util::{blocking, text};

/// How many subagents run at once.
pub const AT_ONCE: usize = 4;
/// How many requests one subagent may make.
pub const MAX_REQUESTS: usize = 30;
const INSTRUCTIONS: &str = "<belay>Another agent asks you this. You can only read. Find out, then \
    answer briefly, with paths and line numbers.</belay>";

/// Runs a subagent for each task, and returns their outcomes in order. Each task comes with the most
/// bytes that its answer may take.
///
/// The future is boxed because the loop that a subagent runs is the one that calls this.
pub fn run_all(
    env: &Env,
    parent: &Conversation,
    model: &Model,
    tasks: Vec<(String, usize)>,
) -> BoxFuture<'static, Vec<Outcome>> {
    let start = |(task, budget)| {
        let ran = run(env_for_subagent(env), parent.child(), model.clone(), task, budget);
        ran.map(|outcome| outcome.unwrap_or_else(|error| Outcome::error(&error))).boxed()
    };
    let subagents = Vec::from_iter(tasks.into_iter().map(start));
    futures::stream::iter(subagents).buffered(AT_ONCE).collect().boxed()
}

fn env_for_subagent(env: &Env) -> Env {
    let user = env.user.for_subagent();
    let pipeline = env.pipeline.for_user(user.clone());
    let options = TurnOptions::default();
    Env { user, pipeline, options, context: Default::default(), ..env.clone() }
}

async fn run(
    env: Env,
    mut conversation: Conversation,
    model: Model,
    task: String,
    budget: usize,
) -> Result<Outcome> {
    let text = format!("{INSTRUCTIONS}\n{task}");
    conversation.append(Entry::Prompt { text, images: Vec::new(), mark: None }).await?;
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
