//! A conversation goes on where it was sent, and with its own draft.

use belay::config::ProviderKind;
use rustix::process::Signal;

use super::profile;
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks};

fn models_asked(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request["model"].as_str().unwrap().to_owned()).collect()
}

/// The default profile `cloud`, and the profile `local`.
fn two_profiles(scratch: &Scratch) -> [Server; 2] {
    let [cloud, local] = [(); 2].map(|()| Server::start(vec![Turn::text("ok"); 9]));
    let tables = [("cloud", &cloud, "model = 'big'"), ("local", &local, "model = 'small'")];
    let tables =
        tables.map(|(name, server, rest)| profile(name, ProviderKind::Openai, server, rest));
    scratch.configure(format!("provider = 'cloud'\n{}", tables.concat()));
    [cloud, local]
}

#[test]
fn a_conversation_keeps_its_profile_its_model_and_its_server() {
    let scratch = Scratch::new();
    let ([cloud, local], other) =
        (two_profiles(&scratch), Server::start(vec![Turn::text("ok"); 9]));
    let url = other.url();
    for flags in [
        &["--provider", "local"][..],
        &["--model", "other"],
        &["--provider", "openai", "--base-url", &url, "-m", "own"],
    ] {
        scratch.run(&[&["agent", "go"], flags].concat()).exits(0);
        scratch.run(&["agent", "--resume"]).exits(0);
        Run::of(
            scratch.belay(&["chat", "and?", "--resume", "latest"]).env("BELAY_PROVIDER", "cloud"),
        )
        .exits(0);
    }
    assert_eq!(
        [&local, &cloud, &other].map(models_asked),
        [["small"; 3], ["other"; 3], ["own"; 3]]
    );

    scratch.run(&["agent", "--resume", "--model", "next"]).exits(0);
    scratch.run(&["agent", "--resume", "--provider", "cloud"]).exits(0);
    assert_eq!([&other, &cloud].map(|server| models_asked(server).pop().unwrap()), ["next", "big"]);
}

#[test]
fn a_conversation_whose_profile_is_gone_goes_nowhere_unasked() {
    let scratch = Scratch::new();
    let [cloud, _local] = two_profiles(&scratch);
    scratch.run(&["agent", "go", "--provider", "local"]).exits(0);
    scratch.run(&["provider", "remove", "local"]).exits(0);
    assert_has(&scratch.run(&["agent", "--resume"]).exits(1).stderr, "was sent to `local`");

    let mut pty = Pty::start(scratch.belay(&[]), 100, 30);
    pty.wait_for("› ").say("/resume latest").wait_for("was sent to `local`");
    assert!(cloud.requests().is_empty());
    scratch.run(&["agent", "--resume", "--provider", "cloud"]).exits(0);
}

#[test]
fn a_bare_resume_offers_a_choice_and_queued_text_waits_in_its_own_conversation() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![Turn::text("Working on it ").stall_after(2), Turn::text("B is done.")]);
    let open = |arguments: &[&str]| Pty::start(scratch.belay_on(&server, arguments), 100, 30);
    let mut a = open(&[]);
    a.wait_for("› ")
        .say("task A")
        .wait_for("Working on")
        .say("queued for A")
        .wait_for("edit the queue");
    a.signal(Signal::TERM);
    a.exit_code();
    scratch.run_on(&server, &["agent", "task B"]).exits(0);

    let mut b = open(&["--resume", "latest"]);
    assert_lacks(&b.wait_for("B is done.").screen().contents(), "queued for A");
    let mut chooser = open(&["--resume"]);
    chooser.wait_for("task B").wait_for("task A").send("j\r").wait_for("› queued for A");
    open(&["--plain", "--resume"])
        .wait_for("2: task A")
        .wait_for("Its number")
        .send("1\r")
        .wait_for("B is done.");
}

#[test]
fn a_deleted_conversation_leaves_no_prompt_or_draft_and_a_typed_secret_is_not_kept() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Heard."); 2]));
    let mut pty = Pty::start(scratch.belay_on(&server, &[]), 100, 30);
    pty.wait_for("› ")
        .say("about the merger")
        .wait_for("Heard.")
        .say("!true redis://:dummy-pw-9@a")
        .wait_for("✓");
    pty.send("merger draft").wait_for("merger draft").signal(Signal::TERM);
    pty.exit_code();
    let store = belay::history::conversation::Store::open(&scratch.belay_home()).unwrap();
    let stored = || store.workspace::<serde_json::Value>(&scratch.project).unwrap().to_string();
    assert!(stored().contains("about the merger") && stored().contains("merger draft"));
    assert_lacks(&stored(), "dummy-pw-9");

    // A window that was open meanwhile does not bring them back.
    let mut other = Pty::start(scratch.belay_on(&server, &[]), 100, 30);
    other.wait_for("Describe a task");
    scratch.run(&["conversations", "delete", "latest", "--yes"]).exits(0);
    other.say("something else").wait_for("Heard.").signal(Signal::TERM);
    other.exit_code();
    assert_has(&stored(), "something else");
    assert_lacks(&stored(), "merger");
}
