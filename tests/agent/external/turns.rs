//! Another agent behind the chat, the gate and rewind.

use belay::protocol::{
    ActionId, Activity, Answer, Approval, CheckpointId, DoneReason, Event, Op, Proposal, Rewind,
    RewindTarget,
};
use serde_json::json;

use super::{Stub, claude, log, starts};
use crate::host::UNTIL_GO;
use crate::support::call::run;
use crate::support::{
    Driver, Run, Scratch, Turn, assert_has, assert_lacks, eventually, is_running,
};

const NAME: &str = "claude-code";

#[test]
fn a_long_prompt_goes_through_stdin_and_a_follow_up_to_the_same_session() {
    let (scratch, long) = (Scratch::new(), "word ".repeat(60_000));
    let mut belay = claude().ends("One.").turn().ends("Two.").behind(&scratch, NAME);
    assert_eq!(belay.prompt(&long).finish().answer, "One.");
    assert_eq!(belay.prompt("And then?").finish().answer, "Two.");
    assert_eq!(log(&scratch, NAME).matches(&long).count(), 1);
    let [process] = &starts(&scratch, NAME)[..] else { panic!("it was started again") };
    drop(belay);
    assert!(!is_running(process));

    scratch.run(&["agent", "More", "--resume", "latest", "--with", NAME]).exits(0);
    assert_has(&log(&scratch, NAME), &format!("--resume=s{process}"));
    assert_lacks(&log(&scratch, NAME), "What the user asked");
}

#[test]
fn events_are_live_and_rewind_keeps_what_the_user_did_during_a_review() {
    let scratch = Scratch::new().with("a.txt", "old\n").with("mine.txt", "1\n");
    let edit = json!({ "file_path": "a.txt", "old_string": "old", "new_string": "new" });
    let stub = claude().text("Looking.").asks("Edit", edit, "echo new >a.txt");
    let stub = stub.call("Bash", &json!({})).sh("touch b.txt").result("Bash").ends("Done.");
    let mut belay = stub.behind(&scratch, NAME);
    let review = belay.prompt("Go").review();
    assert!(belay.events.contains(&Event::Text("Looking.".into())));
    let Proposal::Edit(edit) = review.proposal else { panic!("no diff") };
    assert_eq!(edit.after.as_deref(), Some(&b"new\n"[..]));
    scratch.write("mine.txt", "2\n");
    belay.send(Op::Answer(review.id, Answer::ACCEPT));
    assert_eq!(belay.finish().answer, "Done.");
    assert_eq!(belay.events.iter().filter(|it| matches!(it, Event::FileChange(_))).count(), 2);
    assert_has(&format!("{:?}", belay.events), "without asking");

    belay.send(Op::Rewind(Rewind::default()));
    belay.finish();
    assert_eq!([scratch.read("a.txt"), scratch.read("mine.txt")], ["old\n", "2\n"]);
    assert!(!scratch.has("b.txt"));
}

#[test]
fn cancelling_is_passed_on_and_leaves_no_process() {
    let scratch = Scratch::new();
    let stub = claude()
        .call("Bash", &json!({}))
        .sh("touch half.txt")
        .text("Working")
        .hear("interrupt")
        .sh("sleep 600");
    let mut belay = stub.behind(&scratch, NAME);
    belay.prompt("Go").until(|event| matches!(event, Event::Text(_)).then_some(()));
    belay.send(Op::Cancel);
    assert_eq!(belay.finish().reason, DoneReason::Interrupted);
    assert_has(&log(&scratch, NAME), "interrupt");
    assert!(!is_running(&starts(&scratch, NAME)[0]));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert!(!scratch.has("half.txt"));
}

#[test]
fn rules_modes_hooks_and_sensitive_paths_hold() {
    let scratch = Scratch::new().with(".env", "");
    let write = |path: &str| json!({ "file_path": path, "content": "" });
    let stub = claude()
        .runs("touch denied")
        .runs("mkdir vetoed")
        .asks("Read", json!({ "file_path": ".env" }), "touch read")
        .asks("Write", write("../outside"), "touch outside")
        .asks("Write", write("fine"), "touch fine")
        .ends("Done.");
    let controls = "rules.deny = ['touch']\n\
        hooks = [{ event = 'pre-tool', match = 'run_command', command = 'exit 2' }]\n";
    scratch.configure(controls.to_owned() + &stub.install(&scratch, NAME));
    scratch.run(&["chat", "Go", "--with", NAME, "--yes"]).exits(0);
    scratch.run(&["agent", "Go", "--with", NAME]).exits(5);
    assert!(!scratch.has("fine"));
    scratch.run(&["agent", "Go", "--with", NAME, "--yes"]).exits(0);
    let made = ["denied", "vetoed", "read", "outside", "fine"].map(|name| scratch.has(name));
    assert_eq!(made, [false, false, false, false, true]);
}

