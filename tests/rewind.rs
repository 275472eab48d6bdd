//! Files, conversation and plan moving together. `journal/` tests the files alone, in depth.

use belay::protocol::{Answer, DoneReason, Op};
use serde_json::json;

use crate::support::call::{edit, read, run, write};
use crate::support::{
    Driver, Pty, Scratch, Server, Turn, assert_has, assert_lacks, numbered_lines,
};

/// One turn of the real binary, going on with the conversation if there is one. Gives its last request.
fn turn(scratch: &Scratch, prompt: &str, calls: Vec<Turn>) -> String {
    let server = Server::start(calls.into_iter().chain([Turn::text("ok")]).collect());
    let mut belay = scratch.belay_on(&server, &["agent", "--yes", prompt]);
    belay.args(scratch.belay_home().exists().then_some("--resume"));
    crate::support::Run::of(&mut belay).exits(0);
    server.requests().last().unwrap()["messages"].to_string()
}

/// The id of the first checkpoint that has this prompt, or with none, that ends a branch.
fn checkpoint(scratch: &Scratch, prompt: Option<&str>) -> String {
    let list = &scratch.run(&["rewind", "--list", "--json"]).exits(0).lines()[0];
    let found =
        list["checkpoints"].as_array().unwrap().iter().find(|c| c["prompt"].as_str() == prompt);
    found.unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn takes_back_what_a_command_did_and_names_what_it_cannot() {
    let scratch =
        Scratch::new().with("x", "a").with("y", "y").with(".gitignore", "out\n").with("out", "1");
    turn(&scratch, "go", vec![run("echo b > x; rm y; echo n > z; echo 22 > out")]);
    let preview = scratch.run(&["rewind", "--dry-run"]).exits(0).stdout;
    for line in [
        "restore  x  (changed while a command ran",
        "recreate y",
        "delete   z",
        "-b\n+a",
        "not covered: out (ignored",
    ] {
        assert_has(&preview, line);
    }
    assert_has(&scratch.run(&["rewind"]).exits(1).stderr, "--yes");
    assert!(scratch.has("z"));

    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(
        (scratch.read("x").as_str(), scratch.has("y"), scratch.has("z")),
        ("a", true, false)
    );
    assert_has(&scratch.run(&["rewind", "--yes"]).exits(1).stderr, "nothing to rewind");
}

#[test]
fn keeps_the_users_edits_and_leaves_an_overlap_alone() {
    let scratch = Scratch::new().with("a", numbered_lines(50)).with("b", "old\n");
    turn(&scratch, "go", vec![edit("a", "line 1\n", "agent\n"), edit("b", "old", "agent")]);
    scratch.write("a", scratch.read("a").replace("line 50", "user"));
    scratch.write("b", "user\n");
    assert_has(&scratch.run(&["rewind", "--yes"]).exits(1).stderr, "Left b as it is");
    assert_eq!(
        [scratch.read("a"), scratch.read("b")],
        [numbered_lines(50).replace("line 50", "user"), "user\n".into()]
    );
    assert_has(&turn(&scratch, "next", vec![]), "left as they were: b");
}

#[test]
fn each_rewind_goes_a_turn_further_and_each_redo_a_turn_back() {
    let scratch = Scratch::new().with("a", "0");
    for n in 1..=3 {
        turn(&scratch, &format!("step{n}"), vec![edit("a", &(n - 1).to_string(), &n.to_string())]);
    }
    for (flag, expected) in [("--yes", "2"), ("--yes", "1"), ("--redo", "2"), ("--redo", "3")] {
        let mut belay = scratch.belay(&["rewind", flag]);
        crate::support::Run::of(belay.args((flag != "--yes").then_some("--yes"))).exits(0);
        assert_eq!(scratch.read("a"), expected);
    }
    assert_has(&scratch.run(&["rewind", "--redo", "--yes"]).exits(1).stderr, "no rewind to redo");
    assert_has(&turn(&scratch, "next", vec![]), "step3");
}

#[test]
fn an_abandoned_branch_can_be_returned_to() {
    let scratch = Scratch::new();
    turn(&scratch, "base", vec![write("a", "1")]);
    turn(&scratch, "left", vec![write("b", "2")]);
    scratch.run(&["rewind", "--yes", "--to", &checkpoint(&scratch, Some("left"))]).exits(0);
    assert_lacks(&turn(&scratch, "right", vec![write("c", "3")]), "\"left\"");
    let list = scratch.run(&["rewind", "--list"]).exits(0).stdout;
    for row in [
        "● base  [just now, 1 file]",
        "├─○ left",
        "│ ◌ (the end",
        "● right",
        "◉ (now)",
        "The store holds",
    ] {
        assert_has(&list, row);
    }

    scratch.run(&["rewind", "--yes", "--to", &checkpoint(&scratch, None)]).exits(0);
    assert_eq!(["a", "b", "c"].map(|path| scratch.has(path)), [true, true, false]);
    let request = turn(&scratch, "next", vec![]);
    assert!(request.contains("\"left\"") && !request.contains("\"right\""));
}

#[test]
fn history_plan_and_what_was_read_move_with_the_files() {
    let scratch = Scratch::new().with("a", "plain\n").with("b", "unseen\n");
    let plan = |status| {
        Turn::call("update_todo", json!({ "items": [{ "text": "Do it", "status": status }] }))
    };
    turn(&scratch, "first", vec![plan("pending")]);
    turn(&scratch, "second", vec![read("b"), edit("a", "plain", "MARKER"), plan("done")]);
    scratch.run(&["rewind", "--yes"]).exits(0);

    let request = turn(&scratch, "third", vec![write("b", "gone\n")]);
    assert_lacks(&request, "MARKER");
    assert_lacks(&request, "1/1 done");
    assert_eq!(scratch.read("b"), "unseen\n");
}

#[test]
fn after_a_rewind_of_one_side_the_model_is_told() {
    let scratch = Scratch::new();
    turn(&scratch, "first", vec![write("a", "MARKER")]);
    scratch.run(&["rewind", "--yes", "--files-only"]).exits(0);
    let request = turn(&scratch, "second", vec![write("b", "SECOND")]);
    assert!(
        request.contains("MARKER") && request.contains("rewound these files") && !scratch.has("a")
    );

    scratch.run(&["rewind", "--yes", "--chat-only"]).exits(0);
    let request = turn(&scratch, "third", vec![]);
    assert!(!request.contains("SECOND") && request.contains("but not the files"));
    assert!(scratch.has("b") && !scratch.has("a"));
}

#[test]
fn an_open_conversation_follows_a_rewind_from_another_terminal() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::yolo(&scratch, vec![write("a", "MARKER"), Turn::text("ok"), Turn::text("ok")]);
    driver.prompt("first").finish();
    scratch.run(&["rewind", "--yes"]).exits(0);
    driver.prompt("second").finish();
    assert_lacks(&driver.last_request(), "MARKER");
}

