//! What becomes of a conversation when its terminal goes, and how the user gets back to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use super::{
    UNTIL_GO, assert_nothing_is_left, attach, detach, in_background, open, wait_for_states,
};
use crate::support::call::{run, write};
use crate::support::{Pty, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

fn fetch(port: u16, path: &str) -> String {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn a_command_a_review_and_a_dev_server_all_outlive_their_terminals() {
    let scratch = Scratch::new().with("index.txt", "first page");
    let server = Server::start(vec![
        in_background("python3 -u -m http.server 0 --bind 127.0.0.1"),
        run(&format!("echo x >> runs; {UNTIL_GO}")),
        write("new.txt", "second page"),
        Turn::text("Both pages are up."),
    ]);
    let mut first = open(&scratch, &server, &["serve it"]);
    first.answer("$ python3", "A").wait_for("to background");
    eventually("the command to start", || scratch.has("runs"));
    first.hang_up();
    wait_for_states(&scratch, &["working"]);

    let mut second = attach(&scratch, &[]);
    second
        .wait_for("serve it")
        .wait_for("Running a command")
        .say("/process 1")
        .wait_for("0.1 port ");
    let screen = second.screen().contents();
    let port =
        screen.split("0.1 port ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert_has(&fetch(port, "index.txt"), "first page");
    scratch.write("go", "");
    second.wait_for("+ second page").hang_up();
    assert_eq!(wait_for_states(&scratch, &["waiting"])[0]["title"], "serve it");
    assert!(!scratch.has("new.txt"));

    let mut third = open(&scratch, &server, &["--resume", "latest"]);
    third.answer("+ second page", "a").wait_for("Both pages are up.").wait_for("Describe a task");
    assert_has(&fetch(port, "new.txt"), "second page");
    assert_eq!((scratch.read("runs").as_str(), server.requests().len()), ("x\n", 4));

    third
        .say("/quit")
        .wait_for("Work is still running")
        .send("\r")
        .wait_for("Still running: belay attach");
    assert_eq!(third.exit_code(), Some(0));
    assert_has(&fetch(port, "index.txt"), "first page");
    let id = wait_for_states(&scratch, &["idle"])[0]["id"].as_str().unwrap().to_owned();
    scratch.run(&["stop", &id]).exits(0);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    assert_nothing_is_left(&scratch);
}

#[test]
fn an_idle_host_ends_with_its_window_however_that_ends() {
    for signal in [Signal::HUP, Signal::KILL, Signal::TERM] {
        let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Over.")]));
        let mut pty = open(&scratch, &server, &["go"]);
        pty.wait_for("Over.").wait_for("Describe a task");
        wait_for_states(&scratch, &["idle"]);
        pty.signal(signal);
        assert_nothing_is_left(&scratch);
    }
}

#[test]
fn sigterm_stops_the_work_as_does_quitting_with_that_choice() {
    for by_signal in [true, false] {
        let (scratch, server) = (Scratch::new(), Server::start(vec![run(UNTIL_GO)]));
        let mut pty = open(&scratch, &server, &["go", "--yes"]);
        pty.wait_for("to background");
        match by_signal {
            true => pty.signal(Signal::TERM),
            false => _ = pty.say("/quit").wait_for("Quit, and stop it").send("\x1b[B\r"),
        }
        assert_eq!(pty.exit_code(), Some(if by_signal { 143 } else { 0 }));
        assert_eq!(scratch.live(), [""; 0]);
        assert_nothing_is_left(&scratch);
        scratch.run(&["wait", "latest"]).exits(130);
    }
}

#[test]
fn several_windows_watch_and_the_first_answer_wins() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("a", "x\n"), write("b", "y\n"), Turn::text("Over.")]);
    let id = detach(&scratch, &server, &["go"]);
    let (mut full, mut plain) = (attach(&scratch, &[&id]), attach(&scratch, &[&id, "--plain"]));
    plain.wait_for("You: go").wait_for("[r]eject");
    full.answer("+ x", "a");
    plain.wait_for("settled in another window").wait_for("+y");
    eventually("the second question", || plain.raw().matches("[r]eject,").count() == 2);
    plain.send("r\r").wait_for("Belay: Over.");
    assert_lacks(&full.wait_for("Over.").screen().contents(), "r reject");
    assert!(scratch.has("a") && !scratch.has("b"));

    scratch.run(&["stop", "--all"]).exits(0);
    assert_eq!([full.exit_code(), plain.exit_code()], [Some(0); 2]);
}

