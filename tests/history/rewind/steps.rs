//! The steps of a turn: listing them, naming them, and going to one in files and chat.

use serde_json::json;

use super::*;
use crate::history::journal::fixture::noise;
use crate::support::call::{edit, read, write};
use crate::support::{assert_has, assert_lacks};

#[test]
fn a_turn_lists_its_steps_with_the_users_edits_between_them_and_the_check() {
    let scratch = Scratch::new().with("a.txt", "one\n").with("mine.txt", "1\n");
    let mine = scratch.path("mine.txt");
    let meanwhile = Turn::from_fn(move |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        std::fs::write(&mine, "2\n").unwrap();
        write("b.txt", "b\n")
    });
    let server = Server::start(vec![
        edit("a.txt", "one", "two"),
        read("a.txt"),
        meanwhile,
        Turn::text("ok"),
    ]);
    scratch.run_on(&server, &["agent", "--yes", "Go", "--verify", "test -f b.txt"]).exits(0);
    user(&scratch, "rm b.txt");

    let id = checkpoint(&scratch, Some("Go"));
    let row =
        |step: &Value| json!([step["id"], step["title"], step["files"], step["check_passed"]]);
    assert_eq!(
        Value::from_iter(steps(&scratch).iter().map(row)),
        json!([
            [format!("{id}.1"), "Edit a.txt", ["a.txt"], null],
            [format!("{id}.1e"), "Your own edits", ["mine.txt"], null],
            [format!("{id}.2"), "Write b.txt", ["b.txt"], true],
            [format!("{id}.2e"), "Your own edits", ["b.txt"], null],
        ])
    );
    assert_has(
        &scratch.run(&["rewind", "--list", "--steps"]).stdout,
        "Write b.txt  [b.txt; the check passed]",
    );
}

#[test]
fn going_to_a_step_cuts_the_chat_there_and_the_end_of_the_turn_stays_reachable() {
    let scratch = Scratch::new();
    let both = write("b.txt", "quince\n")
        .and_call("write_file", json!({ "path": "c.txt", "content": "medlar\n" }));
    turn(&scratch, "Go", vec![write("a.txt", "plum\n"), both, write("d.txt", "sloe\n")]);
    let (end, id) = (files(&scratch), checkpoint(&scratch, Some("Go")));
    let present = || ["a.txt", "b.txt", "c.txt", "d.txt"].map(|name| scratch.has(name));

    scratch.run(&["rewind", "--to", &format!("{id}.2+"), "--yes"]).exits(0);
    assert_eq!(present(), [true, true, false, false]);
    let request = turn(&scratch, "And now?", vec![]);
    ["plum", "quince", "just after “Write b.txt”"].iter().for_each(|it| assert_has(&request, it));
    assert_lacks(&request, "sloe");

    scratch.run(&["rewind", "--to", &format!("{id}.2"), "--yes"]).exits(0);
    assert_eq!(present(), [true, false, false, false]);
    assert_lacks(&turn(&scratch, "And now?", vec![]), "quince");

    scratch.run(&["rewind", "--to", &format!("{id}+"), "--yes"]).exits(0);
    assert_eq!(files(&scratch), end);
    let request = turn(&scratch, "And at the end?", vec![]);
    assert_has(&request, "sloe");
    assert_lacks(&request, "rewound");
}

#[test]
fn a_checkpoint_is_found_by_its_name() {
    let scratch = Scratch::new();
    turn(&scratch, "Go", vec![write("a.txt", "a\n"), write("b.txt", "b\n")]);
    let after_first = step(&scratch, "Write a.txt") + "+";
    let name = |name| scratch.run(&["rewind", "--to", &after_first, "--name", name]);
    assert_has(&name("12").exits(1).stderr, "means something else");
    assert_has(&name("two\nlines").exits(1).stderr, "one line");
    name("it's green").exits(0);
    assert!(scratch.has("b.txt"));
    assert_eq!(steps(&scratch)[0]["name"], "it's green");
    scratch.run(&["rewind", "--to", "it's green", "--yes"]).exits(0);
    assert_eq!([scratch.has("a.txt"), scratch.has("b.txt")], [true, false]);
    name("").exits(0);
    assert_has(
        &scratch.run(&["rewind", "--to", "it's green"]).exits(1).stderr,
        "no checkpoint is named",
    );
}

#[test]
fn evicted_steps_are_named_and_the_users_edits_go_before_any_step() {
    let scratch = Scratch::new().with("app.txt", "good\n");
    scratch.configure("rewind.max_store_mb = 1");
    turn(&scratch, "The oldest", vec![write("old.txt", "old\n"), edit("app.txt", "good", "bad")]);
    for round in 0..6 {
        scratch.write("mine.bin", noise(round, 200_000));
        turn(&scratch, "Small", vec![write("small.txt", &format!("{round}\n"))]);
    }
    assert!(steps(&scratch).iter().any(|step| step["title"] == "Write old.txt"));
    for round in 0..6 {
        scratch.write("../big", noise(10 + round, 250_000));
        command_turn(&scratch, "cp ../big big.bin");
    }

    let oldest = checkpoint(&scratch, Some("The oldest"));
    let named = "(“cp ../big big.bin”)";
    assert_has(
        &scratch.run(&["rewind", "--only", &oldest, "--yes"]).exits(1).stderr,
        "“The oldest”, were evicted",
    );
    assert_has(
        &scratch.run(&["rewind", "--list", "--steps"]).exits(0).stdout,
        "its steps were evicted",
    );
    assert_has(&scratch.run(&["blame", "old.txt"]).exits(0).stderr, named);
    let bisected = scratch.run(&["bisect", "--", "grep", "-q", "good", "app.txt"]).exits(1);
    assert_has(&bisected.stderr, named);
    assert_eq!(bisected.stdout, "");
}
