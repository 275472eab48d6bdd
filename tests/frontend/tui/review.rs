//! Answering reviews and questions in the workspace.

use belay::protocol::{Event, Op, Proposal, RequestId, Review};
use serde_json::json;
use termina::event::KeyCode;

use crate::support::call::{read, run, write};
use crate::support::{Driver, Scratch, Screen, Turn, assert_has, numbered_lines};

/// A screen on which a review has only just opened.
fn just_asked(scratch: &Scratch, draft: &str) -> Screen {
    let mut screen =
        Screen::new(Driver::new(scratch, vec![write("a", "x\n"), Turn::text("ok")]), 80, 24);
    screen.keys("go\n").keys(draft).until(|event| matches!(event, Event::Review(_)));
    screen
}

#[test]
fn keys_stay_with_a_draft_until_tab() {
    let scratch = Scratch::new();
    let mut screen = just_asked(&scratch, "yes ");
    screen.wait(1000).keys("please\n").wait(1000).keys("a").shows("tab go to the review");
    assert!(!screen.has_answered() && screen.sent.contains(&Op::Prompt("yes please".into())));
    screen.keys("\ta").settle();
    assert!(scratch.has("a"));
}

#[test]
fn a_message_begun_as_the_review_opens_arrives_whole_and_answers_nothing() {
    for (pause, message) in [
        (0, "yes please"),
        (0, "are you sure"),
        (200, "rather not"),
        (2000, "no, wait a bit"),
        (2000, "stop"),
        (2000, "say why"),
    ] {
        let scratch = Scratch::new();
        let mut screen = just_asked(&scratch, "");
        screen.wait(pause).keys(message).keys("\n");
        assert_eq!(screen.sent[1..], [Op::Prompt(message.into())]);
    }
}

#[test]
fn neither_an_early_key_nor_a_paste_answers() {
    let scratch = Scratch::new();
    let mut screen = just_asked(&scratch, "");
    assert!(!screen.keys("a").wait(800).has_answered());
    assert!(screen.answer('a').has_answered());

    let scratch = Scratch::new();
    assert!(!just_asked(&scratch, "").wait(2000).paste("a").shows("› a").has_answered());
}

#[test]
fn only_ticked_hunks_are_written_and_the_model_is_told() {
    let scratch = Scratch::new().with("notes.txt", numbered_lines(20));
    let proposed =
        numbered_lines(20).replace("line 2\n", "line two\n").replace("line 18", "line eighteen");
    let turns = vec![read("notes.txt"), write("notes.txt", &proposed), Turn::text("ok")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 80, 24);
    screen
        .keys("go\n")
        .settle()
        .keys("n ")
        .snapshot("review")
        .answer('c')
        .keys("keep 18\na")
        .settle();
    assert_eq!(scratch.read("notes.txt"), numbered_lines(20).replace("line 2\n", "line two\n"));
    let told = &screen.driver.results()[1].output;
    assert!(
        told.contains("+line two")
            && !told.contains("eighteen")
            && told.ends_with("comments: keep 18"),
        "{told}"
    );
}

#[test]
fn unticking_every_hunk_rejects() {
    let scratch = Scratch::new();
    let mut screen = just_asked(&scratch, "");
    screen.wait(400).keys(" a").settle().shows("rejected");
    assert!(!scratch.has("a"));
}

#[test]
fn a_command_is_shown_whole_and_can_be_edited_or_rejected_with_a_reason() {
    let scratch = Scratch::new();
    let long = format!("echo \u{202e}{}\n{}touch last", "x".repeat(200), "true\n".repeat(30));
    let mut screen = Screen::new(
        Driver::new(&scratch, vec![run(&long), run("touch a"), Turn::text("ok")]),
        80,
        24,
    );
    screen.editor = |command| command.replace(" a", " b");
    screen.keys("go\n").settle().shows("$ echo <U+202E>xxx").shows("more rows").lacks("touch last");
    screen.press(KeyCode::End).shows("touch last").answer('R').keys("too long\n").settle();
    screen.answer('e').shows("$ touch b").keys("a").settle();
    assert!(scratch.has("b") && !scratch.has("a"));
    assert_has(&screen.driver.last_request(), "Their reason: too long");
    assert_has(&screen.driver.last_request(), "What was really run: touch b");
}

#[test]
fn a_question_takes_a_choice_or_the_users_own_words() {
    let scratch = Scratch::new();
    let ask = || {
        Turn::call(
            "ask_user",
            json!({ "question": "Which database?", "options": ["SQLite", "Postgres"] }),
        )
    };
    let mut screen =
        Screen::new(Driver::new(&scratch, vec![ask(), ask(), Turn::text("ok")]), 80, 24);
    screen
        .keys("go\n")
        .settle()
        .press(KeyCode::Down)
        .snapshot("question")
        .keys("\n")
        .settle()
        .keys("a flat file\n")
        .settle();
    let answers: Vec<_> = screen.driver.results().iter().map(|result| &result.output).collect();
    assert_eq!(answers, ["The user answered: Postgres", "The user answered: a flat file"]);
}

#[test]
fn a_patch_is_one_review_whose_hunks_and_files_are_ticked_across_all_its_files() {
    let scratch =
        Scratch::new().with("a.txt", numbered_lines(20)).with("b.txt", "b\n").with("old", "x\n");
    let patch = "*** Begin Patch\n*** Update File: a.txt\n-line 2\n+two\n@@\n-line 18\n+eighteen\n\
        *** Add File: new.txt\n+new\n*** Update File: b.txt\n*** Move to: c.txt\n*** Delete File: old\n*** End Patch";
    let turns = vec![Turn::call("apply_patch", json!({ "input": patch })), Turn::text("ok")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 80, 30);
    screen.keys("go\n").settle().shows("1 of 4: Edit a.txt").shows("accept all 4");
    screen.keys("n ").snapshot("review_of_a_patch").keys("n").shows("2 of 4: Create new.txt");
    screen.keys("]]f").shows("[ ] Delete old").shows("accept 3 of 5").answer('a').settle();
    assert_eq!(scratch.read("a.txt"), numbered_lines(20).replace("line 2\n", "two\n"));
    assert_eq!(["new.txt", "c.txt", "old"].map(|name| scratch.read(name)), ["new\n", "b\n", "x\n"]);
}

#[test]
fn a_long_folder_leaves_the_title_whole() {
    let (scratch, title) = (Scratch::new(), "Run it again outside the sandbox");
    for width in [60, 80, 110] {
        let proposal = Proposal::Command { command: "ls".into(), folder: "/a".repeat(60) };
        let mut screen = Screen::new(Driver::new(&scratch, Vec::new()), width, 24);
        screen.event(Event::Review(Review::plain(RequestId(1), title, proposal))).shows(title);
    }
}
