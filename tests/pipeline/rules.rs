//! Rules and reviews in a running agent.

use belay::config::{Folders, Grants};
use belay::protocol::{Answer, Approval, Event, Mode, Op};
use serde_json::json;

use crate::support::call::{read, run, write};
use crate::support::{Driver, Run, Scratch, Server, Turn, assert_has, assert_lacks};

#[test]
fn a_saved_rule_covers_its_command_and_no_other_and_can_be_listed_and_removed() {
    let scratch = Scratch::new();
    let turns = vec![run("touch a"), run("ls && touch a"), run("rm a"), Turn::text("ok")];
    let grants = Grants::of(&Folders::within(&scratch.belay_home()), &scratch.project);
    let mut driver = Driver::with(&scratch, turns, |s| s.permissions.grants = Some(grants));
    assert_eq!(driver.prompt("go").answer(Answer::AcceptAndSave).rules, ["touch a"]);
    assert_eq!(driver.answer(Answer::REJECT).rules, ["rm a"]);
    driver.finish();
    assert!(scratch.has("a"));

    let listed = scratch.run(&["command-rules", "--json"]).exits(0).lines();
    assert_eq!(listed[0][0], json!({ "effect": "allow", "rule": "touch a", "source": "saved" }));
    let explained = scratch.run(&["command-rules", "touch a && rm a"]).stdout;
    assert!(explained.starts_with("ask\n"));
    assert_has(&explained, "the rule `touch a` (saved)");
    assert_has(&explained, "No rule covers `rm a`");
    let elsewhere = scratch.run(&["command-rules", "-C", "../tmp"]).exits(0);
    assert_lacks(&elsewhere.stdout, "touch");
    scratch.run(&["command-rules", "--remove", "touch a"]).exits(0);
    assert_eq!(scratch.run(&["command-rules", "touch a", "--json"]).lines()[0]["decision"], "ask");
}

#[test]
fn the_allow_flag_lets_through_only_what_it_names() {
    let scratch = Scratch::new();
    let turns = vec![run("touch a"), run("touch a && mkdir m"), run("touch b"), Turn::text("ok")];
    scratch.run_on(&Server::start(turns), &["agent", "go", "--allow", "touch a"]).exits(5);
    assert_eq!(["a", "m", "b"].map(|name| scratch.has(name)), [true, false, false]);
}

#[test]
fn a_command_that_the_user_edited_meets_the_deny_rules_again() {
    let scratch = Scratch::new();
    let mut driver = Driver::with(&scratch, vec![run("touch a"), Turn::text("ok")], |setup| {
        setup.permissions.rules.lock().deny.push("mkdir".parse().unwrap());
    });
    let amended = Some(b"touch a; mkdir m"[..].into());
    driver.prompt("go").answer(Answer::Accept { amended, all: false, comment: None });
    driver.finish();
    assert_has(&driver.results()[0].output, "deny rule `mkdir`");
    assert!(!scratch.has("a") && !scratch.has("m"));
}

#[test]
fn a_change_of_mode_applies_to_the_open_review() {
    for (op, is_written) in
        [(Op::SetApproval(Approval::Trusted), true), (Op::SetMode(Mode::Ask), false)]
    {
        let scratch = Scratch::new();
        let mut driver = Driver::new(&scratch, vec![write("a", "x"), Turn::text("ok")]);
        let review = driver.prompt("go").review();
        driver.send(op);
        driver.finish();
        assert!(driver.events.contains(&Event::RequestClosed(review.id)));
        assert_eq!(scratch.has("a"), is_written);
    }
}

#[test]
fn a_review_that_still_must_be_answered_outlasts_a_change_of_mode() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![write(".mcp.json", "{}"), Turn::text("ok")]);
    let review = driver.prompt("go").review();
    driver.send(Op::SetApproval(Approval::Yolo));
    driver.until(|event| matches!(event, Event::Control { .. }).then_some(()));
    driver.send(Op::Answer(review.id, Answer::REJECT));
    driver.finish();
    assert!(!scratch.has(".mcp.json"));
}

#[test]
fn a_plain_call_runs_without_a_shell() {
    let scratch = Scratch::new().with("startup", "echo SHELL");
    let calls = ["basename 'a b'", "basename a; true", "no-such-program", "cd ."];
    let server = Server::start(calls.map(run).into_iter().chain([Turn::text("ok")]).collect());
    let mut belay = scratch.belay_on(&server, &["agent", "go", "--yes", "--json"]);
    let results = Run::of(belay.env("BASH_ENV", scratch.path("startup"))).events("tool_result");
    let output = |index: usize| results[index]["output"].as_str().unwrap();
    assert!(output(0).starts_with("a b\n") && output(1).starts_with("SHELL\n"), "{results:?}");
    assert_has(output(2), "exit code 127");
    assert_eq!(results[3]["ok"], true);
}

#[test]
fn a_secret_reaches_no_request_by_any_route() {
    let scratch = Scratch::new().with(".env", "KEY=MARKER");
    let search = Turn::call("grep_search", json!({ "pattern": "KEY" }));
    let server = Server::start(vec![
        read(".env"),
        search,
        run("cat .env"),
        run("cat .e*"),
        Turn::text("ok"),
    ]);
    scratch.run_on(&server, &["agent", "See @.env", "--yes", "--allow", "cat"]).exits(5);
    assert_lacks(&format!("{:?}", server.requests()), "MARKER");
}

#[test]
fn without_a_sandbox_commands_ask_and_the_fix_is_named() {
    for flags in [["--approval", "trusted"], ["--yes", "--sandbox"]]
        .iter()
        .filter(|_| cfg!(target_os = "linux"))
    {
        let scratch = Scratch::new();
        let server = Server::start(vec![run("echo x > m"), Turn::text("ok")]);
        let mut belay = scratch.belay_on(&server, &["agent", "go"]);
        let ran = Run::of(belay.args(flags).env("PATH", &scratch.home)).exits(5);
        assert_has(&ran.stderr, "Install bubblewrap");
        assert!(!scratch.has("m"));
    }
}
