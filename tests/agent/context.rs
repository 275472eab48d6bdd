//! The window: what fills it, and what happens when it is full.

use belay::config::ProviderKind;
use belay::protocol::{
    Activity, Answer, DoneReason, Event, Mode, Op, Rewind, RewindScope, RewindTarget, Topic,
};
use serde_json::{Value, json};

use super::{KINDS, agent, profile, report};
use crate::support::call::{read, write};
use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks, numbered_lines};

fn is_for_a_summary(request: &Value) -> bool {
    request.to_string().contains("You summarise the record")
}

fn overflow() -> Turn {
    Turn::http(
        400,
        json!({ "error": { "code": "context_length_exceeded", "message": "Too long." } }),
    )
}

/// A server that refuses more than `bytes`, answers requests for a summary with `summary`, and
/// any other with "ok".
fn bounded(bytes: usize, summary: Turn) -> Vec<Turn> {
    let turn = Turn::from_fn(move |request| match request.to_string().len() > bytes {
        true => overflow(),
        false if is_for_a_summary(request) => summary.clone(),
        false => Turn::text("ok"),
    });
    vec![turn; 30]
}

/// About `tokens` of prose that does not repeat itself.
fn prose(tokens: usize) -> Turn {
    Turn::text((0..tokens / 10).map(|n| format!("{n:039} ")).collect::<String>())
}

fn compact(driver: &mut Driver, focus: Option<&str>) -> DoneReason {
    driver.send(Op::Compact(focus.map(String::from)));
    driver.finish().reason
}

#[test]
fn the_first_request_is_small() {
    let scratch = Scratch::new().with("Cargo.toml", "");
    (0..60).for_each(|n| scratch.write(&format!("src/a_module_with_a_long_name_{n}.rs"), ""));
    for kind in KINDS {
        for (window, limit) in [(8_192, 5 << 10), (200_000, 16 << 10)] {
            let mut driver = agent(&scratch, vec![Turn::text("Hello.")], |endpoint| {
                (endpoint.kind, endpoint.context_window) = (kind, Some(window));
            });
            driver.prompt("hi").finish();
            let size = driver.server.requests()[0].to_string().len();
            println!("{kind:?} with a window of {window}: {size} bytes");
            assert!(size <= limit, "{size} bytes for {kind:?}");
        }
    }
}

