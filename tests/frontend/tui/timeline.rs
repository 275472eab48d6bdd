//! The timeline: rewinding, going through the steps, and bisecting. Blame in the viewer leads there too.

use belay::agent::CheckCommand;
use belay::protocol::{Approval, Event, Op};

use crate::support::call::{edit, run, write};
use crate::support::{Driver, Scratch, Screen, Turn, assert_has};

fn after(scratch: &Scratch, turns: Vec<(&str, Turn)>) -> Screen {
    let mut screen = Screen::new(Driver::yolo(scratch, vec![]), 130, 36);
    for (prompt, call) in turns {
        take_turn(&mut screen, prompt, call);
    }
    screen
}

fn take_turn(screen: &mut Screen, prompt: &str, call: Turn) {
    screen.driver.server.push(call);
    screen.driver.server.push(Turn::text("ok"));
    screen.control('u').keys(prompt).keys("\n").settle();
}

#[test]
fn rewinding_offers_the_prompt_again_and_leaves_a_branch_to_go_back_to() {
    let scratch = Scratch::new().with("a.txt", "one\n");
    let mut screen = after(
        &scratch,
        vec![("Count on", edit("a.txt", "one", "two")), ("Try a file", write("b.txt", "b\n"))],
    );
    screen.keys("\x1b\x1b\n").settle().shows("│ › Try a file");
    assert!(!scratch.has("b.txt"));
    take_turn(&mut screen, "Try a command", run("echo three >> a.txt"));

    screen.keys("\x1b\x1bk").snapshot("timeline").keys("\n").settle();
    assert_eq!((scratch.read("a.txt").as_str(), scratch.has("b.txt")), ("two\n", true));
    screen
        .keys("/rewind\nu")
        .shows("before the last rewind")
        .keys("\n")
        .settle()
        .shows("Try a command");
    assert_eq!((scratch.read("a.txt").as_str(), scratch.has("b.txt")), ("two\nthree\n", false));
}

#[test]
fn files_can_be_unticked_and_an_overlap_is_the_users_choice() {
    let scratch = Scratch::new().with("a", "old\n").with("b", "old\n").with("c", "old\n");
    let mut screen = after(&scratch, vec![("go", run("for f in a b c; do echo agent > $f; done"))]);
    scratch.write("b", "user\n");
    scratch.write("c", "user\n");
    screen
        .keys("/rewind\n j")
        .shows("[ ] M a")
        .shows("[ ] ! M b")
        .shows("a later edit overlaps")
        .keys(" \n")
        .settle();
    assert_eq!(["a", "b", "c"].map(|path| scratch.read(path)), ["agent\n", "old\n", "user\n"]);

    screen.shows("Left c as it is").control('u').keys("/rewind\nu\n").settle();
    assert_eq!(scratch.read("b"), "user\n");
}

#[test]
fn files_or_chat_can_go_alone() {
    let scratch = Scratch::new();
    let mut screen = after(&scratch, vec![("Make it", write("a", "x"))]);
    screen.keys("/rewind\nt").shows("[files]").keys("\n").settle().shows("Write a");
    assert!(!scratch.has("a"));
    take_turn(&mut screen, "Again", write("b", "x"));
    screen.keys("/rewind\ntt").shows("No file would change").keys("\n").settle().lacks("Write b");
    assert!(scratch.has("b"));
}

#[test]
fn nothing_is_rewound_if_files_changed_after_the_preview() {
    let scratch = Scratch::new();
    let mut screen = after(&scratch, vec![("go", write("a", "agent\n"))]);
    scratch.write("a", "mine\n");
    screen.keys("/rewind\n ");
    scratch.write("a", "more of mine\n");
    screen.keys("\n").settle().shows("changed since the preview");
    assert_eq!(scratch.read("a"), "more of mine\n");
}

const CART: &str =
    "def total(items):\n    return sum(items)\n\n\ndef label(n):\n    return str(n)\n";
const CHECK: &str = "grep -q 'sum(items)' cart.py || { echo 'expected 6, got 5'; false; }";

/// Two turns, of which the second breaks the check in its second step, with the user's edit between.
fn shop() -> (Scratch, Screen) {
    let scratch = Scratch::new().with("cart.py", CART).with("README.md", "A shop\n");
    let driver = Driver::with(&scratch, vec![], |setup| {
        (setup.approval, setup.check.attempts) = (Approval::Yolo, 1);
        setup.check.command = CheckCommand::Line(CHECK.to_owned());
    });
    let mut screen = Screen::new(driver, 130, 36);
    screen.driver.server.push(edit("cart.py", "str(n)", "f\"{n} EUR\""));
    take_turn(&mut screen, "Show the currency", write("money.py", "EUR = 1\n"));
    scratch.write("README.md", "A shop for plums\n");
    screen.driver.server.push(write("discounts.py", "RATE = 1\n"));
    screen.driver.server.push(edit("cart.py", "sum(items)", "sum(items, -1)"));
    take_turn(&mut screen, "Add discounts", edit("cart.py", "def label", "def price"));
    (scratch, screen)
}

