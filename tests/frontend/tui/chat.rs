//! The chat on screen: streaming, scrolling, retries and terminal sizes.

use belay::protocol::{Event, Op};
use serde_json::json;
use termina::event::KeyCode;

use crate::support::call::{edit, read, run};
use crate::support::{Driver, Scratch, Screen, Turn};

#[test]
fn a_turn_with_a_plan_tools_and_markdown() {
    let scratch = Scratch::new().with("src/cart.rs", "fn total() -> u32 {\n    1\n}\n").committed();
    let items = json!([{ "text": "Fix the total", "status": "done" }, { "text": "Update the docs", "status": "in_progress" }]);
    let turns = vec![
        read("src/cart.rs").with_reasoning("The total looks wrong."),
        edit("src/cart.rs", "1", "2").and_call("update_todo", json!({ "items": items })),
        run("echo 1 passed"),
        Turn::text("## Fixed\n\nIt is **two** now:\n\n```rust\nlet total = 2;\n```")
            .with_usage(30_000, 20),
    ];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 130, 36);
    screen.snapshot("welcome").keys("Fix the total\n").settle().snapshot("turn");
    let keyword = screen
        .buffer
        .content
        .windows(3)
        .find(|cells| cells.iter().map(|c| c.symbol()).eq(["l", "e", "t"]));
    assert_eq!(Some(keyword.unwrap()[0].fg), belay::frontend::tui::Theme::dark().syntax.keyword.fg);
    screen
        .resize(80, 24)
        .keys("\t\t")
        .shows("▸ Update the docs")
        .keys("\x1b")
        .press(KeyCode::Function(1))
        .snapshot("help");
}

#[test]
fn the_view_stays_where_the_user_scrolled_while_text_streams() {
    let scratch = Scratch::new();
    let long: String = (1..=500).map(|n| format!("Paragraph {n}.\n\n")).collect();
    let mut screen = Screen::new(Driver::new(&scratch, vec![Turn::text(long)]), 80, 24);
    screen.keys("go\n").until(|event| matches!(event, Event::Text(text) if text.contains("100")));
    let top = |screen: &Screen| {
        screen
            .text()
            .lines()
            .find_map(|l| Some(l.split_once("Paragraph")?.1.split('.').next()?.to_owned()))
    };
    let before = top(screen.press(KeyCode::PageUp));
    screen.settle().resize(60, 20).shows("more below").lacks("Paragraph 500");
    assert_eq!(top(&screen), before);
    screen.keys("\x1b").shows("Paragraph 500");
}

#[test]
fn a_retry_counts_down_and_takes_back_the_failed_text() {
    let scratch = Scratch::new();
    let turns = vec![Turn::text("Void words here").close_after(3), Turn::text("Good.")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 80, 24);
    screen
        .keys("go\n")
        .until(|event| matches!(event, Event::Retry { .. }))
        .shows("Retrying in 1 s")
        .lacks("Void");
    screen.settle().shows("Good.");
}

#[test]
fn a_silent_server_shows_the_time_that_has_passed_and_esc_stops_it() {
    let scratch = Scratch::new();
    let mut screen =
        Screen::new(Driver::new(&scratch, vec![Turn::text("never").stall_after(0)]), 80, 24);
    screen.keys("go\n").until(|event| matches!(event, Event::Activity(_))).wait(360_000);
    screen.shows("Waiting for the model").shows("360 s").keys("\x1b").settle().shows("Stopped.");
    assert!(screen.sent.contains(&Op::Cancel));
}

#[test]
fn every_size_draws_and_a_tiny_one_says_what_it_needs() {
    let scratch = Scratch::new().with("漢字.rs", "a\n");
    let turns = vec![edit("漢字.rs", "a", "👩‍👩‍👧 e\u{301}").with_text("| a | b |\n|-|-|\n| 漢 | c |")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 80, 24);
    screen.keys("go\n").settle().paste("draft 漢字");
    for (width, height) in
        (0..36).chain([109, 110]).flat_map(|width| (0..14).map(move |height| (width, height)))
    {
        screen.resize(width, height);
    }
    screen.resize(29, 9).shows("Belay needs 30×10").resize(80, 24).shows("draft 漢字");
}
