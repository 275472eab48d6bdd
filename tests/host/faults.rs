//! Hosts that are killed, hang or are of another version, and windows that do not read.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    UNTIL_GO, assert_nothing_is_left, attach, detach, in_background, open, signal_host,
    wait_for_states,
};
use crate::support::call::{run, write};
use crate::support::{Pty, Scratch, Server, Turn, assert_has, eventually};

#[test]
fn after_a_kill_the_user_and_the_model_are_told_what_stopped() {
    let scratch = Scratch::new();
    let server = Server::start(vec![
        in_background("timeout 600 sleep 600"),
        run(&format!("echo $((6 * 7))-printed; {UNTIL_GO}"))
            .and_call("write_file", json!({ "path": "a", "content": "x" })),
        Turn::text("I see."),
    ]);
    let mut pty = open(&scratch, &server, &["go", "--yes"]);
    pty.wait_for("42-printed").say("be brief").wait_for("edit the queue");
    signal_host(&scratch.live()[0], Signal::KILL);
    pty.wait_for("process was killed");
    assert_has(&scratch.run(&["wait", "latest"]).exits(1).stderr, "was killed");

    pty.send("\r")
        .wait_for("killed in the middle")
        .wait_for("had started")
        .wait_for("“Write a” did not run");
    pty.wait_for("`timeout 600 sleep 600` ended")
        .wait_for("› be brief")
        .send("\r")
        .wait_for("I see.");
    let request = server.requests()[2].to_string();
    for told in
        ["42-printed", "had started", "this call did not run", "sleep 600` ended", "be brief"]
    {
        assert_has(&request, told);
    }
    assert!(!scratch.has("a") && server.rejections().is_empty());
    pty.wait_for("Describe a task").hang_up();
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_review_that_was_open_at_a_kill_did_not_run_and_the_stale_socket_is_no_obstacle() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x"), Turn::text("ok")]));
    let id = detach(&scratch, &server, &["go"]);
    signal_host(&wait_for_states(&scratch, &["waiting"])[0], Signal::KILL);
    eventually("the host to end", || !scratch.is_in_use());
    assert!(scratch.belay_home().join(format!("live/{id}.sock")).exists());

    detach(&scratch, &server, &["--resume", &id]);
    assert_eq!(scratch.run(&["wait", &id]).exits(0).stdout, "ok\n");
    assert_has(&server.requests()[1].to_string(), "was waiting for an answer, and did not run");
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_suspended_window_holds_up_nothing_and_then_catches_up() {
    // That is more than the host keeps for a window, even after the socket has filled.
    let long = |turn: usize| {
        (0..40_000)
            .map(|n| format!("{turn}x{n}-and-some-more-letters-to-fill-it\n"))
            .collect::<String>()
    };
    let steps = (0..4).map(|n| run(&format!("echo {n}")).with_reasoning(long(n)));
    let turns = [run(UNTIL_GO)].into_iter().chain(steps).chain([Turn::text("All through.")]);
    let (scratch, server) = (Scratch::new(), Server::start(turns.collect()));
    scratch.configure("[providers.openai]\ntype = 'openai'\ncontext_window = 100000000\n");
    let mut pty = open(&scratch, &server, &["go", "--yes"]);
    pty.wait_for("to background").send("my draft").wait_for("my draft").signal(Signal::STOP);
    scratch.write("go", "");
    assert_eq!(scratch.run(&["wait", "latest"]).exits(0).stdout, "All through.\n");
    pty.signal(Signal::CONT);
    pty.wait_for("All through.").wait_for("› my draft").wait_for("ctrl+p commands");
}

#[test]
fn a_suspended_host_is_still_listed_and_stopped() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![write("a", "x")]));
    let id = detach(&scratch, &server, &["go"]);
    signal_host(&wait_for_states(&scratch, &["waiting"])[0], Signal::STOP);
    wait_for_states(&scratch, &["waiting"]);
    scratch.run(&["stop", &id]).exits(0);
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_host_of_another_version_is_named_with_the_way_out() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![write("a", "x")]));
    let id = detach(&scratch, &server, &["go"]);
    eventually("it to be alone", || wait_for_states(&scratch, &["waiting"])[0]["windows"] == 0);
    let [listing, socket, aside] =
        ["json", "sock", "real"].map(|it| scratch.belay_home().join(format!("live/{id}.{it}")));
    let refusal = |mut pty: Pty| {
        assert_eq!(pty.wait_for("belay --resume").exit_code(), Some(1));
        assert_has(&pty.raw(), &format!("`belay stop {id}`"));
        pty.raw()
    };

    // One whose listing looks right is found out by its greeting.
    std::fs::rename(&socket, &aside).unwrap();
    let other = UnixListener::bind(&socket).unwrap();
    let pty = attach(&scratch, &[&id]);
    let mut stream = other.accept().unwrap().0;
    writeln!(stream, r#"{{"version": "7.0.0", "protocol": 70}}"#).unwrap();
    assert_has(&refusal(pty), "runs in Belay 7.0.0");
    assert_eq!(BufReader::new(stream).lines().count(), 0);
    std::fs::rename(aside, socket).unwrap();

    let mut published: Value = serde_json::from_slice(&std::fs::read(&listing).unwrap()).unwrap();
    (published["listing"]["version"], published["spec"]) = (json!("9.9.9"), json!("unknown"));
    std::fs::write(listing, published.to_string()).unwrap();
    assert_has(&scratch.run(&["ps"]).exits(0).stdout, "Belay 9.9.9");
    assert_has(&refusal(attach(&scratch, &[&id])), "runs in Belay 9.9.9");
    scratch.run(&["stop", &id]).exits(0);
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_host_that_cannot_start_says_why_on_the_terminal() {
    let scratch = Scratch::new();
    let mut pty =
        Pty::start(scratch.belay(&["--provider", "mock", "--model", "absent.json"]), 100, 30);
    assert_eq!(pty.wait_for("Cannot read the script").exit_code(), Some(1));
    assert!(pty.is_restored() && !pty.raw().contains("]11;?"));
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_host_whose_folder_is_deleted_ends() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![write("a", "x")]));
    detach(&scratch, &server, &["go"]);
    wait_for_states(&scratch, &["waiting"]);
    std::fs::remove_dir_all(scratch.belay_home().join("live")).unwrap();
    eventually("the host to end", || !scratch.is_in_use());
}

