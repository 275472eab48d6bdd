//! The flags and commands that users bring from other agents, on the real binary.

use crate::support::call::write;
use crate::support::{Pty, Scratch, Server, Turn, assert_has, assert_lacks};

#[test]
fn continue_goes_on_with_the_latest_conversation_without_asking() {
    let scratch = Scratch::new();
    let server = Server::start(["One.", "Two.", "Three.", "Four.", "Five."].map(Turn::text).into());
    assert_has(&scratch.run_on(&server, &["agent", "-c", "go"]).exits(1).stderr, "no conversation");
    scratch.run_on(&server, &["agent", "elderberry"]).exits(0);
    scratch.run_on(&server, &["agent", "newer"]).exits(0);
    scratch.run_on(&server, &["agent", "--continue", "third"]).exits(0);
    scratch.run_on(&server, &["-c", "chat", "fourth"]).exits(0);
    Pty::start(scratch.belay_on(&server, &["-c", "fifth"]), 100, 40).wait_for("Five.");
    let request = server.requests()[4]["messages"].to_string();
    ["newer", "third", "fourth", "fifth"].into_iter().for_each(|it| assert_has(&request, it));
    assert_lacks(&request, "elderberry");
    Pty::start(scratch.belay_on(&server, &["-c"]), 100, 40).wait_for("Five.");
    scratch.run(&["-c", "--resume", "x"]).exits(2);
    scratch.run(&["agent", "-c", "--worktree", "go"]).exits(2);
}

#[test]
fn clear_puts_a_new_conversation_in_the_place_of_the_last_which_stays_stored() {
    let scratch = Scratch::new();
    let server = Server::start(vec![Turn::text("Heard."), Turn::text("Fresh.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &[]), 100, 30);
    pty.wait_for("Describe a task")
        .say("the old topic")
        .wait_for("Heard.")
        .wait_for("Describe a task");
    pty.say("/clear").wait_for("Say what you want done").say("another").wait_for("Fresh.");
    assert_lacks(&pty.screen().contents(), "the old topic");
    assert_lacks(&server.requests()[1].to_string(), "the old topic");
    assert_has(&scratch.run(&["conversations", "list"]).stdout, "the old topic");
}

#[test]
fn init_works_as_the_task_of_a_headless_run() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("AGENTS.md", "Notes\n"), Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "/init", "--yes"]).exits(0);
    assert_has(&server.requests()[0].to_string(), "Draft the AGENTS.md");
}

#[test]
fn help_fits_one_screen_and_a_commands_help_has_the_rest() {
    let scratch = Scratch::new();
    for ask in ["--help", "-h", "help"] {
        let help = scratch.run(&[ask]).exits(0).stdout;
        assert!(
            help.lines().count() < 24 && help.lines().all(|it| it.chars().count() <= 80),
            "{help}"
        );
        assert_has(&help, "belay agent --help");
    }
    assert_has(&scratch.run(&["agent", "--help"]).exits(0).stdout, "--max-cost");
    assert_has(&scratch.run(&["help", "review"]).exits(0).stdout, "--base");
}
