//! Several conversations in one window, each in a real host.

use super::{UNTIL_GO, assert_nothing_is_left, attach, detach, open, wait_for_states};
use crate::support::call::{run, write};
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

const NEXT_TAB: &str = "\x1bn";
const LIVE_LIST: &str = "\x0e";

#[test]
fn a_new_tab_opens_in_mid_turn_and_each_keeps_its_draft_and_model() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![run(UNTIL_GO), Turn::text("B is done."), Turn::text("A is done.")]);
    let mut pty = open(&scratch, &server, &["task A", "--yes"]);
    pty.wait_for("to background").say("/model second").wait_for("· second");
    pty.send("\x1bt")
        .wait_for("[○ New conversation]")
        .say("!echo only-in-B")
        .wait_for("✓ ! echo")
        .wait_for("never asks · second");
    pty.say("/model third")
        .wait_for("· third")
        .say("task B")
        .wait_for("B is done.")
        .send("draft B");
    pty.wait_for("› draft B")
        .send(NEXT_TAB)
        .wait_for("· second")
        .send("draft A")
        .wait_for("› draft A");
    assert_lacks(&pty.screen().contents(), "draft B");
    wait_for_states(&scratch, &["working", "idle"]);
    pty.send(NEXT_TAB).wait_for("› draft B");
    scratch.write("go", "");
    pty.wait_for("✓ task A").hang_up();

    let requests = server.requests();
    assert_eq!([&requests[1]["model"], &requests[2]["model"]], ["third", "second"]);
    assert!(
        !requests[1].to_string().contains("task A")
            && !requests[2].to_string().contains("only-in-B")
    );
    assert_nothing_is_left(&scratch);
    let mut pty = open(&scratch, &server, &["--resume", "latest"]);
    pty.wait_for("A is done.")
        .wait_for("› draft A")
        .send("\x15")
        .say("/resume")
        .wait_for("task B")
        .send("\r");
    pty.wait_for("› draft B").wait_for("· third").send("\x15").say("/close").wait_for("A is done.");
    wait_for_states(&scratch, &["idle"]);
}

#[test]
fn a_fork_goes_on_from_mid_turn_and_leaves_the_original_alone() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![write("a", "x\n"), Turn::text("The fork speaks."), Turn::text("Over.")]);
    let mut pty = open(&scratch, &server, &[]);
    pty.say("/fork").wait_for("nothing to fork").say("the task").wait_for("r reject");
    pty.send("/fork").wait_for("› /fork").send("\r").wait_for("left to the original");
    pty.say("/rename Plan B").wait_for("Plan B]").say("with plums").wait_for("The fork speaks.");
    assert_has(&server.requests()[1].to_string(), "the task");
    assert_eq!(wait_for_states(&scratch, &["waiting", "idle"])[1]["title"], "Plan B");
    pty.send(NEXT_TAB)
        .wait_for("tab go to the review")
        .send("\t")
        .answer("+ x", "a")
        .wait_for("Over.");
    assert_lacks(&server.requests()[2].to_string(), "with plums");
    assert!(scratch.has("a") && server.rejections().is_empty());
}

#[test]
fn a_side_question_is_answered_in_mid_turn_and_never_reaches_the_agent() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![run(UNTIL_GO), Turn::text("It waits for a file."), Turn::text("Over.")]);
    let mut pty = open(&scratch, &server, &["the task", "--yes", "--max-turns", "2"]);
    pty.wait_for("to background").say("/btw why so slow?").wait_for("It waits for a file.");
    scratch.write("go", "");
    pty.wait_for("Over.");
    let [aside, next] = [1, 2].map(|index| server.requests()[index].to_string());
    assert!(aside.contains("why so slow?") && aside.contains("until test -e go"));
    assert!(!next.contains("so slow") && !next.contains("waits for a file"));
}

