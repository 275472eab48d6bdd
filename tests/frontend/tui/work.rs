//! The chat shows the work: diffs, what the user decided, output, subagents, and each turn's end.

use std::sync::{Arc, Barrier};

use belay::frontend::tui::Theme;
use belay::protocol::{Event, Op};
use ratatui::style::{Color, Modifier};
use serde_json::json;
use termina::event::{KeyCode, Modifiers};

use crate::support::call::{edit, read, run, write};
use crate::support::{Driver, Scratch, Screen, Turn, assert_lacks, numbered_lines};

const KEY: &str = "sk-live-0123456789abcdefghijklmn";

/// The screen after one turn in which nothing asks.
fn after(scratch: &Scratch, mut turns: Vec<Turn>) -> Screen {
    turns.push(Turn::text("Done."));
    let mut screen = Screen::new(Driver::yolo(scratch, turns), 100, 50);
    screen.keys("go\n").settle();
    screen
}

/// The same conversation as on `screen`, opened from the store.
fn resumed(scratch: &Scratch, screen: Screen) -> Screen {
    let id = screen.driver.id.clone();
    drop(screen);
    Screen::new(Driver::with(scratch, vec![], |setup| setup.resume = Some(id)), 100, 50)
}

fn cell_of(screen: &Screen, text: &str) -> ratatui::buffer::Cell {
    screen.buffer[screen.place_of(text)].clone()
}

#[test]
fn a_short_diff_is_open_and_a_long_one_unfolds_by_click_or_key() {
    let scratch = Scratch::new().with("a.rs", "let total = 1;\n");
    let turns = vec![edit("a.rs", "1", "250"), write("long.txt", &numbered_lines(30))];
    let mut screen = after(&scratch, turns);
    screen.shows("1 - let total = 1;").shows("1 + let total = 250;");
    assert_eq!(Some(cell_of(&screen, "let total = 250").fg), Theme::dark().syntax.keyword.fg);

    screen.shows("10 + line 10").shows("… 20 more lines").lacks("line 11");
    screen.click("… 20 more lines").shows("30 + line 30").click("Write long.txt").lacks("line 11");
    screen.click("Edit a.rs").lacks("let total").shows("line 10");

    screen.press_with(Modifiers::ALT, KeyCode::Up).keys(" ").shows("line 30");
    screen.keys("[ ").shows("let total = 250").keys("]\n").lacks("line 30");
    assert!(!screen.sent.iter().any(|op| matches!(op, Op::Prompt(it) if it.text != "go")));
}

#[test]
fn what_a_command_changes_has_diffs_too_and_they_outlast_a_restart() {
    let scratch = Scratch::new().with("a.txt", "old\n").with("gone.txt", "bye\n").committed();
    let many = "echo new > a.txt; rm gone.txt; printf '\\0' > b.bin; for n in $(seq 20); do echo > z$n; done";
    let screen = after(&scratch, vec![run(many)]);
    let mut screen = resumed(&scratch, screen);
    screen.shows("M a.txt").shows("1 - old").shows("1 + new").shows("A b.bin");
    screen.shows("D gone.txt").lacks("bye").shows("… 19 more files").shows("23 files changed");
    screen.click("D gone.txt").shows("1 - bye");
}

#[test]
fn no_diff_and_no_colour_carries_a_secret_to_the_screen_the_store_or_an_export() {
    let scratch = Scratch::new()
        .with(".env", format!("API_KEY={KEY}\n"))
        .with("a.py", format!("key = '{KEY}'\nsize = 1\n"))
        .with("unread.txt", "never shown\n");
    let turns = vec![
        edit("a.py", "size = 1", "size = 2"),
        run("grep --color=always 456789 a.py; cp a.py copy.py; echo more >> unread.txt"),
    ];
    let mut screen = after(&scratch, turns);
    screen.control('o').shows("key = '[redacted]'").shows("never shown").lacks("abcdefghijklmn");
    assert_lacks(&format!("{:?}", screen.driver.events), "abcdefghijklmn");
    let id = screen.driver.id.clone();
    resumed(&scratch, screen).control('o').lacks("abcdefghijklmn");
    let exported = scratch.run(&["conversations", "export", &id]).exits(0).stdout;
    assert!(exported.contains("size = 2") && !exported.contains("never shown"));
}

