//! The user's hooks.

use belay::protocol::{Answer, Approval, DoneReason, Event, Op};
use serde_json::{Value, json};

use crate::support::call::{read, run, write};
use crate::support::{Driver, Scratch, Server, Turn, assert_has};

fn hook(event: &str, command: &str, more: &str) -> String {
    format!("[[hooks]]\nevent = \"{event}\"\ncommand = '{command}'\n{more}\n")
}

#[test]
fn each_event_arrives_as_json_in_order() {
    let events = ["session-start", "prompt-submit", "pre-tool", "post-tool", "session-end"];
    let scratch = Scratch::new().with("a", "text");
    scratch.configure(events.map(|event| hook(event, "cat >> ../log", "")).concat());
    scratch.run_on(&Server::start(vec![read("a"), Turn::text("ok")]), &["agent", "go"]).exits(0);
    let log = scratch.read("../log");
    let seen: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(seen.iter().map(|line| &line["event"]).collect::<Vec<_>>(), events.each_ref());
    assert_eq!(
        (&seen[1]["prompt"], &seen[2]["arguments"]),
        (&json!("go"), &json!({ "path": "a" }))
    );
    assert_has(seen[3]["output"].as_str().unwrap(), "text");
}

#[test]
fn status_two_vetoes_the_matching_tool_with_its_reason() {
    let scratch = Scratch::new();
    scratch.configure(hook(
        "pre-tool",
        "echo not today >&2; exit 2",
        "match = \"run_*|read_file\"",
    ));
    let server = Server::start(vec![run("touch m"), write("a", "x"), Turn::text("ok")]);
    let results =
        scratch.run_on(&server, &["agent", "go", "--yes", "--json"]).events("tool_result");
    assert_has(results[0]["output"].as_str().unwrap(), "not today");
    assert!(!scratch.has("m") && scratch.has("a"));
}

#[test]
fn a_vetoed_prompt_reaches_no_model() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok")]));
    scratch.configure(hook("prompt-submit", "echo too vague >&2; exit 2", ""));
    assert_has(&scratch.run_on(&server, &["agent", "go"]).exits(1).stderr, "too vague");
    assert!(server.requests().is_empty());
}

#[test]
fn a_guard_that_fails_lets_nothing_through_unasked() {
    for (command, cause) in
        [("sleep 600", "time limit of 1 s"), ("./missing", "127"), ("exit 1", "exit code 1")]
    {
        let scratch = Scratch::new();
        let server = Server::start(vec![write("a", "x"), Turn::text("ok")]);
        scratch.configure(hook("pre-tool", command, "timeout = 1"));
        assert_has(&scratch.run_on(&server, &["agent", "go", "--yes"]).exits(5).stderr, cause);
        scratch.configure(hook("prompt-submit", command, "timeout = 1"));
        scratch.run_on(&server, &["agent", "go", "--yes"]).exits(1);
        assert!(!scratch.has("a") && server.requests().len() == 2);
    }
}

#[test]
fn the_user_is_asked_in_the_place_of_a_guard_that_fails() {
    let (scratch, names) = (Scratch::new(), ["a", "b", "c"]);
    let turns = names.map(|name| write(name, "x")).into_iter().chain([Turn::text("ok")]);
    let mut driver = Driver::with(&scratch, turns.collect(), |setup| {
        setup.approval = Approval::Yolo;
        setup.permissions.hooks =
            vec![toml::from_str("event = 'pre-tool'\ncommand = './missing'").unwrap()];
    });
    assert_has(&driver.prompt("go").answer(Answer::REJECT).cautions[0], "./missing");
    driver.answer(Answer::ACCEPT_ALL);
    driver.finish();
    assert_eq!(names.map(|name| scratch.has(name)), [false, true, true]);
}

#[test]
fn the_failure_of_any_other_hook_only_warns() {
    let scratch = Scratch::new();
    scratch.configure(hook("post-tool", "exit 2", ""));
    let server = Server::start(vec![write("a", "x"), Turn::text("ok")]);
    assert_has(&scratch.run_on(&server, &["agent", "go", "--yes"]).exits(0).stderr, "exit code 2");
    assert!(scratch.has("a"));
}

