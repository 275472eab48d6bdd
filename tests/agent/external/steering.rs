//! `/model`, `/compact` and `/context`, as they reach another agent.

use belay::protocol::{ContextUse, DoneReason, Event, Op};
use serde_json::{Value, json};

use super::{Stub, acp, acp_ends, claude, codex, log, starts};
use crate::support::{Pty, Scratch, assert_has, assert_lacks};

const CLAUDE: &str = "claude-code";

fn control(id: &str, answer: Value) -> Value {
    let response = json!({ "subtype": "success", "request_id": id, "response": answer });
    json!({ "type": "control_response", "response": response })
}

fn acp_update(update: Value) -> Value {
    json!({ "method": "session/update", "params": { "update": update } })
}

#[test]
fn claude_code_lists_its_models_and_keeps_its_session_across_a_switch_and_a_resume() {
    let scratch = Scratch::new();
    let models = json!({ "models": [{ "value": "opus" }, { "value": "haiku" }] });
    let refusal = json!({ "subtype": "error", "request_id": "set_model", "error": "not found" });
    let stub = Stub::default()
        .hear("initialize")
        .say(control("initialize", models))
        .hear("")
        .sh("case $line in *set_model*quince*)")
        .say(json!({ "type": "control_response", "response": refusal }))
        .sh(";; *set_model*)")
        .say(control("set_model", json!({})))
        .sh(";; *)")
        .say(json!({ "type": "system", "subtype": "init", "session_id": "s" }))
        .ends("Done.")
        .hear("get_context_usage")
        .say(control("context", json!({})))
        .sh(";; esac");
    let mut belay = stub.behind(&scratch, CLAUDE);
    assert_eq!(belay.models(), ["opus", "haiku"]);
    belay.prompt("Go").finish();

    let wrong = belay.ask(Op::SetModel("quince".into())).unwrap_err();
    assert_has(&wrong.message, "cannot use `quince`: not found");
    for name in ["claude-unlisted-1", "haiku"] {
        belay.ask(Op::SetModel(name.into())).unwrap();
        assert!(belay.events.contains(&Event::Model(format!("claude-code ({name})"))));
    }
    belay.prompt("Go on").finish();
    let switched = || log(&scratch, CLAUDE).matches("--model=haiku --resume=s").count();
    assert_eq!(switched(), 1);

    let id = belay.id.clone();
    drop(belay);
    scratch.run(&["agent", "Again", "--resume", &id]).exits(0);
    assert_eq!(switched(), 2);
}

#[test]
fn the_picker_has_the_agents_models_and_the_header_the_choice() {
    let scratch = Scratch::new();
    let models = json!({ "models": [{ "value": "haiku", "description": "Fastest" }] });
    let stub = Stub::default().hear("initialize").say(control("initialize", models));
    scratch.configure(stub.install(&scratch, CLAUDE));
    let mut pty = Pty::start(scratch.belay(&["--with", CLAUDE]), 100, 30);
    pty.wait_for("Describe a task").say("/model").wait_for("Fastest");
    pty.send("\r").wait_for("claude-code (haiku)");
}

#[test]
fn codex_is_given_only_a_model_that_it_lists_or_is_configured_with() {
    let scratch = Scratch::new();
    let stub = Stub::default()
        .answers("initialize", json!({ "userAgent": "codex" }))
        .answers("config/read", json!({ "config": { "model": "local" } }))
        .answers("hooks/list", json!({}))
        .answers("account/read", json!({}))
        .answers("model/list", json!({ "data": [{ "model": "sol" }] }));
    let mut belay = stub.behind(&scratch, "codex");
    assert_eq!(belay.models(), ["local", "sol"]);
    let wrong = belay.ask(Op::SetModel("luna".into())).unwrap_err();
    assert_has(&wrong.message, "codex offers no model `luna`. It has local, sol");
    belay.ask(Op::SetModel("sol".into())).unwrap();
    assert_lacks(&log(&scratch, "codex"), "thread/start");
}

