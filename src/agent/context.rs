//! Estimating what fills the model's window.

use std::sync::Arc;

use futures::FutureExt;

use super::env::Env;
use crate::history::conversation::tokens::{Size, estimate, estimate_text, estimate_tool};
use crate::history::conversation::{AgentContext, Conversation, Entry};
use crate::model::Capabilities;
use crate::protocol::{ContextUse, Event, ToolSpec, Usage};
use crate::util::{dollars, text, tokens};

/// The most tokens that are held back for a reply.
const MAX_RESERVE: u64 = 32_000;

/// What fills the model's window, in tokens. The parts are estimates.
#[derive(Debug, Clone, Default)]
pub struct Breakdown {
    pub instructions: u64,
    pub tools: u64,
    pub messages: u64,
    /// The output of tools.
    pub output: u64,
    /// The total, which builds on the server's count of the last request if there is one.
    pub used: u64,
    /// The server's count of the last request, unless the model has changed or the conversation has
    /// shrunk since.
    pub last_request: Option<Usage>,
    /// The cost in dollars since Belay started, if it is known.
    pub cost: Option<f64>,
    /// The summary that stands for the start of the conversation, if it was compacted.
    pub summary: Option<String>,
    /// What an external agent has last said of its own window.
    pub agent: Option<AgentContext>,
}

impl Breakdown {
    /// The tokens that no compaction can free.
    pub fn fixed(&self) -> u64 {
        self.instructions + self.tools
    }

    /// How many tokens the conversation may take. A quarter of what [`Self::fixed`] leaves of the
    /// `window` is reserved for the reply, up to [`MAX_RESERVE`].
    pub fn room(&self, window: u64) -> u64 {
        let free = window.saturating_sub(self.fixed());
        free - (free / 4).min(MAX_RESERVE)
    }

    /// The text of `/context`.
    pub fn markdown(&self, window: u64) -> String {
        let percent = |part: u64, whole: u64| part.saturating_mul(100) / whole.max(1);
        let mut text = format!(
            "About {} of {} tokens ({}%). Belay makes room at {}.\n\n| Part | Tokens, estimated |\n|---|--:|\n",
            tokens(self.used),
            tokens(window),
            self.used.saturating_mul(100).div_ceil(window.max(1)),
            tokens(self.fixed() + self.room(window)),
        );
        for (part, size) in [
            ("Instructions", self.instructions),
            ("Tools", self.tools),
            ("Messages", self.messages),
            ("Tool output", self.output),
        ] {
            text += &format!("| {part} | {} |\n", tokens(size));
        }
        if let Some(Usage { input, cached, .. }) = self.last_request {
            let (share, input) = (percent(cached, input), tokens(input));
            text += &format!("\nThe last request had {input} tokens, {share}% of them cached.");
        }
        text += &format!("\nCost since Belay started: {}.", dollars(self.cost));
        if let Some(summary) = &self.summary {
            text += &format!("\n\n## The summary in use\n\n{summary}");
        }
        text
    }
}

/// Measures what the next request would hold, for a model with these `capabilities`.
pub fn measure(
    env: &Env,
    conversation: &Conversation,
    capabilities: Option<&Capabilities>,
) -> Breakdown {
    let (view, Size { messages, output }) = (conversation.view(), conversation.size());
    let mut parts = Breakdown {
        messages,
        output,
        instructions: conversation.system().map_or(0, |text| estimate_text(text)),
        tools: tools(env, conversation, capabilities).iter().map(estimate_tool).sum(),
        cost: env.budget.total_cost(),
        summary: view.summary.map(String::from),
        ..Breakdown::default()
    };
    // The server's count of the last request is exact, so only what came after it is estimated.
    let mut since = 0;
    for node in view.branch[view.last_shrink..].iter().rev() {
        match &node.entry {
            Entry::Reply { usage: Some(usage), .. } if usage.input > 0 => {
                parts.last_request = Some(*usage);
                break;
            }
            // An earlier model's count does not apply, as its tokenizer may differ.
            Entry::Model { .. } => break,
            entry => since += entry.message().as_deref().map_or(0, estimate),
        }
    }
    parts.used = match parts.last_request {
        Some(usage) => usage.input.saturating_add(usage.output).saturating_add(since),
        None => parts.fixed() + parts.messages + parts.output,
    };
    parts
}

