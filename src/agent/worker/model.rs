//! A step of Belay's own model: make room, ask, and act on the reply.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::calls::{self, CallsDone};
use super::continuation::Continuation;
use crate::agent::compaction::Compactor;
use crate::agent::env::Env;
use crate::agent::request::{self, Response};
use crate::agent::turn::Turn;
use crate::agent::{servers, subagent};
use crate::history::conversation::{Conversation, Entry};
use crate::model::{ASSUMED_WINDOW, Completion, Model, RequestCache, Stop};
use crate::protocol::{Event, FailureKind, Mode, Reply};
use crate::tools::mcp::Status;

/// How long a conversation's first request waits for MCP servers, in the workspace and elsewhere.
const WORKSPACE_WAIT: Duration = Duration::from_secs(2);
const HEADLESS_WAIT: Duration = Duration::from_secs(10);

/// Belay's own model, working on one turn.
pub struct ModelWorker {
    model: Model,
    role: Role,
    cache: RequestCache,
    /// How many requests in a row the server has refused as too long.
    overflows: u32,
    continuation: Continuation,
    challenge: Challenge,
}

/// Whose turn a model works on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Main,
    /// A subagent has a limit on its requests, and can neither plan nor delegate.
    Subagent,
}

/// A model without tool calling often claims work that it has not done. So if it would end a turn in
/// which no file changed, its answer is challenged, once.
#[derive(Default)]
struct Challenge {
    has_changed_a_file: bool,
    was_made: bool,
    /// The answer that was challenged. It stands unless the model goes on to do more work, since what
    /// the model says next is only its reply to Belay.
    answer: Option<String>,
}

impl ModelWorker {
    pub fn new(model: Model, role: Role) -> Self {
        let (cache, continuation, challenge) = Default::default();
        Self { model, role, cache, overflows: 0, continuation, challenge }
    }

    pub(super) fn model(&self) -> &Model {
        &self.model
    }

    pub(super) async fn update_model(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        self.model = turn.env.model()?;
        turn.env.services.redactor.learn_keys(&self.model.endpoint().key);
        turn.env.selector.record_in(turn.conversation).await
    }

    pub(super) fn restart(&mut self) {
        (self.continuation, self.challenge) = Default::default();
    }

    pub(super) async fn step(&mut self, turn: &mut Turn<'_>) -> Result<Option<String>> {
        let usual = (self.role == Role::Subagent).then_some(subagent::MAX_REQUESTS);
        let (env, most) = (turn.env, turn.env.options.max_requests.or(usual).unwrap_or(usize::MAX));
        ensure!(
            most == usize::MAX || subagent::requests_in(turn.conversation) < most,
            "it had no answer after {most} requests. Give it a smaller task"
        );
        // After an overflow, `recover` has already compacted, and only the server can say if that is
        // enough.
        if self.overflows == 0 {
            Compactor::new(env, turn.conversation, &self.model).compact_if_needed().await?;
            // The requests for a summary may have spent the budget.
            if env.budget.is_spent().await? {
                return Ok(None);
            }
        }
        let continues = self.continuation.is_under_way();
        if self.role == Role::Main && !continues && env.services.mcp.has_had_any() {
            let window = env.window(&self.model).await.unwrap_or(ASSUMED_WINDOW);
            servers::tell_instructions(env, turn.conversation, window).await?;
        }
        let response =
            request::next_reply(env, turn.conversation, &self.model, &self.cache, continues)
                .await?;
        let overflows = std::mem::take(&mut self.overflows);
        match response {
            Response::Complete(completion) => {
                let answer = self.act(turn, *completion).await?;
                if let Some(answer) = answer.filter(|_| !env.user.inbox.has_steering()) {
                    return Ok(self.challenge.apply(env, &self.model, answer).await);
                }
            }
            Response::Overflow(failure) => {
                self.overflows = overflows + 1;
                let mut compactor = Compactor::new(env, turn.conversation, &self.model);
                compactor.recover(failure, self.overflows).await?;
            }
            Response::Repetitive => turn.loops.observe_repetitive_text(),
            Response::Interrupted => {}
        }
        Ok(None)
    }

