//! What is particular to Codex and to ACP.

use belay::protocol::{Answer, Event, PlanItem, PlanStatus, Proposal};
use serde_json::json;

use super::{Stub, acp, acp_ends, log};
use crate::support::{Scratch, assert_has, assert_lacks};

#[test]
fn codex_hears_the_reason_for_a_rejection_in_a_further_turn() {
    let scratch = Scratch::new();
    let answers =
        |stub: Stub, id: &str, result| stub.hear(id).say(json!({ "id": id, "result": result }));
    let ended = json!({ "method": "turn/completed", "params": { "threadId": "t", "turn": {} } });
    let params = json!({ "itemId": "i", "command": "/bin/bash -lc 'rm -r build'", "cwd": "/srv" });
    let stub =
        answers(answers(Stub::default(), "initialize", json!({})), "account/read", json!({}));
    let stub = answers(stub, "thread/start", json!({ "thread": { "id": "t" } }))
        .hear("turn/start")
        .say(
            json!({ "id": 0, "method": "item/commandExecution/requestApproval", "params": params }),
        )
        .hear("decline")
        .say(ended.clone())
        .hear("Keep the build")
        .say(ended);
    let mut belay = stub.behind(&scratch, "codex");
    let review =
        belay.prompt("Go").answer(Answer::Reject { reason: Some("Keep the build".into()) });
    let Proposal::Command { command, .. } = review.proposal else { panic!("no command") };
    assert_eq!(command, "cd /srv && rm -r build");
    belay.finish();
    assert_has(&log(&scratch, "codex"), "Keep the build");
}

#[test]
fn an_acp_agent_takes_config_alone_and_is_only_ever_allowed_once() {
    let scratch = Scratch::new();
    let plan = json!({ "sessionUpdate": "plan", "entries": [{ "content": "Step", "status": "completed" }] });
    let params = json!({
        "toolCall": { "toolCallId": "c", "kind": "execute", "rawInput": { "command": "make" } },
        "options": [{ "optionId": "ever", "kind": "allow_always" }, { "optionId": "now", "kind": "allow_once" }],
    });
    let stub = acp()
        .say(json!({ "method": "session/update", "params": { "update": plan } }))
        .say(json!({ "id": 1, "method": "vendor/question" }))
        .hear("-32601")
        .say(json!({ "id": 2, "method": "session/request_permission", "params": params }))
        .hear("outcome");
    let mut belay = acp_ends(stub, "Done.").behind(&scratch, "mine");
    belay.prompt("Go").answer(Answer::ACCEPT_ALL);
    assert_eq!(belay.finish().answer, "Done.");
    assert!(
        belay.events.contains(&Event::Plan(vec![PlanItem {
            text: "Step".into(),
            status: PlanStatus::Done
        }]))
    );
    assert_has(&log(&scratch, "mine"), r#""optionId":"now""#);
}

#[test]
fn ask_mode_refuses_an_agent_that_cannot_be_made_read_only() {
    let scratch = Scratch::new();
    scratch.configure(acp().install(&scratch, "mine"));
    let run = scratch.run(&["chat", "What?", "--with", "mine"]).exits(1);
    assert_has(&run.stderr, "mine: it has no read-only mode");
    assert_lacks(&log(&scratch, "mine"), "session/prompt");
}

#[test]
fn cursor_is_authenticated_and_its_own_requests_are_answered() {
    let scratch = Scratch::new();
    let answers =
        |stub: Stub, id: &str, result| stub.hear(id).say(json!({ "id": id, "result": result }));
    let hello = json!({ "protocolVersion": 1, "authMethods": [{ "id": "cursor_login" }] });
    let stub = answers(answers(Stub::default(), "initialize", hello), "authenticate", json!({}));
    let stub = answers(stub, "session/new", json!({ "sessionId": "s" }))
        .hear("session/prompt")
        .say(json!({ "id": 1, "method": "cursor/ask_question", "params": {} }))
        .hear("skipped")
        .say(json!({ "id": 2, "method": "cursor/create_plan", "params": { "plan": "1. Mend. " } }))
        .hear("accepted");
    let mut belay = acp_ends(stub, "Done.").behind(&scratch, "cursor");
    assert_eq!(belay.prompt("Go").finish().answer, "1. Mend. Done.");
    assert_has(&log(&scratch, "cursor"), r#""methodId":"cursor_login""#);
}

#[test]
fn a_turn_that_ends_short_is_a_failure() {
    let answers =
        |stub: Stub, id: &str, result| stub.hear(id).say(json!({ "id": id, "result": result }));
    let codex =
        answers(answers(Stub::default(), "initialize", json!({})), "account/read", json!({}));
    let params = json!({ "threadId": "t", "turn": { "status": "interrupted" } });
    let codex = answers(codex, "thread/start", json!({ "thread": { "id": "t" } }))
        .hear("turn/start")
        .say(json!({ "method": "turn/completed", "params": params }));
    let refusing =
        acp().say(json!({ "id": "session/prompt", "result": { "stopReason": "refusal" } }));
    for (stub, name, why) in [(codex, "codex", "interrupted"), (refusing, "mine", "refusal")] {
        let scratch = Scratch::new();
        scratch.configure(stub.install(&scratch, name));
        assert_has(&scratch.run(&["agent", "Go", "--with", name]).exits(1).stderr, why);
    }
}
