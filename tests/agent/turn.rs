//! The loop: streaming, steering, stopping, retrying and resuming.

use std::time::Duration;

use belay::model::Model;
use belay::protocol::{Activity, Answer, DoneReason, Event, FailureKind, Mode, Op};
use serde_json::{Value, json};

use crate::support::call::{read, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks, eventually};

fn until_text(driver: &mut Driver) {
    driver.until(|event| matches!(event, Event::Text(_)).then_some(()));
}

fn resumed(scratch: &Scratch, id: String, turns: Vec<Turn>) -> Driver {
    Driver::with(scratch, turns, |setup| setup.resume = Some(id))
}

#[test]
fn runs_each_call_of_a_reply_once_and_in_order() {
    let scratch = Scratch::new();
    let calls =
        run("echo one >> log").and_call("run_command", json!({ "command": "echo two >> log" }));
    let mut driver = Driver::yolo(&scratch, vec![calls, Turn::text("Both ran.")]);
    assert_eq!(driver.prompt("go").finish().answer, "Both ran.");
    assert_eq!(scratch.read("log"), "one\ntwo\n");
}

#[test]
fn finish_ends_the_turn_unless_a_call_beside_it_failed() {
    let finish = |turn: Turn| turn.and_call("finish", json!({ "summary": "All done." }));
    let scratch = Scratch::new().with("a", "x");
    let mut driver = Driver::new(&scratch, vec![finish(read("missing")), finish(read("a"))]);
    assert_eq!(driver.prompt("go").finish().answer, "All done.");
    assert_eq!(driver.server.requests().len(), 2);
}

#[test]
fn each_request_extends_the_one_before() {
    let scratch = Scratch::new().with("a", "x");
    let turns = vec![read("a"), Turn::text("1"), write("b", "y"), Turn::text("2"), Turn::text("3")];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.send(Op::SetMode(Mode::Ask));
    driver.prompt("first").finish();
    driver.send(Op::SetMode(Mode::Agent));
    driver.prompt("second").finish();
    scratch.write("new", "file");
    driver.prompt("third").finish();
    for [earlier, later] in driver.server.requests().array_windows() {
        let messages = |request: &Value| request["messages"].as_array().unwrap().clone();
        assert!(messages(later).starts_with(&messages(earlier)), "{earlier:#}\n{later:#}");
        assert_eq!(earlier["tools"], later["tools"]);
    }
}

#[test]
fn steering_reaches_the_next_step() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![write("a", "x"), Turn::text("ok")]);
    let review = driver.prompt("go").review();
    driver.prompt("use tabs").send(Op::Answer(review.id, Answer::ACCEPT));
    driver.finish();
    assert_has(&driver.last_request(), "use tabs");
}

#[test]
fn stopping_keeps_what_was_said_and_hands_back_unused_steering() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::new(&scratch, vec![Turn::text("Half an answer").stall_after(3), Turn::text("ok")]);
    until_text(driver.prompt("go"));
    driver.prompt("too late").send(Op::Cancel);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
    assert!(driver.events.contains(&Event::PromptReturned("too late".into())));
    eventually("the request to be dropped", || driver.server.hang_ups() == 1);

    driver.prompt("again").finish();
    assert_has(&driver.last_request(), "Half");
    assert_lacks(&driver.last_request(), "too late");
}

#[test]
fn a_stop_in_mid_arguments_leaves_no_call_behind() {
    let scratch = Scratch::new();
    let mut driver = Driver::yolo(&scratch, vec![write("a", &"words ".repeat(50)).stall_after(1)]);
    driver
        .prompt("go")
        .until(|e| matches!(e, Event::Activity(Activity::Calling { .. })).then_some(()));
    driver.send(Op::Cancel);
    driver.finish();
    let id = driver.id.clone();
    drop(driver);

    let mut driver = resumed(&scratch, id, vec![Turn::text("ok")]);
    driver.prompt("go on").finish();
    assert_lacks(&driver.last_request(), "tool_calls");
    assert!(!scratch.has("a"));
}

#[test]
fn a_stop_between_two_calls_answers_both_and_reruns_neither() {
    let scratch = Scratch::new();
    let calls = write("a", "1").and_call("run_command", json!({ "command": "touch b" }));
    let mut driver = Driver::new(&scratch, vec![calls]);
    driver.prompt("go").answer(Answer::ACCEPT);
    driver.review();
    driver.send(Op::Cancel);
    driver.finish();
    let id = driver.id.clone();
    drop(driver);

    let mut driver = resumed(&scratch, id, vec![Turn::text("ok")]);
    driver.prompt("go on").finish();
    assert_has(&driver.last_request(), "stopped the turn before this ran");
    assert!(scratch.has("a") && !scratch.has("b"));
}

