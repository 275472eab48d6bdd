//! Getting one reply: streaming it, retrying it, and cutting it short.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use tokio::time::{Instant, sleep_until};

use super::Agent;
use super::context::{estimate, estimate_text, estimate_tool};
use super::progress::Rambling;
use crate::history::conversation::Entry;
use crate::model::{Collected, Completion, Request, StreamEvent};
use crate::protocol::{Activity, Event, Failure, FailureKind, Reply, Usage};

const ATTEMPTS: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait is better answered by the user.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// How long streamed text may go unsaved.
const SAVE_WITHIN: Duration = Duration::from_millis(400);

pub enum Response {
    Complete(Box<Completion>),
    /// The user stopped it, or chose another model while it waited for a retry.
    Interrupted,
    /// It said one thing over and over, and was stopped.
    Rambling,
    /// The server refused the conversation as too long.
    Overflow(Failure),
}

/// What one attempt has streamed so far.
#[derive(Default)]
struct Partial {
    reply: Reply,
    usage: Option<Usage>,
    cache_writes: u64,
    /// The request's size, estimated.
    input: u64,
    /// How much of that the provider has most likely cached.
    cached: u64,
}

impl Agent {
    /// Asks the model, and stores whatever of its reply the user has seen. A reply that `continues`
    /// goes on with the text of the one before.
    pub(super) async fn request(&mut self, continues: bool) -> Result<Response> {
        let mut partial = Partial::default();
        let cancel = self.link.cancellation();
        let activity = if continues { Activity::Continuing } else { Activity::Waiting };
        let response = cancel.run_until_cancelled(self.with_retries(activity, &mut partial)).await;
        let response = response.unwrap_or(Ok(Response::Interrupted))?;
        let completion = match &response {
            Response::Complete(completion) => Some(&**completion),
            _ => None,
        };
        let reply = completion.map_or(&partial.reply, |completion| &completion.reply).clone();
        if completion.is_some() || reply != Reply::default() {
            self.conversation.append(Entry::Reply { reply, usage: partial.usage })?;
        }
        self.settle(partial, completion).await?;
        self.report_context().await;
        Ok(response)
    }

    /// One attempt at a request that is no part of the conversation, for at most about `most` bytes.
    pub(super) async fn ask_aside(&mut self, request: Request, most: usize) -> Result<Collected> {
        self.require_model()?;
        let input = size(&request);
        let collected = self.model.collect(request, most).await;
        self.charge_aside(input, &collected).await?;
        Ok(collected)
    }

    /// `input` is the request's estimated size.
    pub(super) async fn charge_aside(&mut self, input: u64, collected: &Collected) -> Result<()> {
        let reply = Reply { text: collected.text.clone(), ..Reply::default() };
        self.settle(
            Partial { reply, usage: collected.usage, input, ..Partial::default() },
            collected.completion(),
        )
        .await
    }

    /// Charges for an attempt, unless the server never began on it.
    async fn settle(&mut self, partial: Partial, completion: Option<&Completion>) -> Result<()> {
        let Partial { reply, mut usage, cache_writes, input, cached } = partial;
        if completion.is_none() && usage.is_none() && reply == Reply::default() {
            return Ok(());
        }
        let output = estimate_text(&reply.text) + estimate_text(&reply.reasoning);
        let estimate = Usage { input, output, cached: cached.min(input) };
        let cost = match completion {
            Some(completion) => completion.cost,
            None => {
                // What a server reports at the start of a reply has none of the output yet.
                usage.iter_mut().for_each(|usage| usage.output = usage.output.max(output));
                let price = self.model.capabilities().await.price;
                price.map(|price| price.of(usage.unwrap_or(estimate), cache_writes))
            }
        };
        self.charge(usage, estimate, cost).await
    }

    /// The tokens of the last request, which the next one extends, if the provider is seen to cache.
    fn cached_prefix(&self) -> u64 {
        let view = self.conversation.view();
        let last = view.branch[view.settled..].iter().rev().find_map(|node| match node.entry {
            Entry::Reply { usage, .. } => usage,
            _ => None,
        });
        last.filter(|usage| usage.cached > 0).map_or(0, |usage| usage.input)
    }

    async fn with_retries(
        &mut self,
        activity: Activity,
        partial: &mut Partial,
    ) -> Result<Response> {
        let (mut attempt, mut switches) = (1, self.desk.model.subscribe());
        loop {
            self.link.emit(Event::Activity(activity.clone())).await;
            let failure = match self.attempt(partial).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            let failed = std::mem::take(partial);
            if !failed.reply.text.is_empty() {
                self.conversation.save_unfinished("")?;
            }
            if failed.usage.is_some() {
                self.settle(failed, None).await?;
            }
            if failure.kind == FailureKind::ContextOverflow {
                return Ok(Response::Overflow(failure));
            }
            let backoff =
                FIRST_WAIT.mul_f64(f64::from(1 << (attempt - 1)) * (1.0 + fastrand::f64() / 4.0));
            let wait = failure.retry_after.unwrap_or(backoff);
            // Each time-out has already cost minutes.
            let attempts = if failure.kind == FailureKind::Timeout { 3 } else { ATTEMPTS };
            if !failure.transient || attempt >= attempts || wait > LONGEST_WAIT {
                bail!(failure);
            }
            self.link.emit(Event::Retry { failure, wait }).await;
            if tokio::time::timeout(wait, switches.changed()).await.is_ok() {
                return Ok(Response::Interrupted);
            }
            attempt += 1;
        }
    }

    async fn attempt(&self, partial: &mut Partial) -> Result<Response, Failure> {
        let window = self.model.capabilities().await.window;
        let request = Request {
            system: self.conversation.system().cloned().unwrap_or_default(),
            tools: self.tools(window),
            messages: self.conversation.messages().to_vec(),
        };
        (partial.input, partial.cached) = (size(&request), self.cached_prefix());
        let mut pieces = self.model.stream(request);
        let (mut in_text, mut in_reasoning) = (Rambling::default(), Rambling::default());
        let mut save_at = None;
        loop {
            let piece = tokio::select! {
                piece = pieces.next() => piece,
                () = sleep_until(save_at.unwrap_or_else(Instant::now)), if save_at.is_some() => {
                    // A store that fails is reported when the whole reply is saved.
                    _ = self.conversation.save_unfinished(&partial.reply.text);
                    save_at = None;
                    continue;
                }
            };
            let ended = || {
                Failure::transient(FailureKind::Network, "the reply ended before it was complete")
            };
            let event = match piece.ok_or_else(ended)?? {
                StreamEvent::Done(completion) => return Ok(Response::Complete(completion.into())),
                StreamEvent::Usage { usage, cache_writes } => {
                    (partial.usage, partial.cache_writes) = (Some(usage), cache_writes);
                    continue;
                }
                StreamEvent::Text(text) => {
                    save_at.get_or_insert_with(|| Instant::now() + SAVE_WITHIN);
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
            self.link.emit(event).await;
            if in_text.detect(&partial.reply.text) || in_reasoning.detect(&partial.reply.reasoning)
            {
                return Ok(Response::Rambling);
            }
        }
    }
}

pub(super) fn size(Request { system, tools, messages }: &Request) -> u64 {
    estimate_text(system)
        + tools.iter().map(estimate_tool).chain(messages.iter().map(estimate)).sum::<u64>()
}