#[test]
fn windows_join_while_the_agent_floods_its_host() {
    let script = json!([{ "text": (0..60_000).map(|n| format!("{n} ")).collect::<String>() }]);
    let scratch = Scratch::new().with("script.json", script.to_string());
    let flags = ["agent", "go", "--detach", "--provider", "mock", "--model", "script.json"];
    let id = scratch.run(&flags).exits(0).stdout.trim().to_owned();
    let socket = scratch.belay_home().join(format!("live/{id}.sock"));
    eventually("the host to finish", || UnixStream::connect(&socket).is_err());
    assert_has(&scratch.run(&["wait", &id]).exits(0).stdout, " 59999");
}

#[test]
fn a_process_that_fails_with_nobody_there_is_told_of_afterwards() {
    let turns = vec![
        in_background(&format!("{UNTIL_GO}; exit 3")),
        Turn::text("Up."),
        Turn::text("I see."),
    ];
    let (scratch, server) = (Scratch::new(), Server::start(turns));
    let id = detach(&scratch, &server, &["serve", "--yes"]);
    scratch.run(&["wait", &id]).exits(0);
    scratch.write("go", "");
    assert_nothing_is_left(&scratch);
    let resumed = scratch.run_on(&server, &["agent", "--resume", &id]).exits(0);
    assert_has(&resumed.stderr, "had failed, with exit code 3");
    assert_has(&server.requests()[2].to_string(), "has ended: exit code 3");
}

#[test]
fn a_conversation_whose_folder_has_moved_says_how_to_go_on() {
    let (scratch, server) =
        (Scratch::new().with("app/a", ""), Server::start(vec![write("b", "x")]));
    let id = detach(&scratch, &server, &["go", "-C", "app"]);
    wait_for_states(&scratch, &["waiting"]);
    std::fs::rename(scratch.path("app"), scratch.path("moved")).unwrap();
    assert_has(
        &attach(&scratch, &[&id]).wait_for("project is now").raw(),
        &format!("belay stop {id}"),
    );
}
