//! A long conversation opens at its end, and the rest is read when it is wanted.

use belay::protocol::{Event, Op, Topic};
use serde_json::{Value, json};
use termina::event::KeyCode;

use crate::support::{Driver, Scratch, Screen, Turn, assert_has, assert_lacks};

const TURNS: usize = 700;

fn turn(number: usize, answer: &str) -> [Value; 2] {
    [
        json!({ "type": "prompt", "text": format!("Question {number}?"), "mark": 0 }),
        json!({ "type": "reply", "reply": { "text": format!("Answer {number}.{answer}") }, "usage": null }),
    ]
}

/// An agent that resumes a conversation of these `entries`.
fn resumed(scratch: &Scratch, entries: Vec<Value>, turns: Vec<Turn>) -> Driver {
    let file = json!({ "format": "belay-conversation", "version": 1, "title": "Long", "entries": entries });
    scratch.write("long.json", file.to_string());
    let id =
        scratch.run(&["conversations", "import", "long.json"]).exits(0).stdout.trim().to_owned();
    Driver::with(scratch, turns, |setup| setup.resume = Some(id))
}

fn long_chat(scratch: &Scratch) -> Screen {
    let entries = (0..TURNS).flat_map(|number| turn(number, "")).collect();
    let mut screen = Screen::new(resumed(scratch, entries, vec![]), 80, 24);
    screen.wait_for("Answer 699.");
    screen
}

fn replayed_prompts(screen: &Screen) -> usize {
    let replayed = screen.driver.events.iter().flat_map(|event| match event {
        Event::Opened { history, .. } | Event::Past { history, .. } => &history[..],
        _ => &[],
    });
    replayed.filter(|event| matches!(event, Event::Prompt(_))).count()
}

#[test]
fn scrolling_up_reads_a_page_at_a_time_and_leaves_no_gap() {
    let scratch = Scratch::new();
    let mut screen = long_chat(&scratch);
    assert_eq!(replayed_prompts(&screen), 200);
    while !screen.text().contains("Answer 503.") {
        screen.press(KeyCode::PageUp);
    }
    screen.until(|event| matches!(event, Event::Past { history, .. } if !history.is_empty()));
    assert_eq!(replayed_prompts(&screen), 400);
    screen.shows("Answer 503.").press(KeyCode::PageUp).press(KeyCode::PageUp).shows("Answer 497.");
}

#[test]
fn the_start_and_a_search_reach_the_first_turns() {
    let scratch = Scratch::new();
    let mut screen = long_chat(&scratch);
    screen.alt('0').press(KeyCode::Home).wait_for("Question 0?");
    assert_eq!(replayed_prompts(&screen), TURNS);

    let mut screen = long_chat(&scratch);
    screen.control('s').keys("answer 12.").wait_for("Question 12?");
}

#[test]
fn the_model_gets_all_that_it_has_not_been_given_a_summary_of() {
    // The padding makes the conversation too large for a resume to load it in full.
    let (scratch, padding) = (Scratch::new(), " pad".repeat(600));
    let entries = (0..TURNS).flat_map(|number| turn(number, &padding)).collect();
    let mut driver = resumed(&scratch, entries, vec![Turn::text("A summary."); 9]);
    driver.send(Op::Compact(None));
    driver.finish();
    let requests = Value::from(driver.server.requests()).to_string();
    assert_eq!(requests.matches("Agent: \\n").count(), 0, "a reply has lost its text");
    assert_has(&requests, "Answer 150.");
}

#[test]
fn the_context_is_measured_whole_though_a_resume_loads_only_a_part() {
    let (scratch, padding) = (Scratch::new(), " pad".repeat(600));
    let result = json!({ "id": "a", "ok": true, "output": padding, "truncated": null });
    let result = json!({ "type": "result", "result": result, "summary": "" });
    let turn_with_output = |number| turn(number, &padding).into_iter().chain([result.clone()]);
    let mut entries = Vec::from_iter((0..TURNS).flat_map(turn_with_output));
    entries.push(json!({ "type": "masked", "kept": 3 * 500 }));
    let compacted =
        json!({ "type": "compacted", "summary": "", "briefing": "", "kept": 3 * 600 + 1 });
    entries.push(compacted);

    let mut driver = resumed(&scratch, entries, vec![]);
    driver.until(|event| matches!(event, Event::Context(_)).then_some(()));
    driver.send(Op::Report(Topic::Context));
    let report = driver.until(|event| match event {
        Event::Report { text, .. } => Some(text.clone()),
        _ => None,
    });
    // The model reads 600 answers and 500 outputs of about 600 tokens each, and 100 masks.
    assert_has(&report, "| Messages | 364k |");
    assert_has(&report, "| Tool output | 301k |");
}

#[test]
fn a_briefing_still_has_what_came_long_before_the_last_summary() {
    let result = |output: &str, changed: &[&str]| {
        let result = json!({ "id": "a", "ok": true, "output": output, "truncated": null });
        json!({ "type": "result", "result": result, "summary": "", "changed": changed })
    };
    let mut entries = Vec::from(turn(0, ""));
    entries.extend([result("Use plums.", &[]), json!({ "type": "skill", "name": "fruit" })]);
    entries.push(result("Written.", &["orchard.txt"]));
    entries.push(json!({ "type": "plan", "items": [{ "text": "Prune", "status": "pending" }] }));
    entries.extend((1..TURNS).flat_map(|number| turn(number, "")));
    entries
        .push(json!({ "type": "compacted", "summary": "Old.", "briefing": "Old.", "kept": 500 }));
    let scratch = Scratch::new();
    let mut driver = resumed(&scratch, entries, vec![Turn::text("Fine."); 3]);
    driver.until(|event| matches!(event, Event::Plan(items) if items.len() == 1).then_some(()));

    driver.prompt("Go on").finish();
    assert_has(&driver.last_request(), "Answer 450.");
    assert_lacks(&driver.last_request(), "Answer 449.");
    driver.send(Op::Compact(None));
    driver.finish();
    driver.prompt("Again").finish();
    for kept in ["Question 0?", "Use plums.", "orchard.txt", "Prune"] {
        assert_has(&driver.last_request(), kept);
    }
}
