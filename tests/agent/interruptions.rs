//! However a run ends, the conversation goes on with any provider.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use belay::config::ProviderKind;
use belay::protocol::{Answer, DoneReason, Event, Op};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{KINDS, agent};
use crate::support::call::{read, run, write};
use crate::support::server::without_cache_marks;
use crate::support::{Driver, Run, Scratch, Server, Turn, assert_has};

fn flags(kind: ProviderKind, server: &Server) -> [String; 6] {
    ["--provider", kind.name(), "--model", "m", "--base-url", &server.url()].map(String::from)
}

/// Sends `signal` after each event of a run in turn, and resumes with that type and with another.
fn interrupt_at_every_event(signal: Signal) {
    let calls = write("b", "new").and_call("read_file", json!({ "path": "a" }));
    let script = [
        calls.with_reasoning("Think.").with_text("Working."),
        run("true"),
        Turn::text("All done."),
    ];
    for (index, kind) in KINDS.into_iter().enumerate() {
        for events in 1.. {
            let scratch = Scratch::new().with("a", "x");
            let slow = script.clone().map(|turn| turn.with_delay(Duration::from_millis(2)));
            let server = Server::start(slow.into());
            let mut belay = scratch.belay(&["agent", "--json", "--yes", "go"]);
            let mut child =
                belay.args(flags(kind, &server)).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
            let last = lines.nth(events - 1).unwrap().unwrap();
            kill_process(Pid::from_child(&child), signal).unwrap();
            lines.for_each(drop);
            child.wait().unwrap();
            assert_eq!(server.rejections(), [""; 0]);

            // Each event of each type meets another type than the event before it did.
            for next in [kind, KINDS[(index + 1 + events % 5) % KINDS.len()]] {
                (0..3).for_each(|_| server.push(Turn::text("Resumed.")));
                let mut belay =
                    scratch.belay(&["agent", "--json", "--yes", "--resume", "latest", "go on"]);
                let resumed = Run::of(belay.args(flags(next, &server)));
                let never_began =
                    events <= 2 && resumed.stdout.contains("no conversation to resume");
                assert!(
                    resumed.code == 0 || never_began,
                    "{kind:?}, {next:?}, after {last}: {resumed:?}"
                );
                assert_eq!(server.rejections(), [""; 0], "{kind:?}, {next:?}, after {last}");
            }
            if last.contains(r#""type":"done""#) {
                assert!(events > 10, "the run had only {events} events");
                break;
            }
        }
    }
}

#[test]
fn a_run_that_is_stopped_at_any_event_resumes() {
    interrupt_at_every_event(Signal::INT);
}

#[test]
fn a_run_that_is_killed_at_any_event_resumes() {
    interrupt_at_every_event(Signal::KILL);
}

#[test]
fn text_that_was_streamed_survives_a_kill() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![Turn::text("Halfway through it").stall_after(2), Turn::text("ok")]);
    let mut command = scratch.belay_on(&server, &["agent", "go", "--json"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    lines.find(|line| line.as_ref().unwrap().contains("Halfway"));
    child.kill().unwrap();
    child.wait().unwrap();
    scratch.run_on(&server, &["agent", "--resume"]).exits(0);
    assert_has(&server.requests()[1].to_string(), "Halfway");
}

#[test]
fn roles_stay_in_order_through_a_denial_steering_a_stop_and_a_summary() {
    for kind in KINDS {
        let scratch = Scratch::new().with("a", "x");
        let stalled = Turn::text("Half of it").stall_after(3);
        let turns = vec![
            write("b", "y").with_reasoning("Hm."),
            stalled,
            Turn::text("Notes."),
            read("a"),
            Turn::text("ok"),
        ];
        let mut driver = agent(&scratch, turns, |endpoint| endpoint.kind = kind);
        driver.send(Op::SetApproval(Default::default()));
        let review = driver.prompt("go").review();
        driver.prompt("use tabs").send(Op::Answer(review.id, Answer::REJECT));
        driver.until(|event| matches!(event, Event::Text(_)).then_some(()));
        driver.send(Op::Cancel);
        assert_eq!(driver.finish().reason, DoneReason::Interrupted);
        driver.send(Op::Compact(None));
        driver.finish();
        assert_eq!(driver.prompt("go on").finish().answer, "ok");
        assert_has(&driver.server.requests().last().unwrap().to_string(), "use tabs");
    }
}

#[test]
fn signatures_go_back_after_a_resume_although_the_instructions_file_changed() {
    for kind in [ProviderKind::Anthropic, ProviderKind::Google, ProviderKind::OpenaiResponses] {
        let scratch = Scratch::new().with("a", "x").with("AGENTS.md", "Old rules.");
        let server =
            Server::start(vec![read("a").with_reasoning("Hm."), Turn::text("1"), Turn::text("2")]);
        for arguments in [&["agent", "go"][..], &["agent", "again", "--resume"]] {
            Run::of(scratch.belay(arguments).args(flags(kind, &server))).exits(0);
            scratch.write("AGENTS.md", "New rules.");
        }
        let [_, before, after] = &server.requests()[..] else {
            panic!("{:?}", server.rejections())
        };
        let turns = |request| {
            let request = without_cache_marks(request);
            ["messages", "contents", "input"]
                .iter()
                .find_map(|key| request[key].as_array().cloned())
                .unwrap()
        };
        assert!(turns(after).starts_with(&turns(before)), "{before:#}\n{after:#}");
        assert_has(&after.to_string(), "Old rules.");
    }
}

#[test]
fn a_call_written_as_text_is_reviewed_like_any_other() {
    let call = r#"<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "x"}}</tool_call>"#;
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![Turn::text(call).split_every(7), Turn::text("ok")]);
    let review = driver.prompt("go").review();
    assert!(!scratch.has("a"));
    driver.send(Op::Answer(review.id, Answer::ACCEPT));
    driver.finish();
    assert_eq!(scratch.read("a"), "x");
}

#[test]
fn only_the_configured_server_is_contacted() {
    let (scratch, server, proxy) =
        (Scratch::new(), Server::start(vec![Turn::text("ok")]), Server::start(vec![]));
    let mut belay = scratch.belay_on(&server, &["agent", "go"]);
    belay.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url())));
    Run::of(&mut belay).exits(0);
    assert_eq!((server.requests().len(), proxy.received().len()), (1, 0));
}