#[test]
fn a_trusted_command_asks_as_it_cannot_be_confined() {
    let scratch = Scratch::new();
    scratch.configure(claude().runs("touch a").ends("Done.").install(&scratch, NAME));
    scratch.run(&["agent", "Go", "--with", NAME, "--approval", "trusted"]).exits(5);
    assert!(!scratch.has("a"));
}

#[test]
fn what_the_user_amends_or_changes_meanwhile_is_not_written_over() {
    let scratch = Scratch::new().with("a.txt", "old\n");
    let write = |stub: Stub| {
        stub.asks("Write", json!({ "file_path": "a.txt", "content": "its\n" }), "echo its >a.txt")
    };
    let mut belay = write(write(claude()).runs("touch its")).ends("Done.").behind(&scratch, NAME);
    let amended = |text: &str| Answer::Accept {
        amended: Some(text.as_bytes().into()),
        all: false,
        comment: None,
    };
    belay.prompt("Go").answer(amended("mine\n"));
    belay.answer(amended("touch mine"));
    let review = belay.review();
    assert_eq!(scratch.read("a.txt"), "mine\n");
    scratch.write("a.txt", "later\n");
    belay.send(Op::Answer(review.id, Answer::ACCEPT));
    belay.finish();
    assert_eq!(scratch.read("a.txt"), "later\n");
    assert!(scratch.has("mine") && !scratch.has("its"));
    for told in ["+mine", "really run: touch mine", "the user changed a.txt"] {
        assert_has(&log(&scratch, NAME), told);
    }
}

#[test]
fn after_a_rewind_or_another_agent_it_starts_afresh_from_a_summary() {
    let scratch = Scratch::new();
    let stub = claude().runs("touch a.txt").ends("Plum.").turn().ends("Pear.");
    let mut belay = stub.behind(&scratch, NAME);
    belay.send(Op::SetApproval(Approval::Yolo));
    belay.prompt("First").finish();
    belay.prompt("Second").finish();
    let tree = belay.history.store.tree(&belay.id).unwrap();
    let second = tree.iter().rfind(|node| node.entry.starts_turn()).unwrap().id;
    let target = RewindTarget::Checkpoint(CheckpointId::Before(ActionId::Turn(second)));
    belay.send(Op::Rewind(Rewind { target, ..Rewind::default() }));
    belay.finish();
    belay.prompt("Third").finish();
    let log = log(&scratch, NAME);
    let fresh = log.rsplit("started").next().unwrap();
    ["- First", "Plum.", r"so far\na.txt", "Third"].iter().for_each(|part| assert_has(fresh, part));
    ["--resume", "Second"].iter().for_each(|part| assert_lacks(fresh, part));

    belay.server.push(Turn::text("Mine."));
    belay.send(Op::SetAgent("belay".into()));
    belay.finish();
    assert_eq!(belay.prompt("Fourth").finish().answer, "Mine.");
    assert_has(&belay.last_request(), "Plum.");
    belay.send(Op::SetAgent(NAME.into()));
    belay.finish();
    belay.prompt("Fifth").finish();
    assert_has(&super::log(&scratch, NAME), "Agent: Mine.");
}

#[test]
fn a_session_that_is_gone_is_replaced() {
    let scratch = Scratch::new();
    let stub = Stub::default().sh("case $* in *--resume*) exit 1 ;; esac").turn().ends("Plum.");
    scratch.configure(stub.install(&scratch, NAME));
    scratch.run(&["agent", "First", "--with", NAME]).exits(0);
    let run = scratch.run(&["agent", "Second", "--with", NAME, "--resume", "latest"]).exits(0);
    assert_has(&run.stderr, "gets a summary");
    assert_has(&log(&scratch, NAME), "Agent: Plum.");
}

