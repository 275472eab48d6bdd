//! What fills the model's window.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::Agent;
use crate::history::conversation::Entry;
use crate::model::{ASSUMED_WINDOW, dollars, tokens};
use crate::protocol::{ContextUse, Event, Message, ToolSpec, Usage};

pub const BYTES_PER_TOKEN: u64 = 4;
/// Near what providers charge for an image of the largest size that is sent.
const IMAGE_TOKENS: u64 = 1600;
/// The most that is held back for a reply.
const MAX_RESERVE: u64 = 32_000;

/// In tokens. The parts are estimates; `used` rests on the server's count where there is one.
#[derive(Debug, Clone, Default)]
pub struct Breakdown {
    pub instructions: u64,
    pub tools: u64,
    pub messages: u64,
    pub output: u64,
    pub used: u64,
    pub last_request: Option<Usage>,
    pub cost: Option<f64>,
    pub summary: Option<String>,
}

impl Breakdown {
    /// What no compaction can free.
    pub fn fixed(&self) -> u64 {
        self.instructions + self.tools
    }

    /// How large the conversation may grow. The reserve for a reply scales with what is free.
    pub fn room(&self, window: u64) -> u64 {
        let free = window.saturating_sub(self.fixed());
        free - (free / 4).min(MAX_RESERVE)
    }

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

impl Agent {
    pub(super) fn measure(&self, window: u64) -> Breakdown {
        let view = self.conversation.view();
        let mut parts = Breakdown {
            instructions: self.conversation.system().map_or(0, |text| estimate_text(text)),
            tools: self.tools(window).iter().map(estimate_tool).sum(),
            cost: self.spending.total_cost(),
            summary: view.summary.map(String::from),
            ..Breakdown::default()
        };
        for message in self.conversation.messages() {
            match **message {
                Message::Tool(_) => parts.output += estimate(message),
                _ => parts.messages += estimate(message),
            }
        }
        let mut since = 0;
        for node in view.branch[view.settled..].iter().rev() {
            match &node.entry {
                Entry::Reply { usage: Some(usage), .. } if usage.input > 0 => {
                    parts.last_request = Some(*usage);
                    break;
                }
                // Another model counts in other tokens.
                Entry::Model { .. } => break,
                entry => since += entry.message().as_ref().map_or(0, estimate),
            }
        }
        parts.used = match parts.last_request {
            Some(usage) => usage.input.saturating_add(usage.output).saturating_add(since),
            None => parts.fixed() + parts.messages + parts.output,
        };
        parts
    }

    /// `None` if the user stops the turn before the server has said.
    pub(super) async fn window(&self) -> Option<u64> {
        let asked = self.link.cancellation().run_until_cancelled_owned(self.model.capabilities());
        asked.await.map(|capabilities| capabilities.window)
    }

    pub(super) async fn report_context(&self) {
        // Another agent tells of its own.
        if self.desk.with().is_some() {
            return self.link.emit(Event::Context(ContextUse::default())).await;
        }
        // Before the first request, nothing is asked of the server.
        let served = if self.spending.has_begun() { self.window().await } else { None };
        // A turn that was stopped waits for nothing, but the server may have said already.
        let is_stopped = self.link.is_cancelled();
        let known = || Some(self.model.capabilities().now_or_never()?.window);
        let served = served.or_else(|| is_stopped.then(known)?);
        let window = served.or(self.model.endpoint().context_window);
        let parts = self.measure(window.unwrap_or(ASSUMED_WINDOW));
        let used = if self.conversation.system().is_some() { parts.used } else { 0 };
        self.desk.show_context(parts);
        self.link.emit(Event::Context(ContextUse { used, window })).await;
    }
}

pub fn estimate_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

pub fn estimate_tool(tool: &ToolSpec) -> u64 {
    let bytes = tool.name.len() + tool.description.len() + 2 + written_size(&tool.parameters);
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

/// About that of its JSON, without writing any: this is asked of the whole history at each request.
fn written_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 1 + items.iter().map(|item| written_size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            1 + fields.iter().map(|(key, it)| key.len() + 4 + written_size(it)).sum::<usize>()
        }
        _ => 4,
    }
}

pub fn estimate(message: &Arc<Message>) -> u64 {
    match &**message {
        Message::User { text, images } => estimate_text(text) + images.len() as u64 * IMAGE_TOKENS,
        Message::Tool(result) => estimate_text(&result.output),
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| call.name.len() + 1 + written_size(&call.arguments));
            estimate_text(&reply.text) + (calls.sum::<usize>() as u64).div_ceil(BYTES_PER_TOKEN)
        }
    }
}
