//! Refusals, cut answers, and arguments that a tool does not take.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use super::{events, run_as};
use crate::support::{Driver, Run, Scratch, Screen, Server, Turn, assert_has, assert_lacks};

#[test]
fn a_refusal_is_an_error_with_the_vendors_reason() {
    let details = json!({ "stop_reason": "refusal", "stop_details": { "category": "cyber", "explanation": "Policy." } });
    let incomplete = json!({ "incomplete_details": { "reason": "content_filter" } });
    for (kind, event, reason) in [
        ("anthropic", json!({ "type": "message_delta", "delta": details }), "cyber: Policy."),
        (
            "openai",
            json!({ "choices": [{ "delta": { "content": "Sure" }, "finish_reason": "content_filter" }] }),
            "content_filter",
        ),
        (
            "openai",
            json!({ "choices": [{ "delta": { "refusal": "I cannot." }, "finish_reason": "stop" }] }),
            "I cannot.",
        ),
        (
            "openai-responses",
            json!({ "type": "response.incomplete", "response": incomplete }),
            "content_filter",
        ),
        ("google", json!({ "candidates": [{ "finishReason": "RECITATION" }] }), "RECITATION"),
        ("google", json!({ "candidates": [{ "finishReason": "IMAGE_SAFETY" }] }), "IMAGE_SAFETY"),
        (
            "google",
            json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" } }),
            "PROHIBITED_CONTENT",
        ),
    ] {
        let (scratch, server) =
            (Scratch::new(), Server::start(vec![events([event]), Turn::text("Fine.")]));
        let run = run_as(&scratch, kind, "m", &server, &["agent", "go", "--json"]).exits(1);
        let error = &run.events("error")[0];
        assert_eq!((&error["kind"], server.requests().len()), (&json!("refusal"), 1), "{kind}");
        assert_has(error["message"].as_str().unwrap(), reason);
        assert_eq!(
            run_as(&scratch, kind, "m", &server, &["agent", "other", "--resume"]).exits(0).stdout,
            "Fine.\n"
        );
    }
}

#[test]
fn a_cut_answer_is_continued_as_one_text() {
    let turns = || {
        let thinking = Turn::text("").with_reasoning("Hm.").cut_by_length();
        vec![thinking, Turn::text("```py\npri").cut_by_length(), Turn::text("nt(1)\n```")]
    };
    for (kind, command) in [
        ("anthropic", "agent"),
        ("google", "chat"),
        ("openai-responses", "agent"),
        ("openai", "chat"),
    ] {
        let (scratch, server) = (Scratch::new(), Server::start(turns()));
        let run = run_as(&scratch, kind, "m", &server, &[command, "go"]).exits(0);
        assert_eq!(run.stdout, "```py\nprint(1)\n```\n", "{kind}");
        assert_has(&run.stderr, "was continued");
        assert_has(&scratch.run(&["conversations", "show"]).stdout, "```py\nprint(1)\n```\n");
    }

    let (scratch, mut turns) = (Scratch::new(), turns());
    turns.insert(2, Turn::text("void and more").close_after(2));
    let mut screen = Screen::new(Driver::new(&scratch, turns), 80, 24);
    screen.keys("go\n").settle().shows("print(1)").lacks("void");
}

#[test]
fn an_answer_that_cannot_be_brought_to_an_end_fails() {
    for (text, requests) in [("", 3), ("more ", 9)] {
        let server =
            Server::start(vec![Turn::text(text).with_reasoning("Hm.").cut_by_length(); 20]);
        let run =
            run_as(&Scratch::new(), "anthropic", "m", &server, &["agent", "go", "--json"]).exits(1);
        assert_eq!(
            (&run.events("error")[0]["kind"], server.requests().len()),
            (&json!("output_limit"), requests)
        );
    }
}

#[test]
fn a_refused_summary_or_look_is_not_taken_for_one() {
    let refusal = || {
        events([json!({ "choices": [{ "delta": { "refusal": "No." }, "finish_reason": "stop" }] })])
    };
    let scratch = Scratch::new();
    let turns = vec![
        Turn::call("delegate", json!({ "task": "look" })),
        refusal(),
        Turn::text("ok"),
        refusal(),
    ];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go").finish();
    assert!(!driver.results()[0].is_ok() && driver.results()[0].output.contains("refused"));
    driver.send(belay::protocol::Op::Compact(None));
    driver.finish();
    assert_has(&driver.remarks(), "The conversation stays as it was");
}

#[test]
fn an_argument_that_a_tool_does_not_take_is_refused_by_name() {
    let scratch = Scratch::new().with("a", "x\n");
    let calls = [
        ("run_command", json!({ "command": "touch made", "dry_run": true }), "`dry_run`"),
        ("read_file", json!({ "path": "a", "head": 5, "tail": 9 }), "`head`, `tail`"),
        ("grep_search", json!({ "pattern": "X", "-v": true }), "`-v`"),
        ("update_todo", json!({ "todos": [{ "text": "a", "after": 2 }] }), "`after`"),
        (
            "run_command",
            json!({ "command": "echo ran", "description": "Says so", "cwd": null }),
            "ran",
        ),
    ];
    let turns = calls.iter().map(|(name, arguments, _)| Turn::call(name, arguments.clone()));
    let mut driver = Driver::yolo(&scratch, turns.chain([Turn::text("ok")]).collect());
    driver.prompt("go").finish();
    driver
        .results()
        .iter()
        .zip(calls)
        .for_each(|(result, (.., expected))| assert_has(&result.output, expected));
    assert!(!scratch.has("made"));
}

#[test]
fn a_slow_pipe_is_waited_for_and_the_user_is_told() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok")]));
    let mut belay = scratch.belay_on(&server, &["chat", "why?"]);
    let mut child =
        belay.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_has(&said.next().unwrap().unwrap(), "Waiting for standard input");
    assert!(server.requests().is_empty());
    child.stdin.take().unwrap().write_all(b"error 42").unwrap();
    assert_lacks(&Run::from(child.wait_with_output().unwrap()).exits(0).stdout, "Waiting");
    assert_has(&server.requests()[0].to_string(), r"why?\n\nerror 42");
}
