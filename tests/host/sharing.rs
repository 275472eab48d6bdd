//! Several conversations in one checkout.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use super::{UNTIL_GO, attach, detach};
use crate::support::call::{read, run, write};
use crate::support::{Scratch, Server, Turn, assert_has, eventually};

/// A project in which a conversation is in the middle of a command that writes, and that one's id.
fn busy_project(scratch: Scratch) -> (Scratch, Server, String) {
    let server = Server::start(vec![run(&format!("touch held; {UNTIL_GO}")), Turn::text("Over.")]);
    let id = detach(&scratch, &server, &["run the migration", "--yes"]);
    eventually("the command to start", || scratch.has("held"));
    (scratch, server, id)
}

#[test]
fn reading_never_waits_not_even_by_command_or_with_hooks() {
    let scratch = Scratch::new().with("a", "plum\n").committed();
    scratch.configure("[[hooks]]\nevent = 'pre-tool'\ncommand = 'sh -c \"exit 0\"; mktemp'\n");
    let (scratch, _server, _) = busy_project(scratch);
    let lines = ["git status --short", "grep -n plum a | head -1", "find . -name a", "sed -n 1p a"];
    let turns = [read("a")].into_iter().chain(lines.map(run)).chain([Turn::text("Read it.")]);
    let reader = scratch
        .run_on(&Server::start(turns.collect()), &["agent", "look", "--yes", "--json"])
        .exits(0);
    assert_eq!(reader.events("waiting"), [""; 0]);
    assert_eq!(reader.events("tool_result").iter().filter(|it| it["ok"] == true).count(), 5);
}

#[test]
fn a_writer_says_for_whom_it_waits_and_each_rewinds_its_own() {
    let (scratch, _server, holder) = busy_project(Scratch::new());
    let server = Server::start(vec![write("b", "mine"), Turn::text("Written.")]);
    let mut command = scratch.belay_on(&server, &["agent", "write b", "--yes", "--json"]);
    let mut writer = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let waiting = events.find(|event| event["type"] == "waiting").unwrap();
    assert_eq!([&waiting["conversation"], &waiting["title"]], [&holder, "run the migration"]);
    assert_has(waiting["message"].as_str().unwrap(), "Waiting for “run the migration”");
    assert!(!scratch.has("b"));

    scratch.write("go", "");
    assert_eq!(events.last().unwrap()["answer"], "Written.");
    assert!(writer.wait().unwrap().success());
    scratch.run(&["wait", &holder]).exits(0);
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert!(!scratch.has("b") && scratch.has("held"));
}

#[test]
fn a_long_command_that_cannot_write_holds_up_no_writer() {
    let (scratch, sleeps) = (Scratch::new(), Server::start(vec![run("echo asleep; sleep 600")]));
    let id = detach(&scratch, &sleeps, &["sleep", "--yes"]);
    attach(&scratch, &[&id]).wait_for("│ asleep");
    let writes = Server::start(vec![write("b", "mine"), Turn::text("Written.")]);
    scratch.run_on(&writes, &["agent", "write b", "--yes"]).exits(0);
    assert!(scratch.has("b") && scratch.live()[0]["state"] == "working");
}