#[test]
fn output_keeps_its_colours_and_the_model_gets_none() {
    let scratch =
        Scratch::new().with("out", "\x1b[32mgreen\nstill\x1b[0m \x1b[8mshy\x1b]0;x\x07\n");
    let screen = after(&scratch, vec![run("cat out")]);
    assert_lacks(&screen.driver.last_request(), "[32m");
    let screen = resumed(&scratch, screen);
    assert_eq!([cell_of(&screen, "green").fg, cell_of(&screen, "still").fg], [Color::Green; 2]);
    assert!(!cell_of(&screen, "shy").modifier.contains(Modifier::HIDDEN));
}

#[test]
fn the_failing_lines_stay_in_view_however_much_follows_them() {
    for failing in [
        "error[E0308]: mismatched types",
        "E       assert 1 == 2",
        "FAILED tests/test_cart.py::test_total",
        "thread 'total' panicked at the disco",
        "--- FAIL: TestTotal (0.00s)",
        "  ✕ adds up (3 ms)",
        "TypeError: x is not a function",
        "cart.ts - error TS2322: no",
        "not ok 3 - adds up",
    ] {
        let output = format!("first\n{failing}\n{}0 errors so far\nlast\n", "noise\n".repeat(40));
        let scratch = Scratch::new().with("out", output);
        let mut screen = after(&scratch, vec![run("cat out; false")]);
        screen.shows(failing).shows("… 40 more lines").shows("last").lacks("first");
        assert_eq!(Some(cell_of(&screen, failing.trim()).fg), Theme::dark().error.fg);
        screen.click("Run cat").shows("first");
    }
}

#[test]
fn a_place_opens_the_viewer_at_its_line() {
    let scratch = Scratch::new().with("src/deep/café.py", numbered_lines(300));
    let said = "See `src/deep/café.py:120`, café.py:150:7 and nowhere.py:3.\n\n\
                File \"src/deep/café.py\", line 200\n\nAt http://example.com:8080 too.";
    let mut screen = Screen::new(Driver::new(&scratch, vec![Turn::text(said)]), 130, 50);
    screen.keys("go\n").settle();
    let is_underlined =
        |screen: &Screen, text| cell_of(screen, text).modifier.contains(Modifier::UNDERLINED);
    assert!(is_underlined(&screen, "café.py:150") && !is_underlined(&screen, "See"));
    screen.click("py:120").shows("120▸ line 120");
    screen.click("py:150").shows("150▸ line 150");
    screen.click("line 200").shows("200▸ line 200").keys("q\x1b");
    screen.click("nowhere.py").shows("There is no file nowhere.py");
    screen.click("example.com").lacks("There is no file");
    screen.press_with(Modifiers::ALT, KeyCode::Up).keys("g").keys("jj\n").shows("120▸ line 120");
}

#[test]
fn a_line_of_a_diff_opens_the_viewer_there() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(200));
    let mut screen = after(&scratch, vec![edit("a.txt", "line 100\n", "the new one\n")]);
    screen.click("the new one").shows("100▸ the new one");
}

#[test]
fn a_turn_ends_with_its_files_tokens_and_check() {
    let scratch = Scratch::new();
    let turns = vec![
        write("a", "1").with_usage(1000, 100),
        run("echo 2 > b; echo 3 > temp").with_usage(1000, 100),
        run("rm temp").with_usage(1000, 100),
        Turn::text("Done.").with_usage(1000, 100),
        Turn::text("Hello.").with_usage(500, 10),
    ];
    let driver = Driver::with(&scratch, turns, |setup| {
        setup.approval = belay::protocol::Approval::Yolo;
        setup.check.command = belay::agent::CheckCommand::Line("true".into());
    });
    let mut screen = Screen::new(driver, 100, 50);
    screen.keys("go\n").settle().shows(" s · 2 files changed · 4.4k tokens · check passed");
    screen.keys("hi\n").settle().shows(" s · 510 tokens");
    screen.keys("!true\n").settle();
    assert_eq!(screen.text().matches(" tokens").count(), 2);
    resumed(&scratch, screen).shows(" s · 510 tokens");
}

#[test]
fn the_activity_stands_right_under_the_last_row() {
    let scratch = Scratch::new();
    let mut screen =
        Screen::new(Driver::new(&scratch, vec![Turn::text("x").stall_after(0)]), 200, 50);
    screen.keys("go\n").wait_for("Waiting for the model");
    assert_eq!(screen.place_of("Waiting for").1, screen.place_of("› go").1 + 2);
}