/// Tells front ends how full the window is, and keeps the details for `/context`.
pub async fn report(env: &Env, conversation: &Conversation) {
    let selection = env.selector.selection();
    let Some(model) = selection.working_model() else {
        let stored = selection.agent.and_then(|agent| stored_context(conversation, &agent.name));
        return show_agent(env, stored).await;
    };
    let served = if env.is_cancelled() {
        // A stopped turn must not wait for the server, so use the answer only if it is ready.
        model.capabilities().now_or_never()
    } else if env.budget.has_made_request() {
        env.capabilities(model).await
    } else {
        // Belay contacts no server before the first prompt.
        None
    };
    let window = served.map(|it| it.window).or(model.endpoint().context_window);
    let parts = measure(env, conversation, served.as_ref());
    let used = if conversation.system().is_some() { parts.used } else { 0 };
    *env.context.lock() = parts;
    env.emit(Event::Context(ContextUse { used, window })).await;
}

/// Tells front ends how full the window of `agent` is, as it has just said. The size of the window
/// stays as it was unless the agent gives one.
pub async fn report_agent(
    env: &Env,
    agent: &str,
    used: u64,
    window: Option<u64>,
    parts: Vec<(String, u64)>,
) {
    // A request that failed, or whose server counts nothing, says nothing of the context.
    if used > 0 {
        let window = window.or_else(|| of_agent(env, agent)?.window).filter(|&size| size > 0);
        show_agent(env, Some(AgentContext { agent: agent.to_owned(), used, window, parts })).await;
    }
}

async fn show_agent(env: &Env, context: Option<AgentContext>) {
    let shown = context.as_ref().map(|it| ContextUse { used: it.used, window: it.window });
    env.context.lock().agent = context;
    env.emit(Event::Context(shown.unwrap_or_default())).await;
}

/// What `agent` has last said of its window.
pub fn of_agent(env: &Env, agent: &str) -> Option<AgentContext> {
    env.context.lock().agent.clone().filter(|context| context.agent == agent)
}

/// What `agent` said of its window after the latest work on the branch, if that work was its own.
fn stored_context(conversation: &Conversation, agent: &str) -> Option<AgentContext> {
    let entries = conversation.view().branch.iter().map(|node| &node.entry);
    match entries.rev().find(|it| matches!(it, Entry::Measured(_) | Entry::Reply { .. }))? {
        Entry::Measured(context) if context.agent == agent => Some(context.clone()),
        _ => None,
    }
}

/// The text of `/context` while `agent` does the work. Its figure is the meter's.
pub fn agent_markdown(env: &Env, agent: &str) -> String {
    let Some(AgentContext { used, window, parts, .. }) = of_agent(env, agent) else {
        return format!(
            "{agent} has not said how full its context is. Most agents do as they answer."
        );
    };
    let mut text = match window {
        Some(window) => {
            let percent = used.saturating_mul(100).div_ceil(window.max(1));
            format!(
                "{} of {} tokens ({percent}%), as {agent} counts them.",
                tokens(used),
                tokens(window)
            )
        }
        None => format!(
            "{} tokens, as {agent} counts them. It has not told the size of its window.",
            tokens(used)
        ),
    };
    if !parts.is_empty() {
        text += "\n\n| Part | Tokens, estimated |\n|---|--:|\n";
    }
    for (part, size) in parts {
        let part = text::one_line(&part, 60).replace('|', "\\|");
        text += &format!("| {part} | {} |\n", tokens(size));
    }
    text
}

/// The tools of a request: the built-in ones for this model, and the MCP tools that the conversation
/// was offered at its start.
pub fn tools(
    env: &Env,
    conversation: &Conversation,
    capabilities: Option<&Capabilities>,
) -> Arc<[ToolSpec]> {
    let mut early = conversation.entries().take_while(|it| !matches!(it, Entry::Reply { .. }));
    let own = env.tools(capabilities);
    match early.find(|entry| matches!(entry, Entry::Offer { .. })) {
        Some(Entry::Offer { tools }) => own.iter().chain(tools).cloned().collect(),
        _ => own,
    }
}