#[test]
fn the_system_prompt_opens_with_the_project_and_can_be_viewed_and_replaced() {
    let scratch = Scratch::new().with("package.json", r#"{"scripts": {"test": "x"}}"#);
    let scratch = scratch.with("yarn.lock", "").with("src/cart.ts", "").with(".env", "");
    let shown = scratch.run(&["system-prompt"]).exits(0).stdout;
    assert!(shown.starts_with("Languages: TypeScript.\n\nTest command: `yarn test`"), "{shown}");
    assert_has(&shown, "Give paths relative to it");
    assert_lacks(&shown, ".env");

    scratch.configure("");
    std::fs::write(scratch.belay_home().join("system.md"), "\u{feff}Be terse.\r\n").unwrap();
    let mut driver = Driver::new(&scratch, vec![Turn::text("ok")]);
    driver.prompt("hi").finish();
    assert_has(&driver.last_request(), r"yarn.lock\n\nBe terse.");
    assert_lacks(&driver.last_request(), "You are Belay");
    assert_has(&report(&mut driver, Topic::Repository), "src/cart.ts");
    assert_has(&report(&mut driver, Topic::Tools), "| `edit_file` |");
    assert_has(&report(&mut driver, Topic::Context), "of 128k tokens");
}

#[test]
fn old_output_is_masked_first_and_then_no_longer_counts_as_seen() {
    let scratch = Scratch::new().with("first", format!("MARKER\n{}", numbered_lines(60)));
    let mut turns = vec![read("first").with_reasoning("Hm.")];
    for n in 0..7 {
        scratch.write(&format!("f{n}"), numbered_lines(700));
        turns.push(read(&format!("f{n}")).with_reasoning("Hm."));
    }
    turns.extend([write("first", "gone"), Turn::text("ok")]);
    for kind in KINDS {
        let mut driver = agent(&scratch, turns.clone(), |endpoint| {
            (endpoint.kind, endpoint.context_window) = (kind, Some(16_000));
        });
        assert_eq!(driver.prompt("go").finish().answer, "ok");
        assert_lacks(&driver.server.requests().last().unwrap().to_string(), "MARKER");
        assert!(!driver.events.contains(&Event::Activity(Activity::Compacting)));
        assert_has(&scratch.read("first"), "MARKER");
    }
}

#[test]
fn requests_plan_mode_and_changed_files_survive_a_useless_summary() {
    let scratch = Scratch::new();
    let items = json!([{ "text": "Parse", "status": "done" }, { "text": "Print" }]);
    let plan = Turn::call("update_todo", json!({ "items": items }));
    let said = ["A discovery.", "Sure.", "Bananas.", "ok"].map(Turn::text);
    let mut driver = Driver::yolo(&scratch, [&[plan, write("made.txt", "x")], &said[..]].concat());
    driver.prompt("Never use tabs.").finish();
    driver.send(Op::SetMode(Mode::Ask));
    driver.prompt("Only look.").finish();
    assert_eq!(compact(&mut driver, Some("the parser")), DoneReason::Finished);
    assert_has(&driver.last_request(), "the parser");
    assert_has(&driver.remarks(), "Bananas.");

    driver.prompt("Go on.").finish();
    for kept in
        ["Never use tabs.", "[done] Parse", "[pending] Print", "made.txt", "Ask mode", "Bananas."]
    {
        assert_has(&driver.last_request(), kept);
    }
    assert_lacks(&driver.last_request(), "A discovery.");
}

#[test]
fn a_full_window_is_summarised_unasked_and_later_requests_extend_each_other() {
    let mut turns = vec![prose(2500); 3];
    turns.extend(bounded(40_000, Turn::text("Three essays.")));
    let scratch = Scratch::new();
    let mut driver = agent(&scratch, turns, |endpoint| endpoint.context_window = Some(10_000));
    for prompt in ["one", "two", "three", "four", "five"] {
        assert_eq!(driver.prompt(prompt).finish().reason, DoneReason::Finished);
    }
    assert!(driver.events.contains(&Event::Activity(Activity::Compacting)));
    assert_has(&driver.last_request(), "Three essays.");
    let requests = driver.server.requests();
    let [earlier, later] =
        requests.last_chunk().unwrap().each_ref().map(|r| r["messages"].as_array().unwrap());
    assert!(later.starts_with(earlier));
}

#[test]
fn a_long_history_fits_a_small_model_even_if_the_summary_fails() {
    for (summary, kept) in
        [(Turn::text("Notes."), "Notes."), (Turn::http(500, "{}"), "latest steps")]
    {
        let (scratch, small) = (Scratch::new(), Server::start(bounded(32_000, summary)));
        scratch.configure(profile(
            "small",
            ProviderKind::Anthropic,
            &small,
            "model = 's'\ncontext_window = 8000",
        ));
        let mut driver = Driver::new(&scratch, vec![prose(7000); 4]);
        for prompt in ["Keep the API stable.", "two", "three", "four"] {
            driver.prompt(prompt).finish();
        }
        driver.send(Op::SetModel("small".into()));
        assert_eq!(driver.prompt("five").finish().answer, "ok");
        let sent = small.requests();
        assert!(sent.iter().all(|request| request.to_string().len() < 32_000));
        for part in ["Keep the API stable.", "five", kept] {
            assert_has(&sent.last().unwrap().to_string(), part);
        }
        assert_eq!(small.rejections(), [""; 0]);
    }
}

#[test]
fn an_overflow_is_recovered_from_even_if_the_summary_overflows_too() {
    let scratch = Scratch::new();
    let turns = vec![prose(900), overflow(), overflow(), Turn::text("ok")];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("Keep the API stable.").finish();
    assert_eq!(driver.prompt("go on").finish().answer, "ok");
    assert_has(&driver.last_request(), "Keep the API stable.");

    (0..9).for_each(|_| driver.server.push(overflow()));
    assert_eq!(driver.prompt("again").finish().reason, DoneReason::Error);
    assert_has(&driver.remarks(), "The largest part");
}

#[test]
fn the_window_that_an_overflow_names_is_believed() {
    let message = "This model's maximum context length is 8192 tokens.";
    let refusal = Turn::http(400, json!({ "error": { "message": message } }));
    let (scratch, mut turns) = (Scratch::new(), vec![prose(900), refusal]);
    turns.extend(bounded(32_000, Turn::text("Notes.")));
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("one").finish();
    driver.prompt("two").finish();
    assert_has(&report(&mut driver, Topic::Context), "of 8.2k tokens");
}

#[test]
fn a_summary_that_fails_or_is_stopped_changes_nothing() {
    let scratch = Scratch::new();
    let turns =
        vec![Turn::text("A discovery."), Turn::http(500, "{}"), Turn::text("x y").stall_after(0)];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go").finish();
    assert_eq!(compact(&mut driver, None), DoneReason::Error);
    driver.send(Op::Compact(None));
    crate::support::eventually("the request", || driver.server.requests().len() == 3);
    driver.send(Op::Cancel);
    driver.finish();
    driver.server.push(Turn::text("ok"));
    driver.prompt("go on").finish();
    assert_has(&driver.last_request(), "A discovery.");
}

#[test]
fn what_cannot_be_summarised_is_named_and_does_not_spoil_the_conversation() {
    let small = |endpoint: &mut belay::config::Endpoint| endpoint.context_window = Some(4096);
    let scratch = Scratch::new();
    let mut driver = agent(&scratch, bounded(16_000, Turn::text("Notes.")), small);
    assert_eq!(driver.prompt(&numbered_lines(3000)).finish().reason, DoneReason::Error);
    assert_has(&driver.remarks(), "is your last message");
    assert_eq!(driver.prompt("hi").finish().answer, "ok");

    let scratch = Scratch::new().with("AGENTS.md", numbered_lines(3000));
    let mut driver = agent(&scratch, vec![], small);
    assert_eq!(driver.prompt("hi").finish().reason, DoneReason::Error);
    assert_has(&driver.remarks(), "is the instructions");
}

#[test]
fn a_rewind_past_a_summary_brings_back_the_history_and_what_was_seen() {
    let scratch = Scratch::new().with("a", "MARKER");
    let ok = || Turn::text("ok");
    let turns =
        vec![read("a"), ok(), write("b", "x"), ok(), Turn::text("Notes."), write("a", "new"), ok()];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("read").finish();
    driver.prompt("write").finish();
    compact(&mut driver, None);
    driver.prompt("replace").finish();
    assert_eq!(scratch.read("a"), "MARKER");

    let (skip, confirm, previewed) = Default::default();
    driver.send(Op::Rewind(Rewind {
        target: RewindTarget::LastTurn,
        scope: RewindScope::Both,
        skip,
        confirm,
        previewed,
    }));
    driver.finish();
    [write("a", "new"), ok()].into_iter().for_each(|turn| driver.server.push(turn));
    driver.prompt("replace").finish();
    assert_has(&driver.last_request(), "MARKER");
    assert_lacks(&driver.last_request(), "Notes.");
    assert_eq!((scratch.read("a").as_str(), scratch.has("b")), ("new", false));
}

#[test]
fn summarising_stays_within_the_budget_and_keeps_a_small_attachment() {
    let scratch = Scratch::new().with("spec.md", "Every answer ends in ZEBRA.");
    let long = Server::start(vec![prose(5000); 4]);
    scratch.run_on(&long, &["agent", "go", "--attach", "spec.md"]).exits(0);
    for _ in 0..3 {
        scratch.run_on(&long, &["agent", "more", "--resume", "latest"]).exits(0);
    }
    scratch.configure("context_window = 4096");
    let server = Server::start(vec![Turn::text("ok"); 12]);
    scratch.run_on(&server, &["agent", "more", "--resume", "latest", "--max-turns", "1"]).exits(3);
    assert_eq!(server.requests().len(), 1);
    scratch.run_on(&server, &["agent", "more", "--resume", "latest", "--max-turns", "9"]).exits(0);
    assert_has(&server.requests().last().unwrap().to_string(), "ZEBRA");
}

#[test]
fn the_user_can_correct_a_summary() {
    let scratch = Scratch::new();
    let turns = ["Hello.", "We chose Postgres.", "Since.", "ok"].map(Turn::text);
    let mut driver = Driver::new(&scratch, turns.into());
    driver.prompt("hi").finish();
    compact(&mut driver, None);
    driver.prompt("later").finish();
    driver.send(Op::EditSummary);
    let amended = Some(b"We chose SQLite.".to_vec().into());
    driver.answer(Answer::Accept { amended, all: false, comment: None });
    driver.finish();
    driver.prompt("go on").finish();
    let request = driver.last_request();
    assert!(request.contains("SQLite") && request.contains("Since."), "{request}");
    assert_lacks(&request, "Postgres");
}