#[test]
fn without_observing_a_command_warns_first_and_file_tools_are_still_covered() {
    let scratch = Scratch::new();
    let server = Server::start(vec![run("touch made"), write("written", "x"), Turn::text("ok")]);
    let run = scratch.run_on(&server, &["agent", "--yes", "--no-observe", "go"]).exits(0);
    assert!(
        run.stderr.find("Rewind cannot take back").unwrap() < run.stderr.find("Run touch").unwrap()
    );
    assert_has(&scratch.run(&["rewind", "--yes"]).exits(0).stdout, "not covered");
    assert!(scratch.has("made") && !scratch.has("written"));
}

#[test]
fn on_a_terminal_it_asks_first() {
    let scratch = Scratch::new();
    turn(&scratch, "go", vec![write("a", "x")]);
    for (answer, code) in [("n\r", 1), ("y\r", 0)] {
        let mut pty = Pty::start(scratch.belay(&["rewind"]), 80, 24);
        assert_eq!(
            pty.wait_for("delete   a").wait_for("Go ahead?").send(answer).exit_code(),
            Some(code)
        );
        assert_eq!(scratch.has("a"), code == 1);
    }
}

#[test]
fn a_turn_that_is_off_the_branch_is_rewound_without_moving_the_chat() {
    let scratch = Scratch::new();
    turn(&scratch, "first", vec![write("a", "x")]);
    scratch.run(&["rewind", "--yes", "--chat-only"]).exits(0);
    turn(&scratch, "second", vec![]);
    assert_has(&scratch.run(&["rewind", "--yes"]).exits(0).stdout, "Rewind the files to");
    assert_has(&turn(&scratch, "third", vec![]), "second");
    assert!(!scratch.has("a"));
}