#[test]
fn a_turn_opens_into_its_steps_and_any_of_them_can_be_gone_to() {
    let (scratch, mut screen) = shop();
    screen.keys("/rewind\nlkljjjjjj").shows("Your own edits").shows("8.2 · Edit cart.py");
    screen.snapshot("timeline_steps");
    screen
        .keys("\n")
        .shows("Go to just after “Edit cart.py”")
        .keys("\x1b")
        .lacks("Go to")
        .keys("k\n\n")
        .settle();
    assert_eq!(
        (scratch.has("discounts.py"), scratch.read("cart.py").contains("-1")),
        (true, false)
    );
    screen.shows("Write discounts.py").lacks("items, -1");
    assert_eq!(scratch.read("README.md"), "A shop for plums\n");
}

#[test]
fn one_key_takes_a_step_back_and_brings_it_back() {
    let (scratch, mut screen) = shop();
    screen
        .keys("/rewind\nljjx")
        .shows("Take back only step")
        .snapshot("timeline_take_back")
        .keys("\n")
        .settle();
    screen.shows("Took back step").shows("Add discounts");
    assert_has(&scratch.read("cart.py"), "sum(items)\n\n\ndef price");
    screen
        .keys("/rewind\nl")
        .shows("taken back")
        .keys("jjx")
        .shows("Bring back step")
        .keys("\n")
        .settle();
    assert_has(&scratch.read("cart.py"), "items, -1");
}

#[test]
fn the_same_key_brings_a_turn_over_from_an_abandoned_branch() {
    let scratch = Scratch::new();
    let mut screen =
        after(&scratch, vec![("Make a", write("a", "a\n")), ("Make b", write("b", "b\n"))]);
    screen.keys("/rewind\n\n").settle();
    take_turn(&mut screen, "Make c", write("c", "c\n"));
    screen.keys("/rewind\nkkx").shows("Bring back the turn “Make b”").keys("\n").settle();
    assert_eq!(["a", "b", "c"].map(|name| scratch.has(name)), [true; 3]);
    screen.keys("/rewind\n").shows("in effect");
}

#[test]
fn two_points_are_compared_and_a_file_is_shown_as_it_was() {
    let (_scratch, mut screen) = shop();
    screen
        .keys("/rewind\nkljmG")
        .shows("to now")
        .shows("README.md")
        .shows("money.py")
        .snapshot("timeline_compare");
    screen.keys("\x1bgf").shows("as it was before prompt").shows("return str(n)").lacks("EUR\"");
    screen.snapshot("timeline_file").keys("\tj").shows("the file was not there");
}

#[test]
fn checkpoints_are_named_and_searched() {
    let (scratch, mut screen) = shop();
    screen.keys("/rewind\nn12\n").until(|event| matches!(event, Event::Ack { result: Err(_), .. }));
    screen.shows("means something else").keys("ngreen\n").wait_for("«green» Add");
    screen
        .keys("/money")
        .shows("Write money.py")
        .lacks("Add discounts")
        .snapshot("timeline_search");
    screen
        .keys("\x1b/nothing")
        .shows("No prompt or path matches")
        .keys("\x1b")
        .shows("Add discounts");
    screen.keys("\x1b/rewind green\n").shows("Go to before “Add discounts”").keys("\n").settle();
    assert!(!scratch.has("discounts.py"));
}

#[test]
fn a_bisection_shows_its_progress_and_hands_its_step_to_the_agent() {
    let (_scratch, mut screen) = shop();
    screen.shows("Find the step that broke it").keys("/bisect\n");
    screen.until(|event| matches!(event, Event::Bisection(it) if it.trials.len() == 4));
    screen.shows("running").shows("fails").snapshot("bisect_running").settle();
    screen.shows("It first fails after step").shows("expected 6, got 5").snapshot("bisect_found");
    screen.keys("x").shows("Take back only step").keys("\x1b");

    screen.driver.server.push(edit("cart.py", "items, -1", "items"));
    screen.driver.server.push(Turn::text("Mended."));
    screen.keys("a").settle().shows("Mended.");
    assert_eq!(screen.sent.last(), Some(&Op::FixCulprit));
    ["+    return sum(items, -1)", "expected 6"]
        .iter()
        .for_each(|it| assert_has(&screen.driver.last_request(), it));
}

#[test]
fn the_viewer_shows_who_wrote_each_line_and_goes_to_that_step() {
    let (_scratch, mut screen) = shop();
    screen.control('t').keys("cart.py\n").keys("b").shows("No agent wrote this line").keys("j");
    screen.shows("“Add discounts”").shows("Show the currency").snapshot("blame");
    // The step's call comes to the top of the chat, and has its cursor.
    screen
        .resize(130, 24)
        .keys("G")
        .lacks("Edit cart.py   ")
        .keys("o")
        .shows("▸✓ Edit cart.py")
        .shows("return str(n)");
}
