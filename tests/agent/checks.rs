//! `--verify`.

use belay::agent::CheckCommand;
use belay::protocol::{Answer, Check, DoneReason, Event};

use crate::support::call::write;
use crate::support::{Driver, Scratch, Server, Turn, assert_has};

#[test]
fn a_failure_goes_back_to_the_model_and_each_run_passes_the_gate() {
    let scratch = Scratch::new();
    let turns = vec![Turn::text("Done."), write("needed", "x"), Turn::text("Now done.")];
    let mut driver = Driver::with(&scratch, turns, |s| {
        s.check.command = CheckCommand::Line("cat needed".into())
    });
    driver.prompt("go");
    let titles = [(); 3].map(|()| driver.answer(Answer::ACCEPT).title);
    assert_eq!(titles, ["Run the check", "Write needed", "Run the check"]);
    assert_eq!(driver.finish().reason, DoneReason::Finished);
    assert_has(&driver.last_request(), "No such file");
    let states =
        driver.events.iter().filter_map(|e| if let Event::Check(c) = e { Some(*c) } else { None });
    let failed = Check::Failed { attempt: 1, of: 3 };
    assert_eq!(states.collect::<Vec<_>>(), [Check::Running, failed, Check::Running, Check::Passed]);
}

#[test]
fn a_check_that_still_fails_after_its_attempts_exits_with_four() {
    let scratch = Scratch::new();
    scratch.configure("verify = 'echo ran >> log; false'\nverify_attempts = 5");
    let server = Server::start(vec![Turn::text("Done."), Turn::text("Really.")]);
    scratch.run_on(&server, &["agent", "go", "--yes", "--verify-attempts", "2"]).exits(4);
    assert_eq!(scratch.read("log"), "ran\nran\n");
}

#[test]
fn a_check_that_may_not_run_is_never_taken_for_passed() {
    let scratch = Scratch::new();
    scratch.configure("[rules]\ndeny = ['mkdir']");
    for (check, code) in [("touch m", 5), ("mkdir m", 4)] {
        let server = Server::start(vec![Turn::text("Done.")]);
        scratch.run_on(&server, &["agent", "go", "--verify", check]).exits(code);
        assert!(!scratch.has("m"));
    }
}

#[test]
fn a_check_that_the_user_rejects_has_not_passed() {
    let scratch = Scratch::new();
    let turns = vec![Turn::text("Done.")];
    let mut driver =
        Driver::with(&scratch, turns, |s| s.check.command = CheckCommand::Line("true".into()));
    driver.prompt("go");
    driver.answer(Answer::Reject { reason: None });
    assert_eq!(driver.finish().reason, DoneReason::CheckFailed);
}
