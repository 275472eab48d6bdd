//! The servers that another agent starts, which Belay runs in its place.

use belay::protocol::{Answer, Event, Op, Rewind};
use serde_json::json;

use super::driving::output_file;
use super::{Stub, acp, acp_ends, claude, codex, log};
use crate::support::{Scratch, assert_has, assert_lacks, eventually};

const CLAUDE: &str = "claude-code";
/// Prints, and writes a file once `../go` exists.
const SERVER: &str =
    "echo listen$(echo ing); until [ -e ../go ]; do sleep 0.05; done; echo x >built; sleep 600";

fn codex_asks(command: &str) -> Stub {
    codex_asks_in(None, command)
}

fn codex_asks_in(folder: Option<&str>, command: &str) -> Stub {
    let item = json!({ "type": "commandExecution", "id": "c", "command": command });
    let params =
        json!({ "threadId": "t", "turnId": "u", "itemId": "c", "command": command, "cwd": folder });
    codex()
        .say(json!({ "method": "item/started", "params": { "threadId": "t", "item": item } }))
        .say(
            json!({ "id": 0, "method": "item/commandExecution/requestApproval", "params": params }),
        )
}

#[test]
fn a_server_outlives_the_turn_is_recorded_and_can_be_read_and_stopped() {
    for input in [
        json!({ "command": SERVER, "run_in_background": true }),
        json!({ "command": format!("({SERVER}) &"), "run_in_background": true }),
        json!({ "command": format!("bash -c '({SERVER}) &'") }),
        json!({ "command": format!("nohup sh -c '{SERVER}' &\necho started") }),
    ] {
        let scratch = Scratch::new().committed();
        let stub = claude().asks("Bash", input, "touch ../twice").ends("It runs.");
        let mut belay = stub.turn().ends("I see.").behind(&scratch, CLAUDE);
        belay.prompt("Serve").answer(Answer::ACCEPT);
        belay.finish();
        assert!(belay.results()[0].is_ok() && !scratch.has("../twice"));
        let output = output_file(&log(&scratch, CLAUDE));
        eventually("its output", || scratch.read(&output).contains("listening"));

        scratch.write("../go", "");
        belay.until(|event| matches!(event, Event::FileChange(_)).then_some(()));
        belay.stop_process();
        eventually("its end", || !scratch.read(&output).contains("[running]"));
        belay.send(Op::Rewind(Rewind::default()));
        belay.finish();
        assert!(!scratch.has("built"));
    }
}

#[test]
fn a_server_that_is_rejected_does_not_run_and_an_edited_one_runs_as_edited() {
    let edited =
        Answer::Accept { amended: Some(b"sleep 601".to_vec().into()), comment: None, all: false };
    for (answer, runs) in [(Answer::REJECT, vec![]), (edited, vec!["sleep 601"])] {
        let scratch = Scratch::new();
        let input = json!({ "command": "sleep 600", "run_in_background": true });
        let mut belay = claude().asks("Bash", input, ":").ends("Done.").behind(&scratch, CLAUDE);
        belay.prompt("Serve").answer(answer);
        belay.finish();
        assert_eq!(belay.running(), runs);
    }
}

#[test]
fn a_command_that_leaves_nothing_running_is_the_agents_to_run() {
    for line in [
        "true && echo '&' 2>&1",
        "echo $((6 & 3)) &>/dev/null",
        "true & true & wait",
        "cat <<E\na &\nE",
    ] {
        let scratch = Scratch::new();
        let stub = claude().asks("Bash", json!({ "command": line }), "touch ../own").ends("Done.");
        let mut belay = stub.behind(&scratch, CLAUDE);
        belay.prompt("Go").answer(Answer::ACCEPT);
        belay.finish();
        assert!(scratch.has("../own"), "{line}");
    }
}

#[test]
fn codex_learns_of_its_server_within_the_turn_or_else_in_the_next() {
    for (response, turns) in [("result", 1), ("error", 2)] {
        let scratch = Scratch::new();
        let stub = codex_asks("/bin/bash -lc 'sleep 600 &'")
            .hear("turn/steer")
            .say(json!({ "id": "turn/steer 0", response: {} }))
            .hear("decline")
            .completes("t")
            .hear("process-1.log")
            .completes("t");
        let mut belay = stub.behind(&scratch, "codex");
        belay.prompt("Serve").answer(Answer::ACCEPT);
        belay.finish();
        assert_eq!(belay.running(), ["sleep 600 &"]);
        assert_eq!(log(&scratch, "codex").matches("process-1.log").count(), turns);
    }
}