#[test]
fn an_overlap_does_not_bar_the_way_to_earlier_turns() {
    let scratch = Scratch::new();
    turn(&scratch, "first", vec![write("a", "agent")]);
    turn(&scratch, "second", vec![write("b", "agent")]);
    scratch.write("b", "mine");
    scratch.run(&["rewind", "--yes"]).exits(1);
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_lacks(&scratch.run(&["rewind", "--yes"]).exits(1).stdout, "--redo");
    assert_eq!((scratch.has("a"), scratch.read("b").as_str()), (false, "mine"));
    scratch.run(&["rewind", "--yes", "--redo"]).exits(0);
    assert!(scratch.has("a"));
}

#[test]
fn a_file_can_be_kept_and_what_lies_beyond_reach_is_named() {
    let scratch = Scratch::new();
    turn(&scratch, "go", vec![run("touch a b; sleep 600 &")]);
    let shown = scratch.run(&["rewind", "--yes", "--keep", "b"]).exits(0).stdout;
    assert!(shown.contains("left running") && shown.contains("outside the project"), "{shown}");
    assert!(!scratch.has("a") && scratch.has("b"));
}

#[test]
fn a_renamed_project_keeps_its_old_conversations_and_their_rewinds() {
    let mut scratch = Scratch::new().with("a", "old");
    turn(&scratch, "long ago", vec![edit("a", "old", "new")]);
    let db = rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
    db.execute("UPDATE conversations SET updated = updated - 60 * 86400", []).unwrap();
    let id: String = db.query_row("SELECT id FROM conversations", [], |row| row.get(0)).unwrap();
    let renamed = scratch.root.join("rénamed");
    std::fs::rename(std::mem::replace(&mut scratch.project, renamed), &scratch.project).unwrap();

    let server = Server::start(vec![Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "again", "--resume", &id]).exits(0);
    assert_has(&server.requests()[0].to_string(), "long ago");
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("a"), "old");
}

#[test]
fn a_lost_store_fails_the_rewind_and_the_model_is_told() {
    let scratch = Scratch::new();
    turn(&scratch, "first", vec![write("a", "x")]);
    std::fs::remove_dir_all(scratch.belay_home().join("journals")).unwrap();
    scratch.run(&["rewind", "--yes", "--to", &checkpoint(&scratch, Some("first"))]).exits(1);
    assert_has(&turn(&scratch, "second", vec![]), "not all files could follow");
}

#[test]
fn a_rewind_from_another_terminal_ends_the_running_turn() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::new(&scratch, vec![write("a", "MARKER"), write("b", "x"), Turn::text("ok")]);
    driver.prompt("first").answer(Answer::ACCEPT);
    let review = driver.review();
    scratch.run(&["rewind", "--yes"]).exits(0);
    driver.send(Op::Answer(review.id, Answer::REJECT));
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
    driver.prompt("second").finish();
    assert_lacks(&driver.last_request(), "MARKER");
}
