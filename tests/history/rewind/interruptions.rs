//! A rewind that meets a running turn, a signal, or a store that has moved on.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use belay::protocol::{Answer, DoneReason, Op};
use rustix::process::{Pid, Signal, kill_process};

use super::{command_turn, redo, rewind, turn, user};
use crate::support::call::{run, write};
use crate::support::{Driver, Run, Scratch, Turn, assert_has, assert_lacks, eventually};

#[test]
fn a_rewind_in_mid_command_waits_and_takes_that_back_too() {
    let scratch = Scratch::new();
    user(&scratch, "mkfifo ../gate ../never");
    let command = run("touch early; read -r _ < ../gate; touch late");
    let next = Turn::from_fn({
        let written = scratch.path("first");
        move |_| {
            eventually("the rewind", || !written.exists());
            write("next", "1")
        }
    });
    let mut driver = Driver::yolo(&scratch, vec![write("first", "1"), command, next]);
    driver.prompt("go");
    let mut gate = File::create(scratch.path("../gate")).unwrap();
    let mut second = scratch.belay(&["rewind", "--yes"]);
    let mut second = second.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(second.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert_has(&said, "Waiting");
    gate.write_all(b"go\n").unwrap();
    Run::from(second.wait_with_output().unwrap()).exits(0);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
    assert_eq!(user(&scratch, "ls"), "");
}

#[test]
fn an_action_that_is_accepted_after_its_turn_was_rewound_does_not_run() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![write("a", "x"), run("touch b"), Turn::text("ok")]);
    driver.prompt("first").answer(Answer::ACCEPT);
    let review = driver.review();
    rewind(&scratch).exits(0);
    driver.send(Op::Answer(review.id, Answer::ACCEPT));
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
    assert_eq!(user(&scratch, "ls"), "");
}

/// Rewinds a turn that deleted many files, and sends `signal` once the rewind has begun to write.
fn signalled(signal: Signal) -> (Scratch, Run) {
    let scratch = Scratch::new();
    command_turn(&scratch, "touch earlier");
    user(&scratch, "mkdir d; cd d; seq 2000 | split -l 1 -a 4");
    command_turn(&scratch, "rm -r d");
    let mut belay = scratch.belay(&["rewind", "--yes"]);
    let belay = belay.stdout(File::create(scratch.path("../out")).unwrap()).spawn().unwrap();
    eventually("the rewind to begin", || scratch.has("d"));
    kill_process(Pid::from_child(&belay), signal).unwrap();
    (scratch, belay.wait_with_output().unwrap().into())
}

#[test]
fn ctrl_c_lets_a_rewind_finish() {
    let (scratch, run) = signalled(Signal::INT);
    run.exits(0);
    assert_eq!(scratch.path("d").read_dir().unwrap().count(), 2000);
    assert_lacks(&turn(&scratch, "next", vec![]), "rm -r d");
}

#[test]
fn a_rewind_that_was_killed_is_finished_by_the_next() {
    let (scratch, run) = signalled(Signal::KILL);
    if run.code != 0 {
        assert_has(&rewind(&scratch).exits(0).stderr, "cut short");
    }
    assert_eq!(scratch.path("d").read_dir().unwrap().count(), 2000);
    assert!(scratch.has("earlier"));
}

#[test]
fn the_model_hears_of_a_rewind_that_was_killed() {
    let scratch = Scratch::new();
    command_turn(&scratch, "touch a");
    let db = rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
    let insert = "INSERT INTO rewinds (conversation, mark, unfinished) SELECT id, '0', true FROM conversations";
    db.execute(insert, []).unwrap();
    assert_eq!(turn(&scratch, "next", vec![]).matches("cut short").count(), 1);
    assert_eq!(turn(&scratch, "again", vec![]).matches("cut short").count(), 1);
}

#[test]
fn the_redo_of_an_evicted_rewind_fails_and_the_model_is_told() {
    let scratch = Scratch::new();
    scratch.configure("rewind.max_store_mb = 1");
    command_turn(&scratch, "head -c 300000 /dev/urandom > a");
    let first = scratch.run(&["conversations", "list", "--json"]).lines()[0][0]["id"].clone();
    rewind(&scratch).exits(0);
    for _ in 0..4 {
        let calls = vec![run("head -c 400000 /dev/urandom > b"), Turn::text("ok")];
        scratch.run_on(&crate::support::Server::start(calls), &["agent", "--yes", "fill"]).exits(0);
    }
    assert_has(&redo(&scratch).exits(1).stderr, "evicted");
    let server = crate::support::Server::start(vec![Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "next", "--resume", first.as_str().unwrap()]).exits(0);
    assert_has(&server.requests()[0].to_string(), "not all files could follow");
}
