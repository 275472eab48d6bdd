//! What the protocol promises of ops, and of several clients.

use belay::protocol::{
    Answer, Approval, DoneReason, Event, Mode, Op, ProcessId, ProcessOp, Request, RequestId,
    Submission, ToolKind, ToolStatus, Topic,
};

use crate::support::call::{read, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has};

#[test]
fn an_op_that_cannot_be_applied_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, Vec::new());
    assert_eq!(driver.ask(Op::SetMode(Mode::Ask)), Ok(()));
    assert_has(
        &driver.ask(Op::Process(ProcessId(7), ProcessOp::Stop)).unwrap_err().message,
        "process",
    );
    assert!(driver.ask(Op::Answer(RequestId(7), Answer::ACCEPT)).is_err());
}

#[test]
fn a_report_comes_before_its_acknowledgement_even_in_mid_turn() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![run("touch a")]);
    driver.prompt("go").review();
    driver.ask(Op::Report(Topic::Tools)).unwrap();
    assert!(matches!(driver.events.last_chunk(), Some([Event::Report { .. }, Event::Ack { .. }])));
}

#[test]
fn work_that_has_to_wait_is_acknowledged_once_when_it_starts() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, vec![run("touch a"), Turn::text("ok")]);
    let review = driver.prompt("go").review();
    let reload = Submission::from(Op::Reload);
    driver.send(reload.clone());
    driver.send(Op::Answer(review.id, Answer::ACCEPT));
    driver.finish();
    driver.finish();
    let milestones = driver.events.iter().filter_map(|event| match event {
        Event::Started => Some("started"),
        Event::Ack { op, .. } if *op == reload.id => Some("acknowledged"),
        Event::Done(_) => Some("done"),
        _ => None,
    });
    assert_eq!(Vec::from_iter(milestones), ["started", "done", "started", "acknowledged", "done"]);
}

#[test]
fn a_client_that_connects_in_mid_turn_can_answer_the_open_review() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::new(&scratch, vec![write("a", "x").with_text("Writing it."), Turn::text("ok")]);
    let review = driver.prompt("go").review();

    let second = driver.connect();
    let status = &second.state.status;
    assert!(status.is_busy() && status.approval == Approval::Always);
    assert_eq!(status.request, Some(Request::Review(review.clone())));
    assert!(second.state.transcript.contains(&Event::Text("Writing it.".into())));
    second.ops.try_send(Op::Answer(review.id, Answer::ACCEPT)).unwrap();
    drop(second);

    driver.finish();
    assert_eq!(scratch.read("a"), "x");
    assert!(driver.ask(Op::Answer(review.id, Answer::REJECT)).is_err(), "the first answer wins");
}

#[test]
fn each_call_has_a_kind_and_a_status() {
    let scratch = Scratch::new().with("a", "x");
    let turns = vec![
        read("a"),
        read("missing"),
        run("exit 1"),
        write("b", "x"),
        write("c", "x"),
        Turn::text("ok"),
    ];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go").answer(Answer::ACCEPT);
    driver.answer(Answer::Reject { reason: Some("call it c".into()) });
    driver.answer(Answer::REJECT);
    driver.finish();
    let kinds = driver.events.iter().filter_map(|event| match event {
        Event::ToolCall { kind, .. } => Some(*kind),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(kinds.zip(driver.results().iter().map(|result| result.status))),
        [
            (ToolKind::Read, ToolStatus::Ok),
            (ToolKind::Read, ToolStatus::Error),
            (ToolKind::Execute, ToolStatus::Failed),
            (ToolKind::Edit, ToolStatus::SentBack),
            (ToolKind::Edit, ToolStatus::Rejected),
        ]
    );
}

#[test]
fn work_that_is_no_turn_ends_as_interrupted_too() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, Vec::new());
    driver.ask(Op::Shell { command: "sleep 600".into(), background: false }).unwrap();
    driver.send(Op::Cancel);
    assert_eq!(driver.finish().reason, DoneReason::Interrupted);
}
