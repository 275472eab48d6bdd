//! Counting the tokens that Claude Code uses, and how full its window is.
//!
//! Only the main conversation is streamed. A subagent's messages give the input of each request but
//! not its whole output, and a compaction gives neither. The totals at the end of a turn make up
//! for that.

use std::collections::HashMap;

use serde_json::Value;

use super::{Outbox, Update};
use crate::protocol::Usage;
use crate::util::json::Lenient;

/// What one Claude Code process has said about tokens.
#[derive(Default)]
pub struct Tokens {
    /// The latest request of the main conversation.
    latest: Usage,
    /// The size of the window, once Claude Code has been asked for it.
    window: Option<u64>,
    /// The sum of all that has been reported in this turn.
    reported: Usage,
    /// By the id of its call, the id and the input of each subagent's latest request.
    subagents: HashMap<String, (String, u64)>,
}

impl Tokens {
    /// Takes the `message` with which a reply of the main conversation starts.
    pub fn begin_reply(&mut self, message: &Value) {
        self.latest = Usage { output: 0, ..usage(&message["usage"]) };
    }

    /// Takes the `message_delta` event with which that reply ends.
    pub fn end_reply(&mut self, event: &Value, out: &mut Outbox) {
        self.latest.output = event["usage"]["output_tokens"].count();
        self.report(self.latest, None, out);
        out.context(self.latest.total(), self.window);
    }

    /// Takes a `message` of the subagent of `call`. Each block of a reply repeats the reply's usage.
    pub fn subagent_reply(&mut self, call: &str, message: &Value, out: &mut Outbox) {
        let (id, usage) = (message["id"].string(), usage(&message["usage"]));
        let request = (id, usage.input);
        if self.subagents.insert(call.to_owned(), request.clone()) != Some(request) {
            self.report(usage, Some(call), out);
        }
    }

    /// Takes the `result` of `call`. That of a subagent has the usage of its last request, which has
    /// come in no message unless it made a call.
    pub fn end_call(&mut self, call: &str, result: &Value, out: &mut Outbox) {
        let (latest, last) = (self.subagents.remove(call), usage(&result["usage"]));
        if result["agentId"].is_string() && latest.is_none_or(|(_, input)| input != last.input) {
            self.report(last, Some(call), out);
        }
    }

    /// Reports what the totals in a turn's `result` have beyond the requests that were seen.
    pub fn end_turn(&mut self, result: &Value, out: &mut Outbox) {
        let models = || values(&result["model_usage_since_last_result"]);
        let sum = |name: &str| models().map(|model| model[name].count()).sum::<u64>();
        let cached = sum("cacheReadInputTokens");
        let input = sum("inputTokens") + sum("cacheCreationInputTokens") + cached;
        let rest = Usage {
            input: input.saturating_sub(self.reported.input),
            output: sum("outputTokens").saturating_sub(self.reported.output),
            cached: cached.saturating_sub(self.reported.cached),
        };
        if rest.total() > 0 {
            self.report(rest, None, out);
        }
        self.reported = Usage::default();
    }

    /// Takes only the size of the window from the `answer` to `get_context_usage`.
    pub fn learn_window(&mut self, answer: &Value, out: &mut Outbox) {
        self.window = answer["maxTokens"].as_u64().or(self.window);
        out.context(self.latest.total(), self.window);
    }

    /// Takes the `answer` to `get_context_usage`, which has the figures of Claude Code's `/context`.
    pub fn measured(&mut self, answer: &Value, out: &mut Outbox) {
        self.window = answer["maxTokens"].as_u64().or(self.window);
        let parts = answer["categories"].items().iter().filter(|part| part["kind"] == "used");
        let parts = parts.take(20).map(|part| (part["name"].string(), part["tokens"].count()));
        let used = answer["totalTokens"].count();
        out.tell(Update::Context { used, window: self.window, parts: parts.collect() });
    }

    /// Takes the size of the window from a turn's `result`, where Claude Code cannot be asked for it.
    /// The main model is taken to be the one that has read the most.
    pub fn unmeasured(&self, result: &Value, out: &mut Outbox) {
        let read = |it: &&Value| it["inputTokens"].count() + it["cacheReadInputTokens"].count();
        let main = values(&result["modelUsage"]).max_by_key(read);
        if let Some(window) = main.and_then(|model| model["contextWindow"].as_u64()) {
            out.context(self.latest.total(), self.window.or(Some(window)));
        }
    }

    fn report(&mut self, usage: Usage, subagent: Option<&str>, out: &mut Outbox) {
        self.reported.input += usage.input;
        self.reported.output += usage.output;
        self.reported.cached += usage.cached;
        if subagent.is_none() || usage.total() > 0 {
            out.tell(Update::Usage { usage, subagent: subagent.map(String::from) });
        }
    }
}

fn values(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|fields| fields.values())
}

/// Converts the usage of one request, in the form of Anthropic's API.
fn usage(counts: &Value) -> Usage {
    let cached = counts["cache_read_input_tokens"].count();
    let fresh = counts["input_tokens"].count() + counts["cache_creation_input_tokens"].count();
    Usage { input: fresh + cached, output: counts["output_tokens"].count(), cached }
}