#[test]
fn malformed_and_mistyped_arguments_are_coerced_or_explained() {
    let scratch = Scratch::new().with("a", "1\n2\n3\n").with("b", "x\n");
    let turns = vec![
        Turn::call("read_file", json!({ "path": "a", "offset": "2", "limit": 1.0 })),
        Turn::call("read_multiple_files", json!({ "paths": "[\"a\", \"b\"]" })),
        Turn::call(
            "edit_file",
            json!({ "path": "a", "old_text": 1, "new_text": 5, "replace_all": "false" }),
        ),
        Turn::call("read_file", json!({ "path": "a", "offset": "two" })),
        Turn::call("read_file", json!("{\"path\": ")),
        Turn::call("open_file", json!({})),
        Turn::text("ok"),
    ];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("go").finish();
    let results = driver.results();
    assert_eq!(results[0].output, "2\t2");
    assert_has(&results[1].output, "==> b <==\n1\tx");
    assert_eq!(scratch.read("a"), "5\n2\n3\n");
    assert_has(&results[3].output, "{path: string, offset?: integer, limit?: integer}");
    assert!(!results[4].is_ok());
    assert_has(&results[5].output, "The nearest is read_file {path");
}

#[test]
fn the_same_failing_call_is_nudged_once_and_then_paused() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, (0..6).map(|_| read("missing")).collect());
    assert_eq!(driver.prompt("go").finish().reason, DoneReason::Error);
    assert_eq!(driver.server.requests().len(), 5);
    assert_eq!(driver.last_request().matches("same call several times").count(), 1);
    assert_has(&driver.remarks(), "Paused");
}

#[test]
fn many_different_calls_and_a_check_between_edits_are_progress() {
    let scratch = Scratch::new();
    let steps = (0..30).flat_map(|n| {
        scratch.write(&format!("f{n}"), "same");
        [read(&format!("f{n}")), Turn::call("list_files", json!({}))]
    });
    let turns = steps.chain([Turn::text("ok")]).collect();
    let mut driver = Driver::new(&scratch, turns);
    assert_eq!(driver.prompt("go").finish().reason, DoneReason::Finished);
    assert_eq!(driver.remarks(), "");
}

#[test]
fn an_endless_sentence_is_cut_short() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::new(&scratch, (0..2).map(|_| Turn::endless("Let me check that. ")).collect());
    driver.prompt("go").finish();
    assert_has(&driver.last_request(), "repeated itself");
    assert_has(&driver.remarks(), "keeps repeating the same text");
}

fn retries(driver: &Driver) -> Vec<FailureKind> {
    let kind = |event: &Event| {
        if let Event::Retry { failure, .. } = event { Some(failure.kind) } else { None }
    };
    driver.events.iter().filter_map(kind).collect()
}

#[test]
fn a_closed_or_empty_reply_is_retried_without_doubling_anything() {
    let scratch = Scratch::new();
    let reply = || run("echo ran >> log").with_text("On it now.");
    let turns = vec![reply().close_after(4), reply(), Turn::text(""), Turn::text("ok")];
    let mut driver = Driver::yolo(&scratch, turns);
    assert_eq!(driver.prompt("go").finish().answer, "ok");
    assert_eq!(retries(&driver), [FailureKind::Network, FailureKind::EmptyReply]);
    assert_eq!(scratch.read("log"), "ran\n");
    assert_eq!(driver.last_request().matches("On it").count(), 1);
}

#[test]
fn a_stalled_reply_is_retried() {
    let scratch = Scratch::new();
    // Every reply stalls, so a slow machine cannot change what happens.
    let mut driver =
        Driver::with(&scratch, vec![Turn::text("On it now.").stall_after(2); 9], |setup| {
            let mut endpoint = setup.selection.model.as_ref().unwrap().endpoint().clone();
            endpoint.timeouts.idle = Duration::from_millis(50);
            setup.selection = Model::new(endpoint).unwrap().into();
        });
    driver.prompt("go").until(|event| matches!(event, Event::Retry { .. }).then_some(()));
    assert_eq!(retries(&driver), [FailureKind::Timeout]);
    eventually("the second request", || driver.server.requests().len() >= 2);
    assert!(!driver.last_request().contains("On it"));
}

#[test]
fn a_silent_server_and_the_wait_before_a_retry_can_both_be_stopped() {
    let scratch = Scratch::new();
    let busy = Turn::http(429, json!({ "error": { "message": "slow down" } }))
        .with_header("retry-after", "100");
    let mut driver = Driver::new(&scratch, vec![Turn::text("never").stall_after(0), busy]);
    driver.prompt("go");
    eventually("the request", || driver.server.requests().len() == 1);
    driver.send(Op::Cancel);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);

    let wait = driver
        .prompt("again")
        .until(|e| if let Event::Retry { wait, .. } = e { Some(*wait) } else { None });
    assert_eq!(wait, Duration::from_secs(100));
    driver.send(Op::Cancel);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
}

#[test]
fn a_second_instance_is_told_and_grows_a_branch_of_its_own() {
    let scratch = Scratch::new();
    let mut first = Driver::new(&scratch, vec![Turn::text("1"), Turn::text("2")]);
    first.prompt("start").finish();
    let mut second = resumed(&scratch, first.id.clone(), vec![Turn::text("3")]);
    second.prompt("elsewhere").finish();
    assert_has(&second.remarks(), "open in another Belay");
    first.prompt("here").finish();
    assert_lacks(&first.last_request(), "elsewhere");
}

#[test]
fn queued_messages_come_back_in_their_order() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![write("a", "x")]);
    driver.prompt("go").review();
    driver.prompt("one").prompt("two").send(Op::Unqueue);
    let returned = driver.until(|event| match event {
        Event::PromptReturned(prompt) => Some(prompt.text.clone()),
        _ => None,
    });
    assert_eq!(returned, "one\n\ntwo");
}