#[test]
fn a_review_in_another_project_is_read_and_answered_from_the_list() {
    let (scratch, idle) = (Scratch::new(), Server::start(vec![]));
    let other = scratch.root.join("other");
    std::fs::create_dir(&other).unwrap();
    let mut pty = open(&scratch, &idle, &[]);
    pty.wait_for("· m").send("\x1b[O");
    let server = Server::start(vec![write("far", "from afar\n"), Turn::text("Far work is done.")]);
    let id = detach(&scratch, &server, &["far task", "-C", other.to_str().unwrap()]);
    pty.wait_for("1 waiting");
    eventually("the title and the notification", || {
        let raw = pty.raw();
        raw.contains("]2;(1 waiting) idle") && raw.contains("]9;Belay is waiting for you: far task")
    });

    pty.send(LIVE_LIST)
        .wait_for("! waiting far task")
        .wait_for("+ from afar")
        .wait_for("tab answer here");
    pty.send("\t").answer("+ from afar", "a").wait_for("Far work is done.");
    assert_eq!(std::fs::read_to_string(other.join("far")).unwrap(), "from afar\n");
    assert_eq!(scratch.run(&["wait", &id]).exits(0).stdout, "Far work is done.\n");
    pty.send("\r").wait_for("belay  other");
}

#[test]
fn a_bare_attach_brings_back_every_tab_with_the_one_that_waits_in_front() {
    let scratch = Scratch::new();
    let (works, asks) = (
        Server::start(vec![Turn::text("Hm ").stall_after(1)]),
        Server::start(vec![write("a", "x\n")]),
    );
    detach(&scratch, &asks, &["asks"]);
    detach(&scratch, &works, &["works"]);
    wait_for_states(&scratch, &["waiting", "working"]);
    attach(&scratch, &[]).wait_for("[! asks]").wait_for("◐ works").wait_for("+ x");
}

#[test]
fn a_tab_opened_after_attaching_has_the_flags_of_its_conversation() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![run(UNTIL_GO), Turn::text("Over.")]));
    detach(&scratch, &server, &["first", "--yes", "--no-web"]);
    attach(&scratch, &[])
        .wait_for("to background")
        .say("/new")
        .wait_for("New conversation")
        .say("second")
        .wait_for("Over.");
    assert_lacks(&server.requests()[1]["tools"].to_string(), "fetch");
}

#[test]
fn plain_mode_goes_to_another_conversation_and_back() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![run(UNTIL_GO), Turn::text("B is done."), Turn::text("A is done.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["task A", "--yes", "--plain"]), 120, 90);
    pty.wait_for("Running:")
        .send("/new\r")
        .wait_for("Its work goes on")
        .send("task B\r")
        .wait_for("B is done.");
    let id = wait_for_states(&scratch, &["working", "idle"])[0]["id"].as_str().unwrap().to_owned();
    pty.send("/ps\r")
        .wait_for(&format!("{id}: working, task A"))
        .send(&format!("/resume {id}\r"))
        .wait_for("Working.");
    scratch.write("go", "");
    pty.wait_for("Belay: A is done.");
}

#[test]
fn a_model_that_the_user_picked_stays_their_pick_in_a_new_tab() {
    let (scratch, cloud) = (Scratch::new(), Server::start(vec![]));
    let local = Server::start(vec![Turn::text("Heard."), Turn::text("Again.")]);
    let profile = |name, server: &Server| {
        format!("[providers.{name}]\ntype = 'openai'\nmodel = 'm'\nbase_url = '{}'\n", server.url())
    };
    scratch.configure(profile("cloud", &cloud) + &profile("local", &local));
    let belay = |arguments: &[&str]| {
        let mut command = scratch.belay(arguments);
        command.env("BELAY_PROVIDER", "cloud");
        command
    };
    let mut pty = Pty::start(belay(&[]), 100, 30);
    pty.wait_for("› ")
        .say("/model small@local")
        .wait_for("· small")
        .say("/new")
        .wait_for("New conversation]");
    pty.say("private").wait_for("Heard.").wait_for("Describe a task").hang_up();
    Run::of(&mut belay(&["agent", "--resume"])).exits(0);
    assert_eq!((cloud.requests().len(), local.requests().len()), (0, 2));
}

#[test]
fn blame_opens_the_conversation_that_wrote_a_line() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("notes.txt", "plum\n"), Turn::text("Written down.")]);
    scratch.run_on(&server, &["agent", "--yes", "Keep notes"]).exits(0);
    let mut pty = open(&scratch, &server, &[]);
    pty.send("\x14notes.txt").wait_for("▸ notes.txt").send("\r").wait_for("plum");
    pty.send("b").wait_for("“Keep notes”").send("o").wait_for("▸✓ Write notes.txt");
    pty.wait_for("Written down.");
}
