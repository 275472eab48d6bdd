//! `belay bisect`: finding the step at which a command began to fail.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::support::call::{edit, write};
use crate::support::{Pty, assert_has, assert_lacks, eventually, is_running};

const CHECK: &str = "grep -q two app.py";

/// The turn "Break" makes [`CHECK`] fail, in the second of its steps.
fn broken() -> Scratch {
    let scratch = messy();
    turn(&scratch, "Before", vec![write("a.txt", "a\n"), edit("app.py", "one", "1")]);
    turn(
        &scratch,
        "Break",
        vec![write("b.txt", "b\n"), edit("app.py", "two", "2"), write("c.txt", "c\n")],
    );
    turn(&scratch, "After", vec![edit("app.py", "four", "4")]);
    scratch
}

#[track_caller]
fn bisect(scratch: &Scratch, arguments: &[&str], code: i32) -> Value {
    let (before, git) = (files(scratch), git_state(scratch));
    let run = scratch.run(&[&["bisect", "--json"], arguments].concat()).exits(code);
    assert_eq!((files(scratch), git_state(scratch)), (before, git));
    assert_no_worktree(scratch);
    let [found] = &run.lines()[..] else { panic!("{}{}", run.stdout, run.stderr) };
    found.clone()
}

fn git_state(scratch: &Scratch) -> String {
    user(scratch, "git worktree list && git for-each-ref && git status --porcelain || true")
}

#[track_caller]
fn assert_no_worktree(scratch: &Scratch) {
    let count = |name| scratch.belay_home().join(name).read_dir().map_or(0, Iterator::count);
    assert_eq!(count("worktrees"), 0);
}

#[test]
fn the_step_is_found_in_a_worktree_and_its_checkpoint_takes_it_back() {
    let scratch = broken();
    let (log, turn) = (scratch.path("../folders"), checkpoint(&scratch, Some("Break")));
    let line =
        format!("pwd >> {}; echo it says $TOKEN; . ./.env; echo $TOKEN; {CHECK}", log.display());
    let found = bisect(&scratch, &["--", "sh", "-c", &line], 0);
    assert_eq!(
        json!([found["checkpoint"], found["title"], found["prompt"], found["files"]]),
        json!([format!("{turn}.2"), "Edit app.py", "Break", ["app.py"]])
    );
    assert_lacks(&found.to_string(), "s3cr3t-value");
    let folders = scratch.read("../folders");
    assert!(
        folders.lines().count() <= 14 && folders.lines().all(|it| it.contains("worktrees")),
        "{folders}"
    );

    scratch.run(&["rewind", "--only", found["checkpoint"].as_str().unwrap(), "--yes"]).exits(0);
    assert_eq!(scratch.read("app.py"), "1\ntwo\nthree\n4\n");
    // A step that was taken back is no suspect.
    super::turn(
        &scratch,
        "Break again",
        vec![write("d.txt", "d\n"), edit("app.py", "two", "zwei")],
    );
    assert_eq!(bisect(&scratch, &["--", CHECK], 0)["prompt"], "Break again");
}

#[test]
fn the_users_edit_of_a_file_that_no_agent_touched_can_be_the_answer() {
    let scratch = Scratch::new().with("settings.txt", "good\n");
    let server = Server::start(
        ["a", "b"].into_iter().flat_map(|it| [write(it, "x"), Turn::text("ok")]).collect(),
    );
    scratch.run_on(&server, &["agent", "--yes", "One conversation"]).exits(0);
    scratch.write("settings.txt", "bad\n");
    scratch.run_on(&server, &["agent", "--yes", "Another"]).exits(0);
    let found = bisect(&scratch, &["--", "grep", "-q", "good", "settings.txt"], 0);
    assert_eq!(json!([found["prompt"], found["files"]]), json!([null, ["settings.txt"]]));

    scratch.write("stray", "");
    assert_eq!(bisect(&scratch, &["--", "test ! -e stray"], 0)["files"], json!(["stray"]));
}

#[test]
fn a_test_that_the_user_has_written_since_is_used_at_every_step() {
    let scratch = broken().with("my test.sh", CHECK);
    assert_eq!(bisect(&scratch, &["--", "sh", "my test.sh"], 0)["prompt"], "Break");
    assert_eq!(bisect(&scratch, &["mkdir made && sh my*.sh"], 0)["prompt"], "Break");

    turn(&scratch, "Add a test", vec![write("check.sh", CHECK)]);
    let late = bisect(&scratch, &["--", "sh check.sh"], 1);
    assert_has(late["message"].as_str().unwrap(), "check.sh was not there yet");
    assert_eq!(
        bisect(&scratch, &["--keep", "check.sh", "--", "sh check.sh"], 0)["prompt"],
        "Break"
    );
}

