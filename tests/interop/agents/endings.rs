//! What the agents report of a refusal, a cut answer and their usage.

use serde_json::{Value, json};

use super::{Agent, events};
use crate::support::{Scratch, Turn, assert_has};

/// With its model always answering `reply`, the turn fails as `kind`, and says `why`.
fn fails(scratch: &Scratch, agent: &Agent, reply: Turn, kind: &str, why: &str) {
    scratch.configure(&agent.config);
    let errors =
        agent.run(scratch, &["chat", "Go", "--json"], vec![reply; 8]).exits(1).events("error");
    let error = errors.last().unwrap().to_string();
    assert_has(&error, &format!(r#""kind":"{kind}""#));
    assert_has(&error, why);
}

fn cut() -> Turn {
    Turn::text("It begins").cut_by_length()
}

fn chat(finish: &str, delta: Value, usage: Value) -> Turn {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    events([json!({ "choices": [choice], "usage": usage })])
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_fails_when_it_is_refused_or_cut() {
    let (scratch, agent) = (Scratch::new(), Agent::claude());
    let usage = json!({ "input_tokens": 9, "output_tokens": 1 });
    let refusal = events([
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "refusal" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    fails(&scratch, &agent, refusal, "refusal", "safeguards");
    fails(&scratch, &agent, cut(), "output_limit", "output token maximum");
}

#[test]
#[ignore = "needs Codex"]
fn codex_fails_when_it_is_refused_or_cut() {
    let scratch = Scratch::new();
    let agent = Agent::codex(&scratch);
    let end = |kind: &str, response| json!({ "type": kind, "response": response });
    let error = json!({ "error": { "code": "cyber_policy", "message": "It was flagged." } });
    fails(&scratch, &agent, events([end("response.failed", error)]), "refusal", "It was flagged");
    let filtered = json!({ "id": "r", "incomplete_details": { "reason": "content_filter" } });
    let filtered = events([end("response.incomplete", filtered)]);
    fails(&scratch, &agent, filtered, "refusal", "content_filter");
    fails(&scratch, &agent, cut(), "output_limit", "max_output_tokens");

    let content = json!([{ "type": "refusal", "refusal": "No." }]);
    let item = json!({ "type": "message", "role": "assistant", "content": content });
    let usage = json!({ "input_tokens": 9, "output_tokens": 1, "total_tokens": 10 });
    let declined = events([
        json!({ "type": "response.output_item.done", "item": item }),
        end("response.completed", json!({ "id": "r", "usage": usage })),
    ]);
    fails(&scratch, &agent, declined, "empty_reply", "refuses");
}

#[test]
#[ignore = "needs opencode and Gemini CLI"]
fn acp_agents_fail_when_they_are_refused_or_cut() {
    let scratch = Scratch::new();
    let agent = Agent::opencode(&scratch);
    let filtered = chat("content_filter", json!({ "content": "It begins" }), Value::Null);
    fails(&scratch, &agent, filtered, "refusal", "refusal");
    fails(&scratch, &agent, cut(), "output_limit", "length");

    let blocked = events([json!({ "candidates": [{ "finishReason": "SAFETY" }] })]);
    fails(&scratch, &Agent::gemini(&scratch), blocked, "empty_reply", "refuses");
}

#[test]
#[ignore = "needs opencode and Gemini CLI"]
fn the_usage_of_acp_agents_is_the_vendors() {
    let scratch = Scratch::new();
    let candidate =
        json!({ "content": { "parts": [{ "text": "Done." }] }, "finishReason": "STOP" });
    let usage = json!({
        "promptTokenCount": 3900, "cachedContentTokenCount": 3600,
        "candidatesTokenCount": 60, "thoughtsTokenCount": 40, "totalTokenCount": 4000,
    });
    let gemini = events([json!({ "candidates": [candidate], "usageMetadata": usage })]);
    let usage = json!({
        "prompt_tokens": 3900, "prompt_tokens_details": { "cached_tokens": 3600 },
        "completion_tokens": 100, "completion_tokens_details": { "reasoning_tokens": 40 },
    });
    let opencode = chat("stop", json!({ "content": "Done." }), usage);
    for (agent, last) in [(Agent::gemini(&scratch), gemini), (Agent::opencode(&scratch), opencode)]
    {
        scratch.configure(&agent.config);
        let first = Turn::call("glob", json!({ "pattern": "*" })).with_usage(1000, 10);
        let counts = agent.run(&scratch, &["chat", "Go", "--json"], [first, last]).events("usage");
        let sum = |name: &str| counts.iter().map(|it| it[name].as_u64().unwrap()).sum::<u64>();
        assert_eq!(["input", "output", "cached"].map(sum), [4900, 110, 3600], "{}", agent.name);
    }
}
