//! `belay agent --detach`, `ps`, `wait` and `stop`.

use std::process::Stdio;

use super::{UNTIL_GO, assert_nothing_is_left, attach, detach, in_background, wait_for_states};
use crate::support::call::{run, write};
use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

#[test]
fn a_task_is_listed_while_it_runs_and_waited_for_then_or_afterwards() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![run(UNTIL_GO), Turn::text("The answer.")]));
    assert_eq!(scratch.run(&["ps", "--json"]).exits(0).stdout, "[]\n");
    let id = detach(&scratch, &server, &["count the sheep", "--yes"]);
    let listed = &wait_for_states(&scratch, &["working"])[0];
    assert_eq!([&listed["id"], &listed["title"]], [&id, "count the sheep"]);
    assert_eq!(listed["project"], scratch.project.to_str().unwrap());
    assert!(listed["age"].is_u64() && listed.get("cost").is_some());
    assert_has(&scratch.run(&["ps"]).exits(0).stdout, "count the sheep");

    let waiting =
        scratch.belay(&["wait", id.get(..5).unwrap()]).stdout(Stdio::piped()).spawn().unwrap();
    scratch.write("go", "");
    assert_eq!(Run::from(waiting.wait_with_output().unwrap()).exits(0).stdout, "The answer.\n");
    assert_eq!(scratch.live(), [""; 0]);
    assert_eq!(scratch.run(&["wait", &id]).exits(0).stdout, "The answer.\n");
    assert_eq!(
        scratch.run(&["wait", &id, "--json"]).exits(0).events("done")[0]["answer"],
        "The answer."
    );
    assert_nothing_is_left(&scratch);
    attach(&scratch, &[&id]).wait_for("The answer.");
}

#[test]
fn waiting_exits_as_the_agent_would_have() {
    let ok = || Turn::text("ok");
    let cases: [(Vec<Turn>, &[&str], i32); 3] = [
        (vec![Turn::http(401, "Bad key")], &[], 1),
        (vec![run("true"), ok()], &["--max-turns", "1"], 3),
        (vec![write("a", "x"), ok()], &["--verify", "false", "--verify-attempts", "1"], 4),
    ];
    for (turns, flags, code) in cases {
        let (scratch, server) = (Scratch::new(), Server::start(turns));
        let id = detach(&scratch, &server, &[&["go", "--yes"], flags].concat());
        let waited = scratch.run(&["wait", &id]).exits(code);
        assert_eq!(waited.stderr.contains("Bad key"), code == 1);
    }
}

#[test]
fn a_task_that_cannot_start_fails_at_once_and_leaves_nothing() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    assert_has(&scratch.run(&["agent", "go", "--detach"]).exits(1).stderr, "no model is chosen");
    let missing =
        scratch.run_on(&server, &["agent", "go", "--detach", "--attach", "absent"]).exits(1);
    assert!(missing.stdout.is_empty() && missing.stderr.contains("absent"));
    scratch.run_on(&server, &["agent", "--detach"]).exits(2);
    for command in ["wait", "stop", "attach"] {
        assert_has(
            &scratch.run(&[command, "ffff"]).exits(1).stderr,
            "no conversation has the id `ffff`",
        );
    }
    assert_has(&scratch.run(&["attach"]).exits(1).stderr, "no conversation is live");
    scratch.run(&["stop"]).exits(2);
    assert_nothing_is_left(&scratch);
}

#[test]
fn those_that_wait_come_first_without_their_secrets_and_all_are_stopped() {
    let scratch = Scratch::new();
    let asks = Server::start(vec![run("deploy redis://:dummy-pw-9@a")]);
    let works = Server::start(vec![in_background("timeout 600 sleep 600"), run(UNTIL_GO)]);
    let (waiting, working) =
        (detach(&scratch, &asks, &["ask"]), detach(&scratch, &works, &["work", "--yes"]));
    let live = wait_for_states(&scratch, &["waiting", "working"]);
    assert_eq!([&live[0]["id"], &live[1]["id"]], [&waiting, &working]);
    assert_has(live[0]["last_line"].as_str().unwrap(), "Run a command: deploy");
    assert_lacks(&live[0].to_string(), "dummy-pw-9");
    scratch.run(&["conversations", "rename", &waiting, "Deploy"]).exits(0);
    eventually("the new title", || scratch.live()[0]["title"] == "Deploy");

    eventually("the second command", || works.requests().len() == 2);
    scratch.run(&["stop", "--all"]).exits(0);
    assert_nothing_is_left(&scratch);
    scratch.run(&["wait", &working]).exits(130);
    assert_has(&scratch.run(&["stop", &working]).exits(0).stderr, "already ended");
    works.push(Turn::text("Noted."));
    scratch.run_on(&works, &["agent", "--resume", &working]).exits(0);
    assert_has(&works.requests()[2].to_string(), "process `timeout 600 sleep 600` ended");
}

#[test]
fn a_live_conversation_takes_another_task_but_no_other_flags() {
    let (scratch, elsewhere) = (Scratch::new(), Server::start(vec![]));
    let server = Server::start(vec![run(UNTIL_GO), Turn::text("Both done.")]);
    let id = detach(&scratch, &server, &["first", "--yes"]);
    let refused =
        scratch.run_on(&elsewhere, &["agent", "private", "--detach", "--resume", &id]).exits(2);
    assert_has(&refused.stderr, "keeps the model");
    eventually("the request", || server.requests().len() == 1);
    assert_eq!(
        scratch.run(&["agent", "second", "--detach", "--resume", &id]).exits(0).stdout.trim(),
        id
    );
    scratch.write("go", "");
    assert_eq!(scratch.run(&["wait", &id]).exits(0).stdout, "Both done.\n");
    assert_has(&server.requests()[1].to_string(), "second");
}

#[test]
fn a_long_home_path_works() {
    let parent = tempfile::tempdir().unwrap();
    let deep = parent.path().join("a rather long name ".repeat(10));
    std::fs::create_dir(&deep).unwrap();
    let (scratch, server) =
        (Scratch::within(&deep), Server::start(vec![write("a", "x\n"), run(UNTIL_GO)]));
    let id = detach(&scratch, &server, &["go"]);
    attach(&scratch, &[&id]).answer("+ x", "a").wait_for("$ echo begun").hang_up();
    scratch.run(&["stop", &id]).exits(0);
    assert_nothing_is_left(&scratch);
}
