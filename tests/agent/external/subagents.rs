//! The subagents of other agents, and their calls after a resume.

use belay::protocol::{Answer, DoneReason, Event, ToolKind};
use serde_json::{Value, json};

use super::{Stub, claude, codex, log};
use crate::support::{Driver, Scratch, assert_has};

/// Each call's title and kind, with the id of its parent.
fn calls<'a>(
    events: impl IntoIterator<Item = &'a Event>,
) -> Vec<(String, ToolKind, Option<String>)> {
    let call = |event: &Event| match event.clone() {
        Event::ToolCall { title, kind, parent, .. } => Some((title, kind, parent)),
        _ => None,
    };
    events.into_iter().filter_map(call).collect()
}

fn hook(id: &str, input: Value) -> Value {
    let request = json!({ "subtype": "hook_callback", "tool_use_id": id, "input": input });
    json!({ "type": "control_request", "request_id": id, "request": request })
}

/// Claude Code, whose subagent has made one request of 2,000 tokens and has run `make`.
fn claude_with_subagent() -> Stub {
    let stream = |event| json!({ "type": "stream_event", "event": event });
    let (task, make) = (json!({ "description": "Look" }), json!({ "command": "make" }));
    let says = |block| {
        let message = json!({ "id": "m", "usage": { "input_tokens": 2000 }, "content": [block] });
        json!({ "type": "assistant", "parent_tool_use_id": "Agent", "message": message })
    };
    claude()
        .say(stream(json!({ "type": "message_start", "message": { "usage": { "input_tokens": 500 } } })))
        .call("Agent", &task)
        .say(stream(json!({ "type": "message_delta", "usage": { "output_tokens": 10 } })))
        .say(hook("Agent", json!({ "tool_name": "Agent", "tool_input": task })))
        .hear("updatedInput")
        .say(json!({ "type": "system", "subtype": "task_started", "task_id": "a", "tool_use_id": "Agent" }))
        .say(hook("c", json!({ "agent_id": "a", "tool_name": "Bash", "tool_input": make })))
        .hear("permissionDecision")
        .say(says(json!({ "type": "text", "text": "Hm." })))
        .say(says(json!({ "type": "tool_use", "id": "c", "name": "Bash", "input": make })))
        .result("c")
}

#[test]
fn claude_codes_subagent_is_nested_and_counted_once_and_is_the_same_after_a_resume() {
    let scratch = Scratch::new();
    let block = json!({ "type": "tool_result", "tool_use_id": "Agent", "content": "Found." });
    let last = json!({ "agentId": "a", "usage": { "input_tokens": 3000, "output_tokens": 30 } });
    let totals = json!({ "opus": { "inputTokens": 5500, "outputTokens": 60 } });
    let stub = claude_with_subagent()
        .say(json!({ "type": "user", "message": { "content": [block] }, "tool_use_result": last }))
        .say(
            json!({ "type": "result", "is_error": false, "model_usage_since_last_result": totals }),
        );
    let mut belay = stub.behind(&scratch, "claude-code");
    belay.prompt("Go").answer(Answer::ACCEPT);
    belay.finish();
    assert_has(&log(&scratch, "claude-code"), r#""run_in_background":false"#);
    let expected = [
        ("Agent Look".to_owned(), ToolKind::Other, None),
        ("Run make".to_owned(), ToolKind::Execute, Some("Agent".to_owned())),
    ];
    assert_eq!(calls(&belay.events), expected);
    assert_eq!(belay.subagent_tokens(), [2000, 5030]);
    assert_eq!((belay.tokens(), belay.meter().used), (5560, 510));

    let id = belay.id.clone();
    drop(belay);
    let mut resumed = Driver::with(&scratch, vec![], |setup| setup.resume = Some(id));
    let history = &resumed.until(|event| match event {
        Event::Opened { history, .. } => Some(history.clone()),
        _ => None,
    });
    assert_eq!(calls(history), expected);
    let has_tokens =
        |it: &Event| matches!(it, Event::ToolResult { details, .. } if details.tokens == 5030);
    assert!(history.iter().any(has_tokens));
}

#[test]
fn a_subagent_that_spends_the_budget_is_stopped() {
    let scratch = Scratch::new();
    let stub = claude_with_subagent().hear("interrupt").ends("");
    scratch.configure(stub.install(&scratch, "claude-code"));
    let mut belay = Driver::with(&scratch, vec![], |setup| setup.budget.tokens = Some(1000))
        .choose("claude-code");
    belay.prompt("Go").answer(Answer::ACCEPT);
    assert_eq!(belay.finish().reason, DoneReason::Budget);
}

#[test]
fn codexs_subagent_is_nested_under_the_call_that_spawned_it() {
    let item = |stage: &str, thread: &str, item: &Value| json!({ "method": format!("item/{stage}"), "params": { "threadId": thread, "item": item } });
    let usage = json!({ "threadId": "sub", "tokenUsage": { "last": { "inputTokens": 800 } } });
    let read =
        json!({ "type": "commandExecution", "id": "c", "command": "ls", "commandActions": [{}] });
    for spawn in [
        json!({ "type": "collabAgentToolCall", "id": "s", "tool": "spawnAgent", "prompt": "look", "receiverThreadIds": ["sub"] }),
        json!({ "type": "subAgentActivity", "id": "s", "kind": "started", "agentPath": "look", "agentThreadId": "sub" }),
    ] {
        let scratch = Scratch::new();
        let stub = codex()
            .say(item("started", "t", &spawn))
            .say(item("completed", "t", &spawn))
            .say(item("started", "sub", &read))
            .say(item("completed", "sub", &read))
            .say(json!({ "method": "thread/tokenUsage/updated", "params": usage }))
            .say(item("completed", "sub", &json!({ "type": "agentMessage", "text": "Found." })))
            .completes("sub")
            .completes("t");
        let mut belay = stub.behind(&scratch, "codex");
        belay.prompt("Go").finish();
        let expected = [
            ("Agent look".to_owned(), ToolKind::Other, None),
            ("Run ls".to_owned(), ToolKind::Execute, Some("s".to_owned())),
        ];
        assert_eq!(calls(&belay.events), expected);
        assert_eq!(belay.results()[1].output, "Found.");
        assert_eq!((belay.subagent_tokens(), belay.meter().used), (vec![800], 0));
    }
}