#[test]
fn each_way_of_failing_names_the_agent_and_the_fix() {
    let old = Stub::default().sh("echo 'unknown option --verbose' >&2; exit 2");
    let cases = [
        (old, "", ["unknown option", "npm install -g"]),
        (claude().retries(401), "", ["claude-code: refused", "claude auth login"]),
        (claude().sh("kill -9 $$"), "", ["claude-code: it ended early", "update it"]),
        (claude(), "timeout = 1", ["said nothing for 1 s", "agents.claude-code.timeout"]),
    ];
    for (stub, setting, parts) in cases {
        let scratch = Scratch::new();
        assert_has(
            &scratch.run(&["agent", "Go", "--with", NAME]).exits(1).stderr,
            "is not installed",
        );
        scratch.configure(stub.install(&scratch, NAME) + setting);
        let run = scratch.run(&["agent", "Go", "--with", NAME]).exits(1);
        parts.iter().for_each(|part| assert_has(&run.stderr, part));
    }
}

#[test]
fn an_unknown_event_is_named_once_and_skipped() {
    let scratch = Scratch::new();
    let stub = claude().say(json!({ "type": "novelty" })).sh("echo no json").ends("Done.");
    let mut belay = stub.behind(&scratch, NAME);
    assert_eq!(belay.prompt("Go").finish().answer, "Done.");
    assert_has(&belay.remarks(), "claude-code sent `novelty`");
    assert_lacks(&belay.remarks(), "no json");
}

#[test]
fn its_requests_count_against_the_budget() {
    let scratch = Scratch::new();
    let usage = json!({ "type": "stream_event", "event": { "type": "message_delta", "usage": { "output_tokens": 7 } } });
    let stub = claude().say(usage).runs("touch a").runs("touch b").ends("Done.");
    scratch.configure(stub.install(&scratch, NAME));
    scratch.run(&["agent", "Go", "--with", NAME, "--yes", "--max-turns", "1"]).exits(3);
    assert!(scratch.has("a") && !scratch.has("b"));
    assert_has(&scratch.run(&["usage"]).stdout, "(claude-code): 1 request");
}

#[test]
#[cfg(target_os = "linux")]
fn its_daemons_end_with_belay_however_that_ends() {
    let daemon = "setsid sh -c 'echo $$ >../pid; exec sleep 600' >/dev/null 2>&1 &\n\
                  until [ -s ../pid ]; do sleep 0.02; done";
    for stub in [claude().sh(daemon).ends("Done."), claude().sh(daemon).sh("kill -9 $PPID")] {
        let scratch = Scratch::new();
        scratch.configure(stub.install(&scratch, NAME));
        scratch.run(&["agent", "Go", "--with", NAME]);
        eventually("the daemon to end", || !is_running(&scratch.read("../pid")));
    }
}

#[test]
fn a_key_that_arrives_in_pieces_is_redacted() {
    let scratch = Scratch::new();
    let stub = claude().text("It is dummy-").text("secret").ends("-key, no dummy");
    scratch.configure(stub.install(&scratch, NAME));
    let mut belay = scratch.belay(&["chat", "Go", "--with", NAME]);
    let run = Run::of(belay.env("ANTHROPIC_API_KEY", "dummy-secret-key")).exits(0);
    assert_eq!(run.stdout, "It is [redacted], no dummy\n");
}

#[test]
fn what_changes_outside_its_calls_is_offered_and_not_taken_back() {
    let scratch = Scratch::new().with("a.txt", "kept\n");
    scratch.configure(claude().sh("rm a.txt").ends("Done.").install(&scratch, NAME));
    scratch.run(&["chat", "Go", "--with", NAME]).exits(0);
    assert_has(&scratch.run(&["rewind", "--yes"]).exits(1).stderr, "nothing to rewind");
    let shown = scratch.run(&["rewind", "--yes", "--to", "1", "--also", "a.txt"]).exits(0).stdout;
    assert_has(&shown, "not changed by one of the agent's calls");
    assert_eq!(scratch.read("a.txt"), "kept\n");
}

#[test]
fn what_the_user_saves_while_it_thinks_or_only_waits_outlives_a_rewind() {
    let scratch = Scratch::new().with("notes.txt", "old\n");
    let wait =
        |name: &str| format!("touch ../{name}; until [ -e ../saved-{name} ]; do sleep 0.02; done");
    let stub = claude().sh(&wait("thinking")).runs("echo its >made.txt");
    let stub = stub.asks("Bash", json!({ "command": "sleep 2" }), &wait("sleeping")).ends("Done.");
    scratch.configure(stub.install(&scratch, NAME));
    std::thread::scope(|scope| {
        scope.spawn(|| scratch.run(&["agent", "Go", "--yes", "--with", NAME]).exits(0));
        for (moment, file) in [("thinking", "notes.txt"), ("sleeping", "new.txt")] {
            crate::support::eventually(moment, || scratch.has(&format!("../{moment}")));
            scratch.write(file, "mine\n");
            scratch.write(&format!("../saved-{moment}"), "");
        }
    });
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!([scratch.read("notes.txt"), scratch.read("new.txt")], ["mine\n"; 2]);
    assert!(!scratch.has("made.txt"));
}

