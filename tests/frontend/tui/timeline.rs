//! Previewing and performing a rewind from the timeline.

use crate::support::call::{edit, run, write};
use crate::support::{Driver, Scratch, Screen, Turn};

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
