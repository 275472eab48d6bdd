//! Getting one reply from a model: streaming it, retrying it, cutting it short and charging for it.

use anyhow::{Result, bail};
use futures::StreamExt;

use super::env::Env;
use super::loops::RepetitionDetector;
use super::turn::failure_of;
use super::{BudgetTracker, backoff, context};
use crate::history::conversation::tokens::{Size, estimate, estimate_text, estimate_tool};
use crate::history::conversation::{Conversation, Entry};
use crate::model::{Collected, Completion, Model, Request, RequestCache, StreamEvent};
use crate::protocol::{Activity, Event, Failure, FailureKind, Reply, Usage};

/// The bytes up to which an answer in JSON may repeat itself, as equal rows do.
const MAX_REPETITIVE_JSON: usize = 256 << 10;

/// How a request ended, if the turn can go on from there.
pub enum Response {
    Complete(Box<Completion>),
    /// The user stopped the turn, or chose another model while a retry was being waited for. Or the
    /// budget ran out between two requests.
    Interrupted,
    /// The reply said one thing over and over, and was cut off.
    Repetitive,
    /// The server refused the conversation as too long.
    Overflow(Failure),
}

/// What one attempt has streamed so far.
#[derive(Default)]
struct Partial {
    reply: Reply,
    usage: Option<Usage>,
    cache_writes: u64,
    /// The estimated tokens of the request.
    input: u64,
    /// How many of those the provider has most likely cached.
    cached: u64,
    /// The estimated tokens of `reply` that were charged for when the server paused it.
    charged_output: u64,
}

/// Asks `model` for its next reply, and stores as much of that as the user has seen. A reply that
/// `continues` goes on with the text of the one before.
pub async fn next_reply(
    env: &Env,
    conversation: &mut Conversation,
    model: &Model,
    cache: &RequestCache,
    continues: bool,
) -> Result<Response> {
    let mut partial = Partial::default();
    let activity = if continues { Activity::Continuing } else { Activity::Waiting };
    let attempts = with_retries(env, conversation, model, cache, activity, &mut partial);
    let response = env.user.interrupts.unless_cancelled(attempts).await;
    let response = response.unwrap_or(Ok(Response::Interrupted))?;
    let completion = match &response {
        Response::Complete(completion) => Some(&**completion),
        _ => None,
    };
    let reply = completion.map_or(&partial.reply, |completion| &completion.reply).clone();
    let save = async {
        if completion.is_some() || reply != Reply::default() {
            let usage =
                partial.usage.map(|it| Usage { output: it.output + partial.charged_output, ..it });
            conversation.append(Entry::Reply { reply, usage }).await?;
        }
        anyhow::Ok(())
    };
    let (saved, charged) = tokio::join!(save, partial.charge(&env.budget, model, completion));
    saved.and(charged)?;
    context::report(env, conversation).await;
    Ok(response)
}

/// Makes one attempt at a request that is no part of any conversation, such as for a summary. The
/// reply is stopped after about `most` bytes.
pub async fn ask_aside(
    budget: &BudgetTracker,
    model: &Model,
    request: Request,
    most: usize,
) -> Result<Collected> {
    let input = fixed_size(&request) + request.messages.iter().map(|it| estimate(it)).sum::<u64>();
    let collected = model.collect(request, most).await;
    let reply = Reply { text: collected.text.clone(), ..Reply::default() };
    let partial = Partial { reply, usage: collected.usage, input, ..Partial::default() };
    partial.charge(budget, model, collected.completion()).await?;
    Ok(collected)
}

