//! A review leaves the model's reason in view, and the chat then shows what was decided.

use serde_json::json;
use termina::event::KeyCode;

use crate::support::call::{edit, read, run, write};
use crate::support::{Driver, Scratch, Screen, Turn, numbered_lines};

const REASON: &str = "The totals are off by one, so three lines change.";

fn three_hunks() -> Vec<Turn> {
    let new = numbered_lines(60)
        .replace("line 2\n", "two\n")
        .replace("line 30", "thirty")
        .replace("line 59", "last");
    let earlier: String = (1..=60).map(|n| format!("Remark {n}.\n\n")).collect();
    vec![
        read("a.txt").with_text(earlier),
        write("a.txt", &new).with_text(REASON),
        Turn::text("Done."),
    ]
}

#[test]
fn the_reason_stays_in_view_at_any_size_and_the_chat_scrolls() {
    for (width, height) in [(80, 24), (120, 40), (200, 50)] {
        let scratch = Scratch::new().with("a.txt", numbered_lines(60));
        let mut screen = Screen::new(Driver::new(&scratch, three_hunks()), width, height);
        screen
            .keys("go\n")
            .settle()
            .shows(REASON)
            .shows("hunk 1/3")
            .lacks("─ Files")
            .lacks("Remark 40.");
        while !screen.text().contains("Remark 1.") {
            let before = screen.text();
            assert_ne!(screen.press(KeyCode::PageUp).shows("hunk 1/3").text(), before);
        }
        (0..100).for_each(|_| _ = screen.press(KeyCode::PageDown));
        screen.shows("59 + last");
        // Tab goes only to what can be seen.
        screen.keys("\t").shows("a.txt").shows("enter open").shows("hunk 3/3");
        let (_, row) = screen.place_of("   a.txt");
        assert!(row < screen.place_of("hunk 3/3").1);
    }
}

#[test]
fn a_tall_review_stands_beside_the_chat_where_there_is_room() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(60));
    let mut screen = Screen::new(Driver::new(&scratch, three_hunks()), 200, 50);
    screen.keys("go\n").settle().shows("hunk 3/3").shows("Remark 50.");
    assert!(screen.place_of("hunk 1/3").0 > screen.place_of(REASON).0 + 50);
    screen.press(KeyCode::PageUp).answer('a').settle().shows("Done.").shows("─ Files");
}

#[test]
fn the_reason_is_not_pushed_out_by_the_calls_after_it() {
    let scratch = Scratch::new();
    let files = (1..9).fold(write("0.txt", &numbered_lines(30)), |turn, n| {
        turn.and_call("write_file", json!({ "path": format!("{n}.txt"), "content": "x" }))
    });
    let reply = files.and_call("run_command", json!({ "command": "touch z" })).with_text(REASON);
    let mut screen = Screen::new(Driver::new(&scratch, vec![reply]), 80, 24);
    screen
        .keys("go\n")
        .settle()
        .shows(REASON)
        .shows("1 of 9: Create 0.txt")
        .snapshot("review_of_a_reply");
    screen
        .keys("]")
        .shows("2 of 9: Create 1.txt")
        .answer('a')
        .settle()
        .shows(REASON)
        .shows("$ touch z");
    screen.keys("!echo $((6*7))\n").wait_for("│ 42");
}

#[test]
fn a_long_plan_leaves_the_words_before_it_in_view() {
    let scratch = Scratch::new();
    let steps = Vec::from_iter(
        (1..=30).map(|n| json!({ "text": format!("Step {n}"), "status": "pending" })),
    );
    let turn = Turn::call("update_todo", json!({ "items": steps })).with_text(REASON);
    let driver = Driver::with(&scratch, vec![turn, Turn::text("ok")], |it| {
        it.mode = belay::protocol::Mode::Plan
    });
    let mut screen = Screen::new(driver, 80, 24);
    screen.keys("go\n").settle().shows(REASON).shows("1. Step 1");
    screen.answer('R').keys("Too many\n").settle().shows("↳ You rejected it: Too many");
}

#[test]
fn the_chat_shows_what_was_decided() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(60)).with("b.txt", "b\n");
    let mut turns = three_hunks();
    turns.splice(
        2..2,
        [
            edit("b.txt", "b", "c"),
            edit("b.txt", "b", "d"),
            edit("b.txt", "d", "e"),
            run("echo one"),
        ],
    );
    let mut screen = Screen::new(Driver::new(&scratch, turns), 100, 70);
    screen.editor = |text| text.replace('e', "E").replace("Echo", "echo");
    screen.keys("go\n").settle().keys("n ").wait(2000).answer('a').settle();
    screen.shows("± Write a.txt").shows("↳ You kept 2 of 3 hunks").shows("+ two").lacks("thirty");
    screen.answer('R').keys("Not c, please\n").settle().shows("↳ You rejected it: Not c, please");
    screen.answer('c').keys("Good\n").answer('a').settle().shows("↳ You accepted it: Good");
    screen.answer('e').answer('a').settle().shows("↳ You edited it first").shows("1 + E");
    screen.answer('e').answer('a').settle().shows("↳ You changed it to `echo onE`");
}

#[test]
fn saving_a_rule_says_so_when_there_is_none() {
    let scratch = Scratch::new();
    let turns = vec![run("PYTHONPATH=src pytest -q"), run("echo $HOME > a")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 100, 30);
    screen.keys("go\n").settle().shows("Rule to save: env 'PYTHONPATH=src' pytest …");
    screen.answer('r').settle().answer('s').shows("There is no rule to save for this");
}