#[test]
fn an_acp_agent_switches_its_model_in_the_session_that_it_has() {
    let grouped = json!([{ "group": "g", "options": [{ "value": "a" }, { "value": "b" }] }]);
    let option = json!({ "id": "m", "category": "model", "currentValue": "a", "options": grouped });
    let models = json!({ "currentModelId": "a", "availableModels": [{ "modelId": "a" }, { "modelId": "b" }] });
    for (session, method, sent) in [
        (
            json!({ "sessionId": "s", "configOptions": [option] }),
            "session/set_config_option",
            r#""value":"b""#,
        ),
        (json!({ "sessionId": "s", "models": models }), "session/set_model", r#""modelId":"b""#),
    ] {
        let scratch = Scratch::new();
        let stub = Stub::default()
            .answers("initialize", json!({ "protocolVersion": 1 }))
            .answers("session/new", session)
            .hear("session/prompt");
        let stub = acp_ends(stub, "From a.").answers(method, json!({})).hear("session/prompt");
        let mut belay = acp_ends(stub, "From b.").behind(&scratch, "mine");
        belay.prompt("Go").finish();
        assert_eq!(belay.models(), ["a", "b"]);
        belay.ask(Op::SetModel("b".into())).unwrap();
        assert_eq!(belay.prompt("Go on").finish().answer, "From b.");
        assert_has(&log(&scratch, "mine"), sent);
        assert_eq!(starts(&scratch, "mine").len(), 1);
    }
}

#[test]
fn what_an_agent_has_no_way_to_do_is_said_plainly() {
    let scratch = Scratch::new();
    let mut belay = acp_ends(acp(), "Done.").behind(&scratch, "mine");
    belay.compact(None);
    assert_has(&belay.remarks(), "nothing to summarise yet");
    belay.prompt("Go").finish();
    for op in [Op::ListModels, Op::SetModel("b".into())] {
        assert_has(&belay.ask(op).unwrap_err().message, "mine does not let Belay choose its model");
    }
    belay.compact(None);
    assert_has(&belay.remarks(), "mine has no way to be asked for a summary");
    assert_has(&belay.context_report(), "mine has not said how full its context is");
    assert_lacks(&log(&scratch, "mine"), "/compact");
}

#[test]
fn claude_code_compacts_and_its_figure_is_the_only_one() {
    let scratch = Scratch::new();
    let measures = |stub: Stub, used: u64| {
        let parts = json!([
            { "name": "Messages", "tokens": used, "kind": "used" },
            { "name": "Free space", "tokens": 1, "kind": "free" },
        ]);
        let figures = json!({ "totalTokens": used, "maxTokens": 200_000, "categories": parts });
        stub.hear("get_context_usage").say(control("context", figures))
    };
    let stub = claude().say(control("initialize", json!({}))).ends("Done.");
    let stub = measures(stub, 15_000)
        .hear("/compact")
        .say(json!({ "type": "result", "is_error": false, "result": "Error during compaction" }));
    let mut belay = stub.behind(&scratch, CLAUDE);
    belay.prompt("Go").finish();
    assert_eq!(belay.meter(), ContextUse { used: 15_000, window: Some(200_000) });
    let report = belay.context_report();
    ["15k of 200k tokens", "| Messages | 15k |"].iter().for_each(|it| assert_has(&report, it));
    assert_lacks(&report, "Free space");
    assert_eq!(belay.compact(None).reason, DoneReason::Error);
    assert_has(&belay.remarks(), "Error during compaction");

    let stub = Stub::default()
        .hear("/compact the quince")
        .say(control("initialize", json!({})))
        .say(json!({ "type": "system", "subtype": "compact_boundary" }))
        .say(json!({ "type": "result", "is_error": false }));
    measures(stub, 4_000).install(&scratch, CLAUDE);
    assert_eq!(belay.compact(Some("the quince")).reason, DoneReason::Finished);
    assert_has(&belay.remarks(), "claude-code has summarised its context");
    assert_eq!(belay.meter().used, 4_000);

    let mut resumed = belay.resume(&scratch, CLAUDE);
    assert_eq!(resumed.meter(), ContextUse { used: 4_000, window: Some(200_000) });
    assert_has(&resumed.context_report(), "of 200k tokens (2%)");
}

#[test]
fn codex_compacts_and_a_repeated_report_of_tokens_counts_once() {
    let scratch = Scratch::new();
    let tokens = |total: u64, input: u64, used: u64| {
        let last = json!({ "inputTokens": input, "totalTokens": used });
        let usage =
            json!({ "total": { "totalTokens": total }, "last": last, "modelContextWindow": 9000 });
        json!({ "method": "thread/tokenUsage/updated", "params": { "threadId": "t", "tokenUsage": usage } })
    };
    let item = |kind: &str| json!({ "method": "item/completed", "params": { "threadId": "t", "item": { "type": kind } } });
    let stub = codex()
        .say(item("agentMessage"))
        .say(tokens(700, 700, 700))
        .completes("t")
        .answers("thread/compact/start", json!({}))
        .say(tokens(700, 700, 700))
        .say(tokens(1500, 800, 800))
        .say(tokens(1500, 0, 300))
        .say(item("contextCompaction"))
        .completes("t");
    let mut belay = stub.behind(&scratch, "codex");
    belay.prompt("Go").finish();
    assert_eq!(belay.meter(), ContextUse { used: 700, window: Some(9000) });
    belay.compact(Some("the quince"));
    assert_has(&belay.remarks(), "codex takes no focus");
    assert_has(&belay.remarks(), "codex has summarised its context");
    assert_eq!((belay.meter().used, belay.tokens()), (300, 1500));
}

#[test]
fn an_acp_agent_gets_its_compact_command_from_belay_and_never_from_a_prompt() {
    let scratch = Scratch::new();
    let commands = json!([{ "name": "compact", "input": { "hint": "focus" } }]);
    let stub = acp()
        .say(acp_update(
            json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands }),
        ))
        .say(acp_update(json!({ "sessionUpdate": "usage_update", "used": 900, "size": 8000 })));
    let stub = acp_ends(acp_ends(stub, "Done.").hear("session/prompt"), "A summary.");
    let mut belay = stub.behind(&scratch, "mine");
    belay.prompt("/compact the medlar").finish();
    assert_eq!(belay.meter(), ContextUse { used: 900, window: Some(8000) });
    belay.compact(Some("the quince"));
    assert_has(&log(&scratch, "mine"), r#""text":"/compact the quince""#);
    assert_lacks(&log(&scratch, "mine"), r#""text":"/compact the medlar"#);
    assert_eq!(belay.meter().used, 900);
}
