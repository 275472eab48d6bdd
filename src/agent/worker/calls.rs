//! Running the calls in one reply of Belay's own model.

use std::collections::VecDeque;

use anyhow::Result;
use futures::FutureExt;
use futures::future::join_all;

use super::{Role, external};
use crate::agent::subagent::Task;
use crate::agent::turn::Turn;
use crate::agent::{command, diffs, specialist, subagent, writer};
use crate::history::conversation::Entry;
use crate::history::journal::{Mark, Origin};
use crate::model::Model;
use crate::project::attachment;
use crate::protocol::{Event, Image, ToolCall, ToolResult};
use crate::tools::{CallLabel, Outcome, Signal};
use crate::util::blocking;

/// The most calls that run at once.
const AT_ONCE: usize = 8;

type LabelledCall = (CallLabel, ToolCall);

/// What the calls of one reply came to.
#[derive(Default)]
pub struct CallsDone {
    /// The answer that the model gave through the `finish` tool, if it did and may finish.
    pub answer: Option<String>,
    /// Whether there was any call but `finish`.
    pub has_worked: bool,
    pub has_changed_a_file: bool,
}

/// Runs `calls` in order, and stores a result for each. Calls in a row that only read run at once,
/// and edits in a row have one review. Subagents run at once too, after the other calls, unless they
/// may write in this checkout.
pub async fn run(
    turn: &mut Turn<'_>,
    model: &Model,
    role: Role,
    calls: &[ToolCall],
) -> Result<CallsDone> {
    let env = turn.env;
    let calls = calls.iter().map(|call| env.registry.translate(call));
    let calls = Vec::from_iter(calls.map(|call| (env.registry.label(&call), call)));
    for (CallLabel { title, kind }, call) in calls.iter().cloned() {
        env.emit(Event::ToolCall { call, title, kind, parent: None }).await;
    }
    let (mut done, mut all_ok) = (CallsDone::default(), true);
    let (mut images, mut subagents, mut writers) = (Vec::new(), Vec::new(), Vec::new());
    let (mut reviewed, mut rest) = (VecDeque::new(), &calls[..]);
    for batch in batches(&calls) {
        if turn.conversation.was_rewound().await? {
            env.user.interrupts.cancel();
        }
        let context = env.tool_context(turn.conversation, Some(model)).await;
        if reviewed.is_empty() {
            let edits = rest.iter().take_while(|(label, _)| label.kind.changes_files());
            let edits = Vec::from_iter(edits.map(|(_, call)| call));
            reviewed = env.pipeline.review_together(&edits, context.clone()).await.into();
        }
        rest = &rest[batch.len()..];
        let since = if batch[0].0.kind.only_reads() { None } else { diffs::mark(env).await };
        let run = |(label, call): &LabelledCall| {
            let (call, author) = (call.clone(), Some(model.endpoint().model.clone()));
            let origin = Origin { author, ..turn.conversation.origin(&label.title) };
            match reviewed.pop_front().flatten() {
                Some(reviewed) => env.pipeline.call_reviewed(call, reviewed, origin).left_future(),
                None => env.pipeline.call(call, context.clone(), origin).right_future(),
            }
        };
        let (outcomes, budget) = (join_all(batch.iter().map(run)).await, context.budget);
        for ((_, call), mut outcome) in batch.iter().zip(outcomes) {
            done.has_worked |= !matches!(outcome.signal, Some(Signal::Finish { .. }));
            let task = |text| Task { call: call.id.clone(), text, budget };
            let mut skill = None;
            match outcome.signal.take() {
                None => {}
                Some(Signal::Finish { answer }) if all_ok => done.answer = Some(answer),
                Some(Signal::Finish { .. }) => {
                    outcome = Outcome::failed("Not finished: an earlier call failed.", "too early");
                }
                Some(Signal::Skill { name, template, arguments }) => {
                    match command::load_skill(env, turn.conversation, &template, &arguments).await {
                        Ok(mut loaded) => {
                            loaded.output += &outcome.output;
                            let advice = "The rest does not fit this model's window";
                            (outcome, skill) = (loaded.within(budget, advice), Some(name));
                        }
                        Err(error) => outcome = Outcome::error(&error),
                    }
                }
                Some(_) if role == Role::Subagent => {
                    outcome = Outcome::failed("That tool is not yours to use.", "refused");
                }
                Some(Signal::Plan(items)) => {
                    let reviewed = turn.planner.set(env, turn.conversation, items).await?;
                    outcome = reviewed.unwrap_or(outcome);
                }
                Some(Signal::Subagent { defined, task: text }) => {
                    let writes = defined.as_ref().is_some_and(|it| specialist::may_write(env, it));
                    if !writes {
                        subagents.push((call, (task(text), defined)));
                        continue;
                    }
                    let tasks = vec![(task(text), defined)];
                    outcome = subagent::run_all(env, turn.conversation, tasks).await.remove(0);
                }
                Some(Signal::Writer { worker, task: text }) => {
                    writers.push((call, (task(text), worker)));
                    continue;
                }
                Some(Signal::Delegate { agent, task: text }) => {
                    let delegated =
                        external::delegate(env, turn.conversation, agent, task(text)).await;
                    outcome = delegated.unwrap_or_else(|error| Outcome::error(&error));
                }
            }
            all_ok &= outcome.is_ok();
            done.has_changed_a_file |= !outcome.changes.is_empty();
            images.append(&mut outcome.images);
            match role {
                Role::Main => {
                    let late = env.services.take_late_errors();
                    outcome.output.extend(late.map(|errors| format!("\n{errors}")));
                }
                Role::Subagent => turn.changes.extend_from_slice(&outcome.changes),
            }
            store_result(turn, model, call, outcome, since).await?;
            if let Some(name) = skill {
                turn.conversation.append(Entry::Skill { name }).await?;
            }
        }
    }

    if !subagents.is_empty() {
        let (calls, tasks): (Vec<_>, _) = subagents.into_iter().unzip();
        let outcomes = subagent::run_all(env, turn.conversation, tasks).await;
        for (call, outcome) in calls.into_iter().zip(outcomes) {
            store_result(turn, model, call, outcome, None).await?;
        }
        // The model cannot finish before it has read what its subagents found.
        done.answer = None;
    }
    if !writers.is_empty() {
        let (calls, tasks): (Vec<_>, _) = writers.into_iter().unzip();
        for (call, written) in calls.into_iter().zip(writer::run_all(env, model, tasks).await) {
            let since = diffs::mark(env).await;
            let outcome = writer::land(env, turn.conversation, written).await;
            done.has_changed_a_file |= !outcome.changes.is_empty();
            store_result(turn, model, call, outcome, since).await?;
        }
        done.answer = None;
    }
    store_images(turn, images).await?;
    Ok(done)
}