#[test]
fn what_codex_leaves_running_starts_again_only_if_the_user_agrees() {
    for (answer, runs) in [(Answer::ACCEPT, vec!["sleep 600"]), (Answer::REJECT, vec![])] {
        let scratch = Scratch::new();
        let mut belay =
            codex_asks("sleep 600").hear("accept").completes("t").behind(&scratch, "codex");
        belay.ask(Op::SetApproval(belay::protocol::Approval::Yolo)).unwrap();
        assert_has(&belay.prompt("Serve").answer(answer).title, "start again");
        belay.finish();
        assert_eq!(belay.running(), runs);

        let stub = Stub::default()
            .answers("initialize", json!({}))
            .answers("account/read", json!({}))
            .answers("thread/resume", json!({ "thread": { "id": "t" } }));
        stub.hear("turn/start").completes("t").install(&scratch, "codex");
        belay.prompt("And now?").finish();
        assert_has(&log(&scratch, "codex"), "was still running when your turn ended");
    }
}

#[test]
fn a_command_that_claude_code_moves_to_its_background_is_not_left_unseen() {
    let scratch = Scratch::new();
    let task = json!({ "type": "system", "subtype": "task_started", "task_id": "b", "tool_use_id": "Bash", "is_backgrounded": true });
    let moves = format!("echo '{task}'");
    let stub = claude().asks("Bash", json!({ "command": "sleep 600" }), &moves).ends("Done.");
    let mut belay = stub.behind(&scratch, CLAUDE);
    belay.prompt("Serve").answer(Answer::ACCEPT);
    assert_has(&belay.answer(Answer::ACCEPT).title, "start again");
    belay.finish();
    assert_eq!(belay.running(), ["sleep 600"]);

    // The resumed session first ends a turn of its own, about the task that was cut short.
    let own =
        json!({ "type": "result", "num_turns": 0, "origin": { "kind": "task-notification" } });
    claude().say(own).ends("It is up.").install(&scratch, CLAUDE);
    assert_eq!(belay.prompt("Is it up?").finish().answer, "It is up.");
}

#[test]
fn an_acp_agent_is_told_of_its_server_in_a_further_turn() {
    let scratch = Scratch::new();
    let call =
        json!({ "toolCallId": "c", "kind": "execute", "rawInput": { "command": "sleep 600 &" } });
    let options = json!([{ "optionId": "yes", "kind": "allow_once" }]);
    let params = json!({ "toolCall": call, "options": options });
    let stub =
        acp().say(json!({ "id": 1, "method": "session/request_permission", "params": params }));
    let stub = acp_ends(acp_ends(stub.hear("outcome"), "Oh.").hear("process-1.log"), "It runs.");
    let mut belay = stub.behind(&scratch, "mine");
    belay.prompt("Serve").answer(Answer::ACCEPT);
    assert_eq!(belay.finish().answer, "It runs.");
    assert_lacks(&log(&scratch, "mine"), "yes");
    assert_eq!(belay.running(), ["sleep 600 &"]);
}

#[test]
fn all_of_a_line_with_a_job_runs_in_its_folder_and_its_log_has_no_secret() {
    let key = "printf 'ghp_abcdefghij\\033[31mklmnopqrstuvwxyz0123456789 up\\n'";
    let scratch = Scratch::new().with("web/serve", format!("{key}; sleep 600"));
    let stub = codex_asks_in(Some("web"), "sh serve & touch here")
        .hear("turn/steer")
        .say(json!({ "id": "turn/steer 0", "result": {} }));
    let mut belay = stub.hear("decline").completes("t").behind(&scratch, "codex");
    belay.prompt("Serve").answer(Answer::ACCEPT);
    belay.finish();
    assert!(scratch.has("web/here") && !scratch.has("here"));
    let output = output_file(&belay.results()[0].output);
    eventually("its output", || scratch.read(&output).contains(" up"));
    assert_lacks(&scratch.read(&output), "klmnop");
}
