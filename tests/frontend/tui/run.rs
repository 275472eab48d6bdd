//! `/run`: the director in the workspace.

use belay::protocol::{Approval, Event, Mode};

use crate::agent::external::claude;
use crate::support::call::write;
use crate::support::{Driver, Scratch, Screen, Turn, assert_has, assert_lacks};

#[test]
fn the_plan_pane_names_the_agent_of_each_step() {
    let scratch = Scratch::new();
    let stub = claude().runs("touch one").ends("One.").turn().retries(429);
    scratch.configure(stub.install(&scratch, "claude-code") + "priority = 99");
    let turns = vec![Turn::text("1. Make one\n2. Make two"), write("two", "2"), Turn::text("Two.")];
    let mut screen = Screen::new(Driver::yolo(&scratch, turns), 130, 36);
    screen.keys("/run Make both\n").settle();
    screen.shows("Plan 2/2").shows("✓ Make one (claude-code)").shows("✓ Make two (belay)");
    assert!(scratch.has("one") && scratch.has("two"));
}

#[test]
fn the_plan_can_be_edited_while_other_ops_come_and_go() {
    let scratch = Scratch::new().with("notes", "text\n");
    let turns = vec![Turn::text("1. Paint it red\n2. Sell it"), Turn::text("Painted.")];
    let driver = Driver::with(&scratch, turns, |setup| {
        (setup.mode, setup.approval) = (Mode::Plan, Approval::Yolo)
    });
    let mut screen = Screen::new(driver, 130, 36);
    screen.editor = |_| "Paint it blue\n".to_owned();
    screen.keys("/run Paint and sell\n").settle().shows("Paint it red");
    // Opening a file sends `Op::View`, which must not count as an answer.
    screen.click("Files").click("notes").until(|event| matches!(event, Event::Ack { .. }));
    screen
        .click("Follow this plan?")
        .answer('e')
        .answer('a')
        .settle()
        .shows("✓ Paint it blue (belay)");
    let request = screen.driver.server.requests().pop().unwrap();
    let last = request["messages"].as_array().unwrap().last().unwrap().to_string();
    assert_has(&last, "Paint it blue");
    assert_lacks(&last, "Sell it");
}