#[test]
fn the_files_pane_follows_the_file_in_hand_unless_the_user_is_in_it() {
    let scratch = Scratch::new().with("a/b/one.rs", "").with("c/two.rs", "").with("d/three.rs", "");
    let ok = || Turn::text("ok");
    let turns =
        vec![read("a/b/one.rs"), ok(), write("c/new.rs", "x"), ok(), read("d/three.rs"), ok()];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 130, 36);
    screen.keys("1\n").settle().shows("▾ b").shows("  one.rs");
    screen.keys("2\n").settle().shows("▸ a").shows("  two.rs").shows("  new.rs");
    screen.keys("3\n").alt('1').settle().shows("  two.rs").shows("▸ d");
}

#[test]
fn subagents_show_their_steps_and_tokens_and_can_be_opened_afterwards() {
    let scratch = Scratch::new().with("plum.txt", "purple\n").with("pear.txt", "green\n");
    // The subagents answer only once the test has seen them at work.
    let seen = Arc::new(Barrier::new(3));
    let gate = seen.clone();
    let subagent = Turn::from_fn(move |request| {
        let messages = request["messages"].to_string();
        let fruit = if messages.contains("plum?") { "plum" } else { "pear" };
        if !messages.contains("read_file") {
            return read(&format!("{fruit}.txt")).with_usage(2000, 100);
        }
        gate.wait();
        Turn::text(format!("Found the {fruit}.")).with_usage(3000, 100)
    });
    let two = Turn::call("delegate", json!({ "task": "plum?" }))
        .and_call("delegate", json!({ "task": "pear?" }));
    let turns = [vec![two], vec![subagent; 4], vec![Turn::text("Done.")]].concat();
    let mut screen = Screen::new(Driver::new(&scratch, turns), 100, 50);
    screen.keys("go\n").wait_for("│ ✓ Read plum.txt").wait_for("│ ✓ Read pear.txt");
    assert_eq!(screen.text().matches("1 step · 2.1k tokens").count(), 2);
    assert_eq!(screen.place_of("Read plum").1, screen.place_of("Look into: plum").1 + 1);
    screen.shows("Waiting for subagents");
    seen.wait();
    screen.settle().lacks("Read plum.txt");

    let mut screen = resumed(&scratch, screen);
    screen
        .shows("1 step · 5.2k tokens")
        .click("Look into: plum")
        .shows("Found the plum.")
        .lacks("Read pear");
    screen.lacks("purple").click("Read plum.txt").shows("purple");
}

#[test]
fn a_command_of_the_user_runs_in_mid_turn_and_the_reply_goes_on_above_it() {
    let scratch = Scratch::new();
    let turns = vec![run("touch a").with_text("First this."), Turn::text("Done.")];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 100, 50);
    screen.keys("go\n").settle().keys("!echo $((6*7))\n").wait_for("│ 42");
    screen.keys("!until [ -e a ] && [ -e b ]; do sleep 0.05; done\n").wait_for("! until");
    screen.keys("\t").wait(2000).answer('a').settle();
    assert!(screen.driver.last_request().contains("The user ran `echo $((6*7))`:\\n42"));
    // The turn is over, and what still runs has not been lost.
    screen.wait_for("in the background").wait_for("Processes 1");
}

#[test]
fn a_plan_a_summary_and_a_preview_are_rendered() {
    let scratch = Scratch::new().with("a.txt", "1\n");
    let items = json!([{ "text": "Fix **the** `total`", "status": "in_progress" }]);
    let turns = vec![
        Turn::call("update_todo", json!({ "items": items })),
        edit("a.txt", "1", "2"),
        Turn::text("Done."),
        Turn::text("## Goal\n\nKeep **the** `sum` right."),
    ];
    let driver = Driver::with(&scratch, turns, |setup| setup.mode = belay::protocol::Mode::Plan);
    let mut screen = Screen::new(driver, 130, 50);
    screen
        .keys("go\n")
        .settle()
        .shows("1. Fix the total")
        .answer('a')
        .settle()
        .answer('a')
        .settle();
    screen.shows("○ Fix the total").keys("/compact\n").settle().shows("Keep the sum right.");
    screen.keys("/summary\n").settle().shows("The summary").lacks("**").lacks("##");
    screen.answer('r').until(|event| matches!(event, Event::Done(_)));

    let mut other = Screen::new(Driver::new(&scratch, vec![]), 130, 50);
    other.keys("/resume\n").shows("Done.").shows("Changed a.txt").lacks("{");
}

#[test]
fn a_diff_below_a_private_key_has_none_of_it_and_the_true_line_numbers() {
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".repeat(6);
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
    let scratch = Scratch::new().with("k.txt", key + "after = 1\n");
    let mut screen = after(&scratch, vec![edit("k.txt", "after = 1", "after = 2")]);
    screen.shows("9 + after = 2").lacks("MIIEvQ");
}
