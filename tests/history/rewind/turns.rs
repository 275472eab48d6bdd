//! Files, conversation and plan moving together, a turn at a time.

use belay::protocol::{Answer, DoneReason, Op};
use serde_json::json;

use super::{checkpoint, command_turn, messy, redo, rewind, rewind_to, turn, user};
use crate::support::call::{edit, read, run, write};
use crate::support::{
    Driver, Pty, Scratch, Server, Turn, assert_has, assert_lacks, numbered_lines,
};

#[test]
fn takes_back_what_a_command_did_and_names_what_it_cannot() {
    let scratch = Scratch::new().with("x", "a").with("y", "y").with("node_modules/a/b", "1");
    command_turn(&scratch, "echo b > x; rm y; echo n > z; echo 22 > node_modules/a/b");
    let preview = scratch.run(&["rewind", "--dry-run"]).exits(0).stdout;
    for line in
        ["restore  x\n", "recreate y", "delete   z", "-b\n+a", "not covered: node_modules (a"]
    {
        assert_has(&preview, line);
    }
    assert_has(&scratch.run(&["rewind"]).exits(1).stderr, "--yes");
    assert!(scratch.has("z"));

    rewind(&scratch).exits(0);
    assert_eq!(
        (scratch.read("x").as_str(), scratch.has("y"), scratch.has("z")),
        ("a", true, false)
    );
    assert_has(&rewind(&scratch).exits(1).stderr, "nothing to rewind");
}

#[test]
fn a_turn_that_changed_no_ordinary_file_is_rewound_alone() {
    for (command, code) in [
        ("rm -rf notes", 0),
        ("git commit -qam Work", 0),
        ("rm -rf dist", 0),
        ("rm big", 1),
        ("echo >> big", 1),
    ] {
        let scratch = messy().with("big", vec![1; 2 << 20]);
        scratch.configure("rewind.max_file_mb = 1");
        turn(&scratch, "first", vec![edit("app.py", "one", "agent")]);
        command_turn(&scratch, command);
        assert_has(&rewind(&scratch).exits(code).stdout, &format!("to before “{command}”:"));
        assert_eq!(
            user(&scratch, "git status --short app.py; cat notes/*"),
            " M app.py\nmy plan\n"
        );
        rewind(&scratch).exits(0);
        assert_lacks(&scratch.read("app.py"), "agent");
    }
}

#[test]
fn a_turn_that_only_filled_a_cache_is_passed_over() {
    let scratch = Scratch::new();
    turn(&scratch, "first", vec![write("a.py", "1")]);
    command_turn(&scratch, "mkdir __pycache__; touch __pycache__/a.pyc");
    assert_has(&rewind(&scratch).exits(0).stdout, "“first” and the 1 turn after it");
}

#[test]
fn each_rewind_goes_a_turn_further_whatever_the_last_had_to_leave() {
    for scope in ["--yes", "--files-only"] {
        let scratch = messy().with("../from-outside", "mine\n");
        command_turn(&scratch, "touch first");
        command_turn(&scratch, "rm -rf dist; echo x > new.ts");
        command_turn(&scratch, "mv ../from-outside .; touch third");
        for (gone, code) in [("third", 1), ("new.ts", 0), ("first", 0)] {
            assert!(scratch.has(gone));
            crate::support::Run::of(
                scratch.belay(&["rewind", "--yes"]).args((scope != "--yes").then_some(scope)),
            )
            .exits(code);
            assert!(!scratch.has(gone));
        }
        assert!(scratch.has("from-outside"));
    }
}

#[test]
fn what_was_kept_stays_kept_until_that_rewind_is_redone() {
    let scratch = Scratch::new();
    command_turn(&scratch, "touch first");
    command_turn(&scratch, "echo 1 | tee mine second");
    command_turn(&scratch, "echo 2 | tee -a mine third");
    scratch.run(&["rewind", "--yes", "--keep", "mine"]).exits(0);
    rewind(&scratch).exits(0);
    assert_has(&rewind_to(&scratch, "touch first").exits(0).stdout, "kept in an earlier rewind");
    assert_eq!(user(&scratch, "ls; cat mine"), "mine\n1\n2\n");
    assert_has(&rewind(&scratch).exits(1).stderr, "nothing to rewind");

    (0..3).for_each(|_| _ = redo(&scratch).exits(0));
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read("mine"), "1\n");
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
    assert_has(&rewind(&scratch).exits(1).stderr, "was not observed");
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
    turn(&scratch, "go", vec![run("touch a b")]);
    let shown = scratch.run(&["rewind", "--yes", "--keep", "b"]).exits(0).stdout;
    assert_has(&shown, "outside the project");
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