    /// Acts on a complete reply. Returns the final answer, if this reply holds it.
    async fn act(&mut self, turn: &mut Turn<'_>, completion: Completion) -> Result<Option<String>> {
        let env = turn.env;
        let Completion { reply: Reply { text, calls, .. }, stop, cut_call, .. } = completion;
        if stop == Stop::Length && calls.is_empty() && cut_call.is_none() {
            self.continuation.add(text)?;
            env.user.inbox.note(Entry::CONTINUE);
            return Ok(None);
        }
        if let Some(refusal) = stop.failure().filter(|it| it.kind == FailureKind::Refusal) {
            return Err(refusal.into());
        }
        let (text, notice) = self.continuation.finish(&text);
        if let Some(notice) = notice {
            env.notice(notice).await;
        }

        let CallsDone { answer, has_worked, has_changed_a_file } =
            calls::run(turn, &self.model, self.role, &calls).await?;
        self.challenge.has_changed_a_file |= has_changed_a_file;
        self.challenge.answer.take_if(|_| has_worked);
        if let Some(name) = cut_call {
            env.notice(format!("The output limit cut off a call of {name}, so it was not run."))
                .await;
            env.user.inbox.note(format!(
                "Your call of {name} was cut off by the output limit, and was not run. Do the work \
                 in smaller calls."
            ));
            turn.loops.observe_cut_call();
            return Ok(None);
        }

        // An answer that came through the `finish` tool is shown as text, unless it was said already.
        if let Some(answer) = answer.as_ref().filter(|&answer| answer.trim() != text.trim()) {
            let separator = if text.trim().is_empty() { "" } else { "\n\n" };
            let shown = format!("{separator}{answer}");
            turn.conversation.append(Entry::Answer { text: shown.clone() }).await?;
            env.emit(Event::Text(shown)).await;
        }
        Ok(match answer {
            Some(answer) if answer.trim().is_empty() => Some(text),
            Some(answer) => Some(answer),
            None => calls.is_empty().then_some(text),
        })
    }
}

impl Challenge {
    /// Returns the answer that stands, or `None` if the model is sent back to work.
    async fn apply(&mut self, env: &Env, model: &Model, answer: String) -> Option<String> {
        let is_weak = !model.capabilities().await.tool_calling;
        let may_change_files = env.user.approvals.mode() == Mode::Agent;
        if !is_weak || !may_change_files || self.has_changed_a_file || self.was_made {
            return Some(self.answer.take().unwrap_or(answer));
        }
        (self.was_made, self.answer) = (true, Some(answer));
        env.notice("No file has changed, so the model is asked whether it is done.").await;
        env.user.inbox.note(
            "No file has been changed. If the request needs a change, make it now with a tool. If it \
             needs none, give your answer again.",
        );
        None
    }
}

/// Decides which of the MCP servers' tools the model is offered by name. This happens once, before a
/// conversation's first request, because a list of tools that changed would break the provider's cache.
pub async fn offer_server_tools(
    env: &Env,
    conversation: &mut Conversation,
    model: &Model,
) -> Result<()> {
    let servers = &env.services.mcp;
    let is_decided = |entry: &Entry| matches!(entry, Entry::Reply { .. } | Entry::Offer { .. });
    if servers.all().is_empty() || conversation.entries().any(is_decided) {
        return Ok(());
    }
    let wait = if env.registry.env().viewer { WORKSPACE_WAIT } else { HEADLESS_WAIT };
    env.user.interrupts.unless_cancelled(servers.settle(wait)).await;
    for server in servers.all() {
        if server.status() == Status::Connecting && server.catalog().tools.is_empty() {
            let name = &server.name;
            let notice =
                format!("The MCP server {name} has not answered yet. The turn goes on without it.");
            env.notice(notice).await;
        }
    }
    let mut tools =
        servers.within_budget(env.window(model).await.unwrap_or_default() as usize / 10);
    tools.retain(|tool| env.registry.allows(&tool.name));
    conversation.append(Entry::Offer { tools }).await
}
