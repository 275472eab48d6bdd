//! The edits that a reply makes in a row have one review.

use belay::protocol::{
    Answer, Approval, Event, Mode, Op, PartChoice, Proposal, Review, Taken, ToolStatus,
};
use serde_json::{Value, json};

use crate::support::{Driver, Scratch, Turn, assert_has, numbered_lines};

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({ "path": path, "old_text": old, "new_text": new }))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({ "path": path, "content": content }))
}

fn replying(scratch: &Scratch, calls: Vec<(&str, Value)>) -> Driver {
    let mut calls = calls.into_iter();
    let first = calls.next().map(|(name, arguments)| Turn::call(name, arguments)).unwrap();
    let reply = calls.fold(first, |turn, (name, arguments)| turn.and_call(name, arguments));
    let mut driver = Driver::new(scratch, vec![reply, Turn::text("ok")]);
    driver.prompt("go");
    driver
}

fn choosing(parts: Vec<PartChoice>) -> Answer {
    Answer::AcceptParts { parts, all: false, comment: Some("Mind the style".into()) }
}

fn names(review: &Review) -> Vec<String> {
    review.proposal.parts().iter().map(Proposal::name).collect()
}

fn statuses(driver: &Driver) -> Vec<ToolStatus> {
    driver.results().iter().map(|result| result.status).collect()
}

#[test]
fn each_call_gets_its_own_part_of_the_answer() {
    let scratch = Scratch::new().with("a", "1\n").with("b", "2\n").with("c", "3\n");
    let calls =
        vec![edit("a", "1", "A"), edit("b", "2", "B"), edit("c", "absent", "C"), write("d", "D\n")];
    let mut driver = replying(&scratch, calls);
    let choices =
        vec![PartChoice::Accept, PartChoice::Reject, PartChoice::Amend(b"mine\n"[..].into())];
    assert_eq!(names(&driver.answer(choosing(choices))), ["Edit a", "Edit b", "Create d"]);
    driver.finish();
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| scratch.read(name)),
        ["A\n", "2\n", "3\n", "mine\n"]
    );
    assert_eq!(
        statuses(&driver),
        [ToolStatus::Ok, ToolStatus::SentBack, ToolStatus::Error, ToolStatus::Ok]
    );
    assert_has(&driver.results()[1].output, "Their reason: Mind the style");
    let taken = driver.events.iter().filter_map(|event| match event {
        Event::ToolResult { details, .. } => Some(details.response.clone().map(|it| it.taken)),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(taken),
        [Some(Taken::All), Some(Taken::Nothing), None, Some(Taken::Edited)]
    );
}

#[test]
fn an_edit_builds_on_the_earlier_ones_of_its_reply() {
    let scratch = Scratch::new().with("a", "one\n");
    let calls = vec![
        edit("a", "one", "two"),
        edit("a", "two", "three"),
        write("n/b", "x\n"),
        edit("n/b", "x", "y"),
        write("n/b", "z\n"),
    ];
    let mut driver = replying(&scratch, calls);
    assert_eq!(driver.answer(Answer::ACCEPT).proposal.parts().len(), 5);
    driver.finish();
    assert_eq!([scratch.read("a"), scratch.read("n/b")], ["three\n", "z\n"]);
    assert!(
        driver
            .results()
            .iter()
            .all(|result| result.is_ok() && !result.output.contains("meanwhile"))
    );
}

#[test]
fn a_dropped_edit_never_comes_back_through_a_later_one() {
    let scratch = Scratch::new().with("a", numbered_lines(30));
    let calls = vec![
        edit("a", "line 2\n", "unwanted\n"),
        edit("a", "line 25", "wanted"),
        edit("a", "unwanted", "still unwanted"),
    ];
    let mut driver = replying(&scratch, calls);
    driver.answer(choosing(vec![PartChoice::Reject, PartChoice::Accept, PartChoice::Accept]));
    driver.finish();
    assert_eq!(scratch.read("a"), numbered_lines(30).replace("line 25", "wanted"));
    assert_eq!(statuses(&driver), [ToolStatus::SentBack, ToolStatus::Ok, ToolStatus::Error]);
    assert_has(&driver.results()[2].output, "builds on an earlier edit of a that was dropped");
}

#[test]
fn what_depends_on_a_move_a_deletion_or_a_command_waits_for_the_next_review() {
    let scratch = Scratch::new().with("a", "1\n").with("b", "2\n");
    let calls = vec![
        ("move_file", json!({ "from": "a", "to": "c" })),
        ("delete_file", json!({ "path": "b" })),
        edit("c", "1", "C"),
        write("b", "B\n"),
        ("run_command", json!({ "command": "echo 3 > d" })),
        edit("d", "3", "D"),
    ];
    let mut driver = replying(&scratch, calls);
    let reviews = [(); 4].map(|()| names(&driver.answer(Answer::ACCEPT)).join(", "));
    assert_eq!(reviews, ["Move a to c, Delete b", "Edit c, Create b", "", "Edit d"]);
    driver.finish();
    assert_eq!(["b", "c", "d"].map(|name| scratch.read(name)), ["B\n", "C\n", "D\n"]);
}

#[test]
fn a_rejection_a_stop_and_a_change_of_mode_hold_for_all() {
    let ops: [fn(&Review) -> Op; 3] =
        [|it| Op::Answer(it.id, Answer::REJECT), |_| Op::Cancel, |_| Op::SetMode(Mode::Ask)];
    for op in ops {
        let scratch = Scratch::new();
        let mut driver = replying(&scratch, vec![write("a", "1"), write("b", "2")]);
        let review = driver.review();
        driver.send(op(&review));
        driver.finish();
        assert!(driver.results().len() == 2 && !scratch.has("a") && !scratch.has("b"));
    }
}

#[test]
fn what_the_gate_refuses_or_lets_through_is_not_in_the_review() {
    let scratch = Scratch::new().with("mine", "1").with("yours", "2");
    let delete = |path| json!({ "path": path });
    let reply = Turn::call("write_file", write(".env", "A=1").1)
        .and_call("delete_file", delete("mine"))
        .and_call("write_file", write("a", "1").1)
        .and_call("delete_file", delete("yours"));
    let turns = vec![reply, Turn::text("ok")];
    let mut driver = Driver::with(&scratch, turns, |setup| setup.approval = Approval::Trusted);
    assert_eq!(names(&driver.prompt("go").answer(Answer::REJECT)), ["Delete mine", "Delete yours"]);
    driver.finish();
    assert_eq!(
        ["mine", ".env", "a", "yours"].map(|name| scratch.has(name)),
        [true, false, true, true]
    );
}