#[test]
fn a_conversation_resumes_with_the_agent_that_it_was_sent_to() {
    let (scratch, server) = (Scratch::new(), crate::support::Server::start(vec![]));
    let stub = claude().ends("Done.").install(&scratch, "claude-code");
    scratch.configure(format!("base_url = '{}'\nmodel = 'm'\n{stub}", server.url()));
    scratch.run(&["agent", "go", "--with", "claude-code", "-m", "opus"]).exits(0);
    assert_eq!(scratch.run(&["agent", "--resume"]).exits(0).stdout, "Done.\n");
    assert_eq!(log(&scratch, "claude-code").matches("--model=opus").count(), 2);
    assert!(server.requests().is_empty());
}

#[test]
fn a_file_that_holds_a_secret_is_not_read_unasked() {
    let scratch = Scratch::new()
        .with(".npmrc", "//registry.example.com/:_authToken=dummy-npm-0042")
        .with("deploy.sh", "psql postgres://shop:dummy-pw-7@db")
        .with("plain.sh", "psql $DATABASE_URL");
    let reads = |stub: super::Stub, name| {
        stub.asks("Read", json!({ "file_path": name }), &format!("echo {name} >>../read"))
    };
    let stub = [".npmrc", "deploy.sh", "plain.sh"].into_iter().fold(claude(), reads);
    let mut belay = stub.ends("ok").behind(&scratch, "claude-code");
    assert_has(&belay.prompt("go").answer(Answer::REJECT).cautions[0], "holds a secret");
    belay.finish();
    assert_eq!(scratch.read("../read"), "plain.sh\n");
}

#[test]
fn a_hook_on_reading_guards_another_agents_reads() {
    let scratch = Scratch::new().with("a", "x");
    let stub = claude().asks("Read", json!({ "file_path": "a" }), "touch ../read").ends("ok");
    let hook = "[[hooks]]\nevent = 'pre-tool'\nmatch = 'read_file'\ncommand = 'exit 2'";
    scratch.configure(stub.install(&scratch, "claude-code") + hook);
    assert_has(
        &scratch.run(&["agent", "go", "--with", "claude-code", "--json"]).stdout,
        "a hook vetoed",
    );
    assert!(!scratch.has("../read"));
}

#[test]
fn a_post_tool_hook_follows_another_agents_call_and_can_be_rewound() {
    let scratch = Scratch::new();
    let stub = claude()
        .asks("Write", json!({ "file_path": "a", "content": "x\n" }), "echo x >a")
        .runs("cp a copy")
        .ends("ok");
    let hook = "[[hooks]]\nevent = 'post-tool'\nmatch = 'write_file'\ncommand = 'cat >>told; echo formatted >>a'";
    scratch.configure(stub.install(&scratch, NAME) + hook);
    scratch.run(&["agent", "go", "--with", NAME, "--yes"]).exits(0);
    assert_eq!(scratch.read("copy"), "x\nformatted\n");
    let told: serde_json::Value = serde_json::from_str(&scratch.read("told")).unwrap();
    assert_eq!((&told["arguments"]["path"], &told["ok"]), (&json!("a"), &json!(true)));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert!(!scratch.has("a") && !scratch.has("told"));
}

#[test]
fn beside_another_conversation_it_reads_at_once_and_waits_only_to_write() {
    let scratch = Scratch::new().with("a", "plum");
    let mut holder =
        Driver::yolo(&scratch, vec![run(&format!("touch held; {UNTIL_GO}")), Turn::text("ok")]);
    holder.prompt("hold it");
    eventually("the command to start", || scratch.has("held"));
    let stub =
        claude().runs("cat a >/dev/null").ends("Read.").turn().runs("touch b").ends("Written.");
    let mut belay = stub.behind(&scratch, "claude-code");
    belay.send(Op::SetApproval(Approval::Yolo));
    assert_eq!(belay.prompt("read").finish().answer, "Read.");

    belay
        .prompt("write")
        .until(|event| matches!(event, Event::Activity(Activity::Locked(_))).then_some(()));
    assert!(!scratch.has("b"));
    scratch.write("go", "");
    belay.finish();
    assert!(
        belay
            .events
            .iter()
            .any(|it| matches!(it, Event::FileChange(change) if change.path.ends_with("b")))
    );
    holder.finish();
}