#[test]
fn a_command_that_cannot_tell_is_reported_as_that() {
    let scratch = broken();
    let alternating = format!(
        "echo >> {0}; test $(($(wc -l < {0}) % 2)) = 0",
        scratch.path("../count").display()
    );
    let after = checkpoint(&scratch, Some("After"));
    for (arguments, outcome, words) in [
        (&["false"][..], "already_fails", "already fails at the first checkpoint"),
        (&["--from", &after, CHECK], "already_fails", "already fails"),
        (&["true"], "never_fails", "never fails"),
        (&["--timeout", "1", "sleep 600"], "hangs", "timed out after 1 s"),
        (&[&alternating], "flaky", "answers differently"),
        (
            &["test -f b.txt -a ! -f c.txt && exit 125; grep -q two app.py"],
            "skipped",
            "“Edit app.py”",
        ),
        (&["test -f c.txt || exit 125; false"], "skipped", "“Write c.txt”"),
    ] {
        let found = bisect(&scratch, arguments, 1);
        assert_eq!(json!([found["checkpoint"], found["outcome"]]), json!([null, outcome]));
        assert_has(found["message"].as_str().unwrap(), words);
    }
    let skipping = "test -f a.txt -a ! -f b.txt && exit 125; grep -q two app.py";
    assert_eq!(bisect(&scratch, &[skipping], 0)["prompt"], "Break");
    assert_has(&scratch.run(&["bisect"]).exits(1).stderr, "no tests that Belay knows of");
    assert_has(&Scratch::new().run(&["bisect", "true"]).exits(1).stderr, "nothing to bisect");
}

#[test]
fn one_run_does_not_affect_the_next() {
    let scratch = broken();
    let line = format!(
        "test ! -e left && test $(wc -l < .env.example) = 1 && echo >> .env.example && touch left && rm .env && {CHECK} && rm app.py"
    );
    assert_eq!(bisect(&scratch, &[&line], 0)["prompt"], "Break");
}

#[test]
fn python_does_not_run_the_bytecode_of_another_step() {
    let scratch = Scratch::new().with(".gitignore", "__pycache__/\n").with("m.py", "N = 0\n");
    let edits = (0..8).map(|it| edit("m.py", &it.to_string(), &(it + 1).to_string()));
    turn(&scratch, "Count", edits.collect());
    let found = bisect(&scratch, &["--", "python3", "-c", "import m; assert m.N < 3"], 0);
    assert_eq!(found["checkpoint"], checkpoint(&scratch, Some("Count")) + ".3");
}

#[test]
fn dependencies_that_git_ignores_are_there() {
    let scratch = broken().with("node_modules/tool/check.sh", CHECK);
    assert_eq!(bisect(&scratch, &["sh node_modules/tool/check.sh"], 0)["prompt"], "Break");
}

#[test]
fn an_interrupt_leaves_no_process_worktree_or_branch() {
    let scratch = broken();
    let (git, pid) = (git_state(&scratch), scratch.path("../pid"));
    let line = format!("sleep 600 & echo $! > {}; wait", pid.display());
    let mut belay = scratch.belay(&["bisect", &line]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the command to run", || pid.metadata().is_ok_and(|it| it.len() > 0));
    kill_process(Pid::from_child(&belay), Signal::INT).unwrap();
    assert_eq!(belay.wait().unwrap().code(), Some(130));
    assert!(!is_running(&scratch.read("../pid")));
    assert_eq!(git_state(&scratch), git);
    assert_no_worktree(&scratch);
}

#[test]
fn a_check_that_fails_after_it_has_passed_offers_a_bisection_from_its_last_pass() {
    let scratch = Scratch::new().with("app.py", "one\n");
    let verify = |prompt, call| {
        let server = Server::start(vec![call, Turn::text("ok")]);
        scratch.run_on(
            &server,
            &["agent", "--yes", prompt, "--verify", CHECK, "--verify-attempts", "1"],
        )
    };
    assert_lacks(&verify("Not yet", write("a.txt", "a")).exits(4).stderr, "bisect");
    verify("Mend", edit("app.py", "one", "two")).exits(0);
    assert_has(
        &verify("Break", edit("app.py", "two", "2")).exits(4).stderr,
        "belay bisect -- 'grep -q two app.py'",
    );
    assert_eq!(bisect(&scratch, &["--", CHECK], 0)["prompt"], "Break");
}

#[test]
fn at_a_terminal_the_step_can_be_handed_to_the_agent_or_taken_back() {
    let scratch = broken();
    let server = Server::start(vec![Turn::text("I see it.")]);
    scratch
        .run(&[
            "provider",
            "add",
            "own",
            "--type",
            "openai",
            "--base-url",
            &server.url(),
            "--model",
            "m",
            "--api-key",
            "dummy",
        ])
        .exits(0);
    let mut terminal =
        Pty::start(scratch.belay(&["bisect", "echo no two @.env; grep -q two app.py"]), 120, 40);
    assert_eq!(
        terminal.wait_for("[l]eave it?").send("h\r").wait_for("I see it.").exit_code(),
        Some(0)
    );
    let request = server.requests()[0].to_string();
    ["-two", "+2", "no two", "Break"].iter().for_each(|it| assert_has(&request, it));
    assert_lacks(&request, "s3cr3t");

    let mut terminal = Pty::start(scratch.belay(&["bisect", CHECK]), 120, 40);
    assert_eq!(
        terminal.wait_for("[l]eave it?").send("t\r").wait_for("Go ahead?").send("y\r").exit_code(),
        Some(0)
    );
    assert_eq!(scratch.read("app.py"), "1\ntwo\nthree\n4\n");
}