/// Splits `calls` into runs that may be made at once: several that only read, or any one alone.
fn batches(calls: &[LabelledCall]) -> impl Iterator<Item = &[LabelledCall]> {
    let reads = |(label, _): &LabelledCall| label.kind.only_reads();
    calls.chunk_by(move |a, b| reads(a) && reads(b)).flat_map(|run| run.chunks(AT_ONCE))
}

/// Stores and shows what came of a call. `since` is where the journal stood before it changed any file.
async fn store_result(
    turn: &mut Turn<'_>,
    model: &Model,
    call: &ToolCall,
    outcome: Outcome,
    since: Option<Mark>,
) -> Result<()> {
    let env = turn.env;
    let Outcome { status, output, summary, truncated, seen, changes, charge, mut details, .. } =
        outcome;
    tracing::debug!(tool = call.name, ?status, changed = changes.len(), "call ended");
    turn.loops.observe(call, &output);
    let result = ToolResult { id: call.id.clone(), status, output, truncated };
    let changed = super::names_to_store(env, &changes);
    details.response = env.user.approvals.take_response(&call.id).or(details.response);
    let mut step = None;
    if let Some(since) = since {
        diffs::add_recorded(env, since, &changes, &mut details).await;
        step = diffs::mark(env).await.filter(|&now| now > since);
    }
    let entry = Entry::Result {
        result: result.clone(),
        summary: summary.clone(),
        seen,
        changed,
        step,
        details: details.clone(),
    };
    // The call has had its effect, so the user sees its result even if that cannot be stored.
    let saved = turn.conversation.append(entry).await;
    env.emit(Event::ToolResult { result, summary, details }).await;
    saved?;
    match charge {
        Some(charge) => env.budget.charge_for_call(model, charge).await,
        None => Ok(()),
    }
}

/// Shows the model the images that its calls returned, or else why they cannot be sent.
async fn store_images(turn: &mut Turn<'_>, images: Vec<Image>) -> Result<()> {
    if images.is_empty() {
        return Ok(());
    }
    let fit =
        move || images.iter().take(attachment::MAX_COUNT).map(attachment::fit_pasted).collect();
    let entry = match blocking(fit).await {
        Ok(images) => Entry::Pictures { images },
        Err(error) => Entry::Note { text: format!("The images are left out: {error:#}") },
    };
    turn.conversation.append(entry).await
}
