//! The changes modal: choosing which changes to show, dropping hunks and commenting on lines.

use termina::event::KeyCode;

use crate::support::call::{edit, write};
use crate::support::{Driver, Scratch, Screen, Turn, assert_has, numbered_lines};

/// Two turns: the first edits `a.txt` in two places, the second creates `b.txt`.
fn after_two_turns(scratch: &Scratch) -> Screen {
    let turns = vec![
        edit("a.txt", "line 2\n", "line two\n"),
        edit("a.txt", "line 18", "line eighteen"),
        Turn::text("ok"),
        write("b.txt", "new\n"),
        Turn::text("ok"),
        Turn::text("ok"),
    ];
    let mut screen = Screen::new(Driver::yolo(scratch, turns), 130, 36);
    screen.keys("first\n").settle().keys("second\n").settle();
    screen
}

#[test]
fn shows_the_turn_the_conversation_or_all_against_head() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20)).with(".env", "1").committed();
    let mut screen = after_two_turns(&scratch);
    scratch.write("mine.txt", "x\n");
    scratch.write(".env", "2");
    screen
        .keys("/diff\n")
        .snapshot("changes")
        .keys("v")
        .snapshot("changes_split")
        .lacks("mine.txt");
    screen.keys("t").shows("[against HEAD]").shows("mine.txt").lacks(".env");
    screen.keys("t").shows("[this turn]").shows("b.txt").lacks("a.txt");
}

#[test]
fn a_dropped_hunk_spares_the_users_edits_and_can_be_put_back() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20));
    let mut screen = after_two_turns(&scratch);
    scratch.write("a.txt", scratch.read("a.txt").replace("line 10", "mine"));
    let whole = scratch.read("a.txt");
    screen.keys("/diff\n").lacks("mine").keys("nd").settle().lacks("eighteen");
    assert_eq!(scratch.read("a.txt"), whole.replace("eighteen", "18"));
    screen.press(KeyCode::Right).keys("d").settle();
    assert!(!scratch.has("b.txt"));

    screen.keys("u").settle().keys("u").settle();
    assert_eq!([scratch.read("a.txt"), scratch.read("b.txt")], [whole, "new\n".into()]);
}

#[test]
fn comments_go_as_one_message_and_are_not_lost_by_one_esc() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20));
    let mut screen = after_two_turns(&scratch);
    screen.keys("/diff\njjjcUse digits\n").press(KeyCode::Right).keys("cToo short\n");
    screen.keys("\x1b").shows("not sent yet").keys("S").settle();
    assert_has(
        &screen.driver.last_request(),
        r"a.txt:2\n> line two\nUse digits\n\nb.txt:1\n> new\nToo short",
    );
}

#[test]
fn an_overlap_is_marked_and_leaves_the_users_other_work_out_of_it() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20));
    let mut screen = after_two_turns(&scratch);
    let mine = scratch.read("a.txt").replace("two", "tweaked").replace("line 10", "unrelated");
    scratch.write("a.txt", &mine);
    screen
        .keys("/diff\n")
        .shows("a later edit overlaps")
        .lacks("unrelated")
        .keys("d")
        .shows("again to drop");
    assert_eq!(scratch.read("a.txt"), mine);
}

#[test]
fn a_drop_is_the_users_edit_so_no_rewind_of_a_turn_brings_it_back() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(20));
    after_two_turns(&scratch).keys("/diff\nd").settle();
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("a.txt"), numbered_lines(20).replace("18", "eighteen"));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("a.txt"), numbered_lines(20));
}

#[test]
fn the_filters_of_an_untrusted_repository_do_not_run() {
    let scratch = Scratch::new().with("a.txt", "apple\n").committed();
    scratch.write(".git/info/attributes", "*.txt filter=own\n");
    for filter in ["filter.own.clean", "filter.own.smudge"] {
        scratch.git(&["config", filter, "touch ../ran; cat"]);
    }
    // With its size unchanged, git must look at its content.
    scratch.write("a.txt", "mango\n");
    let mut screen = Screen::new(Driver::new(&scratch, vec![]), 130, 36);
    screen.wait(500).keys("/diff\nt").shows("a.txt").shows("only in a trusted project");
    assert!(!scratch.root.join("ran").exists());
    scratch.git(&["status"]);
    assert!(scratch.root.join("ran").exists(), "git itself runs the filter");
}