#[test]
fn rewind_takes_back_what_a_hook_changed() {
    let scratch = Scratch::new().with("b", "old");
    scratch.configure(hook("post-tool", "echo new > b", ""));
    let server = Server::start(vec![write("a", "x"), Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "go", "--yes"]).exits(0);
    assert_eq!(scratch.read("b"), "new\n");
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!((scratch.read("b").as_str(), scratch.has("a")), ("old", false));
}

#[test]
fn a_hooks_script_is_a_permission_file() {
    let scratch = Scratch::new().with("scripts/guard", "true");
    scratch.configure(hook("session-end", "sh ./scripts/guard", ""));
    scratch.run(&["trust", "--yes"]).exits(0);
    let turns = vec![
        Turn::call("delete_file", json!({ "path": "scripts/guard" })),
        Turn::call("move_file", json!({ "from": "scripts", "to": "other" })),
        run("echo false > scripts/guard"),
        Turn::text("ok"),
    ];
    scratch.run_on(&Server::start(turns), &["agent", "go", "--yes"]).exits(5);
    assert_eq!(scratch.read("scripts/guard"), "true");
}

#[test]
fn the_users_hook_runs_a_projects_script_only_once_that_is_trusted() {
    for command in ["sh g.sh", "bash -euo pipefail g.sh", "sh \"$PWD/g.sh\"", "nice sh g.sh"] {
        let scratch = Scratch::new().with("g.sh", "touch hooked");
        scratch.configure(hook("session-start", command, ""));
        let go = || scratch.run_on(&Server::start(vec![Turn::text("ok")]), &["agent", "go"]);
        assert_has(&go().exits(0).stderr, "your hooks that run its scripts");
        assert!(!scratch.has("hooked"), "{command}");
        assert_has(&scratch.run(&["trust", "--yes"]).exits(0).stdout, "touch hooked");
        go().exits(0);
        assert!(scratch.has("hooked"), "{command}");
    }
}

#[test]
fn a_hook_of_several_lines_may_be_saved_with_carriage_returns() {
    let scratch = Scratch::new();
    scratch
        .configure("[[hooks]]\r\nevent = 'session-start'\r\ncommand = '''\r\ntouch a\r\n'''\r\n");
    scratch.run_on(&Server::start(vec![Turn::text("ok")]), &["agent", "go"]).exits(0);
    assert!(scratch.has("a"));
}

#[test]
fn a_script_that_changes_in_mid_run_has_lost_its_trust() {
    let config = hook("pre-tool", "sh guard.sh", "");
    let scratch = Scratch::new().with(".belay/config.toml", config);
    let scratch = scratch.with("guard.sh", "echo other >> ../log").committed();
    scratch.git(&["branch", "other"]);
    scratch.write("guard.sh", "echo trusted >> ../log");
    scratch.git(&["commit", "-qam", "Change the guard"]);
    scratch.run(&["trust", "--yes"]).exits(0);

    let server = Server::start(vec![run("git checkout other"), read("guard.sh"), Turn::text("ok")]);
    let said = scratch.run_on(&server, &["agent", "go", "--yes"]).exits(0).stderr;
    assert_has(&said, "guard.sh has changed");
    assert_has(&server.requests()[2].to_string(), "a hook vetoed this");
    assert_eq!(scratch.read("../log"), "trusted\n");
}

#[test]
fn a_misspelt_tool_is_pointed_out() {
    let scratch = Scratch::new();
    scratch.configure(hook("pre-tool", "true", "match = \"run_comand\""));
    let run = scratch.run_on(&Server::start(vec![Turn::text("ok")]), &["agent", "go"]).exits(0);
    assert_has(&run.stderr, "Did you mean `run_command`?");
}

#[test]
fn a_prompt_whose_guard_was_stopped_goes_back_to_the_user() {
    let scratch = Scratch::new();
    scratch.configure(hook(
        "prompt-submit",
        "grep -q unvetted || exit 0; touch ../started; sleep 600",
        "",
    ));
    let mut driver = Driver::yolo(&scratch, vec![Turn::text("ok")]);
    driver.prompt("unvetted");
    crate::support::eventually("the hook to start", || scratch.has("../started"));
    driver.send(Op::Cancel);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
    assert!(driver.events.contains(&Event::PromptReturned("unvetted".into())));
    driver.prompt("another").finish();
    assert!(!driver.last_request().contains("unvetted"));
}