async fn with_retries(
    env: &Env,
    conversation: &Conversation,
    model: &Model,
    cache: &RequestCache,
    activity: Activity,
    partial: &mut Partial,
) -> Result<Response> {
    let (mut attempt, mut switches) = (1, env.selector.changes());
    loop {
        env.emit(Event::Activity(activity.clone())).await;
        env.events().turn_log().begin_reply(conversation.head());
        let failure = match stream(env, conversation, model, cache, partial).await {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        tracing::warn!(model = model.endpoint().model, attempt, kind = ?failure.kind, "{failure}");
        let failed = std::mem::take(partial);
        if failed.usage.is_some() {
            failed.charge(&env.budget, model, None).await?;
        }
        if failure.kind == FailureKind::ContextOverflow {
            return Ok(Response::Overflow(failure));
        }
        let gives_way = failure.kind == FailureKind::RateLimit && env.options.fails_on_rate_limit;
        let wait = backoff::wait_after(&failure, attempt).filter(|_| !gives_way);
        let Some(wait) = wait else { bail!(failure) };
        let is_busy = failure.is_busy;
        env.emit(Event::Retry { failure, wait }).await;
        // The text so far is void.
        env.events().turn_log().begin_reply(conversation.head());
        // The waits for a busy server add up to minutes, which may be more than the budget has.
        if tokio::time::timeout(wait, switches.changed()).await.is_ok()
            || (is_busy && env.budget.is_spent().await?)
        {
            return Ok(Response::Interrupted);
        }
        attempt += 1;
    }
}

/// Makes one attempt. What arrives goes to the user and into `partial`.
async fn stream(
    env: &Env,
    conversation: &Conversation,
    model: &Model,
    cache: &RequestCache,
    partial: &mut Partial,
) -> Result<Response, Failure> {
    let request = Request {
        system: conversation.system().cloned().unwrap_or_default(),
        tools: context::tools(env, conversation, Some(&model.capabilities().await)),
        messages: conversation.messages().to_vec(),
        wants_json: env.options.output_schema.is_some(),
        cache: cache.clone(),
    };
    let unwatched = if request.wants_json { MAX_REPETITIVE_JSON } else { 0 };
    let Size { messages, output } = conversation.size();
    partial.input = fixed_size(&request) + messages + output;
    partial.cached = cached_prefix(conversation);
    let mut events = model.stream(request);
    let [mut in_text, mut in_reasoning] = <[RepetitionDetector; 2]>::default();
    let mut failures = 0;
    loop {
        let next = events.next().await;
        let ended =
            || Failure::transient(FailureKind::Network, "the reply ended before it was complete");
        let event = match next.ok_or_else(ended)?? {
            StreamEvent::Done(completion) => return Ok(Response::Complete(completion)),
            StreamEvent::Usage { usage, cache_writes } => {
                (partial.usage, partial.cache_writes) = (Some(usage), cache_writes);
                continue;
            }
            StreamEvent::Paused(failure) => {
                partial.charge(&env.budget, model, None).await.map_err(failure_of)?;
                (partial.usage, partial.charged_output) = (None, partial.output());
                failures = if failure.is_some() { failures + 1 } else { 0 };
                if let Some(failure) = failure {
                    // Starting the reply anew would pay for its parts again.
                    let wait = backoff::wait_after(&failure, failures);
                    let Some(wait) = wait else {
                        return Err(Failure { transient: false, ..failure });
                    };
                    env.notice(format!("{failure} Asking again for the rest of the reply.")).await;
                    tokio::time::sleep(wait).await;
                }
                if env.budget.is_spent().await.map_err(failure_of)? {
                    return Ok(Response::Interrupted);
                }
                continue;
            }
            StreamEvent::Text(text) => {
                partial.reply.text += &text;
                Event::Text(text)
            }
            StreamEvent::Reasoning(text) => {
                partial.reply.reasoning += &text;
                Event::Reasoning(text)
            }
            StreamEvent::Calling { name, bytes } => {
                Event::Activity(Activity::Calling { name, bytes })
            }
            StreamEvent::Notice(text) => Event::Notice(text),
        };
        env.emit(event).await;
        let Reply { text, reasoning, .. } = &partial.reply;
        if (text.len() > unwatched && in_text.detect(text)) || in_reasoning.detect(reasoning) {
            return Ok(Response::Repetitive);
        }
    }
}

impl Partial {
    /// The estimated tokens of the reply so far.
    fn output(&self) -> u64 {
        estimate_text(&self.reply.text) + estimate_text(&self.reply.reasoning)
    }

    /// Charges for the latest request, unless the server never began on it.
    async fn charge(
        &self,
        budget: &BudgetTracker,
        model: &Model,
        completion: Option<&Completion>,
    ) -> Result<()> {
        let Self { mut usage, cache_writes, input, cached, .. } = *self;
        let output = self.output().saturating_sub(self.charged_output);
        if completion.is_none() && usage.is_none() && output == 0 {
            return Ok(());
        }
        let estimate = Usage { input, output, cached: cached.min(input) };
        let cost = match completion {
            Some(completion) => completion.cost,
            None => {
                // What a server reports at the start of a reply has none of the output yet.
                usage.iter_mut().for_each(|usage| usage.output = usage.output.max(output));
                let price = model.capabilities().await.price;
                price.map(|price| price.of(usage.unwrap_or(estimate), cache_writes))
            }
        };
        tracing::debug!(model = model.endpoint().model, ?usage, ?cost, "request ended");
        budget.charge(model.endpoint().clone(), usage, estimate, cost).await
    }
}

/// How many tokens of the next request are likely to be cached: all of the last request, which the
/// next one extends, if that one showed that the provider caches.
fn cached_prefix(conversation: &Conversation) -> u64 {
    let view = conversation.view();
    let last = view.branch[view.last_shrink..].iter().rev().find_map(|node| match node.entry {
        Entry::Reply { usage, .. } => usage,
        _ => None,
    });
    last.filter(|usage| usage.cached > 0).map_or(0, |usage| usage.input)
}

/// The estimated tokens of a request, without its messages.
fn fixed_size(Request { system, tools, .. }: &Request) -> u64 {
    estimate_text(system) + tools.iter().map(estimate_tool).sum::<u64>()
}
