//! Subagents, which the `delegate` tool starts.

use std::sync::{Arc, Barrier};

use belay::protocol::{Answer, DoneReason, Op, Rewind};
use serde_json::json;

use super::external::claude;
use crate::support::call::{read, write};
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks};

fn delegate(task: &str) -> Turn {
    Turn::call("delegate", json!({ "task": task }))
}

#[test]
fn subagents_run_at_once_in_fresh_contexts() {
    let (scratch, both) = (Scratch::new(), Arc::new(Barrier::new(2)));
    let found = Turn::from_fn(move |request| {
        both.wait();
        Turn::text(if request["messages"].to_string().contains("plum") {
            "Purple"
        } else {
            "Green"
        })
    });
    let two = delegate("plum?").and_call("delegate", json!({ "task": "pear?" }));
    let mut belay = Driver::new(&scratch, vec![two, found.clone(), found, Turn::text("Done.")]);
    belay.prompt("About quinces").finish();
    assert_eq!(
        belay.results().iter().map(|it| &it.output).collect::<Vec<_>>(),
        ["Purple", "Green"]
    );
    let requests = belay.server.requests();
    assert_lacks(&requests[1]["messages"].to_string(), "quinces");
}

#[test]
fn a_subagent_cannot_write_and_spends_the_same_budget() {
    let scratch = Scratch::new().with("a.txt", "");
    let turns = vec![delegate("Look"), write("b.txt", "x"), read("a.txt")];
    let mut belay = Driver::with(&scratch, turns, |setup| setup.budget.requests = Some(3));
    assert_eq!(belay.prompt("Go").finish().reason, DoneReason::Budget);
    assert_has(&belay.last_request(), "allows no writes");
    assert!(!scratch.has("b.txt"));
}

#[test]
fn another_agent_starts_only_once_approved_and_its_work_can_be_rewound() {
    let scratch = Scratch::new();
    scratch.configure(claude().runs("touch a.txt").ends("Made.").install(&scratch, "claude-code"));
    let to = |agent| Turn::call("delegate", json!({ "task": "Make it", "agent": agent }));
    let mut belay =
        Driver::new(&scratch, vec![to("codex"), to("claude-code"), Turn::text("Done.")]);
    belay.prompt("Go").answer(Answer::ACCEPT);
    belay.answer(Answer::ACCEPT);
    assert_eq!(belay.answer(Answer::ACCEPT).title, "claude-code: run a command");
    belay.finish();
    assert_has(&belay.last_request(), "use one of: claude-code");
    assert_has(&belay.last_request(), r"Made.\n[It changed a.txt]");
    belay.send(Op::Rewind(Rewind::default()));
    belay.finish();
    assert!(!scratch.has("a.txt"));
}

#[test]
fn a_rate_limit_of_the_other_agent_fails_only_that_call() {
    let scratch = Scratch::new();
    scratch.configure(claude().retries(429).install(&scratch, "claude-code"));
    let call = Turn::call("delegate", json!({ "task": "Make it", "agent": "claude-code" }));
    let mut belay = Driver::yolo(&scratch, vec![call, Turn::text("I will do it.")]);
    assert_eq!(belay.prompt("Go").finish().answer, "I will do it.");
    assert_has(&belay.last_request(), "use another account or agent");
}

#[test]
fn a_subagent_tries_again_after_a_rate_limit() {
    let busy = Turn::http(429, json!({ "error": { "message": "slow down" } }))
        .with_header("retry-after", "0");
    let scratch = Scratch::new();
    let mut belay = Driver::new(
        &scratch,
        vec![delegate("Look"), busy, Turn::text("Found."), Turn::text("Done.")],
    );
    assert_eq!(belay.prompt("Go").finish().answer, "Done.");
    assert_eq!(belay.results()[0].output, "Found.");
}

#[test]
fn a_subagent_that_repeats_itself_is_stopped_and_the_turn_goes_on() {
    let scratch = Scratch::new().with("a.txt", "same");
    let reply =
        Turn::from_fn(|request| match request["messages"].to_string().contains("About quinces") {
            true => Turn::text("Done."),
            false => read("a.txt"),
        });
    let mut belay = Driver::new(&scratch, [vec![delegate("Look")], vec![reply; 100]].concat());
    assert_eq!(belay.prompt("About quinces").finish().answer, "Done.");
    assert!(!belay.results()[0].is_ok(), "{:?}", belay.results());
    assert!(belay.server.requests().len() < 12);
}