#[test]
fn in_plain_mode_a_hang_up_is_no_answer() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x\n"), Turn::text("Over.")]));
    Pty::start(scratch.belay_on(&server, &["go", "--plain"]), 100, 50)
        .wait_for("[r]eject")
        .hang_up();
    attach(&scratch, &[]).answer("+ x", "a").wait_for("Over.");
    assert!(scratch.has("a"));
}

#[test]
fn a_queued_message_is_sent_after_a_hang_up_or_else_waits_in_the_draft() {
    for (flags, is_sent) in
        [(&["go", "--yes"][..], true), (&["go", "--yes", "--max-turns", "1"], false)]
    {
        let (scratch, server) =
            (Scratch::new(), Server::start(vec![run(UNTIL_GO), Turn::text("Over.")]));
        let mut pty = open(&scratch, &server, flags);
        pty.wait_for("to background").say("and be brief").wait_for("edit the queue").hang_up();
        scratch.write("go", "");
        scratch.run(&["wait", "latest"]).exits(if is_sent { 0 } else { 3 });
        assert_eq!(server.requests().last().unwrap().to_string().contains("and be brief"), is_sent);
        let mut again = open(&scratch, &server, &["--resume", "latest"]);
        again.wait_for("until test").wait_for(if is_sent {
            "Describe a task"
        } else {
            "› and be brief"
        });
    }
}

#[test]
fn a_long_conversation_is_joined_whole() {
    let scratch = Scratch::new().with("a", "");
    let reads = (0..100).map(|n| run(&format!("echo number-{n}-")));
    let server = Server::start(reads.chain([run(UNTIL_GO)]).collect());
    detach(&scratch, &server, &["the very first words", "--yes"]);
    eventually("the last command", || server.requests().len() == 101);
    let mut pty = attach(&scratch, &[]);
    pty.wait_for("number-99-");
    eventually("the start to be found", || {
        pty.send(&"\x1b[5~".repeat(30)).screen().contents().contains("› the very first words")
    });
}

#[test]
fn a_message_that_was_never_used_waits_for_a_composer_and_comes_back_once() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x\n"), Turn::text("ok")]));
    let id = detach(&scratch, &server, &["go", "--max-turns", "1"]);
    wait_for_states(&scratch, &["waiting"]);
    scratch.run(&["agent", "never used", "--detach", "--resume", &id]).exits(0);
    open(&scratch, &server, &[])
        .send("\x0e")
        .wait_for("tab answer here")
        .send("\t")
        .answer("+ x", "a")
        .wait_for("0 of 2")
        .hang_up();
    assert_has(&scratch.run(&["wait", &id]).exits(3).stderr, "budget of 1 request");
    detach(&scratch, &server, &["--resume", &id]);
    scratch.run(&["wait", &id]).exits(0);
    for _ in 0..2 {
        let mut pty = attach(&scratch, &[&id]);
        pty.wait_for("│ ok").wait_for("› never used").wait_for("2 checkpoints").hang_up();
        assert_eq!(pty.screen().contents().matches("never used").count(), 1);
    }
}

#[test]
fn a_live_conversation_takes_a_mode_from_flags_and_shows_a_rewind_at_once() {
    let turns = vec![write("a", "x\n"), in_background("sleep 600"), Turn::text("Written.")];
    let (scratch, server) = (Scratch::new(), Server::start(turns));
    let id = detach(&scratch, &server, &["go", "--yes"]);
    scratch.run(&["wait", &id]).exits(0);
    let mut pty = open(&scratch, &server, &["chat", "--resume", &id]);
    assert_lacks(&pty.wait_for("ASK").wait_for("Written.").screen().contents(), "keeps the");
    scratch.run(&["rewind", "--yes"]);
    assert_lacks(&pty.wait_for("rewound from another terminal").screen().contents(), "Written.");
}

#[test]
fn in_plain_mode_a_command_that_is_typed_at_a_review_is_no_message() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x\n"), Turn::text("Over.")]));
    let mut pty = Pty::start(scratch.belay_on(&server, &["go", "--plain"]), 100, 50);
    pty.wait_for("[r]eject").send("/rename Plums\r");
    eventually("the title", || {
        scratch.live()[0]["title"] == "Plums" && pty.raw().matches("[r]eject,").count() == 2
    });
    pty.send("a\r").wait_for("Over.");
    assert_lacks(&server.requests()[1].to_string(), "Plums");
}
