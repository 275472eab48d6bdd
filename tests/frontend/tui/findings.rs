//! `/review` in the workspace: findings as comments on the lines in the changes modal.

use belay::protocol::{Event, Op};
use serde_json::json;

use crate::support::{Driver, Scratch, Screen, Turn, assert_has, assert_lacks, numbered_lines};

fn project() -> Scratch {
    let scratch = Scratch::new().with("a.txt", numbered_lines(30)).with("caller.txt", "calls a\n");
    scratch.committed().with("a.txt", numbered_lines(30).replace("line 2\n", "two\n"))
}

/// Findings on a changed line, on an unchanged one, in an unchanged file, and on no line.
fn reviewed(scratch: &Scratch) -> Screen {
    let finding =
        |file, line, text| json!({ "file": file, "line": line, "priority": "high", "text": text });
    let findings = json!({ "findings": [
        finding("a.txt", 2, "Digits everywhere else."),
        finding("a.txt", 25, "This counts on the digit."),
        finding("caller.txt", 1, "So does this."),
        finding("a.txt", 31, "Past the end."),
    ]});
    let turns = vec![Turn::text(findings.to_string()), Turn::text("Fixed.")];
    let mut screen = Screen::new(Driver::new(scratch, turns), 130, 36);
    screen.keys("/review\n").shows("reviewing…").settle();
    screen
}

#[test]
fn findings_land_on_their_lines_and_those_that_are_not_dismissed_are_sent() {
    let scratch = project();
    let mut screen = reviewed(&scratch);
    screen.shows("3 findings · 1 dropped").shows("high: Digits everywhere else.");
    screen.keys("m").snapshot("findings").keys("x").shows("So does this.").shows("calls a");
    screen.keys("cAnd rename it\nS").settle();
    let request = screen.driver.last_request();
    assert_has(&request, r"caller.txt:1\n> calls a\nAnd rename it");
    assert_has(&request, r"a.txt:2\n> two\nDigits everywhere else.");
    assert_lacks(&request, "counts on the digit");
    assert_lacks(&request, "Past the end");
    screen.keys("/diff HEAD\n").lacks("●1").lacks("caller.txt");
}

#[test]
fn findings_outlast_the_modal_and_follow_their_lines() {
    let scratch = project();
    let mut screen = reviewed(&scratch);
    screen.keys("\x1b").shows("Review of the uncommitted changes").shows("a.txt:25");
    assert_eq!(screen.driver.connect().state.status.findings.items.len(), 3);

    scratch
        .write("a.txt", format!("first\n{}", scratch.read("a.txt").replace("line 25", "mended")));
    screen.keys("/diff\n").shows("▶ 3 + two").keys("m").shows("The line has changed since");
    screen.keys("X").until(|event| matches!(event, Event::FindingsDismissed(_)));
    assert_eq!(screen.driver.connect().state.status.findings.items, []);
}

#[test]
fn a_review_can_be_stopped() {
    let scratch = project();
    let turns = vec![Turn::text("one two three").stall_after(1)];
    let mut screen = Screen::new(Driver::new(&scratch, turns), 130, 36);
    screen.keys("/diff HEAD\nR").until(|event| matches!(event, Event::ToolCall { .. }));
    screen.shows("stop the review").control('c').settle().lacks("reviewing…");
    assert_eq!(screen.sent.last(), Some(&Op::Cancel));
    screen.keys("\x1b").shows("Stopped.").lacks("No findings");
}
